/** What the formats that split a model over several files share. */
import { fileError } from '../messages.js';

/** They are all open at once. */
export const MOST_PARTS = 1000;

/** In order. Each group has at most `size` bytes, or else a single item. */
export function groupsOf<T>(file: string, items: readonly T[], size: number, bytesOf: (item: T) => number): T[][] {
  const groups: T[][] = [];
  let filled = Infinity;
  for (const item of items) {
    if (filled + bytesOf(item) > size) {
      groups.push([]);
      filled = 0;
    }
    groups.at(-1)!.push(item);
    filled += bytesOf(item);
  }
  if (groups.length <= MOST_PARTS) return groups;
  throw fileError('TOO_LARGE', file, `would have ${groups.length} parts, over the limit of ${MOST_PARTS}`);
}

/** As in `-00001-of-00003`. `index` counts from 0. */
export function partSuffix(index: number, count: number): string {
  const [number, total] = [index + 1, count].map((each) => String(each).padStart(5, '0'));
  return `-${number}-of-${total}`;
}
