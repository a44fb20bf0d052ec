import { checkNumber, invalidArgument, readOptions } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { computeFormat, floatingFormat } from '../formats/promotion.js';
import { normalizeBatch } from '../ops/batch-norm.js';
import { storedMomentsOf } from '../ops/moments.js';
import type { Spec } from '../ops/shapes.js';
import { invalidShape, reducedShape, sameShape } from '../ops/shapes.js';
import { full } from '../tensor/creation.js';
import { as } from '../tensor/reductions.js';
import { applyOp, valueOf, wrap, type Tensor } from '../tensor/tensor.js';
import { compile } from '../tensor/transforms.js';
import type { Context } from './context.js';
import { isChannelsLast, type LayoutOptions } from './images.js';

/** The options of `batchNorm`. Each tensor has one value for each channel. */
export interface BatchNormOptions extends LayoutOptions {
  /** Multiplies each normalised channel. */
  weight?: Tensor;
  /** Is added after that. */
  bias?: Tensor;
  /** With `variance`: statistics to use in place of the batch's, as in inference. */
  mean?: Tensor;
  variance?: Tensor;
  /** Added to the variance. 1e-5 by default. */
  eps?: number;
}

/** What `batchNorm` gives. */
export interface BatchNormResult {
  output: Tensor;
  /** The statistics that were used, one for each channel. A batch's variance is divided by n. */
  mean: Tensor;
  variance: Tensor;
}

const OPERATION = 'batchNorm';
const BY_CHANNEL = ['weight', 'bias', 'mean', 'variance'] as const;

const specOf = (x: Tensor): Spec => valueOf(OPERATION, 'the input', x);

const normalize = compile((x: Tensor, axes: number[], eps: number, given: BatchNormOptions): BatchNormResult => {
  const format = floatingFormat(specOf(x).format);
  const wide = computeFormat(format);
  const shape = reducedShape(x.shape, axes);
  const spread = (values: Tensor): Tensor => as(values, wide).reshape(shape);
  const [weight, bias] = [given.weight, given.bias].map((values, at) =>
    values ? spread(values) : full(shape, 1 - at, { dtype: wide.name }),
  );
  if (given.mean && given.variance) {
    const [mean, variance] = [given.mean, given.variance].map(spread);
    const output = as(as(x, wide).sub(mean).mulAdd(variance.add(eps).rsqrt().mul(weight), bias), format);
    return { output, mean: mean.reshape([-1]), variance: variance.reshape([-1]) };
  }
  const moments = storedMomentsOf(specOf(as(x, format)), axes, eps);
  const [scale, centre, rest, variance] = [moments.scale, moments.centre, moments.rest, moments.variance].map(wrap);
  const inverse = scale.mul(eps).mulAdd(scale, variance).rsqrt();
  return {
    output: applyOp(normalizeBatch, [x, scale, centre, rest, inverse, weight, bias].map(specOf), { axes }),
    mean: centre.add(rest).div(scale).reshape([-1]),
    variance: variance.div(scale).div(scale).reshape([-1]),
  };
});

/**
 * Normalises each channel over all other axes. Channels are axis 1, or the last in `NHWC`, at any rank from 2.
 * @example
 * ```ts
 * const { output, mean, variance } = batchNorm(tensor([[1], [5]]), { eps: 0 });
 * [output.toArray(), mean.toArray(), variance.toArray()]; // => [[[-1], [1]], [3], [4]]
 * ```
 */
export function batchNorm(x: Tensor, options?: BatchNormOptions): BatchNormResult {
  const { layout, eps = 1e-5, ...given } = readOptions(OPERATION, options, [...BY_CHANNEL, 'eps', 'layout']);
  const { shape } = valueOf(OPERATION, 'the input', x);
  if (shape.length < 2)
    throw invalidShape(OPERATION, `the input needs axes for the batch and the channels, not shape ${show(shape)}`);
  const channelAxis = isChannelsLast(OPERATION, layout) ? shape.length - 1 : 1;
  for (const name of BY_CHANNEL) {
    if (given[name] === undefined || sameShape(valueOf(OPERATION, name, given[name]).shape, [shape[channelAxis]]))
      continue;
    throw invalidShape(
      OPERATION,
      `for an ${layout ?? 'NCHW'} input ${show(shape)}, ${name} must have shape [${shape[channelAxis]}], not ${show(given[name].shape)}`,
    );
  }
  if (!given.mean !== !given.variance)
    throw invalidArgument(OPERATION, 'mean and variance', 'given together', given.mean ? 'mean' : 'variance');
  const axes = shape.flatMap((_, axis) => (axis === channelAxis ? [] : [axis]));
  return normalize(x, axes, checkNumber(OPERATION, 'eps', eps, 0), given);
}

/** Given a `share`, it uses the batch's statistics and moves the running ones so far toward them. Otherwise it uses those. */
export function normalizeAndTrack(
  name: string,
  x: Tensor,
  context: Context,
  options: BatchNormOptions,
  share: number | Tensor | undefined,
): Tensor {
  const names = [`${name}.running_mean`, `${name}.running_var`];
  const running = names.map((each) => context.state(each));
  if (share === undefined) return batchNorm(x, { ...options, mean: running[0], variance: running[1] }).output;
  const { output, mean, variance } = batchNorm(x, options);
  const count = x.size / mean.size;
  [mean, variance.mul(count / Math.max(count - 1, 1))].forEach((own, at) =>
    context.setState(names[at], own.sub(running[at]).mulAdd(share, running[at])),
  );
  return output;
}
