/** Small files under the names that the docs use. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { randn } from 'demitensor';
import { save } from 'demitensor/io';

const values = (shape: number[], dtype = 'float32') => randn(shape, { seed: 1 }).to(dtype);
const rows = (count: number) => values([count, 384]).toArray() as number[][];
const model = (dtype: string) => ({ 'embeddings.word_embeddings.weight': values([128, 256], dtype) });

function llama(path: string) {
  const names = ['token_embd.weight', 'blk.0.attn_q.weight', 'output.weight'];
  const tensors = Object.fromEntries(names.map((name) => [name, values([16, 256], 'float16')]));
  return save(path, tensors, { metadata: { 'general.architecture': 'llama', 'llama.block_count': 32 } });
}

const text = (contents: string) => (path: string) => writeFileSync(path, contents);
const documents = (path: string) =>
  writeFileSync(
    path,
    rows(12)
      .map((embedding, at) => `${JSON.stringify({ id: `a${at}`, embedding })}\n`)
      .join(''),
  );
const vectors = (path: string) => save(path, { vectors: values([256, 384]) });
const samples = (path: string) => save(path, { data: values([16, 4]), label: values([16, 4]).argmax({ axis: 1 }) });

const net = text(`
  layer { name: "in" type: "Data" top: "data" top: "label" data_param { batch_size: 8 } }
  layer { name: "out" type: "InnerProduct" bottom: "data" top: "out"
          inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
  layer { name: "loss" type: "SoftmaxWithLoss" bottom: "out" bottom: "label" top: "loss" }
  layer { name: "accuracy" type: "Accuracy" bottom: "out" bottom: "label" top: "accuracy" }`);
const solver = text('base_lr: 0.01 lr_policy: "fixed" max_iter: 3');

const WRITERS: Record<string, (path: string) => unknown> = {
  'model.safetensors': (path) => save(path, model('float32'), { metadata: { format: 'pt' } }),
  'model-bf16.safetensors': (path) => save(path, model('bfloat16')),
  'model.gguf': llama,
  'model-f16.gguf': llama,
  'model.bin': (path) => writeFileSync(path, new Uint8Array(2 * 784 * 10 + 4 * 10 + 8)),
  'weights.bin': (path) => writeFileSync(path, values([4, 384], 'float16').toBytes()),
  'weights.npy': (path) => save(path, { weights: values([384, 10]) }),
  'constant.tbf': (path) => save(path, { constant: values([4, 4]) }),
  'vectors.npy': vectors,
  'embeddings.npy': vectors,
  'vectors.csv.gz': (path) => writeFileSync(path, gzipSync(rows(4).join('\n'))),
  'vectors.parquet': (path) =>
    save(path, values([3, 384]), { ids: ['a', 'b', 'c'], columns: { text: ['A cat', 'A dog', 'A chair'] } }),
  'documents.jsonl': documents,
  'embeddings.jsonl': documents,
  'questions.jsonl': documents,
  'response.json': text('{"data": [{"embedding": [1, 2]}], "model": "m", "usage": {"total_tokens": 2}}'),
  'passages.txt': text('A cat sat on the mat.\nStocks fell today.\n'),
  'calibration.txt': text('A cat sat on the mat, and stocks fell today.\n'.repeat(25)),
  'test.txt': text('A red chair stood by a blue table.\n'.repeat(20)),
  'chats.jsonl': text('{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "A cat"}]}\n'),
  'pairs.jsonl': text('{"query": "cat", "positive": "A cat sat."}\n{"query": "stocks", "positive": "They fell."}\n'),
  'passages.csv': text('sku,description\na1,A red chair\nb2,A blue table\n'),
  'mnist.npz': samples,
  'train.npz': samples,
  'test.npz': samples,
  'net.prototxt': net,
  'lenet.prototxt': net,
  'lenet_train_test.prototxt': net,
  'solver.prototxt': solver,
  'lenet_solver.prototxt': solver,
};

/** Writes those that the code names, unless it makes them itself with `convert`. */
export async function writeFilesFor(code: string, folder: string): Promise<void> {
  const made = [...code.matchAll(/convert \S+ (\S+)/g)].map(([, name]) => name);
  for (const name of new Set(code.match(/[\w.-]+/g))) {
    if (Object.hasOwn(WRITERS, name) && !made.includes(name)) await WRITERS[name](join(folder, name));
  }
}
