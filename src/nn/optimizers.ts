/** An optimiser is an elementwise rule. It holds no tensors: a `Trainer` does. */
import { checkFlag, checkNumber, invalidArgument, readOptions } from '../core/arguments.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Schedule } from './schedules.js';

/** What is known of an update before it is made. The multipliers are the parameter's own. */
export interface UpdateInfo {
  readonly step: number;
  /** How many updates there will have been with this one. Skipped steps do not count. */
  readonly updates: number;
  /** With its multiplier. */
  readonly rate: number;
  readonly decayMultiplier: number;
}

/** What `sgd`, `adamW` and the like give, or `parseSolver`, for a `Trainer`. Nothing else makes one. */
export interface Optimizer {
  /** Checkpoints record it. */
  readonly name: string;
  /** The learning rate at each step. */
  readonly rate: Schedule;
}

export interface Rule extends Optimizer {
  /** The tensors that it keeps for each parameter. They start as zeros. */
  readonly slots: readonly string[];
  /** The numbers that change from step to step. */
  scalars(info: UpdateInfo): number[];
  /** From the weight and then the slots, in float32, to their new values. */
  update(kept: readonly Tensor[], gradient: Tensor, scalars: readonly Tensor[]): Tensor[];
}

/** The options of `sgd`. */
export interface SgdOptions {
  /** The learning rate. */
  rate: number | Schedule;
  /** 0 by default. */
  momentum?: number;
  /** Nesterov's momentum. False by default. */
  nesterov?: boolean;
  /** 0 by default. */
  weightDecay?: number;
}

/** The options of `adamW`. */
export interface AdamWOptions {
  /** The learning rate. */
  rate: number | Schedule;
  /** `[0.9, 0.999]` by default. */
  betas?: readonly [number, number];
  /** 1e-8 by default. */
  eps?: number;
  /** 0.01 by default. */
  weightDecay?: number;
}

/** Rules are out of users' reach, so that their form can change. */
const rules = new WeakMap<Optimizer, Rule>();

export function optimizerOf(rule: Rule): Optimizer {
  const optimizer = Object.freeze({ name: rule.name, rate: rule.rate });
  rules.set(optimizer, rule);
  return optimizer;
}

export function ruleOf(operation: string, optimizer: unknown): Rule {
  const rule = rules.get(optimizer as Optimizer);
  if (!rule) throw invalidArgument(operation, 'optimizer', 'what sgd or adamW gives, or one of their kin', optimizer);
  return rule;
}

export function readRate(operation: string, rate: unknown): Schedule {
  if (typeof rate === 'function') return (step) => checkNumber(operation, `the rate at step ${step}`, rate(step), 0);
  const fixed = checkNumber(operation, 'rate', rate, 0);
  return () => fixed;
}

/**
 * Gradient descent, as in PyTorch: `v = momentum·v + g + weightDecay·w`, and `w -= rate·v`.
 * @example
 * ```ts
 * const optimizer = sgd({ rate: 0.25, momentum: 0.5 });
 * const trainer = new Trainer({ params: { w: tensor(0) }, loss: (_, context) => context.param('w'), optimizer, seed: 1 });
 * trainer.step({});
 * trainer.step({});
 * trainer.context.param('w').item(); // => -0.625
 * ```
 */
export function sgd(options: SgdOptions): Optimizer {
  const {
    rate,
    momentum = 0,
    nesterov,
    weightDecay = 0,
  } = readOptions('sgd', options, ['rate', 'momentum', 'nesterov', 'weightDecay']);
  checkNumber('sgd', 'momentum', momentum, 0, 1);
  checkNumber('sgd', 'weightDecay', weightDecay, 0);
  if (checkFlag('sgd', 'nesterov', nesterov) && momentum === 0)
    throw invalidArgument('sgd', 'momentum', 'above 0 with nesterov', momentum);
  return optimizerOf({
    name: 'sgd',
    rate: readRate('sgd', rate),
    slots: momentum > 0 ? ['momentum'] : [],
    scalars: (info) => [-info.rate, weightDecay * info.decayMultiplier],
    update([weight, velocity], gradient, [descent, decay]) {
      const slope = weight.mulAdd(decay, gradient);
      if (!velocity) return [slope.mulAdd(descent, weight)];
      const next = velocity.mulAdd(momentum, slope);
      return [(nesterov ? next.mulAdd(momentum, slope) : next).mulAdd(descent, weight), next];
    },
  });
}

/** Adam's running means of the gradient and of its square. */
export function adamMoments([first, second]: readonly Tensor[], gradient: Tensor, betas: readonly number[]): Tensor[] {
  return [
    first.mulAdd(betas[0], gradient.mul(1 - betas[0])),
    second.mulAdd(betas[1], gradient.mul(gradient).mul(1 - betas[1])),
  ];
}

/**
 * Adam with decoupled weight decay, as in PyTorch.
 * @example
 * ```ts
 * const optimizer = adamW({ rate: linearSchedule({ rate: 0.5, steps: 100 }), weightDecay: 0.1 });
 * optimizer.rate(50); // => 0.25
 * ```
 */
export function adamW(options: AdamWOptions): Optimizer {
  const operation = 'adamW';
  const {
    rate,
    betas: asked = [0.9, 0.999],
    eps = 1e-8,
    weightDecay = 0.01,
  } = readOptions(operation, options, ['rate', 'betas', 'eps', 'weightDecay']);
  const betas: number[] = Array.isArray(asked) ? [...asked] : [];
  if (betas.length !== 2 || !betas.every((beta) => typeof beta === 'number' && beta >= 0 && beta < 1))
    throw invalidArgument(operation, 'betas', 'two numbers from 0 up to, and without, 1', asked);
  // It is added in float32, where a smaller one would be 0.
  checkNumber(operation, 'eps', eps, 1e-37);
  checkNumber(operation, 'weightDecay', weightDecay, 0);
  return optimizerOf({
    name: operation,
    rate: readRate(operation, rate),
    slots: ['mean', 'square'],
    scalars: ({ rate: now, updates, decayMultiplier }) => [
      -now / (1 - betas[0] ** updates),
      1 / Math.sqrt(1 - betas[1] ** updates),
      -now * weightDecay * decayMultiplier,
    ],
    update([weight, ...moments], gradient, [descent, correction, decay]) {
      const [mean, square] = adamMoments(moments, gradient, betas);
      const change = mean.div(square.sqrt().mulAdd(correction, eps)).mulAdd(descent, weight.mul(decay));
      return [weight.add(change), mean, square];
    },
  });
}
