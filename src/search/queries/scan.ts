/** Scans a segment's codes, in slices that each take a few milliseconds. */
import { times } from '../../core/numbers.js';
import { isDistance, type Metric } from '../../ops/search.js';
import { tensor } from '../../tensor/creation.js';
import { overBytes } from '../../tensor/over-bytes.js';
import { search } from '../../tensor/search.js';
import type { Tensor } from '../../tensor/tensor.js';
import { rowsIn, type Part, type Segment } from '../rows/segment.js';

export interface Slice {
  readonly segment: Segment;
  /** The first row of a stretch, and its end; or else the rows, which are copied out. */
  readonly rows: readonly [start: number, end: number] | Int32Array;
  /** 1 for each row of the segment that may be found. */
  readonly mask?: Uint8Array;
}

/** A slice's best rows for one query, best first. */
export interface Ranking {
  readonly slice: Slice;
  readonly rows: Int32Array;
  readonly scores: Float32Array;
}

export interface Found {
  readonly segment: Segment;
  readonly row: number;
  readonly score: number;
}

/** Of a slice, in multiply-adds. Fetching a byte from memory takes about as long as `BYTE_WORK` of them. */
const [SLICE_WORK, BYTE_WORK] = [2 ** 29, 16];
/** Under this share of a segment's rows, copying them out is faster than masking the others. */
const SPARSE_SHARE = 1 / 8;

/** `chosen` are the rising live rows that a filter keeps. */
export function slicesOf({ segment, live }: Part, chosen: Int32Array | undefined, queries: number): Slice[] {
  const [count, dimensions] = segment.codes.shape;
  const most = Math.ceil(SLICE_WORK / ((BYTE_WORK * segment.codes.byteLength) / count + queries * dimensions));
  const stretches = (length: number): [number, number][] => {
    const parts = Math.ceil(length / most);
    return times(parts, (at) => [Math.floor((at * length) / parts), Math.floor(((at + 1) * length) / parts)]);
  };
  if (chosen && chosen.length < SPARSE_SHARE * count)
    return stretches(chosen.length).map(([start, end]) => ({ segment, rows: chosen.subarray(start, end) }));
  const mask = chosen ? new Uint8Array(rowsIn(segment)) : live;
  for (const row of chosen ?? []) mask![row] = 1;
  return stretches(count).map((rows) => ({ segment, rows, mask }));
}

/** A ranking for each query. */
export function scan(slice: Slice, queries: Tensor, k: number, metric: Metric): Ranking[] {
  const { segment, rows } = slice;
  const isList = rows instanceof Int32Array;
  const corpus = isList ? segment.codes.take(tensor(rows)) : segment.codes.slice(...rows);
  const mask = slice.mask && overBytes('search', slice.mask.subarray(rows[0], rows[1]), 'bool', [corpus.shape[0]]);
  const result = search(queries, corpus, { k, metric, mask });
  const found = (result.indices.data as Int32Array).map((index) => (isList ? rows[index] : rows[0] + index));
  const [scores, [count, width]] = [result.scores.data as Float32Array, result.scores.shape];
  return times(count, (query) => ({
    slice,
    rows: found.subarray(query * width, (query + 1) * width),
    scores: scores.subarray(query * width, (query + 1) * width),
  }));
}

export function foundIn({ slice: { segment }, rows, scores }: Ranking): Found[] {
  return Array.from(rows, (row, at) => ({ segment, row, score: scores[at] }));
}

/** A score such that more is better, and NaN is worst. */
export function meritOf(score: number, metric: Metric): number {
  return Number.isNaN(score) ? -Infinity : isDistance(metric) ? -score : score;
}

/** Sorts in place. Equal infinities differ by NaN, which a sort takes for 0. */
export function bestOf<T extends Found>(found: T[], k: number, metric: Metric): T[] {
  return found.sort((a, b) => meritOf(b.score, metric) - meritOf(a.score, metric)).slice(0, k);
}

/** The rows by segment and rising, as they are read, and the same items in that order. */
export function inReadingOrder<T extends Found>(
  found: readonly T[],
): { segment: Segment; rows: Int32Array; items: T[] }[] {
  const groups = new Map<Segment, T[]>();
  for (const each of found) (groups.get(each.segment) ?? groups.set(each.segment, []).get(each.segment)!).push(each);
  return Array.from(groups, ([segment, items]) => {
    items.sort((a, b) => a.row - b.row);
    return { segment, rows: new Int32Array(items.map(({ row }) => row)), items };
  });
}
