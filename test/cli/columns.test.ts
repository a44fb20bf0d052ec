/** `convert` between the formats of rows. */
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { folderWith } from '../io/files.js';
import { fails, reportOf, succeeds } from './command.js';

const LINES =
  '{"id":"a","embedding":[1.0,2.5],"text":"A cat, \\"x\\"","year":2020,"score":0.5}\n' +
  '{"id":"b","embedding":[-3.0,4.0],"text":"=1","year":null,"score":1.25}\n';
const textIn = (folder: string, name: string) => readFileSync(join(folder, name), 'utf8');

it('carries the other columns through every format that has room', async () => {
  const folder = folderWith({ 'a.jsonl': LINES });
  const names = ['a.jsonl', 'b.parquet', 'c.feather', 'd.csv.gz', 'e.arrows', 'f.tsv', 'g.json', 'h.jsonl'];
  for (const [at, name] of names.slice(1).entries()) await succeeds(folder, `convert ${names[at]} ${name}`);
  assert.equal(textIn(folder, 'h.jsonl'), LINES);
  assert.deepEqual((await reportOf(folder, 'inspect b.parquet')).columns, ['text', 'year', 'score']);
});

it('fails for columns that the output has no room for, unless they are dropped or the vectors are picked out', async () => {
  const folder = folderWith({ 'a.jsonl': LINES, 'w.jsonl': LINES.replaceAll('embedding', 'w') });
  const notesOf = async (line: string) => (await reportOf(folder, `convert ${line}`)).notes.join();
  await succeeds(folder, 'convert a.jsonl a.parquet');
  await fails(
    folder,
    'convert a.parquet b.npz',
    /columns \["text", "year", "score"\], since npz has no.*--drop-columns/,
  );
  await fails(folder, 'convert w.jsonl b.csv --field w', /columns \["score"\], since a reader.*--drop-columns/);
  assert.deepEqual(readdirSync(folder).sort(), ['a.jsonl', 'a.parquet', 'w.jsonl']);
  for (const line of ['a.parquet b.npz --field embedding', 'a.jsonl c.npz'])
    assert.match(await notesOf(line), /columns \["text", "year", "score"\] were left out, since npz has no/);
  assert.equal(await notesOf('a.jsonl c.csv --drop-columns'), '');
  assert.equal(textIn(folder, 'c.csv'), 'id,embedding_0,embedding_1\na,1.0,2.5\nb,-3.0,4.0\n');
});

it('fails for columns that cannot be read, which stop no other command', async () => {
  const many = Object.fromEntries(Array.from({ length: 1001 }, (_, at) => [`k${at}`, 'x']));
  const folder = folderWith({
    'a.feather': readFileSync(new URL('../io/fixtures/tables/times.feather', import.meta.url)),
    'a.jsonl': `${JSON.stringify({ embedding: [1], ...many })}\n`,
    'a.json': JSON.stringify({ embedding: [1], tags: ['x'.repeat(1 << 22)] }),
    'a.csv': `id,emb_0,emb_1,${Object.keys(many).map((key) => `${key}x`)}\na,1.5,2.5,${Object.values(many)}\n`,
  });
  for (const [name, message] of [
    ['a.feather', /columns \["either", "term"\], since their types are not read.*--drop-columns/],
    ['a.jsonl', /columns \["k0", .*\] and others, since there are more than the limit of 1000.*--drop-columns/],
    ['a.json', /columns \["tags"\], since they are lists too long.*--drop-columns/],
    ['a.csv', /columns \["k0x", .*limit of 1000.*--drop-columns/],
  ] as const) {
    await fails(folder, `convert ${name} b.parquet`, message);
    for (const line of [`inspect ${name}`, `compare ${name} ${name}`, `search ${name} ${name}`])
      await succeeds(folder, line);
    await succeeds(folder, `convert ${name} ${name}.parquet --drop-columns`);
  }
});

it("declares the columns of pgvector's table", async () => {
  const folder = folderWith({ 'a.jsonl': LINES });
  const { notes } = await reportOf(folder, 'convert a.jsonl b.pgvector --to f16');
  const columns = '"id" text, "embedding" halfvec(2), "text" text, "year" bigint, "score" double precision';
  assert.deepEqual(notes, [`COPY needs the columns (${columns})`]);
  await succeeds(folder, 'convert a.jsonl c.pgvector --to binary --drop-columns');
  assert.equal(textIn(folder, 'c.pgvector'), 'a\t11\nb\t01\n');
});
