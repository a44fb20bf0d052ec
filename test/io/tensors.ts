/** What the tests of every format share. */
import assert from 'node:assert/strict';
import { formatOf } from '../../src/formats/dtypes.js';
import { fromBytes } from '../../src/index.js';
import { load, save, type OpenOptions, type SaveOptions, type TensorTree } from '../../src/io/index.js';
import type { Random } from '../support/random.js';

/** Any bits, with zeros for padding. */
export function randomTensor(random: Random, dtype: string, shape: number[]) {
  const bits = shape.reduce((total, size) => total * size, formatOf('test', dtype).storageBits);
  const bytes = random.bytes(Math.ceil(bits / 8)).map((byte) => (dtype === 'bool' ? byte & 1 : byte));
  if (bits % 8 !== 0) bytes[bytes.length - 1] &= (1 << (bits % 8)) - 1;
  return fromBytes(bytes, { dtype, shape });
}

export function assertSameTensor(actual, expected) {
  assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape]);
  assert.ok(Buffer.from(actual.toBytes()).equals(expected.toBytes()), `${actual}\nis not\n${expected}`);
}

/** What `save` writes to a stream, which it must close. */
export async function saved(tensors: TensorTree, options?: SaveOptions) {
  const chunks: Uint8Array[] = [];
  let closed = false;
  const stream = new WritableStream({ write: (chunk) => void chunks.push(chunk), close: () => void (closed = true) });
  await save(stream, tensors, options);
  assert.ok(closed);
  return Buffer.concat(chunks);
}

export const fileOf = (name: string, contents: string | Uint8Array) => new File([contents as string], name);

/** The one tensor of a file. */
export async function loadOne(source: Parameters<typeof load>[0], options?: OpenOptions) {
  const { tensors } = await load(source, options);
  assert.equal(tensors.size, 1);
  return [...tensors.values()][0];
}

export const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');
