/** The microkernel for packed rows against inputs that are first quantised to int8 in blocks of 32. It sums in integers. */
import { times } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import type { Field } from '../../formats/layouts.js';
import type { Builder } from '../../ir/builder.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import { Elements, foldTree } from '../quantize/elements.js';
import type { Encoder } from '../quantize/encode.js';
import { byteFormOf } from '../quantize/fields.js';
import { groupSizeOf, type Group, type PackedMatrix } from '../quantize/reader.js';
import { mergeWord, type PackedMicrokernel, type StepWords, type Sums } from './microkernels.js';

type Coding = Pick<PackedMatrix, 'layout' | 'blockSize'> & { readonly hasZeroPoints: boolean };

export const INPUT_BLOCK = 32;

/** Whether the codes stand for small integers, and enough of them share a scale to be summed together. */
export function hasIntegerProducts(coding: Omit<Coding, 'hasZeroPoints'>): boolean {
  return byteFormOf(coding.layout.code(0)) !== undefined && groupSizeOf(coding) >= 4 * coding.layout.byteStep;
}

/** The words that an input has for each group, beside its codes. */
const SIDE_WORDS = 3;

/** The most bytes that a block of inputs takes, on any target. */
export function mostInputBytes(coding: Omit<Coding, 'hasZeroPoints'>): number {
  return 2 * INPUT_BLOCK + (4 * SIDE_WORDS * INPUT_BLOCK) / groupSizeOf(coding);
}

/** A block's scale, and each of its codes. A non-finite value makes the scale, and so its products, non-finite. */
function quantizeInput(b: Builder, values: Value): { scale: Value; code(at: number): Value } {
  const elements = new Elements(b, values, INPUT_BLOCK);
  const scale = b.div(elements.magnitude(), 127);
  const divisor = b.select(b.eq(scale, 0), 1, scale);
  return { scale, code: (at) => b.op('nearest', b.min(b.max(b.div(elements.at(at), divisor), -128), 127)) };
}

/** Writes the values that such inputs stand for, to be paired as floats. */
export const ROUNDED_INPUTS: Encoder = {
  name: 'roundedInputs',
  size: INPUT_BLOCK,
  bytes: 4 * INPUT_BLOCK,
  fit(b, values, block) {
    const { scale, code } = quantizeInput(b, values);
    for (let at = 0; at < INPUT_BLOCK; at++) block.put({ fields: [[32 * at, 32]] }, b.bitsOf(b.mul(code(at), scale)));
    return undefined;
  },
};

/** Which elements of a group lie in the same bits of four neighbouring bytes. */
function quadsOf(size: number, byteStep: number): number[][] {
  return times(size / 4, (quad) =>
    times(4, (byte) => (4 * Math.floor(quad / byteStep) + byte) * byteStep + (quad % byteStep)),
  );
}

/** The elements in each word of a group's codes: four bytes, or two 16-bit halves. */
export function elementsOfWords(size: number, byteStep: number, inBytes: boolean): number[][] {
  const quads = quadsOf(size, byteStep);
  if (inBytes) return quads;
  return quads.flatMap(([first, second, third, fourth]) => [
    [first, third],
    [second, fourth],
  ]);
}

/** Those words, each made when it is called. */
export function codeWordsOf(
  b: Expressions,
  { size, quad }: Group,
  byteStep: number,
  inBytes: boolean,
  signed = false,
): (() => Value)[] {
  return quadsOf(size, byteStep).flatMap((four) => {
    if (inBytes) return [() => quad(four, signed)];
    let bytes: Value;
    return [() => b.and((bytes = quad(four)), 0x00ff00ff), () => b.and(b.shr(bytes, 8), 0x00ff00ff)];
  });
}

/** How many words of products can be summed in 16 bits, given the largest unsigned byte in them. */
const wordsInHalves = (largest: number): number => Math.floor(0x7fff / (2 * 128 * largest));

/**
 * A step is a group. Its codes are bytes, or 16-bit pairs where the target cannot multiply such bytes, and the
 * inputs' codes come in the same order. After the codes the matrix has its scale and any min or zero point, and an input
 * has its scale, what cancels the codes' excess, and its sum.
 */
export function int8Microkernel({ dots }: Target, coding: Coding): { microkernel: PackedMicrokernel; inputs: Encoder } {
  const { layout, hasZeroPoints: hasZeroPoint } = coding;
  const { byteStep } = layout;
  const size = groupSizeOf(coding);
  const wholeDot = dots.find((dot) => dot === 'dotU8I8' || dot === 'dotI8I8');
  const signed = wholeDot === 'dotI8I8';
  const { excess, unit, largest } = byteFormOf(layout.code(0), signed)!;
  const inHalves = dots.includes('halfDotsU8I8') && !wholeDot ? wordsInHalves(largest) : 0;
  const inBytes = wholeDot !== undefined || inHalves > 0;
  const words = elementsOfWords(size, byteStep, inBytes);
  const codeWords = words.length;
  const [SCALE, START, SUM, OFFSET] = [codeWords, codeWords + 1, codeWords + 2, codeWords + 1];
  const inputWords = codeWords + SIDE_WORDS;

  const inputs: Encoder = {
    name: `inputs.${size}in${codeWords}.${byteStep}.${excess}.${unit}${layout.min ? '.min' : ''}`,
    size: INPUT_BLOCK,
    bytes: (4 * inputWords * INPUT_BLOCK) / size,
    fit(b, values, block) {
      const { scale, code } = quantizeInput(b, values);
      for (let group = 0; group < INPUT_BLOCK / size; group++) {
        const put = (word: number, value: Value, [bit, width]: Field = [0, 32]): Value => {
          block.put({ fields: [[32 * (group * inputWords + word) + bit, width]] }, b.bitsOf(value));
          return value;
        };
        const sums = words.map((elements, word) => {
          const width = 32 / elements.length;
          return elements
            .map((element, at) => put(word, b.op('truncate', code(group * size + element)), [at * width, width]))
            .reduce((first, second) => b.add(first, second));
        });
        const sum = foldTree(sums, (first, second) => b.add(first, second));
        put(SCALE, unit === 1 ? scale : b.mul(scale, unit));
        put(START, b.mul(sum, -excess));
        put(SUM, b.mul(b.op('toFloat', sum), layout.min ? scale : -1));
      }
      return undefined;
    },
  };

  /** A step's integer sums, in the shape of `sums`. The last work on each waits until it is asked for, to free registers. */
  function sumCodes(b: Expressions, step: StepWords, sums: Sums): (row: number, vector: number) => Value {
    const op = inHalves > 0 ? 'halfDotsU8I8' : (wholeDot ?? 'dotI16');
    const each = (make: (row: number, vector: number) => Value): Value[][] =>
      sums.map((ofRow, row) => ofRow.map((_, vector) => make(row, vector)));
    const merge = (initial: Value[][], first: number, count: number): Value[][] =>
      times(Math.min(count, codeWords - first), (at) => first + at).reduce(
        (sofar, word) => mergeWord(step, word, sofar, (sum, input, codes) => b.op(op, sum, codes, input)),
        initial,
      );
    let sumOf: (row: number, vector: number) => Value = (row) => step.left(row, START);
    if (inHalves === 0) {
      const whole = merge(each(sumOf), 0, codeWords);
      return (row, vector) => whole[row][vector];
    }
    const zeros = each(() => b.constant('i32', 0));
    for (let first = 0; first < codeWords; first += inHalves) {
      const before = first > 0 ? each(sumOf) : undefined;
      const halves = merge(zeros, first, inHalves);
      sumOf = (row, vector) =>
        b.op('dotI16', before?.[row][vector] ?? step.left(row, START), halves[row][vector], 0x00010001);
    }
    return sumOf;
  }

  const microkernel: PackedMicrokernel = {
    name: 'int8Blocks',
    sum: FLOAT32,
    stepSize: size,
    leftWords: inputWords,
    rightWords: codeWords + (layout.min || hasZeroPoint ? 2 : 1),
    hasPartials: true,
    unpack(b, group) {
      const { scale = b.constant('f32', 1), min, zeroPoint } = group;
      const codes = codeWordsOf(b, group, byteStep, inBytes, signed);
      const offset = min ?? zeroPoint;
      return [...codes, () => scale, ...(offset ? [() => offset] : [])];
    },
    add(b, step, sums) {
      const float = (word: Value): Value => b.bitcast(word, 'f32');
      const partialOf = sumCodes(b, step, sums);
      const scales = sums[0].map((_, vector) => float(step.right(vector, SCALE)));
      return sums.map((ofRow, row) => {
        const [scale, sum] = [SCALE, SUM].map((word) => float(step.left(row, word)));
        return ofRow.map((total, vector) => {
          const offset = (): Value => float(step.right(vector, OFFSET));
          const whole = b.op('toFloat', partialOf(row, vector));
          const centred = hasZeroPoint ? b.mulAdd(offset(), sum, whole) : whole;
          const scaled = b.mulAdd(centred, b.mul(scales[vector], scale), total);
          return layout.min ? b.mulAdd(offset(), sum, scaled) : scaled;
        });
      });
    },
  };
  return { microkernel, inputs };
}
