/** npy, npz and text, both ways with NumPy and ml_dtypes. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { BUILT_IN_FORMATS } from '../src/formats/dtypes.js';
import { fromBytes, randn, tensor } from '../src/index.js';
import { load, open, save } from '../src/io/index.js';
import { assertSameTensor, randomTensor } from '../test/io/tensors.js';
import { temporaryFolder } from '../test/package/support.js';
import { seeded } from '../test/support/random.js';
import { openPeer } from './support/peer.js';

const numpy = openPeer('with_numpy_files');
const folder = temporaryFolder();
const [theirs, ours] = ['theirs.npy', 'ours.npy'].map((name) => join(folder, name));
const random = seeded(5);
const SHAPES = [[], [0], [7], [3, 5], [2, 0, 3], [3, 1, 4, 5]];

for (const { name: dtype, storageBits } of BUILT_IN_FORMATS) {
  const native = /^(bool|(float|u?int)(8|16|32|64))$/.test(dtype);

  it(`reads npy of ${dtype} in every version and order`, async () => {
    for (const [at, shape] of SHAPES.entries()) {
      const x = randomTensor(random, dtype, shape);
      for (const order of ['C', 'F']) {
        for (const byteOrder of native && storageBits > 8 ? ['<', '>'] : ['<']) {
          await numpy('save', theirs, x, 1 + (at % 3), order, byteOrder);
          assertSameTensor((await load(theirs, native ? {} : { dtype })).tensors.get('array'), x);
        }
      }
    }
  });

  it(`writes npy of ${dtype}`, async () => {
    for (const shape of SHAPES) {
      const x = randomTensor(random, dtype, shape);
      await save(ours, x);
      assertSameTensor(await numpy('load', ours, dtype), x);
      await numpy('save', theirs, x, 1, 'C', '<');
      // NumPy cannot load its own file of that dtype.
      if (dtype !== 'float8_e5m2') assert.deepEqual(readFileSync(ours), readFileSync(theirs));
    }
  });
}

const IDS = ['a', 'naïve "quoted", text', '名前😀', 'two\nlines'];
const ARRAYS = { 'layer/größe': randn([4, 30000], { seed: 1 }), b: randomTensor(random, 'int64', [2, 3]) };

for (const compress of [false, true]) {
  const path = join(folder, 'arrays.npz');
  for (const zip64 of [false, true]) {
    it(`reads npz, compressed: ${compress}, zip64: ${zip64}`, async () => {
      await numpy('savez', path, ARRAYS, IDS, compress, zip64);
      const { tensors, ids } = await load(path);
      assert.deepEqual(ids, IDS);
      for (const [name, x] of Object.entries(ARRAYS)) {
        assertSameTensor(tensors.get(name), x);
        assertSameTensor(tensors.get(`${name}.T`), x.transpose());
      }
    });
  }

  it(`writes npz, compressed: ${compress}`, async () => {
    await save(path, ARRAYS, { compress, ids: IDS });
    const { id, ...arrays } = await numpy('loadz', path);
    assert.deepEqual([id, Object.keys(arrays)], [IDS, Object.keys(ARRAYS)]);
    for (const [name, x] of Object.entries(ARRAYS)) assertSameTensor(arrays[name], x);
  });
}

it('refuses pickles and arrays that are not numbers, and says what to do', async () => {
  await numpy('save_unreadable', folder);
  const messages = {
    'object.npy': /pickled Python objects.*in Python, save/,
    'structured.npy': /structured array; in Python/,
    'complex.npy': /"<c8"; only booleans, integers and floats/,
    'mixed.npz': /"y.npy": holds pickled Python objects/,
  };
  for (const [name, message] of Object.entries(messages)) await assert.rejects(load(join(folder, name)), { message });
  const mixed = await open(join(folder, 'mixed.npz'));
  assertSameTensor(await mixed.read('x'), tensor([1, 1], { dtype: 'float64' }));
  await mixed.close();
});

it("exchanges any float32 with Python's json and csv", async () => {
  const values = new Float32Array(random.bytes(4 * 4 * 5000).buffer).map((value) =>
    Number.isNaN(value) ? NaN : value,
  );
  values.set([-0, Infinity, -Infinity, 2 ** -149]);
  const x = fromBytes(values, { dtype: 'float32', shape: [4, -1] })
    .to('float64')
    .to('float32');
  await numpy('save_text', folder, x, IDS);
  for (const extension of ['jsonl', 'csv', 'txt']) {
    const { tensors, ids } = await load(join(folder, `python.${extension}`));
    const read = tensors.get('embedding')!;
    assert.deepEqual(ids, extension === 'txt' ? undefined : IDS);
    assertSameTensor(read, x);
    if (ids) await save(join(folder, `ours.${extension}`), x, { ids });
  }
  for (const [read, ids] of await numpy('load_text', folder)) {
    assertSameTensor(read, x);
    assert.deepEqual(ids, IDS);
  }
});
