/** Attention against its definition, worked out in JavaScript's doubles. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  attention,
  compile,
  configure,
  full,
  ones,
  quantize,
  runtimeInfo,
  tensor,
  valueAndGrad,
  zeros,
  type Tensor,
} from '../../src/index.js';
import { assertClose, uniform, watch } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, SEED, type Random } from '../support/random.js';

const integers = (values) => tensor(values, { dtype: 'int32' });

/** For `[batch, heads, rows, columns]`. */
function definition(query, key, value, { mask, causal, length, scale }) {
  const [[batch, heads, queries, depth], [, shared, keys, width]] = [query.shape, value.shape];
  const [q, k, v] = [query, key, value].map((each) => each.to('float64').toFloat64Array());
  const masks = mask?.broadcastTo([batch, heads, queries, keys]).toFloat64Array();
  const lengths = typeof length === 'object' ? length.toFloat64Array() : Array(batch).fill(length ?? keys);
  const result = new Float64Array(batch * heads * queries * width);
  for (let row = 0; row < batch * heads * queries; row++) {
    const head = Math.floor(row / queries);
    const first = Math.floor(head / (heads / shared)) * keys;
    const seen = lengths[Math.floor(head / heads)] - (causal ? queries - 1 - (row % queries) : 0);
    const scores = Array.from({ length: Math.max(seen, 0) }, (_, at) => {
      let sum = 0;
      for (let d = 0; d < depth; d++) sum += q[row * depth + d] * k[(first + at) * depth + d];
      const own = masks?.[row * keys + at] ?? 0;
      return sum * (scale ?? depth ** -0.5) + (mask?.dtype === 'bool' ? Math.log(own) : own);
    });
    const highest = Math.max(-1e300, ...scores);
    const weights = scores.map((score) => Math.exp(score - highest));
    const total = weights.reduce((sum, weight) => sum + weight, 0) || 1;
    weights.forEach((weight, at) => {
      for (let d = 0; d < width; d++) result[row * width + d] += (weight / total) * v[(first + at) * width + d];
    });
  }
  return tensor(result, { shape: [batch, heads, queries, width] });
}

function drawCase(random: Random, dtype: string, cache = dtype) {
  const isPacked = cache.startsWith('q');
  const [batch, shared, group] = [0, 0, 0].map(() => random.integer(1, 2));
  const [queries, keys] = [random.pick([1, 1, 3, 5, 17, 40, 64, 131]), random.pick([1, 2, 15, 97, 128, 200])];
  const [depth, width] = [0, 0].map(() => random.pick(isPacked ? [32, 96] : [1, 7, 16, 33, 64, 70]));
  const draw = (heads: number, rows: number, columns: number, own: string) => {
    // Half are laid out as a model's projections give them.
    return random.pick([true, false])
      ? uniform(random, [batch, heads, rows, columns]).to(own)
      : uniform(random, [batch, rows, heads, columns]).to(own).transpose([0, 2, 1, 3]);
  };
  const rows = (columns: number) =>
    isPacked ? quantize(draw(shared, keys, columns, 'float32'), cache) : draw(shared, keys, columns, cache);
  const maskShape = random.pick([
    [keys],
    [queries, keys],
    [queries, 1],
    [batch, 1, 1, keys],
    [shared * group, queries, keys],
  ]);
  const options = {
    causal: random.pick([true, false]),
    scale: random.pick([undefined, 0.9, -0.1]),
    mask: random.pick([undefined, uniform(random, maskShape).gt(-1), uniform(random, maskShape).to('float16')]),
    length: random.pick([
      undefined,
      random.integer(0, keys),
      integers(Array.from({ length: batch }, () => [random.integer(0, keys)])),
    ]),
  };
  const inputs = [draw(shared * group, queries, depth, dtype), rows(depth), rows(width)] as const;
  return {
    inputs,
    options,
    name: `${inputs.map(({ dtype, shape }) => `${dtype} [${shape}]`).join(', ')}, ${Object.entries(options).map(([key, value]) => `${key} ${value?.shape ?? value}`)}`,
  };
}

onEachBackend(
  'attention',
  (backend) => {
    for (const [dtype, cache, tolerance] of [
      ['float32', 'float32', 5e-6],
      ['bfloat16', 'bfloat16', 1e-2],
      ['float16', 'float16', 1e-3],
      ['float32', 'float16', 5e-6],
      ['float32', 'q8_0', 5e-6],
      ['float32', 'q4_0', 5e-6],
      ['float64', 'float64', 1e-13],
    ] as const) {
      it(`of ${dtype} over a cache of ${cache}`, () => {
        const random = seeded(SEED);
        for (let trial = 0; trial < 14; trial++) {
          const { inputs, options, name } = drawCase(random, dtype, cache);
          const actual = attention(...inputs, options);
          assert.equal(actual.dtype, dtype);
          // A score's rounding grows with its terms, of which there are `depth` of about 1.
          const depth = inputs[0].shape[3];
          const ofScores =
            (dtype === 'float64' ? 2 ** -52 : 2 ** -23) * depth * Math.abs(options.scale ?? depth ** -0.5);
          assertClose(actual.to('float64'), definition(...inputs, options), tolerance + ofScores, name, 1);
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
