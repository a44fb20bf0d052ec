/** Functions of whole rows. Each works in 32 or 64 bits and rounds once, to the input's floating dtype. */
import { checkNumber, readOptions } from '../core/arguments.js';
import { floatingFormat } from '../formats/promotion.js';
import { countOver, zScoresOf, type Spread } from '../ops/moments.js';
import type { Spec } from '../ops/shapes.js';
import { checkBroadcastsTo } from '../ops/shapes.js';
import { readAxisSet } from './arguments.js';
import { composite } from './composite.js';
import { valueOf, wrap } from './handles.js';
import type { LayerNormOptions, NormalizeOptions } from './options.js';
import { as, over, statisticsFormat } from './reductions.js';
import type { Tensor } from './tensor.js';
import { where } from './where.js';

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

/** The squares are averaged, unless the spread has a divisor of its own. */
function zScores(x: Tensor, spread: Omit<Spread, 'divisor'> & { divisor?: number }): Tensor {
  return wrap(zScoresOf(valueOf('zScores', 'the input', x), { divisor: countOver(x.shape, spread.axes), ...spread }));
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
  standardize: (x, axes) => zScores(x, { axes, centred: true }),
  minMaxNormalize(x, axes) {
    const [low, high] = [over('min', x, axes), over('max', x, axes)];
    // Half of any range is finite.
    const scale = as(where(high.sub(low).eq(Infinity), 0.5, 1), valueOf('minMaxNormalize', 'the input', x).format);
    const start = low.mul(scale);
    const range = high.mul(scale).sub(start);
    return x
      .mul(scale)
      .sub(start)
      .div(where(range.eq(0), 1, range));
  },
} satisfies Record<string, Body>;

export function plainNormalization(operation: keyof typeof PLAIN, input: Spec, options?: NormalizeOptions): Tensor {
  return normalization(operation, input, readOptions(operation, options, ['axis', 'out']), PLAIN[operation]);
}

export function normalize(input: Spec, options?: NormalizeOptions & { eps?: number }): Tensor {
  const unit: Body = (x, axes, floor) => zScores(x, { axes, centred: false, divisor: 1, floor });
  return normalization('normalize', input, readOptions('normalize', options, ['axis', 'eps', 'out']), unit, 1e-12);
}

export function rmsNorm(input: Spec, options?: Omit<LayerNormOptions, 'bias'>): Tensor {
  return normalization(
    'rmsNorm',
    input,
    readOptions('rmsNorm', options, ['axis', 'weight', 'eps', 'out']),
    (x, axes, eps) => zScores(x, { axes, centred: false, eps }),
    1e-5,
  );
}

export function layerNorm(input: Spec, asked?: LayerNormOptions): Tensor {
  const options = readOptions('layerNorm', asked, ['axis', 'weight', 'bias', 'eps', 'out']);
  return normalization('layerNorm', input, options, (x, axes, eps) => zScores(x, { axes, centred: true, eps }), 1e-5);
}
