/** What a contender in an embedding row can be asked. python/embed_torch.py is its twin. */
import { answer, timed, timesWithin } from './serve.js';

export interface EmbeddingTask {
  readonly model: string;
  readonly texts: string[];
  /** Their tokens, for a contender that has no tokenizer. Those get texts of one length. */
  readonly ids: number[][];
  readonly precision: 'float32' | 'bfloat16' | 'int8';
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
