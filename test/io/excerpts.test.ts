/** The page shows a few values of every type that can be read, and they are those of the whole tensor. */
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { matrixOf } from '../../page/matrix.js';
import { excerptOf } from '../../page/worker/excerpt.js';
import { quantize, randn, tensor, type Tensor } from '../../src/index.js';
import { tensorTypeOf } from '../../src/io/gguf/tensor-types.js';
import { openContents, readTensor } from '../../src/io/reading.js';
import { seeded } from '../support/random.js';
import { buildGguf, type Raw } from './gguf-files.js';
import { VARIANTS } from './quantized.js';
import { saved } from './tensors.js';

async function assertShowsAll(source: unknown) {
  const file = await openContents('test', source);
  const matrices = file.tensors.filter(({ shape }) => shape.length >= 2);
  assert.ok(matrices.length > 0);
  for (const stored of matrices) {
    const { rows, columns } = matrixOf(stored.shape);
    const [row, column] = [rows - 1, Math.max(columns - 11, 0)];
    const whole = await readTensor(file.name, stored);
    const values = stored.quantization ? whole.to('float32') : (whole as Tensor);
    const [{ cells }] = (await excerptOf(file, stored, { row, column })).lines;
    const parsed = cells.map((cell) => (values.dtype === 'int64' ? BigInt(cell) : Number(cell)));
    const expected = (values.reshape([rows, columns]).toArray() as unknown[][])[row].slice(column, column + 8);
    assert.deepEqual(tensor(parsed as number[], { dtype: values.dtype }).toArray(), expected, stored.dtype);
  }
  await file.close();
}

it("shows each of ggml's types", async () => {
  const random = seeded(1);
  const raws = Array.from({ length: 64 }, (_, code) => code).flatMap((code): Raw[] => {
    const { dtype, block } = tensorTypeOf(code);
    return block ? [[dtype, code, [3, 512], random.bytes((3 * 512 * block.bytes) / block.length)]] : [];
  });
  await assertShowsAll(buildGguf([], raws));
});

it('shows each of our schemes', async () => {
  const tensors = VARIANTS.map(([dtype, options, columns], seed) => [
    `t${seed}`,
    quantize(randn([3, columns], { seed }), dtype, options),
  ]);
  await assertShowsAll(await saved(Object.fromEntries(tensors)));
});

it("shows other tools' packed weights", async () => {
  const root = fileURLToPath(new URL('fixtures/packed', import.meta.url));
  for (const tool of readdirSync(root)) await assertShowsAll(join(root, tool, 'model.safetensors'));
});
