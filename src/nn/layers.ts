/** Layers name their variables as PyTorch's do, and hold none themselves. */
import { checkFlag, checkInteger, checkNumber, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { quote } from '../io/messages.js';
import { full } from '../tensor/creation.js';
import { linear as multiply } from '../tensor/linear.js';
import { rand, randn } from '../tensor/random.js';
import { normalizeAndTrack } from './batch-norm.js';
import type { Context } from './context.js';
import { conv2d as convolve, WINDOW_OPTIONS, type WindowOptions } from './convolution.js';
import { readSize2d, type LayoutOptions, type Size2d } from './images.js';
import { layer, type Layer, type Maker, type Makers } from './layer.js';
import type { Variables } from './variables.js';

/** Uniform within ±1/√fanIn, as in PyTorch. */
function weightAndBias(operation: string, shape: readonly number[], bias: boolean): Makers {
  for (const size of shape) checkInteger(operation, 'each size', size, 1);
  const max = 1 / Math.sqrt(product(shape.slice(1)));
  const make: Maker['make'] = (own, seed) => rand(own, { seed, min: -max, max });
  return { weight: { shape, make }, bias: checkFlag(operation, 'bias', bias) && { shape: [shape[0]], make } };
}

/**
 * `x · weightᵀ + bias`, with a weight of shape `[outputs, inputs]`. `bias: false` leaves the bias out.
 * @example
 * ```ts
 * const dense = layers.linear('dense', 3, 2);
 * const { params } = dense.init({ seed: 1 });
 * [...params.keys()]; // => ['dense.weight', 'dense.bias']
 * dense.apply(ones([5, 3]), new Context({ params })).shape; // => [5, 2]
 * ```
 */
export function linear(name: string, inputs: number, outputs: number, options?: { bias?: boolean }): Layer {
  const { bias = true } = readOptions('linear', options, ['bias']);
  return layer('linear', name, weightAndBias('linear', [outputs, inputs], bias), {}, (x, context) => {
    const packed = context.packed(`${name}.weight`);
    return multiply(context.input(x, context.dtype, `${name}.weight`), packed ?? context.weight(`${name}.weight`), {
      bias: bias ? context.param(`${name}.bias`) : undefined,
      dtype: context.dtype,
      activations: packed && packed.dtype !== context.dtype ? context.activations : undefined,
    });
  });
}

/**
 * A convolution from `inputs` channels to `outputs`, with a weight of shape `[outputs, inputs / groups, ...size]`.
 * @example
 * ```ts
 * const first = layers.conv2d('first', 3, 8, 3, { stride: 2, padding: 1 });
 * first.apply(ones([1, 3, 8, 8]), new Context(first.init({ seed: 1 }))).shape; // => [1, 8, 4, 4]
 * ```
 */
export function conv2d(
  name: string,
  inputs: number,
  outputs: number,
  size: Size2d,
  options?: WindowOptions & { bias?: boolean },
): Layer {
  const { bias = true, ...window } = readOptions('conv2d', options, [...WINDOW_OPTIONS, 'bias']);
  const groups = checkInteger('conv2d', 'groups', window.groups ?? 1, 1);
  if (inputs % groups !== 0) throw invalidArgument('conv2d', 'inputs', `a multiple of groups, ${groups}`, inputs);
  const shape = [outputs, inputs / groups, ...readSize2d('conv2d', 'the size', size, 1)];
  return layer('conv2d', name, weightAndBias('conv2d', shape, bias), {}, (x, context) =>
    convolve(context.input(x, context.dtype, `${name}.weight`), context.weight(`${name}.weight`), {
      ...window,
      bias: bias ? context.param(`${name}.bias`) : undefined,
      dtype: context.dtype,
    }),
  );
}

/**
 * Looks integers up in a table of `count` rows, which starts out standard normal.
 * @example
 * ```ts
 * const context = new Context({ params: { 'words.weight': tensor([[1, 2], [3, 4], [5, 6]]) } });
 * layers.embedding('words', 3, 2).apply(tensor([2, 0], { dtype: 'int32' }), context).toArray(); // => [[5, 6], [1, 2]]
 * ```
 */
export function embedding(name: string, count: number, size: number): Layer {
  const normal: Maker = { shape: [count, size], make: (shape, seed) => randn(shape, { seed }) };
  return layer('embedding', name, { weight: normal }, {}, (x, context) => {
    // Narrowing only the rows that were taken spares a pass over the table.
    const weight = `${name}.weight`;
    const table = context.quantized(weight) ?? context.weight(weight, context.param(weight).dtype);
    return table.take(x).to(context.dtype);
  });
}

const filled = (size: number, value: number): Maker => ({ shape: [size], make: (shape) => full(shape, value) });
const scaleAndShift = (size: number): Makers => ({ weight: filled(size, 1), bias: filled(size, 0) });

/**
 * Normalises the last axis, and then scales and shifts it. `eps` is 1e-5 by default.
 * @example
 * ```ts
 * const norm = layers.layerNorm('norm', 2, { eps: 0 });
 * norm.apply(tensor([1, 5]), new Context(norm.init({ seed: 1 }))).toArray(); // => [-1, 1]
 * ```
 */
export function layerNorm(name: string, size: number, options?: { eps?: number }): Layer {
  const { eps } = readOptions('layerNorm', options, ['eps']);
  return layer('layerNorm', name, scaleAndShift(size), {}, (x, context) =>
    x.layerNorm({ weight: context.param(`${name}.weight`), bias: context.param(`${name}.bias`), eps }),
  );
}

/**
 * Divides the last axis by its root mean square, and then scales it. `eps` is 1e-5 by default.
 * @example
 * ```ts
 * const norm = layers.rmsNorm('norm', 2, { eps: 0 });
 * norm.apply(tensor([4, -4]), new Context(norm.init({ seed: 1 }))).toArray(); // => [1, -1]
 * ```
 */
export function rmsNorm(name: string, size: number, options?: { eps?: number }): Layer {
  const { eps } = readOptions('rmsNorm', options, ['eps']);
  return layer('rmsNorm', name, { weight: filled(size, 1) }, {}, (x, context) =>
    x.rmsNorm({ weight: context.param(`${name}.weight`), eps }),
  );
}

/**
 * Normalises each channel. Each training step moves the running statistics toward the batch's by `momentum`, 0.1 by
 * default. `eps` is 1e-5 by default.
 * @example
 * ```ts
 * const norm = layers.batchNorm('norm', 1, { momentum: 0.5 });
 * const context = new Context({ ...norm.init({ seed: 1 }), training: true });
 * norm.apply(tensor([[2], [6]]), context);
 * context.state('norm.running_mean').toArray(); // => [2]
 * ```
 */
export function batchNorm(
  name: string,
  channels: number,
  options?: LayoutOptions & { eps?: number; momentum?: number },
): Layer {
  const { momentum = 0.1, ...rest } = readOptions('batchNorm', options, ['momentum', 'eps', 'layout']);
  checkNumber('batchNorm', 'momentum', momentum, 0, 1);
  const running = { running_mean: filled(channels, 0), running_var: filled(channels, 1) };
  return layer('batchNorm', name, scaleAndShift(channels), running, (x, context) => {
    const [weight, bias] = ['weight', 'bias'].map((part) => context.param(`${name}.${part}`));
    return normalizeAndTrack(name, x, context, { ...rest, weight, bias }, context.training ? momentum : undefined);
  });
}

/** The dropout layers that each context has run, and how often. */
const drawn = new WeakMap<Context, Map<string, { layer: Layer; uses: number }>>();

/** Noise follows from a name, so a layer that is applied again needs another. */
function nextDraw(context: Context, name: string, own: Layer): string {
  if (!drawn.has(context)) drawn.set(context, new Map());
  const { layer: first, uses } = drawn.get(context)!.get(name) ?? { layer: own, uses: 0 };
  if (first !== own)
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `dropout: two layers are named ${quote(name)}, and would drop the same values; give each its own name`,
    );
  drawn.get(context)!.set(name, { layer: own, uses: uses + 1 });
  return uses === 0 ? name : `${name}#${uses}`;
}

/**
 * Zeroes a share of the values in training, and scales the others up to make up for them. Layers of one name drop
 * the same places.
 * @example
 * ```ts
 * const context = new Context({ params: {}, training: true, seed: 1 });
 * new Set(layers.dropout('drop', 0.5).apply(ones([100]), context).toFloat32Array()); // => new Set([0, 2])
 * ```
 */
export function dropout(name: string, rate: number): Layer {
  checkNumber('dropout', 'the rate', rate, 0, 1);
  const own = layer('dropout', name, {}, {}, (x, context) =>
    context.training ? x.dropout(rate, context.noise(nextDraw(context, name, own), x.size)) : x,
  );
  return own;
}

/**
 * Layers and plain functions, one after another. A layer that comes twice shares its variables.
 * @example
 * ```ts
 * const model = layers.sequential([layers.linear('hidden', 64, 128), (x) => x.relu(), layers.linear('output', 128, 10)]);
 * model.apply(ones([5, 64]), new Context(model.init({ seed: 1 }))).shape; // => [5, 10]
 * ```
 */
export function sequential(steps: readonly (Layer | Layer['apply'])[]): Layer {
  const isStep = (step: Layer | Layer['apply']): boolean =>
    typeof step === 'function' || typeof step?.init === 'function';
  if (!Array.isArray(steps) || !steps.every(isStep))
    throw invalidArgument('sequential', 'the steps', 'an array of layers and functions', steps);
  const own: (Layer | Layer['apply'])[] = [...steps];
  return {
    init(options) {
      const all: Variables = { params: new Map(), state: new Map() };
      for (const step of new Set(own)) {
        if (typeof step === 'function') continue;
        const variables = step.init(options);
        for (const kind of ['params', 'state'] as const) {
          for (const [name, value] of variables[kind]) {
            if (all[kind].has(name))
              throw new DemitensorError(
                'INVALID_ARGUMENT',
                `sequential: two layers have ${quote(name)}; give each its own name`,
              );
            all[kind].set(name, value);
          }
        }
      }
      return all;
    },
    apply: (x, context) =>
      own.reduce((y, step) => (typeof step === 'function' ? step(y, context) : step.apply(y, context)), x),
  };
}
