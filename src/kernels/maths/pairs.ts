/** Twice the precision of a float, as a sum of two, by Dekker's and Knuth's exact steps. None needs a fused multiply-add. */
import { powerOfTwo } from '../../core/numbers.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Type, Value } from '../../ir/nodes.js';
import { carrierOf } from '../codecs/lanes.js';

export type Pair = readonly [high: Value, low: Value];

/** Two numbers of so many bits have an exact product. */
export function halfPrecision(type: Type): number {
  return (carrierOf(type).mantissaBits + 1) >> 1;
}

export function exactSum(b: Expressions, x: Value, y: Value): Pair {
  const sum = b.add(x, y);
  const fromY = b.sub(sum, x);
  return [sum, b.add(b.sub(x, b.sub(sum, fromY)), b.sub(y, fromY))];
}

/** The leading half of the bits, and the rest. */
export function halves(b: Expressions, x: Value): Pair {
  const dropped = carrierOf(x.type).mantissaBits + 1 - halfPrecision(x.type);
  const high = b.bitcast(b.and(b.bitsOf(x), -1n << BigInt(dropped)), x.type);
  return [high, b.sub(x, high)];
}

export function exactProduct(b: Expressions, x: Value, y: Value): Pair {
  const product = b.mul(x, y);
  const [[xHigh, xLow], [yHigh, yLow]] = [halves(b, x), halves(b, y)];
  const error = b.mulAdd(xLow, yHigh, b.mulAdd(xHigh, yLow, b.sub(b.mul(xHigh, yHigh), product)));
  return [product, b.mulAdd(xLow, yLow, error)];
}

export function multiplyPairs(b: Expressions, x: Pair, y: Pair): Pair {
  const [high, low] = exactProduct(b, x[0], y[0]);
  return [high, b.mulAdd(x[0], y[1], b.mulAdd(x[1], y[0], low))];
}

export function addPairs(b: Expressions, x: Pair, y: Pair): Pair {
  const [high, low] = exactSum(b, x[0], y[0]);
  return [high, b.add(low, b.add(x[1], y[1]))];
}

/** Constants are worked out in fixed point, with this many bits after the point: enough to reduce any double. */
export const FIXED_BITS = 1280;
export const FIXED_ONE = 1n << BigInt(FIXED_BITS);

const knownTangents = new Map<bigint, bigint>();

/** atanh(1/n), or atan(1/n), in fixed point. */
export function inverseTangent(n: bigint, hyperbolic: boolean): bigint {
  const ratio = hyperbolic ? n * n : -n * n;
  if (!knownTangents.has(ratio)) {
    let sum = 0n;
    for (let power = FIXED_ONE / n, odd = 1n; power !== 0n; power /= ratio, odd += 2n) sum += power / odd;
    knownTangents.set(ratio, sum);
  }
  return knownTangents.get(ratio)!;
}

/** A fixed-point constant under 2, as floats of so many bits each that add up to it. */
export function splitConstant(value: bigint, widths: readonly number[]): number[] {
  let [rest, place] = [value, value.toString(2).length];
  return widths.map((width) => {
    place -= width;
    const part = rest >> BigInt(place);
    rest -= part << BigInt(place);
    return Number(part) * powerOfTwo(place - FIXED_BITS);
  });
}
