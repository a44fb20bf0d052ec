/** Codes in and out of tensors, and what the scalar reference makes of them, all without a kernel. */
import assert from 'node:assert/strict';
import { times } from '../../src/core/numbers.js';
import { BUILT_IN_FORMATS, formatOf } from '../../src/formats/dtypes.js';
import { byteLengthOf, type Format } from '../../src/formats/format.js';
import { decode, encode, round, type Scalar } from '../../src/formats/reference.js';
import type { RoundingRule } from '../../src/formats/rounding.js';
import { fromBytes, type Tensor } from '../../src/index.js';
import type { Random } from './random.js';
import { threefry } from './threefry.js';

export const named = (dtype: string) => formatOf('test', dtype);

/** With the extremes of what defineFloat takes, and each size of storage. */
export const FORMATS = [
  ...BUILT_IN_FORMATS,
  ...['float4_e2m1', 'float10_e5m4', 'float10_e8m1', 'float19_e8m10', 'float26_e2m23', 'float31_e7m23'].map(named),
];

const UNSIGNED_ARRAYS = { 8: Uint8Array, 16: Uint16Array, 32: Uint32Array, 64: BigUint64Array } as never as Record<
  number,
  Uint32ArrayConstructor
>;

export function pack(format: Format, codes: readonly Scalar[]) {
  const width = format.storageBits;
  if (width >= 8) {
    const words = new UNSIGNED_ARRAYS[width](codes.length);
    words.set(codes as number[]);
    return new Uint8Array(words.buffer);
  }
  const bytes = new Uint8Array(byteLengthOf(format, codes.length));
  for (let index = 0, at = 0; index < codes.length; index++, at += width) {
    const bits = (Number(codes[index]) & ((1 << width) - 1)) << (at & 7);
    bytes[at >> 3] |= bits;
    if (bits > 0xff) bytes[(at >> 3) + 1] |= bits >> 8;
  }
  return bytes;
}

export function unpack(format: Format, bytes: Uint8Array, count: number): Scalar[] {
  const width = format.storageBits;
  if (width >= 8) {
    const codes = new UNSIGNED_ARRAYS[width](bytes.slice().buffer);
    return times(codes.length, (index) => codes[index]);
  }
  return times(count, (index) => {
    const at = index * width;
    return ((bytes[at >> 3] | (bytes[(at >> 3) + 1] << 8)) >> (at & 7)) & ((1 << width) - 1);
  });
}

export const fromCodes = (format: Format, codes: readonly Scalar[], shape = [codes.length]) =>
  fromBytes(pack(format, codes), { dtype: format.name, shape });

export const codesOf = (tensor: Tensor) => unpack(named(tensor.dtype), tensor.toBytes(), tensor.size);

export const valuesOf = (tensor: Tensor) => codesOf(tensor).map((code) => decode(code, named(tensor.dtype)));

export function randomCodes(random: Random, format: Format, count: number) {
  return unpack(format, random.bytes(byteLengthOf(format, count)), count);
}

export function expectedCodes(
  source: Format,
  codes: readonly Scalar[],
  target: Format,
  rule: RoundingRule,
  seed = 0,
  offset = 0,
) {
  const values = codes.map((code) => decode(code, source));
  return roundedCodes(values, target, rule, seed, offset);
}

export function roundedCodes(values: readonly Scalar[], target: Format, rule: RoundingRule, seed = 0, offset = 0) {
  return values.map((value, index) => {
    const noise = rule.rounding === 'stochastic' ? threefry(seed, offset + index)[0] : 0;
    return encode(round(value, target, rule, noise).value, target);
  });
}

/** Compares all bytes, padding included, and names the first element that differs. */
export function assertCodes(actual: Tensor, expected: readonly Scalar[], describe: (index: number) => string) {
  const format = named(actual.dtype);
  if (Buffer.compare(actual.toBytes(), pack(format, expected)) === 0) return;
  const codes = codesOf(actual);
  const index = expected.findIndex((code, at) => code !== codes[at]);
  assert.fail(
    `${describe(index)}: element ${index} is 0x${codes[index]?.toString(16)}, not 0x${expected[index]?.toString(16)}`,
  );
}
