import { DemitensorError } from '../core/errors.js';
import { powerOfTwo } from '../core/numbers.js';
import { formatOf, type DType } from './dtypes.js';

/** What `finfo` gives. */
export interface FloatInfo {
  readonly dtype: DType;
  readonly bits: number;
  readonly exponentBits: number;
  readonly mantissaBits: number;
  readonly bias: number;
  /** The lowest finite value. */
  readonly min: number;
  /** The largest finite value. */
  readonly max: number;
  /** The distance from 1 to the next larger value. */
  readonly eps: number;
  readonly smallestNormal: number;
  readonly smallestSubnormal: number;
  readonly hasInfinity: boolean;
  readonly hasNaN: boolean;
  readonly hasNegativeZero: boolean;
}

/** What `iinfo` gives. */
export interface IntegerInfo {
  readonly dtype: DType;
  readonly bits: number;
  readonly signed: boolean;
  /** Bigints for 64-bit dtypes and numbers for the rest, as their elements are. */
  readonly min: number | bigint;
  readonly max: number | bigint;
}

/**
 * The range and precision of a floating dtype.
 * @example
 * ```ts
 * finfo('float8_e4m3fn').max; // => 448
 * ```
 */
export function finfo(dtype: DType): FloatInfo {
  const format = formatOf('finfo', dtype);
  if (format.kind !== 'float') {
    throw new DemitensorError('INVALID_DTYPE', `finfo: ${dtype} is not a floating dtype; use iinfo`);
  }
  const { bits, exponentBits, mantissaBits, bias, max, minExponent, specials } = format;
  return {
    dtype,
    bits,
    exponentBits,
    mantissaBits,
    bias,
    min: format.signed ? -max : powerOfTwo(minExponent),
    max,
    eps: powerOfTwo(-mantissaBits),
    smallestNormal: powerOfTwo(minExponent),
    smallestSubnormal: powerOfTwo(minExponent - mantissaBits),
    hasInfinity: specials === 'ieee',
    hasNaN: specials !== 'none',
    hasNegativeZero: format.signed && specials !== 'fnuz',
  };
}

/**
 * The range of an integer dtype, or of `bool`.
 * @example
 * ```ts
 * iinfo('int4').min; // => -8
 * ```
 */
export function iinfo(dtype: DType): IntegerInfo {
  const format = formatOf('iinfo', dtype);
  if (format.kind === 'float') {
    throw new DemitensorError('INVALID_DTYPE', `iinfo: ${dtype} is not an integer dtype; use finfo`);
  }
  const asElement = format.bits === 64 ? BigInt : Number;
  return { dtype, bits: format.bits, signed: format.signed, min: asElement(format.min), max: asElement(format.max) };
}
