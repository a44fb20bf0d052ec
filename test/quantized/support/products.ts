import assert from 'node:assert/strict';
import { chunks } from './numbers.js';
import { referenceQuantize } from './reference.js';

/** Holds a result to float64 sums, within the rounding of float32 ones. */
export function assertProduct(actual, inputs: number[][], weights: number[][], context: string, bias: number[] = []) {
  const values = actual.toFloat32Array();
  assert.equal(values.length, inputs.length * weights.length, context);
  inputs.forEach((input, row) =>
    weights.forEach((weight, column) => {
      let [sum, size] = [bias[column] ?? 0, 1];
      input.forEach((value, at) => {
        sum += value * weight[at];
        size += Math.abs(value * weight[at]);
      });
      const value = values[row * weights.length + column];
      if (!(Math.abs(value - sum) <= 1e-6 * size))
        assert.fail(`${context}: [${row}, ${column}] is ${value}, not ${sum}`);
    }),
  );
}

/** What `activations: 'int8'` makes of the inputs. */
export const asInt8 = (rows: number[][]) =>
  chunks(referenceQuantize(rows, 'int8', { blockSize: 32 }).values, rows[0].length);
