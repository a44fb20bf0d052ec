import assert from 'node:assert/strict';
import { round } from '../../../src/formats/reference.js';
import { tensor } from '../../../src/index.js';
import { named } from '../../support/codes.js';
import { guarded } from '../../support/guard.js';
import type { Random } from '../../support/random.js';

export const f32 = Math.fround;

export const largestMagnitude = (values: readonly number[]) =>
  values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);

/** By the scalar rounding that the peer tests hold to gfloat. */
export const rounded = (
  value: number,
  dtype: string,
  { rounding = 'nearest-even', overflow = 'saturate' } = {},
  noise = 0,
) => Number(round(value, named(dtype), { rounding, overflow }, noise).value);

export const range = (length: number) => Array.from({ length }, (_, index) => index);

export const chunks = <T>(items: readonly T[], size: number) =>
  range(Math.ceil(items.length / size)).map((chunk) => items.slice(chunk * size, (chunk + 1) * size));

export const uniform = (random: Random) => f32(random.uint32() / 2 ** 31 - 1);

export const matrix = (rows: number, columns: number, element: (row: number, column: number) => number) =>
  range(rows).map((row) => range(columns).map((column) => f32(element(row, column))));

/** Rows of several sizes and kinds: plain, full of ties, all on one side of zero, and with outliers. */
export function variedRows(random: Random, rows: number, columns: number) {
  const kinds = [
    () => uniform(random),
    () => random.integer(-16, 16) / 2,
    () => 3 + uniform(random),
    () => -0.001 * (2 + uniform(random)),
    () => uniform(random) ** 9 * 50,
  ];
  return matrix(rows, columns, (row) => kinds[row % kinds.length]());
}

/** A float32 tensor that ends at a guard page. */
export function guardedTensor(rows: readonly number[][]) {
  const values = new Float32Array(rows.length * rows[0].length);
  rows.forEach((row, at) => values.set(row, at * row.length));
  const { buffer, byteOffset, length } = guarded(new Uint8Array(values.buffer));
  return tensor(new Float32Array(buffer, byteOffset, length / 4), { shape: [rows.length, rows[0].length] });
}

export const valuesIn = (quantized) => [...quantized.to('float32').toFloat32Array()];

/** Tells -0 from 0, and names the first element that differs. */
export function assertSame(actual: ArrayLike<number>, expected: ArrayLike<number>, context: string) {
  assert.equal(actual.length, expected.length, `${context}: length`);
  const at = Array.from(actual).findIndex((value, index) => !Object.is(value, expected[index]));
  if (at >= 0) assert.deepEqual({ context, at, value: actual[at] }, { context, at, value: expected[at] });
}
