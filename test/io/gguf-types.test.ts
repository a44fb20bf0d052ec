/** ggml's types that are read as float32. peers/ggml-types.test.ts holds each one's values to ggml's. */
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { compare, convert } from '../../src/convert/index.js';
import { quantize, tensor, type Tensor } from '../../src/index.js';
import { load, open } from '../../src/io/index.js';
import { temporaryFolder } from '../package/support.js';
import { seeded } from '../support/random.js';
import { buildGguf, F32, type Raw } from './gguf-files.js';
import { assertSameTensor, saved } from './tensors.js';

const [NVFP4, Q2_0, F8_E4M3] = [40, 42, 43];
const folder = temporaryFolder();
const floats = (name: string, ...values: number[]): Raw => [name, F32, [values.length], Float32Array.from(values)];
const valuesOf = async (bytes: Uint8Array, name: string, options = {}) =>
  ((await load(bytes, options)).tensors.get(name) as Tensor).toArray();

/** A Q2_0 tensor whose scales are 0.5 and -2 in turn, and its values. */
function twoBits(name: string, rows: number, columns: number): { raw: Raw; values: Tensor } {
  const bytes = seeded(1).bytes(((rows * columns) / 64) * 18);
  for (let block = 0; block < bytes.length / 18; block++) bytes.set([0, block % 2 ? 0xc0 : 0x38], 18 * block);
  const values = Float32Array.from({ length: rows * columns }, (_, at) => {
    const code = (bytes[18 * (at >> 6) + 2 + ((at & 63) >> 2)] >> (2 * (at & 3))) & 3;
    return (code - 1) * ((at >> 6) % 2 ? -2 : 0.5);
  });
  return { raw: [name, Q2_0, [rows, columns], bytes], values: tensor(values, { shape: [rows, columns] }) };
}

/** The e4m3 codes of 1, 2, -3 and 448. */
const EIGHT_BITS = Uint8Array.of(0x38, 0x40, 0xc4, 0x7e);
const experts: Raw = ['a.weight', F8_E4M3, [2, 1, 2], EIGHT_BITS];

it('are listed by name, read whole or by rows, and copied to GGUF alone', async () => {
  const [matrix, vector] = [twoBits('m', 1400, 192), twoBits('v', 1, 192)];
  const bytes = buildGguf(
    [],
    [matrix.raw, ['v', Q2_0, [192], vector.raw[3]], ['none', Q2_0, [0, 64], new Uint8Array(0)]],
  );
  const file = await open(bytes);
  assert.deepEqual({ ...file.entries[0] }, { name: 'm', dtype: 'Q2_0', shape: [1400, 192], byteLength: 1400 * 54 });
  assertSameTensor(await file.read('m'), matrix.values);
  assertSameTensor(await file.read('m', { rows: [3, 1399] }), matrix.values.slice(3, 1399));
  assertSameTensor(await file.read('v', { rows: [61, 130] }), vector.values.reshape([-1]).slice(61, 130));
  assert.deepEqual((await file.read('none')).shape, [0, 64]);
  assert.deepEqual(await saved(file.entries, { format: 'gguf', metadata: file.metadata }), bytes);
  await assert.rejects(saved(file.entries), /"m" is Q2_0, which can be copied only to gguf/);
  await file.close();
  await assert.rejects(file.read('m'), { code: 'FILE_CLOSED' });
});

it('are multiplied by the scale beside them, which is copied with them', async () => {
  // Its scales are 2, and its e2m1 codes 1.5 and then -6.
  const fourBits: Raw = ['b.weight', NVFP4, [1, 64], new Uint8Array(36).fill(0x40, 0, 4).fill(0xf3, 4)];
  const sides = [floats('b.scale', 0.25), floats('b.input_scale', 9)];
  const bytes = buildGguf(
    [],
    [experts, floats('a.scale', 10, 0.5), fourBits, ...sides, ['c', F8_E4M3, [4], EIGHT_BITS]],
  );
  const file = await open(bytes);
  assert.deepEqual(
    file.entries.map(({ name }) => name),
    ['a.weight', 'b.weight', 'c'],
  );
  assert.deepEqual(await valuesOf(bytes, 'a.weight'), [[[10, 20]], [[-1.5, 224]]]);
  assert.deepEqual(((await file.read('a.weight', { rows: [1, 2] })) as Tensor).toArray(), [[[-1.5, 224]]]);
  assert.deepEqual(await valuesOf(bytes, 'b.weight'), [Array.from({ length: 64 }, (_, at) => (at & 8 ? -3 : 0.75))]);
  assert.deepEqual(await valuesOf(bytes, 'c'), [1, 2, -3, 448]);
  assert.deepEqual(await saved(file.entries, { format: 'gguf', metadata: file.metadata }), bytes);
});

it('are refused beside a scale that does not fit, unless scales are kept apart', async () => {
  const bytes = buildGguf([], [experts, floats('a.scale', 1, 2, 3)]);
  await assert.rejects(load(bytes), { code: 'UNSUPPORTED_DTYPE', message: /"a.scale".*separateScales/ });
  await assert.rejects(convert(bytes, join(folder, 'refused.gguf'), { to: 'float16' }), /"a.scale"/);
  assert.deepEqual(await valuesOf(bytes, 'a.weight', { separateScales: true }), [[[1, 2]], [[-3, 448]]]);
});

it('are widened, requantised, compared and copied by convert and compare', async () => {
  const { raw, values } = twoBits('m', 5, 64);
  const scaled: Raw = ['a.weight', F8_E4M3, [1, 32], new Uint8Array(32).fill(0x40)];
  const [input, wide, narrow, copy] = ['in.gguf', 'w.safetensors', 'n.gguf', 'c.gguf'].map((name) =>
    join(folder, name),
  );
  writeFileSync(input, buildGguf([], [raw, scaled, floats('a.scale', 63.5)]));
  await convert(input, wide, { to: 'float32' });
  assertSameTensor((await load(wide)).tensors.get('m'), values);
  assert.equal((await compare(input, wide)).same, true);
  await convert(input, narrow, { to: 'q8_0' });
  const { tensors } = await load(narrow);
  assert.deepEqual([...tensors.keys()], ['m', 'a.weight']);
  assert.deepEqual(tensors.get('m')!.toBytes(), quantize(values, 'q8_0').toBytes());
  assert.equal(tensors.get('a.weight')!.to('float32').min().item(), 127);
  await convert(input, copy);
  assert.deepEqual(readFileSync(copy), readFileSync(input));
});
