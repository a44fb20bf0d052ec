/** The server's Worker. It embeds queries, and searches vectors that lie in shared memory. */
import { on } from 'node:events';
import { parentPort, workerData } from 'node:worker_threads';
import { type BackendName, configure, fromPlain, type PlainQuantizedTensor, type PlainTensor } from 'demitensor';
import { nearest } from './index-folder.js';
import { loadModel } from './model.js';

export type Setup = {
  bits: PlainQuantizedTensor;
  bytes: PlainQuantizedTensor;
  model: string;
  precision: string;
  backend: BackendName;
};
export type Answer = { indices: PlainTensor; scores: PlainTensor };

const { bits, bytes, model, precision, backend }: Setup = workerData;
// A Worker runs Wasm unless it asks for native code, which is safe here: the server never terminates it while it starts.
configure({ backend });
const vectors = { bits: fromPlain(bits), bytes: fromPlain(bytes) };
const queries = on(parentPort!, 'message');
const { embed } = await loadModel(model, precision);

for await (const [query] of queries) {
  const { indices, scores } = nearest(await embed([query], { kind: 'query' }), vectors, 10);
  parentPort!.postMessage({ indices: indices.asPlain(), scores: scores.asPlain() } satisfies Answer);
}
