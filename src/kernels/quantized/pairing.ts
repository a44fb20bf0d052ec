/** How rows of inputs meet the rows of a packed matrix. Both advance in steps, each a few 32-bit words. */
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { times } from '../../support/numbers.js';
import type { Group } from './reader.js';

/** One step's operands, for a tile of inputs by vectors of matrix rows. */
export interface Step {
  /** A word of an input, in every lane. */
  input(row: number, word: number): Value;
  matrix(vector: number, word: number): Value;
}

/** By input, and then by vector. */
export type Sums = readonly (readonly Value[])[];

export interface Pairing {
  readonly name: string;
  readonly sumType: 'f32' | 'i32';
  /** The elements that a step covers, and its words on each side. */
  readonly stepSize: number;
  readonly inputWords: number;
  readonly matrixWords: number;
  /** Whether a step takes a register for each sum, beside the sum's own. */
  readonly hasPartials: boolean;
  /** The matrix's words for the steps of a group, each made when it is called. */
  unpack(b: Builder, group: Group): (() => Value)[];
  /** Adds a step to the sums. */
  add(b: Builder, step: Step, sums: Sums): Value[][];
}

/** Merges one word of each side into each sum. */
export function mergeWord(
  step: Step,
  word: number,
  sums: Sums,
  merge: (sum: Value, input: Value, matrix: Value) => Value,
): Value[][] {
  const vectors = times(sums[0].length, (vector) => step.matrix(vector, word));
  return sums.map((ofRow, row) => {
    const input = step.input(row, word);
    return ofRow.map((sum, vector) => merge(sum, input, vectors[vector]));
  });
}

function floatPairing(name: string, merge: (b: Builder, sum: Value, input: Value, matrix: Value) => Value): Pairing {
  return {
    name,
    sumType: 'f32',
    stepSize: 1,
    inputWords: 1,
    matrixWords: 1,
    hasPartials: false,
    unpack: (_, { size, value }) => times(size, (at) => () => value(at)),
    add: (b, step, sums) =>
      mergeWord(step, 0, sums, (sum, input, matrix) =>
        merge(b, sum, b.bitcast(input, 'f32'), b.bitcast(matrix, 'f32')),
      ),
  };
}

export const PRODUCTS = floatPairing('products', (b, sum, input, matrix) => b.mulAdd(input, matrix, sum));

/** Differences are taken first: working from norms and a product would cancel, just for the nearest rows. */
export const SQUARED_DIFFERENCES = floatPairing('squares', (b, sum, input, matrix) => {
  const difference = b.sub(input, matrix);
  return b.mulAdd(difference, difference, sum);
});

/** For a matrix that is laid out as bytes. */
export const DIFFERING_BITS: Pairing = {
  name: 'bits',
  sumType: 'i32',
  stepSize: 4,
  inputWords: 1,
  matrixWords: 1,
  hasPartials: false,
  unpack: (_, { size, quad }) => times(size / 4, (word) => () => quad(times(4, (byte) => 4 * word + byte))),
  add: (b, step, sums) =>
    mergeWord(step, 0, sums, (sum, input, matrix) => b.add(sum, b.op('countBits', b.xor(input, matrix)))),
};
