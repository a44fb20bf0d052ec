/** `convert` between the formats of rows. */
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { zeros } from '../../src/index.js';
import { save } from '../../src/io/index.js';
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

const ANSWER = {
  object: 'list',
  data: [
    { object: 'embedding', index: 0, embedding: [1, 2.5] },
    { object: 'embedding', index: 1, embedding: [-3, 4] },
  ],
  model: 'm',
  usage: { prompt_tokens: 8 },
};

it('carries what JSON has around its rows into every format that has metadata', async () => {
  const nested = { ok: true, count: '2', result: { ...ANSWER, next: null }, warnings: ['w'] };
  const folder = folderWith({ 'a.json': JSON.stringify(ANSWER), 'n.json': JSON.stringify(nested) });
  for (const [name, whole] of Object.entries({ a: ANSWER, n: nested })) {
    assert.deepEqual((await reportOf(folder, `convert ${name}.json ${name}2.json`)).notes, []);
    assert.deepEqual(JSON.parse(textIn(folder, `${name}2.json`)), whole);
  }
  const metadata = { object: 'list', model: 'm', usage: '{"prompt_tokens":8}' };
  for (const name of ['b.parquet', 'b.arrow', 'b.safetensors', 'b.gguf']) {
    await succeeds(folder, `convert a.json ${name}`);
    assert.deepEqual((await reportOf(folder, `inspect ${name}`)).metadata, metadata);
  }
  await succeeds(folder, 'convert b.parquet c.json');
  assert.deepEqual(JSON.parse(textIn(folder, 'c.json')), { ...ANSWER, ...metadata });
  await succeeds(folder, 'convert b.safetensors d.json');
  assert.equal(textIn(folder, 'd.json'), '[\n[1.0,2.5],\n[-3.0,4.0]\n]\n');
});

it('writes rows as objects where bare ones beside metadata would be misread', async () => {
  const scores = { data: [{ score: 1.5 }, { score: 2.5 }], model: 'm' };
  const vectors = { data: [{ embedding: [1, 2] }], model: 'm' };
  const folder = folderWith({ 'a.json': JSON.stringify(scores), 'b.json': JSON.stringify(vectors) });
  await succeeds(folder, 'convert a.json a2.json --field score');
  assert.deepEqual(JSON.parse(textIn(folder, 'a2.json')), scores);
  await succeeds(folder, 'convert a.json a3.json --field score --drop-metadata');
  assert.deepEqual(JSON.parse(textIn(folder, 'a3.json')), [1.5, 2.5]);
  await succeeds(folder, 'convert b.json b2.json --base64');
  await succeeds(folder, 'convert b2.json b3.json');
  assert.deepEqual(JSON.parse(textIn(folder, 'b3.json')), { data: [[1, 2]], model: 'm' });
});

it("renames metadata that Parquet's and Arrow's other readers would take for their own", async () => {
  const text = JSON.stringify({ data: [[1, 2]], r: 16, _r: 'mine', geo: 'EU', 'writer.name': 'me' });
  const folder = folderWith({ 'a.json': text });
  for (const name of ['b.parquet', 'b.arrow']) {
    assert.match((await reportOf(folder, `convert a.json ${name}`)).notes.join(), /\["r", "geo", "writer.name"\]/);
    const { metadata } = await reportOf(folder, `inspect ${name}`);
    assert.deepEqual(metadata, { _r_2: '16', _r: 'mine', _geo: 'EU', '_writer.name': 'me' });
  }
});

it('says that a model without its metadata cannot run', async () => {
  const folder = folderWith();
  await save(join(folder, 'a.gguf'), { w: zeros([1, 32]) }, { metadata: { 'general.architecture': 'llama' } });
  assert.deepEqual((await reportOf(folder, 'convert a.gguf b.gguf')).notes, []);
  assert.match((await reportOf(folder, 'convert a.gguf c.gguf --drop-metadata')).notes.join(), /cannot run/);
});

it('fails for such metadata where it would for columns', async () => {
  const long = { data: ANSWER.data, log: ['x'.repeat(1 << 22)] };
  const folder = folderWith({ 'a.json': JSON.stringify(ANSWER), 'long.json': JSON.stringify(long) });
  await succeeds(folder, 'convert a.json a.parquet');
  for (const line of ['a.json b.jsonl', 'a.json b.csv', 'a.parquet b.tsv']) {
    await fails(
      folder,
      `convert ${line}`,
      /no room for metadata, here \["object", "model", "usage"\].*--drop-metadata/,
    );
    await succeeds(folder, `convert ${line} --drop-metadata`);
  }
  await succeeds(folder, 'convert a.json b.json --drop-metadata');
  assert.deepEqual(JSON.parse(textIn(folder, 'b.json')), ANSWER.data);
  assert.match((await reportOf(folder, 'convert a.json b.npy')).notes.join(), /the metadata was left out/);
  await fails(folder, 'convert long.json c.json', /\["log"\], since they are lists too long.*--drop-columns/);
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
