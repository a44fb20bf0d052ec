/**
 * Keeps the best of a stream of scores for each query. An entry is one int64 that is larger the better it is: a key for
 * the score, over the complement of the row's index.
 */
import type { Builder } from '../../ir/builder.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { Frame } from '../frame.js';
import { loadCodes } from '../fused/row.js';
import type { Job } from '../job.js';
import { regionOf, type View } from '../view.js';
import { Heap } from './heap.js';

export interface RankingOperands {
  /** `[queries, rows]`, in float32 and consecutive along a row. */
  readonly scores: View;
  /** The index of the first row. */
  readonly first: number;
  /** Like the scores, in bytes that are zero for a row that is left out. */
  readonly mask?: View;
  /** `[queries, k]` entries, each row a heap. */
  readonly entries: View;
  readonly lowestFirst: boolean;
}

export const NO_KEY = -0x80000000;
export const NAN_KEY = NO_KEY + 1;
/** What a heap starts with. It beats every row that is left out, and reads as index -1. */
export const NO_ENTRY = (BigInt(NO_KEY) << 32n) | 0xffffffffn;

const [QUERY_AXIS, ROW_AXIS, BEST_AXIS] = [0, 1, 2];
const [SCORES, ENTRIES, MASK] = [0, 1, 2];
const CHUNK_ELEMENTS = 1 << 15;
const VECTORS_AT_ONCE = 4;

/** Integers that order as the floats do, with the zeros equal. NaN has a key too, which means nothing. */
export function orderedBits(b: Expressions, value: Value): Value {
  const magnitude = b.bitsOf(b.abs(value));
  return b.select(b.lt(value, 0), b.sub(0, magnitude), magnitude);
}

/** An int32 that is larger the better a float32 score is. NaN comes last. */
export function keyOfScore(b: Expressions, score: Value, lowestFirst: boolean): Value {
  const rising = orderedBits(b, score);
  return b.select(b.op('isNaN', score), NAN_KEY, lowestFirst ? b.sub(0, rising) : rising);
}

/** Reads an entry's low and high words into an index and the bits of a score. */
export function readEntry(low: number, key: number, lowestFirst: boolean): [index: number, scoreBits: number] {
  const rising = lowestFirst ? -key : key;
  return [key === NO_KEY ? -1 : ~low, key <= NAN_KEY ? 0x7fc00000 : rising < 0 ? -rising | NO_KEY : rising];
}

function build(b: Builder, { mask, lowestFirst }: RankingOperands): void {
  const frame = new Frame(b, 3, mask ? 3 : 2);
  const [lanes, { vectorBytes }] = [b.lanes('f32'), b.target];
  const [rows, k] = [frame.size(ROW_AXIS), frame.size(BEST_AXIS)];
  const { indices, counts } = frame.block(b.chunk, [frame.scalar(0)], 1);
  const keys = b.reserve(vectorBytes);

  b.loop(indices[0], b.add(indices[0], counts[0]), 1, (query) => {
    const scores = b.advance(frame.address(SCORES), frame.element(SCORES, [query]), 4);
    const entries = b.advance(frame.address(ENTRIES), frame.element(ENTRIES, [query]), 8);
    const allowed = mask && b.add(frame.address(MASK), frame.element(MASK, [query]));
    const heap = new Heap(b, entries, 8, (first, second) => b.lt(first, second));
    const keysAt = (row: Value, left?: Value): Value => {
      const score = b.bitcast(loadCodes(b, b.advance(scores, row, 4), 4, 'i32', left), 'f32');
      const key = keyOfScore(b, score, lowestFirst);
      return allowed ? b.select(b.eq(loadCodes(b, b.add(allowed, row), 1, 'i32', left), 0), NO_KEY, key) : key;
    };
    // Rows come in order, so one that only ties with the worst entry loses.
    const beatsWorst = (key: Value): Value => b.op('any', b.lt(b.loadSplat(b.add(entries, 4), 'i32'), key));
    const offer = (start: Value, count: Value): void =>
      b.loopSteps(count, lanes, (offset, left) => {
        const row = b.add(start, offset);
        const key = keysAt(row, left);
        b.when(beatsWorst(key), () => {
          b.store(keys, key);
          b.loop(0, left ?? lanes, 1, (lane) => {
            const index = b.add(b.add(row, lane), frame.scalar(1));
            heap.offer(b.or(b.shl(b.loadInt(b.advance(keys, lane, 4), 4), 32), b.xor(index, 0xffffffff)), k);
          });
        });
      });
    b.loopSteps(rows, VECTORS_AT_ONCE * lanes, (row, left) => {
      if (left) return offer(row, left);
      const best = b.interleaved(VECTORS_AT_ONCE, (at) => keysAt(b.add(row, at * lanes))).reduce((x, y) => b.max(x, y));
      b.when(beatsWorst(best), () => offer(row, b.constant('int', VECTORS_AT_ONCE * lanes)));
    });
  });
}

export function rankingJob(operands: RankingOperands): Job {
  const { scores, first, mask, entries, lowestFirst } = operands;
  return {
    name: `rank.${lowestFirst ? 'lowest' : 'highest'}${mask ? '.masked' : ''}`,
    build: (b) => build(b, operands),
    shape: [...scores.shape, entries.shape[1]],
    regions: [
      regionOf(scores, [scores.strides[0], 1, 0], 'read'),
      regionOf(entries, [entries.strides[0], 0, 1], 'updated'),
      ...(mask ? [regionOf(mask, [mask.strides[0], 1, 0], 'read')] : []),
    ],
    plan([queries, rows]) {
      const block = Math.ceil(CHUNK_ELEMENTS / rows);
      return { chunks: Math.ceil(queries / block), scalars: [block, first] };
    },
    cut: { bytes: 1 << 18, shared: true, multiple: (axis) => (axis === QUERY_AXIS ? 1 : Infinity) },
  };
}
