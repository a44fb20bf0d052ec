/** Small whole numbers make every sum exact, so the results are the CPU's, ties included. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, fromCodes, full, quantize, search, tensor } from '../../src/index.js';
import { assertClose } from '../graph/support.js';
import { matrix } from '../quantized/support/numbers.js';
import { assertRanked, EXTREMES, searchCase } from '../support/extreme-search.js';
import { seeded } from '../support/random.js';
import { BARE, onGpu, run, SEED, some } from './support.js';

const random = seeded(SEED);
const wholes = (rows: number, columns: number, low = -3, high = 3) =>
  tensor(matrix(rows, columns, () => random.integer(low, high)));

const CORPORA = {
  float32: (x) => x,
  'transposed float16': (x) => x.to('float16').transpose().contiguous().transpose(),
  int4: (x) => x.to('int4'),
  'scaled int8': (x) => fromCodes(x.to('int8'), { scales: 0.5 }),
  binary: (x) => quantize(x, 'binary', { bitOrder: 'big' }),
};

onGpu('search', (gpu, limited) => {
  async function check(device, queries, corpus, options) {
    const find = (a, b, rest) => search(a, b, rest);
    const [actual, expected] = [
      await run(device, find, queries, corpus, options),
      compile(find)(queries, corpus, options),
    ];
    assertClose(actual.scores, expected.scores, 1e-6);
    // Equal cosines may differ in their last bits.
    if (options.metric !== 'cosine') assert.deepEqual(actual.indices.toArray(), expected.indices.toArray());
    else assertClose(search(queries, corpus, { ...options, candidates: actual.indices }).scores, expected.scores, 1e-6);
    return actual;
  }

  for (const metric of ['cosine', 'euclidean']) {
    it(`${metric} is right at every magnitude`, async () => {
      for (const [turn, magnitudes] of EXTREMES.entries()) {
        const { queries, corpus } = searchCase(magnitudes, turn % 2 ? 19 : 1);
        const rows = turn < 2 ? corpus : quantize(corpus, 'int8');
        assertRanked(await run(gpu, (a, b) => search(a, b, { metric, k: 50 }), queries, rows), queries, rows, metric);
      }
    });
  }

  it('refuses a query that is not finite, and a sum that int32 cannot hold', async () => {
    await assert.rejects(run(gpu, search, tensor([1, NaN]), tensor([[1, 2]])), { code: 'INVALID_ARGUMENT' });
    const dot = (count) => run(gpu, (x) => x.matmul(x), full([count], 255, { dtype: 'uint8' }));
    assert.equal((await dot(33_025)).item(), 33_025 * 255 * 255);
    await assert.rejects(dot(33_026), { code: 'OVERFLOW' });
  });

  Object.entries(CORPORA).forEach(([name, make], turn) => {
    for (const metric of name === 'binary'
      ? ['hamming', ...some(['dot'], 2)]
      : some(['dot', 'cosine', 'euclidean'], 3, turn)) {
      it(`${name} by ${metric}`, async () => {
        const columns = random.pick([19, 64, 550]);
        for (const count of metric === 'hamming' ? [1, 12] : some([1, 12], 2, turn))
          await check(gpu, wholes(count, columns), make(wholes(333, columns)), {
            k: random.pick([1, 10, 400]),
            metric,
          });
      });
    }
  });

  it('takes a corpus in slabs, with a mask', async () => {
    const mask = wholes(700, 1).reshape([700]).gt(0);
    await check(limited({ ...BARE, mostBytes: 1 << 15 }), wholes(20, 9).reshape([4, 5, 9]), wholes(700, 9), {
      k: 7,
      mask,
    });
  });

  it('rescores candidates, with repeats, gaps and a mask', async () => {
    const [queries, corpus] = [
      wholes(11, 40),
      fromCodes(wholes(30, 40).to('int8'), {
        scales: tensor(Array(30).fill(0.5)),
        zeroPoints: tensor(Array(30).fill(1), { dtype: 'int8' }),
      }),
    ];
    const [candidates, mask] = [wholes(11, 13, -1, 29).to('int32'), wholes(30, 1).reshape([30]).gt(-2)];
    for (const metric of ['dot', 'cosine'])
      await check(limited(BARE), queries, corpus, { k: 12, metric, candidates, mask });
    await assert.rejects(
      check(gpu, queries, corpus, { k: 12, metric: 'dot', candidates: candidates.add(1).mul(2), mask }),
      { code: 'INDEX_OUT_OF_RANGE' },
    );
  });

  it('puts NaN last', async () => {
    const { indices, scores } = await check(
      gpu,
      tensor([1, 1]),
      tensor([
        [NaN, 0],
        [-Infinity, 0],
        [1, 1],
        [2, 0],
      ]),
      {},
    );
    assert.deepEqual(
      [indices.toArray(), scores.toArray()],
      [
        [2, 3, 1, 0],
        [2, 2, -Infinity, NaN],
      ],
    );
  });
});
