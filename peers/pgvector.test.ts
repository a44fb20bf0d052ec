/** The format `pgvector`, loaded into a real PostgreSQL. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { fromBytes, quantize, randn } from '../src/index.js';
import { succeeds } from '../test/cli/command.js';
import { saved } from '../test/io/tensors.js';
import { temporaryFolder } from '../test/package/support.js';
import { seeded } from '../test/support/random.js';
import { startPostgres } from './support/postgres.js';

const sql = await startPostgres();
const numbered = (count: number) => Array.from({ length: count }, (_, row) => row);

async function copy(table: string, columns: string, x, options = {}) {
  sql(`CREATE TABLE ${table} (${columns})`);
  sql(`COPY ${table} FROM STDIN`, await saved(x, { format: 'pgvector', ids: numbered(x.shape[0]), ...options }));
}

/** In binary, a vector is four bytes of header and then its values, big-endian. */
const storedBytes = (table: string, type: string) =>
  Buffer.from(
    sql(`SELECT encode(substr(${type}_send(v), 5), 'hex') FROM ${table} ORDER BY id`).replaceAll('\n', ''),
    'hex',
  );

it('vector gets every bit of float32', async () => {
  const random = seeded(3);
  const finite = Uint32Array.from({ length: 20_000 }, random.uint32).map((bits) =>
    (bits >>> 23) % 256 === 255 ? bits & 0x807fffff : bits,
  );
  finite.set([0x80000000, 1, 0x7f7fffff]);
  await copy('singles', 'id int, v vector(100)', fromBytes(finite, { dtype: 'float32', shape: [200, 100] }));
  assert.ok(storedBytes('singles', 'vector').swap32().equals(new Uint8Array(finite.buffer)));
});

it('halfvec gets every finite half', async () => {
  const finite = Uint16Array.from(numbered(1 << 16).filter((bits) => (bits & 0x7c00) !== 0x7c00));
  await copy('halves', 'id int, v halfvec(1024)', fromBytes(finite, { dtype: 'float16', shape: [62, 1024] }));
  assert.ok(storedBytes('halves', 'halfvec').swap16().equals(new Uint8Array(finite.buffer)));
});

it('bit gets what binary_quantize gives, from either bit order', async () => {
  const x = randn([50, 77], { seed: 1 }).to('int8').to('float32');
  await copy('floats', 'id int, v vector(77)', x);
  for (const bitOrder of ['little', 'big'] as const) {
    await copy(bitOrder, 'id int, bits bit(77)', quantize(x, 'binary', { bitOrder }));
    assert.equal(sql(`SELECT count(*) FROM floats JOIN ${bitOrder} USING (id) WHERE bits = binary_quantize(v)`), '50');
  }
});

it('text stays text', async () => {
  const texts = ['\\.', '\n\\.\n', '\\N', '', 'a\tb\r\n', "'); DROP TABLE texts; --", '\\x41\\101', '\b\f\v😀', '\\'];
  const columns = { text: texts, data: texts.map((text) => ({ [text]: [text] })), n: numbered(texts.length) };
  await copy('texts', 'id text, v vector(1), text text, data jsonb, n int', randn([texts.length, 1], { seed: 1 }), {
    ids: texts,
    columns,
  });
  const found = sql(
    'SELECT json_build_array(json_agg(id), json_agg(text), json_agg(data)) FROM (TABLE texts ORDER BY n) t',
  );
  assert.deepEqual(JSON.parse(found), [texts, texts, columns.data]);
});

it("the table that convert declares takes pyarrow's columns", async () => {
  const [folder, input] = [temporaryFolder(), new URL('../test/io/fixtures/tables/documents.parquet', import.meta.url)];
  const report = await succeeds(folder, [
    'convert',
    fileURLToPath(input),
    'items.pgvector',
    '--to',
    'f16',
    '--drop-metadata',
  ]);
  sql(`CREATE TABLE items ${/COPY needs the columns (.*)/.exec(report)![1]}`);
  sql('COPY items FROM STDIN', readFileSync(join(folder, 'items.pgvector')));
  assert.deepEqual(JSON.parse(sql(`SELECT to_json(items) FROM items ORDER BY embedding <-> '[1,2]' LIMIT 1`)), {
    id: 7,
    embedding: '[1,2.5]',
    text: 'a cat',
    lang: 'en',
    tags: ['a', null],
    source: { page: 1, seen: '1969-12-31' },
    at: '2023-11-14T22:13:20.123457+00:00',
    price: '-0.05',
    counts: { a: 1 },
    hash: '\\x00ff',
    opens: '09:00:00',
  });
  assert.equal(sql('SELECT id FROM items WHERE text IS NULL'), '9007199254740993');
});

it('takes times of day and durations', async () => {
  const [folder, input] = [temporaryFolder(), new URL('../test/io/fixtures/tables/times.parquet', import.meta.url)];
  const report = await succeeds(folder, ['convert', fileURLToPath(input), 'times.pgvector']);
  sql(`CREATE TABLE times ${/COPY needs the columns (.*)/.exec(report)![1]}`);
  // The second row's duration is longer than PostgreSQL's can be.
  sql('COPY times FROM STDIN', Buffer.from(readFileSync(join(folder, 'times.pgvector'), 'utf8').split('\n')[0]));
  assert.equal(sql("SELECT count(*) FROM times WHERE opens = time '9:00' AND took = interval '-1.5 seconds'"), '1');
});
