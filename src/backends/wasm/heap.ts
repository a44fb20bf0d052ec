/**
 * A Wasm memory, and the kernels that work in it. A shared memory also holds values between calls, since its views stay
 * valid when it grows. Such a value is resident: kernels use it where it is, with no copy.
 */
import { Arena, type Block } from '../../core/arena.js';
import { DemitensorError } from '../../core/errors.js';
import { roundUp } from '../../core/numbers.js';
import { Builder, CACHE_LINE } from '../../ir/builder.js';
import type { Target } from '../../ir/target.js';
import type { Job, Storage } from '../../kernels/job.js';
import type { ResidentMemory } from '../backend.js';
import { dumpKernel } from '../dump.js';
import { MOST_PAGES, WASM_PAGE } from './binary.js';
import { lower } from './lower.js';

export interface Kernel {
  run(frame: number, chunk: number, scratch: number): void;
  readonly scratchBytes: number;
  /** The module, where other threads may need it. */
  readonly code?: Uint8Array;
}

const MOST_KERNELS = 4096;
/** Of the 4 GiB that a memory can have, the rest is left for operands that are copied. */
const MOST_RESIDENT_BYTES = 3 * 2 ** 30;
/** Each growth interrupts every thread, and pages cost nothing until they are touched. */
const GROWTH_BYTES = 1 << 22;

export class Heap implements ResidentMemory {
  readonly memory: WebAssembly.Memory;
  readonly #arena = new Arena();
  /** A memory has a new buffer object after each growth. */
  readonly #buffers = new WeakSet<ArrayBufferLike>();
  readonly #kernels = new WeakMap<Target, Map<string, Kernel>>();
  #workArea: Block = { start: 0, end: 0 };
  #bytes: Uint8Array;

  constructor(readonly shared: boolean) {
    this.memory = new WebAssembly.Memory(shared ? { initial: 1, maximum: MOST_PAGES, shared } : { initial: 1 });
    this.#bytes = new Uint8Array(this.memory.buffer);
  }

  /** All of the memory. */
  get bytes(): Uint8Array {
    return this.#bytes;
  }

  take(byteLength: number): Storage | undefined {
    const block = this.#block(roundUp(byteLength, CACHE_LINE), MOST_RESIDENT_BYTES);
    if (!block) return undefined;
    const { buffer } = this.#bytes;
    this.#buffers.add(buffer);
    return { buffer, byteOffset: block.start, byteLength };
  }

  release({ byteOffset, byteLength }: Storage): void {
    this.#arena.release({ start: byteOffset, end: byteOffset + roundUp(byteLength, CACHE_LINE) });
  }

  holds({ buffer }: Storage): boolean {
    return this.#buffers.has(buffer);
  }

  /** The address of memory for one job, whose contents last only as long as the address stays the same. */
  workArea(byteLength: number): number {
    const old = this.#workArea;
    if (byteLength <= old.end - old.start) return old.start;
    this.#workArea = { start: 0, end: 0 };
    this.#arena.release(old);
    const block = this.#block(roundUp(byteLength, GROWTH_BYTES), MOST_PAGES * WASM_PAGE);
    if (!block) throw new DemitensorError('TOO_LARGE', `WebAssembly memory has no room for ${byteLength} bytes`);
    return (this.#workArea = block).start;
  }

  kernelOf({ name, build }: Job, target: Target): Kernel {
    if (!this.#kernels.has(target)) this.#kernels.set(target, new Map());
    const kernels = this.#kernels.get(target)!;
    let kernel = kernels.get(name);
    if (!kernel) {
      const program = Builder.build(name, target, build);
      const code = lower(program, target, this.shared);
      dumpKernel(name, 'wasm', code);
      const { exports } = new WebAssembly.Instance(new WebAssembly.Module(code), { env: { memory: this.memory } });
      kernel = {
        run: exports.run as Kernel['run'],
        scratchBytes: roundUp(program.scratchBytes, CACHE_LINE),
        code: this.shared ? code : undefined,
      };
      if (kernels.size >= MOST_KERNELS) kernels.clear();
      kernels.set(name, kernel);
    }
    return kernel;
  }

  /** Absent if it would end past `limit`, or the engine has no more to give. */
  #block(size: number, limit: number): Block | undefined {
    const block = this.#arena.take(size);
    if (block.end <= limit && this.#growTo(block.end)) return block;
    this.#arena.release(block);
    return undefined;
  }

  #growTo(end: number): boolean {
    if (end <= this.#bytes.length) return true;
    try {
      this.memory.grow((roundUp(end, GROWTH_BYTES) - this.#bytes.length) / WASM_PAGE);
    } catch {
      return false;
    }
    this.#bytes = new Uint8Array(this.memory.buffer);
    return true;
  }
}
