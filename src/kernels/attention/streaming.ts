/** Attention for one query at a time, as when a model generates. Keys and values are read once, where they lie. */
import { times } from '../../core/numbers.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { expOfNegative } from '../maths/exponential.js';
import { foldLanes } from '../transpose.js';
import { AttentionContext, LONGEST_ROW, LOWEST_SCORE, type AttentionLayout } from './context.js';
import { foldRow, offsetOf, readValues, stepOf, widenRow } from './rows.js';

const KEY_BLOCK = 128;
/** So many sums go side by side over a block's values, which hides the latency of each. */
const SUMS_AT_ONCE = 4;

/** A vector whose lane i merges all the lanes of the i-th. */
function mergeLanes(b: Builder, vectors: readonly Value[], op: 'add' | 'max'): Value {
  const bits = vectors.map((vector) => b.bitsOf(vector));
  const merge = (left: Value, right: Value): Value =>
    b.bitsOf(b.op(op, b.bitcast(left, 'f32'), b.bitcast(right, 'f32')));
  return b.bitcast(foldLanes(b, bits, merge), 'f32');
}

/** The scaled and masked scores of a vector of keys, of which `left` exist. */
function scoreKeys(c: AttentionContext, query: Value, first: Value, left: Value): Value {
  const { b } = c;
  const { key, mask } = c.layout;
  const [lanes, pitch] = [b.lanes('f32'), c.pitch('key')];
  const start = c.row('key', first);
  const sumKeys = (next: (address: Value, offset: Value) => Value) => (zeros: Value[]) =>
    foldRow(b, key, [0, c.size('depth')], zeros, (element, sofar, elementsLeft) => {
      const offset = offsetOf(b, key, element);
      const own = times(stepOf(b, key) / lanes, (vector) =>
        b.load(b.advance(query, b.add(element, vector * lanes), 4), 'f32'),
      );
      let address = b.add(start, offset);
      return sofar.map((sum) => {
        const keys = readValues(b, key, address, elementsLeft);
        address = next(address, offset);
        return keys.reduce((total, values, vector) => b.mulAdd(values, own[vector], total), sum);
      });
    });
  const [isWhole, last] = [b.eq(left, lanes), c.row('key', b.add(b.add(first, left), -1))];
  const ofWhole = sumKeys((address) => b.add(address, pitch));
  // Lanes past the last key read it again.
  const ofFewer = sumKeys((address, offset) =>
    b.select(b.eq(address, b.add(last, offset)), address, b.add(address, pitch)),
  );
  const zeros = times(lanes, () => b.constant('f32', 0));
  const sums = b.changeIf(b.xor(isWhole, 1), b.changeIf(isWhole, zeros, ofWhole), ofFewer);
  const scores = b.mul(mergeLanes(b, sums, 'add'), c.scale());
  const exists = b.lt(b.constant('i32', 0, 1n), b.splat(left, 'i32'));
  return b.select(exists, mask ? c.masked(scores, c.maskCodes(0, first, left)) : scores, -Infinity);
}

/** Starts fetching a vector's worth of rows, so that memory is read while others are worked on. */
function prefetchRows(c: AttentionContext, name: 'key' | 'value', first: Value): void {
  const { b } = c;
  if (!b.target.controlsCache) return;
  const [pitch, bytes] = [c.pitch(name), offsetOf(b, c.layout[name], c.size(name === 'key' ? 'depth' : 'width'))];
  b.loop(0, bytes, CACHE_LINE, (offset) => {
    let address = b.add(c.row(name, first), offset);
    for (let row = 0; row < b.lanes('f32'); row++, address = b.add(address, pitch)) b.prefetch(address, true);
  });
}

/** Scales the sums by `decay`, and adds `count` values from `first` on, times their weights. */
function addValues(c: AttentionContext, sums: Value, decay: Value, weights: Value, first: Value, count: Value): void {
  const { b } = c;
  const { value } = c.layout;
  const [step, lanes, pitch] = [stepOf(b, value), b.lanes('f32'), c.pitch('value')];
  const stepBytes = value.blocks?.bytes ?? (lanes * value.format.storageBits) / 8;
  const addColumns = (column: Value, steps: number, left?: Value): Value[] => {
    const start = b.add(c.row('value', first), offsetOf(b, value, column));
    const zeros = times((steps * step) / lanes, () => b.constant('f32', 0));
    const [, ...added] = b.fold(weights, b.advance(weights, count, 4), 4, [start, ...zeros], (at, [row, ...sofar]) => {
      const weight = b.loadSplat(at, 'f32');
      const values = times(steps, (each) => readValues(b, value, b.add(row, each * stepBytes), left)).flat();
      return [b.add(row, pitch), ...values.map((each, vector) => b.mulAdd(each, weight, sofar[vector]))];
    });
    added.forEach((sum, vector) => {
      const address = b.advance(sums, b.add(column, vector * lanes), 4);
      b.store(address, b.mulAdd(b.load(address, 'f32'), decay, sum));
    });
    return [];
  };
  const steps = Math.ceil((SUMS_AT_ONCE * lanes) / step);
  const whole = b.roundDown(c.size('width'), steps * step);
  b.loop(0, whole, steps * step, (column) => addColumns(column, steps));
  if (steps > 1) foldRow(b, value, [whole, c.size('width')], [], (column, _, left) => addColumns(column, 1, left));
}

export function buildStreaming(b: Builder, layout: AttentionLayout): void {
  const lanes = b.lanes('f32');
  const [query, sums, weights] = [LONGEST_ROW, LONGEST_ROW, KEY_BLOCK].map((floats) => b.reserve(4 * floats));
  const across = (vector: Value, op: 'add' | 'max'): Value => mergeLanes(b, Array(lanes).fill(vector), op);

  AttentionContext.forPieces(b, layout, (c) => {
    widenRow(b, { format: layout.query }, c.row('query', 0), query, c.size('depth'));
    b.loop(0, c.size('width'), lanes, (column) => b.store(b.advance(sums, column, 4), b.constant('f32', 0)));
    const seen = c.keysSeenBy(1);
    const initial = [b.constant('f32', LOWEST_SCORE), b.constant('f32', 0)];
    const [, totals] = b.fold(0, seen, KEY_BLOCK, initial, (first, [before, sofar]) => {
      const count = b.min(b.sub(seen, first), KEY_BLOCK);
      const [highestInLanes] = b.fold(0, count, lanes, [before], (key, [most]) => {
        prefetchRows(c, 'key', b.add(b.add(first, key), KEY_BLOCK / 2));
        prefetchRows(c, 'value', b.add(first, key));
        const scores = scoreKeys(c, query, b.add(first, key), b.min(b.sub(count, key), lanes));
        b.store(b.advance(weights, key, 4), scores);
        return [b.max(scores, most)];
      });
      const highest = across(highestInLanes, 'max');
      const [added] = b.fold(
        weights,
        b.advance(weights, count, 4),
        4 * lanes,
        [b.constant('f32', 0)],
        (at, [total]) => {
          const own = expOfNegative(b, b.sub(b.load(at, 'f32'), highest));
          b.store(at, own);
          return [b.add(total, own)];
        },
      );
      const decay = expOfNegative(b, b.sub(before, highest));
      addValues(c, sums, decay, weights, first, count);
      return [highest, b.mulAdd(sofar, decay, added)];
    });
    const total = across(totals, 'add');
    c.writeOutput(0, c.size('width'), (column) => c.normalized(b.load(b.advance(sums, column, 4), 'f32'), total));
  });
}
