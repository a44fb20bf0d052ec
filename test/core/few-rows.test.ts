/** Products of a few rows, or a few columns, with long sums. Small whole numbers make every order of summation exact. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { linear, rand } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';

function check(dtype: string, rows: number, depth: number, columns: number): void {
  const [x, weight] = [rows, columns].map((lines, seed) =>
    rand([lines, depth], { seed, min: -4, max: 4 }).round().to(dtype),
  );
  const [left, right] = [x, weight].map((factor) => factor.toFloat64Array());
  const expected = new Float64Array(rows * columns).map((_, at) => {
    const [row, column] = [Math.floor(at / columns), at % columns];
    let sum = 0;
    for (let k = 0; k < depth; k++) sum += left[row * depth + k] * right[column * depth + k];
    return sum;
  });
  const options = { dtype: dtype === 'int8' ? 'int32' : dtype === 'float64' ? dtype : 'float32' };
  const name = `${dtype} ${rows}x${depth}x${columns}`;
  assert.deepEqual(linear(x, weight, options).toFloat64Array(), expected, name);
  const mirrored = weight.matmul(x.transpose().contiguous(), options);
  assert.deepEqual(mirrored.transpose().toFloat64Array(), expected, `${name}, mirrored`);
}

onEachBackend('products of few rows', () => {
  it('takes every number of rows', () => {
    for (let rows = 5; rows <= 33; rows++) check('float32', rows, rows > 24 ? 2051 : 261, 37);
  });

  it('takes narrow and wide dtypes, and sums longer than a block', () => {
    for (const dtype of ['bfloat16', 'float16', 'int8', 'float64']) check(dtype, 11, 8219, 19);
    check('float32', 7, 256, 4101);
  });
});
