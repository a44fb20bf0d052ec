/** One open device: its memory, its pipelines, and moving bytes to and from it. */
import { checkLive } from '../backends/launch.js';
import { withTemporaries } from '../backends/memory.js';
import { DemitensorError, messageOf } from '../core/errors.js';
import { product, roundUp } from '../core/numbers.js';
import { isContiguous, spanOfContiguous, type View } from '../kernels/view.js';
import { allocate } from '../ops/buffers.js';
import { temporaryCopy } from '../ops/execute.js';
import type { Spec } from '../ops/shapes.js';
import { BoundedCache } from '../runtime/cache.js';
import { deviceError, firstFailure, watching, type Outcome } from './outcomes.js';
import { bytesOnDevice, type Dispatch } from './plan.js';
import { Pool, type Memory } from './pool.js';
import type { Abilities } from './wgsl/shader.js';

const MOST_PIPELINES = 1024;
/** Bytes move in pieces, which bounds the memory that staging takes. */
const PIECE_BYTES = 1 << 26;
/** `GPUMapMode.READ` and `GPUShaderStage.COMPUTE`, which Node has no globals for. */
const [READ, COMPUTE] = [0x1, 0x4];

/** A contiguous tensor in the device's memory. */
export interface Resident extends Spec {
  readonly memory: Memory;
  readonly outcome?: Outcome;
}

export interface Pipeline {
  readonly pipeline: GPUComputePipeline;
  readonly layout: GPUBindGroupLayout;
  readonly outcome: Outcome;
}

export class Session {
  readonly pool: Pool;
  readonly #pipelines = new BoundedCache<Pipeline>(MOST_PIPELINES);
  #ended?: { code: 'DEVICE_CLOSED' | 'DEVICE_LOST'; why: string };

  constructor(
    readonly device: GPUDevice,
    readonly abilities: Abilities,
    private readonly ownsDevice = false,
  ) {
    this.pool = new Pool(device, abilities.mostBytes);
    void device.lost.then(({ message, reason }) => {
      this.#ended ??= {
        code: 'DEVICE_LOST',
        why: `the device was lost (${message || reason}), with its tensors; call openGpu again`,
      };
    });
  }

  checkOpen(operation: string): void {
    if (this.#ended) throw new DemitensorError(this.#ended.code, `${operation}: ${this.#ended.why}`);
  }

  close(): void {
    this.#ended ??= { code: 'DEVICE_CLOSED', why: 'this GPU has been closed' };
    this.pool.clear();
    if (this.ownsDevice) this.device.destroy();
  }

  release({ memory }: Pick<Resident, 'memory'>): void {
    this.pool.release(memory);
    if (this.#ended) this.pool.clear();
  }

  /** Encodes some work and submits it. */
  submit(encode: (encoder: GPUCommandEncoder) => void): Outcome {
    const { device } = this;
    return watching(device, 'validation', deviceError, () => {
      const encoder = device.createCommandEncoder();
      encode(encoder);
      device.queue.submit([encoder.finish()]);
    })[1];
  }

  pipelineOf({ name: label, source, bindings }: Dispatch): Pipeline {
    const { device } = this;
    return this.#pipelines.get(source, () => {
      const types = [
        'uniform',
        ...bindings.map(({ access }) => (access === 'read' ? 'read-only-storage' : 'storage')),
      ] as GPUBufferBindingType[];
      const [[made, invalid], failed] = watching(device, 'internal', deviceError, () =>
        watching(device, 'validation', deviceError, () => {
          const layout = device.createBindGroupLayout({
            entries: types.map((type, binding) => ({ binding, visibility: COMPUTE, buffer: { type } })),
          });
          const compute = { module: device.createShaderModule({ label, code: source }) };
          return {
            layout,
            pipeline: device.createComputePipeline({
              label,
              layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
              compute,
            }),
          };
        }),
      );
      return { ...made, outcome: firstFailure([invalid, failed]) };
    });
  }

  /** The bytes are copied before this returns. */
  write({ buffer: target, outcome }: Memory, bytes: Uint8Array): Outcome {
    const { queue } = this.device;
    const whole = bytes.length - (bytes.length % 4);
    const [, written] = watching(this.device, 'validation', deviceError, () => {
      // Browsers refuse a resizable buffer, and the package webgpu crashes on a shared one.
      const cut = bytes.buffer instanceof ArrayBuffer && !bytes.buffer.resizable ? 'subarray' : 'slice';
      for (let start = 0; start < whole; start += PIECE_BYTES)
        queue.writeBuffer(target, start, bytes[cut](start, Math.min(start + PIECE_BYTES, whole)));
      if (whole < bytes.length)
        queue.writeBuffer(
          target,
          whole,
          Uint8Array.from({ length: 4 }, (_, at) => bytes[whole + at] ?? 0),
        );
    });
    return firstFailure([outcome, written]);
  }

  upload(operation: string, view: View): Resident {
    const { format, shape } = view;
    const size = bytesOnDevice(view, this.abilities);
    checkLive(operation, view.storage);
    return withTemporaries(() => {
      const { buffer, byteOffset } = spanOfContiguous(isContiguous(view) ? view : temporaryCopy(operation, view));
      const memory = this.pool.take(size);
      return {
        format,
        shape,
        memory,
        outcome: size > 0 ? this.write(memory, new Uint8Array(buffer, byteOffset, size)) : memory.outcome,
      };
    });
  }

  /** Fills `bytes` from an offset of a buffer, as it is once the work submitted so far is done. */
  async fetch({ buffer }: Memory, offset: number, bytes: Uint8Array): Outcome {
    const size = roundUp(bytes.length, 4);
    const staging = this.pool.take(size, 'staging');
    const copied = firstFailure([
      staging.outcome,
      this.submit((encoder) => encoder.copyBufferToBuffer(buffer, offset, staging.buffer, 0, size)),
    ]);
    try {
      await staging.buffer.mapAsync(READ, 0, size);
      bytes.set(new Uint8Array(staging.buffer.getMappedRange(0, size), 0, bytes.length));
      staging.buffer.unmap();
      return await copied;
    } catch (error) {
      return (await copied) ?? new DemitensorError('DEVICE_LOST', `gpu: the device was lost: ${messageOf(error)}`);
    } finally {
      this.release({ memory: staging });
    }
  }

  async read(resident: Resident): Promise<View> {
    const { format, shape, memory } = resident;
    this.checkOpen('read');
    const view = allocate('read', { format, shape });
    const bytes = new Uint8Array(view.storage.buffer, view.storage.byteOffset, view.storage.byteLength);
    // The tensor may be disposed of before its last piece has come.
    memory.holders++;
    let failure: DemitensorError | undefined;
    for (let start = 0; start < bytes.length && !failure; start += PIECE_BYTES)
      failure = await this.fetch(memory, start, bytes.subarray(start, start + PIECE_BYTES));
    this.release(resident);
    failure = (await resident.outcome) ?? failure;
    this.checkOpen('read');
    if (failure) throw failure;
    // Shaders fill whole words, so the padding bits are arbitrary.
    const lastBits = ((product(shape) % 8) * format.storageBits) % 8;
    if (lastBits > 0) bytes[bytes.length - 1] &= (1 << lastBits) - 1;
    return view;
  }
}
