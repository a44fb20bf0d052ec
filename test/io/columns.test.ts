/** The other columns in JSON and CSV, and gzip. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import { tensor, zeros } from '../../src/index.js';
import { gunzippedChunks } from '../../src/io/bytes/gzip.js';
import { openSource } from '../../src/io/bytes/source.js';
import { load, open, save } from '../../src/io/index.js';
import { SEED, seeded } from '../support/random.js';
import { folderWith } from './files.js';
import { assertSameTensor, fileOf, hex, loadOne, saved } from './tensors.js';

const x = tensor([1, 2.5, -3, 4]).reshape([2, 2]);
const columnsIn = async (name: string, text: string, options = {}) => (await load(fileOf(name, text), options)).columns;

describe("JSON's other members", () => {
  it('are columns, whichever record first has them, with long integers whole', async () => {
    const lines = [
      '{"id": 1, "embedding": [1]}',
      '{"id": 2, "embedding": [2], "text": "b", "meta": {"n": 12345678901234567891, "x": 1e20}}',
      '{"id": 3, "embedding": [3]}',
      '{"id": 4, "__proto__": 1, "embedding": [4]}',
    ];
    assert.deepEqual(await columnsIn('a.jsonl', lines.join('\n')), {
      text: [null, 'b', null, null],
      meta: [null, { n: 12345678901234567891n, x: 1e20 }, null, null],
      ['__proto__']: [null, null, null, 1],
    });
  });

  it('stay with their rows when those are skipped, filled, put in order or nested', async () => {
    const failed = '{"t": "a", "embedding": null}\n{"t": "b", "embedding": [1]}\n{"t": "c", "embedding": null}';
    assert.deepEqual(await columnsIn('a.jsonl', failed, { missing: 'skip' }), { t: ['b'] });
    assert.deepEqual(await columnsIn('a.jsonl', failed, { missing: 'nan' }), { t: ['a', 'b', 'c'] });
    const shuffled = '{"index": 1, "t": "b", "embedding": [2]}\n{"index": 0, "t": "a", "embedding": [1]}';
    assert.deepEqual(await columnsIn('a.jsonl', shuffled), { index: [0, 1], t: ['a', 'b'] });
    const nested = '{"title": "T", "chunks": [{"text": "a", "embedding": [1]}, {"text": "b", "embedding": [2]}]}\n';
    assert.deepEqual(await columnsIn('a.jsonl', nested), { title: ['T', 'T'], 'chunks.text': ['a', 'b'] });
  });

  it('include the lists that have an item for each record', async () => {
    const chroma = `{"ids": ["a", "b"], "documents": ["A", null], "embeddings": [[1], [2]], "n": [12345678901234567891, 2],
      "metadatas": [null, {"p": 1}], "shape": [2, 1], "included": ["documents", "metadatas"], "index": [0, 1], "odd": ["x"]}`;
    const { columns, metadata } = await load(fileOf('a.json', chroma));
    assert.deepEqual(columns, { documents: ['A', null], n: [12345678901234567891n, 2], metadatas: [null, { p: 1 }] });
    assert.deepEqual(metadata, { shape: '[2,1]', included: '["documents","metadatas"]', odd: '["x"]' });
  });

  it('keep such lists in step with records that are skipped, or that have several rows', async () => {
    const random = seeded(SEED);
    const counts = Array.from({ length: 700 }, (_, at) => (at === 0 ? 1 : random.integer(0, 3)));
    const data = counts.map((count, own) => ({ own, parts: count ? new Array(count).fill({ embedding: [1] }) : null }));
    const text = JSON.stringify({ data, beside: counts.map((_, at) => `${at}`.repeat(50)) });
    const own = counts.flatMap((count, at) => new Array<number>(count).fill(at));
    const columns = await columnsIn('a.json', text, { missing: 'skip' });
    assert.deepEqual([columns!.own, columns!.beside], [own, own.map((at) => `${at}`.repeat(50))]);
  });

  it('include the lists of a lone record and of records by their ids, and what lies beside a nested vector', async () => {
    assert.deepEqual(await columnsIn('a.json', '{"tags": ["x"], "embedding": [1, 2]}'), { tags: [['x']] });
    const keyed = Object.fromEntries([...'abc'].map((id) => [id, { tags: [id], embedding: [1] }]));
    assert.deepEqual(await columnsIn('a.json', JSON.stringify(keyed)), { tags: [['a'], ['b'], ['c']] });
    const nested = '{"embeddings": [{"text": "a", "type": "f32", "values": [1]}]}\n';
    assert.deepEqual(await columnsIn('a.jsonl', nested), { 'embeddings.text': ['a'], 'embeddings.type': ['f32'] });
  });

  it('get a note where they are not carried', async () => {
    const lines = Array.from({ length: 1001 }, (_, row) => `{"embedding": [1], "k${row}": 0}\n`).join('');
    const many = await load(fileOf('a.jsonl', lines));
    assert.deepEqual([many.columns, /limit of 1000/.test(many.notes.join())], [undefined, true]);
  });

  it('are metadata where they belong to no row', async () => {
    const rows = '[{"embedding": [1]}, {"embedding": [2]}]';
    const keyed = '{"a": {"embedding": [1], "tags": ["x"]}, "b": {"embedding": [2]}}';
    for (const [text, expected] of [
      [
        `{"object": "list", "data": ${rows}, "usage": {"tokens": 12345678901234567891}, "next": null, "errors": []}`,
        { object: 'list', usage: '{"tokens":12345678901234567891}', next: 'null', errors: '[]' },
      ],
      [`{"ok": true, "result": {"model": "m", "data": ${rows}}}`, { ok: 'true', 'result.model': 'm' }],
      [`{"result": {"data": ${rows}}, "meta": {"texts": ["a", "b"]}}`, {}],
      [`{"model": "m", "items": ${keyed}}`, { model: 'm' }],
      [keyed, {}],
      ['{"a": [1], "b": [2], "c": [3]}', {}],
    ] as const) {
      const { metadata, notes } = await load(fileOf('a.json', text));
      assert.deepEqual([metadata, notes], [expected, []], text);
    }
  });

  it("include an API's own, a record's other name, and what lies deep under a feed's fields", async () => {
    const answer = '{"data": [{"object": "embedding", "index": 5, "embedding": [1]}]}';
    assert.deepEqual(await columnsIn('a.json', answer), { object: ['embedding'], index: [5] });
    const keyed = '{"a": {"id": 1, "key": "k", "embedding": [1]}, "b": {"id": 2, "key": "l", "embedding": [2]}}';
    assert.deepEqual(await columnsIn('a.json', keyed), { key: ['a', 'b'], key_2: ['k', 'l'] });
    const feed = '{"put": "id:a:b::c", "condition": "b.n==1", "fields": {"part": {"text": "t", "embedding": [1]}}}\n';
    assert.deepEqual(await columnsIn('a.jsonl', feed), { condition: ['b.n==1'], 'fields.part.text': ['t'] });
  });

  it('are written after the vector', async () => {
    const columns = { text: ['a\n', null], n: [2n ** 60n, NaN], bytes: [Uint8Array.of(255), null] };
    assert.equal(
      String(await saved(x, { format: 'jsonl', columns })),
      '{"embedding":[1.0,2.5],"text":"a\\n","n":1152921504606846976,"bytes":"/w=="}\n' +
        '{"embedding":[-3.0,4.0],"text":null,"n":"NaN","bytes":null}\n',
    );
  });
});

describe("a table's other columns", () => {
  it('are numbers only if every cell is one as it would be written', async () => {
    const text = 'id,zip,year,score,ok,emb_0,emb_1\na,007,2020,0.5,True,1,2\nb,12,,-1.0,false,3,4\n';
    assert.deepEqual(await columnsIn('a.csv', text), {
      zip: ['007', '12'],
      year: [2020, null],
      score: [0.5, -1],
      ok: [true, false],
    });
  });

  it("include one with no name, unless that is pandas' row numbers", async () => {
    assert.equal(await columnsIn('a.csv', ',id,emb_0,emb_1\n0,a,1,2\n5,b,3,4\n'), undefined);
    assert.deepEqual(await columnsIn('a.csv', ',id,emb_0,emb_1\n0,a,1,2\nx,b,3,4\n'), { column_1: ['0', 'x'] });
  });

  it('do not take in a value whose name is spelt a little differently', async () => {
    assert.deepEqual((await loadOne(fileOf('a.csv', 'emb_0,emb_1,Emb_2\n0.5,1.5,2.5\n'))).shape, [1, 3]);
  });

  it('keep text from a spreadsheet, and leave numbers to it', async () => {
    const columns = { text: ['=1+1', 'a, "b"'], n: [-1, null] };
    assert.equal(
      String(await saved(x, { format: 'csv', ids: ['a', 'b'], columns })),
      'id,embedding_0,embedding_1,text,n\na,1.0,2.5,\'=1+1,-1\nb,-3.0,4.0,"a, ""b""",\n',
    );
  });

  it('come back as they were, whatever their text', async () => {
    const random = seeded(SEED);
    const PIECES = [
      'a',
      ' ',
      ',',
      ';',
      '\t',
      '\n',
      '\r',
      '\r\n',
      '"',
      "'",
      '=',
      '-',
      '1',
      '.5',
      '[1, 2]',
      '#',
      'é',
      'true',
    ];
    const text = () => Array.from({ length: random.integer(0, 5) }, () => random.pick(PIECES)).join('');
    for (let round = 0; round < 100; round++) {
      const [format, ids] = [random.pick(['csv', 'tsv'] as const), random.pick([undefined, ['a', 'b']])];
      const columns = {
        text: [`w${text()}`, random.pick([text(), text(), null])],
        score: [0.25, random.integer(0, 9)],
      };
      const file = await load(fileOf(`a.${format}`, await saved(x, { format, ids, columns })));
      assertSameTensor(file.tensors.get('embedding'), x);
      assert.deepEqual([file.ids, file.columns], [ids, columns]);
    }
  });

  it('keep the line ends inside their quotes, wherever the file is cut to be read', async () => {
    // The rows' length is odd, so the pieces of a power of two end at every place in a row.
    const row = '1.5,2.5,"a\r\nb\rc\nde"\r\n';
    const { text } = await columnsIn('a.csv', `emb_0,emb_1,text\r\n${row.repeat(40_000)}`);
    assert.deepEqual([row.length % 2, text.length, new Set(text)], [1, 40_000, new Set(['a\r\nb\rc\nde'])]);
  });

  it('tell a null from an empty text, as PostgreSQL does', async () => {
    const text = 'a,b,n,emb_0,emb_1\n"x,"",y" ,"","",1.5,2\n"",,7,3,4\n,z,,5,6\n';
    assert.deepEqual(await columnsIn('a.csv', text.replace(/^(?=.)/gm, 'id,'), { field: 'emb_' }), {
      a: ['x,",y', '', null],
      b: ['', null, 'z'],
      n: [null, 7, null],
    });
  });

  it('are refused where a reader would take them for values or ids', async () => {
    const message = /cannot hold the columns \["(score|user_id)"\].*Parquet/;
    await assert.rejects(saved({ w: x }, { format: 'csv', columns: { t: ['a', 'b'], score: [0.5, 1.5] } }), {
      message,
    });
    await assert.rejects(saved(x, { format: 'csv', columns: { user_id: ['a', 'b'] } }), { message });
  });
});

describe('text that is not Unicode', () => {
  it('is refused in Parquet and Arrow, in a list too', async () => {
    for (const format of ['parquet', 'arrow'] as const)
      for (const text of [
        ['QRSTUV', 'b'],
        [['a'], ['QRSTUV']],
      ]) {
        const bytes = Buffer.from(await saved(x, { format, columns: { text } }));
        for (let at = 0; (at = bytes.indexOf('QRSTUV', at)) >= 0;) bytes[at + 2] = 0xff;
        await assert.rejects(load(bytes), { code: 'INVALID_FILE', message: /not valid for encoding utf-8/ });
      }
  });

  it("keeps its bytes in word2vec's words, and is refused by formats that would replace them", async () => {
    const row = (word: string) => Buffer.concat([hex(`${word} 20`), hex('0000803f 00000040')]);
    const { ids } = await load(Buffer.concat([Buffer.from('2 2\n'), row('61 c3'), row('61 c4')]), {
      format: 'word2vec',
    });
    assert.deepEqual(ids, ['a\udcc3', 'a\udcc4']);
    for (const format of ['csv', 'txt', 'parquet', 'arrow', 'pgvector'] as const)
      await assert.rejects(saved(x, { format, ids }), { message: /Unicode|half a surrogate pair/ }, format);
    for (const format of ['jsonl', 'safetensors', 'npz'] as const)
      assert.deepEqual((await load(await saved({ x }, { format, ids }), { format })).ids, ids, format);
  });
});

it('save checks columns', async () => {
  for (const [format, columns, code, message] of [
    ['npz', { a: [1, 2] }, 'INVALID_ARGUMENT', /npz has no room for columns/],
    ['jsonl', { a: [1] }, 'INVALID_SHAPE', /no tensor has so many rows/],
    ['jsonl', { a: [1, 2], b: [1] }, 'INVALID_SHAPE', /"b" has 1 values, but "a" has 2/],
    ['jsonl', { a: [1, new Date()] }, 'INVALID_ARGUMENT', /row 1 of column "a"/],
    ['jsonl', { a: 'ab' }, 'INVALID_ARGUMENT', /column "a" must be an array/],
  ] as const)
    await assert.rejects(saved(x, { format, columns: columns as never }), { code, message });
});

it('gives no columns after close', async () => {
  const file = await open(fileOf('a.jsonl', '{"t": "a", "embedding": [1]}'));
  await file.close();
  await assert.rejects(file.readColumns(), { code: 'FILE_CLOSED' });
});

describe('gzip', () => {
  const packed = gzipSync('1\t2.5\n-3\t4\n');

  it('is read by its start, in several members too, as the rest of the name promises', async () => {
    const members = Buffer.concat([gzipSync('[1, 2.5]\n'), gzipSync('[-3, 4]\n')]);
    for (const source of [packed, fileOf('a.tsv.gz', packed), members]) assertSameTensor(await loadOne(source), x);
    assert.deepEqual((await loadOne(fileOf('a.jsonl.gz', gzipSync('[1, 2]')))).shape, [1, 2]);
    assert.deepEqual((await loadOne(packed, { dtype: 'uint8', shape: [-1] })).shape, [packed.length]);
  });

  it('is refused if it is cut short or fails its checksum', async () => {
    const changed = Buffer.from(packed);
    changed[changed.length - 6] ^= 1;
    for (const bytes of [packed.subarray(0, -3), packed.subarray(0, 14), changed])
      await assert.rejects(load(bytes), { code: 'INVALID_FILE', message: /damaged or truncated gzip/ });
  });

  it('is refused if it is a bomb', async () => {
    const bomb = Buffer.concat(new Array(1000).fill(gzipSync(Buffer.alloc(1 << 24))));
    await assert.rejects(load(bomb), { code: 'TOO_LARGE', message: /200 times its size/ });
  });

  it('can be left by a slow reader, with no error to end the process', async () => {
    const source = await openSource('test', gzipSync(Buffer.alloc(1 << 22, '1,2\n')), {});
    for (let count = 1; count < 6; count++) {
      const chunks = gunzippedChunks(source, {});
      for (let at = 0; at < count; at++) assert.equal((await setTimeout(5).then(() => chunks.next())).value[0], 0x31);
      await chunks.return(undefined);
    }
    await setTimeout(5);
  });

  it('is written if the name ends so', async () => {
    const folder = folderWith();
    const long = zeros([30_000, 4]);
    await save(join(folder, 'a.csv.gz'), long);
    assert.equal(String(gunzipSync(readFileSync(join(folder, 'a.csv.gz')))), '0.0,0.0,0.0,0.0\n'.repeat(30_000));
    await assert.rejects(save(join(folder, 'a.gz'), { long }), { code: 'UNSUPPORTED_FORMAT' });
  });
});
