import { liveByteLength } from '../core/buffers.js';
import { DemitensorError } from '../core/errors.js';
import { reach, type Job, type Storage } from '../kernels/job.js';
import { isClear, type Bindings, type Command, type Linked } from './commands.js';
import { currentRuntime } from './runtime.js';

/** An optimised caller may hold nothing but addresses, and the collector would then free the buffers in mid-call. */
const pinned: unknown[] = [];

/** Takes the jobs of work that is to run later. */
export interface Recorder {
  add(command: Command): void;
}

let recorder: Recorder | undefined;

/** Throws if the user has detached or shrunk the buffer since the tensor was made. */
export function checkLive(operation: string, { buffer, byteOffset, byteLength }: Storage): void {
  const live = liveByteLength(buffer);
  if (byteLength === 0 || byteOffset + byteLength <= live) return;
  throw new DemitensorError(
    'BUFFER_GONE',
    `${operation}: a tensor needs ${byteOffset + byteLength} bytes of its buffer, which now has ${live}; it was transferred or resized`,
  );
}

function checkBounds(job: Job): void {
  for (const region of job.regions) {
    if (!region.storage) continue;
    const [first, last] = reach(job.shape, region);
    if (!(first >= 0 && ((last + 1) / 8) * region.bits <= region.storage.byteLength)) {
      throw new Error(`${job.name} would reach elements ${first} to ${last} of ${region.storage.byteLength} bytes`);
    }
  }
  if (job.shape.includes(0)) throw new Error(`${job.name} is empty`);
}

/** The one way to generated code: it runs a job, or records it. No user code runs between these checks and its end. */
export function launch(operation: string, job: Job): void {
  checkBounds(job);
  if (recorder) return recorder.add(job);
  const { backend, threads } = currentRuntime();
  for (const { storage } of job.regions) if (storage) checkLive(operation, storage);
  pinned.push(job);
  try {
    backend.run(job, threads);
  } finally {
    pinned.pop();
  }
}

/**
 * Runs recorded jobs, whose buffers the caller has just found live, from `first` up to `end`. It stops early at an exit or,
 * between jobs, once the clock has passed any `deadline`.
 */
export function launchLinked(
  linked: Linked,
  bindings: Bindings,
  first: number,
  end: number,
  deadline?: number,
): { at: number; exited: boolean } {
  pinned.push(linked, bindings);
  try {
    const run = linked(bindings);
    for (let at = first; ;) {
      const until = deadline === undefined ? end : at + 1;
      at = run(at, until);
      if (at < until || at === end || performance.now() > deadline!) return { at, exited: at < until };
    }
  } finally {
    pinned.pop();
    pinned.pop();
  }
}

export function recording<T>(into: Recorder, work: () => T): T {
  const outer = recorder;
  recorder = into;
  try {
    return work();
  } finally {
    recorder = outer;
  }
}

/**
 * Whether kernels have left every byte of the flags 0. While recording that is assumed, and a call in which it turns out
 * false does the operation again without a plan.
 */
export function areClear(flags: Storage): boolean {
  recorder?.add({ flags });
  return recorder ? true : isClear(flags);
}

/** What `needValues` throws. */
export class NeedsValues extends Error {}

/** Comes before JavaScript reads or writes a tensor's memory. A plan then does the operation afresh at each call. */
export function needValues(): void {
  if (recorder) throw new NeedsValues();
}
