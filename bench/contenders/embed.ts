/** Our side of an embedding row is the examples' model. */
import { configure, full, runtimeInfo, tensor, type Tensor } from '../../dist/index.js';
import { loadModel } from '../../examples/support/model.js';
import { serveEmbeddings } from './embedding.js';

await serveEmbeddings(async ({ model, ids, precision, backend, threads }) => {
  configure({ backend, threads });
  const { embedTokens } = await loadModel(model, precision);
  const tokens = {
    ids: tensor(ids, { dtype: 'int32' }),
    lengths: full([ids.length], ids[0].length, { dtype: 'int32' }),
  };
  let result: Tensor;
  return {
    version: `demitensor on ${runtimeInfo().backend}`,
    run: () => (result = embedTokens(tokens)),
    vectors: () => result.toArray(),
  };
});
