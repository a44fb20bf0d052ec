/** Every scheme, written and read, against the scalar references. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { configure, fromBytes, quantize, randn, tensor, zeros } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { valuesOf } from '../support/codes.js';
import { guarded } from '../support/guard.js';
import { seeded } from '../support/random.js';
import { decodeGgml, ENCODERS, GGML } from './support/ggml.js';
import {
  assertSame,
  chunks,
  f32,
  guardedTensor,
  largestMagnitude,
  matrix,
  range,
  uniform,
  valuesIn,
  variedRows,
} from './support/numbers.js';
import { AFFINE, MX, referenceQuantize } from './support/reference.js';
import { fitting, multipleOf, titleOf, WRITABLE } from './support/schemes.js';

const NOISE = { rounding: 'stochastic', seed: 7, offset: 2 ** 32 - 50 };

const CASES = [
  ...[...AFFINE, ...Object.keys(MX), 'nvfp4'].map((dtype) => [dtype, {}]),
  ['int8', { scale: 'tensor' }],
  ['int8', { scale: 'block' }],
  ['int8', { blockSize: 1 }],
  ['int8', { zeroPoint: true, blockSize: 20 }],
  ['int8', { scale: 0.5, zeroPoint: -3, rounding: 'nearest-away' }],
  ['int8', { ...NOISE, blockSize: 48 }],
  ['uint8', { scale: 'tensor' }],
  ['uint8', { scale: 0.03, zeroPoint: 100, rounding: 'toward-zero' }],
  ['int4', { blockSize: 7, rounding: 'up' }],
  ['uint4', { blockSize: 128, rounding: 'down' }],
  ['float8_e4m3fn', { scale: 2 ** -8 }],
  ['float8_e4m3fn', { blockSize: 16, ...NOISE }],
  ['mxfp8', { scaleRule: 'ceil' }],
  ['mxfp6', { scaleRule: 'ceil', rounding: 'toward-zero' }],
  ['mxfp4', { scaleRule: 'ceil', ...NOISE }],
  ['nvfp4', { scale: 'tensor' }],
  ['nvfp4', { scale: 0.01, ...NOISE }],
] as const;

/** Around the widths of vectors, with row counts around those of tiles. */
const shapesFor = (dtype: string) =>
  [1, 2, 3, 7, 15, 16, 17, 31, 33, 63, 64, 65, 100, 257, 545].map((columns, position) => [
    [5, 1, 6, 17][position % 4],
    fitting(dtype, columns),
  ]);

const rootMeanSquare = (values: number[]) => Math.hypot(...values) / Math.sqrt(values.length);

function referenceTests() {
  for (const [dtype, options] of CASES) {
    it(`${titleOf(dtype, options)} equals the reference`, () => {
      const random = seeded(1);
      for (const shape of shapesFor(dtype)) {
        const rows = variedRows(random, ...shape);
        const quantized = quantize(guardedTensor(rows), dtype, options);
        const expected = referenceQuantize(rows, dtype, options);
        assert.deepEqual([quantized.dtype, quantized.shape, quantized.codes.shape], [dtype, shape, shape]);
        for (const part of ['outerScales', 'scales', 'zeroPoints', 'codes']) {
          assertSame(quantized[part] ? valuesOf(quantized[part]) : [], expected[part] ?? [], `${part} of ${shape}`);
        }
        assertSame(valuesIn(quantized), expected.values, `values of ${shape}`);
      }
    });
  }

  for (const bitOrder of ['little', 'big']) {
    it(`binary packs signs in ${bitOrder} order, and pads rows with zeros`, () => {
      const random = seeded(2);
      for (const shape of shapesFor('binary')) {
        const rows = matrix(...shape, () => random.pick([-2, -0, 0, 1e-45, 3, uniform(random)]));
        const quantized = quantize(guardedTensor(rows), 'binary', { bitOrder });
        const byteOf = (values) =>
          values.reduce((byte, value, at) => byte | (Number(value > 0) << (bitOrder === 'big' ? 7 - at : at)), 0);
        assertSame(
          quantized.toBytes(),
          rows.flatMap((row) => chunks(row, 8).map(byteOf)),
          `bytes of ${shape}`,
        );
        assertSame(
          valuesIn(quantized),
          rows.flat().map((value) => (value > 0 ? 1 : -1)),
          `values of ${shape}`,
        );
      }
    });
  }

  for (const [dtype, encodeBlock] of Object.entries(ENCODERS)) {
    it(`${dtype} has the reference's bytes`, () => {
      const random = seeded(3);
      for (const shape of shapesFor(dtype)) {
        const rows = variedRows(random, ...shape);
        assertSame(
          quantize(guardedTensor(rows), dtype).toBytes(),
          chunks(rows.flat(), 32).flatMap(encodeBlock),
          `${shape}`,
        );
      }
    });
  }

  for (const [dtype, { size, bytes: length }] of Object.entries(GGML)) {
    it(`${dtype} reads any bytes as the reference does`, () => {
      const random = seeded(4);
      for (const [rows, blocks] of [
        [1, 1],
        [3, 5],
        [17, 2],
      ]) {
        const bytes = random.bytes(rows * blocks * length);
        const quantized = fromBytes(guarded(bytes, random.pick(['start', 'end'])), {
          dtype,
          shape: [rows, blocks * size],
        });
        assertSame(valuesIn(quantized), decodeGgml(dtype, bytes), `${rows} rows of ${blocks} blocks`);
      }
    });
  }

  for (const [dtype, levels] of [
    ['q4_k', 16],
    ['q6_k', 64],
  ]) {
    it(`${dtype} is as close as an even grid over the values`, () => {
      const random = seeded(5);
      for (const shape of [
        [1, 256],
        [3, 768],
        [17, 256],
      ]) {
        const rows = matrix(...shape, () => uniform(random));
        const decoded = decodeGgml(dtype, quantize(guardedTensor(rows), dtype).toBytes());
        const error = rootMeanSquare(rows.flat().map((value, index) => value - decoded[index]));
        assert.ok(error < (1.05 * 2) / levels / Math.sqrt(12), `${error} at ${shape}`);
      }
    });
  }
}

const FLOAT32_MAX = f32(3.4028234e38);
const EXTREMES = [0, 1e-45, 1e-42, 1e-38, 3e-37, 1e-30, 1e-9, 1e-6, 1, 65504, 6e5, 1e7, 1e20, 2e38, FLOAT32_MAX].map(
  f32,
);

/**
 * As a share of a block's largest magnitude: half the widest step of the grid, or what is clipped where a scale is a
 * power of two or the grid is lopsided. A rounded zero point shifts the grid by up to half a step more.
 */
const WORST_ERROR = {
  ...{ int8: 0.5 / 127, int4: 0.5 / 7, uint8: 2 / 255, uint4: 2 / 15 },
  ...{ float8_e4m3fn: 16 / 448, float8_e4m3fnuz: 8 / 240, float8_e5m2: 1 / 14, float8_e5m2fnuz: 1 / 14 },
  ...{ mxfp8: 1 / 8, mxfp8_e5m2: 1 / 8, mxfp6: 1 / 16, mxfp6_e3m2: 1 / 8, mxfp4: 1 / 4, nvfp4: 1 / 6 + 1 / 16 },
  ...{ q8_0: 0.5 / 127 + 2 ** -11, q5_0: 1 / 16, q5_1: 1 / 31, q4_0: 1 / 8, q4_1: 1 / 15, q6_k: 1 / 32, q4_k: 2 / 15 },
  ...{ q2_k: 2 / 3, q3_k: 1 / 4, q5_k: 2 / 31, iq4_nl: 24 / 127, iq4_xs: 24 / 127 },
};

function extremeTests() {
  for (const [dtype, options] of [...WRITABLE.map((dtype) => [dtype, {}]), ['mxfp4', { scaleRule: 'ceil' }]]) {
    it(`${titleOf(dtype, options)} gives zero, tiny and huge blocks finite values, or refuses them by row`, () => {
      const random = seeded(6);
      const patterns = [() => 1, () => -1, (at) => (at % 2 ? 1 : -1), (at) => Number(at === 5), () => uniform(random)];
      for (const magnitude of EXTREMES) {
        for (const pattern of patterns) {
          const rows = matrix(3, 256, (row, at) => (row === 2 ? magnitude * pattern(at) : uniform(random)));
          let values: number[];
          try {
            values = valuesIn(quantize(guardedTensor(rows), dtype, options)).slice(512);
          } catch (error) {
            assert.ok(magnitude > (dtype in GGML ? 65504 : 1e38), `${magnitude}: ${error}`);
            assert.equal(error.code, 'OVERFLOW');
            assert.match(error.message, /row 2\b/);
            continue;
          }
          const error = largestMagnitude(values.map((value, at) => value - rows[2][at]));
          // A scale may underflow: ggml's are float16, and MX's stop at 2^-127.
          const lost = magnitude <= (dtype in GGML ? 1e-5 : 1e-37);
          if (dtype !== 'binary')
            assert.ok(
              error <= magnitude * (lost ? 1 : 1.02 * WORST_ERROR[dtype]),
              `${magnitude} times ${pattern} is off by ${error}`,
            );
        }
      }
    });

    it(`${titleOf(dtype, options)} names the first row that is not finite`, () => {
      const columns = fitting(dtype, 67);
      for (const value of [NaN, Infinity, -Infinity]) {
        for (const [row, column] of [
          [0, 0],
          [11, 33],
          [18, columns - 1],
        ]) {
          const rows = matrix(19, columns, (at, position) =>
            (at === row || at === 18) && position === column ? value : position,
          );
          const message = new RegExp(`row ${row}\\b`);
          assert.throws(() => quantize(guardedTensor(rows), dtype, options), { code: 'INVALID_ARGUMENT', message });
        }
      }
    });
  }

  it('names a row that is not finite whatever the scale', () => {
    const x = tensor([
      [1, 2],
      [NaN, 3],
      [4, 5],
    ]);
    for (const scale of ['tensor', 'block', 0.5]) {
      assert.throws(() => quantize(x, 'int8', { scale }), { code: 'INVALID_ARGUMENT', message: /row 1\b/ });
    }
  });
}

function independenceTests() {
  for (const dtype of WRITABLE) {
    it(`${dtype} gives a row the same codes alone as in a batch`, () => {
      const x = guardedTensor(variedRows(seeded(7), 19, fitting(dtype, 75)));
      const batch = quantize(x, dtype);
      for (const row of range(19)) {
        assertSame(
          quantize(x.slice(row, row + 1).reshape([-1]), dtype).toBytes(),
          batch.slice(row, row + 1).toBytes(),
          `row ${row}`,
        );
      }
    });
  }

  it('continues stochastic rounding from an offset', () => {
    const x = guardedTensor(variedRows(seeded(8), 9, 50));
    const options = { ...NOISE, blockSize: 48 };
    const rest = quantize(x.slice(4), 'int8', { ...options, offset: NOISE.offset + 4 * 50 });
    assertSame(rest.toBytes(), quantize(x, 'int8', options).slice(4).toBytes(), 'bytes');
  });

  it('rounds any dtype and layout to float32 first', () => {
    const wide = tensor(
      Float64Array.from(range(6 * 64), (at) => Math.sin(at) * 9),
      { shape: [2, 3, 64] },
    );
    const views = [
      wide,
      wide.to('bfloat16'),
      wide.to('int8'),
      wide.to('float32').transpose([1, 0, 2]),
      wide.to('float32').slice(undefined, undefined, { axis: 2, step: -2 }),
    ];
    for (const x of views) {
      const plain = tensor(x.toFloat32Array(), { shape: [6, x.shape[2]] });
      for (const dtype of ['int4', 'q8_0']) {
        const quantized = quantize(x, dtype);
        assert.deepEqual(quantized.shape, x.shape);
        assertSame(quantized.toBytes(), quantize(plain, dtype).toBytes(), `${x.dtype} to ${dtype}`);
      }
    }
  });

  it('converts as if through float32', () => {
    const x = guardedTensor(variedRows(seeded(9), 5, 64));
    for (const [dtype, target, options] of [
      ['q4_0', 'bfloat16'],
      ['int8', 'float16', { rounding: 'up' }],
      ['mxfp4', 'int8', NOISE],
    ]) {
      const quantized = quantize(x, dtype);
      const out = zeros([5, 64], { dtype: target });
      assert.equal(quantized.to(target, { ...options, out }), out);
      assertSame(out.toBytes(), quantized.to('float32').to(target, options).toBytes(), `${dtype} to ${target}`);
    }
  });

  it('takes tensors without rows or without columns', () => {
    for (const dtype of WRITABLE) {
      for (const shape of [
        [0, multipleOf(dtype)],
        [2, 0],
      ]) {
        assert.deepEqual(quantize(zeros(shape), dtype).to('float32').shape, shape, dtype);
      }
    }
  });

  it('gives the same bytes, and names the same row, at any thread count', () => {
    const x = randn([601, 512], { seed: 1 });
    const spoiled = x.to('float32');
    for (const row of [207, 208, 590]) spoiled.data[row * 512 + 9] = NaN;
    const cases = [
      ['int8'],
      ['int8', { scale: 'tensor' }],
      ['int8', { ...NOISE, blockSize: 48 }],
      ['binary'],
      ['mxfp4'],
      ['q4_0'],
      ['q4_k'],
    ];
    for (const [dtype, options] of cases) {
      const [alone, together] = [1, 3].map((threads) => {
        configure({ threads });
        assert.throws(() => quantize(spoiled, dtype, options), { message: /row 207\b/ });
        const quantized = quantize(x, dtype, options);
        return Buffer.concat([quantized.toBytes(), quantized.to('float32').toBytes()]);
      });
      assert.ok(alone.equals(together), titleOf(dtype, options));
    }
  });
}

function quantizeTests() {
  referenceTests();
  extremeTests();
  independenceTests();
}

onEachBackend('quantize', quantizeTests, { reducedFeatures: true });
