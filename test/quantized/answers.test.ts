/** Small inputs whose answers are known from other tools, most of them from faults reported there. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { fromBytes, fromCodes, full, quantize, tensor } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { range, valuesIn } from './support/numbers.js';

const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString('hex');
const block = (values: number[]) => tensor(range(32).map((at) => values[at] ?? 0));
const codesFor = (values, dtype, options) => quantize(tensor(values), dtype, options).codes.toArray();
const allZero = (quantized) => valuesIn(quantized).every((value) => value === 0);

function answerTests() {
  it('a floating code keeps the sign of a zero, whatever else its row holds', () => {
    const rows = [
      [-0, 0],
      [-0, 448],
    ];
    assert.deepEqual(quantize(tensor(rows), 'float8_e4m3fn').to('float32').toArray(), rows);
  });

  it('a zero or nearly zero block has a finite scale and decodes to zeros', () => {
    for (const value of [0, 1e-38]) {
      const quantized = quantize(full([256], value), 'q6_k');
      if (value === 0) assert.equal(hex(quantized.toBytes().subarray(208)), '0000');
      assert.ok(allZero(quantized));
      for (const dtype of ['q8_0', 'q4_0']) assert.ok(allZero(quantize(full([32], value), dtype)), dtype);
    }
    assert.deepEqual(
      quantize(
        tensor([
          [0, 0],
          [0, 127],
        ]),
        'int8',
      ).scales.toArray(),
      [[0], [1]],
    );
  });

  it('a scale too large for float16 is an error', () => {
    assert.throws(() => quantize(block([1e7]), 'q8_0'), { code: 'OVERFLOW', message: /row 0\b/ });
    assert.equal(valuesIn(quantize(block([127 * 65504]), 'q8_0'))[0], 127 * 65504);
  });

  it('ties go to even, as in ONNX', () => {
    assert.deepEqual(codesFor([0.25, 0.75, 1.25, 1.75], 'int8', { scale: 0.5 }), [0, 2, 2, 4]);
  });

  it('ties go away from zero in q8_0, as in ggml', () => {
    assert.equal(
      hex(
        quantize(block([127, 2.5, -2.5, 0.49999997]), 'q8_0')
          .toBytes()
          .subarray(0, 6),
      ),
      '003c7f03fd00',
    );
  });

  it('a lone vector has a scale of its own', () => {
    assert.deepEqual(codesFor([0.01, -0.004, 0.002], 'int8'), [127, -51, 25]);
  });

  it("OCP's scale rule clips a block's maximum, and rounding up does not", () => {
    for (const [scaleRule, scale, value] of [
      [undefined, 1, 448],
      ['floor', 1, 448],
      ['ceil', 2, 512],
    ]) {
      const quantized = quantize(block([500]), 'mxfp8', { scaleRule });
      assert.deepEqual([quantized.scales.item(), valuesIn(quantized)[0]], [scale, value]);
    }
  });

  it('fp8 is widened with its scale', () => {
    assert.deepEqual(valuesIn(fromCodes(tensor([[2]]).to('float8_e4m3fn'), { scales: tensor(0.5) })), [1]);
  });

  it('a block size is given, and never inferred from the shapes', () => {
    const codes = full([1000, 130], 1, { dtype: 'float8_e4m3fn' });
    const scales = tensor(range(8).map((row) => [row + 1, -row - 1]));
    const values = fromCodes(codes, { scales, blockSize: [128, 128] })
      .to('float32')
      .toArray();
    assert.deepEqual(
      [126, 127, 128, 999].map((row) => values[row].slice(127, 129)),
      [
        [1, -1],
        [1, -1],
        [2, -2],
        [8, -8],
      ],
    );
    assert.throws(() => fromCodes(codes, { scales }), { code: 'INVALID_SHAPE' });
  });

  it('nibbles pair neighbours as in ONNX, but j with j + 16 in q4_0', () => {
    assert.equal(
      hex(
        quantize(tensor([1, 2]), 'uint4', { scale: 1 })
          .toBytes()
          .subarray(0, 1),
      ),
      '21',
    );
    const values = range(32).map((at) => ({ 0: -8, 1: 1, 16: 2 })[at] ?? 0);
    assert.equal(hex(quantize(tensor(values), 'q4_0').toBytes().subarray(0, 5)), '003ca08988');
  });

  it('an odd number of nibbles keeps its length', () => {
    const quantized = quantize(tensor([1, -2, 3]), 'int4', { scale: 1 });
    assert.deepEqual([hex(quantized.toBytes().subarray(0, 2)), valuesIn(quantized)], ['e103', [1, -2, 3]]);
  });

  it("bits are in sqlite-vec's order by default, and NumPy's on request", () => {
    const signs = [-1, -1, -1, -1, 1, 1, 1, 1];
    for (const [bitOrder, byte] of [
      [undefined, 0xf0],
      ['little', 0xf0],
      ['big', 0x0f],
    ]) {
      assert.deepEqual([...quantize(tensor(signs), 'binary', { bitOrder }).toBytes()], [byte]);
      assert.deepEqual(valuesIn(fromBytes(Uint8Array.of(byte), { dtype: 'binary', shape: [8], bitOrder })), signs);
    }
  });

  it("MegEngine's four dtypes round away from zero, then add the zero point, then clamp", () => {
    const inputs = [0.5, 2.5, -2.5, 20, 127.5, 300, -300];
    for (const [dtype, zeroPoint, codes] of [
      ['int8', undefined, [1, 3, -3, 20, 127, 127, -128]],
      ['uint8', 128, [129, 131, 125, 148, 255, 255, 0]],
      ['int4', undefined, [1, 3, -3, 7, 7, 7, -8]],
      ['uint4', 8, [9, 11, 5, 15, 15, 15, 0]],
    ]) {
      const halves = tensor(inputs.map((value) => value / 2));
      const quantized = quantize(halves, dtype, { scale: 0.5, zeroPoint, rounding: 'nearest-away' });
      assert.deepEqual(quantized.codes.toArray(), codes);
      assert.deepEqual(
        valuesIn(quantized),
        codes.map((code) => (code - (zeroPoint ?? 0)) / 2),
      );
    }
  });

  it("MegEngine's rows of nibbles each start on a byte", () => {
    const rows = [
      [1, -2, 3],
      [-8, 7, 0],
    ];
    assert.equal(hex(quantize(tensor(rows), 'int4', { scale: 1 }).toBytes().subarray(0, 4)), 'e1037800');
    const packed = tensor(Uint8Array.of(0xe1, 0x03, 0x78, 0x00), { shape: [2, 2] });
    assert.deepEqual(valuesIn(fromCodes(packed, { dtype: 'int4', shape: [2, 3], scales: tensor(1) })), rows.flat());
  });
}

onEachBackend('known answers', answerTests, { reducedFeatures: true });
