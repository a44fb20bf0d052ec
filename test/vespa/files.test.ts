import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { quantize, randn, tensor, zeros } from '../../src/index.js';
import { decodeBinary, encodeBinary, parseLiteral, toLiteral } from '../../src/interop/vespa/index.js';
import { load, open, type SaveOptions } from '../../src/io/index.js';
import { fails, reportOf, succeeds } from '../cli/command.js';
import { fileOf, loadOne, saved } from '../io/tensors.js';
import { temporaryFolder } from '../package/support.js';
import { seeded } from '../support/random.js';
import { bytesOf, hexOf, randomTensor } from './support.js';

const x = tensor([
  [1, -2],
  [0.1, 3],
]);
const refuses = (action: Promise<unknown>, code: string, message: RegExp) => assert.rejects(action, { code, message });

describe('.tbf files', () => {
  const literalOf = async (values: Parameters<typeof saved>[0], options: SaveOptions = {}) =>
    toLiteral(decodeBinary(await saved(values, { format: 'tbf', ...options })));

  it('load as one tensor, with the type as metadata and the labels as ids', async () => {
    const file = await open(fileOf('a.tbf', bytesOf('07 02 01 016B 01 0178 02 02 0161 3F80C000 0162 00004040')));
    assert.deepEqual(file.entries, [{ name: 'array', dtype: 'bfloat16', shape: [2, 2], byteLength: 8 }]);
    assert.deepEqual(file.metadata, { 'vespa.type': 'tensor<bfloat16>(k{},x[2])' });
    assert.deepEqual(await file.readIds(), ['a', 'b']);
    assert.deepEqual((await file.read('array', { rows: [1, 2] })).toArray(), [[0, 3]]);
    await refuses(
      saved(file.entries, { format: 'tbf', metadata: file.metadata }),
      'INVALID_ARGUMENT',
      /needs its labels/,
    );
  });

  it('give rows of a dense tensor that is longer than any header', async () => {
    const values = randn([300, 100], { seed: 1 });
    const file = await open(fileOf('a.tbf', encodeBinary(values, { type: 'tensor<float>(x[300],y[100])' })));
    assert.deepEqual((await file.read('array', { rows: [7, 299] })).toBytes(), values.slice(7, 299).toBytes());
  });

  it('keep their bytes through safetensors, whatever the kind of tensor', async () => {
    const random = seeded(1);
    const copied = async (bytes: Uint8Array, from: string, format: string) => {
      const file = await open(bytes, { format: from });
      return saved(file.entries, { format, metadata: file.metadata, ids: await file.readIds() });
    };
    for (let round = 0; round < 100; round++) {
      const bytes = encodeBinary(randomTensor(random));
      assert.equal(hexOf(await copied(await copied(bytes, 'tbf', 'safetensors'), 'safetensors', 'tbf')), hexOf(bytes));
    }
  });

  it('take the type that is asked for, or one with dimensions d0, d1 and so on', async () => {
    const whole = x.to('int8');
    assert.equal(await literalOf(whole), 'tensor<int8>(d0[2],d1[2]):[[1,-2],[0,3]]');
    assert.equal(await literalOf(whole, { ids: ['a', 7] }), 'tensor<int8>(d0{},d1[2]):{a:[1,-2],7:[0,3]}');
    assert.equal(await literalOf(whole, { vespaType: 'tensor(y[2],x[2])' }), 'tensor(x[2],y[2]):[[1,0],[-2,3]]');
    assert.equal(await literalOf(whole, { vespaType: 'tensor(k{},x[2])' }), 'tensor(k{},x[2]):{0:[1,-2],1:[0,3]}');
    assert.equal(await literalOf({ bits: quantize(x, 'binary') }), 'tensor<int8>(d0[2],d1[1]):[[-128],[-64]]');
    assert.match(await literalOf(zeros([2, ...new Array(10).fill(1)])), /^tensor<float>\(d00\[2\],d01\[1\],/);
  });

  it('are not written with what Vespa would change', async () => {
    await refuses(literalOf(x.to('float16')), 'UNSUPPORTED_DTYPE', /cell types are double, float, bfloat16, int8/);
    await refuses(literalOf({ q: quantize(x, 'int8') }), 'UNSUPPORTED_DTYPE', /with scales/);
    await refuses(literalOf(x, { vespaType: 'tensor<int8>(x[2],y[2])' }), 'OVERFLOW', /at index \[1, 0\]/);
    await refuses(literalOf(x, { ids: ['a', 'a'] }), 'INVALID_ARGUMENT', /come twice/);
    await refuses(literalOf({ a: x, b: x }), 'INVALID_ARGUMENT', /one tensor, not 2/);
  });

  for (const [hex, code, message] of [
    ['06 04 01 0178 01 3C00', 'UNSUPPORTED_DTYPE', /^a\.tbf: Vespa has no cell type 4; the legal ones are double/],
    ['06 03 01 0178 FFFFFFFF 01', 'INVALID_FILE', /^a\.tbf: the tensor is cut short: there are 10 bytes/],
    ['06 03 01 0178 01 01 01', 'INVALID_FILE', /followed by 1 more/],
    ['05 03 01 0178 02 0161 01', 'INVALID_FILE', /cut short/],
    ['7B 7D', 'INVALID_FILE', /not a Vespa tensor/],
    [hexOf(Buffer.from('version https://git-lfs')), 'UNSUPPORTED_FORMAT', /Git LFS/],
  ] as const) {
    it(`are refused as ${hex}`, () => refuses(open(fileOf('a.tbf', bytesOf(hex))), code, message));
  }
});

describe('feeds', () => {
  const OPTIONS = { format: 'jsonl', vespaType: 'tensor<bfloat16>(x[2])', vespaField: 'e', vespaId: 'id:n:doc::' };
  const type = OPTIONS.vespaType;
  const feed = (options: SaveOptions, values: Parameters<typeof saved>[0] = x) =>
    saved(values, { ...OPTIONS, ...options });
  const operations = async (...args: Parameters<typeof feed>) =>
    String(await feed(...args))
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));

  it('update or create a document for each row, in hex', async () => {
    const expected = [
      { update: 'id:n:doc::a "é"', create: true, fields: { e: { assign: { type, values: '3F80C000' } } } },
      { update: 'id:n:doc::7', create: true, fields: { e: { assign: { type, values: '3DCD4040' } } } },
    ];
    assert.deepEqual(await operations({ ids: ['a "é"', 7] }), expected);
    assert.deepEqual(JSON.parse(String(await feed({ ids: ['a "é"', 7], format: 'json' }))), expected);
    assert.deepEqual(JSON.parse(String(await feed({ format: 'json' }, x.slice(0, 0)))), []);
  });

  it('can update only, or put whole documents, in numbers', async () => {
    const [first] = await operations({ vespaUpdate: true, vespaFormat: 'short' });
    assert.deepEqual(first, { update: 'id:n:doc::0', fields: { e: { assign: { type, values: [1, -2] } } } });
    const [put] = await operations({ vespaPut: true, vespaFormat: 'short' });
    assert.deepEqual(put, { put: 'id:n:doc::0', fields: { e: { type, values: [1, -2] } } });
  });

  it('take ids that are whole, or go in the middle', async () => {
    const idsOf = async (options: SaveOptions) => (await operations(options)).map(({ update }) => update);
    const ids = ['id:n:doc::a', 'id:n:doc:n=5:b'];
    assert.deepEqual(await idsOf({ ids, vespaId: undefined }), ids);
    assert.deepEqual(await idsOf({ ids: ['$&', 2], vespaId: 'id:n:doc:g={id}:x' }), [
      'id:n:doc:g=$&:x',
      'id:n:doc:g=2:x',
    ]);
  });

  it('hold packed bits, blocks that are numbered, and rows that end inside a byte', async () => {
    const last = async (vespaType: string, values: Parameters<typeof saved>[0]) =>
      (await operations({ vespaType }, values)).at(-1).fields.e.assign;
    const many = tensor(Array.from({ length: 19 }, (_, row) => [row - 12, 1, 0]));
    assert.equal((await last('tensor<int8>(x[1])', { q: quantize(many, 'binary') })).values, 'C0');
    assert.equal((await last('tensor<int8>(x[3])', many.to('int4'))).values, '060100');
    assert.deepEqual((await last('tensor<bfloat16>(t{},x[2])', x.reshape([1, 2, 2]))).blocks, {
      0: '3F80C000',
      1: '3DCD4040',
    });
  });

  for (const [options, code, message] of [
    [{ vespaField: undefined }, 'INVALID_ARGUMENT', /needs the option vespaType and the option vespaField/],
    [{ vespaId: undefined }, 'INVALID_ARGUMENT', /row 0: the document id "0" must have the form .*option vespaId/],
    [{ vespaId: 'id:n:doc:' }, 'INVALID_ARGUMENT', /must have the form/],
    [{ ids: ['a', ''] }, 'INVALID_ARGUMENT', /row 1: .* must have the form/],
    [{ ids: ['a', 'b\x1b'] }, 'INVALID_ARGUMENT', /row 1: the document id "id:n:doc::b\\u001b" has a character/],
    [{ ids: ['a'.repeat(65_536), 'b'] }, 'INVALID_ARGUMENT', /longer than/],
    [{ vespaType: 'tensor<float>(x[3])' }, 'INVALID_SHAPE', /row 0: .* shape \[3\], not \[2\]/],
    [{ vespaType: 'tensor<int8>(x[2])' }, 'OVERFLOW', /row 1: 0\.1\d* at index \[0\]/],
    [{ vespaType: 'tensor(a{},b{})' }, 'INVALID_ARGUMENT', /several mapped/],
    [{ vespaType: 'tensor<float16>(x[2])' }, 'INVALID_DTYPE', /legal ones/],
    [{ vespaPut: true, vespaUpdate: true }, 'INVALID_ARGUMENT', /not both/],
    [{ format: 'csv' }, 'INVALID_ARGUMENT', /does nothing for csv/],
  ] as [SaveOptions, string, RegExp][]) {
    it(`refuse ${JSON.stringify(options).slice(0, 50)}`, () => refuses(feed(options), code, message));
  }

  it('load as rows again, and hex is never taken for base64', async () => {
    for (const options of [{}, { vespaFormat: 'short' }, { vespaPut: true }, { format: 'json' }] as const) {
      const { tensors, ids } = await load(fileOf('feed', await feed(options)));
      assert.deepEqual([...tensors.values()][0].toBytes(), x.to('bfloat16').to('float32').toBytes());
      assert.deepEqual(ids, ['id:n:doc::0', 'id:n:doc::1']);
    }
    const read = (field: string) => loadOne(fileOf('a.jsonl', `{"put":"id:n:doc::a","fields":{"e":${field}}}\n`));
    await refuses(read('{"values":"3F80C0003F80C000"}'), 'INVALID_FILE', /line 1.*hex with no "type"/);
    await refuses(read(`{"type":"${type}","values":"3F80"}`), 'INVALID_FILE', /line 1.*takes 8 hex digits/);
  });
});

describe('convert', () => {
  const folder = temporaryFolder();
  // Through float32, the first value would tie and go down.
  writeFileSync(
    join(folder, 'in.jsonl'),
    '{"id":"a","embedding":[1.003906250001,-0.1]}\n{"id":"b","embedding":[2,3]}\n',
  );
  const feed = (type: string) => `--vespa-type tensor<${type}) --vespa-field e --vespa-id id:n:doc::`;
  const firstValues = (name: string) =>
    JSON.parse(readFileSync(join(folder, name), 'utf8').split('\n')[0]).fields.e.assign.values;

  it('writes a feed, rounding once and reporting the loss', async () => {
    const { tensors } = await reportOf(folder, `convert in.jsonl feed.jsonl ${feed('bfloat16>(x[2]')}`);
    assert.equal(firstValues('feed.jsonl'), '3F81BDCD');
    assert.ok(tensors[0].to === 'bfloat16' && tensors[0].relativeError > 0);
    await succeeds(folder, `convert in.jsonl cut.jsonl ${feed('bfloat16>(x[2]')} --rounding toward-zero`);
    assert.equal(firstValues('cut.jsonl'), '3F80BDCC');
    await succeeds(folder, `convert in.jsonl bits.jsonl ${feed('int8>(x[1]')} --to binary`);
    assert.equal(firstValues('bits.jsonl'), '80');
  });

  it('leaves no feed if a value does not fit', async () => {
    await fails(folder, `convert in.jsonl lossy.jsonl ${feed('int8>(x[2]')}`, /row 0: .* does not fit an int8 cell/);
    assert.ok(!existsSync(join(folder, 'lossy.jsonl')));
  });

  it('narrows a .tbf file and keeps its dimensions and labels', async () => {
    writeFileSync(join(folder, 'in.tbf'), encodeBinary(parseLiteral('tensor(a{},b{},x[1]):{p:{q:[0.1]}}')));
    assert.deepEqual((await reportOf(folder, 'convert in.tbf out.tbf --to bf16')).notes, []);
    const written = decodeBinary(readFileSync(join(folder, 'out.tbf')));
    assert.equal(toLiteral(written, { format: 'hex' }), 'tensor<bfloat16>(a{},b{},x[1]):{p:{q:3DCD}}');
  });
});
