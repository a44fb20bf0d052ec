/** The one generator: Threefry-2x32 with 20 rounds (Salmon et al., 2011). Its output is part of the API, and frozen. */
import { powerOfTwo } from '../core/numbers.js';
import type { Expressions } from '../ir/expressions.js';
import type { Value } from '../ir/nodes.js';
import { unfusedPolynomial as polynomial } from './maths/polynomial.js';

export type Words = readonly [first: Value, second: Value];

/** Each use has counters of its own, so that a seed's values and its rounding noise are independent. */
export const STREAMS = { rounding: 0, normal: 1, uniform: 2, mask: 3, categorical: 4 } as const;

const ROTATIONS = [13, 15, 26, 6, 17, 29, 16, 24];
const KEY_PARITY = 0x1bd11bda;

/** The random words for the seed's low and high words, then the index's. The counter's top byte is the stream. */
export function randomWords(b: Expressions, [low, high, ...index]: readonly Value[], stream: number): Words {
  const keys = [low, high, b.xor(b.xor(low, high), KEY_PARITY)];
  let x = b.add(index[0], keys[0]);
  let y = b.add(b.or(index[1], stream << 24), keys[1]);
  for (let round = 1; round <= 20; round++) {
    x = b.add(x, y);
    y = b.xor(b.rotl(y, ROTATIONS[(round - 1) % 8]), x);
    if (round % 4 !== 0) continue;
    const injection = round / 4;
    x = b.add(x, keys[injection % 3]);
    y = b.add(b.add(y, keys[(injection + 1) % 3]), injection);
  }
  return [x, y];
}

/** Apart from the general `log`, which may change and may fuse: these bits are frozen. ln(x) of normal float32s, as e·ln 2 + 2·atanh((m - 1) / (m + 1)) with m within a factor √2 of 1. */
function logarithm(b: Expressions, x: Value): Value {
  const rootHalf = b.bitsOf(b.constant('f32', Math.SQRT1_2));
  const shifted = b.add(b.sub(b.bitsOf(x), rootHalf), 127 << 23);
  const exponent = b.op('toFloat', b.sub(b.shr(shifted, 23), 127));
  const mantissa = b.bitcast(b.add(b.and(shifted, 0x7fffff), rootHalf), 'f32');
  const ratio = b.div(b.sub(mantissa, 1), b.add(mantissa, 1));
  const series = b.mul(ratio, polynomial(b, b.mul(ratio, ratio), [2, 2 / 3, 2 / 5, 2 / 7, 2 / 9]));
  return b.add(b.mul(exponent, Math.LN2), series);
}

const SINE_SERIES = [1, -1 / 6, 1 / 120, -1 / 5040, 1 / 362880, -1 / 39916800, 1 / 6227020800];

/**
 * A standard normal float32 by Box and Muller: √(-2 ln u)·sin(πv), where u = (⌊first / 2⌋ + ½) / 2^31, rounded to
 * float32, and v = (⌊second / 2^9⌋ + ½) / 2^23 - ½.
 */
export function standardNormal(b: Expressions, [first, second]: Words): Value {
  const uniform = (word: Value, bits: number): Value =>
    b.mul(b.add(b.op('toFloat', b.shr(word, 32 - bits)), 0.5), powerOfTwo(-bits));
  const radius = b.op('sqrt', b.sub(0, b.mul(logarithm(b, uniform(first, 31)), 2)));
  const angle = b.mul(b.sub(uniform(second, 23), 0.5), Math.PI);
  return b.mul(radius, b.mul(angle, polynomial(b, b.mul(angle, angle), SINE_SERIES)));
}

/** A multiple of 2^-24 from 0 up to, but not including, 1. */
export function unitUniform(b: Expressions, [first]: Words): Value {
  return b.mul(b.op('toFloat', b.shr(first, 8)), powerOfTwo(-24));
}

/** -ln(-ln u) of that uniform value, or of 2^-25 in place of 0. */
export function standardGumbel(b: Expressions, words: Words): Value {
  const exponential = b.sub(0, logarithm(b, b.max(unitUniform(b, words), powerOfTwo(-25))));
  return b.sub(0, logarithm(b, exponential));
}
