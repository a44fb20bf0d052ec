/** The optimisers that divide a gradient by the root of its past squares. PyTorch and Caffe have the same rules. */
import { checkNumber, readOptions } from '../core/arguments.js';
import type { Tensor } from '../tensor/tensor.js';
import { optimizerOf, readRate, type Optimizer, type Rule } from './optimizers.js';
import type { Schedule } from './schedules.js';

/** The options of `adaGrad`. */
export interface AdaGradOptions {
  /** The learning rate. */
  rate: number | Schedule;
  /** By default 1e-10 for `adaGrad`, 1e-8 for `rmsProp` and 1e-6 for `adaDelta`. */
  eps?: number;
  /** So much of the weight is added to its gradient. 0 by default. */
  weightDecay?: number;
}

/** The options of `rmsProp` and `adaDelta`. */
export interface RmsPropOptions extends AdaGradOptions {
  /** The share of a running mean that each step keeps. By default 0.99 for `rmsProp` and 0.9 for `adaDelta`. */
  decay?: number;
}

/** Adds the gradient of the weights' penalty, times `decay`. */
export type Penalty = (gradient: Tensor, weight: Tensor, decay: Tensor) => Tensor;
export const L2: Penalty = (gradient, weight, decay) => weight.mulAdd(decay, gradient);

interface Settings extends Required<RmsPropOptions> {
  rate: Schedule;
  penalized: Penalty;
}

interface Method {
  readonly slots: readonly string[];
  /** The direction of the step, and then the new slots. */
  step(slots: readonly Tensor[], gradient: Tensor, settings: Settings): Tensor[];
}

const meanSquare = (mean: Tensor, x: Tensor, decay: number): Tensor => mean.mulAdd(decay, x.mul(x).mul(1 - decay));
const overRoot = (gradient: Tensor, square: Tensor, eps: number): Tensor[] => [
  gradient.div(square.sqrt().add(eps)),
  square,
];

const METHODS = {
  adaGrad: {
    slots: ['square'],
    step: ([sum], gradient, { eps }) => overRoot(gradient, gradient.mulAdd(gradient, sum), eps),
  },
  rmsProp: {
    slots: ['square'],
    step: ([mean], gradient, { decay, eps }) => overRoot(gradient, meanSquare(mean, gradient, decay), eps),
  },
  adaDelta: {
    slots: ['square', 'change'],
    step([mean, changes], gradient, { decay, eps }) {
      const square = meanSquare(mean, gradient, decay);
      const change = changes.add(eps).sqrt().div(square.add(eps).sqrt()).mul(gradient);
      return [change, square, meanSquare(changes, change, decay)];
    },
  },
} satisfies Record<string, Method>;

export type AdaptiveName = keyof typeof METHODS;

export function adaptiveRule(name: AdaptiveName, settings: Settings): Rule {
  const { slots, step }: Method = METHODS[name];
  return {
    name,
    rate: settings.rate,
    slots,
    scalars: (info) => [-info.rate, settings.weightDecay * info.decayMultiplier],
    update([weight, ...kept], gradient, [descent, decay]) {
      const [direction, ...next] = step(kept, settings.penalized(gradient, weight, decay), settings);
      return [direction.mulAdd(descent, weight), ...next];
    },
  };
}

function adaptive(
  name: AdaptiveName,
  options: RmsPropOptions,
  usual: Pick<RmsPropOptions, 'eps' | 'decay'>,
): Optimizer {
  const known = ['rate', 'weightDecay', ...Object.keys(usual)] as (keyof RmsPropOptions)[];
  const { rate, eps = usual.eps, decay = usual.decay ?? 0, weightDecay = 0 } = readOptions(name, options, known);
  return optimizerOf(
    adaptiveRule(name, {
      rate: readRate(name, rate),
      // It is added in float32, where a smaller one would be 0.
      eps: checkNumber(name, 'eps', eps, 1e-37),
      decay: checkNumber(name, 'decay', decay, 0, 1),
      weightDecay: checkNumber(name, 'weightDecay', weightDecay, 0),
      penalized: L2,
    }),
  );
}

/**
 * AdaGrad, as in PyTorch: each gradient is divided by the root of the sum of its squares so far.
 * @example
 * ```ts
 * const optimizer = adaGrad({ rate: 0.5 });
 * const trainer = new Trainer({ params: { w: tensor(0) }, loss: (_, context) => context.param('w').mul(8), optimizer, seed: 1 });
 * trainer.step({});
 * trainer.context.param('w').item(); // => -0.5
 * ```
 */
export function adaGrad(options: AdaGradOptions): Optimizer {
  return adaptive('adaGrad', options, { eps: 1e-10 });
}

/**
 * RMSProp, as in PyTorch, whose `alpha` is `decay`: each gradient is divided by the root of a running mean of its squares.
 * @example
 * ```ts
 * rmsProp({ rate: 0.001, decay: 0.98 }).rate(0); // => 0.001
 * ```
 */
export function rmsProp(options: RmsPropOptions): Optimizer {
  return adaptive('rmsProp', options, { eps: 1e-8, decay: 0.99 });
}

/**
 * AdaDelta, as in PyTorch, whose `rho` is `decay`. A step is sized by the earlier ones, so the rate is usually 1.
 * @example
 * ```ts
 * adaDelta({ rate: 1, decay: 0.95 }).name; // => 'adaDelta'
 * ```
 */
export function adaDelta(options: RmsPropOptions): Optimizer {
  return adaptive('adaDelta', options, { eps: 1e-6, decay: 0.9 });
}
