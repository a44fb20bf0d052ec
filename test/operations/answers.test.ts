/** Small cases with known answers: what other libraries get wrong, and the edges that docs/operations.md promises. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { allClose, arange, attention, concat, full, lengthMask, ones, tensor, where, zeros } from '../../src/index.js';
import type { Tensor } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';

const half = { dtype: 'float16' };
const nothing = zeros([0]);

function assertAnswers(cases: [call: () => Tensor, expected: unknown][]) {
  for (const [call, expected] of cases) assert.deepEqual(call().toArray(), expected, String(call));
}

onEachBackend('known answers', () => {
  it('sums in blocks however short the runs of a view are', () => {
    for (const [dtype, epsilon] of Object.entries({ float32: 2 ** -23, float64: 2 ** -52 }))
      for (const run of [2, 13, 100, 1500]) {
        // Equal terms all round the same way, so their errors add up.
        const view = full([Math.floor(2 ** 16 / run), run + 1], 0.1, { dtype }).slice(0, run, { axis: 1 });
        const exact = view.size * (dtype === 'float32' ? Math.fround(0.1) : 0.1);
        const error = Math.abs(Number(view.sum().toArray()) / exact - 1) / epsilon;
        assert.ok(error < 32, `${dtype} in runs of ${run} is off by ${error} epsilons`);
      }
  });

  it('does not stall or overflow inside a sum', () => {
    assertAnswers([
      [() => ones([3000, 2], half).sum({ axis: 0 }), [3000, 3000]],
      [() => ones([2, 3000], half).transpose().sum({ axis: 0 }), [3000, 3000]],
      [() => ones([3000, 2], half).cumsum({ axis: 0 }).take(-1), [3000, 3000]],
      [() => ones([4096], { dtype: 'bfloat16' }).sum(), 4096],
      [
        () =>
          ones([])
            .broadcastTo([2 ** 25])
            .sum(),
        2 ** 25,
      ],
      [
        () =>
          ones([9])
            .broadcastTo([2 ** 24 + 2 ** 13, 9])
            .sum({ axis: 0 })
            .take(0),
        2 ** 24 + 2 ** 13,
      ],
      [() => full([100], 60000, half).mean(), 60000],
      [() => full([4], 300, half).norm(), 600],
      [() => tensor([795, -795], half).layerNorm(), [1, -1]],
      [() => tensor([795, -795], half).rmsNorm(), [1, -1]],
      [() => tensor([1e6 + 1, 1e6 + 3]).variance(), 1],
      [() => tensor([2 ** 30 + 1, 2 ** 30 + 3], { dtype: 'int32' }).std(), 1],
      [() => tensor([1e30, 1e30]).softmax(), [0.5, 0.5]],
      [() => tensor([0, -1000]).logSoftmax(), [0, -1000]],
      [
        () =>
          tensor([
            [2 ** -100, 3 * 2 ** -100],
            [2 ** 100, 3 * 2 ** 100],
          ]).standardize(),
        [
          [-1, 1],
          [-1, 1],
        ],
      ],
      [() => zeros([1], half).scatterAdd(new Int32Array(3000), 1), [3000]],
      [() => full([300], 255, { dtype: 'uint8' }).sum(), 76500n],
    ]);
  });

  it('compares integers of either sign exactly', () => {
    const unsigned = tensor([0, 5, 2 ** 32 - 1, 7], { dtype: 'uint32' });
    const signed = tensor([1, 9, -1, 7], { dtype: 'int32' });
    assertAnswers([
      [() => unsigned.lt(signed), [true, true, false, false]],
      [() => unsigned.eq(signed), [false, false, false, true]],
      [() => tensor([2n ** 60n]).lt(2n ** 60n + 1n), [true]],
    ]);
  });

  it('gives the documented results for empty, constant and masked rows', () => {
    assertAnswers([
      [
        () => concat([nothing.sum(), nothing.norm(), nothing.mean(), nothing.std()].map((x) => x.reshape([1]))),
        [0, 0, NaN, NaN],
      ],
      [() => nothing.any(), false],
      [() => nothing.all(), true],
      [() => full([3], 0.1).standardize(), [0, 0, 0]],
      [() => full([3], 0.1).minMaxNormalize(), [0, 0, 0]],
      [() => zeros([2]).normalize(), [0, 0]],
      [() => tensor([-Infinity, 0]).softmax(), [0, 1]],
      [() => tensor([-Infinity, -Infinity]).softmax(), [NaN, NaN]],
      [() => attention(ones([2, 1]), ones([1, 1]), full([1, 1], 7), { mask: tensor([[true], [false]]) }), [[7], [0]]],
      [() => where(tensor([true, false]), 0.5, -1), [0.5, -1]],
    ]);
  });

  it('is right at the ends of float32', () => {
    const [large, apart] = [tensor([2 ** 127, 1.5 * 2 ** 127]), tensor([-(2 ** 127), 0, 2 ** 127])];
    assertAnswers([
      [() => full([2], Infinity).standardize(), [NaN, NaN]],
      [() => full([1], -Infinity).standardize(), [NaN]],
      [() => full([2], Infinity).minMaxNormalize(), [NaN, NaN]],
      [() => full([2], 3e38).standardize(), [0, 0]],
      [() => large.mean(), 1.25 * 2 ** 127],
      [() => large.mean({ dtype: 'float64' }), 1.25 * 2 ** 127],
      [() => large.standardize(), [-1, 1]],
      [() => large.to('float64').standardize(), [-1, 1]],
      [() => apart.minMaxNormalize(), [0, 0.5, 1]],
      [() => apart.to('float64').minMaxNormalize(), [0, 0.5, 1]],
    ]);
  });

  it('promotes three operands alike in any order', () => {
    const operands = ['uint64', 'int8', 'float16'].map((dtype) => full([1], 3, { dtype }));
    for (const order of ['012', '021', '102', '120', '201', '210']) {
      const [a, b, c] = [...order].map((at) => operands[Number(at)]);
      const results = [concat([a, b, c]), a.mulAdd(b, c), a.clamp(b, c)];
      assert.deepEqual(
        results.map((result) => `${result.dtype} ${result.toArray()}`),
        ['float16 3,3,3', 'float16 12', 'float16 3'],
        order,
      );
    }
  });

  it('ranks ties by index and NaN above all, for every k', () => {
    const x = tensor([1, NaN, -0, 1, Infinity, 0, -NaN, -Infinity]);
    for (let k = 0; k <= x.size; k++) {
      assert.deepEqual(x.topk(k).indices.toArray(), [1, 6, 4, 0, 3, 2, 5, 7].slice(0, k));
      assert.deepEqual(x.topk(k, { largest: false }).indices.toArray(), [7, 2, 5, 0, 3, 4, 1, 6].slice(0, k));
    }
  });

  it('makes ranges and length masks', () => {
    assertAnswers([
      [() => arange(0, { start: 1, step: -0.25 }), [1, 0.75, 0.5, 0.25]],
      [() => arange(-1), []],
      [() => arange(256, { start: 253, dtype: 'uint8' }), [253, 254, 255]],
      [() => arange(2 ** 24 + 3, { start: 2 ** 24 + 1, dtype: 'int32' }), [2 ** 24 + 1, 2 ** 24 + 2]],
      [() => lengthMask(tensor([[-1n], [1n], [9n]]), 2), [[[false, false]], [[true, false]], [[true, true]]]],
      [() => lengthMask(tensor([1]), 0), [[]]],
    ]);
  });

  it('tells whether tensors are close', () => {
    const close = (actual: number, expected: number, options = {}) =>
      allClose(tensor([1, actual]), tensor([1, expected]), options);
    const tenth = { rtol: 0.095, atol: 0 };
    assert.deepEqual(
      [close(10, 11, tenth), close(11, 10, tenth), close(0, 1e-9), close(0, 1e-7)],
      [true, false, true, false],
    );
    assert.deepEqual([close(Infinity, Infinity), close(1, Infinity), close(-Infinity, Infinity)], [true, false, false]);
    assert.deepEqual([close(NaN, NaN), close(NaN, NaN, { equalNaN: true })], [false, true]);
    assert.ok(allClose(tensor([2], { dtype: 'float8_e5m2' }), tensor(2n)) && allClose(nothing, nothing));
  });
});
