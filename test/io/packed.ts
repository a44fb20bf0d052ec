import assert from 'node:assert/strict';
import { join } from 'node:path';
import { load, open } from '../../src/io/index.js';

/** Holds a folder's weights to those in its expected.safetensors, whole and from their last row. */
export async function assertDecodes(folder: string) {
  const expected = (await load(join(folder, 'expected.safetensors'))).tensors;
  const file = await open(join(folder, 'model.safetensors'));
  assert.deepEqual([file.entries.map(({ name }) => name).sort(), file.notes], [[...expected.keys()].sort(), []]);
  for (const [name, values] of expected) {
    const [rows] = values.shape;
    // compressed-tensors gives 4-bit floats in bfloat16. A fused multiply-add may move the last bit of the others.
    const tolerance =
      (values.dtype === 'bfloat16' ? 2 ** -8 : 2 ** -22) *
      Math.max(...values.to('float32').toFloat64Array().map(Math.abs));
    for (const first of [0, rows - 1]) {
      const [actual, wanted] = [await file.read(name, { rows: [first, rows] }), values.slice(first)].map((each) =>
        each.to('float32'),
      );
      assert.deepEqual(actual.shape, wanted.shape, name);
      const numbers = wanted.toFloat64Array();
      assert.ok(
        actual.toFloat64Array().every((value, at) => Math.abs(value - numbers[at]) <= tolerance),
        name,
      );
    }
  }
  await file.close();
}
