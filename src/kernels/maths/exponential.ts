import { powerOfTwo, times } from '../../core/numbers.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Type, Value } from '../../ir/nodes.js';
import { carrierOf } from '../codecs/lanes.js';
import { exactSum, halfPrecision, inverseTangent, splitConstant, type Pair } from './pairs.js';
import { factorial, polynomial } from './polynomial.js';

/** ln 2, as a part that any exponent multiplies exactly, and the rest. */
export function ln2Parts(type: Type): number[] {
  return splitConstant(2n * inverseTangent(3n, true), [halfPrecision(type), 53]);
}

/** Past these, e^x is 0 or Inf, even times any factor that is used here. */
const LIMITS = { f32: [-120, 100], f64: [-800, 750] } as Record<Type, [number, number]>;

interface Reduced {
  /** x = n·ln 2 + rest, where the rest is at most ½ ln 2 in size. */
  readonly n: Value;
  readonly rest: Pair;
}

/** Adding this to a small float rounds it to a whole number, which is then in its low bits. */
function rounder(type: Type): number {
  return 1.5 * powerOfTwo(carrierOf(type).mantissaBits);
}

function reduce(b: Expressions, x: Value): Reduced {
  const [lowest, highest] = LIMITS[x.type].map((limit) => b.constant(x.type, limit));
  const clamped = b.min(highest, b.max(lowest, x));
  const n = b.target.looseFloats
    ? b.op('nearest', b.mul(clamped, Math.LOG2E))
    : b.sub(b.mulAdd(clamped, Math.LOG2E, rounder(x.type)), rounder(x.type));
  const [high, low] = ln2Parts(x.type);
  return { n, rest: [b.mulAdd(n, -high, clamped), b.mul(n, -low)] };
}

/** (e^r - 1 - r) / r² */
function curvature(b: Expressions, r: Value): Value {
  return polynomial(
    b,
    r,
    times(r.type === 'f32' ? 6 : 12, (power) => 1 / factorial(power + 2)),
  );
}

/** 2^n for a whole n in the normal range. */
function twoToThe(b: Expressions, n: Value): Value {
  const { bias, mantissaBits } = carrierOf(n.type);
  return b.bitcast(b.shl(b.bitsOf(b.add(n, rounder(n.type) + bias)), mantissaBits), n.type);
}

/** value·2^n, in two steps, so that only the last can overflow or round to a subnormal. */
function scale(b: Expressions, value: Value, n: Value): Value {
  if (b.target.scale) return b.op('scale', value, n);
  const half = b.op('floor', b.mul(n, 0.5));
  return b.mul(b.mul(value, twoToThe(b, half)), twoToThe(b, b.sub(n, half)));
}

/** factor·e^(x + small). The factor goes in before the scaling, so a result is not lost because e^x alone would be. */
export function exp(b: Expressions, x: Value, extra: { small?: Value; factor?: Value } = {}): Value {
  const { n, rest } = reduce(b, x);
  const r = b.add(rest[0], extra.small ? b.add(rest[1], extra.small) : rest[1]);
  const power = b.mulAdd(b.mulAdd(curvature(b, r), r, 1), r, 1);
  return scale(b, extra.factor ? b.mul(power, extra.factor) : power, n);
}

/** e^(high + low), carefully enough that a result which the format holds comes out exactly. */
export function expOfPair(b: Expressions, [high, low]: Pair): Value {
  const { n, rest } = reduce(b, high);
  const [r, error] = exactSum(b, rest[0], b.add(rest[1], low));
  const [sum, lost] = exactSum(b, b.constant(r.type, 1), r);
  return scale(b, b.add(sum, b.mulAdd(b.mul(r, r), curvature(b, r), b.mulAdd(error, sum, lost))), n);
}

/** With t = e^2|x| - 1, taken without cancellation, it is t / (t + 2). */
export function tanh(b: Expressions, x: Value): Value {
  const { n, rest } = reduce(b, b.min(b.constant(x.type, 40), b.mul(b.abs(x), 2)));
  const r = b.add(...rest);
  const power = twoToThe(b, n);
  const t = b.mulAdd(b.mulAdd(b.mul(r, r), curvature(b, r), r), power, b.sub(power, 1));
  return b.flipSign(b.div(t, b.add(t, 2)), x);
}

export function sigmoid(b: Expressions, x: Value): Value {
  const small = exp(b, b.flipSign(b.abs(x), -1));
  return b.div(b.select(b.lt(x, 0), small, 1), b.add(small, 1));
}

/** x·sigmoid(x) */
export function silu(b: Expressions, x: Value): Value {
  const negative = b.flipSign(b.abs(x), -1);
  const numerator = exp(b, negative, { factor: b.max(b.constant(x.type, LIMITS[x.type][0]), x) });
  return b.div(b.select(b.lt(x, 0), numerator, x), b.add(exp(b, negative), 1));
}

/** 2^r for r within ½ of zero, to 9e-8. */
const POWER_OF_TWO = [1, 0.693146978, 0.240222421, 0.0555073374, 0.00967151281, 0.00132647272];

/** e^x of float32s that are at most 0, in half the steps of `exp`, for weights whose largest is 1. Those under 2^-126 may be 0. */
export function expOfNegative(b: Expressions, x: Value): Value {
  const { bias, mantissaBits } = carrierOf('f32');
  const clamped = b.max(b.constant('f32', -bias * Math.LN2), x);
  const shifted = b.mulAdd(clamped, Math.LOG2E, rounder('f32') + bias);
  const rest = b.mulAdd(clamped, Math.LOG2E, b.sub(rounder('f32') + bias, shifted));
  return b.mul(polynomial(b, rest, POWER_OF_TWO), b.bitcast(b.shl(b.bitsOf(shifted), mantissaBits), 'f32'));
}
