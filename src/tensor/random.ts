/** Seeded values. Each element is a function of the seed and its own index, the same on every backend. */
import { checkChoice, checkNumber, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { BOOL, FLOAT32, formatOf } from '../formats/dtypes.js';
import type { FloatFormat } from '../formats/format.js';
import { computeFormat, floatingFormat } from '../formats/promotion.js';
import { round } from '../formats/reference.js';
import { required } from '../ops/checks.js';
import * as distributions from '../ops/random.js';
import { invalidShape, readShape } from '../ops/shapes.js';
import { drawing } from './noise.js';
import type { DTypeOptions, OutOptions, SeedOptions } from './options.js';
import { as, checkIndexable } from './reductions.js';
import { valueOf, wrap, type Tensor } from './tensor.js';

/** For the functions that draw a tensor. */
export interface RandomOptions extends SeedOptions, DTypeOptions, OutOptions {}

/** For `initWeights`. */
export interface InitWeightsOptions extends RandomOptions {
  /** The variance is 1 / fanIn for `lecun`, 2 / (fanIn + fanOut) for `xavier` and 2 / fanIn for `he`. */
  scheme: 'lecun' | 'xavier' | 'he';
  /** `normal` by default. */
  distribution?: 'normal' | 'uniform';
}

const COMMON = ['seed', 'offset', 'dtype', 'out'] as const;

function readFloatFormat(operation: string, dtype: unknown): FloatFormat {
  const format = dtype === undefined ? FLOAT32 : formatOf(operation, dtype);
  if (format.kind === 'float') return format;
  throw new DemitensorError('INVALID_DTYPE', `${operation}: dtype must be a floating one, not ${format.name}`);
}

function normalValues(
  operation: string,
  shape: readonly number[],
  options: Partial<RandomOptions>,
  mean: number,
  std: number,
): Tensor {
  const format = readFloatFormat(operation, options.dtype);
  return drawing(
    distributions.normal,
    shape,
    options,
    { operation, inputs: [], settings: [format.name, mean, std] },
    (draws) => as(mean === 0 && std === 1 ? draws : as(draws, computeFormat(format)).mulAdd(std, mean), format),
  );
}

function uniformValues(
  operation: string,
  shape: readonly number[],
  options: Partial<RandomOptions>,
  min: number,
  max: number,
): Tensor {
  const format = readFloatFormat(operation, options.dtype);
  const inFormat = (value: number, rounding: 'up' | 'down'): number =>
    Number(round(value, format, { rounding, overflow: 'saturate' }).value);
  // Rounding could carry a value out of the range, so values are held to the format's first and last within it.
  const [first, last] = [
    inFormat(min, 'up'),
    inFormat(max - Math.max(Math.abs(max) * Number.EPSILON, Number.MIN_VALUE), 'down'),
  ];
  if (!(min <= first && first <= last && last < max)) {
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `${operation}: ${format.name} has no value from min ${min} up to max ${max}`,
    );
  }
  const working = computeFormat(format);
  if (max - min > working.max) {
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `${operation}: max - min must be at most ${working.max}, not ${max - min}`,
    );
  }
  return drawing(
    distributions.uniform,
    shape,
    options,
    { operation, inputs: [], settings: [format.name, min, max] },
    (draws) =>
      as(
        as(draws, working)
          .mulAdd(max - min, min)
          .clamp(first, last),
        format,
      ),
  );
}

/**
 * Normal values, by default with mean 0 and standard deviation 1. They are drawn in float32.
 * @example
 * ```ts
 * const x = randn([10_000], { seed: 1, mean: 5, std: 2 });
 * [x.mean().round().item(), x.std().round().item()]; // => [5, 2]
 * ```
 */
export function randn(shape: readonly number[], options: RandomOptions & { mean?: number; std?: number }): Tensor {
  const { mean = 0, std = 1, ...rest } = readOptions('randn', options, [...COMMON, 'mean', 'std']);
  return normalValues(
    'randn',
    readShape('randn', shape),
    rest,
    checkNumber('randn', 'mean', mean),
    checkNumber('randn', 'std', std, 0),
  );
}

/**
 * Uniform values from `min` up to, but not including, `max`: by default from 0 to 1. Each takes 24 random bits.
 * @example
 * ```ts
 * const x = rand([10_000], { seed: 1, min: -1, max: 3 });
 * [x.min().floor().item(), x.max().floor().item()]; // => [-1, 2]
 * ```
 */
export function rand(shape: readonly number[], options: RandomOptions & { min?: number; max?: number }): Tensor {
  const { min = 0, max = 1, ...rest } = readOptions('rand', options, [...COMMON, 'min', 'max']);
  return uniformValues(
    'rand',
    readShape('rand', shape),
    rest,
    checkNumber('rand', 'min', min),
    checkNumber('rand', 'max', max),
  );
}

/**
 * True with probability `p`, by default ½. The dtype is `bool` unless `dtype` says otherwise.
 * @example
 * ```ts
 * bernoulli([10_000], { seed: 1, p: 0.3 }).mean().mul(10).round().item(); // => 3
 * ```
 */
export function bernoulli(shape: readonly number[], options: RandomOptions & { p?: number }): Tensor {
  const operation = 'bernoulli';
  const { p: asked = 0.5, dtype, ...rest } = readOptions(operation, options, [...COMMON, 'p']);
  const [p, format] = [
    checkNumber(operation, 'p', asked, 0, 1),
    dtype === undefined ? BOOL : formatOf(operation, dtype),
  ];
  const call = { operation, inputs: [], settings: [format.name, p] };
  return drawing(distributions.mask, readShape(operation, shape), rest, call, (draws) => as(draws.lt(p), format));
}

/**
 * For each row along the last axis, an int32 index drawn with the probabilities of its softmax. A logit of -Inf is never
 * drawn. Divide the logits by a temperature first.
 * @example
 * ```ts
 * const logits = tensor([1, 0, 3]).log().broadcastTo([10_000, 3]);
 * categorical(logits, { seed: 1 }).eq(2).mean().mul(4).round().item(); // => 3
 * ```
 */
export function categorical(logits: Tensor, options: SeedOptions & OutOptions): Tensor {
  const operation = 'categorical';
  const input = valueOf(operation, 'the logits', logits);
  const asked = readOptions(operation, options, ['seed', 'offset', 'out']);
  if (!input.shape.at(-1))
    throw invalidShape(operation, `shape ${show(input.shape)} needs a last axis that is not empty`);
  checkIndexable(operation, input.shape.at(-1)!);
  const refusal = {
    code: 'INVALID_ARGUMENT',
    message: `${operation}: a row of logits has NaN or Inf, or is all -Inf`,
  } as const;
  return drawing(distributions.gumbel, input.shape, asked, { operation, inputs: [input], settings: [] }, (noise, x) => {
    const wide = as(x.stopGradient(), computeFormat(floatingFormat(input.format)));
    // Beside large logits, the noise would be rounded away.
    const highest = wide.max({ axis: -1, keepDims: true });
    const chosen = wide.sub(highest).add(noise).argmax({ axis: -1 });
    const good = highest.isFinite().reshape(chosen.shape);
    return wrap(required(valueOf(operation, 'the result', chosen), valueOf(operation, 'the logits', good), refusal));
  });
}

/**
 * Initial weights of shape `[out, in, ...kernel]`, as `linear` takes them. A vector's size counts as both fans.
 * @example
 * ```ts
 * const weight = initWeights([128, 200], { scheme: 'he', seed: 1 });
 * allClose(weight.variance(), tensor(2 / 200), { rtol: 0.05 }); // => true
 * ```
 */
export function initWeights(shape: readonly number[], options: InitWeightsOptions): Tensor {
  const operation = 'initWeights';
  const {
    scheme,
    distribution = 'normal',
    ...rest
  } = readOptions(operation, options, [...COMMON, 'scheme', 'distribution']);
  const sizes = readShape(operation, shape);
  if (sizes.length === 0) throw invalidShape(operation, 'shape must have an axis');
  const [fanOut, fanIn] = [sizes[0], sizes[1] ?? sizes[0]].map((size) => size * product(sizes.slice(2)) || 1);
  const variances = { lecun: 1 / fanIn, xavier: 2 / (fanIn + fanOut), he: 2 / fanIn };
  const variance = variances[checkChoice(operation, 'scheme', scheme, ['lecun', 'xavier', 'he'] as const)];
  return checkChoice(operation, 'distribution', distribution, ['normal', 'uniform']) === 'normal'
    ? normalValues(operation, sizes, rest, 0, Math.sqrt(variance))
    : uniformValues(operation, sizes, rest, -Math.sqrt(3 * variance), Math.sqrt(3 * variance));
}
