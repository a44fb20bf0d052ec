/**
 * Widens values, encodes them as ggml's blocks, and totals what that loses, in one pass. Each lane has a block, so its values
 * and its bytes are both at hand when it is decoded again.
 */
import { times } from '../core/numbers.js';
import { FLOAT32, FLOAT64 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import type { Layout } from '../formats/layouts.js';
import type { Builder } from '../ir/builder.js';
import type { Value } from '../ir/nodes.js';
import { valuesAs } from './codecs/convert.js';
import { decode } from './codecs/decode.js';
import { Frame } from './frame.js';
import { LOSS_TOTALS } from './fused/measures.js';
import { firstLanes } from './fused/passes.js';
import { acrossLanes, combine } from './fused/reducers.js';
import { codeBytes } from './fused/row.js';
import type { Job } from './job.js';
import { FieldReader, FieldWriter } from './quantize/fields.js';
import { ggmlEncoder } from './quantize/ggml.js';
import { scaledValue } from './quantize/reader.js';
import { copyBytes, loadWords } from './quantize/rows.js';
import { loadTransposed } from './transpose.js';
import { regionOf, type View } from './view.js';

/** The other totals of a loss are 0, since a block that fits has only finite values. */
export const BLOCK_TOTALS = ['squaredValues', 'squaredErrors', 'largestError', 'becameZero'] as const;

const [VALUES, BLOCKS, FAILED, TOTALS, IMPORTANCE] = [0, 1, 2, 3, 4];
const BLOCK_AXIS = 1;

/** From the address of a vector for each pair of 16-bit codes, to that of one for each value. */
function widenPairs(b: Builder, pairs: Value, format: Format, size: number): Value {
  const { vectorBytes } = b.target;
  const values = b.reserve(size * vectorBytes);
  b.loop(0, (size / 2) * vectorBytes, vectorBytes, (at) => {
    const pair = b.load(b.add(pairs, at), 'i32');
    [b.and(pair, 0xffff), b.shr(pair, 16)].forEach((codes, which) =>
      b.store(b.add(b.advance(values, at, 2), which * vectorBytes), valuesAs(b, decode(b, format, codes), FLOAT32)),
    );
  });
  return values;
}

/** From the address of a vector for each of a block's words, to that of one for each value. */
function decodeBlocks(b: Builder, layout: Layout, words: Value): Value {
  const { vectorBytes } = b.target;
  const values = b.reserve(layout.size * vectorBytes);
  const reader = (): FieldReader => new FieldReader(b, (at) => b.load(b.add(words, at * vectorBytes), 'i32'), 0);
  const scales = reader();
  for (let first = 0; first < layout.size; first += layout.group) {
    const [scale, min] = [layout.scale, layout.min].map((of) => of && scales.product(of(first / layout.group)));
    const codes = reader();
    for (let at = first; at < first + layout.group; at++)
      b.store(b.add(values, at * vectorBytes), scaledValue(b, codes.value(layout.code(at)), { scale, min }));
  }
  return values;
}

const noLoss = (b: Builder): Value[] => BLOCK_TOTALS.map(() => b.constant('f64', 0));

const merged = (b: Builder, totals: readonly Value[], more: readonly Value[]): Value[] =>
  BLOCK_TOTALS.map((name, at) => combine(b, LOSS_TOTALS[name], FLOAT64, totals[at], more[at]));

/** The `BLOCK_TOTALS` of the first `count` lanes' blocks. They are in float64, which takes half of the lanes at a time. */
function lossOf(b: Builder, [before, after]: readonly Value[], size: number, count: Value): Value[] {
  const { vectorBytes } = b.target;
  const halves = (totals: Value[]): Value[][] => [
    totals.slice(0, BLOCK_TOTALS.length),
    totals.slice(BLOCK_TOTALS.length),
  ];
  const totals = b.fold(0, size * vectorBytes, vectorBytes, [...noLoss(b), ...noLoss(b)], (at, sofar) =>
    halves(sofar).flatMap(([values, errors, largest, zeros], half) => {
      const [was, is] = [before, after].map((start) =>
        b.op('floatToDouble', b.loadBytes(b.add(b.add(start, at), (half * vectorBytes) / 2), vectorBytes / 2)),
      );
      const error = b.abs(b.sub(is, was));
      return [
        b.mulAdd(was, was, values),
        b.mulAdd(error, error, errors),
        b.max(error, largest),
        b.select(b.and(b.eq(is, 0), b.lt(0, error)), b.add(zeros, 1), zeros),
      ];
    }),
  );
  const [low, high] = halves(totals).map((own, half) => {
    const present = b.max(b.add(count, -half * b.lanes('f64')), 0);
    return own.map((total) => firstLanes(b, present, 'i64', total, b.constant('f64', 0)));
  });
  return merged(b, low, high);
}

function build(b: Builder, layout: Layout, format: Format, isWeighted: boolean): void {
  const { size, bytes, fit } = ggmlEncoder(layout);
  const frame = new Frame(b, 5, isWeighted ? 5 : 4);
  const [lanes, { vectorBytes }] = [b.lanes('f32'), b.target];
  const squares = Math.ceil(bytes / vectorBytes);
  const [words, packed] = [b.reserve(squares * lanes * vectorBytes), b.reserve(lanes * bytes + vectorBytes)];
  const end = frame.size(BLOCK_AXIS);
  const addressIn = (region: number, block: Value, width: number): Value =>
    b.advance(frame.address(region), frame.element(region, [b.chunk, block]), width);

  const totals = b.fold(0, end, lanes, noLoss(b), (first, sofar) => {
    const count = b.min(b.sub(end, first), lanes);
    const load = (region: number, width: number): Value => {
      const pitch = b.constant('int', width * size);
      const [address, last] = [first, end].map((at) => addressIn(region, at, width));
      return loadWords(b, { address, pitch, count, bytes: pitch, end: last }, width * size);
    };
    const stored = load(VALUES, codeBytes(format));
    const values = format === FLOAT32 ? stored : widenPairs(b, stored, format, size);
    const block = new FieldWriter(b);
    const failed = fit(b, values, block, isWeighted ? load(IMPORTANCE, 4) : undefined)!;
    block.words.forEach((word, at) => b.store(b.add(words, at * vectorBytes), word));
    const present = b.lt(b.constant('i32', 0, 1n), b.splat(count, 'i32'));
    b.when(b.op('any', b.and(failed, present)), () => b.storeInt(addressIn(FAILED, first, 1), 1, 1));
    // A block's last vector runs into the next block, so those go first.
    for (const offset of times(squares, (square) => square * vectorBytes).reverse()) {
      loadTransposed(b, b.add(words, offset * lanes), vectorBytes, 'i32').forEach((vector, lane) =>
        b.store(b.add(packed, lane * bytes + offset), vector),
      );
    }
    copyBytes(b, addressIn(BLOCKS, first, 1), packed, b.mul(count, bytes));
    return merged(b, sofar, lossOf(b, [values, decodeBlocks(b, layout, words)], size, count));
  });
  const results = addressIn(TOTALS, end, 8);
  BLOCK_TOTALS.forEach((name, at) => {
    const total = acrossLanes(b, { name: LOSS_TOTALS[name], format: FLOAT64 }, totals[at], 'i64');
    b.storeBytes(b.add(results, 8 * at), b.bitcast(total, 'bytes'), 8);
  });
}

/** All are contiguous. */
export interface MeasuredOperands {
  /** In a float of 16 bits, or float32. */
  readonly values: View;
  /** A float32 for each value. */
  readonly importance?: View;
  readonly blocks: View;
  /** A byte, which is set if any block does not fit. The totals then mean nothing. */
  readonly failed: View;
  /** Each run's `BLOCK_TOTALS`, in float64. */
  readonly totals: View;
}

/** For so many runs of `length` blocks each. */
export function measuredEncodeJob(layout: Layout, runs: number, length: number, operands: MeasuredOperands): Job {
  const { values, importance, blocks, failed, totals } = operands;
  const { size, bytes } = layout;
  const valueStrides = [length * size, size, 1, 0, 0];
  return {
    name: `quantize.measured.${values.format.name}:${layout.name}${importance ? '.weighted' : ''}`,
    build: (b) => build(b, layout, values.format, importance !== undefined),
    shape: [runs, length, size, bytes, BLOCK_TOTALS.length],
    regions: [
      regionOf(values, valueStrides, 'read'),
      regionOf(blocks, [length * bytes, bytes, 0, 1, 0], 'written'),
      regionOf(failed, [0, 0, 0, 0, 0], 'updated'),
      regionOf(totals, [BLOCK_TOTALS.length, 0, 0, 0, 1], 'written'),
      ...(importance ? [regionOf(importance, valueStrides, 'read')] : []),
    ],
    plan: ([chunks]) => ({ chunks, scalars: [] }),
    cut: { bytes: 1 << 20, shared: true, multiple: (axis) => (axis === 0 ? 1 : Infinity) },
  };
}
