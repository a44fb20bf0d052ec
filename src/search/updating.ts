/** Works out an index's next list of parts. The one in use is untouched, so a failure changes nothing. */
import type { TaskOptions } from '../io/progress.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Batch } from './batch.js';
import { packingSteps, readVectorRows } from './inputs.js';
import { paced } from '../core/pacing.js';
import { chooseCentre } from './rows/centre.js';
import { columnOver, inMemory, type ColumnStream } from './rows/column.js';
import { encode, isStaged, leastToEncode } from './rows/encoding.js';
import { keysOf } from './rows/keys.js';
import { nextMerge, type Goal } from './rows/merge-policy.js';
import { merged } from './rows/merging.js';
import { bulkOf, rowsIn, wholePart, withoutIds, type Part, type Segment } from './rows/segment.js';
import type { Settings } from './settings.js';
import type { Writer } from './storage/writer.js';

export interface Update extends TaskOptions {
  readonly settings: Settings;
  /** Absent for an index in memory. */
  readonly writer?: Writer;
  /** Lets go of the files that neither the index nor this next list has any use for. */
  sweep(next: readonly Part[]): Promise<void>;
}

/** A merge with more than this of finer copy and data goes straight to a file, which counts only from the next save. */
const MOST_UNWRITTEN_BYTES = 1 << 23;

async function stored({ settings, writer, signal }: Update, draft: Segment<ColumnStream>): Promise<Segment> {
  const { data, finer } = draft;
  if (writer && !isStaged(settings, draft) && bulkOf(draft) > MOST_UNWRITTEN_BYTES) return writer.spill(draft, signal);
  return { ...draft, data: await inMemory(data), finer: finer && { ...finer, values: await inMemory(finer.values) } };
}

/** Encodes staged rows once there are enough of them. */
async function sealed({ settings, signal }: Update, segment: Segment, others: readonly Part[]): Promise<Segment> {
  if (!isStaged(settings, segment) || rowsIn(segment) < leastToEncode(settings)) return segment;
  const values = segment.codes as Tensor;
  const like = await paced(signal, () => chooseCentre(settings, others, readVectorRows('upsert', values, settings)));
  return { ...segment, ...(await paced(signal, () => encode(settings, values, { like }))) };
}

/** The same rows, in few segments and with few deleted ones among them. */
export async function tidied(update: Update, given: readonly Part[], goal: Goal): Promise<readonly Part[]> {
  let parts = given;
  for (let group: Part[] | undefined; (group = nextMerge(update.settings, parts, goal));) {
    const others = parts.filter((part) => !group!.includes(part));
    const segment = await stored(update, await merged(group, update.signal));
    parts = [...others, wholePart(await sealed(update, segment, others))];
    await update.sweep(parts);
  }
  return parts;
}

export async function upserted(update: Update, given: readonly Part[], batch: Batch): Promise<readonly Part[]> {
  const { settings, signal, onProgress } = update;
  const least = leastToEncode(settings);
  const needsCentre = least > 0 && batch.count >= least;
  const like = needsCentre ? await paced(signal, () => chooseCentre(settings, given, batch)) : undefined;
  let parts = given;
  for (const readPiece of batch.pieces) {
    const { firstRow, ids, data, values } = await paced(signal, readPiece);
    const count = ids.ends.length;
    const vectors =
      count < least ? { codes: values } : await paced(signal, () => encode(settings, values, { like, firstRow }));
    const segment = { ...vectors, ids: keysOf(ids), data: columnOver(data.bytes, data.ends) };
    parts = await tidied(update, [...withoutIds(parts, ids), wholePart(segment)], 'writing');
    onProgress?.({ stage: 'rows', done: firstRow + count, total: batch.count });
  }
  return parts;
}

export async function deleted(
  update: Update,
  given: readonly Part[],
  ids: readonly unknown[],
): Promise<readonly Part[]> {
  let [parts, done] = [given, 0];
  for (const pack of packingSteps('delete', ids)) {
    const some = await paced(update.signal, pack);
    parts = withoutIds(parts, some);
    update.onProgress?.({ stage: 'rows', done: (done += some.ends.length), total: ids.length });
  }
  // A folder's segments are compacted later, so that deleting needs no room on the disk.
  return update.writer ? parts : tidied(update, parts, 'writing');
}
