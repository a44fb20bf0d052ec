/** Means, spreads and z-scores of rows. Inputs are in float32 or float64, which results keep, and no row is empty. */
import { product, times } from '../core/numbers.js';
import { computeFormat } from '../formats/promotion.js';
import { termAs } from '../kernels/fused/conversion.js';
import type { Fused } from '../kernels/fused/job.js';
import { centralMoments, deviationTerm, meanTerm, rawMoments, type Moments } from '../kernels/fused/moments.js';
import { inputTerm, mapTerm, rowTerm, type Term } from '../kernels/fused/terms.js';
import { reshaped, sliced, type View } from '../kernels/view.js';
import { apply } from './apply.js';
import { div, mul, mulAdd, sub } from './arithmetic.js';
import { scalarView } from './buffers.js';
import { equal, less, where } from './comparisons.js';
import { widened } from './convert.js';
import { map } from './lanewise.js';
import type { KernelOp, ReduceOp } from './op.js';
import type { Spec } from './shapes.js';
import { reduced } from './reductions.js';
import { reducedShape } from './shapes.js';
import { slice } from './slicing.js';
import { broadcastTo, withShape } from './views.js';

/** A row's spread is `√(Σ deviation² / divisor + eps)`. */
export interface Spread {
  readonly axes: readonly number[];
  /** Whether deviations are from the mean, and not from zero. */
  readonly centred: boolean;
  readonly divisor: number;
  readonly eps?: number;
  /** In place of `eps`: the least that z-scores are divided by. */
  readonly floor?: number;
}

export const countOver = (shape: readonly number[], axes: readonly number[]): number =>
  product(axes.map((axis) => shape[axis]));

/** Numbers are inputs, so that one kernel serves them all. */
function applied(op: ReduceOp<Spread> | KernelOp<Spread>, x: Spec, spread: Spread): Spec {
  const { axes, divisor, eps, floor } = spread;
  const numbers = [countOver(x.shape, axes), divisor, eps ?? floor ?? 0];
  return apply(op, [x, ...numbers.map((value) => scalarView(value, computeFormat(x.format)))], spread);
}

function momentsOf([values, count, , guard]: readonly Term[], { centred, floor }: Spread): Moments {
  const least = floor === undefined ? guard : rowTerm('square', [guard], (b, [x]) => b.mul(x, x));
  return centred ? centralMoments(values, count, least) : rawMoments(values, least);
}

/** The spread times the scale. */
function scaledSpread([, , divisor, guard]: readonly Term[], { squares, scale }: Moments, { floor }: Spread): Term {
  return rowTerm(floor === undefined ? 'rootWithEps' : 'rootOrFloor', [squares, divisor, guard, scale], (b, values) => {
    const [sum, n, least, by] = values;
    if (floor === undefined) return b.op('sqrt', b.add(b.div(sum, n), b.mul(b.mul(least, by), by)));
    const [root, lowest] = [b.op('sqrt', b.div(sum, n)), b.mul(least, by)];
    return b.select(b.lt(root, lowest), lowest, root);
  });
}

/** The record of an operation with a result for each row, or for each element. Its gradient is the first input's. */
function rowOp(
  name: string,
  each: 'row' | 'element',
  term: (args: readonly Term[], spread: Spread) => Term,
  gradient: (g: Spec, x: Spec, spread: Spread, output: Spec) => Spec,
): ReduceOp<Spread> {
  return {
    kind: 'reduce',
    name,
    bulky: true,
    infer: ([{ format, shape }], { axes }) => ({ format, shape: each === 'row' ? reducedShape(shape, axes) : shape }),
    axes: ({ axes }) => axes,
    term: (args, _, spread) => term(args, spread),
    gradient: ({ gradient: g, inputs, attrs, output }, at) =>
      at === 0 ? gradient(g, inputs[0], attrs, output) : undefined,
  };
}

const withoutMean = (g: Spec, { axes, centred }: Spread): Spec =>
  centred ? map(sub, g, map(div, reduced('add', g, axes), countOver(g.shape, axes))) : g;

const mean = rowOp(
  'mean',
  'row',
  ([values, count]) => meanTerm(values, count),
  (g, { shape }, { divisor }) => apply(broadcastTo, [map(div, g, divisor)], { shape }),
);

/** Each deviation over the divisor, which is half the variance's slope. */
const shares = rowOp(
  'deviations',
  'element',
  (args, spread) => {
    const moments = momentsOf(args, spread);
    const operands = [deviationTerm(args[0], moments), args[2], moments.scale];
    return mapTerm('share', args[0].format, operands, (b, [x, n, by]) => b.div(b.div(x, n), by));
  },
  (g, _, spread) => map(div, withoutMean(g, spread), spread.divisor),
);

const variance = rowOp(
  'variance',
  'row',
  (args, spread) => {
    const { squares, scale } = momentsOf(args, spread);
    return rowTerm('variance', [squares, args[2], scale], (b, [sum, n, by]) => b.div(b.div(b.div(sum, n), by), by));
  },
  (g, x, spread) => map(mul, map(mul, g, 2), applied(shares, x, spread)),
);

const spreadOp: ReduceOp<Spread> = rowOp(
  'spread',
  'row',
  (args, spread) => {
    const moments = momentsOf(args, spread);
    return rowTerm('div', [scaledSpread(args, moments, spread), moments.scale], (b, [x, by]) => b.div(x, by));
  },
  (g, x, spread) => map(mul, map(div, g, spread.divisor), zScoresOf(x, spread)),
);

const zScores: ReduceOp<Spread> = rowOp(
  'zScores',
  'element',
  (args, spread) => {
    const { format } = args[0];
    const moments = momentsOf(args, spread);
    const deviations = deviationTerm(args[0], moments);
    const root = rowTerm('orOne', [scaledSpread(args, moments, spread)], (b, [x]) => b.select(b.eq(x, 0), 1, x));
    // Dividing rounds once, so [3, 4] gives 0.6 and 0.8. Layers have an epsilon, and multiply for speed.
    if (spread.eps === undefined) return mapTerm('div', format, [deviations, root], (b, [x, y]) => b.div(x, y));
    const inverse = rowTerm('inverse', [root], (b, [x]) => b.div(b.constant(x.type, 1), x));
    return mapTerm('mul', format, [deviations, inverse], (b, [x, y]) => b.mul(x, y));
  },
  (g, x, { floor = 0, ...spread }, y) => {
    const along = map(div, reduced('add', map(mul, g, y), spread.axes), -spread.divisor);
    const size = spreadOf(x, spread);
    const flat = floor > 0 ? map(less, size, floor) : map(equal, size, 0);
    const usual = map(div, map(mulAdd, y, along, withoutMean(g, spread)), map(where, flat, 1, size));
    return map(where, flat, floor > 0 ? map(div, g, floor) : 0, usual);
  },
);

export function meanOf(x: Spec, axes: readonly number[]): Spec {
  return applied(mean, x, { axes, centred: false, divisor: countOver(x.shape, axes) });
}

export const varianceOf = (x: Spec, spread: Spread): Spec => applied(variance, x, spread);

/** Its gradient is zero where it is. */
export const spreadOf = (x: Spec, spread: Spread): Spec => applied(spreadOp, x, spread);

/** Deviations over the spread. A row with no spread gives zeros, and gets no gradient. */
export const zScoresOf = (x: Spec, spread: Spread): Spec => applied(zScores, x, spread);

/** A row's moments as values: see `Moments`. The variance is scaled too. */
export type StoredMoments = Record<(typeof STORED)[number], Spec>;
const STORED = ['scale', 'centre', 'rest', 'variance'] as const;

/** One pass fills all the stored moments, which lie along a new first axis. */
function momentsPass(inputs: readonly View[], output: View, spread: Spread): Fused {
  const args = inputs.map((input) => termAs(inputTerm(input), output.format));
  const { scale, mean: parts, squares } = momentsOf(args, spread);
  const terms = { scale, ...parts!, variance: rowTerm('div', [squares, args[2]], (b, [sum, n]) => b.div(sum, n)) };
  const viewAt = (start: number): View =>
    reshaped(sliced(output, { axis: 0, start, count: 1, step: 1 }), output.shape.slice(1))!;
  const outputs = STORED.map((name, at) => ({ term: terms[name], view: viewAt(at) }));
  return { shape: inputs[0].shape, axes: spread.axes, outputs };
}

function unstacked(stack: Spec): StoredMoments {
  const [scale, centre, rest, scaled] = times(STORED.length, (start) =>
    withShape(apply(slice, [stack], { axis: 0, start, count: 1, step: 1 }), stack.shape.slice(1)),
  );
  return { scale, centre, rest, variance: scaled };
}

export function deviationsFrom(x: Spec, { scale, centre, rest }: Omit<StoredMoments, 'variance'>): Spec {
  return map(sub, map(sub, map(mul, x, scale), centre), rest);
}

/** The scale and the centre are constants, so the mean moves by its rest alone. */
export const stackedMoments: KernelOp<Spread> = {
  kind: 'kernel',
  name: 'moments',
  onlyLaunches: true,
  infer: ([{ format, shape }], { axes }) => ({
    format: computeFormat(format),
    shape: [STORED.length, ...reducedShape(shape, axes)],
  }),
  lower: (device, inputs, output, spread) => device.runFused('moments', momentsPass(inputs, output, spread)),
  gradient({ gradient, inputs: [x], output, attrs: { divisor } }, at) {
    if (at > 0) return undefined;
    const [g, moments] = [gradient, output].map(unstacked);
    const sum = map(mulAdd, deviationsFrom(widened(x), moments), map(mul, g.variance, 2), g.rest);
    return map(mul, sum, map(div, moments.scale, divisor));
  },
};

/** The values may be of any float, which is widened as it is read. */
export function storedMomentsOf(x: Spec, axes: readonly number[], eps: number): StoredMoments {
  return unstacked(applied(stackedMoments, x, { axes, centred: true, divisor: countOver(x.shape, axes), eps }));
}
