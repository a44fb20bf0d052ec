/** Measures the transcendental functions in units in the last place (ULP). */
import { readFileSync } from 'node:fs';
import { tensor } from '../../../src/index.js';
import { seeded } from '../../support/random.js';
import { DOUBLES, type FunctionName } from './doubles.js';
import { EXACT, exactOf, nearQuarterTurns, type Exact } from './exact.js';

const PRECISIONS = {
  float32: { bits: 24, lowest: -149, highest: 127, narrow: Math.fround },
  float64: { bits: 53, lowest: -1074, highest: 1023, narrow: Number },
};
export type Precision = keyof typeof PRECISIONS;
export const PRECISION_NAMES = Object.keys(PRECISIONS) as Precision[];

/** The bound in the table of docs/operations.md. */
export function publishedBound(name: FunctionName, dtype: Precision) {
  const page = readFileSync(new URL('../../../docs/operations.md', import.meta.url), 'utf8');
  const row = page.match(new RegExp(`^\\| \`${name}\` \\| ([\\d.]+) \\| ([\\d.]+) \\|`, 'm'));
  return Number(row?.[1 + PRECISION_NAMES.indexOf(dtype)]);
}

/** Pairs of arguments, of which only `pow` uses the second: edges, hard cases, and `count` seeded ones. */
export function argumentsFor(name: FunctionName, dtype: Precision, count: number, seed: number) {
  const { bits, lowest, highest, narrow } = PRECISIONS[dtype];
  const random = seeded(seed);
  const between = (low: number, high: number) =>
    low + ((high - low) * (random.uint32() + random.uint32() / 2 ** 32)) / 2 ** 32;
  const binades = (low: number, high: number) => random.pick([-1, 1]) * between(1, 2) * 2 ** random.integer(low, high);
  const [underflow, overflow] = [lowest * Math.LN2, (highest + 1) * Math.LN2];
  const draws = [
    () => binades(lowest, highest),
    () => binades(-bits, 5),
    () => binades(-3, 1),
    () => binades(-3, 1),
    () => binades(2, bits),
    () => 1 + binades(-bits, -2),
    () => between(underflow - 10, overflow + 1),
    () => between(-Math.sqrt(-2 * underflow) - 1, 6),
  ];
  const draw = () => narrow(random.pick(draws)());
  const largest = (2 - 2 ** (1 - bits)) * 2 ** highest;
  const magnitudes = [0, 2 ** lowest, 2 ** (1 - highest), 0.5, 1, 2, 3, 2 ** bits - 1, largest, Infinity, NaN];
  const edges = magnitudes.flatMap((value) => [value, -value]);

  if (name === 'pow') {
    const drawPair = () => {
      const x = draw();
      const y = between(underflow, overflow) / Math.log(Math.abs(x)) / random.pick([1, 1, 50]);
      return [x, narrow(x < 0 ? Math.round(y) : y)];
    };
    return [...edges.flatMap((x) => edges.map((y) => [x, y])), ...Array.from({ length: count }, drawPair)];
  }
  const hard = name === 'sin' || name === 'cos' ? nearQuarterTurns(bits, highest) : [];
  // Small multiples of π/2 are the hard cases of the reduction that moderate arguments take.
  const turns = hard.length > 0 ? Array.from({ length: count >> 3 }, () => Math.round(binades(0, bits >> 1))) : [];
  const values = [
    ...edges,
    ...hard,
    ...turns.map((n) => narrow((n * Math.PI) / 2)),
    ...Array.from({ length: count }, draw),
  ];
  return values.map((x) => [x, 1]);
}

/** Inf counts as the power of two after the largest value, and so does an exact result past that. */
function errorAgainstExact(actual: number, [mantissa, exponent]: Exact) {
  const top = (mantissa < 0n ? -mantissa : mantissa).toString(2).length + exponent;
  if (top > 1024) return actual === (mantissa < 0n ? -Infinity : Infinity) ? 0 : Infinity;
  const unit = mantissa === 0n ? -1074 : Math.max(top - 53, -1074);
  const inUnits = ([value, power]: Exact) => value << BigInt(power - unit + 32);
  return Math.abs(Number(inUnits(exactOf(actual)) - inUnits([mantissa, exponent]))) / 2 ** 32;
}

export function errorAgainstDouble(actual: number, exact: number) {
  const [left, right] = [actual, exact].map((value) => Math.max(Math.min(value, 2 ** 128), -(2 ** 128)));
  return Math.abs(left - right) / 2 ** Math.max(Math.floor(Math.log2(Math.abs(right))) - 23, -149);
}

const isNegative = (value: number) => value < 0 || Object.is(value, -0);
const isOrdinary = (value: number) => Number.isFinite(value) && value !== 0;

/** Works out the references once. Its result measures the current backend; a wrong sign or NaN is an infinite error. */
export function measurer(name: FunctionName, dtype: Precision, count: number, seed: number) {
  const cases = argumentsFor(name, dtype, count, seed).map(([x, y]) => {
    const double = DOUBLES[name](x, y);
    const special = !isOrdinary(x) || !isOrdinary(y) || Number.isNaN(double);
    return { x, y, double, exact: dtype === 'float64' && !special ? EXACT[name](x, y) : undefined };
  });
  const [xs, ys] = (['x', 'y'] as const).map((key) => tensor(Float64Array.from(cases, (each) => each[key])).to(dtype));
  return () => {
    const results = (name === 'pow' ? xs.pow(ys) : xs[name]()).toFloat64Array();
    let worst = { error: 0, at: '' };
    cases.forEach(({ x, y, double, exact }, index) => {
      const actual = results[index];
      let error = Object.is(actual, double) ? 0 : Infinity;
      if (!Number.isNaN(actual) && !Number.isNaN(double) && isNegative(actual) === isNegative(double)) {
        if (exact) error = errorAgainstExact(actual, exact);
        else if (dtype === 'float32') error = errorAgainstDouble(actual, double);
      }
      if (error > worst.error) worst = { error, at: `${name}(${x}${name === 'pow' ? `, ${y}` : ''}) = ${actual}` };
    });
    return worst;
  };
}
