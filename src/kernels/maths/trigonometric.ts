import { powerOfTwo, times } from '../../core/numbers.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { carrierOf } from '../codecs/lanes.js';
import {
  exactSum,
  FIXED_BITS,
  FIXED_ONE,
  halfPrecision,
  halves,
  inverseTangent,
  multiplyPairs,
  splitConstant,
  type Pair,
} from './pairs.js';
import { factorial, polynomial } from './polynomial.js';

/** By Machin's formula. */
function halfPi(): bigint {
  return 8n * inverseTangent(5n, false) - 2n * inverseTangent(239n, false);
}

function modulo4(b: Expressions, value: Value): Value {
  return b.mulAdd(b.op('floor', b.mul(value, 0.25)), -4, value);
}

/** The sine of so many quarter turns plus an angle of at most about π/4. */
function sineAfter(b: Expressions, quarters: Value, [angle, small]: Pair): Value {
  const square = b.mul(angle, angle);
  const series = (first: number): Value =>
    polynomial(
      b,
      square,
      times(angle.type === 'f32' ? 5 : 8, (n) => (n % 2 === 0 ? -1 : 1) / factorial(first + 2 * n)),
    );
  const sine = b.add(angle, b.mulAdd(square, b.mulAdd(angle, series(3), b.mul(small, -0.5)), small));
  // What the rounding of 1 - x²/2 loses is added back with the small terms.
  const fall = b.mul(square, 0.5);
  const leading = b.sub(1, fall);
  const rest = b.sub(b.sub(b.sub(1, leading), fall), b.mul(angle, small));
  const cosine = b.add(leading, b.sub(rest, b.mul(b.mul(square, square), series(4))));
  const quadrant = modulo4(b, quarters);
  const value = b.select(b.or(b.eq(quadrant, 1), b.eq(quadrant, 3)), cosine, sine);
  return b.select(b.lt(quadrant, 2), value, b.flipSign(value, -1));
}

/** Cody and Waite's reduction: π/2 is taken off in parts so short that the count multiplies each exactly. */
function reduceNear(b: Expressions, x: Value): [quarters: Value, angle: Pair] {
  const quarters = b.op('nearest', b.mul(x, 2 / Math.PI));
  const [first, ...parts] = splitConstant(halfPi(), [...times(4, () => halfPrecision(x.type)), 53]);
  let angle: Pair = [b.mulAdd(quarters, -first, x), b.constant(x.type, 0)];
  for (const part of parts) {
    const [high, low] = exactSum(b, angle[0], b.mul(quarters, -part));
    angle = [high, b.add(angle[1], low)];
  }
  return [quarters, angle];
}

/** For any finite x: multiplies it by 2/π one short digit at a time, each exactly, and drops whole turns on the way. */
function reduceFar(b: Expressions, x: Value): [quarters: Value, angle: Pair] {
  const { bias, mantissaBits } = carrierOf(x.type);
  const width = halfPrecision(x.type);
  const twoOverPi = (FIXED_ONE * FIXED_ONE) / halfPi();
  const zero = b.constant(x.type, 0);
  let [quarters, high, low]: Value[] = [zero, zero, zero];
  let parts: readonly Value[] = halves(b, x);
  for (let place = width; place < bias + 3 * mantissaBits; place += width) {
    const digit = Number(BigInt.asUintN(width, twoOverPi >> BigInt(FIXED_BITS - place)));
    parts = parts.map((part) => b.mul(part, powerOfTwo(-width)));
    for (const part of parts) {
      const [sum, error] = exactSum(b, high, modulo4(b, b.mul(part, digit)));
      const whole = b.op('nearest', sum);
      quarters = b.add(quarters, whole);
      [high, low] = exactSum(b, b.sub(sum, whole), b.add(low, error));
    }
  }
  const [first, second] = splitConstant(halfPi(), [mantissaBits + 1, 53]).map((part) => b.constant(x.type, part));
  return [quarters, multiplyPairs(b, [high, low], [first, second])];
}

function sineOfMagnitude(b: Expressions, x: Value, extraQuarters: number): Value {
  const magnitude = b.abs(x);
  const by = (reduce: typeof reduceNear): Value => {
    const [quarters, angle] = reduce(b, magnitude);
    return sineAfter(b, b.add(quarters, extraQuarters), angle);
  };
  return b.selectRare(b.lt(powerOfTwo(halfPrecision(x.type)), magnitude), () => by(reduceFar), by(reduceNear));
}

export function sin(b: Expressions, x: Value): Value {
  return b.flipSign(sineOfMagnitude(b, x, 0), x);
}

export function cos(b: Expressions, x: Value): Value {
  return sineOfMagnitude(b, x, 1);
}
