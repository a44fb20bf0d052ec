/** Archives as cereal 1.3.2 writes them, and headerless data. peers/cereal.test.ts runs cereal itself. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { arange, tensor } from '../../src/index.js';
import { load } from '../../src/io/index.js';
import { assertSameTensor, fileOf, hex, loadOne, saved } from './tensors.js';

const half = (values) => tensor(values, { dtype: 'float16' });
const valuesOf = ({ tensors }) => Object.fromEntries([...tensors].map(([name, x]) => [name, [x.dtype, x.toArray()]]));

it('reads and writes a half and a vector in the binary archives', async () => {
  const cases = [
    ['cereal', 'cpu', 'ec3c', half(1.23)],
    ['cereal', 'gpu', '0200000000000000 003c 00c0', half([1, -2])],
    ['cereal', 'cpu', '0200000000000000 0100000000000000 003c 0100000000000000 00c0', half([[1], [-2]])],
    ['cereal-portable', 'cpu', '01 ec3c', half(1.23)],
    ['cereal-portable', 'gpu', '01 00809d3f', half(1.23)],
    ['cereal-portable', 'cpu', '00 0000000000000002 3c00 c000', half([1, -2])],
  ] as const;
  for (const [format, variant, bytes, x] of cases) {
    const shape = x.shape.map(() => -1);
    assertSameTensor(await loadOne(hex(bytes), { format, variant, dtype: 'float16', shape }), x);
    if (!bytes.startsWith('00 ')) assert.deepEqual(await saved(x, { format, variant }), hex(bytes));
  }
});

it('takes a binary archive for vectors of halves, whatever its first length looks like', async () => {
  const vectors = { value0: arange(0x280, { dtype: 'float16' }), value1: half([]) };
  const { tensors } = await load(fileOf('a.cereal', await saved(vectors, { format: 'cereal' })));
  for (const [name, x] of Object.entries(vectors)) assertSameTensor(tensors.get(name), x);
});

it('refuses a binary archive that is not as described', async () => {
  const scalar = { dtype: 'float16', shape: [] };
  const cases = [
    ['ffffffffffffff7f', { format: 'cereal' }, /past the end/],
    ['ec3c00', { format: 'cereal', ...scalar }, /1 trailing bytes/],
    ['0100000000000000 003c', { format: 'cereal', dtype: 'float16', shape: [2] }, /vector of 1 where 2/],
    ['02 ec3c', { format: 'cereal-portable' }, /byte of 0 or 1/],
    ['01 cdcccc3d', { format: 'cereal-portable', variant: 'gpu', ...scalar }, /not a half/],
  ] as const;
  for (const [bytes, options, message] of cases)
    await assert.rejects(load(hex(bytes), options), { code: 'INVALID_FILE', message });
});

it('reads XML and JSON alike, each value in the narrowest float that holds it', async () => {
  const xml = `<?xml version="1.0" encoding="utf-8"?>
<cereal>
	<value0><value0>1.23046875</value0></value0>
	<layer>
		<name>a &lt; b</name>
		<frozen>true</frozen>
		<w size="dynamic"><value0>5.9604644775390625e-08</value0><value1>-inf</value1><value2>nan</value2><value3>-0</value3></w>
		<rate>0.10000000149011612</rate>
		<loss>0.1</loss>
	</layer>
</cereal>`;
  const json = `{"value0": {"value0": 1.23046875}, "layer": {"name": "a < b", "frozen": true,
    "w": [5.960464477539063e-8, -Infinity, NaN, -0.0], "rate": 0.10000000149011612, "loss": 0.1}}`;
  for (const text of [xml, json, `\ufeff${xml.replaceAll('\n', '\r\n')}`]) {
    const file = await load(Buffer.from(text));
    assert.deepEqual(file.metadata, { 'layer.name': 'a < b' });
    assert.deepEqual(valuesOf(file), {
      value0: ['float16', 1.23046875],
      'layer.frozen': ['bool', true],
      'layer.w': ['float16', [2 ** -24, -Infinity, NaN, -0]],
      'layer.rate': ['float32', Math.fround(0.1)],
      'layer.loss': ['float64', 0.1],
    });
  }
});

it('says what is wrong with a text archive', async () => {
  const vector = (item: string) =>
    `<cereal>\n<v size="dynamic"><value0>1</value0><value1>${item}</value1></v></cereal>`;
  const cases = [
    ['<cereal>\n<a>1</b></cereal>', /line 2: is not valid XML/],
    ['<cereal><a>1</a><a>2</a></cereal>', /"a" twice/],
    ['<?xml version="1.0"?><svg/>', /not a cereal archive/],
    [`<cereal>${'<a>'.repeat(70)}`, /64 levels/],
    ['<?xml version="1.0"?><!DOCTYPE cereal [<!ENTITY e "1">]><cereal><a>&e;</a></cereal>', /undefined entity/],
    [vector('n/a'), /"v" has "n\/a" among its numbers/],
    ['{"value0": [1, null]}', /"value0" has null among its numbers/],
    ['{"value0": [1,]}', /not valid JSON/],
  ] as const;
  for (const [text, message] of cases) await assert.rejects(load(Buffer.from(text)), { message });
  await assert.rejects(load(Buffer.from(vector('70000')), { dtype: 'float16' }), /70000 does not fit float16/);
  await assert.rejects(saved({ 'a><b': half(1) }, { format: 'cereal-xml' }), /name that XML allows/);
  await assert.rejects(saved(tensor(1, { dtype: 'bfloat16' }), { format: 'cereal' }), /bfloat16, which cereal lacks/);
});

it('keeps the digits of 64-bit integers in text archives', async () => {
  const archives = [
    '{"value0": 18446744073709551615, "value1": [-9007199254740993, 1], "value2": 9007199254740992}',
    `<cereal><value0>18446744073709551615</value0>
     <value1 size="dynamic"><value0>-9007199254740993</value0><value1>1</value1></value1>
     <value2>9007199254740992</value2></cereal>`,
  ].map((text) => Buffer.from(text));
  for (const archive of archives) {
    assert.deepEqual(valuesOf(await load(archive)), {
      value0: ['uint64', 2n ** 64n - 1n],
      value1: ['int64', [-(2n ** 53n) - 1n, 1n]],
      value2: ['float32', 2 ** 53],
    });
    await assert.rejects(load(archive, { dtype: 'int64' }), /"value0" cannot be read: .* not a value of int64/);
  }
});

it("finds the widths of an LBANN matrix's sizes and elements", async () => {
  const [x, data] = [
    half([
      [1, 2],
      [3, 4],
    ]),
    '003c 0042 0040 0044',
  ];
  for (const sizes of ['02000000'.repeat(2), '0200000000000000'.repeat(2), '02000000'.repeat(4)]) {
    assertSameTensor(await loadOne(hex(sizes + data)), x);
  }
  assert.deepEqual(await saved(x, { format: 'lbann' }), hex(`02000000 02000000 ${data}`));
  // These sizes start as a pickle and as safetensors do.
  for (const [dtype, intBytes] of [
    ['float32', 4],
    ['float64', 8],
  ] as const) {
    const matrix = arange(6400, { dtype }).reshape([640, 10]);
    assertSameTensor(await loadOne(await saved(matrix, { format: 'lbann', intBytes })), matrix);
  }
  await assert.rejects(load(hex('02000000 02000000 003c'), { format: 'lbann' }), /not a whole LBANN matrix/);
});

it("reads headerless data, such as nntrainer's weights and their trailer", async () => {
  const bytes = hex('003c 00c0 0040 0044 0000803f 07000000');
  const layout = [
    { name: 'weight', dtype: 'float16', shape: [1, 1, -1, 2] },
    { name: 'bias', dtype: 'float32', shape: [1] },
    { dtype: 'uint32', shape: [] },
  ];
  const file = await load(bytes, { layout });
  assert.deepEqual(valuesOf(file), {
    weight: [
      'float16',
      [
        [
          [
            [1, -2],
            [2, 4],
          ],
        ],
      ],
    ],
    bias: ['float32', [1]],
    value0: ['uint32', 7],
  });
  assert.deepEqual(await saved(file.tensors, { format: 'raw' }), bytes);
  assert.deepEqual((await loadOne(fileOf('a.bin', bytes), { dtype: 'float16' })).shape, [8]);
  await assert.rejects(load(fileOf('a.bin', bytes)), /no header.*option layout/);
  await assert.rejects(
    load(bytes, { dtype: 'float16', shape: [-1, 3] }),
    /has 16 bytes, but float16 of shape \[2, 3\] takes 12/,
  );
  await assert.rejects(load(bytes, { dtype: 'float16', shape: [-1, -1] }), /only one size/);
  await assert.rejects(load(bytes, { shape: [8] }), /needs the option dtype/);
  await assert.rejects(load(bytes, { layout: [layout[1], layout[1]] }), /two tensors named "bias"/);
});
