/** The inputs and expected values of work on quantised tensors. */
import { quantize, randn } from '../dist/index.js';
import type { Problem } from './work.js';

export interface Quantizing {
  readonly kind: 'quantizing';
  readonly scheme: string;
  readonly rows: number;
  readonly columns: number;
  readonly allocates: boolean;
}

/** Float32 `rows` × `depth`, times the transpose of weights in one of ggml's formats. */
export interface QuantizedLinear {
  readonly kind: 'quantizedLinear';
  /** Whether we rearrange the weight ahead of the call. */
  readonly prepared?: boolean;
  readonly scheme: string;
  readonly rows: number;
  readonly depth: number;
  readonly columns: number;
  readonly allocates: boolean;
}

/** The indices of each query's best `k` rows, by dot product or Hamming distance. */
export interface Search {
  readonly kind: 'search';
  readonly scheme: 'int8' | 'binary';
  readonly activations?: 'int8';
  readonly queries: number;
  readonly rows: number;
  readonly dimensions: number;
  readonly k: number;
  readonly allocates: boolean;
}

export type QuantizedWork = Quantizing | QuantizedLinear | Search;

function quantizingProblem({ scheme, rows, columns }: Quantizing): Problem {
  const input = randn([rows, columns], { seed: 1 });
  const values = input.toFloat32Array();
  const steps = scheme === 'q8_0' ? 127 : 7;
  return {
    inputs: [input],
    resultSize: input.size,
    expected(index) {
      const block = values.subarray(index - (index % 32)).subarray(0, 32);
      return { value: values[index], tolerance: Math.max(...block.map(Math.abs)) / steps };
    },
    amount: input.size / 1e6,
    unit: 'M/s',
  };
}

function linearProblem({ scheme, rows, depth, columns }: QuantizedLinear): Problem {
  const input = randn([rows, depth], { seed: 0 });
  const weight = quantize(randn([columns, depth], { seed: 1 }), scheme);
  const values = input.toFloat32Array();
  return {
    inputs: [input],
    codes: [weight.codes],
    resultSize: rows * columns,
    expected(index) {
      const [row, column] = [Math.floor(index / columns), index % columns];
      const weights = weight
        .slice(column, column + 1)
        .to('float32')
        .toFloat32Array();
      const value = weights.reduce((sum, each, k) => sum + each * values[row * depth + k], 0);
      // Rounding a unit normal activation to int8 moves it by about 0.007.
      return { value, tolerance: 0.04 * Math.sqrt(depth) };
    },
    amount: (2 * rows * depth * columns) / 1e9,
    unit: 'GOP/s',
    demand: { int8: 2 * rows * depth * columns, memory: weight.byteLength },
  };
}

const SET_BITS = Uint8Array.from({ length: 256 }, (_, byte) => byte.toString(2).replaceAll('0', '').length);

/** The int8 codes themselves are the values, so that peers which know no scales have the same answer. */
function searchProblem({ scheme, activations, queries, rows, dimensions, k }: Search): Problem {
  const codes = [queries, rows].map((count, seed) => quantize(randn([count, dimensions], { seed }), scheme).codes);
  const [asked, corpus] = codes.map(({ data }) => data as Int8Array);
  const [binary, width] = [scheme === 'binary', codes[0].shape[1]];
  function score(query: number, row: number): number {
    let sum = 0;
    for (let at = 0; at < width; at++) {
      const [left, right] = [asked[query * width + at], corpus[row * width + at]];
      sum += binary ? -SET_BITS[left ^ right] : left * right;
    }
    return sum;
  }
  const ranked = new Map(
    [...new Set([0, queries - 1])].map((query) => [
      query,
      Float64Array.from({ length: rows }, (_, row) => score(query, row))
        .sort()
        .reverse(),
    ]),
  );
  return {
    inputs: [],
    codes,
    resultSize: queries * k,
    checked: [...ranked.keys()].flatMap((query) => Array.from({ length: k }, (_, rank) => query * k + rank)),
    // Peers break ties in their own ways, so a row is judged by its score.
    meaning: (index, row) => score(Math.floor(index / k), row),
    expected(index) {
      const value = ranked.get(Math.floor(index / k))![index % k];
      return { value, tolerance: activations ? 0.005 * value : 0 };
    },
    amount: (queries * rows) / 1e6,
    unit: 'M pairs/s',
    demand: {
      memory: corpus.byteLength,
      ...(!binary && { [activations ?? 'float32']: 2 * queries * rows * dimensions }),
    },
  };
}

export const QUANTIZED_PROBLEMS = {
  quantizing: quantizingProblem,
  quantizedLinear: linearProblem,
  search: searchProblem,
};
