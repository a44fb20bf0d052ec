/** The device's buffers, which are used again once nothing holds them. */
import { DemitensorError } from '../core/errors.js';
import { powerOfTwo, roundUp } from '../core/numbers.js';
import { watching, type Outcome } from './outcomes.js';

/** `GPUBufferUsage`, which Node has no global for. */
const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [0x1, 0x4, 0x8, 0x40, 0x80];
const USAGES = { storage: STORAGE | COPY_SRC | COPY_DST, staging: MAP_READ | COPY_DST, uniform: UNIFORM | COPY_DST };
/** Idle buffers may take this much, or what brings the total to twice the most that was ever in use. */
const LEAST_IDLE_BYTES = 1 << 26;
/** A buffer that so many calls have passed over is freed. */
const MOST_IDLE_CALLS = 256;

export interface Memory {
  readonly buffer: GPUBuffer;
  /** Buffers with equal keys can stand in for each other. */
  readonly key: string;
  readonly id: number;
  readonly size: number;
  /** Of making it, until that is known to have gone well. */
  outcome?: Outcome;
  failed?: boolean;
  holders: number;
  idleSince: number;
}

export class Pool {
  readonly #idle = new Map<string, Memory[]>();
  /** Oldest first. */
  readonly #queue = new Set<Memory>();
  #made = 0;
  #calls = 0;
  #peak = 0;
  usedBytes = 0;
  idleBytes = 0;

  constructor(
    private readonly device: GPUDevice,
    private readonly mostBytes: number,
  ) {}

  /** A buffer with one holder, and whatever its last one left in it. Its size is a multiple of 256. */
  take(bytes: number, use: keyof typeof USAGES = 'storage'): Memory {
    const step = Math.max(powerOfTwo(Math.floor(Math.log2(bytes || 1)) - 3), 256);
    const size = Math.min(roundUp(bytes || 1, step), this.mostBytes);
    const key = `${use} ${size}`;
    let memory = this.#idle.get(key)?.at(-1);
    if (memory) this.#forget(memory);
    else memory = this.#make(key, size, USAGES[use]);
    this.#peak = Math.max(this.#peak, (this.usedBytes += size));
    memory.holders = 1;
    return memory;
  }

  release(memory: Memory): void {
    if (--memory.holders > 0) return;
    this.usedBytes -= memory.size;
    if (memory.failed) return;
    if (!this.#idle.has(memory.key)) this.#idle.set(memory.key, []);
    this.#idle.get(memory.key)!.push(memory);
    this.#queue.add(memory);
    this.idleBytes += memory.size;
    memory.idleSince = this.#calls;
  }

  /** Ends a call. Work that has been submitted may still use what this frees. */
  trim(): void {
    const mostIdle = Math.max(LEAST_IDLE_BYTES, 2 * this.#peak - this.usedBytes);
    this.#calls++;
    this.#free(({ idleSince }) => this.idleBytes > mostIdle || this.#calls - idleSince > MOST_IDLE_CALLS);
  }

  clear(): void {
    this.#free(() => true);
  }

  #free(wanted: (oldest: Memory) => boolean): void {
    for (const memory of this.#queue) {
      if (!wanted(memory)) return;
      this.#forget(memory);
      memory.buffer.destroy();
    }
  }

  #forget(memory: Memory): void {
    const list = this.#idle.get(memory.key)!;
    list.splice(list.lastIndexOf(memory), 1);
    this.#queue.delete(memory);
    this.idleBytes -= memory.size;
  }

  #make(key: string, size: number, usage: number): Memory {
    const held = this.usedBytes;
    const exhausted = (): DemitensorError =>
      new DemitensorError(
        'OUT_OF_MEMORY',
        `gpu: the device has no room for ${size} more bytes, beside ${held} in use; dispose of tensors, or use smaller ones`,
      );
    const [buffer, outcome] = watching(this.device, 'out-of-memory', exhausted, () =>
      this.device.createBuffer({ size, usage }),
    );
    const memory: Memory = { buffer, key, id: this.#made++, size, outcome, holders: 0, idleSince: 0 };
    void outcome.then((failure) => {
      if (!failure) return void (memory.outcome = undefined);
      memory.failed = true;
      // This drops the failed buffer too, if it is idle, and makes room for the next try.
      this.clear();
    });
    return memory;
  }
}
