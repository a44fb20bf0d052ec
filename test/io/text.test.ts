import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { BUILT_IN_FORMATS } from '../../src/formats/dtypes.js';
import { fromBytes, randn, tensor, zeros } from '../../src/index.js';
import { load, open, type OpenOptions } from '../../src/io/index.js';
import { seeded } from '../support/random.js';
import { assertSameTensor, fileOf, loadOne, randomTensor, saved } from './tensors.js';

const VALUES = [
  [1.5, -2],
  [0.25, 4],
  [5, 6],
];
const IDS = ['a', 'b', 'c'];
type Case = [title: string, text: string, ids?: unknown[], options?: OpenOptions];

function readsAsClean(extension: string, cases: Case[]) {
  for (const [title, text, ids, options] of cases) {
    it(`reads ${title}`, async () => {
      // With its name, and with none, as from a pipe.
      for (const source of [fileOf(`a.${extension}`, text), Buffer.from(text)]) {
        const file = await load(source, options);
        assertSameTensor([...file.tensors.values()][0], tensor(VALUES));
        assert.deepEqual(file.ids, ids);
      }
    });
  }
}

function refuses(extension: string, cases: [text: string | Uint8Array, message: RegExp, options?: OpenOptions][]) {
  it('names the line and the cause of a fault', async () => {
    for (const [text, message, options] of cases) {
      await assert.rejects(open(fileOf(`a.${extension}`, text), options), { name: 'DemitensorError', message });
    }
  });
}

describe('CSV', () => {
  const rows = 'a,1.5,-2\nb,0.25,4\nc,5,6\n';
  readsAsClean('csv', [
    ['plain numbers', '1.5,-2\n.25,+4e0\n5.,6'],
    ['a header', 'x,y\n1.5,-2\n0.25,4\n5,6\n'],
    ['ids', rows, IDS],
    ['a byte-order mark and CRLF', `\ufeffid,x,y\n${rows}`.replaceAll('\n', '\r\n'), IDS],
    ['old and mixed line ends', 'a,1.5,-2\rb,0.25,4\r\nc,5,6\n', IDS],
    ['semicolons with decimal commas', 'ID;x;y\na;1,5;-2\nb;0,25;4\nc;5;6\n', IDS],
    ['the same with no header', '1,5;-2\n0,25;4\n5;6\n'],
    ['tabs', rows.replaceAll(',', '\t'), IDS],
    ['tabs with decimal commas', '1,500\t-2\n0,25\t4\n5\t6\n'],
    ['spaces', '# x y\n 1.5  -2\n0.25   4\n   5   6\n'],
    ['words and numbers between spaces', '" 1.5 -2\n, 0.25 4\n7 5 6\n', ['"', ',', '7']],
    ['a title above a header', `Vectors, March,,\nRows,3\n\nid,x,y\n${rows}`, IDS],
    ['a title above no header', `My vectors\n\n${rows}`, IDS],
    ['a title with a year in it', 'Export 2024\n1.5,-2\n0.25,4\n5,6\n'],
    ["Excel's separator line", 'sep=;\nx;y\n1,5;-2\n0,25;4\n5;6\n'],
    ['empty rows and trailing separators', '\n\na,1.5,-2,\n,,,\n \nb,0.25,4,\nc,5,6,\n\n', IDS],
    ['quotes and spaces', '"a", 1.5, −2\n"b","0.25","4"\nc ,\t5,6\n', IDS],
    ["pandas' index and numbered columns", ',0,1\n0,1.5,-2\n1,0.25,4\n2,5,6\n', ['0', '1', '2']],
    ['numeric ids by their name', 'x,y,doc_id\n1.5,-2,007\n0.25,4,8\n5,6,9\n', ['007', '8', '9']],
    ['numeric ids by their place', '7,1.5,-2\n8,0.25,4\n9,5,6\n', ['7', '8', '9'], { id: '1' }],
    ['columns of text', 'id,title,x,y,note\na,"A, ""b""\nc",1.5,-2,\nb,B,0.25,4,n\nc,1984,5,6,\n', IDS],
    ['columns by their prefix', 'year,e0,e1\n1999,1.5,-2\n2000,0.25,4\n2001,5,6\n', undefined, { field: 'e' }],
    ['whole vectors in cells', 'id,n,v\na,1,"[1.5, -2]"\nb,2,[ 0.25  4. ]\nc,3,"{5,6}"\n', IDS],
    [
      "lists of NumPy's scalars",
      'id,v\na,"[np.float32(1.5), np.float32(-2.0)]"\nb,"[np.float64(0.25), 4]"\nc,"[np.int8(5), np.uint8(6)]"\n',
      IDS,
    ],
    ['tabs and lines in quoted text', 'id\ttext\tv\na\t"p\tq\nr"\t[1.5,-2]\nb\t5" disk\t[0.25,4]\nc\t\t[5,6]\n', IDS],
    ["savetxt's comments", '# 3 2\n# run 7\n# made by a model\n1.5 -2\n0.25 4\n5 6\n# the end\n'],
    ['the same with commas', '# 0,1\n1.5,-2\n0.25,4\n5,6\n# 3 rows\n'],
    ['words that look like a comment or a guard', "a 1.5 -2\n# 0.25 4\n'- 5 6\n", ['a', '#', "'-"]],
    ["word2vec's line of sizes", `3 2\n${rows.replaceAll(',', ' ')}`, IDS],
    [
      'a table that pandas saved thrice',
      ',Unnamed: 0.1,Unnamed: 0,0,1\n7,0,0,1.5,-2\n8,1,1,0.25,4\n9,2,2,5,6\n',
      ['7', '8', '9'],
    ],
    ['numbered columns before a label', ',0,1,label\n0,1.5,-2,1\n1,0.25,4,0\n2,5,6,1\n', ['0', '1', '2']],
    ['ids under userID', 'userID,x,y\n7,1.5,-2\n8,0.25,4\n9,5,6\n', ['7', '8', '9']],
    ['a header of numbers, when told', '2020,2021\n1.5,-2\n0.25,4\n5,6\n', undefined, { header: true }],
  ]);

  refuses('csv', [
    ['1,2,3\n4,5\n6,7,8\n', /line 2: has 2 fields, but line 1 has 3/],
    ['1,2\n3,4,5\n6,7,8\n', /line 2: has 3 fields, but line 1 has 2/],
    ['x,y,z\n1,2\n3,4\n', /line 2: has 2 fields, but line 1 has 3/],
    ['x,y\n1,2\n\n3,n/a\n', /line 4: "n\/a" in column "y" is not a number/],
    ['oops,2\n1,2\n3,4\n', /line 1: "oops" in column 1/],
    ['1,abc,3\n', /line 1: "abc" in column 2/],
    ['x,y\nn/a,n/a\n1,2\n3,4\n5,6\n', /line 2: "n\/a"/],
    ['1,2\n0x10,2\n', /line 2: "0x10"/],
    ['1,2,3\n4,,6\n', /line 2: column 2 is empty/],
    ['x,y\n1,(2)\n3,(4)\n', /line 2: "\(2\)"/],
    ['id,x\n"a\nb",1\nc,1e39\n', /line 4: 1e\+39 does not fit float32/],
    ['1;1,5\n2;1.234\n', /line 2: "1.234" has "\.".*decimal mark/],
    ['1\t1,234\n2\t12,500\n', /line 1: the comma in "1,234" could be decimal or separate thousands/],
    ['a,1\ntotal,2\nTotal,3\n', /line 3: is a row of totals/],
    [`${'1\t2\n'.repeat(99)}3\t1,234\n`, /line 100: the comma in "1,234"/],
    ['1,2\n3,4\n', /line 1: .*decimal or separate two numbers/, { format: 'txt' }],
    ['0,1,2\n0.5,1,2\n', /line 1: .*column names or values.*option header/],
    ['0,1\n0.5,1.5\n2.5,3.0\n', /line 1: .*column names or values/],
    ['0,1,2,label\n0.5,1,2,0\n', /line 1: .*column names or values/],
    ['word,1,2,3,4,5,6,7,8\na,.5,1,1,1,1,1,1,1\n', /line 1: .*column names or values/],
    ['id 0.5 1.5\nof 2.5 3.5\n', /line 1: .*column names or values/],
    [',5,6\n0,1.5,2.5\n', /line 1: column 1 is empty; .*option header/],
    ['NA,1\nNA,2\n3,4\n', /line 1: "NA" in column 1/],
    ['x,y\n1,#N/A\n2,#DIV/0!\n3,4\n', /line 2: "#N\/A" in column "y"/],
    ['1,2\n#N/A,3\n4,5\n', /line 2: "#N\/A" in column 1/],
    ['a,1\n"b,2\nc,3\n', /line 2: has a quote that is not closed/],
    ['1,2.5\n', /line 1: 2.5 is not a value of int8/, { dtype: 'int8' }],
    ['id,x\na,1\n', /no column "key"; its columns are \["id", "x"\]/, { id: 'key' }],
    [`x,y\n1,2${' '.repeat(1e6)}z\n1,2\n`, /line 2: /],
    ['x,y\n', /no rows of numbers/],
    ['id,v\na,tensor([0.5])\n', /no rows of numbers at its start; line 2 is \["a", "tensor\(\[0.5\]\)"\]/],
    ['id\ttext\tv\na\t"p\t[1,2]\nb\tq"\t[3,4]\nc\tr\t[5,6]\n', /line 2: has a quote that is not closed/],
    [Buffer.from('\ufeff1,2\n', 'utf16le'), /not UTF-8/],
    [`${'1,2\r\n'.repeat(50_000)}3\n`, /line 50001: has 1 field,/],
  ]);

  it('keeps ids as text in a spreadsheet, and reads them back as they were', async () => {
    const ids = ['=1+1', "'=a", '-x', ' b', 'b ', 'c,"d"\ne', '', "'plain", '@', '1.5', '[1]'];
    const x = randn([ids.length, 2], { seed: 1 });
    for (const format of ['csv', 'tsv']) {
      const bytes = await saved({ w: x }, { format, ids });
      assert.doesNotMatch(bytes.toString(), /^"?[=+\-@]/m);
      const file = await load(bytes);
      assert.deepEqual(file.ids, ids);
      assertSameTensor(file.tensors.get('w'), x);
    }
  });
});

describe('JSON', () => {
  const records = (make: (id: string, vector: number[]) => unknown) => IDS.map((id, row) => make(id, VALUES[row]));
  const lines = (items: unknown[], indent = 0) =>
    items.map((item) => `${JSON.stringify(item, null, indent)}\n`).join('');
  const usual = records((id, embedding) => ({ id, text: 'a "]}\\', tokens: [1], embedding }));
  const base64 = (values: number[]) => Buffer.from(Float32Array.from(values).buffer).toString('base64');
  const json = JSON.stringify;

  readsAsClean('jsonl', [
    ['lines of arrays', lines(VALUES)],
    ['lines of records', lines(usual), IDS],
    ['a byte-order mark, CRLF and empty lines', `\ufeff\r\n${lines(usual).replaceAll('\n', '\r\n \r\n')}`, IDS],
    ['indented records', lines(usual, 2), IDS],
    ['one array under the name of lines', json(usual), IDS],
    ['base64', lines(records((_id, values) => ({ _id, embedding: base64(values) }))), IDS],
    ['nested fields', lines(records((put, values) => ({ put, fields: { e: { values } } }))), IDS, { id: 'put' }],
    ['a field by its path', lines(records((_, b) => ({ a: { b }, vector: [0] }))), undefined, { field: 'a.b' }],
    [
      "a batch API's results",
      lines(records((custom_id, embedding) => ({ id: 'req', custom_id, data: [{ embedding }] }))),
      IDS,
    ],
    ['numbers as text', lines(records((_, vector) => ({ vector: vector.map(String) })))],
    [
      'ids that are numbers, of any length',
      '{"id":1,"v":[1.5,-2]}\n{"id":12345678901234567891,"v":[0.25,4]}\n{"id":-3,"v":[5,6]}',
      [1, '12345678901234567891', -3],
    ],
  ]);

  readsAsClean('json', [
    ['an array of arrays', json(VALUES, null, 1)],
    ['an array of records', json(usual), IDS],
    ['lines under the name of JSON', lines(usual), IDS],
    ["an API's answer", json({ object: 'list', data: records((_, embedding) => ({ embedding })), usage: { n: 3 } })],
    ['columns', json({ id: 'x', documents: ['p', 'q', 'r'], embeddings: VALUES, metadatas: [{}], ids: IDS }), IDS],
    ['a column named id', json({ id: IDS, embedding: VALUES }), IDS],
    ["pandas' split form", json({ columns: [0, 1], index: [0, 1, 2], data: VALUES })],
    ['words that name vectors', json({ a: VALUES[0], vector: VALUES[1], c: VALUES[2] }), ['a', 'vector', 'c']],
    ['one of several lists', json({ a: [[0]], b: { float: VALUES } }), undefined, { field: 'b.float' }],
    ['vectors by their ids', json(Object.fromEntries(records((id, vector) => [id, vector]))), IDS],
  ]);

  it('reads one vector, one record, and rows of any rank', async () => {
    const shapeOf = async (name: string, text: string) => (await loadOne(fileOf(name, text))).shape;
    assert.deepEqual(await shapeOf('a.json', '[1, 2, 3]'), [3]);
    assert.deepEqual(await shapeOf('a.jsonl', '[1, 2, 3]\n'), [1, 3]);
    assert.deepEqual(await shapeOf('a.json', '{"model": "m", "embedding": [1, 2, 3]}'), [1, 3]);
    assert.deepEqual(await shapeOf('a.json', '[[[1], [2]], [[3], [4]]]'), [2, 2, 1]);
  });

  it('reads an array that ends just past the limit of a record', async () => {
    assert.deepEqual((await loadOne(fileOf('a.json', `[[1],${' '.repeat(2 ** 24)}[2]]\n`))).toArray(), [[1], [2]]);
  });

  it("reads Python's NaN and Infinity, and leaves strings alone", async () => {
    const { tensors, ids } = await load(Buffer.from('{"id": "NaN \\" NaN", "v": [NaN, -Infinity, -0.0]}'));
    assert.deepEqual([tensors.get('v')!.toArray(), ids], [[[NaN, -Infinity, -0]], ['NaN " NaN']]);
  });

  it('rounds once, from the double', async () => {
    const x = await loadOne(Buffer.from(`[${1 + 2 ** -8 + 2 ** -40}]`), { dtype: 'bfloat16' });
    assert.deepEqual(x.toArray(), [1 + 2 ** -7]);
  });

  refuses('jsonl', [
    ['[1,2]\n\n[3]\n', /line 3: has 1 value, but the rows before it have 2 values/],
    ['[1,2]\n[3,null]\n', /line 2: null is not a number/],
    ['[1,2]\n[3,""]\n', /line 2: "" is not a number/],
    ['[[1],[2]]\n[[1],[2,3]]\n', /line 2: has ragged arrays/],
    ['[1,2]\n[3,4,]\n', /line 2: .*not valid JSON/],
    ['[1,2]\n[3,4\n[5,6]\n', /line 2: .*not closed/],
    ['[1,2]\n// note\n', /line 2: "\/\/" is not JSON/],
    ['{"a":[1],"b":[2]}\n', /line 1: has several vectors, \["a", "b"\].*option field/],
    ['{"a":[1]}\n', /line 1: has no "b"; it has vectors in \["a"\]/, { field: 'b' }],
    ['{"a":[1]}\n{"b":[1]}\n', /line 2: has no "a"/],
    ['{"id":1,"a":[1]}\n{"a":[1]}\n', /line 2: has no "id"/],
    ['{"embedding":"AAA="}\n', /line 1: "AAA=" is neither numbers nor float32 in base64/],
    ['{"embedding":"3F8000003F800000"}\n', /line 1: .*has hex with no "type"/],
    ['[9007199254740993]\n', /line 1: .*past 2\^53/, { dtype: 'int64' }],
    ['['.repeat(100_000), /line 1: nests deeper than the limit of 64/],
    [`[1]\n"${'a'.repeat(17e6)}"\n`, /line 2: starts a record of more than the limit/],
    [`${'[1,2]\r\n'.repeat(30_000)}[3]`, /line 30001: has 1 value/],
  ]);

  refuses('json', [
    ['[\n[1,2],\n[3,"x"]\n]', /line 3: "x" is not a number/],
    ['[\n[1,2],\n[3,4]', /line 3: .*expected "," or "]", not the end of the file/],
    ['{"a":[[1]],"b":[[2]]}', /several lists of vectors, \["a", "b"\]/],
    ['{"ids":["a"],"embeddings":[[1],[2]]}', /1 ids for 2 rows/],
    ['{"data":[1.5,2],"shape":[1,2]}', /several vectors, \["data", "shape"\]/],
    ['[]', /no rows of numbers/],
  ]);
});

describe('writing text', () => {
  it('gives each format its plain form, with the fewest digits', async () => {
    const x = tensor([
      [0.1, -0],
      [3, NaN],
    ]);
    const textOf = async (options) => (await saved(x, options)).toString();
    assert.equal(await textOf({ format: 'csv' }), '0.1,-0.0\n3.0,NaN\n');
    assert.equal(
      await textOf({ format: 'tsv', ids: ['a', -2] }),
      'id\tembedding_0\tembedding_1\na\t0.1\t-0.0\n-2\t3.0\tNaN\n',
    );
    assert.equal(await textOf({ format: 'json' }), '[\n[0.1,-0.0],\n[3.0,"NaN"]\n]\n');
    assert.equal(
      await textOf({ format: 'jsonl', ids: ['a', 2], base64: true }),
      '{"id":"a","embedding":"zczMPQAAAIA="}\n{"id":2,"embedding":"AABAQAAAwH8="}\n',
    );
  });

  it('refuses endless empty rows', async () => {
    for (const format of ['jsonl', 'cereal'])
      await assert.rejects(saved(zeros([1e12, 0]), { format }), { code: 'TOO_LARGE' });
  });

  it('loses no value of any dtype', async () => {
    const random = seeded(2);
    for (const { name: dtype, bits, kind } of BUILT_IN_FORMATS) {
      // Converting makes each NaN the one that text gives back, and 64-bit integers must stay under 2^53.
      const from = kind === 'integer' && bits === 64 ? 'uint32' : dtype;
      const x = tensor(
        randomTensor(random, from, [dtype === 'float32' ? 2001 : 41, 9])
          .toFloat64Array()
          .map((value) => (Number.isNaN(value) ? NaN : value)),
        { dtype, shape: [-1, 9] },
      );
      for (const format of dtype === 'float32' ? ['csv', 'txt', 'json', 'jsonl'] : [random.pick(['csv', 'jsonl'])]) {
        assertSameTensor(await loadOne(await saved(x, { format }), { dtype }), x);
      }
    }
    const tricky = fromBytes(Uint32Array.of(0x15ae43fd, 0x15ae43fe), { dtype: 'float32' });
    assertSameTensor(await loadOne(await saved(tricky, { format: 'json' })), tricky);
  });

  it('carries ids through every format that has room for them', async () => {
    const ids = Array.from({ length: 6000 }, (_, row) => `größe 😀 ${row}`);
    const x = randn([ids.length, 1], { seed: 1 });
    for (const format of ['jsonl', 'csv', 'npz', 'safetensors', 'gguf']) {
      const file = await open(await saved({ x }, { format, ids }));
      assert.deepEqual([await file.readIds(), Object.keys(file.metadata)], [ids, []]);
      assertSameTensor(await file.read('x', { rows: [5, 5900] }), x.slice(5, 5900));
      await file.close();
      await assert.rejects(file.readIds(), { code: 'FILE_CLOSED' });
    }
    await assert.rejects(saved(x, { format: 'csv', ids: ['a'] }), { code: 'INVALID_SHAPE' });
  });

  it("takes an npz file's integers as ids only when asked", async () => {
    const bytes = await saved(
      { ids: tensor(BigInt64Array.of(-5n, 2n ** 62n + 1n)), x: zeros([2, 3]) },
      { format: 'npz' },
    );
    const { tensors, ids } = await load(bytes, { id: 'ids' });
    assert.deepEqual([[...tensors.keys()], ids], [['x'], [-5, '4611686018427387905']]);
    assert.deepEqual([...(await load(bytes)).tensors.keys()], ['ids', 'x']);
  });
});
