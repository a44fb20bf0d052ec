/** Embeds passages into an index of 4-bit codes, and measures what that costs a search. */
import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { search } from 'demitensor';
import { loadEmbedder, type EmbedderOptions } from 'demitensor/models';
import { VectorIndex } from 'demitensor/search';
import { DEFAULT_FOLDER, MINILM, type Passage } from './support/model.js';
import { nouns } from './support/wordnet.js';

const { values: options } = parseArgs({
  options: {
    passages: { type: 'string' },
    count: { type: 'string', default: '5000' },
    model: { type: 'string', default: MINILM },
    precision: { type: 'string', default: 'bfloat16' },
    index: { type: 'string', default: DEFAULT_FOLDER },
  },
});
const passages = options.passages
  ? readFileSync(options.passages, 'utf8')
      .split(/\r?\n/)
      .filter((line) => line.trim() !== '')
  : nouns(Number(options.count)).map(({ text }) => text);
if (passages.length === 0) throw new Error('There are no passages');
const model = existsSync(options.model) ? resolve(options.model) : options.model;
const { embed, dimensions } = await loadEmbedder(model, { dtype: options.precision as EmbedderOptions['dtype'] });

const embeddings = await embed(passages, { kind: 'document' });
const index = await VectorIndex.open<Passage>(options.index, { dimensions, dtype: 'rq4', model });
await index.delete([...index.ids()]);
await index.upsert([...passages.keys()], embeddings, { data: passages.map((text) => ({ text })) });

// The first halves of up to 100 passages stand in for queries.
const sample = passages.filter((_, at) => at % Math.ceil(passages.length / 100) === 0);
const halves = sample.map((text) => text.slice(0, text.length / 2));
const queries = await embed(halves, { kind: 'query' });
const exact = search(queries, embeddings, { k: 10, metric: 'cosine' }).indices.toArray() as number[][];
const found = (await index.searchMany(queries)).flatMap((hits, at) =>
  hits.filter(({ id }) => exact[at].includes(Number(id))),
);
console.log(`Indexed ${index.size} passages. recall@10: ${(found.length / exact.flat().length).toFixed(3)}`);
await index.close();
