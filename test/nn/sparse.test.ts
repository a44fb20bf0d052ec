import assert from 'node:assert/strict';
import { it } from 'node:test';
import { linear, ones, randn, tensor, zeros, type Tensor } from '../../src/index.js';
import { adaGrad, adamW, layers, sgd, Trainer } from '../../src/nn/index.js';
import { assertClose } from '../graph/support.js';
import { seeded } from '../support/random.js';

const ids = (values) => tensor(values, { dtype: 'int32' });
const [table, head] = [layers.embedding('table', 40, 6), layers.linear('head', 6, 3)];

function trainerOf(options) {
  return new Trainer<Tensor[]>({
    ...layers.sequential([table, head]).init({ seed: 1 }),
    loss: ([first, second], context) =>
      head
        .apply(table.apply(first, context).mul(table.apply(second, context)), context)
        .tanh()
        .mean(),
    seed: 1,
    ...options,
  });
}

it('follows the dense run where a gradient of zero changes nothing', () => {
  const random = seeded(1);
  for (const more of [{}, { microBatches: 2 }, { clipNorm: 0.01 }, { dtype: 'float16' }]) {
    for (const optimizer of [sgd({ rate: 0.5 }), adaGrad({ rate: 0.1, eps: 1e-3 })]) {
      const [dense, sparse] = [[], ['table.weight']].map((names) => trainerOf({ optimizer, sparse: names, ...more }));
      for (const most of [0, 3, 39, 20]) {
        const batch = [0, 1].map(() => ids(Array.from({ length: 12 }, () => random.integer(0, most))).reshape([4, 3]));
        const [expected, actual] = [dense, sparse].map((each) => each.step(batch));
        assertClose(tensor([actual.loss, actual.gradientNorm]), tensor([expected.loss, expected.gradientNorm]), 1e-3);
      }
      for (const [name, value] of dense.params)
        assertClose(sparse.params.get(name)!, value, 'dtype' in more ? 1e-3 : 1e-5, name);
    }
  }
});

it('leaves other rows and their momentum alone', () => {
  const trainer = new Trainer<Tensor>({
    params: { w: ones([3, 1]) },
    loss: (rows, context) => context.param('w').take(rows).sum(),
    optimizer: sgd({ rate: 1, momentum: 0.5, weightDecay: 1 }),
    sparse: ['w'],
    seed: 1,
  });
  for (const rows of [[1, 1], [2], [1], []]) trainer.step(ids(rows));
  // Row 1 has the velocity 2 + 1, and then 1.5 + 1 - 2.
  assert.deepEqual(trainer.params.get('w')!.toArray(), [[1], [1 - 3 - 0.5], [1 - 2]]);
});

it('allocates nothing as large as the table in a step', () => {
  const trainer = new Trainer<Tensor>({
    params: { w: zeros([1 << 18, 64]) },
    loss: (rows, context) => context.param('w').take(rows).sum(),
    optimizer: adamW({ rate: 1 }),
    sparse: ['w'],
    seed: 1,
  });
  const before = process.memoryUsage().arrayBuffers;
  trainer.step(ids([5, 70_000]));
  assert.ok(process.memoryUsage().arrayBuffers - before < trainer.params.get('w')!.byteLength / 4);
  assertClose(trainer.params.get('w')!.sum(), tensor(-128), 1e-5);
});

it('refuses a table that is used in another way, or is not there', () => {
  const options = { params: { w: randn([4, 4], { seed: 1 }) }, optimizer: sgd({ rate: 1 }), sparse: ['w'], seed: 1 };
  for (const use of [(w) => linear(w.take([0]), w), (w) => w.take([0], { axis: 1 })]) {
    const trainer = new Trainer({ ...options, loss: (_, context) => use(context.param('w')).sum() });
    assert.throws(() => trainer.step({}), /"w" is sparse, but the loss does more/);
  }
  assert.throws(() => new Trainer({ ...options, sparse: ['v'], loss: () => tensor(0) }), /sparse must be/);
});
