/** Scales of 16 bits, computed tiles, and the search by importance. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { useBackend } from '../../src/backends/runtime.js';
import { formatOf } from '../../src/formats/dtypes.js';
import { round } from '../../src/formats/reference.js';
import { compile, concat, fromCodes, fromPlain, linear, prepare, quantize, randn, tensor } from '../../src/index.js';
import { assertClose } from '../graph/support.js';
import { availableBackends } from '../support/backends.js';
import { SEED } from '../support/random.js';

const backends = availableBackends('scales');
const roundedUp = (value: number, dtype: string) =>
  Number(round(Math.fround(value), formatOf('test', dtype), { rounding: 'up', overflow: 'nonfinite' }).value);
const peakOf = (values: number[]) => Math.max(...values.map(Math.abs));

it('scales are rounded up to 16 bits before the codes are chosen', () => {
  const x = randn([6, 40], { seed: SEED }).mul(tensor([[1], [1e-3], [1e-6], [1e-30], [0], [1e5]]));
  for (const scaleDtype of ['float16', 'bfloat16'] as const) {
    const q = quantize(x, 'int8', { scaleDtype });
    const scales = (x.toArray() as number[][]).map((row) => [roundedUp(peakOf(row) / 127, scaleDtype)]);
    assert.deepEqual([q.scales!.dtype, q.scales!.toArray(), q.byteLength], [scaleDtype, scales, 6 * 42]);
    const wide = quantize(x, 'int8', { scale: tensor(scales) });
    assert.deepEqual(q.codes.toArray(), wide.codes.toArray());
    for (const same of [fromPlain(q.asPlain()), fromCodes(q.codes, { scales: wide.scales, scaleDtype })])
      assert.deepEqual(same.toBytes(), q.toBytes());
    assert.throws(() => concat([q, wide]), { code: 'INVALID_DTYPE', message: /float16 scales/ });
    const input = randn([2, 40], { seed: 1 });
    for (const backend of backends) {
      useBackend(backend);
      assert.deepEqual(q.to('float32').toArray(), wide.to('float32').toArray());
      assertClose(linear(input, prepare(q)), linear(input, wide), 1e-5);
    }
  }
  for (const zeroPoint of [false, true]) {
    assert.throws(
      () =>
        quantize(
          tensor([
            [1, 2],
            [3, 1e6],
          ]),
          'int4',
          { scaleDtype: 'float16', zeroPoint },
        ),
      {
        code: 'OVERFLOW',
        message: /row 1 has 1000000 in column 1/,
      },
    );
  }
  assert.throws(() => quantize(x, 'int8', { scale: 1e5, scaleDtype: 'float16' }), /finite and above 0 in float16/);
  assert.throws(() => quantize(x, 'int8', { scaleDtype: 'int8' as never }), /scaleDtype/);
});

it('a tile has the scale of its largest value, also at a short edge', () => {
  const x = randn([2, 7, 10], { seed: SEED });
  const q = quantize(x, 'float8_e4m3fn', { blockSize: [1, 3, 4] });
  const expected = (x.toArray() as number[][][]).map((matrix) =>
    matrix.map((_, row) => {
      const band = matrix.slice(row - (row % 3), row - (row % 3) + 3);
      return [0, 4, 8].map((start) => Math.fround(peakOf(band.flatMap((each) => each.slice(start, start + 4))) / 448));
    }),
  );
  assert.deepEqual([q.blockSize, q.scales!.toArray()], [4, expected]);
  assert.deepEqual(q.toBytes(), quantize(x, 'float8_e4m3fn', { scale: q.scales, blockSize: 4 }).toBytes());
});

const x = randn([8, 96], { seed: SEED });
const importance = randn([96], { seed: SEED + 1 })
  .mul(2)
  .exp();
const [values, weights] = [x.toFloat64Array(), importance.toFloat64Array()];

/** The weighted error of each run of so many values. */
function errorsOf(q, run: number) {
  const errors = new Array(x.size / run).fill(0);
  q.to('float32')
    .toFloat64Array()
    .forEach((value, at) => (errors[Math.floor(at / run)] += weights[at % 96] * (value - values[at]) ** 2));
  return errors;
}

const SEARCHES = [
  ['int4', { blockSize: 32, scaleDtype: 'bfloat16' }, 32, 0.8],
  ['uint4', { blockSize: 40 }, 96, 0.8],
  ['int8', { scale: 'tensor' }, x.size, 1],
  ['float8_e4m3fn', { blockSize: [4, 64] }, 4 * 96, 1],
  ['mxfp4', {}, 32, 1],
  ['nvfp4', { rounding: 'stochastic', seed: 3 }, 16, 0.8],
] as const;
SEARCHES.forEach(([dtype, options, run, share], turn) => {
  it(`importance lowers the weighted error of ${dtype}, and raises it nowhere`, () => {
    useBackend(backends[0]);
    const search = (input) => quantize(input, dtype, { ...options, importance });
    const q = search(x);
    const [before, after] = [quantize(x, dtype, options), q].map((each) => errorsOf(each, run));
    after.forEach((error, at) => assert.ok(error <= before[at], `run ${at}`));
    const total = (errors) => errors.reduce((a, b) => a + b);
    assert.ok(total(after) <= share * total(before), `${total(after)} of ${total(before)}`);
    if (turn !== SEED % SEARCHES.length && !process.env.DEMITENSOR_TEST_ALL) return;
    assert.deepEqual(compile(search)(x).toBytes(), q.toBytes());
    for (const backend of backends) {
      useBackend(backend);
      assert.deepEqual(search(x).toBytes(), q.toBytes());
    }
  });
});

it('importance clips a large value that does not matter, and is refused where there is nothing to search', () => {
  const row = tensor([[100, ...new Array(31).fill(9)]]);
  const importance = tensor([0, ...new Array(31).fill(1)]);
  const errorOf = (dtype, options?) => Math.abs(quantize(row, dtype, options).to('float32').toArray()[0][1] - 9);
  for (const dtype of ['int4', 'int8', 'float8_e5m2']) assert.ok(errorOf(dtype, { importance }) < errorOf(dtype) / 2);
  const wide = tensor([[100, ...new Array(31).fill(4)]]);
  assert.equal(quantize(wide, 'mxfp4', { importance }).to('float32').toArray()[0][1], 4);
  assert.throws(() => quantize(row, 'int8', { scale: 1, importance }), /importance must be absent/);
});
