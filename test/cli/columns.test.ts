/** `convert` between the formats of rows. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { folderWith } from '../io/files.js';
import { reportOf, succeeds } from './command.js';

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

it('says which columns the output has no room for, unless they are dropped', async () => {
  const folder = folderWith({ 'a.jsonl': LINES, 'w.jsonl': LINES.replaceAll('embedding', 'w') });
  const notesOf = async (line: string) => (await reportOf(folder, `convert ${line}`)).notes.join();
  assert.match(await notesOf('a.jsonl b.npz'), /columns \["text", "year", "score"\] were left out, since npz has no/);
  assert.match(await notesOf('w.jsonl b.csv'), /columns \["score"\] were left out, since a reader/);
  assert.match(textIn(folder, 'b.csv'), /^id,w_0,w_1,text,year\n/);
  assert.equal(await notesOf('a.jsonl c.csv --drop-columns'), '');
  assert.equal(textIn(folder, 'c.csv'), 'id,embedding_0,embedding_1\na,1.0,2.5\nb,-3.0,4.0\n');
});

it("declares the columns of pgvector's table", async () => {
  const folder = folderWith({ 'a.jsonl': LINES });
  const { notes } = await reportOf(folder, 'convert a.jsonl b.pgvector --to f16');
  const columns = '"id" text, "embedding" halfvec(2), "text" text, "year" bigint, "score" double precision';
  assert.deepEqual(notes, [`COPY needs the columns (${columns})`]);
  await succeeds(folder, 'convert a.jsonl c.pgvector --to binary --drop-columns');
  assert.equal(textIn(folder, 'c.pgvector'), 'a\t11\nb\t01\n');
});
