import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { useBackend } from '../../src/backends/runtime.js';
import { configure, full, linear, ones, randn, tensor, zeros } from '../../src/index.js';
import { availableBackends, onEachBackend } from '../support/backends.js';
import { assertCodes, named, randomCodes, valuesOf } from '../support/codes.js';
import { codeOf, DTYPES, exactOperand, multiply, RARE_DTYPES } from '../support/products.js';
import { seeded, type Random } from '../support/random.js';
import { randomView, sizeOf } from '../support/views.js';

const backends = availableBackends('products', { reducedFeatures: true });

let turn = 0;

/** The reference takes far longer than the products, so all backends share each case. The thread count cycles. */
function withEachBackend(check: (label: string) => void) {
  for (const backend of backends) {
    const threads = [2, 5, 1, 2, 5][turn++ % 5];
    useBackend(backend);
    configure({ threads });
    check(`${backend.name} [${backend.features}], ${threads} threads`);
  }
}

/** Rows, depth and columns that reach each method, with ragged edges and several blocks each way. */
const SIZES = [
  [1, 5, 1],
  [3, 2133, 37],
  [2, 515, 2070],
  [45, 67, 3],
  [13, 1, 9],
  [29, 2051, 21],
  [103, 530, 277],
  [7, 9, 4200],
  [6, 150, 530],
  [8, 700, 50],
  [11, 70, 33],
];

function checkMatmul(
  random: Random,
  dtypes: string[],
  leftShape: number[],
  rightShape: number[],
  batch: number[] = [],
) {
  const [leftFormat, rightFormat, resultFormat] = dtypes.map(named);
  const [left, right] = [exactOperand(random, leftFormat, leftShape), exactOperand(random, rightFormat, rightShape)];
  const sums = multiply(left.values, leftShape, right.values, rightShape, batch);
  const shape = [...batch, leftShape.at(-2)!, rightShape.at(-1)!];
  const output = randomView(random, resultFormat, shape, (count) => randomCodes(random, resultFormat, count));
  const expected = [...output.stored];
  sums.forEach((sum, at) => (expected[output.positions[at]] = codeOf(sum, resultFormat)));
  const unwritten = output.whole.data.slice();
  withEachBackend((label) => {
    output.whole.data.set(unwritten as never);
    left.view.matmul(right.view, { out: output.view });
    assertCodes(output.whole, expected, () => `${label}: ${dtypes}, ${leftShape} by ${rightShape}`);
  });
}

describe('products on every backend', () => {
  it('is exact where long sums are shared out in parts', () => {
    const random = seeded(6);
    for (const dtypes of [DTYPES[0], DTYPES[3], DTYPES[4], RARE_DTYPES[2]])
      checkMatmul(random, dtypes, [6, 6147], [6147, 5]);
    checkMatmul(random, DTYPES[0], [2, 1, 5, 4096], [2, 4096, 5], [2, 2]);
    withEachBackend((label) => {
      const sums = linear(ones([5, 8192]), ones([7, 8192]), { bias: full([7], 0.5) });
      assert.deepEqual(new Set(sums.toFloat32Array()), new Set([8192.5]), label);
    });
  });

  for (const dtypes of [...DTYPES, ...RARE_DTYPES]) {
    it(`${dtypes[0]} by ${dtypes[1]} is exact on whole numbers, in random layouts`, () => {
      const random = seeded(dtypes.join().length + dtypes[0].charCodeAt(5));
      const sizes = DTYPES.includes(dtypes) ? [...SIZES, ...SIZES.slice(1, 7)] : [SIZES[1], SIZES[3], SIZES.at(-1)!];
      for (const [rows, depth, columns] of sizes) checkMatmul(random, dtypes, [rows, depth], [depth, columns]);
    });
  }

  it('is exact at every small edge, with either operand transposed', () => {
    const random = seeded(1);
    for (const dtype of ['float32', 'bfloat16', 'int8']) {
      for (let depth = 1; depth <= 70; depth++) {
        const [rows, columns] = [1 + (depth % 14), 1 + ((depth * 37) % 83)];
        const operand = (shape: number[], flipped: boolean) => {
          const values = Array.from({ length: sizeOf(shape) }, () => random.integer(-9, 9));
          const plain = tensor(values, { dtype, shape });
          return { values, view: flipped ? plain.transpose().contiguous().transpose() : plain };
        };
        for (const flips of [0, 1, 2, 3]) {
          const [left, right] = [operand([rows, depth], flips % 2 === 1), operand([depth, columns], flips > 1)];
          const expected = multiply(left.values, [rows, depth], right.values, [depth, columns], []);
          withEachBackend((label) =>
            assert.deepEqual(
              left.view.matmul(right.view, { dtype: 'float32' }).toFloat64Array(),
              expected,
              `${label}: ${dtype}, depth ${depth}`,
            ),
          );
        }
      }
    }
  });

  it('broadcasts stacks of matrices', () => {
    const random = seeded(2);
    for (const dtypes of [DTYPES[0], DTYPES[4]]) {
      checkMatmul(random, dtypes, [2, 1, 7, 5], [3, 5, 9], [2, 3]);
      checkMatmul(random, dtypes, [4, 3, 20], [20, 17], [4]);
      checkMatmul(random, dtypes, [6, 8], [5, 8, 2], [5]);
      checkMatmul(random, dtypes, [2, 3, 0], [0, 4], [2]);
    }
  });

  it('is close to float64 on real numbers, with the same bits at any thread count', () => {
    for (const dtype of ['float32', 'bfloat16']) {
      for (const [rows, depth, columns] of [
        [150, 1100, 210],
        [1, 1500, 1300],
      ]) {
        const [left, right] = [
          [rows, depth],
          [depth, columns],
        ].map((shape, seed) => randn(shape, { seed, dtype }));
        const expected = multiply(
          valuesOf(left) as number[],
          [rows, depth],
          valuesOf(right) as number[],
          [depth, columns],
          [],
        );
        withEachBackend((label) => {
          const [first, ...others] = [1, 2, 5].map((threads) => {
            configure({ threads });
            return left.matmul(right, { dtype: 'float32' }).toFloat32Array();
          });
          assert.ok(
            first.every((value, at) => Math.abs(value - expected[at]) < 2e-4),
            label,
          );
          for (const other of others) assert.deepEqual(other, first, label);
        });
      }
    }
  });
});

onEachBackend(
  'products',
  () => {
    it('follows NumPy for vectors and empty shapes', () => {
      const [vector, matrix] = [
        tensor([1, 2]),
        tensor([
          [1, 2],
          [3, 4],
        ]),
      ];
      assert.equal(vector.matmul(vector).toArray(), 5);
      assert.deepEqual(vector.matmul(matrix).toArray(), [7, 10]);
      assert.deepEqual(matrix.matmul(vector).toArray(), [5, 11]);
      assert.deepEqual(vector.matmul(ones([3, 2, 1])).toArray(), [[3], [3], [3]]);
      assert.deepEqual(ones([3, 1, 2]).matmul(vector).toArray(), [[3], [3], [3]]);
      assert.deepEqual(zeros([0, 2]).matmul(matrix).shape, [0, 2]);
      assert.equal(
        zeros([0])
          .matmul(zeros([0]))
          .item(),
        0,
      );
      const short = (values: number[]) => tensor(values, { dtype: 'bfloat16' });
      assert.equal(
        short([1, 2, 3, 1, 2])
          .matmul(short([4, 5, 6, 4, 5]))
          .item(),
        46,
      );
    });

    it('adds the bias of linear before the one rounding', () => {
      const random = seeded(3);
      const cases = [
        ['bfloat16', 'bfloat16', 'bfloat16'],
        ['int8', 'float32', 'float32'],
        ['int8', 'int64', 'int64'],
        ['float16', 'int4', 'float16'],
        ['float32', 'float64', 'float64'],
      ];
      for (const [operands, biasFormat, resultFormat] of cases.map((each) => each.map(named))) {
        for (const [batch, outputs] of [
          [[], 19],
          [[2, 9], 70],
          [[40], 3],
        ] as [number[], number][]) {
          const [input, weight] = [
            [...batch, 300],
            [outputs, 300],
          ].map((shape) => exactOperand(random, operands, shape));
          const bias = exactOperand(random, biasFormat, [outputs]);
          const transposed = weight.values.map(
            (_, at) => weight.values[(at % outputs) * 300 + Math.floor(at / outputs)],
          );
          const sums = multiply(input.values, [sizeOf(batch), 300], transposed, [300, outputs], []);
          const result = linear(input.view, weight.view, { bias: bias.view });
          assert.deepEqual([result.dtype, result.shape], [resultFormat.name, [...batch, outputs]]);
          const expected = [...sums].map((sum, at) => codeOf(sum + bias.values[at % outputs], resultFormat));
          assertCodes(result, expected, () => `${operands.name} with ${biasFormat.name} bias, ${batch} by ${outputs}`);
        }
      }
      assert.deepEqual(linear(zeros([1, 0]), zeros([2, 0]), { bias: tensor([1, 2]) }).toArray(), [[1, 2]]);
    });

    it('rounds to the dtype asked for, and sums in 64 bits if that is one', () => {
      const large = full([1, 140_000], -128, { dtype: 'int8' });
      assert.equal(large.matmul(large.transpose(), { dtype: 'int64' }).item(), 140_000n * 16384n);
      assert.throws(() => large.matmul(large.transpose()), { code: 'OVERFLOW' });
      assert.equal(
        tensor([2 ** 24, 1])
          .matmul(ones([2]), { dtype: 'float64' })
          .item(),
        2 ** 24 + 1,
      );
      assert.deepEqual(
        tensor([[1], [5], [-9]])
          .matmul(ones([1, 1]), { dtype: 'float4_e2m1fn' })
          .toArray(),
        [[1], [4], [-6]],
      );
    });

    it('does not wrap integers on the way to a floating result', () => {
      const cases: [dtype: string, value: number, rows: number, depth: number][] = [
        ['int16', -(2 ** 15), 9, 2],
        ['int32', -(2 ** 31), 1, 1],
        ['uint32', 2 ** 32 - 2 ** 20, 9, 1],
        ['uint8', 255, 1, 33_026],
        ['int8', -128, 1, 2 ** 17],
      ];
      for (const [dtype, value, rows, depth] of cases) {
        const x = full([rows, depth], value, { dtype });
        const expected = new Float32Array(rows * rows).fill(value * value * depth);
        assert.deepEqual(x.matmul(x.transpose(), { dtype: 'float32' }).data, expected, dtype);
        assert.deepEqual(linear(x, x, { bias: zeros([rows]) }).data, expected, `${dtype}, with a float32 bias`);
      }
      for (const rows of [1, 9]) {
        const [x, bias] = [ones([rows, 1], { dtype: 'int8' }), full([rows], 2 ** 31 - 1, { dtype: 'int32' })];
        assert.deepEqual(linear(x, x, { bias, dtype: 'float32' }).data, new Float32Array(rows * rows).fill(2 ** 31));
      }
    });

    it('does not stall on long sums', () => {
      const length = 2 ** 25;
      const vector = ones([length], { dtype: 'bfloat16' });
      assert.equal(vector.matmul(vector, { dtype: 'float32' }).item(), length);
    });

    it('keeps subnormals, and keeps NaN and Inf to their own rows and columns', () => {
      for (const rows of [1, 9]) {
        assert.equal(full([rows, 1], 2 ** -140).matmul(full([1, 9], 2)).data[0], 2 ** -139);
        for (const dtype of ['float32', 'bfloat16']) {
          const left = tensor([...new Array(rows).fill([1, 1, 1]), [1, 1, Infinity]], { dtype });
          const right = tensor([...new Array(5).fill([1, 1, 1]), [1, 1, Infinity], [NaN, 1, 1]], { dtype }).transpose();
          const expected = [
            ...new Array(rows).fill([3, 3, 3, 3, 3, Infinity, NaN]),
            [...new Array(6).fill(Infinity), NaN],
          ];
          for (const each of [right, right.contiguous()]) assert.deepEqual(left.matmul(each).toArray(), expected);
        }
      }
    });
  },
  { reducedFeatures: true },
);
