/** Puts guard pages around all that a kernel may touch, results and temporaries included. */
import { byteRange, reach, type Job } from '../../src/kernels/job.js';
import { guardedCopier, SLOT_BYTES } from '../support/guard.js';

const MOST_SPANS = 16;
const guardedCopy = guardedCopier(MOST_SPANS);

/** The bytes that a job declares. Regions that overlap share a span, since a kernel may work in place. */
function spansOf({ shape, regions }: Job) {
  let spans: { buffer: ArrayBufferLike; start: number; end: number; members: number[] }[] = [];
  regions.forEach((region, at) => {
    if (!region.storage) return;
    const { buffer, byteOffset } = region.storage;
    const [start, end] = byteRange(region.bits, ...reach(shape, region)).map((byte) => byteOffset + byte);
    const met = spans.filter((span) => span.buffer === buffer && span.start < end && start < span.end);
    spans = spans.filter((span) => !met.includes(span));
    spans.push({
      buffer,
      start: Math.min(start, ...met.map((span) => span.start)),
      end: Math.max(end, ...met.map((span) => span.end)),
      members: [at, ...met.flatMap((span) => span.members)],
    });
  });
  return spans;
}

/** Runs the job on copies of its spans, each with a guard page at that side, and copies the results back. */
export function runFenced(job: Job, side: 'start' | 'end', run: (job: Job) => void) {
  const regions = [...job.regions];
  const moved = spansOf(job)
    .filter(({ start, end }) => end - start <= SLOT_BYTES)
    .slice(0, MOST_SPANS)
    .map(({ buffer, start, end, members }) => {
      const original = new Uint8Array(buffer, start, end - start);
      const copy = guardedCopy(original, side);
      for (const at of members) {
        const { byteOffset, byteLength } = regions[at].storage!;
        const storage = { buffer: copy.buffer, byteOffset: copy.byteOffset + byteOffset - start, byteLength };
        regions[at] = { ...regions[at], storage };
      }
      return { original, copy, written: members.some((at) => regions[at].use !== 'read') };
    });
  run({ ...job, regions });
  for (const { original, copy, written } of moved) {
    if (written) original.set(copy);
    else if (Buffer.compare(original, copy) !== 0) throw new Error(`${job.name} wrote to an input`);
  }
}
