/** Text that could be read in more than one way. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { tensor } from '../../src/index.js';
import { load, type OpenOptions } from '../../src/io/index.js';
import { fileOf, hex, saved } from './tensors.js';

async function read(name: string, text: string | Uint8Array, options?: OpenOptions) {
  const { tensors, ids } = await load(fileOf(name, text), options);
  return [[...tensors.values()][0].toArray(), ids];
}
const lines = (...records: unknown[]) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
const ROWS = [
  [1.5, -2.5, 0.25],
  [3.5, 4.5, 5.5],
];

describe('a table', () => {
  it('keeps every value of rows that are longer than its sample of columns', async () => {
    const rows = [0, 1].map((row) => Array.from({ length: 70_000 }, (_, at) => at + row + 0.5));
    const text = (...ids) => rows.map((row, at) => `${[...ids.slice(at, at + 1), ...row]}\n`).join('');
    assert.deepEqual(await read('a.csv', text()), [rows, undefined]);
    assert.deepEqual(await read('a.csv', text('a', 'b')), [rows, ['a', 'b']]);
  });

  for (const between of [',', ' ', ', ', ';']) {
    it(`keeps every value where a tab follows the id, and "${between}" the values`, async () => {
      const text = ROWS.map((row, at) => `doc${at}\t${row.join(between)}\n`).join('');
      assert.deepEqual(await read('a.tsv', text), [ROWS, ['doc0', 'doc1']]);
    });
  }

  it('has decimal commas, whatever its name, where a stronger mark is between the cells', async () => {
    for (const between of [';', '\t', '|']) {
      const text = ROWS.map((row) => `${row.join(between).replaceAll('.', ',')}\n`).join('');
      assert.deepEqual(await read('a.csv', text), [ROWS, undefined]);
    }
  });

  it('is held to its line of sizes, which tells numeric ids from values', async () => {
    const rows = '41 1.5 -2.5 0.25\n5 3.5 4.5 5.5\n';
    assert.deepEqual(await read('a.emb', `2 3\n${rows}`), [ROWS, ['41', '5']]);
    await assert.rejects(read('a.emb', `3 3\n${rows}`), /has 2 rows, but its first line states 3/);
  });

  it('may have ids of several words between spaces', async () => {
    const text = 'rio 1.5 -2.5 0.25\nsan luis obispo 3.5 4.5 5.5\n';
    assert.deepEqual(await read('a.txt', text), [ROWS, ['rio', 'san luis obispo']]);
  });

  it('refuses a row of empty cells only where passing over it would shift the others', async () => {
    const [first, second] = ROWS.map((row) => `${row.join(',')}\n`);
    const gap = `${first},,\n${second}`;
    await assert.rejects(read('a.csv', gap), /line 2: has only empty cells.*missing/);
    assert.deepEqual(await read('a.csv', gap, { missing: 'nan' }), [[ROWS[0], [NaN, NaN, NaN], ROWS[1]], undefined]);
    assert.deepEqual(await read('a.csv', gap, { missing: 'skip' }), [ROWS, undefined]);
    assert.deepEqual(await read('a.csv', `${first}${second},,\n`), [ROWS, undefined]);
    assert.deepEqual(await read('a.csv', `a,${first},,,\nb,${second}`), [ROWS, ['a', 'b']]);
  });

  it('reads an empty cell as NaN only when told', async () => {
    const text = 'word,0,1,2\np,1.5,-2.5,0.25\nq,,4.5,5.5\n';
    await assert.rejects(read('a.csv', text), /line 3: column "0" is empty.*missing/);
    assert.deepEqual(await read('a.csv', text, { missing: 'nan' }), [
      [ROWS[0], [NaN, 4.5, 5.5]],
      ['p', 'q'],
    ]);
  });

  it('leaves out a column unlike the rest and says so, or refuses', async () => {
    const file = await load(fileOf('a.csv', 'f1,f2,f3,year\n1.5,-2.5,0.25,1999\n3.5,4.5,5.5,2004\n'));
    assert.deepEqual([...file.tensors.values()][0].toArray(), ROWS);
    assert.match(file.notes.join(), /left out: \["year"\]/);
    await assert.rejects(read('a.csv', 'f1,f2,f3,score\n1.5,-2.5,0.25,0.5\n3.5,4.5,5.5,0.75\n'), /"score".*field/);
  });

  it('has its columns put in the order of their numbers', async () => {
    const order = Array.from({ length: 12 }, (_, at) => String(at)).sort();
    const text = `${order.map((at) => `d${at}`)}\n${order.map((at) => `${at}.5`)}\n`;
    assert.deepEqual((await read('a.csv', text))[0], [order.map((_, at) => at + 0.5)]);
  });

  it('names a cut as the cause', async () => {
    await assert.rejects(read('a.csv', '1.5,2.5,3.5\n4.5,5.5,6.5\n7.5,8'), /line 3: .*cut short/);
    await assert.rejects(read('a.csv', 'id,v\na,"[1.5, 2]"\nb,"[3.5,'), /line 3: has a quote that is not closed/);
  });

  it('gives back ids that are numbers, or that a spreadsheet would retype', async () => {
    const x = tensor(ROWS);
    assert.deepEqual(await read('a.txt', await saved(x, { format: 'txt', ids: [12, 7] })), [ROWS, ['12', '7']]);
    for (const ids of [
      ['0042', '2E3'],
      ['1234567890123456789', '2024-01-02'],
    ]) {
      const bytes = await saved(x, { format: 'csv', ids });
      for (const id of ids) assert.ok(bytes.toString().includes(`'${id}`), id);
      assert.deepEqual(await read('a.csv', bytes), [ROWS, ids]);
    }
  });
});

describe('JSON', () => {
  const data = [1, 0].map((index) => ({ index, embedding: ROWS[index] }));

  it("is put in the order of its records' index", async () => {
    assert.deepEqual(await read('a.json', JSON.stringify({ data })), [ROWS, undefined]);
  });

  it('gives every embedding of a batch, and counts the lines that failed', async () => {
    const good = { custom_id: 'r', response: { status_code: 200, body: { data } }, error: null };
    const failed = { custom_id: 's', response: null, error: { code: 'rate_limit' } };
    const expected = [ROWS, ['r:0', 'r:1']];
    assert.deepEqual(await read('a.jsonl', lines(good)), expected);
    for (const text of [lines(failed, good, failed), lines(good, failed, failed)]) {
      await assert.rejects(read('a.jsonl', text), /2 of 4 records are failed or null.*missing/);
      assert.deepEqual(await read('a.jsonl', text, { missing: 'skip' }), expected);
    }
  });

  it('needs to be told what base64 holds, if not float32', async () => {
    const text = lines({ embedding: hex('803f 00c0').toString('base64') });
    await assert.rejects(read('a.jsonl', text, { dtype: 'bfloat16' }), /base64Dtype/);
    assert.deepEqual(await read('a.jsonl', text, { base64Dtype: 'bfloat16' }), [[[1, -2]], undefined]);
  });

  it('may hold typed arrays as JSON.stringify writes them', async () => {
    const typed = ROWS.map((row) => Float32Array.from(row));
    assert.deepEqual(await read('a.json', JSON.stringify(typed)), [ROWS, undefined]);
    assert.deepEqual(await read('a.jsonl', lines(...typed.map((vector, id) => ({ id, vector })))), [ROWS, [0, 1]]);
  });

  it('takes a field of records that are keyed by id', async () => {
    const text = JSON.stringify({ p: { u: [0], v: ROWS[0] }, q: { u: [1], v: ROWS[1] } });
    assert.deepEqual(await read('a.json', text, { field: 'v' }), [ROWS, ['p', 'q']]);
  });

  it("reads Vespa's hex by the type that it is given", async () => {
    const text = lines({ put: 'id:n:d::a', fields: { e: { values: '01FF7F8000000002' } } });
    const [values] = await read('a.jsonl', text, { vespaType: 'tensor<int8>(x[8])' });
    assert.deepEqual(values, [[1, -1, 127, -128, 0, 0, 0, 2]]);
  });
});

describe('a binary file', () => {
  it('of vecs is a count before each row', async () => {
    const bytes = hex('02000000 0000803f 000000c0 02000000 00000000 0000003f');
    const values = [
      [1, -2],
      [0, 0.5],
    ];
    assert.deepEqual(await read('a.fvecs', bytes), [values, undefined]);
    assert.deepEqual(await saved(tensor(values), { format: 'fvecs' }), bytes);
    await assert.rejects(read('a.fvecs', bytes.subarray(0, -4)), { code: 'INVALID_FILE' });
  });

  it("of word2vec's has its words as ids", async () => {
    const bytes = Buffer.concat([Buffer.from('2 1\nné '), hex('0000803f 0a'), Buffer.from('b '), hex('000000c0 0a')]);
    assert.deepEqual(await read('a.bin', bytes), [
      [[1], [-2]],
      ['né', 'b'],
    ]);
  });

  it('of another kind is refused with the formats that are read', async () => {
    for (const start of ['\x89PNG\r\n\x1a\n', '%PDF-1.7\n', 'SQLite format 3\0', '\x08\x07\x12\x07pytorch']) {
      const bytes = Buffer.concat([Buffer.from(start, 'latin1'), Buffer.alloc(200, 0x80)]);
      await assert.rejects(load(bytes), { code: 'UNSUPPORTED_FORMAT', message: /gguf/ });
    }
  });
});
