/** Taking quantised tensors apart, by rows or into codes and scales, and putting them together. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, concat, fromBytes, fromCodes, quantize, QuantizedTensor, tensor } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { seeded } from '../support/random.js';
import { assertSame, chunks, f32, guardedTensor, matrix, range, valuesIn, variedRows } from './support/numbers.js';
import { referenceQuantize } from './support/reference.js';
import { fitting, partsOf, randomQuantized, titleOf } from './support/schemes.js';

/** One of each way to lay out codes and scales. */
const LAYOUTS = [
  ['int8', {}],
  ['int8', { scale: 'tensor' }],
  ['uint4', { blockSize: 8 }],
  ['binary', { bitOrder: 'big' }],
  ['mxfp6', {}],
  ['nvfp4', {}],
  ['nvfp4', { scale: 'tensor' }],
  ['q5_1', {}],
  ['q3_k', {}],
] as const;

function rowTests() {
  for (const [dtype, options] of LAYOUTS) {
    it(`${titleOf(dtype, options)} slices, takes, joins and is put together again`, () => {
      const columns = fitting(dtype, 37);
      const { quantized, values } = randomQuantized(seeded(1), dtype, [7, columns], options);
      const picks = (indices) => quantized.take(tensor(Int32Array.from(indices)));
      const odd = quantized.slice(1, undefined, { step: 2 });
      for (const [result, rows] of [
        [quantized.slice(2, 5), [2, 3, 4]],
        [quantized.slice(-2), [5, 6]],
        [quantized.slice(3, 3), []],
        [odd, [1, 3, 5]],
        [quantized.slice(undefined, undefined, { step: -3 }), [6, 3, 0]],
        [picks([6, 0, 0, 3]), [6, 0, 0, 3]],
        [picks([]), []],
        [concat([odd, quantized.slice(0, 0), picks([2]), quantized]), [1, 3, 5, 2, ...range(7)]],
      ]) {
        assert.ok(result instanceof QuantizedTensor);
        assert.deepEqual(
          [result.dtype, result.shape, result.size],
          [dtype, [rows.length, columns], rows.length * columns],
        );
        assertSame(
          valuesIn(result),
          rows.flatMap((row) => values[row]),
          `rows ${rows}`,
        );
        assert.equal(result.byteLength, result.toBytes().length);
        assertSame(fromCodes(...partsOf(result)).toBytes(), result.toBytes(), `the parts of rows ${rows}`);
      }
    });

    if (options.scale === 'tensor') continue;
    it(`${titleOf(dtype, options)} grows in batches to what it is in one`, () => {
      const x = guardedTensor(variedRows(seeded(2), 8, fitting(dtype, 37)));
      const batches = [x.slice(0, 1), x.slice(1, 6), x.slice(6)].map((batch) => quantize(batch, dtype, options));
      assertSame(concat(batches).toBytes(), quantize(x, dtype, options).toBytes(), 'bytes');
    });
  }

  it('joins tensors that each have one scale, and keeps their values', () => {
    const parts = [
      [[1, 2, 3]],
      [
        [100, -50, 7],
        [0, 1, 2],
      ],
    ].map((rows) => quantize(tensor(rows), 'uint8', { scale: 'tensor' }));
    assertSame(valuesIn(concat(parts)), parts.flatMap(valuesIn), 'values');
  });

  it('slices and takes along the first of several leading axes', () => {
    const rows = variedRows(seeded(3), 6, 5);
    const quantized = quantize(tensor(rows).reshape([3, 2, 5]), 'int4', { blockSize: 2 });
    const planes = chunks(referenceQuantize(rows, 'int4', { blockSize: 2 }).values, 10);
    assert.deepEqual(quantized.scales.shape, [3, 2, 3]);
    assertSame(valuesIn(quantized.slice(1)), planes.slice(1).flat(), 'slice');
    const taken = quantized.take(tensor(Int32Array.of(2, 0), { shape: [1, 2] }));
    assert.deepEqual(taken.shape, [1, 2, 2, 5]);
    assertSame(valuesIn(taken), [...planes[2], ...planes[0]], 'take');
  });

  it('takes scales and zero points for the tensor, rows, columns or blocks', () => {
    const codes = matrix(3, 4, (row, column) => 20 * row + 3 * column);
    for (const [shape, blockSize, indexOf] of [
      [[], undefined, () => 0],
      [[3], undefined, (row) => row],
      [[3, 1], undefined, (row) => row],
      [[4], 1, (_, column) => column],
      [[1, 2], 3, (_, column) => Math.floor(column / 3)],
      [[3, 2], 2, (row, column) => 2 * row + (column >> 1)],
    ]) {
      const positions = range(shape.reduce((size, length) => size * length, 1));
      const scales = tensor(
        Float32Array.from(positions, (at) => 0.1 * (at + 1)),
        { shape },
      );
      const zeroPoints = tensor(
        Uint8Array.from(positions, (at) => 200 - at),
        { shape },
      );
      const expected = matrix(
        3,
        4,
        (row, column) => (codes[row][column] - 200 + indexOf(row, column)) * f32(0.1 * (indexOf(row, column) + 1)),
      );
      const assembled = fromCodes(tensor(codes, { dtype: 'uint8' }), { scales, zeroPoints, blockSize });
      assertSame(valuesIn(assembled), expected.flat(), `scales of [${shape}]`);
      const again = quantize(tensor(expected), 'uint8', { scale: scales, zeroPoint: zeroPoints, blockSize });
      assert.deepEqual(again.codes.toArray(), codes, `quantised with scales of [${shape}]`);
    }
  });

  it('joins tensors with shared scales inside compile', () => {
    const [first, second] = [2, 3].map((scales) => fromCodes(tensor([[1, -2]], { dtype: 'int8' }), { scales }));
    assert.deepEqual(valuesIn(compile((other) => concat([first, other]))(second)), [2, -4, 3, -6]);
  });

  it('takes codes in any layout, and narrow scales', () => {
    const codes = tensor(
      [
        [1, -2],
        [3, 4],
        [-5, 6],
      ],
      { dtype: 'int4' },
    ).transpose();
    const assembled = fromCodes(codes, { scales: tensor([0.5, 2], { dtype: 'bfloat16' }) });
    assert.deepEqual(assembled.to('float32').toArray(), [
      [0.5, 1.5, -2.5],
      [-4, 8, 12],
    ]);
  });

  it('reads its own bytes again, at any alignment', () => {
    const x = guardedTensor(variedRows(seeded(4), 3, 64));
    for (const dtype of ['q5_1', 'mxfp6', 'binary']) {
      const quantized = quantize(x, dtype);
      const shifted = Uint8Array.of(0, ...quantized.toBytes(), 0).subarray(1, -1);
      assertSame(valuesIn(fromBytes(shifted, { dtype, shape: x.shape })), valuesIn(quantized), dtype);
    }
  });

  it('shares the bytes that it is given, and copies those that it gives', () => {
    const bytes = Uint8Array.of(0b01);
    const quantized = fromBytes(bytes, { dtype: 'binary', shape: [2] });
    assert.deepEqual(valuesIn(quantized), [1, -1]);
    bytes[0] = 0b10;
    quantized.toBytes().fill(0);
    assert.deepEqual(valuesIn(quantized), [-1, 1]);
  });
}

onEachBackend('quantised rows', rowTests, { reducedFeatures: true });
