/** The layouts that are ours, and that every later version must read. fixtures/make.py wrote most of the files. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import { SCHEMES } from '../../src/formats/schemes.js';
import { QuantizedTensor, zeros } from '../../src/index.js';
import { load, open } from '../../src/io/index.js';
import { assertClose } from '../graph/support.js';
import { build, takeApart } from './files.js';
import { assertSameTensor, hex, saved } from './tensors.js';

const fixture = (name: string) => readFileSync(new URL(`fixtures/${name}`, import.meta.url));

describe('quantised tensors', () => {
  const [bytes, iq4, rotated] = ['schemes', 'iq4', 'rotated'].map((name) => fixture(`${name}-v1.safetensors`));
  const narrow = fixture('scales-v2.safetensors');
  const namesOf = (isRotated: boolean) =>
    SCHEMES.filter(({ family }) => (family === 'rotated') === isRotated).map(({ name }) => name);

  it('have the values that NumPy and gguf-py gave them, in every scheme', async () => {
    const tensors = new Map([...(await load(bytes)).tensors, ...(await load(iq4)).tensors]);
    const quantized = [...tensors].filter(([, each]) => each instanceof QuantizedTensor);
    assert.deepEqual(new Set(quantized.map(([, { dtype }]) => dtype)), new Set(namesOf(false)));
    assert.equal(tensors.size, 2 * quantized.length);
    for (const [name, q] of quantized) assertSameTensor(q.to('float32'), tensors.get(`${name}/values`));
  });

  it('have scales of 16 bits from version 2 on', async () => {
    const { tensors } = await load(narrow);
    for (const name of ['row', 'tensor', 'block'])
      assertSameTensor(tensors.get(name)!.to('float32'), tensors.get(`${name}/values`));
    const older = Buffer.from(narrow.toString('latin1').replaceAll('version\\": 2', 'version\\": 1'), 'latin1');
    await assert.rejects(open(older), { code: 'INVALID_FILE', message: /scales must be float32/ });
  });

  it("have NumPy's values in the rotated schemes too, but for rounding", async () => {
    const { tensors } = await load(rotated);
    for (const name of namesOf(true))
      assertClose(tensors.get(name)!.to('float32'), tensors.get(`${name}/values`), 1e-6);
  });

  it('are written as the same tensors and descriptions, but for padding', async () => {
    const partsOf = (file: Buffer) => {
      const { metadata, tensors } = takeApart(file);
      const members = [...tensors].filter(([name]) => !name.endsWith('_padding'));
      return new Map([
        ...Object.keys(metadata).map((key) => [key, { ...JSON.parse(metadata[key]), padding: undefined }] as const),
        ...members.map(([name, { dtype, shape, data }]) => [name, { dtype, shape, data }] as const),
      ]);
    };
    for (const file of [bytes, iq4, rotated, narrow])
      assert.deepEqual(partsOf(await saved((await load(file)).tensors)), partsOf(file));
  });
});

describe('ids', () => {
  const withIds = (key: string, value: string) => build([['x', 'I8', [2], Int8Array.of(1, 2)]], { [key]: value });

  it('are read from safetensors, GGUF and npz', async () => {
    const expected = {
      'ids-v1.safetensors': ['a', 2],
      'ids-v2.safetensors': ['größe\n', 2],
      'ids-v1.gguf': ['größe', 2],
      'ids.npz': ['a', 'größe'],
    };
    for (const [name, list] of Object.entries(expected)) {
      const { ids, metadata } = await load(fixture(name));
      assert.deepEqual(ids, list);
      assert.doesNotMatch(Object.keys(metadata).join(), /demitensor/);
    }
  });

  it('are written in version 1', async () => {
    const { metadata } = takeApart(await saved({ x: zeros([2]) }, { ids: ['a', 2] }));
    assert.deepEqual(metadata, { 'demitensor.ids.v1': '{"name":"id","ids":["a",2]}' });
  });

  it('are refused in a later version, or damaged', async () => {
    const message = /"demitensor.ids.v3" has layout version 3, and this demitensor reads version 2; upgrade/;
    await assert.rejects(open(withIds('demitensor.ids.v3', '')), { code: 'UNSUPPORTED_FORMAT', message });
    await assert.rejects(open(withIds('demitensor.ids.v1', '["a","b"]')), { code: 'INVALID_FILE' });
  });

  it('are left out where a tool has kept them and changed the rows', async () => {
    const { ids, metadata } = await load(withIds('demitensor.ids.v1', '{"name":"id","ids":["a","b","c"]}'));
    assert.deepEqual([ids, metadata], [undefined, {}]);
  });

  it('have keys that metadata cannot take', async () => {
    for (const format of ['safetensors', 'gguf'] as const) {
      await assert.rejects(saved({}, { format, metadata: { 'demitensor.ids.v3': '' } }), /reserved/);
    }
  });
});

it("a Vespa tensor's type and labels come back from safetensors", async () => {
  const { tensors, metadata, ids } = await load(fixture('vespa-v1.safetensors'));
  const expected = hex('07 03  02 016a 016b  01 0178 02  02  0161 0162 0102  0161 0163 03fc');
  assert.deepEqual(await saved(tensors, { format: 'tbf', metadata, ids }), expected);
});
