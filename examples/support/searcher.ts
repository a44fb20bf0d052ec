/** The server's Worker. It embeds queries, and searches vectors that lie in shared memory. */
import { parentPort, workerData } from 'node:worker_threads';
import { fromPlain, type PlainQuantizedTensor, type PlainTensor } from 'demitensor';
import { nearest } from './index-folder.js';
import { loadModel } from './model.js';

export type Setup = { bits: PlainQuantizedTensor; bytes: PlainQuantizedTensor; model: string; precision: string };
export type Answer = { indices: PlainTensor; scores: PlainTensor };

const { bits, bytes, model, precision }: Setup = workerData;
const vectors = { bits: fromPlain(bits), bytes: fromPlain(bytes) };
const { embed } = await loadModel(model, precision);

parentPort?.on('message', (query: string) => {
  const { indices, scores } = nearest(embed([query]), vectors, 10);
  parentPort?.postMessage({ indices: indices.asPlain(), scores: scores.asPlain() } satisfies Answer);
});
