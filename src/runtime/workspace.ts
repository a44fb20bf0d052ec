/** The memory that a compiled function keeps for its intermediates, which follows what its recent calls have needed. */
import { allocateStorage } from '../backends/memory.js';
import { leaseResident, MOST_WORKSPACE_BYTES } from '../backends/resident.js';
import type { Storage } from '../kernels/job.js';

/** Less than this is not worth giving back. */
const LARGE_BYTES = 1 << 24;
/** Memory is given back after so many calls in a row that needed under half of it, or after so long with none that did. */
const MOST_SMALL_CALLS = 32;
/** Time is counted in ticks of a timer, so that a long call, which holds the timer up, is not taken for a long rest. */
const [MOST_IDLE_TICKS, TICK_MS] = [5, 1000];

export class Workspace {
  #storage?: Storage;
  /** What was given back after a rest. Until it is collected, new memory would only add to it. */
  #released?: WeakRef<Storage>;
  #smallCalls = 0;
  #isWatched = false;
  #idleTicks = 0;

  take(bytes: number): Storage {
    const released = this.#released?.deref();
    if (released && 2 * bytes >= released.byteLength) [this.#storage, this.#released] = [released, undefined];
    const held = this.#storage?.byteLength ?? -1;
    this.#smallCalls = held > LARGE_BYTES && 2 * bytes < held ? this.#smallCalls + 1 : 0;
    if (bytes > held || this.#smallCalls > MOST_SMALL_CALLS) {
      // The old memory can then be collected to make room for the new.
      this.#storage = undefined;
      const resident = bytes <= MOST_WORKSPACE_BYTES ? leaseResident(bytes) : undefined;
      this.#storage = resident ?? allocateStorage('compile', bytes);
      this.#smallCalls = 0;
    }
    if (this.#smallCalls === 0) this.#idleTicks = 0;
    if (bytes > LARGE_BYTES && !this.#isWatched) Workspace.#watch(new WeakRef(this));
    return this.#storage!;
  }

  /** The timer keeps neither the function nor the process alive. */
  static #watch(reference: WeakRef<Workspace>): void {
    reference.deref()!.#isWatched = true;
    const timer = setTimeout(Workspace.#review, TICK_MS, reference) as { unref?(): void };
    timer.unref?.();
  }

  static #review(reference: WeakRef<Workspace>): void {
    const workspace = reference.deref();
    if (!workspace) return;
    workspace.#isWatched = false;
    if ((workspace.#storage?.byteLength ?? 0) <= LARGE_BYTES) return;
    if (++workspace.#idleTicks < MOST_IDLE_TICKS) Workspace.#watch(reference);
    else [workspace.#storage, workspace.#released] = [undefined, new WeakRef(workspace.#storage!)];
  }
}
