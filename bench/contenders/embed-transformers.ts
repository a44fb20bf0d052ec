/** transformers.js pads a call's texts to the longest, so it gets them sorted, in batches of the size that suits it best. */
import { pipeline } from '@huggingface/transformers';
import { serveEmbeddings } from './embedding.js';
import { onnxFolder } from './hub.js';
import { pinned, timed } from './serve.js';

const BATCH_SIZES = [2, 8, 32];
const TRIAL_TEXTS = 256;

await serveEmbeddings(async ({ texts, precision, threads }) => {
  const extract = await pipeline('feature-extraction', await onnxFolder(), {
    dtype: precision === 'int8' ? 'q8' : 'fp32',
    session_options: { intraOpNumThreads: threads },
  });

  async function embed(some: readonly string[], size: number): Promise<Float32Array[]> {
    const order = [...some.keys()].sort((left, right) => some[left].length - some[right].length);
    const rows: Float32Array[] = [];
    for (let first = 0; first < order.length; first += size) {
      const batch = order.slice(first, first + size);
      const { data, dims } = await extract(
        batch.map((at) => some[at]),
        { pooling: 'mean', normalize: true },
      );
      batch.forEach((at, row) => (rows[at] = data.subarray(row * dims[1], (row + 1) * dims[1])));
    }
    return rows;
  }

  const trials: number[] = [];
  for (const size of texts.length > TRIAL_TEXTS ? BATCH_SIZES : [])
    trials.push(await timed({ run: () => embed(texts.slice(0, TRIAL_TEXTS), size) }));
  const size = BATCH_SIZES[trials.indexOf(Math.min(...trials))] ?? 1;
  let result: Float32Array[];
  return {
    version: pinned('@huggingface/transformers'),
    run: async () => (result = await embed(texts, size)),
    vectors: () => result.map((row) => [...row]),
  };
});
