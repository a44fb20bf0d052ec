/** Layers, losses, batches and schedules. Their gradients are in ../graph/cases.ts. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { arange, compile, ones, quantize, randn, tensor, valueAndGrad, zeros } from '../../src/index.js';
import * as nn from '../../src/nn/index.js';
import { assertClose } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';
import { bitsOf } from './support.js';

const { batches, batchNorm, Context, crossEntropy, fakeQuantize, layers, meanSquaredError } = nn;

onEachBackend('layers', () => {
  it('normalises float16 values whose squares overflow it, and values far from 0', () => {
    const expected = tensor([[1], [-1]]);
    assertClose(batchNorm(expected.mul(795).to('float16')).output, expected.to('float16'), 0);
    assertClose(batchNorm(expected.add(1e6), { eps: 0 }).output, expected, 1e-6);
  });

  it('tracks running statistics in training, and uses them otherwise', () => {
    const norm = layers.batchNorm('n', 1, { momentum: 0.5, eps: 0 });
    const { params, state } = norm.init({ seed: 1 });
    const training = new Context({ params, state, training: true });
    // The mean is 4, and the variance 14 by n - 1.
    norm.apply(tensor([[0], [3], [4], [9]]), training);
    assertClose(training.state('n.running_mean'), tensor([2]), 0);
    assertClose(training.state('n.running_var'), tensor([7.5]), 1e-6);
    const output = norm.apply(tensor([[5]]), new Context({ params, state: training.newState }));
    assertClose(output, tensor([[3 / Math.sqrt(7.5)]]), 1e-6);
  });

  it('gives finite losses for huge and ruled-out logits, in float32', () => {
    const logits = tensor([[60_000, 0, -Infinity]], { dtype: 'float16' });
    assertClose(crossEntropy(logits, tensor([1])), tensor(60_000), 0);
    assertClose(crossEntropy(logits, tensor([[0.5, 0.5, 0]])), tensor(30_000), 0);
    assertClose(crossEntropy(logits, tensor([-100]), { ignoreLabel: -100 }).abs(), tensor(0), 0);
    assertClose(meanSquaredError(tensor([300], { dtype: 'float16' }), zeros([1])), tensor(90_000), 0);
  });

  it('runs on quantised parameters, with int8 activations where they are asked for', () => {
    const model = layers.sequential([layers.embedding('words', 9, 32), layers.linear('last', 32, 3)]);
    const { params } = model.init({ seed: 1 });
    const [table, weight] = ['words', 'last'].map((name) => quantize(params.get(`${name}.weight`)!, 'int4'));
    const bias = params.get('last.bias')!;
    const packed = { 'words.weight': table, 'last.weight': weight, 'last.bias': bias };
    const [ids, values] = [tensor([8, 0, 3], { dtype: 'int32' }), weight.to('float32')];
    const rows = table.to('float32').take(ids);
    const context = new Context({ params: packed });
    assertClose(model.apply(ids, context), rows.matmul(values.transpose()).add(bias), 1e-5);
    assertClose(context.weight('last.weight'), values, 0);
    assertClose(
      model.apply(ids, new Context({ params: packed, activations: 'int8' })),
      quantize(rows, 'int8').to('float32').matmul(values.transpose()).add(bias),
      1e-5,
    );
    const plain = new Context({ params, activations: 'int8' });
    assertClose(model.apply(ids, plain), model.apply(ids, new Context({ params })), 0);
    assert.throws(() => new Context({ params, fakeQuantize: { weights: 'int8', keep: ['*'] } }), /each of keep/);
    assert.throws(() => new Context({ params, activations: 'int4' as never }), { code: 'INVALID_ARGUMENT' });
  });

  it('fakes what quantize gives, with a gradient that passes', () => {
    const x = randn([3, 64], { seed: 1 });
    for (const scheme of ['int4', 'q4_0', 'mxfp4', 'binary']) {
      const [[, faked], gradient] = compile(
        valueAndGrad((own) => [fakeQuantize(own, scheme).mul(3).sum(), fakeQuantize(own, scheme)]),
      )(x);
      assertClose(faked, quantize(x, scheme).to('float32'), 0, scheme);
      assertClose(gradient, ones(x.shape).mul(3), 0, scheme);
    }
  });
});

it('makes each variable from the seed and its own name, and keeps activations narrow', () => {
  const last = layers.linear('last', 16, 3, { bias: false });
  const model = layers.sequential([layers.embedding('words', 9, 16), layers.rmsNorm('rms', 16), last]);
  const { params } = model.init({ seed: 1 });
  assert.deepEqual([...params.keys()], ['words.weight', 'rms.weight', 'last.weight']);
  assert.deepEqual(bitsOf(params).slice(2), bitsOf(last.init({ seed: 1 }).params));
  assert.notDeepEqual(bitsOf(last.init({ seed: 2 }).params), bitsOf(last.init({ seed: 1 }).params));
  const largest = params.get('last.weight')!.abs().max().item() as number;
  assert.ok(largest > 0.2 && largest <= 1 / 4);
  const { dtype, shape } = model.apply(
    tensor([[8, 0]], { dtype: 'int32' }),
    new Context({ params, dtype: 'bfloat16' }),
  );
  assert.deepEqual([dtype, shape], ['bfloat16', [1, 2, 3]]);
});

it('drops values only in training, and each rank drops its part of the joint batch', () => {
  const drop = (rows, options) =>
    layers.dropout('d', 0.5).apply(ones([rows, 50]), new Context({ params: {}, seed: 1, ...options }));
  assertClose(drop(2, {}), ones([2, 50]), 0);
  const whole = drop(4, { training: true });
  assert.deepEqual(new Set(whole.toFloat32Array()), new Set([0, 2]));
  const other = layers.dropout('e', 0.5).apply(ones([4, 50]), new Context({ params: {}, seed: 1, training: true }));
  assert.notDeepEqual(other.toArray(), whole.toArray());
  assertClose(drop(2, { training: true, group: { rank: 1, size: 2 } }), whole.slice(2, 4), 0);
});

it('takes each row once in an epoch, in a new order, whatever step it starts at', () => {
  const rows = arange(10, { dtype: 'int32' });
  const take = (options, steps) => steps.flatMap((step) => batches({ rows }, options)(step).rows.toArray());
  assert.deepEqual(take({ size: 4 }, [0, 1, 2]), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1]);
  const order = take({ size: 4, seed: 1 }, [0, 1, 2, 3, 4]);
  const epochs = [order.slice(0, 10), order.slice(10)];
  for (const epoch of epochs) assert.deepEqual(epoch.toSorted(), rows.toArray());
  assert.notDeepEqual(epochs[0], epochs[1]);
  assert.deepEqual(take({ size: 2, seed: 1, group: { rank: 1, size: 2 } }, [2]), order.slice(10, 12));
});

it('takes rows of quantised tensors, whose rows may share scales', () => {
  const values = tensor([
    [1, 100],
    [2, 200],
  ]);
  const data = {
    byColumn: quantize(values, 'int8', { scale: tensor([[1, 100]]) }),
    whole: quantize(values, 'uint8', { scale: 1 }),
    values,
  };
  const rows = Object.values(batches(data, { size: 3 })(1)).map((each) => each.to('float32').toArray());
  assert.deepEqual(
    rows,
    Array(3).fill([
      [2, 200],
      [1, 100],
      [2, 200],
    ]),
  );
});

it("refuses variables of other sizes than a layer's", () => {
  const context = new Context({ params: { 'a.weight': ones([2, 3]), 'a.bias': ones([2]) } });
  for (const layer of [layers.linear('a', 3, 7), layers.embedding('a', 9, 3), layers.layerNorm('a', 3)])
    assert.throws(() => layer.apply(ones([3]), context), {
      code: 'INVALID_SHAPE',
      message: /"a.weight" has shape \[2, 3\]/,
    });
});

it('follows each schedule', () => {
  const at = (schedule, steps) => steps.map((step) => Number(schedule(step).toFixed(12)));
  const decay = { rate: 8, finalRate: 2, warmup: 4, steps: 10 };
  assert.deepEqual(at(nn.linearSchedule(decay), [0, 3, 4, 6, 10, 99]), [2, 8, 8, 6, 2, 2]);
  assert.deepEqual(at(nn.cosineSchedule(decay), [1, 4, 6, 7, 10, 99]), [4, 8, 6.5, 5, 2, 2]);
  assert.deepEqual(at(nn.stepSchedule({ rate: 8, at: [2, 5], factor: 0.5 }), [1, 2, 4, 5]), [8, 4, 4, 2]);
});

it('answers misuse with a code and the cause', () => {
  const logits = zeros([2, 3]);
  for (const [call, code, message] of [
    [() => crossEntropy(logits, tensor([0, 3])), 'INDEX_OUT_OF_RANGE', /label 3/],
    [() => compile(crossEntropy)(logits, tensor([0, 0.5])), 'INDEX_OUT_OF_RANGE', /label 0.5/],
    [() => crossEntropy(logits, zeros([2, 1])), 'INVALID_SHAPE', /\[2, 1\]/],
    [() => meanSquaredError(zeros([2, 1]), zeros([2])), 'INVALID_SHAPE', /\[2, 1\]/],
    [() => batchNorm(logits, { weight: ones([2]) }), 'INVALID_SHAPE', /weight must have shape \[3\]/],
    [() => batchNorm(logits, { mean: ones([3]) }), 'INVALID_ARGUMENT', /together/],
    [() => batches([logits, zeros([3])], { size: 1 }), 'INVALID_SHAPE', /same number of rows/],
    [
      () => layers.sequential([0, 1].map(() => layers.linear('a', 1, 1))).init({ seed: 1 }),
      'INVALID_ARGUMENT',
      /own name/,
    ],
    [
      () => layers.dropout('d', 0.5).apply(logits, new Context({ params: {}, training: true })),
      'INVALID_ARGUMENT',
      /seed/,
    ],
    [() => layers.linear('a', 3, 1).init(1 as never), 'INVALID_ARGUMENT', /plain object with any of seed/],
    [() => layers.linear('a', 3, 1).apply(logits, {} as never), 'INVALID_ARGUMENT', /must be a Context/],
    [() => batches(logits, { size: 1, group: { rank: 2, size: 2 } }), 'INVALID_ARGUMENT', /group.rank .* 0 to 1/],
    [() => nn.cosineSchedule({ rate: 1, steps: 5, warmup: 5 }), 'INVALID_ARGUMENT', /steps/],
  ] as const)
    assert.throws(call, { code, message }, String(call));
});

it('refuses to fake-quantise rows that do not fit the blocks, unless their weight is kept', () => {
  const [head, x] = [layers.linear('head', 40, 2), randn([3, 40], { seed: 2 })];
  const { params } = head.init({ seed: 1 });
  const run = (fakeQuantize?) => head.apply(x, new Context({ params, fakeQuantize })).toArray();
  for (const formats of [{ weights: 'q8_0' }, { activations: 'mxfp4' }]) {
    assert.throws(() => run(formats), /"head.weight" has rows of 40.*multiple of 32.*keep/);
    assert.deepEqual(run({ ...formats, keep: ['head.weight'] }), run());
  }
});

it('never drops the same values in two places', () => {
  const [drop, x] = [layers.dropout('d', 0.5), ones([64])];
  const context = new Context({ params: {}, training: true, seed: 1 });
  assert.notDeepEqual(drop.apply(x, context).toArray(), drop.apply(x, context).toArray());
  assert.throws(() => layers.dropout('d', 0.5).apply(x, context), /two layers are named "d"/);
});
