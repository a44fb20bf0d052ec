/** Each misuse throws a coded error that names the operation and what is wrong. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, concat, fromBytes, fromCodes, linear, ones, quantize, search, tensor } from '../../src/index.js';

const x = ones([3, 32]);
const [int8, q4, bits, fp4] = ['int8', 'q4_0', 'binary', 'nvfp4'].map((dtype) => quantize(x, dtype));
const { codes, scales } = int8;
const indices = (rows) => tensor(rows, { dtype: 'int32' });

const MISUSES = {
  INVALID_DTYPE: [
    [/quantize.*q9_9.*q4_0/s, () => quantize(x, 'q9_9')],
    [/quantize.*float32/, () => quantize(x, 'float32')],
    [/quantize.*mxfp4_ggml/, () => quantize(ones([256]), 'mxfp4_ggml')],
    [/fromCodes.*float32/, () => fromCodes(x, { scales })],
    [/fromCodes.*int8/, () => fromCodes(codes, { dtype: 'int4', scales })],
    [/concat.*int8.*q4_0/, () => concat([int8, q4])],
    [/search.*hamming/, () => search(x, q4, { k: 1, metric: 'hamming' })],
    [/search.*mask/, () => search(x, int8, { k: 1, mask: ones([3]) })],
    [/search.*candidates/, () => search(x, int8, { k: 1, candidates: ones([3, 2]) })],
    [/concat/, () => concat([int8, quantize(x, 'int8', { blockSize: 8 })])],
    [/concat/, () => concat([bits, quantize(x, 'binary', { bitOrder: 'big' })])],
  ],
  INVALID_SHAPE: [
    [/quantize/, () => quantize(tensor(1), 'int8')],
    [/quantize.*32/, () => quantize(ones([2, 33]), 'q8_0')],
    [/quantize.*256/, () => quantize(x, 'q4_k')],
    [/quantize.*32/, () => quantize(ones([16]), 'mxfp4')],
    [/quantize.*16/, () => quantize(ones([8]), 'nvfp4')],
    [/quantize.*scale/, () => quantize(x, 'int8', { scale: ones([2]) })],
    [/fromCodes.*scales/, () => fromCodes(codes, { scales: ones([3, 2]) })],
    [/fromCodes.*scales/, () => fromCodes(codes, { scales: ones([3, 2]), blockSize: 8 })],
    [/fromCodes/, () => fromCodes(q4.codes, { dtype: 'q4_0', shape: [3, 64] })],
    [/fromBytes/, () => fromBytes(new Uint8Array(17), { dtype: 'q4_0', shape: [32] })],
    [/fromBytes/, () => fromBytes(new Uint8Array(18), { dtype: 'q4_0', shape: [2, 16] })],
    [/fromBytes.*34 bytes, not 35/, () => fromBytes(new Uint8Array(35), { dtype: 'q8_0', shape: [-1, 32] })],
    [/fromBytes.*multiple of 32/, () => fromBytes(new Uint8Array(34), { dtype: 'q8_0', shape: [-1, 7] })],
    [/concat/, () => concat([int8, quantize(ones([3, 31]), 'int8')])],
    [/slice/, () => quantize(ones([32]), 'q4_0').slice(0, 16)],
    [/linear.*31/, () => linear(ones([31]), q4)],
    [/linear.*bias/, () => linear(x, q4, { bias: ones([4]) })],
    [/linear/, () => linear(x, quantize(ones([2, 3, 32]), 'int8'))],
    [/search.*31/, () => search(ones([31]), int8, { k: 1 })],
    [/search.*31/, () => search(ones([31]), bits, { k: 1 })],
    [/search/, () => search(ones([32]), ones([32]), { k: 1 })],
    [/search.*mask/, () => search(x, int8, { k: 1, mask: ones([4], { dtype: 'bool' }) })],
    [/search.*candidates/, () => search(x, int8, { k: 1, candidates: indices([[0], [1]]) })],
    [/concat/, () => concat([int8, int8], { axis: 1 })],
  ],
  INVALID_ARGUMENT: [
    [/quantize/, () => quantize([1, 2], 'int8')],
    ...[NaN, Infinity, -1, 0, 1e-60, 1e60, 'column'].map((scale) => [
      /quantize.*scale/,
      () => quantize(x, 'int8', { scale }),
    ]),
    [/quantize.*scale/, () => quantize(x, 'int8', { scale: tensor([1, NaN, 1]) })],
    ...[0, -1, 1.5].map((blockSize) => [/quantize.*blockSize/, () => quantize(x, 'int8', { blockSize })]),
    [/quantize.*blockSize/, () => quantize(x, 'int8', { scale: 'tensor', blockSize: 8 })],
    ...[16, -1, 0.5].map((zeroPoint) => [/quantize.*zeroPoint/, () => quantize(x, 'uint4', { scale: 1, zeroPoint })]),
    [/quantize.*zeroPoint/, () => quantize(x, 'int8', { zeroPoint: 3 })],
    [/quantize.*seed/, () => quantize(x, 'int8', { rounding: 'stochastic' })],
    [/quantize.*rounding/, () => ['up', ['up']].map((rounding) => quantize(x, 'int8', { rounding }))],
    [
      /quantize.*offset/,
      () => [5, '5'].map((offset) => quantize(x, 'int8', { rounding: 'stochastic', seed: 1, offset })),
    ],
    [/search: mask/, () => search(x, int8, { mask: [true, true, true] })],
    [/search: candidates/, () => search(x, int8, { candidates: [[0], [1], [2]] })],
    [/quantize.*scaleRule.*ceil/, () => quantize(x, 'mxfp4', { scaleRule: 'round' })],
    [/quantize.*bitOrder.*little/, () => quantize(x, 'binary', { bitOrder: 'msb' })],
    [/quantize.*scale/, () => quantize(x, 'nvfp4', { scale: 'block' })],
    [/fromCodes.*scales/, () => fromCodes(codes)],
    [/fromCodes: scales must be finite.*NaN/, () => fromCodes(codes, { scales: tensor([1, NaN, 1]) })],
    [/fromCodes: scales must be finite.*Infinity/, () => fromCodes(codes, { scales: 1e39 })],
    [/scales must be finite.*NaN/, () => compile((s) => fromCodes(codes, { scales: s }).to('float32'))(tensor(NaN))],
    [
      /outerScales must be finite/,
      () => fromCodes(fp4.codes, { dtype: 'nvfp4', scales: fp4.scales, outerScales: NaN }),
    ],
    [/concat/, () => concat([int8, x])],
    [/add/, () => x.add(int8)],
    [/linear.*activations.*int8/, () => linear(x, q4, { activations: 'int4' })],
    ...['3', -1, 1.5].map((k) => [/search.*k/, () => search(x, int8, { k })]),
    [/search.*metric.*cosine/, () => search(x, int8, { k: 1, metric: 'l2' })],
    [/quantize.*zeroPoint/, () => quantize(x, 'float8_e5m2', { zeroPoint: true })],
  ],
  UNKNOWN_OPTION: [
    [/quantize.*scales/, () => quantize(x, 'int8', { scales: 'row' })],
    [/quantize.*bitOrder/, () => quantize(x, 'int8', { bitOrder: 'big' })],
    [/quantize.*rounding/, () => quantize(x, 'q4_0', { rounding: 'up' })],
    [/quantize.*blockSize/, () => quantize(x, 'mxfp4', { blockSize: 16 })],
    [/fromCodes.*scales/, () => fromCodes(q4.codes, { dtype: 'q4_0', scales })],
    [/search.*topK/, () => search(x, int8, { k: 1, topK: 1 })],
  ],
  INDEX_OUT_OF_RANGE: [
    [/take.*3/, () => q4.take(indices([3]))],
    [/search.*3/, () => search(x, int8, { k: 1, candidates: indices([[0], [3], [1]]) })],
    [/search.*-2/, () => search(x, bits, { k: 1, candidates: indices([[0], [-2], [1]]) })],
  ],
};

for (const [code, cases] of Object.entries(MISUSES)) {
  cases.forEach(([message, misuse], position) => {
    it(`${code} ${position}: ${misuse}`, () => assert.throws(misuse, { name: 'DemitensorError', code, message }));
  });
}

it('refuses codes whose buffer has gone', () => {
  const bytes = q4.toBytes();
  const gone = fromBytes(bytes, { dtype: 'q4_0', shape: [3, 32] });
  structuredClone(bytes.buffer, { transfer: [bytes.buffer] });
  for (const use of [
    () => gone.to('float32'),
    () => gone.toBytes(),
    () => linear(x, gone),
    () => search(x, gone, { k: 1 }),
  ]) {
    assert.throws(use, { code: 'BUFFER_GONE' });
  }
});
