/** The kinds of work that run inside a contender's process: their inputs, and what a sane result is. */
import { finfo, randn, type DType, type Tensor } from '../dist/index.js';
import { operationProblem, type Operation } from './operations.js';
import type { Demand } from './peak.js';
import { QUANTIZED_PROBLEMS, type QuantizedWork } from './quantized.js';
import { exchangeProblem, type Exchange } from './vespa.js';

export interface Conversion {
  readonly kind: 'conversion';
  readonly from: DType;
  readonly to: DType;
  readonly size: number;
  readonly allocates: boolean;
}

/** `rows` × `depth` times `depth` × `columns`. The right operand of `linear` is stored transposed. */
export interface Product {
  readonly kind: 'product';
  readonly operation: 'matmul' | 'linear';
  readonly dtype: DType;
  readonly rows: number;
  readonly depth: number;
  readonly columns: number;
  readonly allocates: boolean;
}

export type Work = Conversion | Product | Operation | QuantizedWork | Exchange;

export interface Problem {
  /** Values that float32 holds too, so that every contender can be handed the same. */
  readonly inputs: readonly Tensor[];
  /** Further inputs, handed over as they are. */
  readonly codes?: readonly Tensor[];
  readonly resultSize: number;
  /** The elements to check, where an even spread would take too long. */
  readonly checked?: readonly number[];
  /** What an element of a contender's result stands for, if not itself. */
  meaning?(index: number, element: number): number;
  /** One element of the result, in plain float64 arithmetic, and how far from it a contender may be. */
  expected(index: number): { value: number; tolerance: number };
  /** How much work a call is: what `unit` counts in a second. */
  readonly amount: number;
  readonly unit: string;
  readonly demand?: Demand;
}

function conversionProblem({ from, to, size }: Conversion): Problem {
  const input = randn([size], { seed: 1, dtype: from });
  const values = input.toFloat32Array();
  const { eps, smallestSubnormal } = finfo(to);
  return {
    inputs: [input],
    resultSize: size,
    expected: (index) => ({
      value: values[index],
      tolerance: Math.max(Math.abs(values[index]) * eps, smallestSubnormal) / 2,
    }),
    amount: size / 1e9,
    unit: 'G/s',
    demand: { memory: input.byteLength + (size * finfo(to).bits) / 8 },
  };
}

function productProblem({ operation, dtype, rows, depth, columns }: Product): Problem {
  const integers = dtype === 'int8';
  const shapes = [[rows, depth], operation === 'linear' ? [columns, depth] : [depth, columns]];
  const inputs = shapes.map((shape, seed) =>
    randn(shape, { seed })
      .mul(integers ? 20 : 1)
      .to(dtype),
  );
  const [left, right] = inputs.map((input) => input.toFloat32Array());
  const [depthStep, columnStep] = operation === 'linear' ? [1, depth] : [columns, 1];
  return {
    inputs,
    resultSize: rows * columns,
    expected(index) {
      const [row, column] = [Math.floor(index / columns), index % columns];
      let value = 0;
      for (let k = 0; k < depth; k++) value += left[row * depth + k] * right[k * depthStep + column * columnStep];
      // Sums of unit normals are about √depth in size.
      const scale = Math.abs(value) + Math.sqrt(depth);
      return { value, tolerance: integers ? 0 : scale * Math.max(finfo(dtype).eps, 1e-4) };
    },
    amount: (2 * rows * depth * columns) / 1e9,
    unit: 'GOP/s',
    demand: {
      [dtype === 'float16' ? 'float32' : dtype]: 2 * rows * depth * columns,
      memory: inputs[0].byteLength + inputs[1].byteLength + rows * columns * (integers ? 4 : finfo(dtype).bits / 8),
    },
  };
}

const PROBLEMS = {
  conversion: conversionProblem,
  product: productProblem,
  operation: operationProblem,
  ...QUANTIZED_PROBLEMS,
  vespa: exchangeProblem,
};

export function problemOf(work: Work): Problem {
  return PROBLEMS[work.kind](work as never);
}
