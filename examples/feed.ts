/** Writes an index as a feed for Vespa, with a document for each passage. */
import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { parseArgs } from 'node:util';
import { quantize } from 'demitensor';
import { VectorIndex } from 'demitensor/search';
import { toJson } from 'demitensor/vespa';
import { DEFAULT_FOLDER, type Passage } from './support/model.js';

const { values: options } = parseArgs({ options: { index: { type: 'string', default: DEFAULT_FOLDER } } });
const index = await VectorIndex.open<Passage>(options.index, { readOnly: true });
const width = index.dimensions;

async function* operations(): AsyncGenerator<string> {
  for (const id of index.ids()) {
    const { data, vector } = (await index.get(id))!;
    const fields = {
      text: data.text,
      bits: toJson(quantize(vector, 'binary'), { type: `tensor<int8>(x[${width / 8}])`, format: 'hex' }),
      // A cosine does not depend on a row's scale, so its codes are enough.
      bytes: toJson(quantize(vector, 'int8').codes, { type: `tensor<int8>(x[${width}])`, format: 'hex' }),
    };
    yield `${JSON.stringify({ put: `id:examples:doc::${id}`, fields })}\n`;
  }
}

const path = join(options.index, 'feed.jsonl');
await pipeline(operations, createWriteStream(path));
console.log(`Wrote ${index.size} documents to ${path}`);
