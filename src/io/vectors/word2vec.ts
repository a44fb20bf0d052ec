/** word2vec's binary file: a line of sizes, and then each word, a space and its float32 values. */
import { readBytes } from '../bytes/source.js';
import type { FormatReader } from '../format.js';
import { decodeText } from '../escaped-text.js';
import { readHead } from '../lookalikes.js';
import { fileError } from '../messages.js';
import { Rows } from '../text/rows.js';

const CHUNK_BYTES = 1 << 20;
const MOST_WORD_BYTES = 1 << 16;
const SPACE = 0x20;
const LINE_END = 0x0a;

export const reader: FormatReader = {
  async read(source, context) {
    const invalid = (problem: string): Error => fileError('INVALID_FILE', source.name, problem);
    const sizes = /^(\d+) +([1-9]\d*) *\r?\n/.exec(String.fromCharCode(...(await readHead(source))));
    if (!sizes) throw invalid('does not start with the counts of its words and their values');
    const [count, columns] = [Number(sizes[1]), Number(sizes[2])];
    const rows = new Rows(source.name, context, invalid);
    const longest = MOST_WORD_BYTES + 4 * columns;
    let position = sizes[0].length;
    while (rows.count < count) {
      context.signal?.throwIfAborted();
      const bytes = await readBytes(source, position, Math.min(CHUNK_BYTES + longest, source.byteLength - position));
      const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
      let at = 0;
      while (rows.count < count && at < CHUNK_BYTES) {
        // The C tool ends each row with a line end, and gensim has done both.
        const start = bytes[at] === LINE_END ? at + 1 : at;
        const end = bytes.indexOf(SPACE, start);
        if (end < 0 || end + 1 + 4 * columns > bytes.length)
          throw invalid(`has ${rows.count} whole rows, but its first line states ${count}; it may have been cut short`);
        // The C tool cuts long words, even inside a character.
        rows.addId(decodeText(bytes.subarray(start, end)));
        for (at = end + 1; at <= end + 4 * columns; at += 4) rows.addValue(view.getFloat32(at, true));
        rows.endRow([columns]);
      }
      position += at;
      context.onProgress?.(at, source.byteLength);
      await rows.flush();
    }
    if (source.byteLength - position > 1) throw invalid(`goes on after the ${count} rows that its first line states`);
    return rows.finish({ ids: 'id' });
  },
};
