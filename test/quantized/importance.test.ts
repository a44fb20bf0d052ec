/** The searches of ggml's types, with and without importance. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { useBackend } from '../../src/backends/runtime.js';
import { compile, concat, full, ones, quantize, randn, tensor, zeros, type Tensor } from '../../src/index.js';
import { availableBackends } from '../support/backends.js';
import { ENCODERS } from './support/ggml.js';
import { assertSame } from './support/numbers.js';
import { SEARCHED } from './support/schemes.js';

const backends = availableBackends('importance');
const COLUMNS = 512;
const weights = randn([19, COLUMNS], { seed: 1 });
const importance = randn([COLUMNS], { seed: 2 }).mul(2).exp();

function errorOf(dtype: string, given: Tensor | undefined, counted: Tensor | number = 1) {
  const miss = quantize(weights, dtype, { importance: given }).to('float32').sub(weights);
  return miss.mul(miss).mul(counted).sum().item() as number;
}

for (const dtype of [...Object.keys(ENCODERS), ...SEARCHED]) {
  it(`${dtype} has the same bytes on every backend, with importance and without`, () => {
    const x = concat([weights, weights.mul(1e-6), weights.abs().add(3), zeros([1, COLUMNS])]);
    for (const options of SEARCHED.includes(dtype) ? [{}, { importance }] : [{ importance }]) {
      const [first, ...others] = backends.toReversed().map((backend) => {
        useBackend(backend);
        return quantize(x, dtype, options).toBytes();
      });
      for (const bytes of others) assertSame(bytes, first, dtype);
    }
  });

  it(`${dtype} lowers the error where it matters, whatever the importance's magnitude`, () => {
    const [plain, weighted] = [undefined, importance].map((given) => errorOf(dtype, given, importance));
    assert.ok(weighted < 0.85 * plain, `${weighted} against ${plain}`);
    const scaled = [2 ** -100, 2 ** 100].map((factor) => importance.mul(factor));
    for (const given of [...scaled, importance.to('float64').mul(2 ** -900)])
      assert.equal(errorOf(dtype, given, importance), weighted);
  });

  it(`${dtype} still follows columns of no importance`, () => {
    const even = errorOf(dtype, ones([COLUMNS]));
    assert.equal(errorOf(dtype, zeros([COLUMNS])), even);
    assert.equal(errorOf(dtype, full([COLUMNS], 1e-44)), even);
    assert.ok(errorOf(dtype, concat([zeros([256]), ones([256])])) < 1.01 * even);
    assert.ok(errorOf(dtype, importance.gt(20).to('float32')) < 4 * even);
  });
}

it('gives each row the importance of its columns, in every slab, dtype and layout, and under compile', () => {
  const row = weights.slice(0, 1).to('bfloat16');
  const expected = quantize(row, 'iq4_nl', { importance }).toBytes();
  const strided = concat([importance.reshape([-1, 1]), zeros([COLUMNS, 1])], { axis: 1 }).take(0, { axis: 1 });
  const many = quantize(row.add(zeros([2, 550, 1], { dtype: 'bfloat16' })), 'iq4_nl', { importance: strided });
  assert.ok(Buffer.concat(Array(1100).fill(expected)).equals(many.toBytes()));
  const compiled = compile((x: Tensor, given: Tensor) => quantize(x, 'iq4_nl', { importance: given }));
  assertSame(compiled(row, importance).toBytes(), expected, 'compiled');
  assert.throws(() => compiled(row, importance.neg()), { code: 'INVALID_ARGUMENT', message: /column 0/ });
  assert.deepEqual(quantize(zeros([2, 0]), 'q4_k', { importance: zeros([0]) }).shape, [2, 0]);
});

it('refuses importance that is not a float for each column, finite and not negative', () => {
  for (const dtype of ['q4_0', 'int8', 'mxfp4', 'nvfp4']) {
    const attempt = (given: unknown) => () => quantize(ones([2, 32]), dtype, { importance: given as Tensor });
    for (const value of [-1, NaN, Infinity]) {
      const message = new RegExp(`importance.* ${value} in column 31`);
      assert.throws(attempt(tensor([...Array(31).fill(1), value])), { code: 'INVALID_ARGUMENT', message });
    }
    for (const shape of [[], [31], [1, 32]]) assert.throws(attempt(ones(shape)), { code: 'INVALID_SHAPE' });
    for (const given of [Array(32).fill(1), null, ones([32], { dtype: 'int32' })])
      assert.throws(attempt(given), { code: 'INVALID_ARGUMENT', message: /importance/ });
  }
});
