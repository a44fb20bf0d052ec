import { powerOfTwo, times } from '../../core/numbers.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { carrierOf } from '../codecs/lanes.js';
import { integerToFloat } from '../codecs/round.js';
import { expOfPair, ln2Parts } from './exponential.js';
import { addPairs, exactProduct, exactSum, FIXED_ONE, multiplyPairs, splitConstant, type Pair } from './pairs.js';
import { polynomial } from './polynomial.js';

/** A finite x above zero as 2^exponent·(1 + offset), with 1 + offset within a factor √2 of 1. */
function decompose(b: Expressions, x: Value): { exponent: Value; offset: Value } {
  const { mantissaBits, minExponent, bias } = carrierOf(x.type);
  const subnormal = b.lt(x, powerOfTwo(minExponent));
  const normal = b.select(subnormal, b.mul(x, powerOfTwo(mantissaBits)), x);
  const [one, rootHalf] = [1, Math.SQRT1_2].map((value) => b.constant(x.type, value).bits);
  const shifted = b.add(b.bitsOf(normal), one - rootHalf);
  const exponent = b.sub(b.shr(shifted, mantissaBits), b.select(subnormal, bias + mantissaBits, bias));
  const mantissa = b.add(b.and(shifted, (1n << BigInt(mantissaBits)) - 1n), rootHalf);
  return { exponent: integerToFloat(b, exponent), offset: b.sub(b.bitcast(mantissa, x.type), 1) };
}

/** The series of 2·atanh(s), from the term in s^first on, as a polynomial in s². */
function atanhTail(b: Expressions, square: Value, first: number): Value {
  return polynomial(
    b,
    square,
    times(square.type === 'f32' ? 5 : 11, (term) => 2 / (first + 2 * term)),
  );
}

/** ln(1 + f) is 2·atanh(s) for s = f / (2 + f), and 2s is f - s·f, so the exact f leads. */
export function log(b: Expressions, x: Value): Value {
  const { exponent, offset } = decompose(b, x);
  const s = b.div(offset, b.add(offset, 2));
  const square = b.mul(s, s);
  const [high, low] = ln2Parts(x.type);
  const correction = b.mulAdd(s, b.sub(b.mul(square, atanhTail(b, square, 3)), offset), b.mul(exponent, low));
  const finite = b.mulAdd(exponent, high, b.add(offset, correction));
  const special = b.select(b.eq(x, 0), -Infinity, b.select(b.lt(x, 0), NaN, x));
  return b.select(b.and(b.lt(0, x), b.lt(x, Infinity)), finite, special);
}

/** ln(x) with a dozen bits to spare, for a finite x above zero. */
function logAsPair(b: Expressions, x: Value): Pair {
  const { exponent, offset } = decompose(b, x);
  const divisor = exactSum(b, b.constant(x.type, 2), offset);
  const quotient = b.div(offset, divisor[0]);
  const back = multiplyPairs(b, divisor, [quotient, b.constant(x.type, 0)]);
  const s: Pair = [quotient, b.div(b.sub(b.sub(offset, back[0]), back[1]), divisor[0])];
  const square = multiplyPairs(b, s, s);
  const constantPair = (parts: number[]): Pair => [b.constant(x.type, parts[0]), b.constant(x.type, parts[1])];
  const twoThirds = constantPair(splitConstant((2n * FIXED_ONE) / 3n, [carrierOf(x.type).mantissaBits + 1, 53]));
  const series = exactSum(b, twoThirds[0], b.mulAdd(square[0], atanhTail(b, square[0], 5), twoThirds[1]));
  const fraction = addPairs(b, [b.mul(s[0], 2), b.mul(s[1], 2)], multiplyPairs(b, multiplyPairs(b, square, s), series));
  const [high, low] = constantPair(ln2Parts(x.type));
  return exactSum(
    b,
    ...addPairs(
      b,
      addPairs(b, [b.mul(exponent, high), b.constant(x.type, 0)], exactProduct(b, exponent, low)),
      fraction,
    ),
  );
}

/** x^y, with C's answers for zeros, infinities and negative bases. */
export function pow(b: Expressions, x: Value, y: Value): Value {
  const base = b.abs(x);
  const [high, low] = multiplyPairs(b, logAsPair(b, base), [y, b.constant(x.type, 0)]);
  // Where the result is 0 or Inf whatever the low part is, that part may be huge or NaN.
  let magnitude = expOfPair(b, [high, b.select(b.lt(b.abs(high), 1000), low, 0)]);
  const extreme = b.or(b.eq(base, 0), b.eq(base, Infinity));
  const grows = b.lt(0, b.flipSign(y, b.sub(base, 1)));
  magnitude = b.select(extreme, b.select(grows, b.constant(x.type, Infinity), 0), magnitude);

  const isWhole = (value: Value): Value => b.eq(b.op('floor', value), value);
  const odd = b.and(isWhole(y), b.not(isWhole(b.mul(y, 0.5))));
  const imaginary = b.and(b.and(b.lt(x, 0), b.not(extreme)), b.not(isWhole(y)));
  const undefinedHere = b.or(imaginary, b.or(b.op('isNaN', x), b.op('isNaN', y)));
  const one = b.or(b.or(b.eq(y, 0), b.eq(x, 1)), b.and(b.eq(base, 1), b.eq(b.abs(y), Infinity)));
  return b.select(one, 1, b.select(undefinedHere, NaN, b.select(odd, b.flipSign(magnitude, x), magnitude)));
}
