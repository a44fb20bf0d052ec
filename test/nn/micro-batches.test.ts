import assert from 'node:assert/strict';
import { it } from 'node:test';
import { ones, randn, tensor, zeros } from '../../src/index.js';
import { adamW, crossEntropy, layers, sgd, Trainer, type TrainerOptions } from '../../src/nn/index.js';
import { assertClose } from '../graph/support.js';

const trainerOf = (loss: TrainerOptions<never>['loss'], more = {}) =>
  new Trainer({
    params: { w: zeros([1]) },
    loss,
    optimizer: sgd({ rate: 1 }),
    microBatches: 2,
    seed: 1,
    ...more,
  } as TrainerOptions);

it('microBatches follow the whole batch', () => {
  const model = layers.sequential([layers.linear('a', 5, 7), (x) => x.tanh(), layers.linear('b', 7, 3)]);
  const loss = ({ x, y, gain }, context) => crossEntropy(model.apply(x.mul(gain), context), y);
  const [whole, cut] = [1, 3].map(
    (microBatches) =>
      new Trainer({
        ...model.init({ seed: 1 }),
        loss,
        optimizer: adamW({ rate: 0.01 }),
        clipNorm: 0.1,
        microBatches,
        seed: 1,
      }),
  );
  for (let seed = 0; seed < 4; seed++) {
    const x = randn([12, 5], { seed });
    const batch = { x, y: x.slice(0, 3, { axis: 1 }).argmax({ axis: 1 }), gain: tensor(2) };
    const [expected, actual] = [whole, cut]
      .map((trainer) => trainer.step(batch))
      .map((each) => tensor([each.loss, each.gradientNorm]));
    assertClose(actual, expected, 1e-5);
  }
  for (const [name, value] of whole.params) assertClose(cut.params.get(name)!, value, 1e-5, name);
});

it('each micro-batch has noise of its own', () => {
  const trainer = trainerOf(
    (_, context) =>
      context
        .param('w')
        .mul(ones([200]).dropout(0.5, context.noise('drop', 200)))
        .sum(),
    {
      params: { w: zeros([200]) },
    },
  );
  trainer.step({});
  // Kept by both, by one, and by neither.
  assert.deepEqual(new Set(trainer.params.get('w')!.abs().toArray() as number[]), new Set([2, 1, 0]));
});

it('state passes from part to part, and is kept only if the step succeeds', () => {
  const trainer = trainerOf(
    (x, context) => {
      context.setState('digits', context.state('digits').mulAdd(10, x));
      return context.param('w').mul(x).sum();
    },
    { state: { digits: zeros([1]) }, microBatches: 3 },
  );
  const seen = () => [trainer.state.get('digits')!.item(), trainer.params.get('w')!.item()];
  trainer.step(tensor([3, 6, 9]));
  assert.throws(() => trainer.step(tensor([1, NaN, 1])), { code: 'DIVERGED' });
  assert.deepEqual(seen(), [369, -6]);
  trainer.step(tensor([0, 3, 0]));
  assert.deepEqual(seen(), [369_030, -7]);
});

it("sums in float32 what a parameter's dtype would lose", () => {
  const trainer = trainerOf((x, context) => context.param('w').mul(x).sum(), {
    dtype: 'bfloat16',
    masterWeights: false,
    microBatches: 4,
  });
  assert.equal(trainer.step(tensor([4096, 4, -4096, 0])).gradientNorm, 1);
});

it('refuses a batch that does not divide', () => {
  const trainer = trainerOf((_, context) => context.param('w').sum());
  for (const batch of [zeros([3]), [zeros([2]), zeros([4])]])
    assert.throws(() => trainer.step(batch), { code: 'INVALID_SHAPE', message: /a multiple of 2/ });
  assert.throws(() => trainerOf((x) => x, { microBatches: 0 }), /microBatches/);
});

it('a function gives parts of any shapes, which count alike', () => {
  const loss = (x, context) => context.param('w').mul(x).sum();
  const trainer = trainerOf(loss, { microBatches: (x) => (x.size > 1 ? [x.slice(0, 1), x.slice(1, x.size)] : [x]) });
  assert.deepEqual(
    [[1, 2, 3], [5]].map((x) => trainer.step(tensor(x)).gradientNorm),
    [3, 5],
  );
  assert.throws(() => trainerOf(loss, { microBatches: () => [] }).step(tensor([1])), /one batch or more/);
});
