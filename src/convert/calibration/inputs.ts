/** What a budget needs to know of a product's inputs: their moments, and how well they survive rounding to int8. */
import { roundUp } from '../../core/numbers.js';
import { LONG_BLOCK } from '../../models/architectures/layers.js';
import { tensor } from '../../tensor/creation.js';
import { stack } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import { asRows, MOMENTS_DTYPE, stripsOf, wholeOf } from './moments.js';

/** llama.cpp rounds a product's inputs in blocks as long as the weights'. */
const INPUT_BLOCKS = [32, LONG_BLOCK];

/**
 * The variance that rounding to int8 adds to inputs, over their mean square, for each of `INPUT_BLOCKS`. One large input coarsens
 * its whole block: in llama.cpp, GPT-2 loses eight times as much with its head in q6_k as in q5_0.
 */
function coarsenessOf(rows: Tensor): Tensor {
  const [[tokens, columns], squares] = [rows.shape, rows.to('float32').pow(2)];
  const shares = squares.div(squares.mean({ axis: 1, keepDims: true }).add(1e-30));
  const largest = INPUT_BLOCKS.map((size) =>
    shares
      .pad([
        [0, 0],
        [0, roundUp(columns, size) - columns],
      ])
      .reshape([tokens, -1, size])
      .max({ axis: 2 })
      .mean(),
  );
  return stack(largest).div(12 * 127 ** 2);
}

/** Of a turn's inputs, summed over batches. */
export type Inputs = [count: Tensor, coarseness: Tensor, ...strips: Tensor[]];

export function inputsOf(input: Tensor): Inputs {
  const rows = asRows(input.stopGradient());
  return [tensor(1), coarsenessOf(rows), ...stripsOf(rows.to(MOMENTS_DTYPE))];
}

export const inputMomentsOf = ([, , ...strips]: readonly Tensor[]): Tensor => wholeOf(strips);

/** `columns` is each column's Fisher information, before compensation. */
export function inputRoundingOf([count, coarseness]: readonly Tensor[], columns: Tensor): Map<number, number> {
  const costs = coarseness.div(count).mul(columns.mean()).toFloat32Array();
  return new Map(INPUT_BLOCKS.map((size, at) => [size, costs[at]]));
}
