import { after, describe, it } from 'node:test';
import { offerSoftwareGpu } from '../../scripts/vulkan.js';
import { abilitiesOf, requestDevice } from '../../src/gpu/device.js';
import { gpuOver, type Gpu } from '../../src/gpu/gpu.js';
import { Session } from '../../src/gpu/session.js';
import type { Abilities } from '../../src/gpu/wgsl/shader.js';
import { SEED } from '../support/random.js';

/** A software GPU takes tens of milliseconds to compile a shader, so by default most tests draw a few of their cases. */
export const ALL = Boolean(process.env.DEMITENSOR_TEST_ALL);
export { SEED };
export const some = <T>(items: readonly T[], oneIn: number, turn = 0) =>
  items.filter((_, at) => ALL || (at + turn + SEED) % oneIn === 0);

// The webgpu package polls at every turn of the event loop, on a core that a software GPU needs.
const neverSignalled = new Int32Array(new SharedArrayBuffer(4));
setInterval(() => Atomics.wait(neverSignalled, 0, 0, 2), 1).unref();

// Lavapipe compiles in two thirds of the time without LLVM's optimiser.
if (!ALL) process.env.GALLIVM_PERF ??= 'nopt';
offerSoftwareGpu();
const found = await requestDevice('high-performance').catch((error: Error) => {
  if (process.env.DEMITENSOR_TEST_GPU === 'required') throw error;
  return error;
});

/** The least that WebGPU promises. */
export const BARE = { halves: false, subgroupSize: undefined, threads: 128, mostBuffers: 8 };

/** Runs a suite on the best adapter, or reports it as skipped, with the reason. `limited` gives it with fewer abilities. */
export function onGpu(title: string, suite: (gpu: Gpu, limited: (changes: Partial<Abilities>) => Gpu) => void) {
  if (found instanceof Error) return void it(`${title} on a GPU`, { skip: found.message });
  const limited = (changes = {}) => gpuOver(new Session(found, { ...abilitiesOf(found), ...changes }));
  const gpu = limited();
  describe(`${title} on ${gpu.info().adapter}`, () => suite(gpu, limited));
}

after(() => {
  if (!(found instanceof Error)) found.destroy();
});

/** What a function that gives a tensor, or an array or object of them, gives on the GPU. */
export async function run(gpu: Gpu, fn, ...args) {
  const result = gpu.compile(fn)(...args);
  const fetch = (each) => each.read().finally(() => each.dispose());
  if ('read' in result) return fetch(result);
  const read = await Promise.all(Object.values(result).map(fetch));
  return Array.isArray(result) ? read : Object.fromEntries(Object.keys(result).map((key, at) => [key, read[at]]));
}
