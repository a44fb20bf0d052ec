/** Random programs over every kind of operation. A seed gives the same program each time that it is run or traced. */
import { arange, attention, concat, full, linear, rand, stack, where, type Tensor } from '../../src/index.js';
import { seeded, type Random } from '../support/random.js';

interface Context {
  readonly random: Random;
  /** An earlier value of that shape, or else one made from an earlier value. */
  shaped(shape: readonly number[]): Tensor;
}

type Move = (x: Tensor, context: Context) => Tensor;

export const someAxes = (x: Tensor, random: Random) =>
  x.shape.flatMap((_, axis) => (random.integer(0, 1) ? [axis] : []));
export const anAxis = (x: Tensor, random: Random) => random.integer(0, x.shape.length - 1);
export const ranked = (x: Tensor, rank = 1) =>
  x.shape.length >= rank ? x : x.reshape([...Array(rank - x.shape.length).fill(1), ...x.shape]);

/** A value that broadcasts with `x`. */
function partner(x: Tensor, { random, shaped }: Context) {
  if (random.integer(0, 1)) return shaped(x.shape);
  return shaped(x.shape.slice(random.integer(0, x.shape.length)).map((size) => random.pick([size, size, 1])));
}

/** Keeps values, and so the effect of a reordered sum, from growing. */
const tame = (x: Tensor) => x.tanh();

const ELEMENTWISE: Move[] = [
  (x, { random }) => x[random.pick(['neg', 'abs', 'relu', 'sin', 'sigmoid'])](),
  (x, context) => x[context.random.pick(['add', 'sub', 'mul'])](partner(x, context)).mul(0.5),
  (x, context) => x.mulAdd(0.5, partner(x, context)),
  (x, context) => x.div(partner(x, context).abs().add(1)),
];

/** The last bit of an input can change their results by far more. */
const JUMPS: Move[] = [
  (x, context) => where(x.gt(0.123), x, partner(x, context).mul(0.5)),
  (x) => x.add(x.mul(3.3).to('int8').mul(2).to(x.dtype).stopGradient().mul(0.1)),
];

const MOVES: Move[] = [
  ...ELEMENTWISE,
  ...ELEMENTWISE,
  (x, { random }) => x[random.pick(['gelu', 'silu', 'erf', 'cos'])](),
  ...JUMPS,
  (x, context) => x.clamp(-0.777, 0.777).add(partner(x, context)),
  (x) => x.to(x.dtype),
  (x, { random }) => x.dropout(0.2, { seed: random.integer(0, 9) }),
  (x) => x.add(rand(x.shape, { seed: 1, dtype: x.dtype })).sub(full(x.shape, 0.5, { dtype: x.dtype })),

  (x, { random }) => tame(x.sum({ axis: someAxes(x, random), keepDims: random.integer(0, 1) === 0 }).mul(0.1)),
  (x, { random }) => x.sub(x.sum({ axis: someAxes(x, random), keepDims: true }).div(x.size + 1)),
  (x, context) => tame(x.sum({ axis: someAxes(x, context.random), keepDims: true }).mul(0.1)).mul(partner(x, context)),
  (x, { random }) => {
    const [a, b] = [0, 1].map(() => x.tanh().sum({ axis: someAxes(x, random), keepDims: true }));
    return a.add(b).div(x.size + 1);
  },
  (x, { random }) =>
    x.size === 0
      ? x
      : x[random.pick(['mean', 'max', 'min', 'variance'])]({
          axis: someAxes(x, random),
          keepDims: random.integer(0, 2) > 0,
        }),
  (x, { random }) => x[random.pick(['softmax', 'logSoftmax'])]({ axis: someAxes(x, random) }),
  (x, context) =>
    x[context.random.pick(['layerNorm', 'rmsNorm'])]({
      axis: someAxes(x, context.random),
      eps: 0.5,
      weight: partner(x, context),
    }),
  (x, { random }) =>
    tame(
      ranked(x)
        .cumsum({ axis: anAxis(ranked(x), random) })
        .mul(0.1),
    ),

  (value, context) => {
    const x = ranked(value);
    const [depth, columns] = [x.shape.at(-1)!, context.random.pick([1, 3, 17])];
    const right = context.random.pick([[depth], [depth, columns], [...x.shape.slice(0, -2), depth, columns]]);
    const product = x.matmul(context.shaped(right));
    return tame(product.div(depth + 1).add(partner(product, context)));
  },
  (value, { random, shaped }) => {
    const [x, columns] = [ranked(value), random.pick([2, 9, 33])];
    return linear(x, shaped([columns, x.shape.at(-1)!]), { bias: shaped([columns]) }).div(x.shape.at(-1)! + 1);
  },
  (value, { random, shaped }) => {
    const x = ranked(value, 2);
    if (x.shape.at(-2)! > 40) return x;
    return attention(x, shaped([5, x.shape.at(-1)!]), shaped([5, 3]), { causal: random.integer(0, 1) === 0 });
  },

  (x, { random }) =>
    x.transpose(x.shape.map((_, axis) => (axis + 1) % x.shape.length).sort(() => random.integer(0, 1) - 0.5)),
  (x, { random }) =>
    x.reshape(random.pick([[x.size], x.shape.toReversed(), [1, ...x.shape].slice(x.shape.length > 3 ? 1 : 0)])),
  (x) => x.transpose().contiguous(),
  (x, { random }) =>
    ranked(x).slice(random.pick([undefined, 1]), undefined, {
      axis: anAxis(ranked(x), random),
      step: random.pick([1, 2, -1]),
    }),
  (x) => (x.shape.length < 4 ? x.broadcastTo([2, ...x.shape]) : x),
  (x) =>
    x.mul(
      x
        .bitcast(x.dtype === 'float64' ? 'int64' : 'int32')
        .bitcast(x.dtype)
        .cos(),
    ),
  (x, { shaped, random }) => concat([ranked(x), shaped(ranked(x).shape)], { axis: anAxis(ranked(x), random) }),
  (x) => (x.shape.length < 4 ? stack([x, x.neg()], { axis: -1 }) : x),
  (x, { random }) =>
    x.pad(
      x.shape.map(() => [random.integer(0, 1), 0]),
      { value: 0.3 },
    ),
  (x, { random }) => (x.size === 0 ? x : ranked(x).take([0, -1, 0], { axis: anAxis(ranked(x), random) })),
  (x) => (x.size === 0 ? x : ranked(x).scatterAdd([0, -1], 0.25)),
];

const LARGEST = 20_000;

/** Gives three of the values that it computes: the last, and two others. */
export function randomProgram(seed: number, length: number, { elementwise = false, continuous = false } = {}) {
  const moves = elementwise ? ELEMENTWISE : MOVES.filter((move) => !(continuous && JUMPS.includes(move)));
  return (...inputs: Tensor[]) => {
    const random = seeded(seed);
    const values = [...inputs];
    const shaped = (shape: readonly number[]) => {
      const fitting = values.filter((value) => `${value.shape}` === `${shape}`);
      if (fitting.length > 0) return random.pick(fitting);
      const size = shape.reduce((total, each) => total * each, 1);
      const wave = arange(size, { dtype: inputs[0].dtype }).sin().reshape(shape);
      return random.integer(0, 1) ? wave : wave.mul(tame(random.pick(values).sum().mul(0.01)));
    };
    for (let step = 0; step < length; step++) {
      const x = elementwise || random.integer(0, 2) > 0 ? values.at(-1)! : random.pick(values);
      const result = random.pick(moves)(x, { random, shaped });
      if (result.size <= LARGEST) values.push(result);
    }
    return [values.at(-1)!, random.pick(values), random.pick(values)];
  };
}
