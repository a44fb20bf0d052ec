/** Products against float64 sums in JavaScript, within the bound that docs/gpu.md states. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { linear, ones, tensor, valueAndGrad, type Tensor } from '../../src/index.js';
import { assertClose, uniform } from '../graph/support.js';
import { ALL as SCHEMES, fitting, randomQuantized, titleOf } from '../quantized/support/schemes.js';
import { seeded } from '../support/random.js';
import { BARE, onGpu, run, SEED, some } from './support.js';

const rowsOf = (x: Tensor) => x.to('float64').toArray() as number[][];

/** Each of `actual` is near the sum of products of a left row and a right row. */
function assertProducts(actual: Tensor, left: number[][], right: number[][], context: string) {
  assert.deepEqual(actual.shape, [left.length, right.length], context);
  const values = actual.toFloat64Array();
  const [rounding, ulp] = [
    { float16: 2 ** -11, bfloat16: 2 ** -8 }[actual.dtype] ?? 0,
    actual.dtype === 'int32' ? 0 : 2 ** -24,
  ];
  // Sampling keeps the largest cases quick, and a prime step meets every place in a tile.
  for (let at = 0; at < values.length; at += values.length > 50_000 && at < values.length - 999 ? 37 : 1) {
    const [x, y] = [left[Math.floor(at / right.length)], right[at % right.length]];
    let [sum, size] = [0, 0];
    x.forEach((value, k) => ((sum += value * y[k]), (size += Math.abs(value * y[k]))));
    const bound = Math.min(x.length + 1, 64) * ulp * size + rounding * Math.abs(sum) + ulp;
    if (!(Math.abs(values[at] - sum) <= bound)) assert.fail(`${context}: element ${at} is ${values[at]}, not ${sum}`);
  }
}

onGpu('products', (gpu, limited) => {
  const bare = limited(BARE);
  const random = seeded(SEED);
  const values = (shape: number[], dtype = 'float32') =>
    uniform(random, shape)
      .mul(dtype.includes('int') ? 60 : 1)
      .to(dtype);

  const SIZES = [
    [1, 300, 70],
    [70, 33, 3],
    [64, 64, 64],
    [37, 19, 45],
    [1400, 24, 1540],
    [130, 2100, 68],
    [5, 40_000, 6],
    [9, 0, 7],
  ];
  const DTYPES = [
    ['float32'],
    ['float16'],
    ['bfloat16'],
    ['int8'],
    ['float8_e4m3fn', 'bfloat16'],
    ['float32', 'float4_e2m1fn'],
  ];
  SIZES.forEach(([rows, depth, columns], turn) => {
    for (const [dtype, other = dtype] of new Set([DTYPES[turn % 2], ...some(DTYPES, 6, turn + 3)])) {
      it(`${dtype} by ${other}, ${rows}x${depth}x${columns}`, async () => {
        const [left, right] = [values([rows, depth], dtype), values([columns, depth], other)];
        for (const flips of some([0, 1, 2, 3], 4, turn + dtype.length)) {
          const stored = [left, right].map((x, at) => (flips & (1 << at) ? x.transpose() : x));
          const multiply = (a, b) => (flips & 1 ? a.transpose() : a).matmul(flips & 2 ? b : b.transpose());
          assertProducts(
            await run(random.pick([gpu, bare]), multiply, ...stored),
            rowsOf(left),
            rowsOf(right),
            `layout ${flips}`,
          );
        }
      });
    }
  });

  it('take stacks, vectors and views, with whatever follows them', async () => {
    const cases: [number[][], (...inputs: Tensor[]) => Tensor][] = [
      [
        [
          [2, 1, 9, 20],
          [3, 20, 12],
        ],
        (a, b) => a.matmul(b).tanh(),
      ],
      [[[20], [3, 20, 12]], (a, b) => a.matmul(b)],
      [[[2, 9, 20], [20]], (a, b) => a.matmul(b)],
      [[[2, 9, 41], [13, 41], [13], [9, 1]], (a, b, bias, c) => linear(a.flip(), b, { bias }).gelu().mul(c)],
      [
        [
          [30, 41],
          [41, 30],
        ],
        (a, b) => a.slice(1, 29, { step: 3 }).matmul(b.slice(2, 22, { axis: 1 })),
      ],
      [[[8, 3000], [3000, 8], [8]], (a, b, bias) => a.matmul(b, { bias }).relu()],
    ];
    for (const [shapes, fn] of cases) {
      const inputs = shapes.map((shape) => values(shape));
      assertClose(
        await run(gpu, fn, ...inputs),
        fn(...inputs.map((x) => x.to('float64'))).to('float32'),
        1e-5,
        `${fn}`,
      );
    }
  });

  it('do not stall on long sums, or let Inf and NaN cross from the next row', async () => {
    const halves = ones([5, 70_000], { dtype: 'float16' });
    assert.equal(
      (await run(gpu, (x) => x.matmul(x.transpose(), { dtype: 'float32' }), halves)).toFloat32Array()[7],
      70_000,
    );
    const rows = tensor(Array.from({ length: 6 }, (_, row) => Array(5).fill(row % 2 ? NaN : 1)));
    assert.deepEqual((await run(gpu, (x) => x.matmul(x.transpose()), rows)).toArray()[2], [5, NaN, 5, NaN, 5, NaN]);
  });

  const WEIGHTS = [
    ...SCHEMES.map((dtype) => [dtype, {}] as const),
    ['uint4', { blockSize: 7 }],
    ['int8', { scale: 'tensor', zeroPoint: true }],
    ['int4', { blockSize: 32 }],
  ] as const;
  const drawn = some(WEIGHTS, 2);
  WEIGHTS.forEach(([dtype, options], turn) => {
    if (dtype !== 'q4_0' && !drawn.includes(WEIGHTS[turn])) return;
    it(`linear reads ${titleOf(dtype, options)}`, async () => {
      for (const count of dtype === 'q4_0' ? [1, 7, 20] : some([1, 20, 2], 3, turn)) {
        const columns = fitting(dtype, random.pick([83, 128, 2100]));
        const { quantized, values: weights } = randomQuantized(random, dtype, [21, columns], options);
        const [x, first] = [values([count, columns]), random.integer(0, 1)];
        const result = await run(random.pick([gpu, bare]), (a, w) => linear(a, w.slice(first)), x, quantized);
        assertProducts(result, rowsOf(x), weights.slice(first), `${count} rows of ${columns}`);
      }
    });
  });

  it('linear on packed weights takes a bias, int8 activations and gradients, as on the CPU', async () => {
    const { quantized } = randomQuantized(random, 'int8', [21, 83]);
    const loss = valueAndGrad(([x, bias], w) => linear(x, w, { bias }).tanh().mean());
    const fn = (x, bias, w) => [linear(x, w, { bias, activations: 'int8' }).relu(), ...loss([x, bias], w)[1]];
    const inputs = [values([2, 3, 83]), values([21]), quantized] as const;
    (await run(gpu, fn, ...inputs)).forEach((actual, at) => assertClose(actual, fn(...inputs)[at], 1e-5));
    const half = (x, w) => linear(x, w);
    assertClose(
      await run(gpu, half, inputs[0].to('float16'), quantized),
      half(inputs[0].to('float16'), quantized),
      1e-3,
    );
  });
});
