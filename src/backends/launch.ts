import { reach, type Job, type Storage } from '../kernels/job.js';
import { DemitensorError } from '../support/errors.js';
import { liveByteLength } from '../support/buffers.js';
import { currentRuntime } from './runtime.js';

/** An optimised caller may hold nothing but addresses, and the collector would then free the buffers in mid-call. */
const pinned: Job[] = [];
/** A job, or a check that what follows was chosen on values that still hold. */
export type Recorded = Job | (() => boolean);
let recording: Recorded[] | undefined;

/** Throws if the user has detached or shrunk the buffer since the tensor was made. */
export function checkLive(operation: string, { buffer, byteOffset, byteLength }: Storage): void {
  const live = liveByteLength(buffer);
  if (byteLength === 0 || byteOffset + byteLength <= live) return;
  throw new DemitensorError(
    'BUFFER_GONE',
    `${operation}: a tensor needs ${byteOffset + byteLength} bytes of its buffer, which now has ${live}; it was transferred or resized`,
  );
}

/**
 * The one way to run generated code. No user code runs between these checks and the end of the job. One that `recurs`
 * has been launched before, so only its buffers can have changed.
 */
export function launch(operation: string, job: Job, recurs = false): void {
  const { backend, threads } = currentRuntime();
  for (const region of job.regions) {
    if (!region.storage) continue;
    checkLive(operation, region.storage);
    if (recurs) continue;
    const [first, last] = reach(job.shape, region);
    if (!(first >= 0 && ((last + 1) / 8) * region.bits <= region.storage.byteLength)) {
      throw new Error(`${job.name} would reach elements ${first} to ${last} of ${region.storage.byteLength} bytes`);
    }
  }
  if (job.shape.includes(0)) throw new Error(`${job.name} is empty`);
  recording?.push(job);
  pinned.push(job);
  try {
    backend.run(job, threads, recurs);
  } finally {
    pinned.pop();
  }
}

/** Asks a question of values, to choose what to launch next. A recording holds only while the answer stays. */
export function decide(question: () => boolean): boolean {
  const answer = question();
  recording?.push(() => question() === answer);
  return answer;
}

/** What `work` gives, and the jobs that it launched. */
export function recordLaunches<T>(work: () => T): [T, Recorded[]] {
  const jobs: Recorded[] = (recording = []);
  try {
    return [work(), jobs];
  } finally {
    recording = undefined;
  }
}
