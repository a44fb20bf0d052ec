/** The codes on which a conversion is most likely to go wrong. */
import type { Format } from '../../src/formats/format.js';
import { decode, type Scalar } from '../../src/formats/reference.js';
import { defaultRule } from '../../src/formats/rounding.js';
import { randomCodes, roundedCodes } from './codes.js';
import { seeded } from './random.js';

export const allCodes = ({ storageBits }: Format) => Array.from({ length: 2 ** storageBits }, (_, code) => code);

/** The target's values, the midpoints between them, and what lies past its ends: all of them up to 16 bits. */
function landmarks(target: Format) {
  const random = seeded(target.bits);
  const codes =
    target.bits <= 16 ? Array.from({ length: 2 ** target.bits }, (_, code) => code) : randomCodes(random, target, 2000);
  const values = codes.map((code) => Math.abs(Number(decode(code, target)))).filter(Number.isFinite);
  const spacingAt = (value: number) =>
    target.kind === 'float'
      ? 2 ** (Math.max(Math.floor(Math.log2(value)), target.minExponent) - target.mantissaBits)
      : 1;
  const edges = [0, Number(target.max), ...Array.from({ length: 320 }, (_, at) => 2 ** (at - 160))];
  return [...new Set([...values, ...edges])].flatMap((value) => [value, value + spacingAt(value) / 2]);
}

/** A code and those on both sides of it, wrapping round. */
function neighbours(code: Scalar, { bits }: Format): Scalar[] {
  if (typeof code === 'bigint') return [BigInt.asUintN(64, code - 1n), code, BigInt.asUintN(64, code + 1n)];
  const last = 2 ** bits - 1;
  return [code === 0 ? last : code - 1, code, code === last ? 0 : code + 1];
}

/** Codes of the source at and on both sides of each centre, then random ones. */
export function probes(source: Format, centres: readonly number[]) {
  const asCode = source.bits === 64 ? BigInt : Number;
  const around: Scalar[] = [];
  for (const code of new Set(roundedCodes(centres, source, defaultRule(source))))
    around.push(...neighbours(code, source));
  const random = seeded(source.bits);
  const short = randomCodes(random, source, 2000).map((code) =>
    asCode(BigInt(code) >> BigInt(random.integer(0, source.bits))),
  );
  return around.concat(short, randomCodes(random, source, 2000));
}

export const centresOf = (target: Format) => [...landmarks(target), Infinity, NaN].flatMap((value) => [value, -value]);
