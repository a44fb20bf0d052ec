import assert from 'node:assert/strict';
import { before, describe, it } from 'node:test';
import { digits } from '../../demo/data.js';
import {
  compile,
  configure,
  full,
  linear,
  ones,
  quantize,
  randn,
  tensor,
  valueAndGrad,
  zeros,
} from '../../src/index.js';
import { adamW, batches, cosineSchedule, crossEntropy, layers, sgd, Trainer } from '../../src/nn/index.js';
import { watch } from '../graph/support.js';
import { availableBackends, onEachBackend } from '../support/backends.js';
import { useBackend } from '../../src/backends/runtime.js';
import { bySlope, smallRun, weightOf } from './support.js';

onEachBackend('Trainer', (backend) => {
  it('follows momentum, Nesterov and decay, in exact arithmetic', () => {
    // With w = 8 and g = 2: slopes 2 + 8/4 = 4, then 2 + w/4.
    for (const [nesterov, expected] of [
      [false, [6, 3.25]],
      [true, [5, 2.0625]],
    ] as const) {
      const optimizer = sgd({ rate: 0.5, momentum: 0.5, weightDecay: 0.25, nesterov });
      const trainer = bySlope(tensor(8), { optimizer });
      for (const weight of expected) assert.equal((trainer.step(tensor(2)), weightOf(trainer)), weight);
    }
  });

  it('reads frozen parameters, quantised or not, and trains only the others', () => {
    const trainer = new Trainer({
      params: { a: tensor([1]) },
      frozen: { a: tensor([100]), b: tensor([3]), c: quantize(tensor([127]), 'int8') },
      loss: (_, context) => context.param('a').mul(context.param('b')).add(context.param('c')).sum(),
      optimizer: sgd({ rate: 1 }),
      seed: 1,
    });
    assert.deepEqual(trainer.step({}), { loss: 130, gradientNorm: 3, rate: 1, skipped: false });
    assert.deepEqual(
      ['a', 'b'].map((name) => trainer.context.param(name).item()),
      [-2, 3],
    );
    assert.deepEqual([...trainer.params.keys()], ['a']);
  });

  it("trains the values of a quantised parameter, and leaves the user's tensor alone", () => {
    const packed = quantize(tensor([127, 1]), 'int8');
    const trainer = bySlope(packed, { optimizer: sgd({ rate: 0.25 }) });
    trainer.step(tensor([1, 1]));
    assert.deepEqual(
      [weightOf(trainer), packed.to('float32').toArray()],
      [
        [126.75, 0.75],
        [127, 1],
      ],
    );
  });

  it('clips by the joint norm, reports it, and applies multipliers', () => {
    const params = { a: tensor([0]), b: tensor([0]) };
    const trainer = new Trainer({
      params,
      loss: (_, context) => context.param('a').mul(3).add(context.param('b').mul(4)).sum().add(7),
      optimizer: sgd({ rate: 1 }),
      multipliers: (name) => (name === 'b' ? { rate: 10 } : undefined),
      clipNorm: 2.5,
      seed: 1,
    });
    assert.deepEqual(trainer.step({}), { loss: 7, gradientNorm: 5, rate: 1, skipped: false });
    assert.deepEqual(
      [trainer.params.get('a')!.item(), trainer.params.get('b')!.item(), params.a.item()],
      [-1.5, -20, 0],
    );
  });

  it('skips a step that overflows float16 and halves the scale, which grows again', () => {
    const lossScale = { initial: 2 ** 16, growthInterval: 2 };
    const loss = (x, context) => linear(context.input(x), context.weight('w')).sum({ dtype: 'float32' });
    const trainer = bySlope(tensor([[0]]), { optimizer: sgd({ rate: 1 }), dtype: 'float16', lossScale, loss });
    const history = [0, 1, 2, 3].map(() => [trainer.step(tensor([[1]])).skipped, trainer.lossScale, weightOf(trainer)]);
    // 65,536 is past the largest float16.
    assert.deepEqual(history, [
      [true, 2 ** 15, [[0]]],
      [false, 2 ** 15, [[-1]]],
      [false, 2 ** 16, [[-2]]],
      [true, 2 ** 15, [[-2]]],
    ]);
  });

  it('keeps a gradient that float16 would lose, by scaling the loss', () => {
    const loss = (x, context) =>
      linear(context.input(x), context.weight('w'))
        .sum({ dtype: 'float32' })
        .mul(2 ** -30);
    const after = (lossScale) => {
      const trainer = bySlope(tensor([[0]]), { optimizer: sgd({ rate: 1 }), dtype: 'float16', lossScale, loss });
      return (trainer.step(tensor([[1]])), weightOf(trainer)[0][0]);
    };
    assert.deepEqual([after(undefined), after(false)], [-(2 ** -30), 0]);
  });

  it("gives a float16 weight with no gradient an update of 0, though Adam's epsilon is under float16", () => {
    const optimizer = adamW({ rate: 1e-3, weightDecay: 0 });
    const trainer = bySlope(ones([3]), { optimizer, dtype: 'float16', masterWeights: false });
    trainer.step(zeros([3]));
    assert.deepEqual([trainer.params.get('w')!.dtype, weightOf(trainer)], ['float16', [1, 1, 1]]);
  });

  it('runs on quantised weights, and updates the exact ones', () => {
    const options = { optimizer: sgd({ rate: 0.125 }), fakeQuantize: { weights: 'float4_e2m1fn' } };
    const trainer = bySlope(tensor([[1.125, 100]]), options);
    assert.equal(trainer.step(tensor([[1, 1]])).loss, 1 + 6);
    assert.deepEqual(weightOf(trainer), [[1, 99.875]]);
  });

  it('changes nothing at a step that diverges', () => {
    const trainer = bySlope(tensor(1), { optimizer: sgd({ rate: 1 }) });
    assert.throws(() => trainer.step(tensor(NaN)), { code: 'DIVERGED' });
    assert.deepEqual([trainer.steps, weightOf(trainer)], [0, 1]);
  });

  it('sees new values, batches, shapes and captured tensors between steps that reuse their jobs', () => {
    const captured = tensor(1);
    const loss = (x, context) => linear(x, context.weight('w')).sum().mul(captured);
    const trainer = bySlope(zeros([1, 2]), { optimizer: sgd({ rate: 1 }), loss });
    const same = ones([3, 2]);
    let expected = 0;
    for (let step = 0; step < 24; step++) {
      const batch = step % 8 === 5 ? full([5000 + step, 2], 2) : step % 8 === 7 ? full([3, 2], -1) : same.fill(step);
      captured.fill(1 + (step % 3));
      trainer.step(batch);
      expected -= batch.shape[0] * (batch.data[0] as number) * (1 + (step % 3));
      assert.deepEqual(weightOf(trainer), [[expected, expected]], `step ${step}`);
    }
    structuredClone(same.data.buffer, { transfer: [same.data.buffer] });
    assert.throws(() => trainer.step(same), { code: 'BUFFER_GONE' });
  });

  it('updates a parameter and its slots in one pass, and allocates nothing once it is warm', () => {
    const trainer = bySlope(zeros([100_000]), { optimizer: adamW({ rate: 1 }) });
    const slope = ones([100_000]);
    for (let step = 0; step < 3; step++) trainer.step(slope);
    const { jobs, buffers } = watch(backend, () => trainer.step(slope));
    assert.deepEqual(buffers, []);
    assert.equal(jobs.filter((name) => /sqrt/.test(name) && /mulAdd/.test(name)).length, 1);
  });

  it('gives the same bits at any thread count', () => {
    const model = layers.sequential([
      layers.conv2d('first', 3, 8, 3, { layout: 'NHWC' }),
      layers.batchNorm('norm', 8, { layout: 'NHWC' }),
    ]);
    const [one, three] = [1, 3].map((threads) => {
      configure({ threads });
      const loss = (x, context) => model.apply(x, context).relu().mean();
      const trainer = new Trainer({ ...model.init({ seed: 1 }), loss, optimizer: sgd({ rate: 0.1 }), seed: 1 });
      for (const seed of [1, 2]) trainer.step(randn([16, 34, 34, 3], { seed }));
      return Array.from(trainer.params.values(), (value) => value.toBytes());
    });
    assert.deepEqual(one, three);
  });
});

const [fastest] = availableBackends('long runs');

describe('long runs', () => {
  before(() => useBackend(fastest));

  it('decay bfloat16 weights by 1e-5 a step, with and without master weights', () => {
    for (const masterWeights of [true, false]) {
      const optimizer = adamW({ rate: 1e-3, weightDecay: 1e-2 });
      const [trainer, slope] = [bySlope(ones([512]), { optimizer, dtype: 'bfloat16', masterWeights }), zeros([512])];
      while (trainer.steps < 10_000) trainer.step(slope);
      const mean = trainer.params.get('w')!.mean({ dtype: 'float32' }).item() as number;
      assert.ok(Math.abs(mean - Math.exp(-0.1)) < 0.004, `${mean}`);
    }
  });

  it('learn the digits as well under every policy as in float32', () => {
    const data = digits();
    const all = [tensor(data.rows.toFloat32Array(), { shape: data.rows.shape }), tensor([...data.labels!])];
    const [rows, labels] = all.map((values) => values.slice(0, 600));
    const model = layers.sequential([
      layers.linear('hidden', 64, 64),
      (x) => x.relu(),
      layers.linear('output', 64, 10),
    ]);
    const batchAt = batches([rows, labels], { size: 64, seed: 1 });
    const accuracyWith = (policy) => {
      const trainer = new Trainer({
        ...model.init({ seed: 1 }),
        loss: ([x, y], context) => crossEntropy(model.apply(x, context), y),
        optimizer: adamW({ rate: cosineSchedule({ rate: 0.05, steps: 200 }) }),
        seed: 1,
        ...policy,
      });
      while (trainer.steps < 200) trainer.step(batchAt(trainer.steps));
      return model.apply(rows, trainer.context).argmax({ axis: 1 }).eq(labels).mean().item() as number;
    };
    const exact = accuracyWith({});
    assert.ok(exact > 0.99, `${exact}`);
    for (const policy of [
      { dtype: 'bfloat16' },
      { dtype: 'float16' },
      { dtype: 'bfloat16', masterWeights: false },
      { fakeQuantize: { weights: 'q4_0', activations: 'int8' } },
    ])
      assert.ok(Math.abs(accuracyWith(policy) - exact) < 0.005, JSON.stringify(policy));
  });
});

it('draws other noise at each step and for each seed', () => {
  const losses = (seed) => smallRun({ seed, optimizer: sgd({ rate: 0 }) }).runTo(2);
  assert.deepEqual(losses(1), losses(1));
  assert.notDeepEqual(losses(1), losses(2));
  const drop = layers.dropout('drop', 0.5);
  const loss = (x, context) => drop.apply(context.param('w'), context).mul(x).sum();
  const [trainer, x] = [bySlope(ones([64]), { optimizer: sgd({ rate: 0 }), loss }), randn([64], { seed: 1 })];
  assert.equal(new Set([0, 1, 2, 3, 4].map(() => trainer.step(x).loss)).size, 5);
});

it('answers misuse with a code and the cause', () => {
  const make = (options) => bySlope(tensor([1]), { optimizer: sgd({ rate: 1 }), ...options });
  for (const [call, code, message] of [
    [() => make({ seed: undefined }), 'INVALID_ARGUMENT', /seed/],
    [() => make({ learningRate: 1 }), 'UNKNOWN_OPTION', /learningRate/],
    [() => make({ dtype: 'int8' }), 'INVALID_ARGUMENT', /float32.*bfloat16/],
    [() => make({ optimizer: { name: 'own', rate: () => 1 } }), 'INVALID_ARGUMENT', /what sgd or adamW gives/],
    [() => make({ params: { w: tensor([1], { dtype: 'int32' }) } }), 'INVALID_DTYPE', /put it in state/],
    [() => make({ state: { w: tensor(1) } }), 'INVALID_ARGUMENT', /two tensors/],
    [() => make({ loss: (_, context) => context.param('v') }).step(tensor(1)), 'TENSOR_NOT_FOUND', /"v"/],
    [() => make({ loss: () => ones([2]) }).step(tensor(1)), 'INVALID_ARGUMENT', /one floating value/],
    [() => make({ optimizer: sgd({ rate: () => NaN }) }).step(tensor(1)), 'INVALID_ARGUMENT', /rate at step 0/],
    [() => compile((x) => make({}).step(x))(tensor(1)), 'TRACED_VALUE', /./],
    [() => valueAndGrad((x) => make({}).step(x))(tensor(1)), 'TRACED_VALUE', /./],
    [() => sgd({ rate: 1, nesterov: true }), 'INVALID_ARGUMENT', /momentum/],
    [() => adamW({ rate: 1, betas: [0.9, 1] }), 'INVALID_ARGUMENT', /betas/],
  ] as const)
    assert.throws(call, { code, message }, String(call));
});
