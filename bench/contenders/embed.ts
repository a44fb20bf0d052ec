/** Our side of an embedding row starts from the texts, even where the peers are given their tokens. */
import { configure, runtimeInfo, type Tensor } from '../../dist/index.js';
import { loadEmbedder } from '../../dist/models/index.js';
import { serveEmbeddings } from './embedding.js';
import { modelSource } from './hub.js';

await serveEmbeddings(async ({ model, texts, precision, backend, threads }) => {
  configure({ backend, threads });
  const embedder = await loadEmbedder(modelSource(model), { dtype: precision });
  let result: Tensor;
  return {
    version: `demitensor on ${runtimeInfo().backend}`,
    run: async () => (result = await embedder.embed(texts)),
    vectors: () => result.toArray(),
  };
});
