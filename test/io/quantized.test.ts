import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import { SCHEMES } from '../../src/formats/schemes.js';
import { fromBytes, quantize, QuantizedTensor, randn, tensor } from '../../src/index.js';
import { load, open } from '../../src/io/index.js';
import { seeded } from '../support/random.js';
import { assertHolds, build, folderWith, INDEX, takeApart, type Raw } from './files.js';
import { saved } from './tensors.js';
import { assertSameQuantized, VARIANTS } from './quantized.js';

describe('a quantised tensor in safetensors', () => {
  for (const [dtype, options, columns] of VARIANTS) {
    it(`comes back as ${dtype} ${JSON.stringify(options)}, whole, by rows and copied`, async () => {
      const x = randn([3, 3, columns], { seed: 1 });
      const tensors = { q: quantize(x, dtype, options), row: quantize(randn([columns], { seed: 2 }), dtype, options) };
      const bytes = await saved({ ...tensors, after: tensor([1], { dtype: 'float64' }) }, { metadata: { a: 'b' } });
      const file = await open(bytes);
      assert.deepEqual(file.metadata, { a: 'b' });
      assert.deepEqual(
        file.entries.map(({ name }) => name),
        ['q', 'row', 'after'],
      );
      assert.deepEqual(file.entries[0], {
        name: 'q',
        dtype,
        shape: x.shape,
        byteLength: tensors.q.byteLength,
        quantized: true,
      });
      for (const [name, q] of Object.entries(tensors)) assertSameQuantized(await file.read(name), q);
      assertSameQuantized(await file.read('q', { rows: [1, 3] }), tensors.q.slice(1, 3));
      assert.deepEqual((await file.read('q', { rows: [2, 2] })).shape, [0, 3, columns]);
      await assert.rejects(file.read('row', { rows: [0, 1] }), /only be read whole/);
      assert.deepEqual(await saved(file.entries, { metadata: file.metadata }), bytes);
      assert.deepEqual(await saved((await load(bytes)).tensors, { metadata: file.metadata }), bytes);
      for (const { dtype, position } of takeApart(bytes).tensors.values()) {
        assert.equal(position % ({ F32: 4, F64: 8 }[dtype] ?? 1), 0);
      }

      const inPieces = {
        dtype,
        shape: x.shape,
        quantized: options,
        read: () => [tensors.q.slice(0, 1), tensors.q.slice(1, 3)],
      };
      assert.deepEqual(await saved({ q: inPieces }), await saved({ q: tensors.q }));
    });
  }

  it('comes back in the schemes that can only be read', async () => {
    for (const { name: dtype, multiple, layout } of SCHEMES.filter(({ writable }) => !writable)) {
      const q = fromBytes(
        seeded(1)
          .bytes(2 * layout.bytes)
          .map((byte) => byte & 0x3f),
        { dtype, shape: [2, multiple] },
      );
      for (const format of ['safetensors', 'gguf'] as const) {
        const { tensors } = await load(await saved({ q: { dtype, shape: q.shape, read: () => q } }, { format }));
        assertSameQuantized(tensors.get('q'), q);
      }
    }
  });

  it('keeps scales that all rows share apart from one for each row', async () => {
    const x = randn([2, 4], { seed: 1 });
    const q = quantize(x, 'int8', { blockSize: 2, scale: tensor([[0.5, 0.01]]) });
    assertSameQuantized((await load(await saved({ q }))).tensors.get('q'), q);
  });

  it('takes other names for its scales where the usual ones are taken', async () => {
    const q = quantize(tensor([[127, 1, 2, 3]]), 'int8');
    const bytes = await saved({ w: q, w_scale: tensor([7]) });
    assertHolds(bytes, [['w_scale_', 'F32', [1, 1], Float32Array.of(1)]]);
    const { tensors } = await load(bytes);
    assertSameQuantized(tensors.get('w'), q);
    assert.equal(tensors.get('w_scale')!.item(), 7);
    await assert.rejects(saved({}, { metadata: { 'demitensor.quantized.w': '' } }), /reserved/);
  });

  it('is refused if its pieces are not what was declared', async () => {
    const x = randn([2, 32], { seed: 1 });
    const rows = (options) => [0, 1].map((row) => quantize(x.slice(row, row + 1), 'int8', options));
    const cases = [
      [undefined, rows({}), /add quantized: true/],
      [true, rows({ blockSize: 16 }), /blocks of 16/],
      [true, rows({}).slice(1), /only 1 rows/],
      [true, [...rows({}), ...rows({})], /more than 2 rows/],
      [true, [x], /not a QuantizedTensor/],
      [{ scale: 'tensor' }, rows({ scale: 'tensor' }), /different scales/],
    ];
    for (const [quantized, pieces, message] of cases) {
      await assert.rejects(saved({ q: { dtype: 'int8', shape: x.shape, quantized, read: () => pieces } }), message);
    }
  });
});

describe('layout version 1', () => {
  const codes: Raw = ['w', 'U8', [1, 2], Uint8Array.of(0xe1, 0x03)];
  const scale: Raw = ['s', 'F32', [1, 1], Float32Array.of(0.5)];
  const described = (changes = {}) => ({
    'demitensor.quantized.w': JSON.stringify({ version: 1, dtype: 'int4', shape: [1, 3], scales: 's', ...changes }),
  });

  it('is still read, and written, as in the fixture', async () => {
    const bytes = readFileSync(new URL('fixtures/quantized-v1.safetensors', import.meta.url));
    const { tensors } = await load(bytes);
    const ramp = (count: number, step: number) => Array.from({ length: count }, (_, at) => (at % 4) * step);
    assert.deepEqual(Object.fromEntries(Array.from(tensors, ([name, q]) => [name, q.to('float32').toArray()])), {
      int8: [[-63.5, 1, 2]],
      uint4: [[-2, 0, 12]],
      fp8: [
        [0.5, -112],
        [0, 0.25],
      ],
      binary: [[1, -1, -1, -1, -1, -1, -1, -1, 1]],
      mxfp4: [ramp(32, 2)],
      nvfp4: [ramp(16, 3)],
      q8_0: [ramp(32, 0.5)],
    });
    assert.deepEqual(await saved(tensors), bytes);
  });

  it('may have its codes and scales in different shards', async () => {
    const folder = folderWith({
      [INDEX]: JSON.stringify({ weight_map: { w: 'a', s: 'b' } }),
      a: build([codes], described()),
      b: build([scale], described()),
    });
    const { tensors, metadata } = await load(folder);
    assert.ok(tensors.get('w') instanceof QuantizedTensor);
    assert.deepEqual([tensors.size, tensors.get('w')!.to('float32').toArray(), metadata], [1, [[0.5, -1, 1.5]], {}]);
    await assert.rejects(load(`${folder}/a`), /"w" has lost its scales, "s"/);
  });

  it('is refused where the description and the tensors disagree', async () => {
    const changes = [
      { shape: [1, 5] },
      { shape: [] },
      { dtype: 'int8' },
      { dtype: 'q4_0' },
      { scales: undefined },
      { scales: 'w' },
      { zeroPoints: 's' },
      { blockSize: 0 },
      { blockSize: [1, 3] },
      { bitOrder: 'big' },
      { offset: 1 },
      { padding: 'other' },
    ];
    for (const change of changes) {
      await assert.rejects(
        load(build([codes, scale, ['other', 'F32', [1], Float32Array.of(1)]], described(change))),
        { code: 'INVALID_FILE', message: /"w"/ },
        JSON.stringify(change),
      );
    }
    for (const [change, message] of [
      [{ version: 3, dtype: 7 }, /"w" has layout version 3.*upgrade/],
      [{ dtype: 'int3' }, /"w" is quantised as "int3"/],
    ] as const) {
      await assert.rejects(open(build([codes, scale], described(change))), { code: 'UNSUPPORTED_FORMAT', message });
    }
  });
});
