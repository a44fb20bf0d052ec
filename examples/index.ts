/** Embeds passages, stores them as bits and bytes, and measures what that costs a search. */
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { quantize, search } from 'demitensor';
import { DEFAULT_FOLDER, nearest, readLines, saveIndex } from './support/index-folder.js';
import { loadModel, MINILM } from './support/model.js';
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
  ? await readLines(options.passages)
  : nouns(Number(options.count)).map(({ text }) => text);
if (passages.length === 0) throw new Error('There are no passages');
const model = existsSync(options.model) ? resolve(options.model) : options.model;
const { embed } = await loadModel(model, options.precision);

const start = performance.now();
const embeddings = await embed(passages, { kind: 'document' });
console.log(`Embedded ${passages.length} passages in ${((performance.now() - start) / 1000).toFixed(1)} s`);

const vectors = { bits: quantize(embeddings, 'binary'), bytes: quantize(embeddings, 'int8') };
await saveIndex(options.index, { ...vectors, passages, model, precision: options.precision });
console.log(
  `float32: ${embeddings.byteLength} bytes, int8: ${vectors.bytes.byteLength}, binary: ${vectors.bits.byteLength}`,
);

// The first halves of up to 100 passages stand in for queries.
const sample = passages.filter((_, at) => at % Math.ceil(passages.length / 100) === 0);
const halves = sample.map((text) => text.slice(0, text.length / 2));
const queries = await embed(halves, { kind: 'query' });
const exact = search(queries, embeddings, { k: 10 }).indices.reshape([sample.length, -1, 1]);
const found = nearest(queries, vectors, 10).indices.reshape([sample.length, 1, -1]);
console.log(`recall@10: ${Number(exact.eq(found).any({ axis: 2 }).mean().item()).toFixed(3)}`);
