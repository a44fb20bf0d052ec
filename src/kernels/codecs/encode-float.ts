import { powerOfTwo } from '../../core/numbers.js';
import { FLOAT16, FLOAT32 } from '../../formats/dtypes.js';
import type { FloatFormat } from '../../formats/format.js';
import type { Expressions, Operand } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { carrierOf, type Encoded, type LaneRule } from './lanes.js';
import { headsAway, integerToFloat, roundToGrid, roundToWhole, shiftRounded, wholeToInteger } from './round.js';

/** A rounded magnitude, as the code that it would have if the exponent were unbounded. */
interface Unbounded {
  readonly code: Value;
  readonly negative: Value;
  /** The target's sign bit, in place. */
  readonly sign: Value;
  /** Masks, absent when the source is an integer. */
  readonly finite?: Value;
  readonly nan?: Value;
}

/** The largest magnitude code that each lane may get: the last finite one, or the Inf or NaN after it. */
function ceilingOf(b: Expressions, format: FloatFormat, { negative, finite }: Unbounded, rule: LaneRule): Operand {
  const { maxCode } = format;
  if (rule.saturate || format.specials === 'none') return maxCode;
  if (rule.rounding === 'toward-zero') return finite ? b.select(finite, maxCode, maxCode + 1n) : maxCode;
  if (rule.rounding !== 'up' && rule.rounding !== 'down') return maxCode + 1n;
  const away = headsAway(b, rule, negative);
  return b.select(finite ? b.or(away, b.not(finite)) : away, maxCode + 1n, maxCode);
}

/** Applies the format's range, sign and special codes. `zero` is the mask of inputs that were exactly zero. */
function finish(b: Expressions, format: FloatFormat, unbounded: Unbounded, zero: Value, rule: LaneRule): Encoded {
  const { specials, maxCode, nanCode } = format;
  const { negative, finite, nan } = unbounded;
  const magnitude = b.min(unbounded.code, ceilingOf(b, format, unbounded, rule));
  let overflowed = b.lt(maxCode, unbounded.code);
  let codes = b.or(magnitude, unbounded.sign);
  if (specials === 'fnuz') codes = b.select(b.eq(magnitude, 0), magnitude, codes);
  if (specials === 'fn' && !rule.saturate) codes = b.select(b.eq(magnitude, nanCode), magnitude, codes);
  if (specials === 'fnu') {
    codes = b.select(b.or(negative, zero), nanCode, magnitude);
    overflowed = b.and(overflowed, b.not(negative));
  }
  return {
    codes: nan ? b.select(nan, nanCode, codes) : codes,
    overflowed: finite ? b.and(overflowed, finite) : overflowed,
  };
}

function roundFloat(b: Expressions, format: FloatFormat, value: Value, negative: Value, rule: LaneRule): Value {
  const carrier = carrierOf(value.type);
  const { mantissaBits, minExponent } = format;
  const absolute = b.abs(value);
  const magnitude = b.bitsOf(absolute);
  const shift = carrier.mantissaBits - mantissaBits;
  const binade = 1n << BigInt(carrier.mantissaBits);
  const rebias = BigInt(carrier.bias - format.bias) * binade;

  if (format.specials === 'fnu') {
    // Its smallest value lies in float32's top subnormal binade, where mantissa bits count double.
    const linear =
      carrier === FLOAT32
        ? b.select(b.lt(magnitude, binade), b.sub(b.shl(magnitude, 1), binade), magnitude)
        : b.sub(magnitude, rebias);
    return shiftRounded(b, b.max(linear, 0), shift, negative, rule);
  }
  if (rebias === 0n) return shiftRounded(b, magnitude, shift, negative, rule);
  if (b.target.looseFloats)
    return roundToGrid(b, magnitude, { shift, lowest: carrier.bias + minExponent }, negative, rule);

  // Below the smallest normal value the spacing is fixed, so rounding is rounding to a whole number of steps.
  let subnormal: Value;
  if (rule.rounding === 'nearest-even') {
    const stepInLastPlace = b.constant(value.type, powerOfTwo(minExponent + shift));
    subnormal = b.sub(b.bitsOf(b.add(absolute, stepInLastPlace)), b.bitsOf(stepInLastPlace));
  } else {
    const steps = b.mul(absolute, powerOfTwo(mantissaBits - minExponent));
    subnormal = wholeToInteger(b, roundToWhole(b, steps, negative, rule), false);
  }
  const normal = shiftRounded(b, b.sub(magnitude, rebias), shift, negative, rule);
  return b.select(b.lt(magnitude, rebias + binade), subnormal, normal);
}

/** Shorter ways to the same codes, where the target is IEEE-style and overflows to Inf. */
function shortcut(
  b: Expressions,
  format: FloatFormat,
  value: Value,
  negative: Value,
  rule: LaneRule,
): Value | undefined {
  if (format.specials !== 'ieee' || rule.saturate) return undefined;
  const carrier = carrierOf(value.type);
  const nan = b.op('isNaN', value);
  if (format.exponentBits === carrier.exponentBits) {
    // A carry out of the mantissa steps the exponent, up to Inf at most, so the sign can ride along.
    return b.select(nan, format.nanCode, shiftRounded(b, b.bitsOf(value), carrier.bits - format.bits, negative, rule));
  }
  if (rule.rounding !== 'nearest-even') return undefined;
  const canonical = b.bitcast(b.select(nan, carrier.nanCode, b.bitsOf(value)), value.type);
  if (format === FLOAT32) return b.bitsOf(b.toSingle(canonical));
  const inHardware = format === FLOAT16 && carrier === FLOAT32 && b.target.halfConversion;
  return inHardware ? b.widen(b.op('floatToHalf', canonical), 2, 'i32') : undefined;
}

/** Rounds f32 or f64 lanes to a format that is no wider. */
export function floatToFloat(b: Expressions, format: FloatFormat, value: Value, rule: LaneRule): Encoded {
  const bits = b.bitsOf(value);
  const negative = b.lt(bits, 0);
  const unbounded = {
    code: roundFloat(b, format, value, negative, rule),
    negative,
    sign: b.and(b.shr(bits, carrierOf(value.type).bits - format.bits), 1n << BigInt(format.bits - 1)),
    finite: b.lt(b.abs(value), Infinity),
    nan: b.op('isNaN', value),
  };
  const general = finish(b, format, unbounded, b.eq(value, 0), rule);
  return { ...general, codes: shortcut(b, format, value, negative, rule) ?? general.codes };
}

/** floor(log2(magnitude)) of unsigned lanes above zero. */
function topBitOf(b: Expressions, magnitude: Value): Value {
  const carrier = carrierOf(magnitude.type);
  const half = carrier.bits / 2;
  const high = b.shr(magnitude, half);
  const small = b.eq(high, 0);
  // Half a lane converts exactly, and the float's exponent is then the answer.
  const field = b.shr(b.bitsOf(integerToFloat(b, b.select(small, magnitude, high))), carrier.mantissaBits);
  return b.add(field, b.select(small, -carrier.bias, half - carrier.bias));
}

/** Rounds integer lanes, which may hold more bits than a float of their width, to a format that is no wider. */
export function wideIntegerToFloat(
  b: Expressions,
  format: FloatFormat,
  value: Value,
  signed: boolean,
  rule: LaneRule,
): Encoded {
  const top = carrierOf(value.type).bits - 1;
  const negative = b.lt(signed ? value : b.constant(value.type, 0), 0);
  const magnitude = b.select(negative, b.sub(0, value), value);
  const zero = b.eq(value, 0);
  const exponent = topBitOf(b, b.or(magnitude, 1));
  const fraction = b.and(b.op('shlBy', magnitude, b.sub(top, exponent)), (1n << BigInt(top)) - 1n);
  const mantissa = shiftRounded(b, fraction, top - format.mantissaBits, negative, rule);
  // Every format's smallest normal value is at most 1, so no integer is subnormal.
  const code = b.select(zero, 0, b.add(b.shl(b.add(exponent, format.bias), format.mantissaBits), mantissa));
  return finish(b, format, { code, negative, sign: b.select(negative, 1n << BigInt(format.bits - 1), 0) }, zero, rule);
}
