/** The model's graph ends at each token's vector, so the mean over them is not timed. In Chromium, onnxruntime-web stands in. */
import { env, InferenceSession, Tensor } from 'onnxruntime-node';
import { tensor } from '../../dist/index.js';
import { serveEmbeddings } from './embedding.js';
import { modelFile } from './hub.js';
import { pinned } from './serve.js';

await serveEmbeddings(async ({ ids, precision, threads }) => {
  const inBrowser = 'location' in globalThis;
  if (inBrowser) Object.assign(env.wasm, { numThreads: threads, wasmPaths: '/node_modules/onnxruntime-web/dist/' });
  const file = await modelFile('Xenova/all-MiniLM-L6-v2', `onnx/model${precision === 'int8' ? '_quantized' : ''}.onnx`);
  const session = await InferenceSession.create(file, {
    intraOpNumThreads: threads,
    graphOptimizationLevel: 'all',
  });
  const input = (valueOf: (id: number) => number): Tensor =>
    new Tensor('int64', ids.flat().map(valueOf), [ids.length, ids[0].length]);
  const feeds = { input_ids: input((id) => id), attention_mask: input(() => 1), token_type_ids: input(() => 0) };
  let result: Tensor;
  return {
    version: pinned(inBrowser ? 'onnxruntime-web' : 'onnxruntime-node'),
    run: async () => (result = (await session.run(feeds)).last_hidden_state),
    vectors: () =>
      tensor(result.data as Float32Array, { shape: result.dims })
        .mean({ axis: 1 })
        .toArray(),
  };
});
