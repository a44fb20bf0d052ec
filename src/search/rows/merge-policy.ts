/** Which segments to merge next. Each row is rewritten a logarithmic number of times, and segments stay few. */
import type { Settings } from '../settings.js';
import { codingName } from './centre.js';
import { isStaged, leastToEncode } from './encoding.js';
import { bulkOf, rowsIn, sizeOf, type Part } from './segment.js';

/** `saving` also joins all that has yet to be written, and `compacting` leaves no deleted row either. */
export type Goal = 'writing' | 'saving' | 'compacting';

/** So many segments of about one size become one. */
const FAN_IN = 4;
const MOST_DELETED_SHARE = 0.2;
/** A segment's limits, which bound the time and the memory of a merge. */
const [MOST_ROWS, MOST_RESIDENT_BYTES, MOST_BULK_BYTES] = [2 ** 17, 2 ** 26, 2 ** 30];

function fullness({ segment }: Part): number {
  const resident = segment.codes.byteLength + segment.ids.bytes.length;
  return Math.max(rowsIn(segment) / MOST_ROWS, resident / MOST_RESIDENT_BYTES, bulkOf(segment) / MOST_BULK_BYTES);
}

const tierOf = ({ size }: Part): number => Math.floor(Math.log2(size) / Math.log2(FAN_IN));

/** As many as fit one segment, of the first `least` or more that are alike. */
function firstGroup(
  parts: readonly Part[],
  least: number,
  areAlike: (a: Part, b: Part) => boolean,
): Part[] | undefined {
  for (const part of parts) {
    const group = parts.filter((other) => areAlike(part, other));
    let total = 0;
    if (group.length >= least) return group.filter((each) => (total += fullness(each)) <= 1);
  }
  return undefined;
}

export function nextMerge(settings: Settings, parts: readonly Part[], goal: Goal): Part[] | undefined {
  const allowed = goal === 'compacting' ? 0 : MOST_DELETED_SHARE;
  const wasteful = parts.find(({ segment, size }) => rowsIn(segment) - size > allowed * rowsIn(segment));
  if (wasteful) return [wasteful];
  const staged = parts.filter(({ segment }) => isStaged(settings, segment));
  if (staged.length > 0 && sizeOf(staged) >= leastToEncode(settings)) return staged;
  // Any two of these fit together.
  const small = parts.filter((part) => fullness(part) <= 0.5);
  const canJoin = (a: Part, b: Part): boolean => codingName(a.segment) === codingName(b.segment);
  const unwritten = goal === 'writing' ? [] : small.filter(({ segment }) => !segment.file);
  return (
    firstGroup(unwritten, 2, canJoin) ?? firstGroup(small, FAN_IN, (a, b) => tierOf(a) === tierOf(b) && canJoin(a, b))
  );
}
