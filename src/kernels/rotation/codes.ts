/**
 * Rotated codes, as maps of rows. A row is a multiple of the centre, its projection, plus a residual at right angles to that.
 * The residual is rotated, and each of its values becomes the nearest level of a grid. A scale then undoes the rounding's
 * shrinkage, which makes the levels an unbiased estimate of the residual.
 */
import { times } from '../../core/numbers.js';
import { FLOAT32, UINT32 } from '../../formats/dtypes.js';
import type { Scheme } from '../../formats/schemes.js';
import type { Builder } from '../../ir/builder.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { foldTree } from '../quantize/elements.js';
import { levelOf } from '../quantize/fields.js';
import { rotate } from './hadamard.js';
import type { Row, RowMap } from './row-map.js';

/** What follows a row's words of codes. */
export const ROW_NUMBERS = ['scales', 'projections', 'residualNorms'] as const;
/** What follows a query's whole numbers. The last two are for the query at a length of 1. */
export const QUERY_NUMBERS = ['sum', 'scale', 'projection', 'residualNorm', 'unitScale', 'unitProjection'] as const;

const CHAINS = 4;

/** A power of two near a magnitude, and its inverse. Dividing by it keeps squares within float32's range. */
export function unitOf(b: Expressions, magnitude: Value): [unit: Value, inverse: Value] {
  const exponent = b.min(b.max(b.and(b.bitsOf(magnitude), 0x7f800000), 1 << 23), 253 << 23);
  return [b.bitcast(exponent, 'f32'), b.bitcast(b.sub(254 << 23, exponent), 'f32')];
}

function foldColumns(
  b: Builder,
  columns: number,
  zero: Value,
  merge: (first: Value, second: Value) => Value,
  term: (column: Value) => Value,
): Value {
  const whole = columns - (columns % CHAINS);
  const chains = b.fold(0, whole, CHAINS, Array<Value>(CHAINS).fill(zero), (column, totals) =>
    totals.map((total, at) => merge(total, term(b.add(column, at)))),
  );
  return b.fold(whole, columns, 1, [foldTree(chains, merge)], (column, [total]) => [merge(total, term(column))])[0];
}

function sumOf(b: Builder, columns: number, term: (column: Value) => Value): Value {
  return foldColumns(b, columns, b.constant('f32', 0), (first, second) => b.add(first, second), term);
}

function peakOf(b: Builder, row: Row, columns: number): Value {
  const magnitude = (column: Value): Value => b.bitsOf(b.abs(row.get(column)));
  return b.bitcast(
    foldColumns(b, columns, b.constant('i32', 0), (first, second) => b.max(first, second), magnitude),
    'f32',
  );
}

/** Or 0, where there is nothing to divide by. */
function ratio(b: Builder, above: Value | number, below: Value): Value {
  return b.select(b.lt(0, below), b.div(b.operand('f32', above), below), 0);
}

/** Leaves the rotated residual in the row. That, the projection and the residual's squared norm are in the `unit`. */
function split(b: Builder, row: Row, columns: number): Record<'unit' | 'projection' | 'squares', Value> {
  const [unit, inverse] = unitOf(b, peakOf(b, row, columns));
  const scaled = (column: Value): Value => b.mul(row.get(column), inverse);
  const projection = sumOf(b, columns, (column) => b.mul(scaled(column), row.centre(column)));
  const squares = sumOf(b, columns, (column) => {
    const residual = b.sub(scaled(column), b.mul(projection, row.centre(column)));
    row.set(column, residual);
    return b.mul(residual, residual);
  });
  rotate(b, row, columns);
  return { unit, projection, squares };
}

function putNumbers<Name extends string>(
  b: Builder,
  row: Row,
  first: number,
  names: readonly Name[],
  numbers: Record<Name, Value>,
): void {
  names.forEach((name, at) => row.set(b.constant('int', first + at), numbers[name]));
}

function gridOf(
  { layout }: Scheme,
  columns: number,
): { bits: number; inWord: number; words: number; levels: readonly number[] } {
  const { format, levels } = layout.code(0);
  return {
    bits: format.bits,
    inWord: 32 / format.bits,
    words: Math.ceil((columns * format.bits) / 32),
    levels: levels!,
  };
}

/** From values to words of codes, and then `ROW_NUMBERS`. */
export function rowEncoder(scheme: Scheme, columns: number): RowMap {
  const { bits, inWord, words, levels } = gridOf(scheme, columns);
  const half = levels.length / 2;
  const midpoints = times(half - 1, (at) => (levels[half + at] + levels[half + at + 1]) / 2);

  function build(b: Builder, row: Row): void {
    const { unit, projection, squares } = split(b, row, columns);
    const norm = b.op('sqrt', squares);
    const stretch = ratio(b, Math.sqrt(columns) * scheme.deviation!, norm);
    const zero = b.constant('i32', 0);
    b.loop(columns, words * inWord, 1, (padding) => row.set(padding, zero));
    const [agreement] = b.fold(0, words, 1, [b.constant('f32', 0)], (word, [sofar]) => {
      const first = b.mul(word, inWord);
      const initial = [zero, b.constant('f32', 0)];
      const [codes, sum] = b.fold(first, b.add(first, inWord), 1, initial, (column, [packed, total]) => {
        const value = row.get(column);
        const size = b.mul(b.abs(value), stretch);
        const positive = midpoints.reduce(
          (code: Value, midpoint, at) => b.select(b.lt(midpoint, size), b.constant('i32', half + at + 1), code),
          b.constant('i32', half),
        );
        const code = b.select(b.lt(value, 0), b.xor(positive, levels.length - 1), positive);
        return [
          b.or(b.shr(packed, bits), b.shl(code, 32 - bits)),
          b.add(total, b.mul(levelOf(b, levels, code), value)),
        ];
      });
      row.set(word, codes);
      return [b.add(sofar, sum)];
    });
    const [last, spare] = [b.constant('int', words - 1), 32 * words - columns * bits];
    row.set(last, b.and(b.bitsOf(row.get(last)), -1 >>> spare));
    putNumbers(b, row, words, ROW_NUMBERS, {
      scales: b.mul(ratio(b, squares, agreement), unit),
      projections: b.mul(projection, unit),
      residualNorms: b.mul(norm, unit),
    });
  }
  const name = `encode.${scheme.name}`;
  return { name, columns, input: FLOAT32, inputWords: columns, outputWords: words + ROW_NUMBERS.length, build };
}

/** From words of codes, a scale and a projection, to values. */
export function rowDecoder(scheme: Scheme, columns: number): RowMap {
  const { bits, inWord, words, levels } = gridOf(scheme, columns);

  function build(b: Builder, row: Row): void {
    const [scale, projection] = times(2, (at) => row.get(b.constant('int', words + at)));
    // The last word goes first, so that none is overwritten before it is read.
    b.loop(0, words, 1, (step) => {
      const word = b.sub(words - 1, step);
      const first = b.mul(word, inWord);
      b.fold(first, b.add(first, inWord), 1, [b.bitsOf(row.get(word))], (column, [codes]) => {
        row.set(column, levelOf(b, levels, b.and(codes, levels.length - 1)));
        return [b.shr(codes, bits)];
      });
    });
    rotate(b, row, columns, true);
    // What the levels have along the centre is all error.
    const stray = sumOf(b, columns, (column) => b.mul(row.get(column), row.centre(column)));
    b.loop(0, columns, 1, (column) => {
      const residual = b.mul(b.sub(row.get(column), b.mul(stray, row.centre(column))), scale);
      const value = b.add(residual, b.mul(projection, row.centre(column)));
      row.set(column, b.select(b.op('isNaN', value), b.constant('f32', NaN), value));
    });
  }
  return { name: `decode.${scheme.name}`, columns, input: UINT32, inputWords: words + 2, outputWords: columns, build };
}

/** From a query to its rotated residual as whole numbers up to 127, in float32, and then `QUERY_NUMBERS`. */
export function queryEncoder(columns: number): RowMap {
  function build(b: Builder, row: Row): void {
    const { unit, projection, squares } = split(b, row, columns);
    const peak = peakOf(b, row, columns);
    const [scale, stretch] = [b.div(peak, 127), b.select(b.lt(0, squares), ratio(b, 127, peak), 0)];
    const sum = sumOf(b, columns, (column) => {
      const code = b.op('nearest', b.mul(row.get(column), stretch));
      row.set(column, code);
      return code;
    });
    const length = b.op('sqrt', b.add(squares, b.mul(projection, projection)));
    putNumbers(b, row, columns, QUERY_NUMBERS, {
      sum,
      scale: b.mul(scale, unit),
      projection: b.mul(projection, unit),
      residualNorm: b.mul(b.op('sqrt', squares), unit),
      unitScale: b.div(scale, length),
      unitProjection: b.div(projection, length),
    });
  }
  const outputWords = columns + QUERY_NUMBERS.length;
  return { name: 'query', columns, input: FLOAT32, inputWords: columns, outputWords, build };
}
