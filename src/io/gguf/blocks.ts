/**
 * Decodes ggml's types that are only read. Each is bytes times a scale for a group. The bytes come from tables, four or eight
 * at a time, and tensor operations then apply the scales.
 */
import { times } from '../../core/numbers.js';
import { FLOAT16, FLOAT32, FLOAT4_E2M1FN, FLOAT8_E4M3FN, INT8 } from '../../formats/dtypes.js';
import { decode } from '../../formats/reference.js';
import { fromBytes } from '../../tensor/assembling.js';
import type { Tensor } from '../../tensor/tensor.js';
import * as codebooks from './codebooks.js';
import type { WidenedType } from './tensor-types.js';

/** Reads the block at byte `at`, and writes its values from word `to` of `codes` on, and its scales from `first` on. */
type Unpack = (data: DataView, at: number, codes: Int32Array, to: number, scales: Float32Array, first: number) => void;

interface Unpacker {
  /** How many values share a scale. */
  readonly group: number;
  readonly unpack: Unpack;
}

const EACH_BYTE = 0x01010101;
const SIGN_BITS = 0x80808080 | 0;

/** For each index, so many bytes, four to a word. */
function tableOf(entries: number, width: number, value: (index: number, at: number) => number): Int32Array {
  const bytes = Int8Array.from({ length: entries * width }, (_, at) => value(Math.floor(at / width), at % width));
  return new Int32Array(bytes.buffer);
}

const HALVES = fromBytes(new Uint8Array(Uint16Array.from(times(1 << 16, (code) => code)).buffer), {
  dtype: FLOAT16.name,
}).toFloat32Array();
const halfAt = (data: DataView, at: number): number => HALVES[data.getUint16(at, true)];

/** Takes 1 from each byte, none of which is negative. */
const lessOne = (word: number): number => ((word | SIGN_BITS) - EACH_BYTE) ^ SIGN_BITS;

const BIT_MASKS = tableOf(16, 4, (bits, at) => -((bits >> at) & 1));

/** Negates the bytes, all above 0, whose bits are set among the lowest four of `signs`. */
function signed(word: number, signs: number): number {
  const mask = BIT_MASKS[signs & 15];
  return (word ^ mask) + (mask & EACH_BYTE);
}

/** Seven signs, and the eighth that makes the count of negative ones even. */
const EVEN_SIGNS = Uint8Array.from(
  times(128, (bits) => bits | (times(7, (at) => (bits >> at) & 1).reduce((odd, bit) => odd ^ bit) << 7)),
);

function putSigned(codes: Int32Array, to: number, low: number, high: number, signs: number): void {
  codes[to] = signed(low, signs);
  codes[to + 1] = signed(high, signs >> 4);
}

/** The scales of IQ2_XS and IQ2_S: a nibble for each of 16 groups. */
function putNibbleScales(data: DataView, at: number, unit: number, scales: Float32Array, first: number): void {
  for (let group = 0; group < 16; group++)
    scales[first + group] = unit * (0.5 + ((data.getUint8(at + (group >> 1)) >> (4 * (group & 1))) & 15)) * 0.25;
}

/** IQ1's points lie an eighth up or down, so these are in eighths: all the points moved up, and then all moved down. */
function shiftedPoints(): Int32Array {
  const values = new Int8Array(codebooks.pointsOf(codebooks.IQ1_S).buffer);
  return tableOf(2, values.length, (isDown, at) => 8 * values[at] + (isDown ? -1 : 1));
}

function signedBytes(size: number, start: number, scaleAt: (data: DataView, at: number) => number): Unpacker {
  return {
    group: size,
    unpack(data, at, codes, to, scales, first) {
      scales[first] = scaleAt(data, at);
      for (let word = 0; word < size / 4; word++) codes[to + word] = data.getInt32(at + start + 4 * word, true);
    },
  };
}

/** Each makes its tables when it is first needed. */
const UNPACKERS: Record<Exclude<WidenedType, 'F8_E4M3'>, () => Unpacker> = {
  Q8_1: () => signedBytes(32, 4, halfAt),
  Q8_K: () => signedBytes(256, 4, (data, at) => data.getFloat32(at, true)),

  Q1_0() {
    const eights = tableOf(256, 8, (byte, at) => 2 * ((byte >> at) & 1) - 1);
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      scales[first] = halfAt(data, at);
      for (let word = 0; word < 32; word++)
        codes[to + word] = eights[2 * data.getUint8(at + 2 + (word >> 1)) + (word & 1)];
    };
    return { group: 128, unpack };
  },

  Q2_0() {
    const fours = tableOf(256, 4, (byte, at) => ((byte >> (2 * at)) & 3) - 1);
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      scales[first] = halfAt(data, at);
      for (let word = 0; word < 16; word++) codes[to + word] = fours[data.getUint8(at + 2 + word)];
    };
    return { group: 64, unpack };
  },

  TQ1_0() {
    // A byte is a fraction in base 3. This takes a digit from each of two bytes, 16 bits apart, and leaves the rest.
    const BOTH = 0x00ff00ff;
    const putRun = (data: DataView, at: number, words: number, digits: number, codes: Int32Array, to: number): void => {
      for (let word = 0; word < words; word++) {
        const bytes = data.getInt32(at + 4 * word, true);
        for (let digit = 0, even = bytes, odd = bytes >> 8; digit < digits; digit++) {
          even = 3 * (even & BOTH);
          odd = 3 * (odd & BOTH);
          codes[to + digit * words + word] = lessOne(((even >> 8) & BOTH) | (odd & ~BOTH));
        }
      }
    };
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      scales[first] = halfAt(data, at + 52);
      putRun(data, at, 8, 5, codes, to);
      putRun(data, at + 32, 4, 5, codes, to + 40);
      putRun(data, at + 48, 1, 4, codes, to + 60);
    };
    return { group: 256, unpack };
  },

  TQ2_0: () => ({
    group: 256,
    unpack(data, at, codes, to, scales, first) {
      scales[first] = halfAt(data, at + 64);
      for (let word = 0; word < 64; word++) {
        const bytes = data.getInt32(at + (word & 32) + 4 * (word & 7), true);
        codes[to + word] = lessOne((bytes >> ((word >> 2) & 6)) & (3 * EACH_BYTE));
      }
    },
  }),

  NVFP4() {
    // The values are doubled, to be whole. A scale's sign bit is ignored, and it is never NaN.
    const doubled = (code: number): number => 2 * Number(decode(code, FLOAT4_E2M1FN));
    const pairs = tableOf(256, 4, (byte, at) => (at % 2 === 0 ? doubled((byte >> (2 * at)) & 15) : 0));
    const halved = Float32Array.from(
      times(256, (code) => (code === 0x7f ? 0 : code === 0xff ? 480 : Number(decode(code & 0x7f, FLOAT8_E4M3FN))) / 2),
    );
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      for (let group = 0; group < 4; group++) scales[first + group] = halved[data.getUint8(at + group)];
      for (let word = 0; word < 8; word++) {
        const bytes = data.getInt32(at + 4 + 4 * word, true);
        const early = pairs[bytes & 255] | (pairs[(bytes >> 8) & 255] << 8);
        const late = pairs[(bytes >> 16) & 255] | (pairs[bytes >>> 24] << 8);
        const place = to + 2 * word - (word & 1);
        codes[place] = (early & 0xffff) | (late << 16);
        codes[place + 2] = (early >>> 16) | (late & ~0xffff);
      }
    };
    return { group: 16, unpack };
  },

  IQ1_S() {
    const points = shiftedPoints();
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      const unit = halfAt(data, at) / 8;
      for (let group = 0; group < 8; group++) {
        const high = data.getUint16(at + 34 + 2 * group, true);
        scales[first + group] = unit * (2 * ((high >> 12) & 7) + 1);
        for (let part = 0, run = 4 * group; part < 4; part++, run++) {
          const point = data.getUint8(at + 2 + run) | (((high >> (3 * part)) & 7) << 8) | ((high >> 15) << 11);
          codes[to + 2 * run] = points[2 * point];
          codes[to + 2 * run + 1] = points[2 * point + 1];
        }
      }
    };
    return { group: 32, unpack };
  },

  IQ1_M() {
    const points = shiftedPoints();
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      // The block's half lies in the top nibbles of the words that hold the groups' scales.
      let half = 0;
      for (let part = 0; part < 4; part++) half |= (data.getUint8(at + 49 + 2 * part) >> 4) << (4 * part);
      for (let group = 0; group < 16; group++) {
        const multiple = (data.getUint16(at + 48 + 2 * (group >> 2), true) >> (3 * (group & 3))) & 7;
        scales[first + group] = (HALVES[half] / 8) * (2 * multiple + 1);
      }
      for (let run = 0; run < 32; run++) {
        const high = (data.getUint8(at + 32 + (run >> 1)) >> (4 * (run & 1))) & 15;
        const point = data.getUint8(at + run) | (high << 8);
        codes[to + 2 * run] = points[2 * point];
        codes[to + 2 * run + 1] = points[2 * point + 1];
      }
    };
    return { group: 16, unpack };
  },

  IQ2_XXS() {
    const points = codebooks.pointsOf(codebooks.IQ2_XXS);
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      for (let group = 0; group < 8; group++) {
        const signs = data.getInt32(at + 6 + 8 * group, true);
        scales[first + group] = halfAt(data, at) * (0.5 + (signs >>> 28)) * 0.25;
        for (let part = 0; part < 4; part++) {
          const point = 2 * data.getUint8(at + 2 + 8 * group + part);
          const own = EVEN_SIGNS[(signs >> (7 * part)) & 127];
          putSigned(codes, to + 8 * group + 2 * part, points[point], points[point + 1], own);
        }
      }
    };
    return { group: 32, unpack };
  },

  IQ2_XS() {
    const points = codebooks.pointsOf(codebooks.IQ2_XS);
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      putNibbleScales(data, at + 66, halfAt(data, at), scales, first);
      for (let run = 0; run < 32; run++) {
        const bits = data.getUint16(at + 2 + 2 * run, true);
        const point = 2 * (bits & 511);
        putSigned(codes, to + 2 * run, points[point], points[point + 1], EVEN_SIGNS[bits >> 9]);
      }
    };
    return { group: 16, unpack };
  },

  IQ2_S() {
    const points = codebooks.pointsOf(codebooks.IQ2_S);
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      putNibbleScales(data, at + 74, halfAt(data, at), scales, first);
      for (let run = 0; run < 32; run++) {
        const high = (data.getUint8(at + 66 + (run >> 2)) >> (2 * (run & 3))) & 3;
        const point = 2 * (data.getUint8(at + 2 + run) | (high << 8));
        putSigned(codes, to + 2 * run, points[point], points[point + 1], data.getUint8(at + 34 + run));
      }
    };
    return { group: 16, unpack };
  },

  IQ3_XXS() {
    const points = codebooks.pointsOf(codebooks.IQ3_XXS);
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      for (let group = 0; group < 8; group++) {
        const signs = data.getInt32(at + 66 + 4 * group, true);
        scales[first + group] = halfAt(data, at) * (0.5 + (signs >>> 28)) * 0.5;
        for (let part = 0, word = 8 * group; part < 4; part++, word += 2) {
          const both = data.getUint16(at + 2 + word, true);
          putSigned(codes, to + word, points[both & 255], points[both >> 8], EVEN_SIGNS[(signs >> (7 * part)) & 127]);
        }
      }
    };
    return { group: 32, unpack };
  },

  IQ3_S() {
    const points = codebooks.pointsOf(codebooks.IQ3_S);
    const unpack: Unpack = (data, at, codes, to, scales, first) => {
      for (let group = 0; group < 8; group++) {
        const multiple = (data.getUint8(at + 106 + (group >> 1)) >> (4 * (group & 1))) & 15;
        scales[first + group] = halfAt(data, at) * (2 * multiple + 1);
        const [high, signs] = [data.getUint8(at + 66 + group), data.getInt32(at + 74 + 4 * group, true)];
        for (let part = 0, word = 8 * group; part < 8; part++, word++) {
          const point = data.getUint8(at + 2 + word) | (((high >> part) & 1) << 8);
          codes[to + word] = signed(points[point], signs >> (4 * part));
        }
      }
    };
    return { group: 32, unpack };
  },
};

const unpackers = new Map<WidenedType, Unpacker>();

/** The float32 values of whole blocks, in order. */
export function decodeBlocks(type: WidenedType, block: { length: number; bytes: number }, bytes: Uint8Array): Tensor {
  if (type === 'F8_E4M3') return fromBytes(bytes, { dtype: FLOAT8_E4M3FN.name }).to(FLOAT32.name);
  if (!unpackers.has(type)) unpackers.set(type, UNPACKERS[type]());
  const { group, unpack } = unpackers.get(type)!;
  const [count, words, groups] = [bytes.length / block.bytes, block.length / 4, block.length / group];
  const data = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const [codes, scales] = [new Int32Array(count * words), new Float32Array(count * groups)];
  for (let index = 0; index < count; index++)
    unpack(data, index * block.bytes, codes, index * words, scales, index * groups);
  const factors = fromBytes(new Uint8Array(scales.buffer), { dtype: FLOAT32.name, shape: [-1, 1] });
  return fromBytes(new Uint8Array(codes.buffer), { dtype: INT8.name, shape: [-1, group] }).mul(factors);
}
