/** ggml's blocks, one value at a time, as gguf-py defines them. */
import { decode, encode } from '../../../src/formats/reference.js';
import { named } from '../../support/codes.js';
import type { Random } from '../../support/random.js';
import { f32, largestMagnitude, rounded } from './numbers.js';

const HALF = named('float16');
const half = (block, at) => Number(decode(block[at] | (block[at + 1] << 8), HALF));
const field = (byte, position, width) => (byte >> (position * width)) & ((1 << width) - 1);
const signed = (byte) => (byte << 24) >> 24;

/** Element `i` of fields that fill the lowest place of `span` bytes, then the next place, and so on. */
function layered(block, start, span, width, i) {
  const perSpan = (span * 8) / width;
  return field(block[start + Math.floor(i / perSpan) * span + (i % span)], Math.floor((i % perSpan) / span), width);
}

const fiveBits = (block, start, i) => layered(block, start + 4, 16, 4, i) + 16 * layered(block, start, 1, 1, i);

/** A value of q4_k or q5_k, whose eight scales and eight minima have six bits each. */
function withSixBitScales(block, i, code) {
  const group = i >> 5;
  const [scale, minimum] = [0, 1].map((which) =>
    group < 4
      ? block[4 + 4 * which + group] & 63
      : field(block[8 + group], which, 4) + 16 * (block[4 * which + group] >> 6),
  );
  return f32(f32(half(block, 0) * scale) * code) - f32(half(block, 2) * minimum);
}

const IQ4 = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/** `halves` are the offsets of a block's float16 fields. */
export const GGML = {
  q8_0: { size: 32, bytes: 34, halves: [0], value: (b, i) => half(b, 0) * signed(b[2 + i]) },
  q4_0: { size: 32, bytes: 18, halves: [0], value: (b, i) => half(b, 0) * (layered(b, 2, 16, 4, i) - 8) },
  q4_1: { size: 32, bytes: 20, halves: [0, 2], value: (b, i) => half(b, 0) * layered(b, 4, 16, 4, i) + half(b, 2) },
  q5_0: { size: 32, bytes: 22, halves: [0], value: (b, i) => half(b, 0) * (fiveBits(b, 2, i) - 16) },
  q5_1: { size: 32, bytes: 24, halves: [0, 2], value: (b, i) => half(b, 0) * fiveBits(b, 4, i) + half(b, 2) },
  q2_k: {
    size: 256,
    bytes: 84,
    halves: [80, 82],
    value: (b, i) => half(b, 80) * (b[i >> 4] & 15) * layered(b, 16, 32, 2, i) - half(b, 82) * (b[i >> 4] >> 4),
  },
  q3_k: {
    size: 256,
    bytes: 110,
    halves: [108],
    value(b, i) {
      const scale = layered(b, 96, 8, 4, i >> 4) + 16 * layered(b, 104, 4, 2, i >> 4) - 32;
      return half(b, 108) * scale * (layered(b, 32, 32, 2, i) + 4 * layered(b, 0, 32, 1, i) - 4);
    },
  },
  q4_k: { size: 256, bytes: 144, halves: [0, 2], value: (b, i) => withSixBitScales(b, i, layered(b, 16, 32, 4, i)) },
  q5_k: {
    size: 256,
    bytes: 176,
    halves: [0, 2],
    value: (b, i) => withSixBitScales(b, i, layered(b, 48, 32, 4, i) + 16 * layered(b, 16, 32, 1, i)),
  },
  q6_k: {
    size: 256,
    bytes: 210,
    halves: [208],
    value: (b, i) =>
      half(b, 208) * signed(b[192 + (i >> 4)]) * (layered(b, 0, 64, 4, i) + 16 * layered(b, 128, 32, 2, i) - 32),
  },
  iq4_nl: { size: 32, bytes: 18, halves: [0], value: (b, i) => half(b, 0) * IQ4[layered(b, 2, 16, 4, i)] },
  iq4_xs: {
    size: 256,
    bytes: 136,
    halves: [0],
    value(b, i) {
      const scale = layered(b, 4, 1, 4, i >> 5) + 16 * layered(b, 2, 1, 2, i >> 5) - 32;
      return half(b, 0) * scale * IQ4[layered(b, 8, 16, 4, i)];
    },
  },
  mxfp4_ggml: {
    size: 32,
    bytes: 17,
    halves: [],
    // Unlike OCP's, this format has no NaN scale and no negative zero.
    value: (b, i) => 2 ** (b[0] - 127) * (Number(decode(layered(b, 1, 16, 4, i), named('float4_e2m1fn'))) + 0),
  },
};

export function decodeGgml(scheme: string, bytes: Uint8Array) {
  const { size, bytes: length, value } = GGML[scheme];
  return Float32Array.from({ length: (bytes.length / length) * size }, (_, index) => {
    const start = Math.floor(index / size) * length;
    return value(bytes.subarray(start, start + length), index % size);
  });
}

function halfBytes(value: number) {
  const code = Number(encode(rounded(value, 'float16', { overflow: 'nonfinite' }), HALF));
  return [code & 255, code >> 8];
}

/** Random codes and sub-scales, under scales that keep the values near 1. */
export function randomBlocks(random: Random, scheme: string, count: number) {
  const { size, bytes: length, halves } = GGML[scheme];
  const bytes = random.bytes((count / size) * length);
  for (let start = 0; start < bytes.length; start += length) {
    for (const at of halves) bytes.set(halfBytes(random.integer(-999, 999) / 100 / size), start + at);
    if (halves.length === 0) bytes[start] = random.integer(123, 128);
  }
  return bytes;
}

const inverse = (scale) => (scale === 0 ? 0 : f32(1 / scale));

function packCodes(codes: number[], bits: number) {
  const high = [0, 8, 16, 24].map((at) =>
    codes.slice(at, at + 8).reduce((sum, code, i) => sum | ((code >> 4) << i), 0),
  );
  const low = codes.slice(0, 16).map((code, i) => (code & 15) | ((codes[i + 16] & 15) << 4));
  return bits === 5 ? [...high, ...low] : low;
}

const centred = (bits: number) => (values: number[]) => {
  const [middle, largest] = [2 ** (bits - 1), largestMagnitude(values)];
  const scale = f32(values.find((value) => Math.abs(value) === largest)! / -middle);
  const codes = values.map((value) => Math.trunc(f32(f32(value * inverse(scale)) + middle + 0.5)));
  return [
    ...halfBytes(scale),
    ...packCodes(
      codes.map((code) => Math.min(code, 2 * middle - 1)),
      bits,
    ),
  ];
};

const offset = (bits: number) => (values: number[]) => {
  const minimum = Math.min(...values);
  const scale = f32(f32(Math.max(...values) - minimum) / (2 ** bits - 1));
  const codes = values.map((value) => Math.trunc(f32(f32(f32(value - minimum) * inverse(scale)) + 0.5)));
  return [...halfBytes(scale), ...halfBytes(minimum), ...packCodes(codes, bits)];
};

/** The bytes of 32 values, for the formats that have one right encoding. */
export const ENCODERS = {
  q8_0(values: number[]) {
    const scale = f32(largestMagnitude(values) / 127);
    const codes = values.map((value) => rounded(f32(value * inverse(scale)), 'int8', { rounding: 'nearest-away' }));
    return [...halfBytes(scale), ...codes.map((code) => code & 255)];
  },
  q4_0: centred(4),
  q4_1: offset(4),
  q5_0: centred(5),
  q5_1: offset(5),
};
