/** Results that a narrow sum, a padded index or an extreme magnitude could spoil without an error. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { attention, compile, full, linear, ones, quantize, search, tensor, zeros } from '../../src/index.js';
import { conv2d } from '../../src/nn/index.js';
import { assertRanked, EXTREMES, searchCase } from '../support/extreme-search.js';

it('a product of 8-bit floats is float32', () => {
  for (const dtype of ['float8_e4m3fn', 'float8_e5m2', 'float4_e2m1fn']) {
    const x = ones([70_001], { dtype });
    assert.deepEqual([x.matmul(x).dtype, x.matmul(x).item()], ['float32', 70_001]);
  }
});

it('a product of 16-bit integers is an exact int64', () => {
  for (const [left, right, x, y] of [
    ['int16', 'int16', -32768, -32768],
    ['uint16', 'uint16', 65535, 65535],
    ['int8', 'uint16', -128, 65535],
  ]) {
    const [a, b] = [full([3, 999], x, { dtype: left }), full([2, 999], y, { dtype: right })];
    const result = linear(a, b, { bias: tensor([1n << 60n, 1n], { dtype: 'int64' }) });
    const sum = 999n * BigInt(x) * BigInt(y);
    assert.deepEqual(result.toArray()[2], [sum + (1n << 60n), sum + 1n]);
    assert.equal(linear(a, b).dtype, 'int64');
  }
});

for (const [how, run] of [
  ['at once', (f, ...args) => f(...args)],
  ['compiled', (f, ...args) => compile(f)(...args)],
]) {
  it(`an integer sum that does not fit throws, ${how}`, () => {
    const dot = (x, y) => x.matmul(y);
    const bytes = (count) => full([count], 255, { dtype: 'uint8' });
    assert.equal(run(dot, bytes(33_025), bytes(33_025)).item(), 33_025 * 255 * 255);
    assert.throws(() => run(dot, bytes(33_026), bytes(33_026)), { code: 'OVERFLOW', message: /int32.*int64/ });
    assert.equal(run((x) => x.matmul(x, { dtype: 'int64' }), bytes(33_026)).item(), 33_026n * 255n * 255n);

    const [low, high] = [-128, 127].map((value) => full([140_000], value, { dtype: 'int8' }));
    assert.throws(() => run(dot, low, high), { code: 'OVERFLOW' });
    const cancelling = tensor([2 ** 30, -(2 ** 30), 7], { dtype: 'int32' });
    assert.equal(run(dot, cancelling, full([3], 1000, { dtype: 'int32' })).item(), 7000);
    assert.throws(() => run(dot, cancelling, cancelling), { code: 'OVERFLOW' });
    const bias = tensor([2 ** 31 - 1], { dtype: 'int32' });
    assert.throws(() => run((x) => linear(x, x, { bias }), ones([1, 1], { dtype: 'int8' })), { code: 'OVERFLOW' });
    assert.throws(() => run((x) => conv2d(x, x), full([1, 4000, 3, 3], 255, { dtype: 'uint8' })), { code: 'OVERFLOW' });
  });

  it(`a negative index in a tensor throws, ${how}`, () => {
    const [table, padded] = [tensor([1, 2, 3]), tensor([0, -1], { dtype: 'int32' })];
    assert.throws(() => run((at) => table.take(at), padded), { code: 'INDEX_OUT_OF_RANGE' });
    assert.throws(() => run((at) => table.scatterAdd(at, 1), padded), { code: 'INDEX_OUT_OF_RANGE' });
    assert.deepEqual(run((x) => x.take([-1, 0]), table).toArray(), [3, 1]);
    assert.deepEqual(run((x) => x.scatterAdd(Int32Array.of(-3), 1), table).toArray(), [2, 2, 3]);
  });

  it(`search names a query that is not finite, ${how}`, () => {
    const corpus = quantize(
      tensor([
        [1, 2],
        [3, 4],
      ]),
      'int8',
    );
    for (const metric of ['dot', 'cosine', 'euclidean']) {
      for (const bad of [NaN, -Infinity]) {
        const find = (queries) => search(queries, corpus, { metric });
        assert.throws(
          () =>
            run(
              find,
              tensor([
                [1, 1],
                [1, 1],
                [1, bad],
              ]),
            ),
          { code: 'INVALID_ARGUMENT', message: /query 2 .* column 1/ },
        );
      }
    }
  });

  it(`unsigned codes with no zero point refuse a negative value, ${how}`, () => {
    for (const options of [{ scale: 0.5 }, { zeroPoint: false }]) {
      const codes = (x) => quantize(x, 'uint8', options).to('float32');
      assert.throws(() => run(codes, tensor([[1, -2]])), { code: 'INVALID_ARGUMENT', message: /zeroPoint.*-2/ });
      assert.deepEqual(run(codes, tensor([[127.5, 0]])).toArray(), [[127.5, 0]]);
    }
  });
}

it('causal queries are the last positions', () => {
  const attend = (queries) =>
    attention(zeros([queries, 4]), zeros([3, 4]), tensor([[3], [9], [24]]), { causal: true })
      .reshape([-1])
      .toArray();
  assert.deepEqual([1, 2, 3, 4].map(attend), [[12], [6, 12], [3, 6, 12], [0, 3, 6, 12]]);
});

for (const metric of ['cosine', 'euclidean']) {
  it(`${metric} search is right at every magnitude`, () => {
    for (const magnitudes of EXTREMES) {
      for (const count of [1, 19]) {
        const { queries, corpus } = searchCase(magnitudes, count);
        const candidates = tensor([...Array(corpus.shape[0]).keys()], { dtype: 'int32' }).broadcastTo([
          count,
          corpus.shape[0],
        ]);
        for (const [rows, options] of [
          [corpus],
          [corpus, { candidates }],
          [quantize(corpus, 'int8')],
          [corpus.to('float64')],
        ])
          assertRanked(search(queries, rows, { metric, k: 50, ...options }), queries, rows, metric);
      }
    }
  });
}

it('the cosine of float64 rows that float32 cannot hold', () => {
  const corpus = tensor(
    [
      [0, 1e-200],
      [3e200, 4e200],
      [0, 0],
      [-1e-300, 0],
    ],
    { dtype: 'float64' },
  );
  const { indices, scores } = search(tensor([1, 0]), corpus, { metric: 'cosine' });
  assert.deepEqual(
    [indices.toArray(), scores.toArray()],
    [
      [1, 0, 3, 2],
      [Math.fround(0.6), 0, -1, NaN],
    ],
  );
});
