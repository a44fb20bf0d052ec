/** What a contender in an embedding row can be asked. python/embed_torch.py is its twin. */
import type { Precision } from '../../examples/support/model.js';
import { answer, timed, timesWithin } from './serve.js';

export interface EmbeddingTask {
  readonly model: string;
  /** `[texts, tokens]`, with no padding. */
  readonly ids: number[][];
  readonly precision: Precision;
  readonly backend: string;
  readonly threads: number;
}

interface Embedder {
  readonly version: string;
  run(): unknown;
  /** A vector of any length for each text, from the last run. */
  vectors(): unknown;
}

export async function serveEmbeddings(load: (task: EmbeddingTask) => Promise<Embedder>): Promise<void> {
  let embedder: Embedder;
  await answer({
    async prepare(task: EmbeddingTask) {
      embedder = await load(task);
      return { firstMs: await timed(embedder), version: embedder.version, vectors: embedder.vectors() };
    },
    time: (ms: number) => timesWithin(ms, embedder),
  });
}
