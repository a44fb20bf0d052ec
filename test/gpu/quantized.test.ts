/** Quantising and dequantising give the bits of the CPU, which test/quantized holds to references. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { concat, quantize, tensor } from '../../src/index.js';
import { fakeQuantize } from '../../src/nn/index.js';
import { matrix, uniform, variedRows } from '../quantized/support/numbers.js';
import { ALL, fitting, randomQuantized, titleOf, WRITABLE } from '../quantized/support/schemes.js';
import { seeded } from '../support/random.js';
import { ALL as EVERY_CASE, onGpu, run, SEED, some } from './support.js';

const ALWAYS = ['int8', 'binary', 'q4_0', 'q4_k', 'q6_k', 'mxfp4', 'nvfp4'];
const OPTIONS = [
  ['uint4', { blockSize: 7 }],
  ['int8', { scale: 'tensor', zeroPoint: true, rounding: 'up' }],
  ['int4', { scale: 0.1, zeroPoint: 1 }],
  ['float8_e4m3fn', { rounding: 'stochastic', seed: 5, offset: 77 }],
  ['mxfp8', { scaleRule: 'ceil', rounding: 'down' }],
  ['binary', { bitOrder: 'big' }],
] as const;

onGpu('quantised tensors', (gpu) => {
  const random = seeded(SEED);
  const plain = [...new Set([...ALWAYS, ...some(WRITABLE, 4)])].map((dtype) => [dtype, {}] as const);

  for (const [dtype, options] of [...plain, ...some(OPTIONS, 2)]) {
    it(`quantize to ${titleOf(dtype, options)}`, async () => {
      const columns = fitting(dtype, 77);
      // Down to subnormals, and to scales whose reciprocals overflow.
      const sized = matrix(170, columns, (row) => uniform(random) * 2 ** (15 - row));
      const x = concat(
        [variedRows(random, 60, columns), sized, matrix(2, columns, (row) => (row ? -0 : 0))].map((rows) =>
          tensor(rows),
        ),
      );
      const [actual, expected] = [
        await run(gpu, (values) => quantize(values, dtype, options), x),
        quantize(x, dtype, options),
      ];
      assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape]);
      const [bytes, wanted] = [actual.toBytes(), expected.toBytes()];
      assert.deepEqual([bytes.length, bytes.findIndex((byte, at) => byte !== wanted[at])], [wanted.length, -1]);
    });
  }

  for (const [dtype, options] of [
    ...some(ALL, 3).map((each) => [each, {}] as const),
    ...some(OPTIONS.slice(0, 3), 3),
  ]) {
    it(`dequantise ${titleOf(dtype, options)}`, async () => {
      const { quantized } = randomQuantized(random, dtype, [9, fitting(dtype, 77)], options);
      const target = random.pick(['float32', 'float32', 'bfloat16']);
      const fn = (q) => q.take([8, 0, 3]).to(target);
      assert.deepEqual((await run(gpu, fn, quantized)).toBytes(), fn(quantized).toBytes());
    });
  }

  // Blocks of 256 take seconds to compile.
  for (const dtype of some(['q4_1', 'q5_0', 'iq4_nl', ...(EVERY_CASE ? ['q2_k', 'q3_k', 'iq4_xs'] : [])], 3)) {
    it(`quantize to ${dtype} with importance`, async () => {
      const x = tensor(variedRows(random, 9, 512));
      const [importance] = matrix(1, 512, (_, column) => (column < 40 ? 0 : 2 ** (9 * uniform(random) - 120)));
      const fn = (values, given) => quantize(values, dtype, { importance: given });
      assert.deepEqual((await run(gpu, fn, x, tensor(importance))).toBytes(), fn(x, tensor(importance)).toBytes());
      await assert.rejects(run(gpu, fn, x, tensor(importance).neg()), { code: 'INVALID_ARGUMENT' });
    });
  }

  it('survive a trip to the device, and fakeQuantize', async () => {
    const x = tensor(variedRows(random, 6, 32))
      .reshape([2, 3, 32])
      .to('float16');
    const quantized = quantize(x, 'uint4', { blockSize: 5 });
    assert.deepEqual((await gpu.upload(quantized).read()).toBytes(), quantized.toBytes());
    assert.deepEqual((await run(gpu, (y) => fakeQuantize(y, 'q8_0'), x)).toBytes(), fakeQuantize(x, 'q8_0').toBytes());
  });

  it('refuse the values that the CPU refuses', async () => {
    const row = (value: number) => tensor([[...Array(31).fill(1), value]]);
    for (const [dtype, large] of [
      ['q8_0', 1e7],
      ['int8', 3.4028234e38],
    ] as const) {
      const compiled = gpu.compile((x) => quantize(x, dtype));
      for (const value of [NaN, -Infinity])
        await assert.rejects(compiled(row(value)).read(), { code: 'INVALID_ARGUMENT' });
      assert.throws(() => quantize(row(large), dtype), { code: 'OVERFLOW' });
      await assert.rejects(compiled(row(large)).read(), { code: 'OVERFLOW' });
      await compiled(row(1000)).read();
    }
  });
});
