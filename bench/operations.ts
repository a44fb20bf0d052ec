/** The inputs and expected values of operations other than conversions and products. */
import { finfo, randn, type DType } from '../dist/index.js';
import type { Problem } from './work.js';

export interface Operation {
  readonly kind: 'operation';
  readonly operation: keyof typeof DEFINITIONS;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly allocates: boolean;
  /** How many times a timed call does it, since one small operation is too short for a clock. */
  readonly repeats: number;
}

interface Definition {
  /** The inputs' shapes. */
  shapes(shape: readonly number[]): (readonly number[])[];
  readonly reduces?: boolean;
  /** How far `element` may be from the truth. */
  readonly roughness?: number;
  /** One element of the result, and the size of the terms that it is made of. */
  element(inputs: Float32Array[], index: number, shape: readonly number[]): [value: number, scale: number];
}

const total = (values: ArrayLike<number>, term = (value: number) => value): number => {
  let sum = 0;
  for (let at = 0; at < values.length; at++) sum += term(values[at]);
  return sum;
};

function rowAt(values: Float32Array, index: number, length: number): Float32Array {
  const start = index - (index % length);
  return values.subarray(start, start + length);
}

/** Within 5e-4 of the exact form, which is close enough to tell a wrong result. */
const roughGelu = (x: number): number => (x / 2) * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)));

const DEFINITIONS = {
  add: { shapes: (shape) => [shape, shape], element: ([a, b], at) => [a[at] + b[at], 0] },
  sum: { shapes: (shape) => [shape], reduces: true, element: ([x]) => [total(x), 1] },
  softmax: {
    shapes: (shape) => [shape],
    element: ([x], at, [, length]) => [Math.exp(x[at]) / total(rowAt(x, at, length), Math.exp), 0],
  },
  layerNorm: {
    shapes: (shape) => [shape, shape.slice(-1), shape.slice(-1)],
    element([x, weight, bias], at, [, length]) {
      const row = rowAt(x, at, length);
      const mean = total(row) / length;
      const std = Math.sqrt(total(row, (value) => (value - mean) ** 2) / length + 1e-5);
      return [((x[at] - mean) / std) * weight[at % length] + bias[at % length], 0.01];
    },
  },
  geluChain: {
    roughness: 5e-4,
    shapes: (shape) => [shape, shape],
    element: ([a, b], at) => [roughGelu(a[at] * b[at] + a[at]), Math.abs(a[at] * b[at]) + Math.abs(a[at]) + 0.1],
  },
  attention: {
    shapes: (shape) => [shape, shape, shape],
    element([queries, keys, values], at, [, , length, depth]) {
      const [query, position] = [rowAt(queries, at, depth), Math.floor(at / depth) % length];
      let [sum, size, weights] = [0, 0, 0];
      for (let own = at - position * depth; own <= at; own += depth) {
        const score = rowAt(keys, own, depth).reduce((sofar, key, column) => sofar + key * query[column], 0);
        const weight = Math.exp(score / Math.sqrt(depth));
        [sum, size, weights] = [sum + weight * values[own], size + weight * Math.abs(values[own]), weights + weight];
      }
      return [sum / weights, size / weights];
    },
    roughness: 1e-5,
  },
  transpose: {
    shapes: (shape) => [shape],
    element: ([x], at, [rows, columns]) => [x[(at % rows) * columns + Math.floor(at / rows)], 0],
  },
} satisfies Record<string, Definition>;

export function operationProblem({ operation, dtype, shape, repeats }: Operation): Problem {
  const { shapes, reduces, roughness = 0, element }: Definition = DEFINITIONS[operation];
  const inputs = shapes(shape).map((each, seed) => randn(each, { seed, dtype }));
  const values = inputs.map((input) => input.toFloat32Array());
  const [{ size, byteLength }] = inputs;
  const memory = inputs.reduce((bytes, input) => bytes + input.byteLength, reduces ? 0 : byteLength);
  return {
    inputs,
    resultSize: reduces ? 1 : size,
    expected(index) {
      const [value, scale] = element(values, index, shape);
      return { value, tolerance: (Math.abs(value) + scale) * finfo(dtype).eps + roughness };
    },
    ...(repeats > 1
      ? { amount: repeats / 1e6, unit: 'M calls/s' }
      : { amount: size / 1e9, unit: 'G/s', demand: { memory } }),
  };
}
