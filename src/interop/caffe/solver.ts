import { checkInteger, readOptions } from '../../core/arguments.js';
import { adaptiveRule, L2, type AdaptiveName, type Penalty } from '../../nn/adaptive.js';
import { adamMoments, optimizerOf, type Rule } from '../../nn/optimizers.js';
import type { Schedule } from '../../nn/schedules.js';
import { MOST_MICRO_BATCHES, type TrainerOptions } from '../../nn/trainer-options.js';
import { readDtype } from './fields.js';
import { Message } from './message.js';
import { detailsOf, type Net } from './net.js';
import type { NetBatch } from './node.js';
import { heldIn } from './reading.js';

/** The options of `parseSolver`. */
export interface SolverOptions {
  /** What messages call the file. */
  file?: string;
  /** GxM counts in epochs. This is for an `iter_size` of 1. By default this follows from the samples that the net's data node states. */
  stepsPerEpoch?: number;
}

/** How a net is to be trained. */
export interface Solver {
  /** What the file has that was ignored, with its lines. */
  readonly warnings: readonly string[];
  /** When training ends, and how many steps lie between tests, checkpoints and reports, where the file says. */
  readonly steps?: number;
  readonly testInterval?: number;
  readonly checkpointInterval?: number;
  readonly displayInterval?: number;
  /** The rows that a step takes: the net's batch size, times `iter_size`. */
  readonly batchSize: number;
  /** The file's `random_seed`. */
  readonly seed?: number;
  /** All that a `Trainer` of the net needs but its variables and seed. */
  readonly trainerOptions: Omit<TrainerOptions<NetBatch>, 'params' | 'state' | 'seed'>;
}

const NO_EPOCH = 'counts epochs, but the net does not say how many samples one has';
const POLICIES = ['fixed', 'step', 'exp', 'inv', 'multistep', 'poly', 'sigmoid'] as const;

/** What the base rate is multiplied by. */
function readPolicy(solver: Message, gxm: boolean): Schedule {
  const policy = solver.choice('lr_policy', POLICIES, 'fixed');
  if (policy === 'fixed') return () => 1;
  if (policy === 'poly') {
    const [power, end] = [solver.number('power', undefined, 0), solver.integer('max_iter', 1)];
    return (step) => Math.max(1 - step / end, 0) ** power;
  }
  const gamma = solver.number('gamma', undefined, policy === 'sigmoid' ? -Infinity : 0);
  if (policy === 'exp') return (step) => gamma ** step;
  if (policy === 'inv') {
    const power = solver.number('power');
    return (step) => (1 + gamma * step) ** -power;
  }
  if (policy === 'multistep') {
    // GxM lowers the rate one step later than Caffe does.
    const drops = gxm ? solver.integers('step_values', 0).map((step) => step + 1) : solver.integers('stepvalue', 0);
    return (step) => gamma ** drops.filter((drop) => drop <= step).length;
  }
  const size = solver.integer('stepsize', 1);
  return policy === 'step'
    ? (step) => gamma ** Math.floor(step / size)
    : (step) => 1 / (1 + Math.exp(-gamma * (step - size)));
}

function readPenalty(solver: Message): Penalty {
  const isL1 = solver.choice('regularization_type', ['L1', 'L2'], 'L2') === 'L1';
  return isL1 ? (gradient, weight, decay) => L2(gradient, weight.sign(), decay) : L2;
}

const ADAPTIVE: Record<string, AdaptiveName | undefined> = {
  AdaGrad: 'adaGrad',
  RMSProp: 'rmsProp',
  AdaDelta: 'adaDelta',
};

function readAdaptive(solver: Message, rate: Schedule, name: AdaptiveName): Rule {
  // Caffe refuses a momentum for the other two.
  const momentum = solver.number('momentum', 0, 0, name === 'adaDelta' ? 1 : 0);
  return adaptiveRule(name, {
    rate,
    decay: name === 'rmsProp' ? solver.number('rms_decay', 0.99, 0, 1) : momentum,
    eps: solver.number('delta', 1e-8, 1e-37),
    weightDecay: solver.number('weight_decay', 0, 0),
    penalized: readPenalty(solver),
  });
}

/** Unlike in `sgd`, the rate goes into the momentum. `correction` multiplies the momentum at a step. */
function momentumRule(solver: Message, rate: Schedule, nesterov: boolean, correction: Schedule): Rule {
  const [momentum, weightDecay] = [solver.number('momentum', 0, 0, 1), solver.number('weight_decay', 0, 0)];
  const penalized = readPenalty(solver);
  return {
    name: 'caffe-sgd',
    rate,
    slots: ['history'],
    scalars: (info) => [
      info.rate,
      weightDecay * info.decayMultiplier,
      momentum * correction(info.step),
      momentum * correction(info.step - 1),
    ],
    update([weight, history], gradient, [now, decay, kept, keptBefore]) {
      const next = history.mulAdd(kept, penalized(gradient, weight, decay).mul(now));
      return [weight.sub(nesterov ? next.mulAdd(kept, next).sub(history.mul(keptBefore)) : next), next];
    },
  };
}

/** Unlike in `adamW`, the decay is part of the gradient. */
function adamRule(solver: Message, rate: Schedule): Rule {
  const betas = [solver.number('momentum', 0, 0, 0.999999), solver.number('momentum2', 0.999, 0, 0.999999)];
  const [eps, weightDecay] = [solver.number('delta', 1e-8, 1e-37), solver.number('weight_decay', 0, 0)];
  const penalized = readPenalty(solver);
  return {
    name: 'caffe-adam',
    rate,
    slots: ['mean', 'square'],
    scalars: ({ rate: now, updates, decayMultiplier }) => [
      (-now * Math.sqrt(1 - betas[1] ** updates)) / (1 - betas[0] ** updates),
      weightDecay * decayMultiplier,
    ],
    update([weight, ...moments], gradient, [descent, decay]) {
      const [mean, square] = adamMoments(moments, penalized(gradient, weight, decay), betas);
      return [mean.div(square.sqrt().add(eps)).mulAdd(descent, weight), mean, square];
    },
  };
}

/**
 * Reads a solver file of Caffe's or GxM's for a net. No path in it is used.
 * @example
 * ```ts
 * const net = parseNet(`
 *   layer { name: "in" type: "Input" top: "data" top: "label" input_param { shape { dim: 8 dim: 4 } } }
 *   layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
 *           inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
 *   layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" }`);
 * const solver = parseSolver('base_lr: 0.5 momentum: 0.9 max_iter: 100', net);
 * const trainer = new Trainer({ ...net.init({ seed: 1 }), ...solver.trainerOptions, seed: 1 });
 * trainer.step({ data: ones([8, 4]), label: zeros([8]) }).rate; // => 0.5
 * ```
 */
export function parseSolver(text: string, net: Net, options?: SolverOptions): Solver {
  const operation = 'parseSolver';
  const { file = 'the solver', stepsPerEpoch: asked } = readOptions(operation, options, ['file', 'stepsPerEpoch']);
  const { dtypes, isWeight, holder } = detailsOf(operation, net);
  const whole = Message.parse(operation, text, file);
  const solver = holder === text ? whole.without(heldIn(whole)) : whole;
  const gxm = solver.has('learning_rate');
  if (!gxm && !solver.has('base_lr'))
    throw solver.error('there is no base_lr or learning_rate, so this is not a solver; might it be a net?');
  const parts = solver.integer('iter_size', 1, 1);
  if (parts > MOST_MICRO_BATCHES)
    throw solver.error(`iter_size is at most ${MOST_MICRO_BATCHES}`, solver.lineOf('iter_size'), 'TOO_LARGE');
  const batchesPerEpoch =
    asked === undefined
      ? net.samplesPerEpoch && net.samplesPerEpoch / net.batchSize.train
      : checkInteger(operation, 'stepsPerEpoch', asked, 1);
  const stepsPerEpoch = batchesPerEpoch && Math.ceil(batchesPerEpoch / parts);
  const base = solver.number(gxm ? 'learning_rate' : 'base_lr', undefined, 0);
  const start = solver.number('warmup_lr', base, 0);
  const warmupEpochs = solver.has('warmup_lr') ? solver.integer('warmup_epochs', 0, 5) : 0;
  if (warmupEpochs > 0 && start !== base && !stepsPerEpoch)
    throw solver.error(
      `the warm-up ${NO_EPOCH}; set warmup_epochs: 0, or give training data`,
      solver.lineOf('warmup_lr'),
    );
  const warmup = warmupEpochs * (stepsPerEpoch ?? 0);
  const policy = readPolicy(solver, gxm);
  const rate: Schedule = (step) => (step < warmup ? start + ((base - start) * step) / warmup : base * policy(step));
  const type = solver.choice(
    solver.has('solver_type') ? 'solver_type' : 'type',
    ['SGD', 'SGD_MC', 'Nesterov', 'Adam', ...Object.keys(ADAPTIVE)],
    'SGD',
  );
  const corrected: Schedule = (step) =>
    type !== 'SGD' && step > 0 && step < warmup && rate(step - 1) > 0 ? rate(step) / rate(step - 1) : 1;
  const adaptive = ADAPTIVE[type];
  const rule = adaptive
    ? readAdaptive(solver, rate, adaptive)
    : type === 'Adam'
      ? adamRule(solver, rate)
      : momentumRule(solver, rate, type === 'Nesterov', corrected);

  const flat = solver.flag('global', false);
  const [clipNorm, seed] = [solver.number('clip_gradients', -1), solver.integer('random_seed', -1, -1)];
  const dtype = readDtype(solver);
  const interval = (field: string): number | undefined => solver.integer(field, 0, 0) || undefined;
  const epochs = solver.optionalInteger('max_epochs', 0);
  if (epochs !== undefined && !stepsPerEpoch)
    solver.warn(`max_epochs is ignored: it ${NO_EPOCH}`, solver.lineOf('max_epochs'));
  return {
    steps: epochs !== undefined && stepsPerEpoch ? epochs * stepsPerEpoch : solver.optionalInteger('max_iter', 0),
    testInterval: gxm ? stepsPerEpoch : interval('test_interval'),
    checkpointInterval: gxm ? stepsPerEpoch : interval('snapshot'),
    displayInterval: interval('display'),
    batchSize: parts * net.batchSize.train,
    seed: seed < 0 ? undefined : seed,
    trainerOptions: {
      loss: net.loss,
      optimizer: optimizerOf(rule),
      microBatches: parts,
      dtype,
      lossScale: [dtype, ...dtypes].includes('float16'),
      clipNorm: clipNorm > 0 ? clipNorm : undefined,
      multipliers: flat ? (name) => ({ weightDecay: Number(isWeight(name)) }) : net.multipliers,
    },
    warnings: solver.warnings(),
  };
}
