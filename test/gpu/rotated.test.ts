import assert from 'node:assert/strict';
import { it } from 'node:test';
import { arange, quantize, search, tensor } from '../../src/index.js';
import { assertClose } from '../graph/support.js';
import { awkward, bytesOf, everything, METRICS, vectors } from '../quantized/support/rotation.js';
import { onGpu, run, SEED } from './support.js';

onGpu('rotated codes', (gpu) => {
  for (const [dtype, columns] of [
    ['rq1', 37],
    ['rq2', 64],
    ['rq4', 100],
  ] as const) {
    it(`${dtype} has the CPU's bytes and values, and finds the same rows`, async () => {
      const [x, metric] = [awkward(40, columns), METRICS[(SEED + columns) % 3]];
      const actual = await run(gpu, (rows) => everything(rows, dtype), x);
      assert.deepEqual(actual.map(bytesOf), everything(x, dtype).map(bytesOf));
      await assert.rejects(
        run(gpu, (rows) => everything(rows, dtype), x.div(0)),
        { code: 'INVALID_ARGUMENT' },
      );
      const find = (queries, corpus, mask) => {
        const { indices, scores } = search(queries, corpus, { metric, mask });
        return [indices, scores, search(queries, corpus, { metric, k: 3, candidates: indices }).scores];
      };
      const operands = [vectors(3, columns, 2), quantize(vectors(90, columns), dtype), arange(90).gt(20)] as const;
      const [own, expected] = [await run(gpu, find, ...operands), find(...operands)];
      own.forEach((each, at) => assertClose(each, expected[at], at === 0 ? 0 : 1e-5, metric));
    });
  }

  it('gives the cosines of rows of subnormal values', async () => {
    const corpus = quantize(vectors(4, 16).mul(tensor([[1], [1e-38], [1e-42], [-1e-42]])), 'rq1');
    const cosines = (queries, rows) => search(queries, rows, { metric: 'cosine', k: 4 }).scores;
    const queries = vectors(2, 16, 2);
    assertClose(await run(gpu, cosines, queries, corpus), cosines(queries, corpus), 1e-5, 'cosine');
  });
});
