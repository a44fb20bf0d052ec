import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { tensor } from '../../src/index.js';
import { parseNet, parseSolver, Trainer } from '../../src/nn/index.js';

/** The loss is `weight · data + bias`, both of which start at 1. An epoch has two steps. */
const netWith = (params = '', epoch = 'num_train_files: 2') =>
  parseNet(
    `node { name: "in" type: "LMDBData" top: "data" data_param { batch_size: 1 ${epoch} } }
     node { name: "f" type: "FullyConnected" bottom: "data" top: "f" loss_weight: 1 ${params}
            fc_param { num_output: 1 weight_filler { value: 1 } bias_filler { value: 1 } } }`,
    { sampleShape: [1] },
  );
const NET = netWith();

function assertNear(actual: number[], expected: number[]) {
  assert.equal(actual.length, expected.length);
  assert.ok(
    actual.every((value, at) => Math.abs(value - expected[at]) < 1e-6),
    `${actual} is not ${expected}`,
  );
}

/** The weight and the bias after steps at which the weight has these gradients. */
function trained(text: string, gradients: number[], net = NET) {
  const trainer = new Trainer({ ...net.init({ seed: 1 }), ...parseSolver(text, net).trainerOptions, seed: 1 });
  for (const gradient of gradients) trainer.step({ data: tensor([[gradient]]) });
  return Array.from(trainer.params.values(), (value) => value.item() as number);
}

describe('rates', () => {
  const cases: [string, number[]][] = [
    ['base_lr: 8', [8, 8, 8]],
    ['base_lr: 8 lr_policy: "step" gamma: 0.5 stepsize: 2', [8, 8, 4, 4, 2]],
    ['base_lr: 8 lr_policy: "exp" gamma: 0.5', [8, 4, 2]],
    ['base_lr: 36 lr_policy: "inv" gamma: 1 power: 2', [36, 9, 4]],
    ['base_lr: 16 lr_policy: "poly" power: 2 max_iter: 4', [16, 9, 4, 1, 0, 0]],
    [`base_lr: 4 lr_policy: "sigmoid" gamma: ${-Math.log(3)} stepsize: 1`, [3, 2, 1]],
    ['base_lr: 8 lr_policy: "multistep" gamma: 0.5 stepvalue: [1, 3]', [8, 4, 4, 2, 2]],
    ['learning_rate: 8 lr_policy: "multistep" gamma: 0.5 step_values: [1, 3]', [8, 8, 4, 4, 2]],
    ['learning_rate: 8 warmup_lr: 4 warmup_epochs: 2', [4, 5, 6, 7, 8, 8]],
    ['learning_rate: 10 warmup_lr: 0', [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10]],
  ];
  for (const [text, rates] of cases) {
    it(text, () => {
      const { rate } = parseSolver(text, NET).trainerOptions.optimizer;
      assertNear(
        rates.map((_, step) => rate(step)),
        rates,
      );
    });
  }
});

describe('updates', () => {
  const HALVING = 'base_lr: 0.5 lr_policy: "exp" gamma: 0.5 momentum: 0.5';

  it('AdaGrad, RMSProp and AdaDelta divide by the root of past squares', () => {
    const weightAfter = (text: string, gradients: number[]) => trained(text, gradients).slice(0, 1);
    assertNear(weightAfter('base_lr: 0.5 type: "AdaGrad"', [3, 4]), [1 - 0.5 - (0.5 * 4) / 5]);
    // The L1 penalty makes the gradient 4.
    assertNear(
      weightAfter('base_lr: 1 solver_type: ADAGRAD delta: 4 weight_decay: 7 regularization_type: "L1"', [-3]),
      [0.5],
    );
    assertNear(weightAfter('base_lr: 0.125 type: "RMSProp" rms_decay: 0.75', [4, 2]), [1 - 4 / 2 / 8 - 2 / 2 / 8]);
    assertNear(weightAfter('base_lr: 0.5 type: "AdaDelta" momentum: 0.5 delta: 1', [4]), [1 - (0.5 * 4) / 3]);
  });

  it('iter_size takes the mean gradient of so many batches', () => {
    const { batchSize, trainerOptions } = parseSolver('base_lr: 0.5 iter_size: 4', NET);
    const trainer = new Trainer({ ...NET.init({ seed: 1 }), ...trainerOptions, seed: 1 });
    trainer.step({ data: tensor([[1], [2], [4], [9]]) });
    assert.deepEqual([batchSize, trainer.params.get('f.weight')!.item()], [4, 1 - 0.5 * 4]);
  });

  it('SGD keeps the rate inside the momentum, and adds the decay to the gradient', () => {
    const first = 0.5 * (3 + 0.25);
    const second = 0.5 * first + 0.25 * (2 + 0.25 * (1 - first));
    assertNear([trained(`${HALVING} weight_decay: 0.25`, [3, 2])[0]], [1 - first - second]);
  });

  it('Nesterov looks a step ahead', () => {
    const [first, second] = [0.5 * 3, 0.5 * 1.5 + 0.25 * 2];
    assertNear([trained(`${HALVING} type: "Nesterov"`, [3, 2])[0]], [1 - 1.5 * first - (1.5 * second - 0.5 * first)]);
  });

  it('in a warm-up, SGD_MC and NESTEROV multiply the momentum by the ratio of the rates', () => {
    // The rates are 1 and 2, so a momentum of 0.25 becomes 0.5 at the second step.
    const weightBy = (type: string) =>
      trained(`learning_rate: 3 warmup_lr: 1 warmup_epochs: 1 momentum: 0.25 type: "${type}"`, [4, 1])[0];
    assertNear(['SGD', 'SGD_MC', 'NESTEROV'].map(weightBy), [
      1 - 4 - 3,
      1 - 4 - 4,
      1 - 1.25 * 4 - (1.5 * 4 - 0.25 * 4),
    ]);
  });

  it('Adam corrects both of its means', () => {
    const [mean, square] = [0.5 * 1.5 + 0.5 * 2, 0.75 * 2.25 + 0.25 * 4];
    const second = mean / (1 - 0.5 ** 2) / Math.sqrt(square / (1 - 0.75 ** 2));
    assertNear(
      [trained('base_lr: 0.5 type: "Adam" momentum: 0.5 momentum2: 0.75', [3, 2])[0]],
      [1 - 0.5 - 0.5 * second],
    );
  });

  it('lr_mult and decay_mult apply, but under global: true only weights decay', () => {
    const net = netWith('param { lr_mult: 2 decay_mult: 0 } param { decay_mult: 4 }');
    assertNear(trained('learning_rate: 1 weight_decay: 0.5', [3], net), [1 - 2 * 3, 1 - (1 + 2)]);
    assertNear(trained('learning_rate: 1 weight_decay: 0.5 global: true', [3], net), [1 - 3.5, 1 - 1]);
  });

  it('clip_gradients bounds the norm of all gradients together', () => {
    assertNear(trained('base_lr: 1 clip_gradients: 0.25', [0.75]), [1 - 0.75 / 5, 1 - 1 / 5]);
  });
});

describe('the file', () => {
  const plan = (text: string, net = NET, stepsPerEpoch?: number) => {
    const { steps, testInterval, checkpointInterval } = parseSolver(text, net, { stepsPerEpoch });
    return [steps, testInterval, checkpointInterval];
  };

  it('Caffe counts steps, and GxM epochs', () => {
    assert.deepEqual(plan('base_lr: 1 max_iter: 7 test_interval: 2 snapshot: 3'), [7, 2, 3]);
    assert.deepEqual(plan('learning_rate: 1 max_iter: 7 max_epochs: 5'), [10, 2, 2]);
    assert.deepEqual(plan('learning_rate: 1 max_epochs: 5', NET, 30), [150, 30, 30]);
  });

  it('without the size of an epoch, only a warm-up that changes the rate is refused', () => {
    const net = netWith('', '');
    const { steps, warnings } = parseSolver('learning_rate: 1 warmup_lr: 1 max_iter: 7\nmax_epochs: 5', net);
    assert.equal(steps, 7);
    assert.match(warnings.join(), /^the solver: line 2: max_epochs is ignored/);
    assert.throws(() => parseSolver('learning_rate: 1\nwarmup_lr: 0.5', net), /line 2: the warm-up counts epochs/);
  });

  it('decays by the sign of a weight under L1', () => {
    // The weight goes from 1 to 1 - 0.5 * (4 + 0.25), and then up by 0.5 * 0.25.
    const [weight] = trained('base_lr: 0.5 weight_decay: 0.25 regularization_type: "L1"', [4, 0]);
    assert.equal(weight, -1);
  });

  it('data_type sets the dtype, and FP16 scales the loss', () => {
    const precisions = ['BF16', 'FP16'].map(
      (type) => parseSolver(`learning_rate: 1 data_type: ${type}`, NET).trainerOptions,
    );
    assert.deepEqual(
      precisions.map(({ dtype, lossScale }) => [dtype, lossScale]),
      [
        ['bfloat16', false],
        ['float16', true],
      ],
    );
  });

  it('warns of what it ignores, and names the line of a fault', () => {
    assert.deepEqual(
      parseSolver('base_lr: 1\nsolver_mode: GPU iter_size: 1\nnet: "../x"', NET, { file: 's' }).warnings,
      ['s: line 2: solver_mode is ignored', 's: line 3: net is ignored'],
    );
    const cases: [string, RegExp][] = [
      ['base_lr: 1\nmomentun: 0.9', /line 2: momentun is unknown/],
      ['base_lr: 1\nweights: "a.caffemodel"', /line 2: weights is unknown or not supported/],
      ['base_lr: 1\niter_size: 0', /line 2: iter_size must be a whole number from 1/],
      ['base_lr: 1\ntype: "LBFGS"', /line 2: type must be one of SGD, /],
      ['base_lr: 1 type: "AdaGrad"\nmomentum: 0.9', /line 2: momentum must be a number from 0 to 0/],
      ['base_lr: 1\nmomentum: 9', /line 2: momentum must be a number from 0 to 1, not "9"/],
      ['base_lr: 1 lr_policy: "step" gamma: 0.1', /stepsize is missing/],
      ['\nbase_lr: -1', /line 2: base_lr must be a number from 0 up/],
      ['layer {}', /might it be a net/],
    ];
    for (const [text, message] of cases) assert.throws(() => parseSolver(text, NET), { code: 'INVALID_FILE', message });
  });
});
