import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { quantize, tensor, zeros } from '../../src/index.js';
import { load, open, save } from '../../src/io/index.js';
import { openContents } from '../../src/io/reading.js';
import { seeded } from '../support/random.js';
import { folderWith, takeApart, writeSparse } from './files.js';
import { saved } from './tensors.js';
import * as gguf from './gguf-files.js';
import { AWKWARD_KEYS, buildGguf, list, number, splitKeys, string, uint32, type Key, type Raw } from './gguf-files.js';

const asGguf = (tensors, metadata?) => saved(tensors, { format: 'gguf', metadata });
const rewritten = async (source) => {
  const { tensors, metadata } = await load(source);
  return asGguf(tensors, metadata);
};
const floats = (name: string, ...values: number[]): Raw => [name, gguf.F32, [values.length], Float32Array.from(values)];
const valuesOf = async (source) =>
  Array.from((await load(source)).tensors, ([name, x]) => [name, x.to('float32').toArray()]);

const TENSORS: Raw[] = [
  ['matrix', gguf.F32, [2, 3], Float32Array.of(1, 2, 3, 4, 5, 6)],
  ['2', gguf.F16, [], Uint16Array.of(0x3e00)],
  ['empty', gguf.I8, [2, 0], new Uint8Array(0)],
  ['q', gguf.Q8_0, [2, 1, 32], Buffer.concat([gguf.q8Block(-16), gguf.q8Block(40)])],
];

describe('GGUF tensors', () => {
  it('are read with the last axis last, whole and by rows', async () => {
    const file = await open(buildGguf([], TENSORS));
    assert.deepEqual(file.entries, [
      { name: 'matrix', dtype: 'float32', shape: [2, 3], byteLength: 24 },
      { name: '2', dtype: 'float16', shape: [], byteLength: 2 },
      { name: 'empty', dtype: 'int8', shape: [2, 0], byteLength: 0 },
      { name: 'q', dtype: 'q8_0', shape: [2, 1, 32], byteLength: 68, quantized: true },
    ]);
    const read = async (name, rows?) => (await file.read(name, { rows })).to('float32').toArray();
    assert.deepEqual(await read('matrix', [1, 2]), [[4, 5, 6]]);
    assert.equal(await read('2'), 1.5);
    assert.deepEqual(await read('q', [1, 2]), [[gguf.q8Values(40)]]);
  });

  it('follow the declared alignment, after a header of any length', async () => {
    const tensors = [floats('a', 1, 2, 3, 4), floats('b', 5, 6, 7, 8), floats('c', 9, 10, 11, 12)];
    const expected = tensors.map(([name, , , data]) => [name, [...(data as Float32Array)]]);
    for (const alignment of [1, 16, 32, 64]) {
      for (let length = 0; length <= 64; length++) {
        const keys: Key[] = [
          ['general.alignment', uint32(alignment)],
          ['pad', string('x'.repeat(length))],
        ];
        const bytes = buildGguf(keys, tensors, { alignment });
        assert.deepEqual(await valuesOf(bytes), expected);
        assert.deepEqual(await rewritten(bytes), bytes);
      }
    }
  });

  it('may be stored in any order, with gaps, and without the last padding', async () => {
    const placed: Raw[] = [
      ['a', gguf.F32, [1], Float32Array.of(1), 64],
      ['b', gguf.F32, [1], Float32Array.of(2), 0],
    ];
    const bytes = Buffer.concat([buildGguf([], placed), gguf.u32(0x40400000)]);
    assert.deepEqual(await valuesOf(bytes), [
      ['a', [3]],
      ['b', [1]],
    ]);
  });

  it('of a type that we lack are listed, and copied to GGUF alone', async () => {
    const random = seeded(1);
    const bytes = buildGguf(
      [],
      [['new', 99, [5], random.bytes(40)], floats('x', 1), ['last', 98, [1], random.bytes(7)]],
    );
    const file = await open(bytes);
    assert.deepEqual(
      file.entries.map(({ dtype, byteLength }) => [dtype, byteLength]),
      [
        ['GGML_TYPE_99', 64],
        ['float32', 4],
        ['GGML_TYPE_98', 32],
      ],
    );
    assert.deepEqual(await asGguf(file.entries, file.metadata), bytes);
    await assert.rejects(file.read('new'), { code: 'UNSUPPORTED_DTYPE' });
    await assert.rejects(saved(file.entries), /"new" is GGML_TYPE_99, which can be copied only to gguf/);
  });

  it('of a dtype that GGUF lacks are refused', async () => {
    await assert.rejects(asGguf({ x: zeros([2], { dtype: 'uint8' }) }), /"x" is uint8, which GGUF lacks/);
    await assert.rejects(asGguf({ x: quantize(zeros([2, 32]), 'int8') }), /"x" is scaled int8, which GGUF lacks/);
    await assert.rejects(asGguf({ x: quantize(zeros([2, 32]), 'mxfp4') }), { code: 'UNSUPPORTED_DTYPE' });
  });

  it('past 4 GiB are read with little memory, and nothing else but the header is', async () => {
    const rows = 2 ** 27 + 2 ** 25;
    const tokens = list(
      8,
      Array.from({ length: 150_000 }, (_, at) => string(`Ġtoken${at}`)),
    );
    const header = buildGguf(
      [['tokens', tokens]],
      [
        ['big', gguf.Q8_0, [rows, 32], new Uint8Array(0)],
        ['after', gguf.F32, [1], new Uint8Array(0), rows * 34],
      ],
    );
    const row = Math.floor(2 ** 32 / 34);
    const path = writeSparse(join(folderWith(), 'big.gguf'), header, rows * 34 + 4, [
      [row * 34, Buffer.concat([gguf.q8Block(1), gguf.q8Block(2)])],
      [rows * 34, Float32Array.of(9)],
    ]);
    const script = `
      import { open as openFile } from 'node:fs/promises';
      import { open } from '${new URL('../../dist/io/index.js', import.meta.url)}';
      const handle = await openFile(process.argv[1]);
      const handles = Object.getPrototypeOf(handle);
      await handle.close();
      const { read } = handles;
      let bytesRead = 0;
      handles.read = function (target, at, length, position) {
        bytesRead += length;
        return read.call(this, target, at, length, position);
      };
      const file = await open(process.argv[1]);
      const forHeader = bytesRead;
      const rows = (await file.read('big', { rows: [${row}, ${row + 2}] })).to('float32').toArray();
      const found = [rows, (await file.read('after')).item(), file.metadata.tokens.at(-1), bytesRead - forHeader];
      await file.close();
      console.log(JSON.stringify({ found, forHeader, peak: process.resourceUsage().maxRSS * 1024 }));`;
    const { found, forHeader, peak } = JSON.parse(
      String(execFileSync(process.execPath, ['--input-type=module', '-e', script, path])),
    );
    assert.deepEqual(found, [[gguf.q8Values(1), gguf.q8Values(2)], 9, 'Ġtoken149999', 2 * 34 + 4]);
    assert.ok(forHeader <= header.length + 2 ** 20, `${forHeader} bytes read`);
    assert.ok(peak < 200e6, `${peak} bytes of memory`);
  });
});

describe('GGUF metadata', () => {
  it('is read as plain values', async () => {
    const { metadata } = await load(buildGguf(AWKWARD_KEYS));
    assert.deepEqual(Object.fromEntries(Object.entries(metadata)), {
      name: '\ufeffnaïve 😀 \ufffd',
      2: 1,
      one: 1,
      ['__proto__']: true,
      u8: 255,
      i8: -128,
      u16: 65535,
      i16: -2,
      i32: 7,
      u64: 2n ** 64n - 1n,
      i64: 5n,
      f64: -0,
      nan: NaN,
      nan64: NaN,
      scores: new Float32Array(Uint32Array.of(0x7fa00001, 0x40000000).buffer),
      tokens: ['\ufeff', '', '\udce2\udc96A\udcff'],
      flags: [false, true],
      none: [],
      nested: [[], Uint32Array.of(3), ['a'], new Int16Array(0)],
      'k\udc80': '',
    });
  });

  it('keeps each token of a long vocabulary, whatever its neighbours', async () => {
    const odd = [
      '',
      '\0',
      '\0'.repeat(7),
      'a\0\0\0',
      '\0'.repeat(6),
      '\ufffd',
      '\udcc3',
      '\ufeff',
      '\x7f\x80\u07ff\u0800😀',
    ];
    odd.push(...[24, 25, 26, 127, 128, 256].map((length) => 'x'.repeat(length)), 'é'.repeat(64));
    // Far enough apart for each to be the only odd one among those that are decoded together.
    const tokens = odd.flatMap((token) => [...Array.from({ length: 1100 }, (_, at) => `Ġ${at}`), token]).concat(odd);
    const bytes = Buffer.from(await asGguf({}, { tokens }));
    const stored = tokens.flatMap((token) => {
      const text = token === '\udcc3' ? Buffer.of(0xc3) : Buffer.from(token);
      return [Buffer.from(BigUint64Array.of(BigInt(text.length)).buffer), text];
    });
    assert.ok(bytes.includes(Buffer.concat(stored)));
    assert.deepEqual((await load(bytes)).metadata.tokens, tokens);
  });

  it('survives a rewrite byte for byte, in both versions', async () => {
    for (const version of [2, 3]) {
      const bytes = buildGguf(AWKWARD_KEYS, TENSORS, { version });
      const { tensors, metadata } = await load(bytes);
      assert.deepEqual(await asGguf(tensors, metadata), bytes);
      assert.deepEqual(await asGguf(new Map(tensors), { ...metadata }), bytes);
      assert.deepEqual(await asGguf((await open(bytes)).entries, metadata), bytes);
    }
  });

  it('is not padded if it was all that its file held', async () => {
    const bytes = buildGguf(AWKWARD_KEYS, [], { alignment: 1 });
    assert.notEqual(bytes.length % 32, 0);
    assert.deepEqual(await rewritten(bytes), bytes);
  });

  it('keeps any bytes in a string', async () => {
    const random = seeded(2);
    const edges = [
      0x41, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xb2, 0xbd, 0xbf, 0xc0, 0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff,
    ];
    const texts = Array.from({ length: 5000 }, (_, at) =>
      Uint8Array.from({ length: at ? random.integer(0, 6) : 20000 }, () => random.pick(edges)),
    );
    const bytes = buildGguf([['tokens', list(8, texts.map(string))]]);
    assert.ok((await rewritten(bytes)).equals(bytes));
  });

  it('has the same lists of strings when it leaves them as they are stored', async () => {
    const random = seeded(3);
    const texts = Array.from({ length: 5000 }, (_, at) =>
      string(at % 2000 ? 'é'.repeat(random.integer(at < 3000 ? 1 : 0, at < 3000 ? 9 : 70)) : Uint8Array.of(0xff)),
    );
    const bytes = buildGguf([...AWKWARD_KEYS, ['many', list(8, texts)]]);
    const file = await openContents('test', bytes, { leavesStrings: true });
    const all = { ...file.metadata };
    assert.ok(file.storedStrings!.has('many'));
    for (const [key, stored] of file.storedStrings!) {
      const strings = (all[key] = new Array<string>(stored.length));
      stored.forEach((text, at) => (strings[at] = text));
    }
    assert.deepEqual(
      Object.fromEntries(Object.entries(all)),
      Object.fromEntries(Object.entries((await load(bytes)).metadata)),
    );
  });

  it("gives llama.cpp's keys their types, though their values are whole", async () => {
    const float32 = (value: number) => number(Float32Array.of(value));
    const keys: Key[] = [
      ['qwen2.rope.freq_base', float32(1e6)],
      ['qwen2.rope.scaling.factor', float32(4)],
      ['gemma2.final_logit_softcapping', float32(30)],
      ['qwen2.block_count', uint32(24)],
    ];
    const values = [1e6, 4, 30, 24];
    assert.deepEqual(await asGguf({}, Object.fromEntries(keys.map(([key], at) => [key, values[at]]))), buildGguf(keys));
  });

  it("refuses a model's tensors without their metadata, unless none is asked for", async () => {
    const tensors = { 'token_embd.weight': zeros([2, 2]), 'blk.0.attn_q.weight': zeros([2, 2]) };
    await assert.rejects(asGguf(tensors), /metadata/);
    assert.equal((await load(await asGguf(tensors, {}))).tensors.size, 2);
  });

  it('keeps the type of a number that is changed, and chooses one for a new number', async () => {
    const old = buildGguf([
      ['a', number(Float32Array.of(0.5))],
      ['gone', uint32(1)],
      ['b', number(BigInt64Array.of(1n))],
    ]);
    const { gone, ...kept } = (await load(old)).metadata;
    const added = { count: gone, below: -1, part: 0.5, big: 1n, exact: tensor(1, { dtype: 'float64' }) };
    const numbers = {
      a: Float32Array.of(2),
      b: BigInt64Array.of(3n),
      count: Uint32Array.of(1),
      below: Int32Array.of(-1),
      part: Float32Array.of(0.5),
      big: BigUint64Array.of(1n),
      exact: Float64Array.of(1),
    };
    const keys = Object.entries(numbers).map(([key, array]): Key => [key, number(array)]);
    const metadata = { ...kept, a: 2, b: 3, ...added };
    assert.deepEqual(await asGguf({}, metadata), buildGguf(keys));
    assert.deepEqual(await saved({}, { format: 'gguf-v2', metadata }), buildGguf(keys, [], { version: 2 }));
    await assert.rejects(asGguf({}, { ...kept, b: 1.5 }), /"b" is 1.5, which does not fit int64/);
  });

  it('refuses what GGUF cannot hold', async () => {
    const loop: unknown[] = [];
    await assert.rejects(asGguf({}, { loop: (loop.push(loop), loop) }), { code: 'TOO_LARGE' });
    for (const value of [
      2 ** 32,
      2n ** 64n,
      null,
      undefined,
      {},
      [1, 2],
      ['a', true],
      '\ud800',
      zeros([2]),
      new Array(2),
    ]) {
      await assert.rejects(asGguf({}, { k: value }), { code: 'INVALID_ARGUMENT', message: /metadata "k"/ });
    }
    for (const metadata of [{ 'general.alignment': 24 }, { 'general.alignment': '32' }, { 'split.count': 2 }]) {
      await assert.rejects(asGguf({}, metadata), { code: 'INVALID_ARGUMENT' });
    }
  });

  it('becomes JSON text in safetensors', async () => {
    const keys: Key[] = [
      ['name', string('a')],
      ['n', uint32(2)],
      ['ids', list(4, [uint32(1), uint32(3)])],
    ];
    const file = await load(buildGguf(keys));
    const { metadata } = takeApart(await saved(file.tensors, { metadata: file.metadata }));
    assert.deepEqual(metadata, { name: 'a', n: '2', ids: '[1,3]' });
  });
});

describe('a split GGUF model', () => {
  const NAMES = ['m-00001-of-00002.gguf', 'm-00002-of-00002.gguf'];
  const [a, b, c] = [floats('a', 1, 2), floats('b', 3), floats('c', 4, 5, 6, 7)];
  const ALL = [
    ['a', [1, 2]],
    ['b', [3]],
    ['c', [4, 5, 6, 7]],
  ];
  const name: Key = ['name', string('m')];
  const first = buildGguf([name, ...splitKeys(0, 2, 3)], [a, b]);
  const second = buildGguf(splitKeys(1, 2, 3), [c]);
  const model = (...parts: (Buffer | string)[]) =>
    folderWith(Object.fromEntries(parts.map((part, at) => [NAMES[at], part])));

  it('opens as one file, from any part or its folder', async () => {
    const folder = model(first, second);
    for (const path of [folder, ...NAMES.map((each) => join(folder, each))]) {
      assert.deepEqual(await valuesOf(path), ALL);
      assert.deepEqual(await rewritten(path), buildGguf([name], [a, b, c]));
    }
  });

  it('is read whether or not later parts have the alignment that only the first declares', async () => {
    const aligned = buildGguf([['general.alignment', uint32(256)], ...splitKeys(0, 2, 3)], [a], { alignment: 256 });
    for (const alignment of [32, 256]) {
      assert.deepEqual(await valuesOf(model(aligned, buildGguf(splitKeys(1, 2, 3), [b, c], { alignment }))), ALL);
    }
  });

  it('is refused if its parts do not belong together', async () => {
    await assert.rejects(open(model(first)), { code: 'FILE_NOT_FOUND', message: /"m-00002-of-00002.gguf" is missing/ });
    await assert.rejects(open(model(first, buildGguf(splitKeys(0, 2, 3), [c]))), /split.no is 0, not 1/);
    await assert.rejects(open(model(first, buildGguf(splitKeys(1, 2, 3)))), /split.tensors.count is 3, not 2/);
    await assert.rejects(open(model(first, buildGguf(splitKeys(1, 2, 3), [a]))), /"a" is in two parts/);
    await assert.rejects(open(model(first, 'version https://git-lfs')), /00002.gguf: is a Git LFS pointer/);
    await assert.rejects(open(first), /one of 2 parts.*model-00001-of-00002.gguf/);
  });

  it('is written whole or not at all', async () => {
    const { tensors, metadata } = await load(buildGguf([name], [a, b, c]));
    const folder = folderWith();
    const contents = () => readdirSync(folder).map((each) => [each, readFileSync(join(folder, each))]);
    const expected = [
      [NAMES[0], first],
      [NAMES[1], second],
    ];
    await save(join(folder, 'm.gguf'), tensors, { metadata, splitSize: 12 });
    assert.deepEqual(contents(), expected);

    const failing = { dtype: 'float32', shape: [4], read: () => Promise.reject(new Error('no more')) };
    await assert.rejects(save(join(folder, 'm.gguf'), { x: zeros([3]), failing }, { splitSize: 12 }), /no more/);
    await assert.rejects(save(join(folder, 'm.npz'), tensors, { splitSize: 12 }), /only GGUF/);
    assert.deepEqual(contents(), expected);
  });
});
