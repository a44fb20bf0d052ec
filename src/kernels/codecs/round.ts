/** The six rounding modes, on magnitudes held as integers and as floats. */
import { powerOfTwo } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import type { Expressions } from '../../ir/expressions.js';
import { laneBytes, type Value } from '../../ir/nodes.js';
import type { LaneRule } from './lanes.js';

/** For `up` and `down`: the mask of lanes that round away from zero. */
export function headsAway(b: Expressions, { rounding }: LaneRule, negative: Value): Value {
  return rounding === 'down' ? negative : b.not(negative);
}

/** `magnitude / 2^shift`, rounded by adding a bias and truncating. The sum must fit an unsigned lane. */
export function shiftRounded(b: Expressions, magnitude: Value, shift: number, negative: Value, rule: LaneRule): Value {
  if (shift === 0) return magnitude;
  const half = 1n << BigInt(shift - 1);
  const biased = (): Value => {
    switch (rule.rounding) {
      case 'toward-zero':
        return magnitude;
      case 'nearest-away':
        return b.add(magnitude, half);
      case 'nearest-even':
        return b.add(b.add(magnitude, half - 1n), b.and(b.shr(magnitude, shift), 1));
      case 'up':
      case 'down':
        return b.add(magnitude, b.select(headsAway(b, rule, negative), 2n * half - 1n, 0));
      case 'stochastic': {
        const noise = b.resize(rule.noise!, magnitude.type === 'i64' ? 'i64' : 'i32');
        return b.add(magnitude, shift <= 32 ? b.shr(noise, 32 - shift) : b.shl(noise, shift - 32));
      }
    }
  };
  return b.shr(biased(), shift);
}

/** The same for i32 lanes with a count each, from 0 up. Where a count passes 23, the magnitude is under 2^24. */
function shiftRoundedBy(b: Expressions, magnitude: Value, count: Value, negative: Value, rule: LaneRule): Value {
  const shift = b.min(count, 31);
  const whole = b.op('shrBy', magnitude, shift);
  const dropped = b.sub(b.op('shlBy', b.constant('i32', 1), shift), 1);
  const biased = (bias: Value): Value => b.op('shrBy', b.add(magnitude, bias), shift);
  switch (rule.rounding) {
    case 'toward-zero':
      return whole;
    case 'nearest-away':
      return biased(b.shr(b.add(dropped, 1), 1));
    case 'nearest-even':
      return biased(b.shr(b.add(dropped, b.and(whole, 1)), 1));
    case 'up':
    case 'down':
      return biased(b.select(headsAway(b, rule, negative), dropped, 0));
    case 'stochastic': {
      const near = b.shl(b.op('shlBy', magnitude, b.sub(31, shift)), 1);
      const far = b.op('shrBy', magnitude, b.min(b.max(b.sub(count, 32), 0), 31));
      const position = b.select(b.lt(count, 32), near, far);
      return b.add(whole, b.select(b.ltUnsigned(b.xor(rule.noise!, -1), position), 1, 0));
    }
  }
}

/**
 * In integer code alone: rounds the bits of a float32's magnitude to `shift` fewer bits, on a grid whose spacing stops
 * shrinking below the exponent field `lowest`. It counts the grid's points from zero.
 */
export function roundToGrid(
  b: Expressions,
  magnitude: Value,
  { shift, lowest }: { shift: number; lowest: number },
  negative: Value,
  rule: LaneRule,
): Value {
  const field = b.min(b.max(b.shr(magnitude, FLOAT32.mantissaBits), 1), lowest);
  const linear = b.sub(magnitude, b.shl(b.sub(field, 1), FLOAT32.mantissaBits));
  return shiftRoundedBy(b, linear, b.sub(shift + lowest, field), negative, rule);
}

/** Adding this to a whole double under 2^51 in size leaves it, as an integer, in the low bits. */
const INTEGER_IN_MANTISSA = 1.5 * powerOfTwo(52);

/** The integer lanes of whole floats. Results wrap at the lane's width; floats beyond its range are unspecified. */
export function wholeToInteger(b: Expressions, whole: Value, mayUseAllBits: boolean): Value {
  if (whole.type === 'f32') {
    if (!mayUseAllBits) return b.op('truncate', whole);
    return b.op('truncate', b.select(b.lt(whole, powerOfTwo(31)), whole, b.sub(whole, powerOfTwo(32))));
  }
  const small = (value: Value): Value =>
    b.sub(b.bitsOf(b.add(value, INTEGER_IN_MANTISSA)), b.bitsOf(b.constant('f64', INTEGER_IN_MANTISSA)));
  if (!mayUseAllBits) return small(whole);
  const high = b.op('floor', b.mul(whole, powerOfTwo(-32)));
  return b.add(b.shl(small(high), 32), small(b.sub(whole, b.mul(high, powerOfTwo(32)))));
}

/** Integer lanes as floats of the same width. An i64 must be under 2^51 in size; an i32 is rounded. */
export function integerToFloat(b: Expressions, value: Value): Value {
  if (value.type === 'i32') return b.op('toFloat', value);
  const shifted = b.add(value, b.bitsOf(b.constant('f64', INTEGER_IN_MANTISSA)));
  return b.sub(b.bitcast(shifted, 'f64'), INTEGER_IN_MANTISSA);
}

/** A non-negative float, rounded to a whole one. */
export function roundToWhole(b: Expressions, magnitude: Value, negative: Value, rule: LaneRule): Value {
  if (rule.rounding === 'nearest-even') return b.op('nearest', magnitude);
  const whole = b.op('floor', magnitude);
  if (rule.rounding === 'toward-zero') return whole;
  if (b.target.looseFloats) {
    const grid = { shift: 0, lowest: FLOAT32.bias + FLOAT32.mantissaBits };
    const rounded = b.op('toFloat', roundToGrid(b, b.bitsOf(magnitude), grid, negative, rule));
    return b.select(b.lt(magnitude, powerOfTwo(FLOAT32.mantissaBits)), rounded, magnitude);
  }
  const fraction = b.sub(magnitude, whole);
  let away: Value;
  if (rule.rounding === 'nearest-away') {
    away = b.le(0.5, fraction);
  } else if (rule.rounding === 'stochastic') {
    const narrow = laneBytes(magnitude.type) === 4;
    const position = wholeToInteger(b, b.op('floor', b.mul(fraction, powerOfTwo(32))), narrow);
    away = b.ltUnsigned(b.resize(b.xor(rule.noise!, -1), narrow ? 'i32' : 'i64'), position);
  } else {
    away = b.and(b.lt(0, fraction), headsAway(b, rule, negative));
  }
  return b.select(away, b.add(whole, 1), whole);
}
