/** Attention against its definition, worked out in JavaScript's doubles. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  attention,
  compile,
  configure,
  full,
  ones,
  runtimeInfo,
  tensor,
  valueAndGrad,
  zeros,
  type Tensor,
} from '../../src/index.js';
import { assertClose, uniform, watch } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, SEED } from '../support/random.js';
import { assertAttends, drawCase, integers, PRECISIONS } from './support/attention.js';

onEachBackend(
  'attention',
  (backend) => {
    for (const [dtype, cache, tolerance] of PRECISIONS) {
      it(`of ${dtype} over a cache of ${cache}`, () => {
        const random = seeded(SEED);
        for (let trial = 0; trial < 14; trial++) {
          const drawn = drawCase(random, dtype, cache);
          const actual = attention(...drawn.inputs, drawn.options);
          assert.equal(actual.dtype, dtype);
          assertAttends(actual, drawn, tolerance);
        }
      });
    }

    it('never reads the rows past its length, nor do its gradients', () => {
      const cache = full([2, 300, 8], NaN).update(ones([2, 100, 8]), { axis: 1, at: 0 });
      for (const queries of [1, 20]) {
        const [query, length] = [ones([4, queries, 8]), integers(100)];
        assert.deepEqual(attention(query, cache, cache, { length, causal: true }).toArray(), query.toArray());
        const [, gradients] = valueAndGrad(([q, k, v]: Tensor[]) => attention(q, k, v, { length }).sum())([
          query,
          cache,
          cache,
        ]);
        assert.ok(gradients.every((gradient) => gradient.isFinite().all().item()));
      }
    });

    it('takes a new length at each call of one trace, and names one that is too long', () => {
      const values = tensor([[2], [4], [9]]);
      const mean = compile((length: Tensor) => attention(zeros([1, 4]), zeros([3, 4]), values, { length }));
      assert.deepEqual(
        [0, 1, 2, 3].map((length) => mean(integers(length)).item()),
        [0, 2, 3, 5],
      );
      assert.throws(() => mean(integers(4)), {
        code: 'INDEX_OUT_OF_RANGE',
        message: /length must be from 0 to 3, not 4/,
      });
    });

    it('keeps NaN, huge scores, and a mask of the lowest float', () => {
      for (const queries of [1, 20]) {
        const first = (key: number[][], options = {}) =>
          attention(ones([queries, 1]), tensor(key), tensor([[2], [4]]), options).toFloat64Array()[0];
        assert.equal(first([[1e30], [-1e30]]), 2);
        assert.equal(first([[NaN], [0]]), NaN);
        assert.equal(first([[NaN], [0]], { mask: tensor([false, true]) }), 4);
        assert.equal(first([[0], [0]], { mask: full([2], -3.4028234663852886e38) }), 3);
      }
    });

    it('gives the same bits on any number of threads, and so do its gradients', (t) => {
      const { threads } = runtimeInfo();
      t.after(() => configure({ threads }));
      const inputs = [1, 2, 3].map((seed) => uniform(seeded(seed), [3, 300, 64]).to('float32'));
      const attend = ([q, k, v]: Tensor[]) => attention(q, k, v, { causal: true });
      const [one, three] = [1, 3].map((count) => {
        configure({ threads: count });
        return [attend(inputs), ...valueAndGrad((x: Tensor[]) => attend(x).sin().sum())(inputs)[1]].map((x) =>
          x.toBytes(),
        );
      });
      assert.deepEqual(one, three);
    });

    for (const [dtype, cache, tolerance] of [
      ['float32', 'float32', 1e-4],
      ['bfloat16', 'bfloat16', 1e-2],
      ['float32', 'q8_0', 1e-4],
    ] as const) {
      it(`has the gradients of its float64 form, which are those of its products, in ${dtype} over ${cache}`, () => {
        const random = seeded(SEED);
        for (let trial = 0; trial < 8; trial++) {
          const { inputs, options, name } = drawCase(random, dtype, cache);
          const [query, , value] = inputs;
          const factors = uniform(random, query.shape.with(3, value.shape[3])).to(dtype);
          const given = [...inputs, ...(options.mask?.dtype === 'float16' ? [options.mask.to('float32')] : [])];
          const [actual, expected] = [given, given.map((each) => each.to('float64'))].map(
            (own) =>
              valueAndGrad(([q, k, v, mask]: Tensor[]) =>
                attention(q, k, v, { ...options, mask: mask ?? options.mask })
                  .to('float64')
                  .mul(factors)
                  .sum(),
              )(own)[1],
          );
          for (const at of given.keys()) {
            if (given[at].dtype === 'q8_0') assert.equal(actual[at], null);
            else assertClose(actual[at].to('float64'), expected[at], tolerance, `${at} of ${name}`, 1);
          }
        }
      });
    }

    it('has gradients of its gradients', () => {
      const inputs = [1, 2, 3].map((seed) => uniform(seeded(seed), [2, 20, 8]).to('float32'));
      const first = valueAndGrad(([q, k, v]: Tensor[]) => attention(q, k, v, { causal: true }).sin().sum());
      const second = valueAndGrad((x: Tensor[]) => first(x)[1][0].sin().sum());
      const [, expected] = second(inputs.map((each) => each.to('float64')));
      second(inputs)[1].forEach((actual, at) => assertClose(actual.to('float64'), expected[at], 1e-4));
    });

    it('needs memory in proportion to the length, for its gradients too', () => {
      const loss = ([q, k, v]: Tensor[]) => attention(q, k, v, { causal: true }).sin().sum();
      const inputs = [1, 2, 3].map((seed) => uniform(seeded(seed), [4096, 4]).to('float32'));
      let gradients;
      const { buffers } = watch(backend, () => ([, gradients] = compile(valueAndGrad(loss))(inputs)));
      const allScores = 4 * 4096 ** 2;
      assert.ok(Math.max(...buffers) < allScores / 32, `${buffers}`);
      const plain = ([q, k, v]: Tensor[]) => {
        const order = ones([4096]).cumsum();
        const hidden = order
          .gt(order.reshape([-1, 1]))
          .to('float32')
          .mul(-1e9);
        return q.matmul(k.transpose()).mul(0.5).add(hidden).softmax().matmul(v).sin().sum();
      };
      compile(valueAndGrad(plain))(inputs)[1].forEach((expected, at) => assertClose(gradients[at], expected, 1e-4));
    });
  },
  { reducedFeatures: true },
);
