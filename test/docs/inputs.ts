/** What the snippets of each page take as given. A snippet gets new values, since it may change or move them. */
import { existsSync } from 'node:fs';
import { MessageChannel } from 'node:worker_threads';
import { quantize, randn, tensor, zeros, type Tensor } from 'demitensor';
import { loadEmbedder, loadLanguageModel, loadReranker } from 'demitensor/models';
import { sgd, Trainer, type Context } from 'demitensor/nn';
import { fillHubCache } from './hub.js';

const [bert, llama] = await fillHubCache();
const MODELS = {
  embedder: await loadEmbedder(bert),
  reranker: await loadReranker(bert),
  model: await loadLanguageModel(llama),
};

const values = (...shape: number[]) => randn(shape, { seed: shape.length });

function training() {
  const options = {
    params: { w: zeros([1]) },
    loss: (batch: { x: Tensor }, context: Context) => context.param('w').mul(batch.x).mean(),
    optimizer: sgd({ rate: 0.01 }),
    seed: 1,
  };
  return { options, data: { x: values(64, 1) } };
}

/** As much of onnxruntime's as the docs use. */
interface Session {
  run(feeds: object): Promise<Record<string, { data: Uint16Array; dims: readonly number[] }>>;
}

export const INPUTS = {
  'src/models/embed-file-entry.ts': () => ({ embedder: MODELS.embedder }),
  'src/models/embedder.ts': () => ({ embedder: MODELS.embedder }),
  'src/models/language-model.ts': () => ({ model: MODELS.model }),
  'src/models/reranker.ts': () => ({ reranker: MODELS.reranker }),
  'docs/dtypes.md': () => ({ x: values(4) }),
  'docs/mpi.md': training,
  'docs/operations.md': () => ({
    lengths: tensor([3, 128]),
    query: values(2, 1, 128, 8),
    key: values(2, 1, 128, 8),
    value: values(2, 1, 128, 8),
  }),
  'docs/quantization.md': () => {
    const [rows, columns] = [4, 256];
    const weight = values(rows, columns);
    const { codes, scales, outerScales } = quantize(weight, 'nvfp4');
    return {
      ...{ embeddings: values(200, 64), queries: values(2, 64), more: values(3, 64) },
      ...{ x: values(1, columns), weight, bias: values(rows), rows, columns },
      ...{ q: quantize(weight, 'uint8'), fp8: weight.to('float8_e4m3fn'), scaleInv: tensor([[1, 2]]) },
      ...{ packedUint8: codes.bitcast('uint8'), scales, outerScales, bytes: new Uint8Array(rows * 144) },
    };
  },
  'docs/tensors.md': () => {
    const { port1: worker, port2: port } = new MessageChannel();
    port.once('message', () => port.close()).unref();
    return {
      ...{ x: values(2, 3), y: values(2, 3), weight: values(4, 3), bias: values(4), worker, port },
      float16Array: undefined as unknown as Float16Array,
      session: undefined as unknown as Session,
    };
  },
  'docs/training.md': () => {
    const { options, data } = training();
    return { trainer: new Trainer(options), data, path: 'checkpoint.safetensors', existsSync };
  },
  'docs/transforms.md': () => ({ x: values(2, 3), stepNumber: 1, params: { weight: values(4, 3), bias: values(4) } }),
};
