/** Operands whose products are exact, and those products without a kernel. */
import { times } from '../../src/core/numbers.js';
import type { Format } from '../../src/formats/format.js';
import { decode, encode, round } from '../../src/formats/reference.js';
import { defaultRule } from '../../src/formats/rounding.js';
import { randomCodes } from './codes.js';
import type { Random } from './random.js';
import { randomView, ravel, sizeOf, unravel } from './views.js';

export const codeOf = (value: number, format: Format) =>
  encode(round(value, format, defaultRule(format)).value, format);

/** Whole values, small enough that every order of summation is exact. Bytes take their whole range. */
export function exactOperand(random: Random, format: Format, shape: readonly number[]) {
  const pool = format.name.endsWith('int8')
    ? randomCodes(random, format, 256)
    : (format.name === 'float8_e8m0fnu' ? [1, 2, 4] : [-4, -3, -2, -1, 0, 1, 2, 3, 4]).map((value) =>
        codeOf(value, format),
      );
  const { view, codes } = randomView(random, format, shape, (count) => times(count, () => random.pick(pool)));
  const values = new Map(pool.map((code) => [code, Number(decode(code, format))]));
  return { view, values: codes.map((code) => values.get(code)!) };
}

/** Three plain loops in float64, over stacks of matrices that broadcast. */
export function multiply(
  left: ArrayLike<number>,
  leftShape: number[],
  right: ArrayLike<number>,
  rightShape: number[],
  batch: number[],
) {
  const [[rows, depth], columns] = [leftShape.slice(-2), rightShape.at(-1)!];
  const [sums, lefts, rights] = [
    new Float64Array(sizeOf(batch) * rows * columns),
    new Float64Array(left),
    new Float64Array(right),
  ];
  for (let matrix = 0; matrix < sizeOf(batch); matrix++) {
    const [a, b] = [leftShape, rightShape].map(
      (shape) => ravel(shape.slice(0, -2), unravel(batch, matrix)) * sizeOf(shape.slice(-2)),
    );
    for (let i = 0; i < rows; i++) {
      for (let k = 0; k < depth; k++) {
        const to = (matrix * rows + i) * columns;
        for (let j = 0; j < columns; j++) sums[to + j] += lefts[a + i * depth + k] * rights[b + k * columns + j];
      }
    }
  }
  return sums;
}

/** Left, right, and the result that the promotion table gives. */
export const DTYPES = [
  ['float32', 'float32', 'float32'],
  ['float64', 'float64', 'float64'],
  ['float16', 'float16', 'float16'],
  ['bfloat16', 'bfloat16', 'bfloat16'],
  ['int8', 'int8', 'int32'],
  ['uint8', 'int8', 'int32'],
  ['float8_e4m3fn', 'float8_e5m2', 'float32'],
  ['float32', 'bfloat16', 'float32'],
];
export const RARE_DTYPES = [
  ['float8_e5m2fnuz', 'float8_e5m2fnuz', 'float32'],
  ['float64', 'float16', 'float64'],
  ['bfloat16', 'float4_e2m1fn', 'float32'],
  ['float8_e8m0fnu', 'float8_e8m0fnu', 'float32'],
  ['float10_e5m4', 'int8', 'float32'],
  ['int64', 'float32', 'float32'],
  ['int4', 'int16', 'int64'],
  ['uint8', 'uint8', 'int32'],
  ['bool', 'uint1', 'int32'],
  ['int32', 'uint16', 'int32'],
  ['int64', 'int32', 'int64'],
];
