/** The calling thread's side of `protocol.ts`. */
import { messageOf } from '../../core/errors.js';
import { clamp, roundUp } from '../../core/numbers.js';
import { CACHE_LINE } from '../../ir/builder.js';
import type { Target } from '../../ir/target.js';
import type { Job } from '../../kernels/job.js';
import { MOST_THREADS } from '../backend.js';
import type { Crew } from './boxes.js';
import { startHelper, whyNoHelpers } from './helpers.js';
import { CONTROL, MOST_SLOTS, SLOT, slotAt, SPINS } from './protocol.js';
import { Workspace, type Kernel } from './workspace.js';

/** Two boxes are in memory at once, or more if they fit in this. */
const SLOTS_BYTES = 1 << 24;

export class Pool {
  /** Why there can be no more than `mostThreads`. */
  whyNoMore = whyNoHelpers();
  mostThreads = this.whyNoMore ? 1 : MOST_THREADS;
  #workspace?: Workspace;
  #control!: Int32Array;
  #helpers = 0;
  #kernel?: Kernel;
  readonly #ids = new WeakMap<Kernel, number>();
  #nextId = 0;

  constructor(private readonly target: Target) {}

  /** Starts helpers until there are so many threads, or no more can be had. It does not wait for them. */
  start(threads: number): void {
    try {
      while (this.#helpers + 1 < Math.min(threads, this.mostThreads)) {
        this.#control ??= new Int32Array(new SharedArrayBuffer(4 * slotAt(MOST_SLOTS)));
        const { memory } = (this.#workspace ??= new Workspace(this.target, true));
        const number = ++this.#helpers;
        startHelper({ control: this.#control, memory, number }, (reason) => this.#limit(number, reason));
      }
    } catch (error) {
      this.#limit(1, `there is no shared memory: ${messageOf(error)}`);
    }
  }

  /** At most `threads` of the threads that have been started, ready for a job. Absent if that is only this one. */
  crew(job: Job, threads: number): Crew | undefined {
    threads = Math.min(threads, this.mostThreads, this.#helpers + 1);
    if (threads === 1) return undefined;
    const [workspace, control] = [this.#workspace!, this.#control];
    // A `vm` time-out may have cut the last job short.
    for (let slot = 0; slot < MOST_SLOTS; slot++) this.#abandon(slotAt(slot));

    const kernel = workspace.kernelOf(job);
    const scratch = roundUp(kernel.code!.length, CACHE_LINE);
    // A helper that is no longer wanted may take one more chunk before it notices.
    const firstFree = scratch + (this.#helpers + 1) * kernel.scratchBytes;
    if (kernel !== this.#kernel) this.#publish(kernel, scratch);
    if (Atomics.exchange(control, CONTROL.wanted, threads - 1) !== threads - 1) Atomics.notify(control, CONTROL.wanted);
    return {
      workspace,
      threads,
      slots: clamp(Math.floor(SLOTS_BYTES / job.cut.bytes), 2, Math.min(2 * threads, MOST_SLOTS)),
      firstFree,
      post: (slot, frame, chunks) => this.#post(slotAt(slot), frame, chunks),
      finish: (slot) => this.#finish(slot),
    };
  }

  #limit(threads: number, reason: string): void {
    if (threads < this.mostThreads) [this.mostThreads, this.whyNoMore] = [threads, reason];
  }

  #publish(kernel: Kernel, scratch: number): void {
    const control = this.#control;
    const code = kernel.code!;
    this.#kernel = undefined;
    if (!this.#ids.has(kernel)) this.#ids.set(kernel, this.#nextId++);
    this.#workspace!.bytes(scratch).set(code);
    control[CONTROL.kernel] = this.#ids.get(kernel)!;
    control[CONTROL.codeBytes] = code.length;
    control[CONTROL.scratch] = scratch;
    control[CONTROL.scratchPitch] = kernel.scratchBytes;
    this.#kernel = kernel;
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
    if (control[slot + SLOT.failed] === 0) return;
    // The inputs are as they were. If the kernel is at fault, it throws here too.
    for (let chunk = 0; chunk < control[slot + SLOT.chunks]; chunk++) this.#call(slot, chunk);
    this.#limit(1, 'a Worker could not run WebAssembly');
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
