/** Functions of whole rows. Each works in 32 or 64 bits and rounds once, to the input's floating dtype. */
import { floatingFormat } from '../formats/promotion.js';
import type { Spec } from '../ops/op.js';
import { checkBroadcastsTo } from '../ops/shapes.js';
import { checkNumber, readOptions } from '../support/arguments.js';
import { readAxisSet } from './arguments.js';
import { composite } from './composite.js';
import type { NormalizeOptions, LayerNormOptions } from './options.js';
import { as, meanOver, over, rootOf, statisticsFormat } from './reductions.js';
import { where } from './selecting.js';
import { valueOf, type Tensor } from './tensor.js';

type Body = (x: Tensor, axes: number[], eps: number) => Tensor;

function normalization(operation: string, input: Spec, options: LayerNormOptions, body: Body, defaultEps = 0): Tensor {
  const { axis = -1, eps: askedEps = defaultEps } = options;
  const axes = readAxisSet(operation, axis, input.shape.length);
  const eps = checkNumber(operation, 'eps', askedEps, 0);
  const names = (['weight', 'bias'] as const).filter((name) => options[name] !== undefined);
  const parameters = names.map((name) => valueOf(operation, name, options[name]));
  parameters.forEach(({ shape }, at) => checkBroadcastsTo(operation, names[at], shape, input.shape));
  const working = statisticsFormat(input.format);
  return composite(
    { operation, inputs: [input, ...parameters], settings: [axes, eps, names], out: options.out },
    (x, ...others) => {
      const scaled = others.reduce(
        (y, other, at) => y[names[at] === 'weight' ? 'mul' : 'add'](as(other, working)),
        body(as(x, working), axes, eps),
      );
      return as(scaled, floatingFormat(input.format));
    },
  );
}

const PLAIN = {
  softmax(x, axes) {
    const powers = x.sub(over('max', x.stopGradient(), axes)).exp();
    return powers.div(over('add', powers, axes));
  },
  logSoftmax(x, axes) {
    const shifted = x.sub(over('max', x.stopGradient(), axes));
    return shifted.sub(over('add', shifted.exp(), axes).log());
  },
  standardize(x, axes) {
    const [low, high] = [over('min', x.stopGradient(), axes), over('max', x.stopGradient(), axes)];
    // The mean of equal values may be rounded, which would leave them a spread. Equal infinities differ by NaN.
    const constant = high.sub(low).eq(0);
    // Z-scores do not depend on scale, so this only keeps the squares from overflowing or vanishing.
    const centred = x.sub(meanOver(x, axes)).div(where(constant, 1, high.maximum(low.neg())));
    return where(constant, 0, centred.div(where(constant, 1, meanOver(centred.mul(centred), axes)).sqrt()));
  },
  minMaxNormalize(x, axes) {
    const low = over('min', x, axes);
    const range = over('max', x, axes).sub(low);
    return x.sub(low).div(where(range.eq(0), 1, range));
  },
} satisfies Record<string, Body>;

export function plainNormalization(operation: keyof typeof PLAIN, input: Spec, options?: NormalizeOptions): Tensor {
  return normalization(operation, input, readOptions(operation, options, ['axis', 'out']), PLAIN[operation]);
}

export function normalize(input: Spec, options?: NormalizeOptions & { eps?: number }): Tensor {
  const unit: Body = (x, axes, eps) => x.div(rootOf(over('add', x.mul(x), axes)).maximum(eps));
  return normalization('normalize', input, readOptions('normalize', options, ['axis', 'eps', 'out']), unit, 1e-12);
}

const overRootMeanSquare: Body = (x, axes, eps) => x.mul(meanOver(x.mul(x), axes).add(eps).rsqrt());

export function rmsNorm(input: Spec, options?: Omit<LayerNormOptions, 'bias'>): Tensor {
  return normalization(
    'rmsNorm',
    input,
    readOptions('rmsNorm', options, ['axis', 'weight', 'eps', 'out']),
    overRootMeanSquare,
    1e-5,
  );
}

export function layerNorm(input: Spec, asked?: LayerNormOptions): Tensor {
  const options = readOptions('layerNorm', asked, ['axis', 'weight', 'bias', 'eps', 'out']);
  return normalization(
    'layerNorm',
    input,
    options,
    (x, axes, eps) => overRootMeanSquare(x.sub(meanOver(x, axes)), axes, eps),
    1e-5,
  );
}
