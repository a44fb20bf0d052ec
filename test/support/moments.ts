/** Rows at every offset and magnitude, and their statistics by the textbook in float64, where float32 values are safe. */
import assert from 'node:assert/strict';
import { tensor, valueAndGrad, type Tensor } from '../../src/index.js';
import { batchNorm } from '../../src/nn/index.js';
import type { Random } from './random.js';

const noise = (random: Random) => random.uint32() / 2 ** 31 - 1;

/** Each gives a row's element at a place. */
export const ROW_KINDS: Record<string, (random: Random, at: number) => number> = {
  ordinary: noise,
  ...Object.fromEntries([0, 12345.678, -3e38, 1e-30].map((value) => [`all ${value}`, () => value])),
  ...Object.fromEntries(
    [1e-30, 1e-22, 1e-15, 1e16, 1e19, 1e30, 3e38].map((size) => [`within ${size}`, (random) => size * noise(random)]),
  ),
  ...Object.fromEntries([1e3, 1e6, -1e7].map((mean) => [`within 2 of ${mean}`, (random) => mean + 2 * noise(random)])),
  'near 3e38': (random) => 3e38 + 1e32 * noise(random),
  'near 1e-20': (random) => 1e-20 + 1e-26 * noise(random),
  'one value a step apart': (_, at) => 8_765_432 + Number(at === 1),
  'one outlier': (random, at) => (at === 0 ? 1e25 : noise(random)),
};

export const SUBNORMAL_ROWS = { 'within 1e-41': (random: Random) => 1e-41 * noise(random) };

/** In pairs, which keeps the error of a long sum to a few of float64's steps. */
const sum = (values: number[]): number =>
  values.length < 9
    ? values.reduce((total, value) => total + value, 0)
    : sum(values.slice(0, values.length >> 1)) + sum(values.slice(values.length >> 1));
const dot = (left: number[], right: number[]) => sum(left.map((value, at) => value * right[at]));

function centred(row: number[]) {
  const shifted = row.map((value) => value - row[0]);
  const mean = sum(shifted) / row.length;
  return shifted.map((value) => value - mean);
}

/** The values, and the gradient of their dot product with `g`. */
type Reference = (row: number[], g: number[]) => [values: number[], gradient: number[]];

function zScores(centre: boolean, averaged: boolean, eps: number, floor = 0): Reference {
  return (row, g) => {
    const [z, divisor] = [centre ? centred(row) : row, averaged ? row.length : 1];
    const size = Math.sqrt(dot(z, z) / divisor + eps);
    if (size < floor) return [z.map((value) => value / floor), g.map((value) => value / floor)];
    if (size === 0) return [z, z];
    const y = z.map((value) => value / size);
    const along = dot(g, y) / divisor;
    return [y, (centre ? centred(g) : g).map((value, at) => (value - y[at] * along) / size)];
  };
}

function spread(centre: boolean, divisorOf: (count: number) => number, root: boolean): Reference {
  return (row, [g]) => {
    const [z, divisor] = [centre ? centred(row) : row, divisorOf(row.length)];
    const variance = dot(z, z) / divisor;
    const slope = !root ? 2 : variance > 0 ? 1 / Math.sqrt(variance) : 0;
    return [[root ? Math.sqrt(variance) : variance], z.map((value) => (g * slope * value) / divisor)];
  };
}

/** Channels are the rows. */
const channels = (x: Tensor, axis: number) => batchNorm(axis === 0 ? x : x.reshape([1, ...x.shape]));

export const STATISTICS: Record<string, [call: (x: Tensor, axis: number) => Tensor, reference: Reference]> = {
  layerNorm: [(x, axis) => x.layerNorm({ axis }), zScores(true, true, 1e-5)],
  rmsNorm: [(x, axis) => x.rmsNorm({ axis, eps: 1e-30 }), zScores(false, true, 1e-30)],
  normalize: [(x, axis) => x.normalize({ axis }), zScores(false, false, 0, 1e-12)],
  'normalize with no floor': [(x, axis) => x.normalize({ axis, eps: 0 }), zScores(false, false, 0)],
  standardize: [(x, axis) => x.standardize({ axis }), zScores(true, true, 0)],
  batchNorm: [(x, axis) => channels(x, axis).output.reshape(x.shape), zScores(true, true, 1e-5)],
  variance: [(x, axis) => x.variance({ axis, keepDims: true }), spread(true, (n) => n, false)],
  std: [(x, axis) => x.std({ axis, keepDims: true, correction: 1 }), spread(true, (n) => n - 1, true)],
  norm: [(x, axis) => x.norm({ axis, keepDims: true }), spread(false, () => 1, true)],
};

/** A lane adds up 256 terms in turn, and equal ones may all round one way. */
const TOLERANCE = 256 * 2 ** -24 * 2;

function assertRow(actual: number[], expected: number[], context: string) {
  const largest = expected.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const bound = TOLERANCE * largest + (largest > 0 ? 2 ** -125 : 0);
  // Where part of a row cannot be held, only its own steps are promised to overflow.
  if (largest > 1e38 && expected.length > 1) return;
  const at = actual.findIndex(
    (value, at) => !(value === Math.fround(expected[at]) || Math.abs(value - expected[at]) <= bound),
  );
  if (at >= 0) assert.fail(`${context}: element ${at} is ${actual[at]}, not ${expected[at]}`);
}

/** One tensor has a row of each kind, so that plain and careful rows share vectors and kernels. */
export async function checkStatistic(
  name: string,
  { random, length, axis, kinds = ROW_KINDS },
  run: (fn: (x: Tensor, g: Tensor) => Tensor[], x: Tensor, g: Tensor) => Tensor[] | Promise<Tensor[]>,
) {
  const [call, reference] = STATISTICS[name];
  const laidOut = (rows: number[][]) => (axis === 0 ? tensor(rows).transpose().contiguous() : tensor(rows));
  const rowsOf = (x: Tensor) => (axis === 0 ? x.transpose() : x).toArray() as number[][];
  const filled = (count: number, make) => Array.from({ length: count }, (_, at) => Math.fround(make(random, at)));
  const rows = Object.values(kinds).map((make) => filled(length, make));
  const weights = rows.map((row) => filled(reference(row.slice(0, 2), [0, 0])[0].length === 1 ? 1 : length, noise));
  const both = (x: Tensor, g: Tensor) => [call(x, axis), valueAndGrad((x: Tensor) => call(x, axis).mul(g).sum())(x)[1]];
  const [values, gradients] = (await run(both, laidOut(rows), laidOut(weights))).map(rowsOf);
  Object.keys(kinds).forEach((kind, at) => {
    const [expected, gradient] = reference(rows[at], weights[at]);
    assertRow(values[at], expected, `${name} of ${length} values, ${kind}`);
    assertRow(gradients[at], gradient, `the gradient of ${name} of ${length} values, ${kind}`);
  });
}
