/** Writes an index as a feed for Vespa, with a document for each passage. */
import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { parseArgs } from 'node:util';
import { toJson } from 'demitensor/vespa';
import { DEFAULT_FOLDER, loadIndex } from './support/index-folder.js';

const { values: options } = parseArgs({ options: { index: { type: 'string', default: DEFAULT_FOLDER } } });
const { passages, bits, bytes } = await loadIndex(options.index);
const [, width] = bytes.shape;

function* operations(): Generator<string> {
  for (const [row, text] of passages.entries()) {
    const fields = {
      text,
      bits: toJson(bits.slice(row, row + 1), { type: `tensor<int8>(x[${width / 8}])`, format: 'hex' }),
      // A cosine does not depend on a row's scale, so its codes are enough.
      bytes: toJson(bytes.codes.slice(row, row + 1), { type: `tensor<int8>(x[${width}])`, format: 'hex' }),
    };
    yield `${JSON.stringify({ put: `id:examples:doc::${row}`, fields })}\n`;
  }
}

const path = join(options.index, 'feed.jsonl');
await pipeline(operations, createWriteStream(path));
console.log(`Wrote ${passages.length} documents to ${path}`);
