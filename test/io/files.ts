/** Builds and takes apart safetensors files by the specification, without the code under test. */
import assert from 'node:assert/strict';
import {
  closeSync,
  ftruncateSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';

export type Raw = [name: string, tag: string, shape: number[], data: ArrayBufferView];

let root: string | undefined;
after(() => root && rmSync(root, { recursive: true, force: true }));

/** A new folder that holds the given files. */
export function folderWith(files: Record<string, string | Uint8Array> = {}) {
  root ??= mkdtempSync(join(tmpdir(), 'demitensor-'));
  const folder = mkdtempSync(join(root, 'case-'));
  for (const [name, contents] of Object.entries(files)) writeFileSync(join(folder, name), contents);
  return folder;
}

export const bytesOf = (view: ArrayBufferView) => Buffer.from(view.buffer, view.byteOffset, view.byteLength);

export function withHeader(header: string | Uint8Array | object, data: Uint8Array = new Uint8Array(0)) {
  const text =
    header instanceof Uint8Array ? header : Buffer.from(typeof header === 'string' ? header : JSON.stringify(header));
  return Buffer.concat([bytesOf(BigUint64Array.of(BigInt(text.length))), text, data]);
}

export function build(tensors: Raw[], metadata?: Record<string, string>) {
  let end = 0;
  const members = tensors.map(([name, dtype, shape, data]) => {
    const fields = { dtype, shape, data_offsets: [end, (end += data.byteLength)] };
    return `${JSON.stringify(name)}:${JSON.stringify(fields)}`;
  });
  if (metadata) members.push(`"__metadata__":${JSON.stringify(metadata)}`);
  return withHeader(`{${members}}`, Buffer.concat(tensors.map((raw) => bytesOf(raw[3]))));
}

export function takeApart(file: string | Buffer) {
  const bytes = typeof file === 'string' ? readFileSync(file) : file;
  const dataStart = 8 + Number(bytes.readBigUInt64LE());
  const { __metadata__: metadata, ...header } = JSON.parse(bytes.toString('utf8', 8, dataStart));
  const tensors = new Map<string, { dtype: string; shape: number[]; position: number; data: Buffer }>();
  for (const name of Object.keys(header)) {
    const { dtype, shape, data_offsets: offsets } = header[name];
    const data = bytes.subarray(dataStart + offsets[0], dataStart + offsets[1]);
    tensors.set(name, { dtype, shape, position: dataStart + offsets[0], data });
  }
  let end = dataStart;
  for (const { position, data } of [...tensors.values()].sort(
    (a, b) => a.position - b.position || a.data.length - b.data.length,
  )) {
    assert.equal(position, end);
    end += data.length;
  }
  assert.equal(end, bytes.length);
  return { metadata, tensors };
}

export function assertHolds(file: string | Buffer, raws: Raw[]) {
  const { tensors } = takeApart(file);
  for (const [name, tag, shape, data] of raws) {
    const found = tensors.get(name)!;
    assert.deepEqual([found.dtype, found.shape], [tag, shape], name);
    assert.ok(found.data.equals(bytesOf(data)), name);
  }
}

/** A file of zeros that takes no room on disk, but for patches at offsets into its data. */
export function writeSparse(
  path: string,
  header: object | Buffer,
  dataBytes: number,
  patches: [number, ArrayBufferView][] = [],
) {
  const start = Buffer.isBuffer(header) ? header : withHeader(header);
  const descriptor = openSync(path, 'w');
  writeSync(descriptor, start);
  ftruncateSync(descriptor, start.length + dataBytes);
  for (const [offset, data] of patches) writeSync(descriptor, bytesOf(data), 0, data.byteLength, start.length + offset);
  closeSync(descriptor);
  return path;
}

export const INDEX = 'model.safetensors.index.json';
export const SHARDS = ['model-00001-of-00002.safetensors', 'model-00002-of-00002.safetensors'];
export const WEIGHT_MAP = { a: SHARDS[1], b: SHARDS[0], c: SHARDS[0] };

/** A model's folder: c = [1, 2] and b = [3] in one shard, and a = [4] in another. */
export function shardedModel(weightMap: object = WEIGHT_MAP, overrides: Record<string, string | Uint8Array> = {}) {
  const first: Raw[] = [
    ['c', 'F32', [2], Float32Array.of(1, 2)],
    ['b', 'I8', [1], Int8Array.of(3)],
  ];
  return folderWith({
    [INDEX]: JSON.stringify({ metadata: { total_size: 13 }, weight_map: weightMap }, null, 2),
    [SHARDS[0]]: build(first, { format: 'pt' }),
    [SHARDS[1]]: build([['a', 'F32', [1], Float32Array.of(4)]], { format: 'pt', note: 'second' }),
    'config.json': '{}',
    ...overrides,
  });
}

/** Each shared dtype's tag, name and width, as in safetensors 0.8. */
export const SHARED_DTYPES = [
  ['BOOL', 'bool', 8],
  ['F4', 'float4_e2m1fn', 4],
  ['F6_E2M3', 'float6_e2m3fn', 6],
  ['F6_E3M2', 'float6_e3m2fn', 6],
  ['U8', 'uint8', 8],
  ['I8', 'int8', 8],
  ['F8_E5M2', 'float8_e5m2', 8],
  ['F8_E4M3', 'float8_e4m3fn', 8],
  ['F8_E8M0', 'float8_e8m0fnu', 8],
  ['F8_E4M3FNUZ', 'float8_e4m3fnuz', 8],
  ['F8_E5M2FNUZ', 'float8_e5m2fnuz', 8],
  ['I16', 'int16', 16],
  ['U16', 'uint16', 16],
  ['F16', 'float16', 16],
  ['BF16', 'bfloat16', 16],
  ['I32', 'int32', 32],
  ['U32', 'uint32', 32],
  ['F32', 'float32', 32],
  ['F64', 'float64', 64],
  ['I64', 'int64', 64],
  ['U64', 'uint64', 64],
] as const;
