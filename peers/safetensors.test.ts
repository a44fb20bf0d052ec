import assert from 'node:assert/strict';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { quantize, randn, tensor } from '../src/index.js';
import { load, open, save } from '../src/io/index.js';
import { succeeds } from '../test/cli/command.js';
import { VARIANTS } from '../test/io/quantized.js';
import { temporaryFolder } from '../test/package/support.js';
import { assertSameBits } from './support/compare.js';
import { openPeer } from './support/peer.js';
import { E8M0, FP8, randomBits } from './support/probes.js';

const peer = openPeer('with_safetensors');
const root = temporaryFolder();
const newFolder = () => mkdtempSync(join(root, 'case-'));
const newFile = () => join(newFolder(), 'model.safetensors');

const INTEGERS = [8, 16, 32, 64].flatMap((bits) => [`int${bits}`, `uint${bits}`]);
const DTYPES = ['float64', 'float32', 'float16', 'bfloat16', ...FP8, E8M0, ...INTEGERS, 'bool'];
const METADATA = { format: 'pt', 'ключ "2"': 'line\nbreak 😀' };

/** Every dtype that PyTorch shares with us, with a scalar, an empty tensor and a strided view of each. */
function everyDType() {
  const entries = DTYPES.flatMap((dtype, seed) => [
    [`${dtype}.matrix`, randomBits(dtype, [5, 7], seed)],
    [`${dtype}.scalar`, randomBits(dtype, [], seed)],
    [`${dtype}.empty`, randomBits(dtype, [2, 0])],
    [`${dtype}.transposé`, randomBits(dtype, [3, 2, 4], seed).transpose()],
  ]);
  return { ...Object.fromEntries(entries), 'float4.matrix': randomBits('float4_e2m1fn', [5, 6]) };
}

function assertSameTensors(ours, theirs) {
  assert.deepEqual(Object.keys(ours).sort(), Object.keys(theirs).sort());
  for (const name of Object.keys(ours)) assertSameBits(ours[name], theirs[name], name);
}

const convert = (input: string, output: string, dtype: string) =>
  succeeds(root, ['convert', input, output, '--to', dtype]);

describe('safetensors', () => {
  it('we read what it writes, whole and by rows', async () => {
    const [path, tensors] = [newFile(), everyDType()];
    await peer('write', path, tensors, METADATA);
    const loaded = await load(path);
    assertSameTensors(Object.fromEntries(loaded.tensors), tensors);
    assert.deepEqual({ ...loaded.metadata }, METADATA);

    const file = await open(path);
    for (const name of Object.keys(tensors).filter((name) => name.endsWith('.matrix'))) {
      assertSameBits(await file.read(name, { rows: [1, 4] }), tensors[name].slice(1, 4), name);
    }
    await file.close();
  });

  it('it reads what we write', async () => {
    const [path, tensors] = [newFile(), everyDType()];
    await save(path, tensors, { metadata: METADATA });
    const theirs = await peer('read', path);
    assertSameTensors(tensors, theirs.tensors);
    assert.deepEqual(theirs.metadata, METADATA);
  });

  it('it opens our quantised tensors, and NumPy gets their values by the documented layout', async () => {
    const path = newFile();
    const all = VARIANTS.map(([dtype, options, columns], seed) => [
      `${seed}.${dtype}`,
      quantize(randn([3, columns], { seed }), dtype, options),
    ]);
    await save(path, new Map(all));
    // test/io/layouts.test.ts holds the rotated schemes to NumPy.
    const expected = all.filter(([, q]) => q.scales && !q.centre).map(([name, q]) => [name, q.to('float32')]);
    assertSameTensors(Object.fromEntries(expected), await peer('widen_quantized', path));
  });

  it('it parses our float6, which its Python side cannot write or make a tensor of', async () => {
    const path = newFile();
    const [a, b] = ['float6_e2m3fn', 'float6_e3m2fn'].map((dtype) => randomBits(dtype, [3, 4]));
    await save(path, { a, b });
    const expected = { a: ['F6_E2M3', [3, 4], [...a.toBytes()]], b: ['F6_E3M2', [3, 4], [...b.toBytes()]] };
    assert.deepEqual(await peer('read_raw', path), expected);
  });

  it('a dtype that we lack is listed and copied through', async () => {
    const [source, copy] = [newFile(), newFile()];
    await peer('write_complex', source);
    const file = await open(source);
    assert.equal(file.entries.find(({ name }) => name === 'complex')!.dtype, 'C64');
    await file.close();
    await convert(source, copy, 'bfloat16');
    const expected = { complex: (await peer('read_raw', source)).complex, real: ['BF16', [1], [0xc0, 0x3f]] };
    assert.deepEqual(await peer('read_raw', copy), expected);
  });

  it("PyTorch's own files are refused, with what to do", async () => {
    for (const [zipped, message] of [
      [true, /PyTorch checkpoint.*safetensors.torch.save_file/],
      [false, /pickle.*safetensors.torch.save_file/],
    ] as const) {
      const path = join(newFolder(), 'model.pt');
      await peer('write_pickle', path, zipped);
      await assert.rejects(load(path), { message });
    }
  });

  it("we read and convert huggingface_hub's shards", async () => {
    const [folder, narrowed] = [newFolder(), newFile()];
    const layers = Array.from({ length: 7 }, (_, seed) => [`layers.${seed}.weight`, randn([30, 20], { seed })]);
    const tensors = { ...Object.fromEntries(layers), positions: tensor([1, 2, 3], { dtype: 'int64' }) };
    const names = await peer('write_shards', folder, tensors, 5000);
    assert.equal(names.filter((name) => name.endsWith('.safetensors')).length, 4);

    const index = join(folder, 'model.safetensors.index.json');
    for (const source of [index, folder]) assertSameTensors(Object.fromEntries((await load(source)).tensors), tensors);
    await convert(index, narrowed, 'float16');
    assert.deepEqual(await peer('compare_narrowed', folder, narrowed, 'float16'), { count: 8, wrong: [] });
  });

  it('PyTorch finds its own bits in all-MiniLM-L6-v2, converted to bfloat16 by the command', async () => {
    const [model, narrowed] = [await peer('download', 'sentence-transformers/all-MiniLM-L6-v2'), newFile()];
    await convert(model, narrowed, 'bfloat16');
    assert.deepEqual(await peer('compare_narrowed', model, narrowed, 'bfloat16'), { count: 104, wrong: [] });
    assert.deepEqual(await peer('metadata_of', narrowed), await peer('metadata_of', model));
  });
});
