import assert from 'node:assert/strict';
import { it } from 'node:test';
import { inspect } from 'node:util';
import { runInNewContext } from 'node:vm';
import {
  configure,
  DemitensorError,
  finfo,
  fromBytes,
  full,
  linear,
  ones,
  randn,
  tensor,
  Tensor,
  zeros,
} from '../../src/index.js';
import { withInterpreter } from '../../src/ops/apply.js';
import { summarize } from '../../src/tensor/statistics.js';

const range = (length: number) => Array.from({ length }, (_, at) => at);

it('takes its dtype and shape from the values', () => {
  const described = (x: Tensor) => [x.dtype, x.shape, x.size, x.byteLength, x.toArray()];
  assert.deepEqual(
    described(
      tensor([
        [1, 2],
        [3, 4],
      ]),
    ),
    [
      'float32',
      [2, 2],
      4,
      16,
      [
        [1, 2],
        [3, 4],
      ],
    ],
  );
  assert.deepEqual(described(tensor(true)), ['bool', [], 1, 1, true]);
  assert.deepEqual(described(tensor([2n ** 63n - 1n, 1])), ['int64', [2], 2, 16, [2n ** 63n - 1n, 1n]]);
  assert.equal(tensor(2n ** 63n, { dtype: 'int64' }).item(), 2n ** 63n - 1n);
  assert.deepEqual(described(tensor([[], []])), ['float32', [2, 0], 0, 0, [[], []]]);
  assert.deepEqual(described(tensor([Int8Array.of(1), Int8Array.of(-2)])), ['int8', [2, 1], 2, 2, [[1], [-2]]]);
  assert.deepEqual(described(tensor([1, 2, 3], { dtype: 'int4', shape: [-1, 1] })), [
    'int4',
    [3, 1],
    3,
    2,
    [[1], [2], [3]],
  ]);
  assert.deepEqual(described(full([2], 2n ** 64n - 1n, { dtype: 'uint64' })).at(-1), [2n ** 64n - 1n, 2n ** 64n - 1n]);
  assert.deepEqual(tensor(runInNewContext('new Float32Array([1, 2])')).toArray(), [1, 2]);
});

it('shares typed arrays and buffers, honouring their offsets', () => {
  for (const buffer of [new ArrayBuffer(32), new SharedArrayBuffer(32)]) {
    const values = new Float32Array(buffer, 8, 3);
    const [x, y] = [tensor(values), fromBytes(new DataView(buffer, 8, 12), { dtype: 'float32' })];
    values.set([1, 2, 3]);
    x.mul(2, { out: y });
    assert.deepEqual([...new Float32Array(buffer)], [0, 0, 2, 4, 6, 0, 0, 0]);
    assert.equal(x.data.buffer, buffer);
  }
  const pooled = Buffer.from(Buffer.from(new Float32Array(384).fill(1).buffer).toString('base64'), 'base64');
  assert.deepEqual(fromBytes(pooled, { dtype: 'float32' }).shape, [384]);
  const misaligned = fromBytes(Uint8Array.of(9, 0x00, 0x3c, 0x00, 0xc0).subarray(1), { dtype: 'float16' });
  assert.deepEqual([misaligned.toArray(), misaligned.data], [[1, -2], Uint16Array.of(0x3c00, 0xc000)]);
});

it('copies in to and every toX, into a buffer of the exact size', () => {
  const x = ones([10_000]);
  const copies = [x.to('float32').data, x.toBytes(), x.toFloat32Array(), x.toFloat64Array()];
  for (const copy of copies) copy.fill(0);
  assert.ok(x.toFloat32Array().every((value) => value === 1));
  for (const copy of copies.slice(1)) assert.equal(copy.buffer.byteLength, copy.byteLength);
});

it('makes views with reshape, transpose, slice and bitcast', () => {
  const x = tensor(range(24), { shape: [2, 3, 4] });
  const view = x.transpose([-1, 0, 1]).reshape([4, 6]).slice(1, 3).bitcast('int32');
  x.data[1] = 1.5;
  assert.equal(view.slice(0, 1).slice(0, 1, { axis: -1 }).item(), 0x3fc00000);
  assert.deepEqual(x.transpose().shape, [4, 3, 2]);
  assert.deepEqual(
    [
      ...tensor([
        [1, 2],
        [3, 4],
      ])
        .transpose()
        .contiguous().data,
    ],
    [1, 3, 2, 4],
  );
  assert.equal(x.slice(1).contiguous().data.buffer, x.data.buffer);
  assert.deepEqual(tensor([0x21, 0x43], { dtype: 'uint8' }).bitcast('uint4').toArray(), [1, 2, 3, 4]);
  assert.deepEqual(
    tensor(Uint8Array.of(9, 1, 2))
      .slice(1)
      .bitcast('uint16').data,
    Uint16Array.of(0x0201),
  );
});

it('slices as arrays do, and backwards as Python does', () => {
  const x = tensor(range(5));
  const bounds = [undefined, -7, -2, 0, 3, 9];
  for (const start of bounds)
    for (const end of bounds) assert.deepEqual(x.slice(start, end).toArray(), range(5).slice(start, end));
  assert.deepEqual(x.slice(undefined, undefined, { step: -2 }).toArray(), [4, 2, 0]);
  assert.deepEqual(x.slice(3, 0, { step: -1 }).toArray(), [3, 2, 1]);
  assert.deepEqual(x.slice(-9, undefined, { step: -1 }).toArray(), []);
});

it('prints aligned values, and only the edges of large tensors', () => {
  assert.equal(
    inspect(
      tensor([
        [1, -0.1],
        [NaN, 30],
      ]),
    ),
    'Tensor float32 [2, 2]\n[[   1, -0.1],\n [ NaN,   30]]',
  );
  assert.equal(String(tensor(0.1, { dtype: 'bfloat16' })), 'Tensor bfloat16 [] 0.1001');
  assert.equal(
    String(tensor(range(1000), { dtype: 'int64' })),
    'Tensor int64 [1000] [  0,   1,   2, ..., 997, 998, 999]',
  );
  assert.ok(String(zeros(new Array(20).fill(2))).length < 100_000);
});

it('summarises the finite values', () => {
  assert.deepEqual(summarize(tensor([1e9 + 1, 1e9 + 3, NaN, -Infinity], { dtype: 'float64' })), {
    finite: 2,
    min: 1e9 + 1,
    max: 1e9 + 3,
    mean: 1e9 + 2,
    squaredDeviations: 2,
    zeros: 0,
    nans: 1,
    infinities: 1,
  });
});

it('sends every operation to the current interpreter', () => {
  const [x, applied] = [ones([2, 2]), [] as string[]];
  const result = withInterpreter(
    {
      apply: (op, inputs, attrs) => (applied.push(op.name), op.infer(inputs, attrs)),
      read: () => assert.fail('nothing is read'),
    },
    () => linear(x.to('float16').add(1).transpose().contiguous().matmul(x), x).reshape([4]).slice(1).bitcast('int32'),
  );
  assert.deepEqual(applied, [
    'to',
    'add',
    'transpose',
    'contiguous',
    'matmul',
    'linear',
    'reshape',
    'slice',
    'bitcast',
  ]);
  assert.deepEqual([result.dtype, result.shape], ['int32', [3]]);
});

const x = ones([2, 3]);
const cyclic: unknown[] = [];
cyclic.push(cyclic);
const loose = (value: unknown) => value as never;
const MISUSES: [call: () => unknown, code: string, message: RegExp][] = [
  [() => tensor([[1, 2], [3]]), 'INVALID_SHAPE', /^tensor: .*ragged.*\[1\] has length 1/],
  [() => tensor([1, [2]]), 'INVALID_SHAPE', /ragged/],
  [() => tensor(loose([1, '2'])), 'INVALID_ARGUMENT', /item at \[1\].*"2"/],
  [() => tensor(loose(null)), 'INVALID_ARGUMENT', /not null/],
  [() => tensor(loose(cyclic)), 'TOO_LARGE', /32 axes/],
  [() => tensor(loose(new ArrayBuffer(4))), 'INVALID_ARGUMENT', /fromBytes/],
  [() => tensor(new Uint16Array(2), { dtype: 'float16' }), 'INVALID_ARGUMENT', /\.to\('float16'\).*fromBytes/],
  [() => tensor(new Uint8Array(2), { dtype: 'float8_e5m2' }), 'INVALID_ARGUMENT', /fromBytes/],
  [() => tensor(Buffer.alloc(4), { dtype: 'float32' }), 'INVALID_ARGUMENT', /Buffer.*fromBytes/],
  [() => tensor([1], { dtype: 'bf16' }), 'INVALID_DTYPE', /"bf16".*bfloat16/],
  [
    () => tensor([2n ** 63n]),
    'INVALID_ARGUMENT',
    /at \[0\] .* to 9223372036854775807 .*int64.* not 9223372036854775808n/,
  ],
  [() => tensor(-(2n ** 63n) - 1n), 'INVALID_ARGUMENT', /the data .* not -9223372036854775809n/],
  [() => tensor([1n, 0.5]), 'INVALID_ARGUMENT', /at \[1\] .* not 0.5/],
  [() => tensor([true, 2]), 'INVALID_ARGUMENT', /from 0 to 1 .*bool.* not 2/],
  [() => tensor([Int8Array.of(1), [300]]), 'INVALID_ARGUMENT', /at \[1, 0\] .*int8.* not 300/],
  [() => tensor([1, 2, 3], { shape: [2, -1] }), 'INVALID_SHAPE', /does not fit 3/],
  [() => fromBytes(new Uint8Array(6), { dtype: 'float32', shape: [2] }), 'INVALID_SHAPE', /8 bytes, not 6/],
  [() => fromBytes(new Uint8Array(6), { dtype: 'float32' }), 'INVALID_SHAPE', /4 bytes, not 6/],
  [() => fromBytes(loose([1]), { dtype: 'uint8' }), 'INVALID_ARGUMENT', /ArrayBuffer/],
  [() => zeros([1.5]), 'INVALID_SHAPE', /whole numbers/],
  [() => zeros([2 ** 30, 2 ** 30]), 'TOO_LARGE', /2\^46/],
  [() => zeros([2 ** 45]), 'TOO_LARGE', /no room/],
  [() => zeros([2 ** 30, 0]).toArray(), 'TOO_LARGE', /plain arrays/],
  [() => randn([1], loose({})), 'INVALID_ARGUMENT', /seed/],
  [() => randn([1], { seed: tensor(1) }), 'INVALID_ARGUMENT', /integer tensor/],
  [() => x.to('float16', loose({ round: 'up' })), 'UNKNOWN_OPTION', /"round"; use rounding/],
  [() => x.to('float16', loose('up')), 'INVALID_ARGUMENT', /options/],
  [() => x.to('float16', { rounding: loose('nearest') }), 'INVALID_ARGUMENT', /nearest-even.*"nearest"/],
  [() => x.to('float16', { rounding: 'stochastic' }), 'INVALID_ARGUMENT', /seed/],
  [() => x.to('float16', { out: x }), 'INVALID_DTYPE', /out must have dtype float16/],
  [() => x.add(1, { out: ones([3, 2]) }), 'INVALID_SHAPE', /out must have shape \[2, 3\]/],
  [() => x.add(ones([2])), 'INVALID_SHAPE', /\[2, 3\] and \[2\]/],
  [() => x.add(loose([1])), 'INVALID_ARGUMENT', /Tensor or a number/],
  [() => x.matmul(x), 'INVALID_SHAPE', /not 3 and 2/],
  [() => x.matmul(tensor(1)), 'INVALID_SHAPE', /mul takes scalars/],
  [() => linear(x, x, { bias: ones([3]) }), 'INVALID_SHAPE', /bias must have shape \[2\]/],
  [() => x.transpose([0, 0]), 'INVALID_ARGUMENT', /each of 2 axes once/],
  [() => x.slice(0, 1, { axis: 2 }), 'INVALID_ARGUMENT', /from -2 to 1/],
  [() => x.slice(0, 1, { step: 0 }), 'INVALID_ARGUMENT', /step/],
  [() => x.bitcast('float64'), 'INVALID_SHAPE', /64-bit/],
  [() => x.transpose().data, 'NOT_CONTIGUOUS', /contiguous\(\)/],
  [() => x.item(), 'INVALID_SHAPE', /one element/],
  [() => finfo('int8'), 'INVALID_DTYPE', /iinfo/],
  [() => configure({ threads: 0 }), 'INVALID_ARGUMENT', /threads/],
  [() => configure({ backend: 'sve' }), 'INVALID_ARGUMENT', /avx512/],
  [() => Reflect.construct(Tensor, [1]), 'INVALID_ARGUMENT', /tensor\(\)/],
];

it('answers misuse with a code, the bad value and what is accepted', () => {
  for (const [call, code, message] of MISUSES) {
    assert.throws(call, { code, message }, String(call));
    assert.throws(call, DemitensorError);
  }
});
