/**
 * A microkernel is what a contraction does at one step along the summed axis. Both operands come as words, one to a lane,
 * in the form that the target's best instruction takes: a float, two bfloat16s, four bytes, or a block of codes with its scale.
 */
import { times } from '../../core/numbers.js';
import { BFLOAT16, FLOAT32, INT16, INT32, INT8, UINT8 } from '../../formats/dtypes.js';
import { holds, type Format } from '../../formats/format.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Op, Value } from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import { valuesAs } from '../codecs/convert.js';
import { decode } from '../codecs/decode.js';
import { valueType } from '../codecs/lanes.js';
import type { Group } from '../quantize/reader.js';

/** One step's words, for a tile. */
export interface StepWords {
  /** A word of a row of the left operand, in every lane. */
  left(row: number, word: number): Value;
  /** A word of the right operand, with a column in each lane. */
  right(vector: number, word: number): Value;
}

/** By row, and then by vector. */
export type Sums = readonly (readonly Value[])[];

export interface Microkernel {
  readonly name: string;
  /** The format of the sums: 32 or 64 bits, as wide as a word. */
  readonly sum: Format;
  /** The elements that a step covers, and its words on each side. */
  readonly stepSize: number;
  readonly leftWords: number;
  readonly rightWords: number;
  /** Whether a step takes a register for each sum, beside the sum's own. */
  readonly hasPartials?: boolean;
  /**
   * A word to xor into the left operand's, which moves its bytes by 128, into the range that the instruction takes. Its own
   * product with the right operand must then be taken off each sum.
   */
  readonly leftOffset?: number;
  add(b: Expressions, step: StepWords, sums: Sums): Value[][];
}

/** One for plain operands. A step is one word of each. */
export interface WordMicrokernel extends Microkernel {
  /** One value's share of a word, in the low bits. */
  field(b: Expressions, format: Format, codes: Value): Value;
  multiplyAdd(b: Expressions, sum: Value, left: Value, right: Value): Value;
}

/** One whose right operand is packed rows, and whose left is already words. */
export interface PackedMicrokernel extends Microkernel {
  /** The right operand's words for the steps of a group, each made when it is called. */
  unpack(b: Expressions, group: Group): (() => Value)[];
}

/** Merges one word of each side into each sum. */
export function mergeWord(
  step: StepWords,
  word: number,
  sums: Sums,
  merge: (sum: Value, left: Value, right: Value) => Value,
): Value[][] {
  const vectors = times(sums[0].length, (vector) => step.right(vector, word));
  return sums.map((ofRow, row) => {
    const left = step.left(row, word);
    return ofRow.map((sum, vector) => merge(sum, left, vectors[vector]));
  });
}

export function wordByWord(
  name: string,
  sum: Format,
  stepSize: number,
  multiplyAdd: WordMicrokernel['multiplyAdd'],
): Omit<WordMicrokernel, 'field'> {
  return {
    ...{ name, sum, stepSize, leftWords: 1, rightWords: 1, multiplyAdd },
    add: (b, step, sums) => mergeWord(step, 0, sums, (total, left, right) => multiplyAdd(b, total, left, right)),
  };
}

function dot(op: Op): WordMicrokernel['multiplyAdd'] {
  return (b, sum, left, right) => b.op(op, sum, left, right);
}

export function plainMicrokernel(sum: Format): WordMicrokernel {
  const type = valueType(sum);
  return {
    ...wordByWord(sum.name, sum, 1, (b, total, left, right) =>
      sum.kind === 'float'
        ? b.mulAdd(b.bitcast(left, type), b.bitcast(right, type), total)
        : b.add(total, b.mul(left, right)),
    ),
    field: (b, format, codes) => b.bitsOf(valuesAs(b, decode(b, format, codes), sum)),
  };
}

const BFLOAT16_PAIRS: WordMicrokernel = {
  ...wordByWord('bfloat16x2', FLOAT32, 2, dot('dotBf16')),
  field: (b, format, codes) => (format === BFLOAT16 ? codes : b.shr(b.bitsOf(decode(b, format, codes).value), 16)),
};

const INT16_PAIRS: WordMicrokernel = {
  ...wordByWord('int16x2', INT32, 2, dot('dotI16')),
  field: (b, format, codes) => (format === INT16 ? codes : b.and(decode(b, format, codes).value, 0xffff)),
};

const BYTE_QUADS: WordMicrokernel = {
  ...wordByWord('int8x4', INT32, 4, dot('dotU8I8')),
  field: (_b, _format, codes) => codes,
};

const SIGNED_QUADS: WordMicrokernel = { ...BYTE_QUADS, ...wordByWord('signed8x4', INT32, 4, dot('dotI8I8')) };

/** The fastest that gives these sums of plain operands. `reused` says whether packing an operand pays for itself. */
export function chooseMicrokernel(
  { dots }: Target,
  left: Format,
  right: Format,
  sum: Format,
  reused: boolean,
): WordMicrokernel {
  if (sum === INT32 && dots.includes('dotI8I8') && right === INT8) {
    if (left === INT8) return SIGNED_QUADS;
    if (left === UINT8) return { ...SIGNED_QUADS, leftOffset: 0x80808080 };
  }
  if (sum === INT32 && dots.includes('dotU8I8') && right === INT8) {
    if (left === UINT8) return BYTE_QUADS;
    if (left === INT8) return { ...BYTE_QUADS, leftOffset: 0x80808080 };
  }
  if (sum === INT32 && [left, right].every((format) => format.kind !== 'float' && holds(INT16, format)))
    return INT16_PAIRS;
  // The instruction flushes subnormals, which only bfloat16 products may do. No product of two fp8 values is that small.
  const eightBit = ({ kind, bits }: Format): boolean => kind === 'float' && bits === 8;
  const paired = (left === BFLOAT16 && right === BFLOAT16) || (reused && eightBit(left) && eightBit(right));
  return sum === FLOAT32 && dots.includes('dotBf16') && paired ? BFLOAT16_PAIRS : plainMicrokernel(sum);
}

const unpackValues: PackedMicrokernel['unpack'] = (_, { size, value }) => times(size, (at) => () => value(at));

export const PRODUCTS: PackedMicrokernel = { ...plainMicrokernel(FLOAT32), unpack: unpackValues };

/** Differences are taken first: working from norms and a product would cancel, just for the nearest rows. */
export const SQUARED_DIFFERENCES: PackedMicrokernel = {
  ...wordByWord('squares', FLOAT32, 1, (b, sum, left, right) => {
    const difference = b.sub(b.bitcast(left, 'f32'), b.bitcast(right, 'f32'));
    return b.mulAdd(difference, difference, sum);
  }),
  unpack: unpackValues,
};

/** For a matrix that is laid out as bytes. */
export const DIFFERING_BITS: PackedMicrokernel = {
  ...wordByWord('bits', INT32, 4, (b, sum, left, right) => b.add(sum, b.op('countBits', b.xor(left, right)))),
  unpack: (_, { size, quad }) => times(size / 4, (word) => () => quad(times(4, (byte) => 4 * word + byte))),
};
