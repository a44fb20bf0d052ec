/** The slow, obvious definition of every conversion, one value at a time. The tests hold each backend to it. */
import { powerOfTwo } from '../core/numbers.js';
import type { FloatFormat, Format, IntegerFormat } from './format.js';
import type { Rounding, RoundingRule } from './rounding.js';

/** An exact value: a bigint where a double would not do. */
export type Scalar = number | bigint;

interface Rounded {
  readonly value: Scalar;
  /** Whether `overflow: 'throw'` refuses the input. */
  readonly refused: boolean;
}

const double = new DataView(new ArrayBuffer(8));

/** floor(log2(magnitude)), for a finite magnitude above zero. */
function exponentOf(magnitude: Scalar): number {
  if (typeof magnitude === 'bigint') return magnitude.toString(2).length - 1;
  double.setFloat64(0, magnitude);
  const field = double.getUint16(0) >> 4;
  return field === 0 ? exponentOf(magnitude * powerOfTwo(64)) - 64 : field - 1023;
}

/** magnitude / 2^exponent, as its whole part and its fraction. */
function divide(magnitude: Scalar, exponent: number): [whole: number, fraction: number] {
  if (typeof magnitude === 'number' || exponent <= 0) {
    const quotient = Number(magnitude) / powerOfTwo(exponent);
    return [Math.floor(quotient), quotient - Math.floor(quotient)];
  }
  // 40 bits of the fraction decide every mode, provided that the last one records whether more follow.
  const rest = BigInt.asUintN(exponent, magnitude) << 40n;
  const sticky = BigInt.asUintN(exponent, rest) === 0n ? 0n : 1n;
  return [Number(magnitude >> BigInt(exponent)), Number((rest >> BigInt(exponent)) | sticky) / powerOfTwo(40)];
}

function headsTowardZero(rounding: Rounding, negative: boolean): boolean {
  return rounding === 'toward-zero' || rounding === (negative ? 'up' : 'down');
}

/** The nearest multiple of 2^exponent in the sense of `rounding`. */
function roundMagnitude(
  magnitude: Scalar,
  exponent: number,
  negative: boolean,
  rounding: Rounding,
  noise: number,
): number {
  const [whole, fraction] = divide(magnitude, exponent);
  let away: boolean;
  if (rounding === 'nearest-even') away = fraction > 0.5 || (fraction === 0.5 && whole % 2 === 1);
  else if (rounding === 'nearest-away') away = fraction >= 0.5;
  else if (rounding === 'stochastic') away = fraction >= 1 - noise / powerOfTwo(32);
  else away = fraction > 0 && !headsTowardZero(rounding, negative);
  return (whole + Number(away)) * powerOfTwo(exponent);
}

function roundToInteger(value: Scalar, format: IntegerFormat, rounding: Rounding, noise: number): Rounded {
  let whole = value;
  if (typeof value === 'number' && Number.isFinite(value)) {
    whole = Math.sign(value) * roundMagnitude(Math.abs(value), 0, value < 0, rounding, noise) + 0;
  }
  const inRange = whole >= format.min && whole <= format.max;
  const result = inRange ? whole : Number.isNaN(whole) ? 0 : whole < 0 ? format.min : format.max;
  return { value: format.bits === 64 ? BigInt(result) : Number(result), refused: !inRange };
}

function roundToFloat(value: Scalar, format: FloatFormat, rule: RoundingRule, noise: number): Rounded {
  const { specials, minExponent, mantissaBits, max } = format;
  const infinite = value === Infinity || value === -Infinity;
  if (Number.isNaN(value)) return { value: specials === 'none' ? 0 : NaN, refused: specials === 'none' };
  if (specials === 'fnu' && value <= 0) return { value: NaN, refused: infinite };

  const negative = value < 0 || Object.is(value, -0);
  const sign = negative ? -1 : 1;
  const magnitude = negative ? -value : value;
  let rounded = Number(magnitude);
  if (rounded !== 0 && rounded !== Infinity) {
    const exponent = Math.max(exponentOf(magnitude), minExponent) - mantissaBits;
    // With no mantissa bits the whole part is always 1, which is odd: ties go up.
    rounded = roundMagnitude(magnitude, exponent, negative, rule.rounding, noise);
  }
  if (specials === 'fnu') rounded = Math.max(rounded, powerOfTwo(minExponent));
  if (rounded <= max) return { value: rounded === 0 && specials === 'fnuz' ? 0 : sign * rounded, refused: false };

  const saturates =
    rule.overflow === 'saturate' || specials === 'none' || (!infinite && headsTowardZero(rule.rounding, negative));
  const beyond = specials === 'ieee' ? Infinity : NaN;
  return { value: sign * (saturates ? max : beyond), refused: !(infinite && specials === 'ieee') };
}

/**
 * The value of `format` that `value` becomes. `noise`, a uint32, matters only to stochastic rounding, which goes
 * away from zero when the fractional position plus noise / 2^32 reaches 1.
 */
export function round(value: Scalar, format: Format, rule: RoundingRule, noise = 0): Rounded {
  if (format.kind === 'float') return roundToFloat(value, format, rule, noise);
  if (format.kind === 'bool') return { value: value === 0 || value === 0n ? 0 : 1, refused: false };
  return roundToInteger(value, format, rule.rounding, noise);
}

/** The code of a value that `format` holds exactly. Codes are bigints for 64-bit formats. */
export function encode(value: Scalar, format: Format): Scalar {
  if (format.kind !== 'float') {
    if (format.bits === 64) return BigInt.asUintN(64, BigInt(value));
    return value < 0 ? Number(value) + powerOfTwo(format.bits) : Number(value);
  }
  if (format.bits === 64) {
    double.setFloat64(0, Number(value));
    return Number.isNaN(value) ? format.nanCode : double.getBigUint64(0);
  }
  if (Number.isNaN(value)) return Number(format.nanCode);
  const sign = value < 0 || Object.is(value, -0) ? powerOfTwo(format.bits - 1) : 0;
  const magnitude = Math.abs(Number(value));
  if (magnitude === Infinity) return sign + Number(format.maxCode) + 1;
  const exponent = magnitude === 0 ? format.minExponent : Math.max(exponentOf(magnitude), format.minExponent);
  const significand = magnitude / powerOfTwo(exponent - format.mantissaBits);
  // A normal significand's leading 1 adds the one that the exponent field is short of.
  return sign + (exponent + format.bias - 1) * powerOfTwo(format.mantissaBits) + significand;
}

/** The value of a code. Bits above the format's own are ignored, except that any byte but 0 is a true `bool`. */
export function decode(storedCode: Scalar, format: Format): Scalar {
  if (format.bits === 64) {
    double.setBigUint64(0, BigInt(storedCode));
    return format.kind === 'float' ? double.getFloat64(0) : format.signed ? double.getBigInt64(0) : storedCode;
  }
  if (format.kind === 'bool') return Number(storedCode !== 0);
  const code = Number(storedCode) % powerOfTwo(format.bits);
  const negative = format.signed && code >= powerOfTwo(format.bits - 1);
  if (format.kind !== 'float') return negative ? code - powerOfTwo(format.bits) : code;

  if (format.specials === 'fnuz' && code === Number(format.nanCode)) return NaN;
  const magnitudeCode = negative ? code - powerOfTwo(format.bits - 1) : code;
  const sign = negative ? -1 : 1;
  const beyond = magnitudeCode - Number(format.maxCode);
  if (beyond > 0) return format.specials === 'ieee' && beyond === 1 ? sign * Infinity : NaN;
  const binade = powerOfTwo(format.mantissaBits);
  const exponent = Math.floor(magnitudeCode / binade) - format.bias;
  const significand = (magnitudeCode % binade) + (exponent < format.minExponent ? 0 : binade);
  return sign * significand * powerOfTwo(Math.max(exponent, format.minExponent) - format.mantissaBits);
}
