/** `embedFile`, and the commands `embed` and `generate`. */
import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { gzipSync } from 'node:zlib';
import { load } from '../../src/io/index.js';
import { embedFile, loadEmbedder, loadLanguageModel } from '../../src/models/index.js';
import { fails, finished, reportOf, start, succeeds } from '../cli/command.js';
import { assertClose } from '../graph/support.js';
import { temporaryFolder } from '../package/support.js';
import { WIDTH, writeBert, writeLlama } from './tiny.js';

const folder = temporaryFolder();
const embedder = await loadEmbedder(await writeBert(join(folder, 'bert')));
await writeLlama(join(folder, 'llama'));
const TEXTS = ['a cat, or "two"', 'b; c'];
const expected = await embedder.embed(TEXTS);

async function embedded(name: string, contents: string, options = {}) {
  await embedFile(embedder, new File([contents], name), join(folder, 'out.safetensors'), { ...options, force: true });
  const { tensors, ids } = await load(join(folder, 'out.safetensors'));
  return { vectors: tensors.get('embedding')!.to('float32'), ids };
}

it('embedFile replaces nothing unasked, and never its input', async () => {
  const [texts, other] = ['texts.jsonl', 'other.dat'].map((name) => join(folder, name));
  for (const path of [texts, other]) writeFileSync(path, '{"text": "a"}');
  await assert.rejects(embedFile(embedder, texts, texts, { force: true }), { message: /is the input/ });
  await assert.rejects(embedFile(embedder, texts, other, { outFormat: 'npy' }), { message: /force: true replaces it/ });
  assert.equal(readFileSync(other, 'utf8') + readFileSync(texts, 'utf8'), '{"text": "a"}'.repeat(2));
  await embedFile(embedder, texts, other, { outFormat: 'npz', compress: true, force: true });
  assert.deepEqual((await load(other)).tensors.get('embedding')!.shape, [1, WIDTH]);
});

it('embeds gzipped records into Parquet', async () => {
  writeFileSync(
    join(folder, 'passages.jsonl.gz'),
    gzipSync(TEXTS.map((text, id) => JSON.stringify({ id, text })).join('\n')),
  );
  await succeeds(folder, 'embed bert passages.jsonl.gz vectors.parquet');
  const { tensors, ids } = await load(join(folder, 'vectors.parquet'));
  assert.deepEqual(ids, [0, 1]);
  assertClose(tensors.get('embedding')!.to('float32'), expected, 1e-6);
});

const [FIRST, SECOND] = TEXTS.map((text) => JSON.stringify(text));
const QUOTED = '"a cat, or ""two"""';
for (const [name, contents, ids, options] of [
  ['lines.txt', `\ufeff${TEXTS[0]}\r\n\r\n${TEXTS[1]}\r\n \r\n`, undefined],
  [
    'a.jsonl',
    `{"_id": "x", "title": "t", "text": ${FIRST}}\n\n{"_id": 12345678901234567890, "text": ${SECOND}}`,
    ['x', '12345678901234567890'],
  ],
  ['no-extension', `{"Content": ${FIRST}}\n{"content": ${SECOND}}\n`, undefined],
  [
    'nested.jsonl',
    `{"a": {"b": ${FIRST}}, "n": 1}\n{"a": {"b": ${SECOND}}, "n": 2}`,
    [1, 2],
    { field: 'a.b', id: 'n' },
  ],
  ['plain.csv', `id,text\n007,${QUOTED}\ny,b; c\n`, ['007', 'y']],
  ['titled.CSV', `Text;;\r\n;;\r\nLabel; TEXT ;ID\r\n1;${QUOTED};x\r\n;;\r\n2;"b; c";y`, ['x', 'y']],
  ['spaced.csv', `text, id\n${QUOTED}, x\nb; c, y \n`, ['x', 'y']],
  ['commas-in-title.csv', `Passages, second batch\nid,text\nx,${QUOTED}\ny,b; c\n`, ['x', 'y']],
  ['tabs.csv', `sep=\t\ndoc_id\tabstract\nx\t${TEXTS[0]}\ny\tb; c\n`, ['x', 'y']],
  ['one.csv', `text\n${QUOTED}\nb; c\n`, undefined],
  ['bare.tsv', `x\t${TEXTS[0]}\ny\tb; c\n`, ['x', 'y'], { header: false, field: '2', id: '1' }],
] as const) {
  it(`reads ${name}`, async () => {
    const actual = await embedded(name, contents, options);
    assert.deepEqual(actual.ids, ids);
    assertClose(actual.vectors, expected, 1e-6);
  });
}

for (const [name, contents, message, options] of [
  ['a.csv', 'id,text\nx,a cat, a dog\n', /line 2: has 3 fields.*needs quotes/],
  ['a.csv', 'id,text\nx,"a cat\ny,b\n', /line 2: has a quote that is not closed/],
  ['a.csv', 'id,text\nx,a\n,b\n', /line 3: has no id/],
  ['a.csv', 'x,a cat\ny,text\nz,b\n', /has no header with "text"/],
  ['a.csv', 'x,a cat\ny,a dog\n', /has no header with "text"/],
  ['a.tsv', 'id\ttext\nx\t"a\ny\tb"\n', /line 2: has a quote/],
  ['a.jsonl', '{"id": 1, "text": "a"}\n{"id": 2, "text": null}', /line 2: "text" must be a string/],
  ['a.jsonl', '{"text": "a"}\n{"id": 2, "text": "b"}', /line 2: has "id", but the first/],
  ['a.jsonl', '{"q": "a", "r": "b"}', /name one of \["q", "r"\]/],
  ['a.json', '[\n{"text": "a"}\n]', /line 1: is not a JSON object/],
  ['a.txt', '\n\n', /has no texts/],
  ['a.txt', 'a\n', /field does nothing/, { field: 'text' }],
  ['a.txt', `a\n\n${'b '.repeat(200)}`, /line 3: has more than the 96 tokens/, { truncate: false }],
] as const) {
  it(`refuses ${name} with ${message}`, () => assert.rejects(embedded(name, contents, options), { message }));
}

it('keeps texts and ids in step through a file that it takes in parts', async () => {
  const texts = Array.from({ length: 9000 }, (_, at) => at.toString(36));
  const { vectors, ids } = await embedded(
    'long.csv',
    `id,text\n${texts.map((text, at) => `n${at},"${text}\n"`).join('\n')}`,
  );
  assert.deepEqual(
    ids,
    texts.map((_, at) => `n${at}`),
  );
  const some = [0, 4095, 4096, 8999];
  assertClose(vectors.take(some), await embedder.embed(some.map((at) => texts[at])), 1e-5);
});

it('embed writes any format, and loses neither ids, its input nor an older output', async () => {
  writeFileSync(join(folder, 'in.csv'), `id,text\nx,${QUOTED}\ny,b; c\nz,${'b '.repeat(200)}`);
  assert.match(
    await succeeds(folder, 'embed bert in.csv out.npz'),
    /Wrote 3 vectors of 64 values, with ids.*1 of the texts had over 96/s,
  );
  const { tensors, ids } = await load(join(folder, 'out.npz'));
  assert.deepEqual(ids, ['x', 'y', 'z']);
  assertClose(tensors.get('embedding')!.slice(0, 2).to('float32'), expected, 1e-5);
  await fails(folder, 'embed bert in.csv out.npz', /exists already; --force/);
  await fails(folder, 'embed bert in.csv in.csv --force', /is the input/);
  await fails(folder, 'embed bert in.csv out.npy', /no room for ids.*--drop-ids/);
  const before = readFileSync(join(folder, 'out.npz'));
  await fails(folder, 'embed bert in.csv out.npz --force --no-truncate', /line 4: .*--no-truncate forbids/);
  assert.deepEqual([readFileSync(join(folder, 'out.npz')), existsSync(join(folder, 'out.npy'))], [before, false]);
  assert.deepEqual(await reportOf(folder, 'embed bert in.csv out.npy --drop-ids'), {
    version: 1,
    texts: 3,
    dimensions: WIDTH,
    truncated: 1,
    hasIds: false,
  });
});

it('embed reads and writes pipes, with a prefix', async () => {
  const { child, ended } = start(folder, 'embed bert - - --out-format jsonl --prefix q:');
  child.stdin.end('{"id": 7, "text": "abc"}\n');
  const { id, embedding } = JSON.parse((await ended).stdout);
  assert.equal(id, 7);
  assert.deepEqual(embedding.map(Math.fround), (await embedder.embed('q:abc')).toArray());
});

it('generate prints what the model generates', async () => {
  const model = await loadLanguageModel(join(folder, 'llama'));
  for (const [flags, prompt, options] of [
    ['', 'Hi', {}],
    [
      ' --system Be --temperature 1 --top-k 50 --seed 3',
      [
        { role: 'system', content: 'Be' },
        { role: 'user', content: 'Hi' },
      ],
      { temperature: 1, topK: 50, seed: 3 },
    ],
  ] as const) {
    let text = '';
    for await (const token of model.generate(prompt, { maxTokens: 20, ...options })) text += token.text;
    assert.equal((await start(folder, `generate llama Hi --max-tokens 20${flags}`).ended).stdout, `${text}\n`);
  }
  const { text, tokens } = await reportOf(folder, 'generate llama Hi --max-tokens 5');
  assert.deepEqual([tokens.length, text], [5, model.decode(tokens)]);
  await fails(folder, 'generate llama Hi --temperature 1', /needs a --seed/, 2);
  await fails(folder, 'generate bert Hi', /bert is an encoder/);
});

it('--dtype suggests only what a model can be loaded as', async () => {
  const lists = new Set<string>();
  for (const line of ['generate llama a', 'embed bert in.txt out.npy', 'finetune llama in.jsonl --out adapter']) {
    for (const dtype of ['nothing', 'fp6', 'f64', 'rq4', 'binary']) {
      const { status, stderr } = await finished(folder, `${line} --dtype ${dtype}`);
      assert.equal(status, 2, stderr);
      lists.add(/Use one of ([\w, ]+)\./.exec(stderr)![1]);
    }
  }
  const [list, ...others] = lists;
  assert.deepEqual(others, []);
  assert.match(list, /^float32, float16, bfloat16, .*q4_0/);
  for (const dtype of list.split(', ')) await succeeds(folder, `generate llama a --max-tokens 1 --dtype ${dtype}`);
});
