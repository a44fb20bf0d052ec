/** Sums, extremes and moments. Each works in 32 or 64 bits and rounds once. */
import { checkFlag, checkNumber, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { BOOL, FLOAT64, formatOf, INT32 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { computeFormat, floatingFormat, sumFormat } from '../formats/promotion.js';
import type { Reducer } from '../kernels/fused/terms.js';
import { rowMajorStrides } from '../kernels/view.js';
import { positionViews } from '../ops/buffers.js';
import { converted } from '../ops/convert.js';
import { countOver, meanOf, spreadOf, varianceOf } from '../ops/moments.js';
import type { Spec } from '../ops/shapes.js';
import { reduced } from '../ops/reductions.js';
import { invalidShape, reducedShape } from '../ops/shapes.js';
import { readAxisSet } from './arguments.js';
import { composite } from './composite.js';
import { valueOf, wrap } from './handles.js';
import type { DTypeOptions, ReduceOptions, VarianceOptions } from './options.js';
import type { Tensor } from './tensor.js';
import { where } from './where.js';

const specOf = (x: Tensor): Spec => valueOf('reduce', 'the input', x);

/** The tensor itself if it has the format already. */
export function as(x: Tensor, format: Format): Tensor {
  return wrap(converted(specOf(x), format));
}

/** Keeps the axes, with size 1. */
export function over(reducer: Reducer, x: Tensor, axes: readonly number[], format?: Format): Tensor {
  return wrap(reduced(reducer, specOf(x), axes, format));
}

const countOf = ({ shape }: Tensor | Spec, axes: readonly number[]): number => countOver(shape, axes);

export function meanOver(x: Tensor, axes: readonly number[]): Tensor {
  return over('add', x, axes).div(countOf(x, axes));
}

/** The floating format that statistics are worked out in. Float32 would not hold an integer's digits. */
export function statisticsFormat(format: Format): Format {
  return format.kind === 'float' ? computeFormat(format) : FLOAT64;
}

interface Reduction {
  readonly operation: string;
  readonly input: Spec;
  readonly options: ReduceOptions;
  readonly format: Format;
  readonly settings?: readonly unknown[];
  /** Whether it has no value over no elements. */
  readonly needsElements?: boolean;
}

function reduction(
  { operation, input, options, format, settings = [], needsElements }: Reduction,
  body: (x: Tensor, axes: number[]) => Tensor,
): Tensor {
  const axes = readAxisSet(operation, options.axis, input.shape.length);
  const keepDims = checkFlag(operation, 'keepDims', options.keepDims);
  if (needsElements && countOf(input, axes) === 0) {
    throw invalidShape(operation, `axes ${show(axes)} of shape ${show(input.shape)} must hold at least one element`);
  }
  return composite(
    { operation, inputs: [input], settings: [axes, keepDims, format.name, ...settings], out: options.out },
    (x) => {
      const result = as(body(x, axes), format);
      return keepDims ? result : result.reshape(input.shape.filter((_, axis) => !axes.includes(axis)));
    },
  );
}

const COMMON = ['axis', 'keepDims', 'out'] as const;

export function sum(input: Spec, asked?: ReduceOptions & DTypeOptions): Tensor {
  const options = readOptions('sum', asked, [...COMMON, 'dtype']);
  const format = options.dtype === undefined ? sumFormat(input.format) : formatOf('sum', options.dtype);
  // A sum that is asked for as a float must not wrap first.
  const isWide = format === FLOAT64 || (format.kind === 'float' && input.format.bits === 64);
  const working = isWide ? FLOAT64 : computeFormat(sumFormat(input.format));
  return reduction({ operation: 'sum', input, options, format }, (x, axes) => over('add', x, axes, working));
}

export function mean(input: Spec, asked?: ReduceOptions & DTypeOptions): Tensor {
  const options = readOptions('mean', asked, [...COMMON, 'dtype']);
  const format = options.dtype === undefined ? floatingFormat(input.format) : formatOf('mean', options.dtype);
  const working = format === FLOAT64 ? FLOAT64 : statisticsFormat(input.format);
  return reduction({ operation: 'mean', input, options, format }, (x, axes) => {
    const wide = as(x, working);
    return countOf(x, axes) === 0 ? meanOver(wide, axes) : wrap(meanOf(specOf(wide), axes));
  });
}

export function extreme(operation: 'min' | 'max', input: Spec, asked?: ReduceOptions): Tensor {
  const options = readOptions(operation, asked, COMMON);
  return reduction({ operation, input, options, format: input.format, needsElements: true }, (x, axes) =>
    over(operation, x, axes),
  );
}

export function truth(operation: 'any' | 'all', input: Spec, asked?: ReduceOptions): Tensor {
  const options = readOptions(operation, asked, COMMON);
  return reduction({ operation, input, options, format: BOOL }, (x, axes) => {
    const anyOf = (mask: Tensor): Tensor => over(countOf(x, axes) === 0 ? 'add' : 'max', mask, axes).ne(0);
    return operation === 'any' ? anyOf(x.ne(0)) : anyOf(x.eq(0)).not();
  });
}

export function spread(operation: 'variance' | 'std', input: Spec, asked?: VarianceOptions): Tensor {
  const options = readOptions(operation, asked, [...COMMON, 'correction']);
  const correction = checkNumber(operation, 'correction', options.correction ?? 0, 0);
  return reduction(
    { operation, input, options, format: floatingFormat(input.format), settings: [correction] },
    (x, axes) => {
      const wide = as(x, statisticsFormat(input.format));
      if (countOf(x, axes) === 0) return meanOver(wide, axes);
      const divisor = Math.max(countOf(x, axes) - correction, 0);
      return wrap((operation === 'std' ? spreadOf : varianceOf)(specOf(wide), { axes, centred: true, divisor }));
    },
  );
}

export function norm(input: Spec, asked?: ReduceOptions): Tensor {
  const options = readOptions('norm', asked, COMMON);
  return reduction({ operation: 'norm', input, options, format: floatingFormat(input.format) }, (x, axes) =>
    wrap(spreadOf(specOf(as(x, statisticsFormat(input.format))), { axes, centred: false, divisor: 1 })),
  );
}

export function largestMagnitude(input: Spec, asked?: ReduceOptions): Tensor {
  const operation = 'largestMagnitude';
  const options = readOptions(operation, asked, COMMON);
  return reduction({ operation, input, options, format: input.format, needsElements: true }, (x, axes) => {
    const [low, high] = [over('min', x, axes), over('max', x, axes)];
    // Negating the lowest integer would wrap, and so might adding two of one sign.
    const highWins = low.ge(0).or(high.gt(0).and(high.add(low).lt(0).not()));
    return where(highWins, high, low);
  });
}

/** The first position at which the row has its extreme, or a NaN. */
export function extremeIndex(operation: 'argmin' | 'argmax', input: Spec, asked?: ReduceOptions): Tensor {
  const options = readOptions(operation, asked, COMMON);
  return reduction({ operation, input, options, format: INT32, needsElements: true }, (x, axes) => {
    checkIndexable(operation, countOf(x, axes));
    const kept = input.shape.flatMap((_, axis) => (axes.includes(axis) ? [] : [axis]));
    const strides = rowMajorStrides(reducedShape(input.shape, kept)).map((stride, axis) =>
      axes.includes(axis) ? stride : 0,
    );
    const positions = as(wrap(positionViews(input.shape, 0, strides)[0]), INT32);
    const wide = as(x, computeFormat(input.format));
    const found = wide.eq(over(operation === 'argmin' ? 'min' : 'max', wide, axes)).or(wide.isNaN());
    return over('min', where(found, positions, Number(INT32.max)), axes);
  });
}

export function checkIndexable(operation: string, length: number): void {
  if (length <= INT32.max) return;
  throw new DemitensorError(
    'TOO_LARGE',
    `${operation}: indices are int32, so it takes at most 2^31 - 1 elements at a time, not ${length}`,
  );
}
