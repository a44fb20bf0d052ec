/** Means, spreads and normalisations of rows that plain float32 sums would get wrong. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, full, tensor, valueAndGrad, type Tensor } from '../../src/index.js';
import { batchNorm } from '../../src/nn/index.js';
import { assertClose, uniform } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';
import { checkStatistic, ROW_KINDS, STATISTICS, SUBNORMAL_ROWS } from '../support/moments.js';
import { SEED, seeded } from '../support/random.js';

const kinds = { ...ROW_KINDS, ...SUBNORMAL_ROWS };
const eagerly = (fn, ...args) => fn(...args);
const compiled = (fn, ...args) => compile(fn)(...args);

onEachBackend('moments', () => {
  const random = seeded(SEED);

  for (const name of Object.keys(STATISTICS)) {
    it(`${name} and its gradient are right at every offset and magnitude`, async () => {
      await checkStatistic(name, { random, kinds, length: random.integer(20, 1100), axis: 1 }, eagerly);
      await checkStatistic(name, { random, kinds, length: random.integer(20, 300), axis: 0 }, compiled);
    });
  }

  it('loses no digit of a variance to the mean', () => {
    const small = uniform(random, [768]).mul(16).round().div(16);
    const variance = small.add(1e6).to('float32').variance();
    assertClose(variance.to('float64'), small.variance(), 4 * 2 ** -24);
  });

  it('is right for rows that are summed in blocks', async () => {
    for (const name of ['layerNorm', 'batchNorm', 'std', 'normalize'])
      await checkStatistic(name, { random, kinds, length: 4200, axis: 0 }, compiled);
    for (const kind of ['ordinary', 'near 3e38', 'one value a step apart']) {
      const options = { random, kinds: { [kind]: kinds[kind] }, length: 66_000, axis: 1 };
      await checkStatistic('standardize', options, eagerly);
    }
  });

  it('takes the careful passes in a compiled function that did not need them before', () => {
    const values = new Float32Array(70_000).fill(1);
    const x = tensor(values);
    const inverse = compile(() => x.norm().reshape([1]).pow(-1));
    for (const size of [1, 1, 2 ** 100, 2 ** 100, 1, 2 ** -100]) {
      values.fill(size);
      assertClose(inverse().mul(size * Math.sqrt(values.length)), tensor([1]), 1e-6);
    }
  });

  it('is right at the ends of float64', () => {
    const x = uniform(random, [3, 50])
      .mul(1024)
      .round()
      .add(2 ** 50);
    for (const factor of [2 ** 960, 2 ** -1000]) {
      const scaled = x.mul(factor);
      assertClose(scaled.standardize(), x.sub(2 ** 50).standardize(), 1e-14);
      assertClose(scaled.std({ axis: 1 }).div(factor), x.sub(2 ** 50).std({ axis: 1 }), 1e-14);
      assertClose(scaled.norm({ axis: 1 }).div(factor), x.norm({ axis: 1 }), 1e-14);
      assertClose(scaled.mean().div(factor), x.mean(), 1e-14);
    }
  });

  it('takes the mean of values whose sum overflows', () => {
    const big = 2 ** 127;
    const rows = [
      [big, big, big, big],
      [big, big, -big, -big],
      [1, 2, 3, 6],
      [Infinity, 1, 1, 1],
      [NaN, 1, 1, 1],
    ];
    const means = [big, 0, 3, Infinity, NaN];
    assert.deepEqual(tensor(rows).mean({ axis: 1 }).toArray(), means);
    assert.deepEqual(batchNorm(tensor(rows).transpose()).mean.toArray(), means);
    assert.equal(full([70_000], big, { dtype: 'bfloat16' }).mean().item(), big);
  });

  it("gives a batch's statistics beside a large offset", () => {
    const { mean, variance } = batchNorm(
      tensor([
        [1e7 + 1, 2 ** 62],
        [1e7 + 2, -(2 ** 62)],
        [1e7 + 2, 2 ** 62],
        [1e7 + 1, -(2 ** 62)],
      ]),
    );
    assert.deepEqual(
      [mean.toArray(), variance.toArray()],
      [
        [Math.fround(1e7 + 1.5), 0],
        [0.25, 2 ** 124],
      ],
    );
  });

  it('scales a range that float32 cannot hold', () => {
    assert.deepEqual(
      tensor([-(2 ** 127), 0, 2 ** 126, 2 ** 127])
        .minMaxNormalize()
        .toArray(),
      [0, 0.5, 0.75, 1],
    );
  });

  it("keeps a reciprocal root's gradient where only its slope underflows", () => {
    const [, grad] = valueAndGrad((x: Tensor) => x.rsqrt().mul(2 ** 100))(tensor(2 ** 120));
    assert.equal(grad.item(), -(2 ** -81));
  });
});
