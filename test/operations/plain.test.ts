import assert from 'node:assert/strict';
import { once } from 'node:events';
import { it } from 'node:test';
import { Worker } from 'node:worker_threads';
import { fromPlain, quantize, randn, tensor, type PlainQuantizedTensor, type PlainTensor } from '../../src/index.js';
import { fitting, WRITABLE } from '../quantized/support/schemes.js';
import { assertCodes, FORMATS, randomCodes } from '../support/codes.js';
import { seeded } from '../support/random.js';
import { randomView } from '../support/views.js';

it('reads and writes version 1 of the plain form', () => {
  const fixtures: [PlainTensor, unknown][] = [
    [{ version: 1, dtype: 'float16', shape: [1, 2], data: Uint16Array.of(0x3c00, 0xc000) }, [[1, -2]]],
    [{ version: 1, dtype: 'int4', shape: [3], data: Uint8Array.of(0xe1, 0x03) }, [1, -2, 3]],
    [{ version: 1, dtype: 'int64', shape: [], data: BigInt64Array.of(-5n) }, -5n],
    [{ version: 1, dtype: 'float10_e5m4', shape: [1], data: Uint16Array.of(0xf8) }, [1.5]],
    [{ version: 1, dtype: 'float32', shape: [2, 0], data: new Float32Array(0) }, [[], []]],
  ];
  for (const [plain, values] of fixtures) {
    assert.deepEqual(fromPlain(plain).toArray(), values);
    assert.deepEqual(tensor(values as number[], { dtype: plain.dtype }).asPlain(), plain);
  }
});

it('carries every dtype to a Worker and back: cloned, transferred or shared', async (context) => {
  const [entry, loader] = [new URL('../../src/index.ts', import.meta.url).href, import.meta.resolve('tsx/esm/api')];
  const worker = new Worker(
    `const { parentPort } = require('node:worker_threads');
    import('${loader}').then(({ tsImport }) => tsImport('${entry}', '${entry}')).then(({ fromPlain }) =>
      parentPort.on('message', (plain) => {
        const x = fromPlain(plain);
        parentPort.postMessage(x.fill(x.flip()).asPlain());
      }));`,
    { eval: true, execArgv: [] },
  );
  context.after(() => worker.terminate());
  async function reversed(plain: PlainTensor, transfer: ArrayBuffer[] = []) {
    worker.postMessage(plain, transfer);
    return fromPlain((await once(worker, 'message'))[0]);
  }

  const random = seeded(1);
  for (const format of FORMATS) {
    const { view, codes } = randomView(random, format, [3, 7], (count) => randomCodes(random, format, count));
    assertCodes(await reversed(view.asPlain()), codes.toReversed(), () => format.name);
  }

  const moved = tensor([1, 2, 3]);
  const plain = moved.asPlain();
  assert.deepEqual((await reversed(plain, [plain.data.buffer as ArrayBuffer])).toArray(), [3, 2, 1]);
  assert.throws(() => moved.asPlain(), { code: 'BUFFER_GONE', message: /^asPlain: / });

  const shared = tensor(new Int32Array(new SharedArrayBuffer(16))).fill(tensor([1n, 2n, 3n, 4n]));
  await reversed(shared.slice(1).asPlain());
  assert.deepEqual(shared.toArray(), [1, 4, 3, 2]);
});

it('reads and writes version 1 of the plain form of a quantised tensor', () => {
  const plain: PlainQuantizedTensor = {
    version: 1,
    dtype: 'int4',
    shape: [1, 3],
    codes: { version: 1, dtype: 'uint8', shape: [1, 2], data: Uint8Array.of(0xe1, 0x07) },
    scales: { version: 1, dtype: 'float32', shape: [1, 1], data: Float32Array.of(0.5) },
  };
  assert.deepEqual(fromPlain(plain).to('float32').toArray(), [[0.5, -1, 3.5]]);
  assert.deepEqual(quantize(tensor([[0.5, -1, 3.5]]), 'int4').asPlain(), plain);
  for (const wrong of [
    { version: undefined },
    { shape: [1, 5] },
    { codes: undefined },
    { scales: 1 },
    { dtype: 'int3' },
  ])
    assert.throws(() => fromPlain({ ...plain, ...wrong } as never), { message: /^fromPlain: / });
});

it('reads and writes version 1 with zero points, blocks, outer scales and a bit order', () => {
  const row = (dtype: string, data) => ({ version: 1, dtype, shape: [1, data.length], data });
  const bytes = (...values: number[]) => row('uint8', Uint8Array.from(values));
  const scales = row('float32', Float32Array.of(0.5, 2));
  // q8_0 starts with a float16 scale, here 2. In nvfp4, 0x40 is a scale of 2, and the code 7 is 6.
  for (const [parts, values] of [
    [{ dtype: 'uint8', codes: bytes(1, 5, 9), scales, zeroPoints: bytes(3, 4), blockSize: 2 }, [-1, 1, 10]],
    [{ dtype: 'binary', codes: bytes(0xc0), bitOrder: 'big' }, [1, 1, -1, -1, -1, -1, -1, -1]],
    [{ dtype: 'q8_0', codes: bytes(0, 0x40, ...Array(32).fill(0xfd)) }, Array(32).fill(-6)],
    [
      {
        dtype: 'nvfp4',
        codes: bytes(...Array(8).fill(0x77)),
        scales: row('float8_e4m3fn', Uint8Array.of(0x40)),
        outerScales: row('float32', Float32Array.of(0.25)),
        blockSize: 16,
      },
      Array(16).fill(3),
    ],
  ] as const) {
    const plain = { version: 1, shape: [1, values.length], ...parts } as PlainQuantizedTensor;
    assert.deepEqual(fromPlain(plain).to('float32').toArray(), [values]);
    assert.deepEqual(fromPlain(plain).asPlain(), plain);
  }
});

it('refuses a newer plain form by its version', () => {
  for (const x of [tensor([1]), quantize(tensor([1]), 'int8')])
    assert.throws(() => fromPlain({ ...x.asPlain(), version: 2 } as never), {
      code: 'UNSUPPORTED_FORMAT',
      message: /of version 2, and this demitensor reads version 1/,
    });
});

it('copies every dtype and scheme into shared memory, which a clone of the plain form shares', () => {
  const random = seeded(2);
  for (const format of FORMATS) {
    const { view, codes } = randomView(random, format, [3, 7], (count) => randomCodes(random, format, count));
    const shared = fromPlain(structuredClone(view.toShared().asPlain()));
    assert.ok(shared.data.buffer instanceof SharedArrayBuffer);
    assertCodes(shared, codes, () => format.name);
  }
  const variants = [
    ...WRITABLE.map((scheme) => [scheme, {}] as const),
    ['binary', { bitOrder: 'big' }],
    ['uint4', { blockSize: 5 }],
    ['uint8', { scale: 'tensor' }],
    ['nvfp4', { scale: 'tensor' }],
  ] as const;
  for (const [scheme, options] of variants) {
    const original = quantize(randn([3, fitting(scheme, 13)], { seed: 1 }), scheme, options).slice(1);
    const plain = structuredClone(original.toShared().asPlain());
    for (const part of [plain.codes, plain.scales ?? plain.codes])
      assert.ok(part.data.buffer instanceof SharedArrayBuffer);
    assert.deepEqual(fromPlain(plain).to('float32').toArray(), original.to('float32').toArray(), scheme);
  }
});

it('shares memory with Float16Array', { skip: !('Float16Array' in globalThis) && 'this engine has none' }, () => {
  const halves = Reflect.get(globalThis, 'Float16Array').of(1, 2.5);
  const x = tensor(halves);
  x.mul(2, { out: x });
  assert.deepEqual([x.dtype, ...halves], ['float16', 2, 5]);
});
