/** Works out again, in doubles, the few scores whose squares float32 could not hold. */
import { INT32 } from '../formats/dtypes.js';
import { inputTerm, mapTerm } from '../kernels/fused/terms.js';
import type { View } from '../kernels/view.js';
import { isNever } from './cpu/bounds.js';
import { LEAST_NORM } from './search-scores.js';

/** The values of some rows, one row after another. */
export type RowValues = (rows: readonly number[]) => Float64Array;

export interface Repair {
  readonly metric: 'cosine' | 'euclidean';
  readonly columns: number;
  /** Both count from the first query and row that the scores are of. */
  readonly queries: RowValues;
  readonly corpus: RowValues;
}

/** How many of the corpus's values are held at a time. */
const HELD_ELEMENTS = 1 << 18;

/** The kernel leaves NaN for a cosine whose norms it does not trust. */
const IS_DOUBTFUL = {
  cosine: (score: number): boolean => Number.isNaN(score),
  euclidean: (score: number): boolean => score < LEAST_NORM || score === Infinity,
};

/** One quick pass, which is all that ordinary data pays. */
function hasDoubtful(metric: Repair['metric'], scores: View): boolean {
  const doubtful = mapTerm(`doubtful.${metric}`, INT32, [inputTerm(scores)], (b, [score]) =>
    b.select(metric === 'cosine' ? b.op('isNaN', score) : b.or(b.lt(score, LEAST_NORM), b.eq(score, Infinity)), 1, 0),
  );
  return !isNever('search', scores.shape, doubtful);
}

/** The vector at a length of 1, or nothing where it has no direction. */
function direction(vector: Float64Array): Float64Array | undefined {
  const reach = vector.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  if (!(reach > 0 && reach < Infinity)) return undefined;
  const scaled = vector.map((value) => value / reach);
  const norm = Math.sqrt(dot(scaled, scaled));
  return scaled.map((value) => value / norm);
}

function dot(left: Float64Array, right: Float64Array): number {
  let sum = 0;
  for (let at = 0; at < left.length; at++) sum += left[at] * right[at];
  return sum;
}

function distance(left: Float64Array, right: Float64Array): number {
  let sum = 0;
  for (let at = 0; at < left.length; at++) sum += (left[at] - right[at]) ** 2;
  return Math.sqrt(sum);
}

/** For each row that has doubtful scores, the queries that they are with. */
function doubtfulPairs(
  scores: Float32Array,
  rows: number,
  isDoubtful: (score: number) => boolean,
): Map<number, number[]> {
  const pairs = new Map<number, number[]>();
  for (let at = 0; at < scores.length; at++) {
    if (!isDoubtful(scores[at])) continue;
    const row = at % rows;
    if (!pairs.has(row)) pairs.set(row, []);
    pairs.get(row)!.push((at - row) / rows);
  }
  return pairs;
}

/** `scores` is a contiguous `[queries, rows]`. */
export function repairScores({ metric, columns, queries, corpus }: Repair, scores: View): void {
  const [isDoubtful, [count, rows]] = [IS_DOUBTFUL[metric], scores.shape];
  if (!hasDoubtful(metric, scores)) return;

  const values = new Float32Array(scores.storage.buffer, scores.storage.byteOffset + 4 * scores.offset, count * rows);
  const pairs = doubtfulPairs(values, rows, isDoubtful);
  const vectorsOf = (source: RowValues, wanted: readonly number[]): Map<number, Float64Array | undefined> => {
    const all = source(wanted);
    return new Map(
      wanted.map((row, at) => {
        const vector = all.subarray(at * columns, (at + 1) * columns);
        return [row, metric === 'cosine' ? direction(vector) : vector];
      }),
    );
  };
  const asking = vectorsOf(queries, [...new Set([...pairs.values()].flat())]);
  const wanted = [...pairs].filter(([, own]) => own.some((query) => asking.get(query))).map(([row]) => row);
  const step = Math.ceil(HELD_ELEMENTS / columns);
  for (let first = 0; first < wanted.length; first += step) {
    for (const [row, vector] of vectorsOf(corpus, wanted.slice(first, first + step))) {
      for (const query of pairs.get(row)!) {
        const other = asking.get(query);
        if (vector && other) values[query * rows + row] = (metric === 'cosine' ? dot : distance)(vector, other);
      }
    }
  }
}
