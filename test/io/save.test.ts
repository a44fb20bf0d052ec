import assert from 'node:assert/strict';
import { chmodSync, existsSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { open as openFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { pathToFileURL } from 'node:url';
import { defineFloat, fromBytes, quantize, tensor, zeros } from '../../src/index.js';
import { load, open, save } from '../../src/io/index.js';
import { seeded } from '../support/random.js';
import { build, bytesOf, folderWith, SHARED_DTYPES, takeApart, withHeader, type Raw } from './files.js';
import { saved } from './tensors.js';

const x = tensor([1, 2]);
const lazy = (read: () => unknown, dtype = 'float32') => ({ dtype, shape: [2], read }) as never;

describe('save', () => {
  it('writes the bytes that the specification gives', async () => {
    const header = '{"__metadata__":{"format":"pt"},"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}   ';
    assert.deepEqual(
      await saved({ x }, { metadata: { format: 'pt' } }),
      withHeader(header, bytesOf(Float32Array.of(1, 2))),
    );
    assert.deepEqual(await saved({}), withHeader('{}      '));
  });

  it('keeps any mix of dtypes and shapes in order, and aligned', async () => {
    const random = seeded(4);
    for (let trial = 0; trial < 60; trial++) {
      const cases = ['z', '10', '2', '__proto__', 'é"\n', ''].map((name) => {
        const [tag, dtype, bits] = random.pick(SHARED_DTYPES);
        const shape = Array.from({ length: random.integer(0, 2) }, () => random.integer(0, 3)).concat(
          bits < 8 ? 4 : [],
        );
        return { name, tag, dtype, bits, shape, data: random.bytes(shape.reduce((a, b) => a * b, bits) / 8) };
      });
      const bytes = await saved(
        new Map(cases.map(({ name, data, dtype, shape }) => [name, fromBytes(data, { dtype, shape })])),
      );
      const { tensors } = takeApart(bytes);
      for (const { name, tag, bits, shape, data } of cases) {
        const { position, ...found } = tensors.get(name)!;
        assert.deepEqual(found, { dtype: tag, shape, data: bytesOf(data) });
        assert.equal(position % Math.ceil(bits / 8), 0);
      }
      assert.deepEqual(
        [...(await load(bytes)).tensors.keys()],
        cases.map(({ name }) => name),
      );
    }
  });

  it('takes any kind of leaf alone, unless it needs a name and has none', async () => {
    const bytes = bytesOf(Float32Array.of(1, 2));
    const [entry] = (await open(build([['w', 'F32', [2], bytes]]))).entries;
    for (const leaf of [x, lazy(() => x), entry]) assert.deepEqual(await saved(leaf, { format: 'raw' }), bytes);
    const bits = quantize(tensor([1, -1, -1, -1, -1, -1, -1, 1]), 'binary');
    assert.equal((await saved(bits, { format: 'tbf' })).toString('hex'), '0603010264300181');
    assert.deepEqual([...takeApart(await saved(entry)).tensors.keys()], ['w']);
    for (const leaf of [x, lazy(() => x), bits]) await assert.rejects(saved(leaf), /must be named by a Map/);
  });

  it('writes views in logical order', async () => {
    const square = tensor(
      [
        [1, 2],
        [3, 4],
      ],
      { dtype: 'uint8' },
    );
    const nibbles = fromBytes(Uint8Array.of(0x21, 0x43), { dtype: 'float4_e2m1fn' });
    const { tensors } = takeApart(
      await saved({ t: square.transpose(), row: square.slice(1), odd: nibbles.slice(1, 3) }),
    );
    assert.deepEqual(
      Array.from(tensors.values(), ({ data }) => [...data]),
      [[1, 3, 2, 4], [3, 4], [0x32]],
    );
  });

  it('writes and reads a tensor of several windows', async () => {
    const values = new Int32Array(2 ** 24 + 3).map((_, at) => at);
    const path = join(folderWith(), 'm');
    await save(path, { x: tensor(values) });
    assert.ok(takeApart(path).tensors.get('x')!.data.equals(bytesOf(values)));
    assert.ok(bytesOf((await load(path)).tensors.get('x')!.data).equals(bytesOf(values)));
  });

  it('names the leaves of a tree by their paths', async () => {
    const tree = { layers: [{ w: x }, new Map([['w', x]])], read: x, dtype: { shape: x } };
    assert.deepEqual(
      [...takeApart(await saved(tree)).tensors.keys()],
      ['layers.0.w', 'layers.1.w', 'read', 'dtype.shape'],
    );
  });

  it('asks for lazy tensors one at a time, and lets them reuse memory', async () => {
    const scratch = new Int32Array(1 << 18);
    const piece = (value: number) => tensor(scratch.fill(value));
    async function* pieces() {
      for (const value of [3, 4, 5]) yield piece(value);
    }
    const path = join(folderWith(), 'm');
    await save(path, {
      a: { dtype: 'int32', shape: [scratch.length], read: () => piece(1) },
      b: { dtype: 'int32', shape: [scratch.length], read: async () => piece(2) },
      c: { dtype: 'int32', shape: [3, scratch.length], read: pieces },
    });
    const expected = new Int32Array(5 * scratch.length).map((_, at) => 1 + Math.floor(at / scratch.length));
    assert.ok(readFileSync(path).subarray(-expected.byteLength).equals(bytesOf(expected)));
  });

  it("copies a file's entries, unknown dtypes too, even onto the file itself", async () => {
    const raws: Raw[] = [
      ['q', 'F3_NEW', [8], Uint8Array.of(1, 2, 3)],
      ['z', 'C64', [2 ** 19 + 1], new Int32Array(2 ** 20 + 2).map((_, at) => at)],
      ['h', 'F16', [1], Uint16Array.of(0x7d01)],
    ];
    const path = join(folderWith({ m: build(raws, { format: 'pt' }) }), 'm');
    const file = await open(path);
    await save(path, file.entries, { metadata: file.metadata });
    const { tensors, metadata } = takeApart(path);
    for (const [name, tag, , data] of raws) {
      assert.equal(tensors.get(name)!.dtype, tag);
      assert.ok(tensors.get(name)!.data.equals(bytesOf(data)));
    }
    assert.deepEqual([metadata, tensors.get('z')!.position % 8], [{ format: 'pt' }, 0]);
    assert.deepEqual([...takeApart(await saved({ renamed: file.entries[0] })).tensors.keys()], ['renamed']);
    await file.close();
  });

  it('writes the metadata that it is given, and no other', async () => {
    const metadata = JSON.parse('{"format":"pt","__proto__":"\\ufeffx"}');
    const file = await load(build([], metadata));
    file.tensors.set('x', x);
    assert.deepEqual(takeApart(await saved(file.tensors, { metadata: file.metadata })).metadata, metadata);
    assert.equal(takeApart(await saved(file.tensors)).metadata, undefined);
  });

  it('refuses what it cannot write before it touches the destination', async () => {
    const cycle: Record<string, unknown> = {};
    cycle.self = cycle;
    const lacking = ['int4', 'uint4', 'int2', 'uint2', 'uint1', defineFloat({ exponentBits: 5, mantissaBits: 4 })];
    const cases: [unknown, string, unknown?][] = [
      ...lacking.map((dtype): [unknown, string] => [{ x, y: zeros([8], { dtype }) }, 'UNSUPPORTED_DTYPE']),
      [{ y: zeros([3], { dtype: 'float4_e2m1fn' }) }, 'INVALID_SHAPE'],
      [{ y: lazy(() => x, 'F32') }, 'INVALID_DTYPE'],
      [cycle, 'TOO_LARGE'],
      ...[
        x,
        null,
        { __metadata__: x },
        { '\ud800': x },
        { 'a.b': x, a: { b: x } },
        { y: new Float32Array(2) },
        { y: [1] },
        new Map([[1, x]]),
      ].map((tree): [unknown, string] => [tree, 'INVALID_ARGUMENT']),
      [{ x }, 'INVALID_ARGUMENT', { metadata: { step: 1 } }],
      [{ x }, 'INVALID_ARGUMENT', { metadata: new Map([['a', 'b']]) }],
      [{ x }, 'UNKNOWN_OPTION', { meta: {} }],
    ];
    for (const [tree, code, options] of cases) {
      const stream = new WritableStream();
      await assert.rejects(save(stream, tree as never, options as never), { code });
      assert.equal(stream.locked, false);
    }
    await assert.rejects(save(join(folderWith(), 'm.pt'), { x }), { code: 'UNSUPPORTED_FORMAT' });
  });
});

describe('a save that fails midway', () => {
  it('leaves the old file whole, and nothing beside it', async () => {
    const folder = folderWith({ m: 'old' });
    const controller = new AbortController();
    const half = zeros([1], { dtype: 'float4_e2m1fn' });
    const faults: [never, object][] = [
      [lazy(() => Promise.reject(new RangeError('mine'))), RangeError],
      [lazy(() => x.to('float16')), { code: 'INVALID_DTYPE', message: /"y" is declared as float32 \[2\].*float16/ }],
      [lazy(() => x.reshape([1, 2])), { code: 'INVALID_SHAPE' }],
      [lazy(() => [x, x]), { code: 'INVALID_SHAPE' }],
      [lazy(() => [x.slice(1)]), { code: 'INVALID_SHAPE' }],
      [lazy(() => [half, half], 'float4_e2m1fn'), { message: /inside a byte/ }],
      [lazy(() => undefined), { code: 'INVALID_ARGUMENT' }],
      [lazy(() => (controller.abort(), x)), { name: 'AbortError' }],
    ];
    for (const [y, expected] of faults) {
      await assert.rejects(save(join(folder, 'm'), { x, y }, { signal: controller.signal }), expected);
      assert.deepEqual([readdirSync(folder), readFileSync(join(folder, 'm'), 'utf8')], [['m'], 'old']);
    }
  });

  it('fails with a flush in the background, though the later ones succeed', async (t) => {
    const folder = folderWith({ old: 'old' });
    const handle = await openFile(join(folder, 'old'));
    await handle.close();
    const sync = t.mock.method(Object.getPrototypeOf(handle), 'sync', async () => {});
    sync.mock.mockImplementationOnce(() => Promise.reject(new Error('bad sector')));
    const large = zeros([1 << 22]);
    await assert.rejects(save(join(folder, 'old'), { a: large, b: large }), {
      code: 'IO_ERROR',
      message: /bad sector/,
    });
    assert.deepEqual([readdirSync(folder), readFileSync(join(folder, 'old'), 'utf8')], [['old'], 'old']);
  });

  it('aborts a stream, even a stalled one', async () => {
    const { readable, writable } = new TransformStream();
    const consumed = assert.rejects(new Response(readable).arrayBuffer());
    await assert.rejects(save(writable, { y: lazy(() => []) }), { code: 'INVALID_SHAPE' });
    await consumed;
    const controller = new AbortController();
    const stalled = new WritableStream({ write: () => new Promise(() => setImmediate(() => controller.abort())) });
    await assert.rejects(save(stalled, { x }, { signal: controller.signal }), { name: 'AbortError' });
  });
});

describe('the path of a save', () => {
  it('does not exist until the file is whole', async () => {
    const path = join(folderWith(), 'm');
    await save(pathToFileURL(path), { x, y: lazy(() => (assert.ok(!existsSync(path)), x)) });
    assert.equal(takeApart(path).tensors.size, 2);
  });

  it('keeps its permissions, and stays a link if it was one', { skip: process.platform === 'win32' }, async () => {
    const folder = folderWith({ m: 'old' });
    chmodSync(join(folder, 'm'), 0o660);
    symlinkSync('m', join(folder, 'link'));
    await save(join(folder, 'link'), { x });
    assert.ok(lstatSync(join(folder, 'link')).isSymbolicLink());
    assert.deepEqual([statSync(join(folder, 'm')).mode & 0o777, takeApart(join(folder, 'm')).tensors.size], [0o660, 1]);
  });

  it('may be a link to a file that is not there yet', { skip: process.platform === 'win32' }, async () => {
    const [folder, other] = [folderWith(), folderWith()];
    symlinkSync(join(other, 'm'), join(folder, 'link'));
    await save(join(folder, 'link'), { x });
    assert.deepEqual([lstatSync(join(folder, 'link')).isSymbolicLink(), readdirSync(other)], [true, ['m']]);
  });

  it('may be as long as a name can be, but not a folder or in a missing one', async () => {
    const folder = folderWith();
    await save(join(folder, 'm'.repeat(255)), { x });
    await assert.rejects(save(folder, { x }), /is a folder/);
    await assert.rejects(save(join(folder, 'no', 'm'), { x }), {
      code: 'FILE_NOT_FOUND',
      message: /folder does not exist/,
    });
  });
});
