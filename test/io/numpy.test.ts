import assert from 'node:assert/strict';
import { it } from 'node:test';
import { arange, quantize, randn, tensor, zeros } from '../../src/index.js';
import { load, open, save } from '../../src/io/index.js';
import { seeded } from '../support/random.js';
import { bytesOf } from './files.js';
import { assertSameTensor, hex, loadOne, randomTensor, saved } from './tensors.js';

/** By NumPy's specification. */
function npy(header: string, data: Uint8Array = hex(''), version = 1) {
  const length = bytesOf((version === 1 ? Uint16Array : Uint32Array).of(header.length + 1));
  return Buffer.concat([hex('93 4e554d5059'), Uint8Array.of(version, 0), length, Buffer.from(`${header}\n`), data]);
}
const headerOf = (descr: string, shape: string, fortran = 'False') =>
  `{'descr': '${descr}', 'fortran_order': ${fortran}, 'shape': (${shape}), }`;

it('reads the same values in any version, order of axes and order of bytes', async () => {
  const files = [
    npy(headerOf('<i2', '2, 2'), hex('0100 0200 0300 0400')),
    npy(headerOf('<i2', '2, 2', 'True'), hex('0100 0300 0200 0400'), 2),
    npy(headerOf('>i2', '2, 2', 'True'), hex('0001 0003 0002 0004'), 3),
    npy(`{"shape":(2L,2L),u'fortran_order':False,'descr':'=i2'}`, hex('0100 0200 0300 0400')),
  ];
  for (const file of files)
    assertSameTensor(await loadOne(file), tensor([1, 2, 3, 4], { dtype: 'int16', shape: [2, 2] }));
});

it('reads rows of a Fortran array that takes several bands', async () => {
  const x = arange(5 * 2 ** 20, { dtype: 'int32' }).reshape([-1, 2, 5]);
  const rows = x.shape[0];
  const file = await open(npy(headerOf('<i4', `${rows}, 2, 5`, 'True'), x.transpose().toBytes()));
  const ranges: [number, number][] = [
    [rows - 3, rows],
    [0, rows],
    [419_429, 419_432],
  ];
  const parts = await Promise.all(ranges.map((range) => file.read('array', { rows: range })));
  ranges.forEach((range, at) => assertSameTensor(parts[at], x.slice(...range)));
});

it('reads a void type only once it is named', async () => {
  const file = npy(headerOf('<V2', '2,'), hex('803f 00c0'));
  assert.equal((await open(file)).entries[0].dtype, 'V2');
  await assert.rejects(load(file), {
    code: 'UNSUPPORTED_DTYPE',
    message: /option dtype, such as bfloat16/,
  });
  await assert.rejects(saved((await open(file)).entries, {}), { code: 'UNSUPPORTED_DTYPE' });
  assert.deepEqual((await loadOne(file, { dtype: 'bfloat16' })).toArray(), [1, -2]);
  await assert.rejects(load(file, { dtype: 'float8_e5m2' }), { code: 'INVALID_DTYPE' });
  await assert.rejects(
    load(npy(headerOf('<u2', '1,'), hex('803f')), { dtype: 'bfloat16' }),
    /is uint16.*only names void/,
  );
  assert.deepEqual((await loadOne(npy(headerOf('<f1', '2,'), hex('3c c0')))).toArray(), [1, -2]);
  const nibbles = await loadOne(npy(headerOf('<V1', '3,'), hex('01 fe 03')), { dtype: 'int4' });
  assert.deepEqual(bytesOf(nibbles.toBytes()), hex('e1 03'));
});

it('reads any rows of elements that share bytes', async () => {
  const random = seeded(1);
  for (const dtype of ['float6_e2m3fn', 'int4', 'uint2', 'uint1']) {
    const x = randomTensor(random, dtype, [7001, 3]);
    const file = await open(await saved(x, { format: 'npy' }), { dtype });
    for (const rows of [
      [0, 7001],
      [3, 4],
      [5, 7000],
    ] as const) {
      assertSameTensor(await file.read('array', { rows }), x.slice(...rows).contiguous());
    }
  }
});

it('says what is wrong with an npy file', async () => {
  const cases: [Uint8Array, string, RegExp][] = [
    [npy(headerOf('<f4', '2,'), hex('00')), 'INVALID_FILE', /truncated: 7 bytes are missing/],
    [npy(headerOf('|u1', '1,'), hex('00 00')), 'INVALID_FILE', /1 trailing bytes/],
    [npy(headerOf('<f4', '-1,')), 'INVALID_FILE', /shape of whole numbers/],
    [npy(headerOf('<f4', '99999999, 99999999')), 'TOO_LARGE', /2\^46/],
    [npy(headerOf('<f4', '1, '.repeat(33)), hex('00000000')), 'TOO_LARGE', /32 axes/],
    [npy(' '.repeat(70_000), hex(''), 2), 'TOO_LARGE', /limit of 65535/],
    [npy(headerOf('<f4', '0,'), hex(''), 4), 'UNSUPPORTED_FORMAT', /npy 4.0/],
    [npy('__import__("os")'), 'INVALID_FILE', /not a Python dictionary/],
    [npy(headerOf('|O', '1,'), hex('8002')), 'UNSUPPORTED_DTYPE', /pickled Python objects.*in Python/],
  ];
  for (const [file, code, message] of cases) await assert.rejects(open(file), { code, message });
});

it('says what to do about an array of text', async () => {
  await assert.rejects(load(npy(headerOf('<U1', '1,'), hex('61000000'))), /holds text, not numbers; .*open reads/);
  await assert.rejects(load(npy(headerOf('|S1', '1,'), hex('61'))), /holds byte strings, .*list of str/);
});

it('refuses to write what npy or npz cannot hold', async () => {
  const x = zeros([2, 32]);
  await assert.rejects(saved({ a: x, b: x }, { format: 'npy' }), /one tensor, not 2/);
  await assert.rejects(saved({ a: quantize(x, 'q4_0') }, { format: 'npz' }), /q4_0, which npz lacks/);
  await assert.rejects(saved(x, { format: 'npy', ids: [1, 2] }), /no room for ids/);
  await assert.rejects(saved(x, { format: 'npy', metadata: { a: 'b' } }), /no room for metadata/);
  await assert.rejects(saved(x, { format: 'npy', compress: true }), /compress does nothing for npy/);
  for (const name of ['../up', '/root', 'a\0b']) await assert.rejects(saved({ [name]: x }, { format: 'npz' }), /name/);
});

for (const compress of [false, true]) {
  const x = randn([300, 1000], { seed: 1 });

  it(`reads an npz file's rows in any order, compressed: ${compress}`, async () => {
    const narrow = { w: x.to('bfloat16'), v: x.to('float8_e4m3fn') };
    const bytes = await saved({ x, ...narrow }, { format: 'npz', compress });
    const file = await open(bytes, { dtype: 'bfloat16', dtypes: { v: 'float8_e4m3fn' } });
    const ranges: [number, number][] = [
      [200, 300],
      [0, 1],
      [100, 250],
      [0, 300],
      [7, 7],
    ];
    const parts = await Promise.all(ranges.map((rows) => file.read('x', { rows })));
    ranges.forEach((rows, at) => assertSameTensor(parts[at], x.slice(...rows)));
    for (const [name, each] of Object.entries(narrow)) assertSameTensor(await file.read(name), each);
    await file.close();
  });

  it(`notices a changed byte or a cut in an npz file, compressed: ${compress}`, async () => {
    const bytes = await saved({ x }, { format: 'npz', compress });
    await assert.rejects(load(bytes.subarray(0, -30)), { code: 'INVALID_FILE', message: /truncated/ });
    bytes[500_000] ^= 1;
    await assert.rejects(load(bytes), { code: 'INVALID_FILE', message: /"x.npy": is (a )?damaged/ });
  });

  it(`stops zipping when its destination fails, compressed: ${compress}`, async () => {
    const failure = new Error('full');
    for (let writes = 0; writes < 8; writes++) {
      let count = 0;
      const stream = new WritableStream({ write: () => (count++ < writes ? undefined : Promise.reject(failure)) });
      await assert.rejects(save(stream, { a: zeros([2]), x }, { format: 'npz', compress }), failure);
    }
  });

  it(`passes on the failure of a tensor that it is zipping, compressed: ${compress}`, async () => {
    const failure = new Error('no more');
    const lazy = { dtype: 'float32', shape: [2], read: () => Promise.reject(failure) };
    await assert.rejects(saved({ x, lazy }, { format: 'npz', compress }), failure);
    const short = { dtype: 'float32', shape: [2, ...x.shape], read: () => [x] };
    await assert.rejects(saved({ short }, { format: 'npz', compress }), /only 300000 elements/);
  });
}

it('believes no inflated size that deflate could not reach', async () => {
  const bytes = await saved({ x: zeros([4]) }, { format: 'npz', compress: true });
  bytes.writeUInt32LE(4e9, bytes.indexOf('PK\x01\x02') + 24);
  await assert.rejects(open(bytes), { code: 'INVALID_FILE', message: /declares 4000000000 bytes/ });
});
