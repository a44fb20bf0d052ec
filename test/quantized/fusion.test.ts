/** What `compile` and `prepare` save for packed weights, and that it changes no result. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, linear, ones, prepare, quantize, randn, valueAndGrad, zeros, type Tensor } from '../../src/index.js';
import { assertClose, watch } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';

const weightOf = (seed: number, dtype = 'q4_0', rows = 40) => quantize(randn([rows, 128], { seed }), dtype);
const int8 = { activations: 'int8' } as const;

onEachBackend('packed weights', (backend) => {
  it('a bias, an activation and a residual take no pass of their own', () => {
    const [weight, bias] = [weightOf(1), randn([40], { seed: 2 })];
    const fn = (x: Tensor, residual: Tensor) => linear(x, weight, { bias }).gelu().add(residual);
    for (const rows of [1, 9]) {
      const args = [randn([rows, 128], { seed: 3 }), randn([rows, 40], { seed: 4 })] as const;
      const compiled = compile(fn);
      assert.equal(watch(backend, () => compiled(...args)).jobs.length, 1);
      assertClose(compiled(...args), linear(args[0], weight.to('float32'), { bias }).gelu().add(args[1]), 1e-5);
    }
  });

  it('an epilogue may broadcast over a batch, widen, narrow and draw noise', () => {
    const [weight, x] = [weightOf(1), randn([2, 3, 128], { seed: 2 })];
    for (const then of [
      (y: Tensor) => y.add(randn([3, 1], { seed: 3 })),
      (y: Tensor) => y.to('float64').mul(3),
      (y: Tensor) => y.to('int4'),
      (y: Tensor) => y.dropout(0.5, { seed: 4 }),
    ])
      assert.deepEqual(compile(() => then(linear(x, weight)))().toBytes(), then(linear(x, weight)).toBytes());
  });

  it('an input that several layers share is quantised once', () => {
    const weights = [weightOf(1), prepare(weightOf(2)), weightOf(3), weightOf(4, 'q8_0')];
    const fn = (x: Tensor) => weights.map((weight) => linear(x, weight, int8));
    for (const shape of [[128], [2, 5, 128]]) {
      const [x, compiled] = [randn(shape, { seed: 5, dtype: 'bfloat16' }), compile(fn)];
      const { jobs } = watch(backend, () => compiled(x));
      assert.equal(jobs.filter((name) => name.startsWith('quantize')).length, 2);
      assert.deepEqual(
        compiled(x).map((y) => y.toBytes()),
        fn(x).map((y) => y.toBytes()),
      );
    }
  });

  it('a prepared weight gives the same bits and gradients, as an argument too', () => {
    for (const weight of [
      weightOf(1, 'q4_0', 1000),
      weightOf(2, 'nvfp4'),
      randn([40, 128], { seed: 3, dtype: 'float16' }),
    ]) {
      const step = (x: Tensor, own) => valueAndGrad((input: Tensor) => linear(input, own).sin().sum())(x);
      const x = randn([3, 128], { seed: 4 });
      const bytesOf = (own) => compile(step)(x, own).map((each) => each.toBytes());
      assert.deepEqual(bytesOf(prepare(weight)), bytesOf(weight));
    }
  });

  it('a prepared weight is a copy, and may be empty', () => {
    const [plain, packed] = [ones([1, 1]), quantize(ones([1, 32]).mul(127), 'int8')];
    const prepared = [prepare(plain), prepare(packed)];
    [plain, packed.codes, packed.scales].forEach((each) => each.fill(0));
    assert.deepEqual(
      prepared.map((weight) => linear(ones([weight.shape[1]]), weight).item()),
      [1, 32 * 127],
    );
    assert.deepEqual(linear(ones([2, 32]), prepare(quantize(zeros([0, 32]), 'q8_0'))).shape, [2, 0]);
    assert.deepEqual(linear(ones([0]), prepare(quantize(zeros([2, 0]), 'q8_0'))).toArray(), [0, 0]);
    assert.throws(() => prepare(ones([2])), { code: 'INVALID_SHAPE' });
  });
});
