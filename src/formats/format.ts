import { powerOfTwo } from '../core/numbers.js';

/**
 * Which codes of a float format are not ordinary numbers.
 * - `ieee`: the top exponent holds Inf and NaN.
 * - `fn`: no Inf; the all-ones magnitude is NaN.
 * - `fnuz`: no Inf and no -0, whose code is NaN.
 * - `fnu`: a bare exponent with no sign, zero or Inf; all ones is NaN.
 * - `none`: every code is finite.
 */
export type Specials = 'ieee' | 'fn' | 'fnuz' | 'fnu' | 'none';

interface Stored {
  readonly name: string;
  /** The bits that hold the value. */
  readonly bits: number;
  /** The bits that one element takes in memory. */
  readonly storageBits: number;
  readonly signed: boolean;
}

export interface FloatFormat extends Stored {
  readonly kind: 'float';
  readonly exponentBits: number;
  readonly mantissaBits: number;
  readonly bias: number;
  readonly specials: Specials;
  /** The exponent of the smallest normal value. */
  readonly minExponent: number;
  /** The largest finite value, and its code. Where Inf or NaN stands for overflow, it is the next code. */
  readonly max: number;
  readonly maxCode: bigint;
  /** The one NaN that we write. Formats without NaN write +0 for it. */
  readonly nanCode: bigint;
}

export interface IntegerFormat extends Stored {
  readonly kind: 'integer' | 'bool';
  readonly min: bigint;
  readonly max: bigint;
}

export type Format = FloatFormat | IntegerFormat;

export function floatFormat(
  name: string,
  exponentBits: number,
  mantissaBits: number,
  specials: Specials,
  storageBits?: number,
): FloatFormat {
  const signed = specials !== 'fnu';
  const bits = Number(signed) + exponentBits + mantissaBits;
  const bias = (1 << (exponentBits - 1)) - (specials === 'fnuz' ? 0 : 1);
  const binade = 1n << BigInt(mantissaBits);
  const allOnes = (binade << BigInt(exponentBits)) - 1n;
  const maxCode = allOnes - { ieee: binade, fn: 1n, fnu: 1n, fnuz: 0n, none: 0n }[specials];
  const quietBit = specials === 'ieee' ? binade / 2n : 0n;
  return {
    kind: 'float',
    name,
    bits,
    storageBits: storageBits ?? bits,
    signed,
    exponentBits,
    mantissaBits,
    bias,
    specials,
    minExponent: (specials === 'fnu' ? 0 : 1) - bias,
    max: Number(binade + (maxCode % binade)) * powerOfTwo(Number(maxCode / binade) - bias - mantissaBits),
    maxCode,
    nanCode: specials === 'none' ? 0n : maxCode + 1n + quietBit,
  };
}

export function integerFormat(name: string, bits: number, signed: boolean): IntegerFormat {
  const span = 1n << BigInt(bits);
  const min = signed ? -span / 2n : 0n;
  return { kind: 'integer', name, bits, storageBits: bits, signed, min, max: min + span - 1n };
}

/** Whether elements share bytes. */
export function isPacked(format: Format): boolean {
  return format.storageBits < 8;
}

/** The same codes, each in a byte of its own if they share bytes. */
export function unpacked(format: Format): Format {
  return isPacked(format) ? { ...format, name: `${format.name}.unpacked`, storageBits: 8 } : format;
}

export function byteLengthOf(format: Format, count: number): number {
  return Math.ceil((count / 8) * format.storageBits);
}

/** Whether every value of the integer format `inner` is one of `outer`. */
export function holds(outer: IntegerFormat, inner: IntegerFormat): boolean {
  return outer.min <= inner.min && outer.max >= inner.max;
}
