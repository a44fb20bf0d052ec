/** Working out a job costs as much as running a small one, so work that recurs on the same memory keeps its jobs. */
import { launch, recordLaunches, type Recorded } from '../backends/launch.js';
import { temporariesAllocated, temporariesInUse } from '../backends/memory.js';
import { currentRuntime } from '../backends/runtime.js';
import type { View } from '../kernels/view.js';

interface Recording {
  readonly keys: readonly unknown[];
  readonly jobs: readonly Recorded[];
  readonly result: unknown;
}

let current = { allocated: 0, recordings: new WeakMap<object, Recording>() };

/** Jobs keep their temporaries alive, so all recordings are dropped once those have needed new memory. */
function recordings(): WeakMap<object, Recording> {
  const allocated = temporariesAllocated();
  if (current.allocated !== allocated) current = { allocated, recordings: new WeakMap() };
  return current.recordings;
}

/** Launches the jobs again, unless a decision between them comes out otherwise. */
function repeats(operation: string, jobs: readonly Recorded[]): boolean {
  for (const job of jobs) {
    if (typeof job !== 'function') launch(operation, job, true);
    else if (!job()) return false;
  }
  return true;
}

/** It holds on to its last operands. */
export class Replay<Result> {
  /** `work` depends on nothing but the operands, and touches their values only by launching kernels and by `decide`. */
  run(operation: string, operands: readonly View[], work: () => Result): Result {
    const keys = [currentRuntime().backend, temporariesInUse(), ...operands];
    const known = recordings();
    const last = known.get(this);
    if (last?.keys.every((key, at) => key === keys[at]) && repeats(operation, last.jobs)) return last.result as Result;
    const [result, jobs] = recordLaunches(work);
    if (recordings() === known) known.set(this, { keys, jobs, result });
    return result;
  }
}
