import assert from 'node:assert/strict';
import { it } from 'node:test';
import { measureRecall } from '../../src/convert/index.js';
import { randn, tensor } from '../../src/index.js';

const corpus = randn([40, 8], { seed: 1 });

it('measureRecall counts the true neighbours that a format finds', async () => {
  // bfloat16 makes 257 into 256, and the tie then goes to the first row, which is wrong for the first query alone.
  const rows = tensor([256, 0, 257, 0, 0, 1, 0, 2], { shape: [4, 2] });
  const queries = tensor([1, 0, 0, 3], { shape: [2, 2] });
  const { formats, recommended, inCorpus } = await measureRecall(rows, { queries, k: 1, to: ['bf16', 'f16'] });
  assert.deepEqual(
    formats.map(({ format, byteLength, recall }) => [format, byteLength, recall]),
    [
      ['float32', 32, 1],
      ['bfloat16', 16, 0.5],
      ['float16', 16, 1],
    ],
  );
  assert.deepEqual([recommended.map(({ format }) => format), inCorpus], [['float16', 'float16'], 0]);
});

it('measureRecall names what is wrong with its arguments', async () => {
  for (const [vectors, options, message] of [
    [[[1]], {}, /the corpus must be a Tensor/],
    [corpus, { queries: randn([2, 9], { seed: 2 }) }, /queries must have shape \[rows, 8\]/],
    [corpus, { k: 39 }, /the corpus has 40 rows, too few for recall@39; lower k/],
    [corpus, { to: 'q4_0' }, /q4_0 needs a multiple of 32/],
    [corpus, { to: 'f17' }, /to: 'f17' is invalid/],
    [corpus, { metric: 'hamming' }, /metric must be one of/],
    [corpus, { shortlist: 9 }, /shortlist must be an integer from 10/],
    [corpus.div(0), {}, /Inf or NaN in row 0/],
  ] as const)
    await assert.rejects(measureRecall(vectors as never, options as never), { message });
});

it('measureRecall stops at its signal', async () => {
  const [controller, steps] = [new AbortController(), []];
  const onProgress = (step) => (steps.push(step), controller.abort());
  await assert.rejects(measureRecall(corpus, { signal: controller.signal, onProgress }), { name: 'AbortError' });
  assert.equal(steps.length, 1);
});
