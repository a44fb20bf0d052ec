/** The device's copy bandwidth: the faster of WebGPU's own copy and a shader that moves 16 bytes a thread. */
import './webgpu.js';
import { answer } from '../contenders/serve.js';
import { BATCH } from './batches.js';

const adapter = (await navigator.gpu.requestAdapter({ powerPreference: 'high-performance' }))!;
const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
const device = await adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });

const THREADS = 256;
const code = `
@group(0) @binding(0) var<storage, read> source: array<vec4u>;
@group(0) @binding(1) var<storage, read_write> copy: array<vec4u>;
@compute @workgroup_size(${THREADS})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  let at = id.y * grid.x * ${THREADS} + id.x;
  copy[at] = source[at];
}`;
const pipeline = device.createComputePipeline({
  layout: 'auto',
  compute: { module: device.createShaderModule({ code }) },
});
const LAYERS = 16;

/** It reads half of the bytes, and writes the other half. */
function waysToMove(bytes: number): ((encoder: GPUCommandEncoder) => void)[] {
  const groups = Math.ceil(bytes / 2 / 16 / THREADS / LAYERS);
  const size = 16 * THREADS * LAYERS * groups;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffers = [0, 1].map(() => device.createBuffer({ size, usage }));
  // Some devices compress memory that is all zeros.
  device.queue.writeBuffer(buffers[0], 0, new Float32Array(size / 4).map(Math.random));
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const bindGroup = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  return [
    (encoder) => encoder.copyBufferToBuffer(buffers[0], 0, buffers[1], 0, size),
    (encoder) => {
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, bindGroup);
      pass.dispatchWorkgroups(groups, LAYERS);
      pass.end();
    },
  ];
}

let ways: ReturnType<typeof waysToMove>;
await answer({
  prepare: (bytes: number) => (ways = waysToMove(bytes)).length,
  async time() {
    const times = [];
    for (const encode of [...ways, ...ways, ...ways]) {
      const [start, encoder] = [performance.now(), device.createCommandEncoder()];
      for (let round = 0; round < BATCH; round++) encode(encoder);
      device.queue.submit([encoder.finish()]);
      await device.queue.onSubmittedWorkDone();
      times.push(performance.now() - start);
    }
    return Math.min(...times);
  },
});
