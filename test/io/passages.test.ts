/** The texts that `embed` reads. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { openSource } from '../../src/io/bytes/source.js';
import { readPassages } from '../../src/io/text/passages.js';
import { fileOf } from './tensors.js';

it("keeps a line end inside a table's quotes as it is", async () => {
  const cells = ['a\r\nb', 'a\nb', 'a\rb'];
  // Enough rows to fill the window several times.
  const rows = Array.from({ length: 9000 }, (_, at) => [`${cells[at % 3]}${at}`, cells[(at + 1) % 3]]);
  for (const [name, mark] of Object.entries({ 'a.csv': ',', 'a.tsv': '\t' })) {
    const text = [['id', 'text'], ...rows].map((row) => `"${row.join(`"${mark}"`)}"\r\n`).join('');
    const read: unknown[] = [];
    for await (const part of readPassages(await openSource('embed', fileOf(name, text), {}), {}))
      read.push(...part.map(({ id, text }) => [id, text]));
    assert.deepEqual(read, rows);
  }
});
