import assert from 'node:assert/strict';
import { readdirSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { pathToFileURL } from 'node:url';
import { load, open } from '../../src/io/index.js';
import { seeded } from '../support/random.js';
import { build, bytesOf, folderWith, SHARED_DTYPES, withHeader, writeSparse } from './files.js';

const SMALL = build([['w', 'F32', [3, 2], Float32Array.of(1, 2, 3, 4, 5, 6)]], { format: 'pt' });
const smallFile = () => join(folderWith({ 'é #1.safetensors': SMALL }), 'é #1.safetensors');

describe('load', () => {
  it('gives every shared dtype its name and bits, wherever the tensor starts', async () => {
    const random = seeded(1);
    for (const [tag, dtype, bits] of SHARED_DTYPES) {
      const data = random.bytes(bits).map((byte) => (tag === 'BOOL' ? byte % 2 : byte));
      const { tensors } = await load(
        build([
          ['odd', 'U8', [1], Uint8Array.of(0)],
          ['x', tag, [2, 4], data],
        ]),
      );
      const x = tensors.get('x')!;
      assert.deepEqual([x.dtype, x.shape, x.toBytes()], [dtype, [2, 4], data]);
    }
  });

  it('counts F4 in values, low nibble first', async () => {
    const { tensors } = await load(build([['x', 'F4', [2, 4], Uint8Array.of(0x10, 0x32, 0x54, 0xf6)]]));
    assert.deepEqual(tensors.get('x')!.toArray(), [
      [0, 0.5, 1, 1.5],
      [2, 3, 4, -6],
    ]);
  });

  it('takes every kind of source, and honours the bounds of a view', async () => {
    const padded = Buffer.concat([Buffer.alloc(3, 0xff), SMALL, Buffer.alloc(5, 0xff)]);
    const shared = new SharedArrayBuffer(SMALL.length);
    new Uint8Array(shared).set(SMALL);
    const path = smallFile();
    const views = [padded.subarray(3, -5), new DataView(padded.buffer, padded.byteOffset + 3, SMALL.length)];
    const pooled = Buffer.from(SMALL.toString('base64'), 'base64');
    for (const source of [
      path,
      pathToFileURL(path),
      new Blob([SMALL]),
      new Uint8Array(SMALL).buffer,
      shared,
      pooled,
      ...views,
    ]) {
      const { tensors, metadata } = await load(source);
      assert.deepEqual([...tensors.get('w')!.toFloat32Array()], [1, 2, 3, 4, 5, 6]);
      assert.deepEqual(metadata, { format: 'pt' });
    }
  });

  it('keeps scalars, empty tensors, and the order of any names', async () => {
    const names = ['z', '10', '2', '__proto__', 'constructor', '', '\ufeffa', 'a":{', '\\'];
    const { tensors } = await load(
      build(
        names.map((name, at) =>
          at % 2 ? [name, 'F32', [2, 0], new Uint8Array(0)] : [name, 'I8', [], Int8Array.of(at)],
        ),
      ),
    );
    assert.deepEqual([...tensors.keys()], names);
    assert.deepEqual([tensors.get('2')!.shape, tensors.get('2')!.item()], [[], 2]);
    assert.deepEqual([tensors.get('__proto__')!.shape, tensors.get('__proto__')!.size], [[2, 0], 0]);
  });

  it('accepts what the reference does: padding, extra fields, null metadata, offsets in any order', async () => {
    const header = ` {"__metadata__": null, "b": {"dtype": "U8", "shape": [1], "data_offsets": [1, 2], "x": [{}]},
      "\\u0061": {"data_offsets": [0, 1], "shape": [1], "dtype": "U8"}}\n  `;
    const { tensors, metadata } = await load(withHeader(header, Uint8Array.of(7, 9)));
    assert.deepEqual(
      Array.from(tensors, ([name, x]) => [name, x.item()]),
      [
        ['b', 9],
        ['a', 7],
      ],
    );
    assert.deepEqual(metadata, {});
  });

  it('is not misled by a header length that spells another format', async () => {
    for (const length of [0x7b, 0x0280, 0x0480, 0x7b20, 0x088b1f]) {
      assert.equal((await load(withHeader('{}'.padEnd(length)))).tensors.size, 0);
    }
  });

  it('names what is wrong with a source or an option', async () => {
    await assert.rejects(load(new URL('data:,')), { code: 'INVALID_ARGUMENT', message: /file:/ });
    await assert.rejects(load(join(folderWith(), 'no')), {
      code: 'FILE_NOT_FOUND',
      message: /no: there is no such file/,
    });
    await assert.rejects(load(7 as never), { code: 'INVALID_ARGUMENT' });
    await assert.rejects(load(SMALL, { lazy: true } as never), { code: 'UNKNOWN_OPTION' });
    await assert.rejects(load(SMALL, { signal: AbortSignal.abort() }), { name: 'AbortError' });
  });

  it('closes the file, also when it fails', { skip: process.platform !== 'linux' }, async () => {
    const folder = folderWith({ good: SMALL, bad: SMALL.subarray(0, -1) });
    const before = readdirSync('/proc/self/fd').length;
    await load(join(folder, 'good'));
    await assert.rejects(load(join(folder, 'bad')));
    assert.equal(readdirSync('/proc/self/fd').length, before);
  });
});

describe('open', () => {
  it('lists unknown dtypes, and refuses only to read them', async () => {
    const bytes = build([
      ['z', 'C64', [1], new Uint8Array(8)],
      ['q', 'F3_NEW', [8], new Uint8Array(3)],
      ['x', 'U8', [], Uint8Array.of(5)],
    ]);
    const file = await open(bytes);
    assert.deepEqual(file.entries.slice(0, 2), [
      { name: 'z', dtype: 'C64', shape: [1], byteLength: 8 },
      { name: 'q', dtype: 'F3_NEW', shape: [8], byteLength: 3 },
    ]);
    assert.equal((await file.read('x')).item(), 5);
    for (const reading of [() => file.read('z'), () => load(bytes)]) {
      await assert.rejects(reading, { code: 'UNSUPPORTED_DTYPE', message: /"z" is "C64"/ });
    }
  });

  it('reads any rows of any dtype, even those that start inside a byte', async () => {
    const random = seeded(2);
    const bitsIn = (bytes: Uint8Array) => BigInt(`0x0${Buffer.from(bytes).reverse().toString('hex')}`);
    for (const [tag, , bits] of SHARED_DTYPES.slice(1)) {
      const width = random.pick([1, 3, 5]);
      const data = random.bytes(2 * width * bits);
      const file = await open(build([['x', tag, [16, width], data]]));
      for (let trial = 0; trial < 20; trial++) {
        const start = random.integer(0, 16);
        const end = random.integer(start, 16);
        const part = await file.read('x', { rows: [start, end] });
        const expected = BigInt.asUintN((end - start) * width * bits, bitsIn(data) >> BigInt(start * width * bits));
        assert.deepEqual(
          [part.shape, bitsIn(bytesOf(part.data))],
          [[end - start, width], expected],
          `${tag} ${start}:${end}`,
        );
      }
    }
  });

  it('touches only the header and the rows asked for', async () => {
    const ranges: number[][] = [];
    class Watched extends Blob {
      override slice(start: number, end: number) {
        ranges.push([start, end]);
        return super.slice(start, end);
      }
    }
    const file = await open(new Watched([SMALL]));
    const dataStart = SMALL.length - 24;
    assert.equal(Math.max(...ranges.splice(0).flat()), dataStart);
    await file.read('w', { rows: [1, 2] });
    assert.deepEqual(ranges, [[dataStart + 8, dataStart + 16]]);
  });

  it('reads rows on both sides of 2 GiB and 4 GiB', async () => {
    const rows = 2 ** 29 + 2;
    const header = {
      big: { dtype: 'F32', shape: [rows, 2], data_offsets: [0, rows * 8] },
      after: { dtype: 'U8', shape: [1], data_offsets: [rows * 8, rows * 8 + 1] },
    };
    const path = writeSparse(join(folderWith(), 'big'), header, rows * 8 + 1, [
      [2 ** 31 - 8, Float32Array.of(1, 2, 3, 4)],
      [2 ** 32 - 8, Float32Array.of(5, 6, 7, 8)],
      [rows * 8, Uint8Array.of(9)],
    ]);
    const file = await open(path);
    const around = async (row: number) => [...(await file.read('big', { rows: [row - 1, row + 1] })).toFloat32Array()];
    assert.deepEqual(await Promise.all([around(2 ** 28), around(2 ** 29)]), [
      [1, 2, 3, 4],
      [5, 6, 7, 8],
    ]);
    assert.equal((await file.read('after')).item(), 9);
    await file.close();
  });

  it('reads from a buffer that is longer than any Uint8Array on Node 20', async () => {
    const gap = 2 ** 32 + 1;
    const start = withHeader({
      gap: { dtype: 'U8', shape: [gap], data_offsets: [0, gap] },
      x: { dtype: 'U8', shape: [2], data_offsets: [gap, gap + 2] },
    });
    const buffer = new ArrayBuffer(start.length + gap + 2);
    new Uint8Array(buffer, 0, start.length).set(start);
    new Uint8Array(buffer, start.length + gap).set([1, 2]);
    assert.deepEqual((await (await open(buffer)).read('x')).toArray(), [1, 2]);
  });

  it('refuses bad names and rows, and reads after close', async () => {
    const file = await open(smallFile());
    await assert.rejects(file.read('toString'), { code: 'TENSOR_NOT_FOUND' });
    for (const rows of [[0, 4], [2, 1], [-1, 2], [0.5, 1], [1], '0:1']) {
      await assert.rejects(file.read('w', { rows } as never), { code: 'INVALID_ARGUMENT', message: /"w".*end <= 3/ });
    }
    await assert.rejects(file.read('w', { row: 1 } as never), { code: 'UNKNOWN_OPTION' });
    await file.close();
    await file.close();
    await assert.rejects(file.read('w'), { code: 'FILE_CLOSED' });
  });

  it('notices a file or buffer that shrinks while it is open', async () => {
    const [path, { buffer }] = [smallFile(), new Uint8Array(SMALL)];
    const [onDisk, inMemory] = [await open(path), await open(buffer)];
    truncateSync(path, SMALL.length - 1);
    structuredClone(buffer, { transfer: [buffer] });
    await assert.rejects(onDisk.read('w'), { code: 'INVALID_FILE', message: /truncated/ });
    await assert.rejects(inMemory.read('w'), { code: 'BUFFER_GONE' });
    await onDisk.close();
  });
});
