/** Embeddings of WordNet's definitions, and of its example sentences as queries. They are made once, and kept in .cache. */
import { existsSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { configure, runtimeInfo, type Tensor } from '../dist/index.js';
import { load, save } from '../dist/io/index.js';
import { loadEmbedder } from '../dist/models/index.js';
import { MINILM } from '../examples/support/model.js';
import { nouns } from '../examples/support/wordnet.js';
import { ROOT } from '../scripts/setup.js';

/** Float32 rows of length 1. */
export type Vectors = Record<'corpus' | 'queries', Tensor>;

export const EMBEDDERS = {
  MiniLM: { source: MINILM, prefixes: {} },
  e5: { source: 'intfloat/e5-small-v2', prefixes: { query: 'query: ', document: 'passage: ' } },
};
const [ROWS, QUERIES] = [20_000, 1000];

async function embedded({ source, prefixes }: (typeof EMBEDDERS)[keyof typeof EMBEDDERS]): Promise<Vectors> {
  const entries = nouns(ROWS).map(({ text }) => text.split('"'));
  const examples = entries.flatMap(([, example]) => example ?? []);
  const queries = Array.from({ length: QUERIES }, (_, at) => examples[Math.floor((at * examples.length) / QUERIES)]);
  const definitions = entries.map(([definition]) => definition.replace(/[\s;:]+$/, ''));
  const { embed } = await loadEmbedder(source, { prefixes, normalize: true });
  return { corpus: await embed(definitions, { kind: 'document' }), queries: await embed(queries, { kind: 'query' }) };
}

export async function realVectors(model: keyof typeof EMBEDDERS): Promise<Vectors> {
  const path = join(ROOT, '.cache', 'vectors', `${model}.safetensors`);
  if (!existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true });
    // The benchmark's own process otherwise keeps to one thread.
    const { threads } = runtimeInfo();
    configure({ threads: 2 });
    await save(path, await embedded(EMBEDDERS[model]).finally(() => configure({ threads })));
  }
  return Object.fromEntries((await load(path)).tensors) as Vectors;
}
