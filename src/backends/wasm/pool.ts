/** The calling thread's side of `protocol.ts`. */
import { messageOf } from '../../core/errors.js';
import { clamp, roundUp, times } from '../../core/numbers.js';
import { CACHE_LINE } from '../../ir/builder.js';
import type { Storage } from '../../kernels/job.js';
import { MOST_THREADS } from '../backend.js';
import { WASM_PAGE } from './binary.js';
import type { Boxes, Crew } from './boxes.js';
import { Heap, type Kernel } from './heap.js';
import { startHelper, whyNoHelpers } from './helpers.js';
import { CONTROL, MOST_SLOTS, SLOT, slotAt, SPINS } from './protocol.js';

/** Two boxes are in memory at once, or more if they fit in this. */
const SLOTS_BYTES = 1 << 24;

export class Pool {
  /** Why there can be no more than `mostThreads`. */
  whyNoMore = whyNoHelpers();
  mostThreads = this.whyNoMore ? 1 : MOST_THREADS;
  #heap?: Heap | null;
  #control!: Int32Array;
  #helpers = 0;
  #kernel?: Kernel;
  readonly #ids = new WeakMap<Kernel, number>();
  #nextId = 0;

  /** The memory that helpers can see. A page that can have no helpers may still have this. */
  get heap(): Heap | undefined {
    try {
      if (this.#heap === undefined) this.#heap = new Heap(true);
    } catch (error) {
      this.#heap = null;
      this.#limit(1, `there is no shared memory: ${messageOf(error)}`);
    }
    return this.#heap ?? undefined;
  }

  holds(storage: Storage): boolean {
    return this.#heap?.holds(storage) ?? false;
  }

  /** Starts helpers until there are so many threads, or no more can be had, and gives how many of them there are. It does not wait. */
  start(threads: number): number {
    while (this.#helpers + 1 < Math.min(threads, this.mostThreads) && this.heap) {
      this.#control ??= new Int32Array(new SharedArrayBuffer(4 * slotAt(MOST_SLOTS)));
      const number = ++this.#helpers;
      startHelper({ control: this.#control, memory: this.heap.memory, number }, (reason) =>
        this.#limit(number, reason),
      );
    }
    return Math.min(threads, this.mostThreads);
  }

  /** Takes back any chunks of a job that a `vm` time-out cut short, before their memory is used again. */
  settle(): void {
    if (this.#helpers > 0) for (let slot = 0; slot < MOST_SLOTS; slot++) this.#abandon(slotAt(slot));
  }

  /** So many of the threads that have been started, ready for a job. */
  crew(kernel: Kernel, boxes: Boxes, threads: number): Crew {
    const [heap, control, code] = [this.heap!, this.#control, kernel.code!];
    const together = clamp(Math.floor(SLOTS_BYTES / boxes.bytes), 2, Math.min(2 * threads, MOST_SLOTS));
    const slots = boxes.independent ? Math.min(together, boxes.all.length) : 1;
    const codeBytes = roundUp(code.length, CACHE_LINE);
    // A helper that is no longer wanted may take one more chunk before it notices.
    const scratchBytes = (this.#helpers + 1) * kernel.scratchBytes;
    const start = heap.workArea(codeBytes + scratchBytes + slots * boxes.bytes);
    const addresses = times(slots, (slot) => start + codeBytes + scratchBytes + slot * boxes.bytes);

    if (!this.#ids.has(kernel)) this.#ids.set(kernel, this.#nextId++);
    heap.bytes.set(code, start);
    this.#kernel = kernel;
    control[CONTROL.kernel] = this.#ids.get(kernel)!;
    control[CONTROL.code] = start;
    control[CONTROL.codeBytes] = code.length;
    control[CONTROL.scratch] = start + codeBytes;
    control[CONTROL.scratchPitch] = kernel.scratchBytes;
    control[CONTROL.pages] = heap.bytes.length / WASM_PAGE;
    if (Atomics.exchange(control, CONTROL.wanted, threads - 1) !== threads - 1) Atomics.notify(control, CONTROL.wanted);
    return {
      heap,
      slots: addresses,
      post: (slot, chunks) => this.#post(slotAt(slot), addresses[slot], chunks),
      finish: (slot) => this.#finish(slot),
    };
  }

  #limit(threads: number, reason: string): void {
    if (threads < this.mostThreads) [this.mostThreads, this.whyNoMore] = [threads, reason];
  }

  #post(slot: number, frame: number, chunks: number): void {
    const control = this.#control;
    control[slot + SLOT.frame] = frame;
    control[slot + SLOT.chunks] = chunks;
    control[slot + SLOT.failed] = 0;
    Atomics.store(control, slot + SLOT.unclaimed, chunks);
    Atomics.add(control, CONTROL.posts, 1);
    Atomics.notify(control, CONTROL.posts, chunks);
  }

  #finish(index: number): void {
    const [control, slot] = [this.#control, slotAt(index)];
    while (this.#runChunk(slot));
    // Rather than wait for the helpers' last chunks, work on later boxes.
    for (let later = 1; later < MOST_SLOTS && Atomics.load(control, slot + SLOT.inside) !== 0;) {
      if (!this.#runChunk(slotAt((index + later) % MOST_SLOTS))) later++;
    }
    this.#waitUntilLeft(slot);
    Atomics.store(control, CONTROL.oldest, index + 1);
    if (control[CONTROL.resigned]) this.#limit(1, 'a Worker could not run WebAssembly');
    if (control[slot + SLOT.failed]) throw new Error('a WebAssembly kernel failed in a Worker');
  }

  /** False if there was none left to claim. */
  #runChunk(slot: number): boolean {
    const control = this.#control;
    const left = Atomics.load(control, slot + SLOT.unclaimed) > 0 ? Atomics.sub(control, slot + SLOT.unclaimed, 1) : 0;
    if (left > 0) this.#call(slot, control[slot + SLOT.chunks] - left);
    return left > 0;
  }

  #call(slot: number, chunk: number): void {
    this.#kernel!.run(this.#control[slot + SLOT.frame], chunk, this.#control[CONTROL.scratch]);
  }

  #abandon(slot: number): void {
    Atomics.store(this.#control, slot + SLOT.unclaimed, 0);
    this.#waitUntilLeft(slot);
  }

  #waitUntilLeft(slot: number): void {
    for (let spin = 0, inside; (inside = Atomics.load(this.#control, slot + SLOT.inside)) !== 0; spin++) {
      if (spin >= SPINS) Atomics.wait(this.#control, slot + SLOT.inside, inside);
    }
  }
}
