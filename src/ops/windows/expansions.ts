/** Convolution and pooling for a GPU, as products and reductions over a view of each window's taps. */
import { clamp, product } from '../../core/numbers.js';
import { INT32 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { computeFormat } from '../../formats/promotion.js';
import { identityValue } from '../../kernels/fused/reducers.js';
import { expanded, type Slice } from '../../kernels/view.js';
import { apply } from '../apply.js';
import { scalarView } from '../buffers.js';
import { and, equal, greaterOrEqual, isNaN, where } from '../comparisons.js';
import { converted } from '../convert.js';
import { map } from '../lanewise.js';
import type { ViewOp } from '../op.js';
import type { Spec } from '../shapes.js';
import { matmul, productFormat } from '../products.js';
import { reduced } from '../reductions.js';
import { embed, part } from '../slicing.js';
import { countTo } from '../update.js';
import { transpose, withShape } from '../views.js';
import type { ConvolutionAttrs } from './window.js';
import type { PoolAttrs } from './window.js';
import { spanOf, type Window } from './window.js';

type Side = PoolAttrs['to'];

const TAP_AXES = [3, 4];

/** From padded images to `[images, rows, columns, tap rows, tap columns, channels]`. Toward the pixels, taps run backward. */
const byTap: ViewOp<{ window: Window; to: Side }> = {
  kind: 'view',
  name: 'taps',
  infer: ([{ format, shape }], { window, to }) => ({
    format,
    shape: [shape[0], ...window.map((slide) => slide[to]), ...window.map(({ taps }) => taps), shape[3]],
  }),
  view(input, { shape }, { window, to }) {
    const [image, row, column, channel] = input.strides;
    const along = (step: (slide: Window[0]) => number): number[] => [row * step(window[0]), column * step(window[1])];
    if (to === 'windows')
      return {
        ...input,
        shape,
        strides: [image, ...along(({ stride }) => stride), ...along(({ dilation }) => dilation), channel],
      };
    const [down, across] = along((slide) => spanOf(slide) - 1);
    const strides = [image, row, column, ...along(({ dilation }) => -dilation), channel];
    return { ...input, shape, strides, offset: input.offset + down + across };
  },
};

/** For each window, the pixel at each tap; or for each pixel, the window that has it at each tap. `filler` stands where there is none. */
function tapsOf(x: Spec, window: Window, to: Side, filler: number | bigint = 0): Spec {
  const shape = [...x.shape];
  let inside = x;
  const slices = window.map((slide, at): Slice => {
    const { windows, pixels, stride, padding } = slide;
    const axis = at + 1;
    const [start, step] = to === 'windows' ? [padding, 1] : [spanOf(slide) - 1 - padding, stride];
    shape[axis] = (to === 'windows' ? (windows - 1) * stride : pixels - 1) + spanOf(slide);
    const [first, end] = [0, shape[axis]].map((bound) => clamp(Math.ceil((bound - start) / step), 0, x.shape[axis]));
    inside = part(inside, axis, first, end - first);
    return { axis, start: start + first * step, count: end - first, step };
  });
  return apply(byTap, [apply(embed, [inside, scalarView(filler, x.format)], { shape, slices })], { window, to });
}

/** Splits the axes as `split` says, puts them in another order, and joins them again. */
function rearranged(x: Spec, split: readonly number[], axes: readonly number[], joined: readonly number[]): Spec {
  return withShape(apply(transpose, [withShape(x, split)], { axes }), joined);
}

const swapped = (x: Spec): Spec => apply(transpose, [x], { axes: [0, 2, 1] });

/** From `[images, rows, columns, ...taps, channels]` to `[groups, places, taps · channels of a group]`. */
function byGroup(x: Spec, groups: number): Spec {
  const [places, taps] = [x.shape.slice(0, 3), x.shape.slice(3, -1)].map(product);
  const channels = x.shape.at(-1)! / groups;
  return rearranged(x, [places, taps, groups, channels], [2, 0, 1, 3], [groups, places, taps * channels]);
}

/** Each place's taps times `[groups, taps · channels, out]` weights, as images. */
function mixed(taps: Spec, weights: Spec, format?: Format, bias?: Spec): Spec {
  const [groups, , out] = weights.shape;
  const sums = apply(matmul, [byGroup(taps, groups), weights, ...(bias ? [withShape(bias, [groups, 1, out])] : [])], {
    format,
  });
  return rearranged(sums, sums.shape, [1, 0, 2], [...taps.shape.slice(0, 3), groups * out]);
}

export function convolution(inputs: readonly Spec[], attrs: ConvolutionAttrs): Spec {
  const [[images, weight, bias], { window, groups }] = [inputs, attrs];
  const weights = swapped(withShape(weight, [groups, weight.shape[0] / groups, product(weight.shape.slice(1))]));
  return mixed(tapsOf(images, window, 'windows'), weights, productFormat('conv2d', inputs, attrs), bias);
}

export function imagesGradient([results, weight]: readonly Spec[], { window, groups, format }: ConvolutionAttrs): Spec {
  const [out, taps, channels] = [weight.shape[0] / groups, weight.shape[1] * weight.shape[2], weight.shape[3]];
  const weights = rearranged(weight, [groups, out, taps, channels], [0, 2, 1, 3], [groups, taps * out, channels]);
  return mixed(tapsOf(results, window, 'pixels'), weights, format);
}

export function weightGradient([images, results]: readonly Spec[], { window, groups, format }: ConvolutionAttrs): Spec {
  const factors = [swapped(byGroup(results, groups)), byGroup(tapsOf(images, window, 'windows'), groups)];
  const shape = [results.shape[3], window[0].taps, window[1].taps, images.shape[3] / groups];
  return withShape(apply(matmul, factors, { format }), shape);
}

const integer = (value: number): Spec => scalarView(value, INT32);

/** The number of the first tap with the largest value, or of the last NaN. Padding is never chosen. */
function choice(values: Spec, real: Spec, numbers: Spec): Spec {
  const largest = map(and, map(equal, values, reduced('max', values, TAP_AXES)), real);
  const first = reduced('min', map(where, largest, numbers, integer(Number(INT32.max))), TAP_AXES);
  const lastNaN = reduced('max', map(where, map(isNaN, values), numbers, integer(-1)), TAP_AXES);
  return map(where, map(greaterOrEqual, lastNaN, integer(0)), lastNaN, first);
}

export function pooling([source, chosen]: readonly Spec[], { window, gives, to, format }: PoolAttrs): Spec {
  const [working, reducer] =
    gives === 'sum' ? [computeFormat(format), 'add' as const] : [computeFormat(source.format), 'max' as const];
  const values = tapsOf(converted(source, working), window, to, identityValue(reducer, working));
  const numbers = withShape(countTo(window[0].taps * window[1].taps), [window[0].taps, window[1].taps, 1]);
  let result: Spec;
  if (gives === 'choice') {
    const real = tapsOf(expanded(scalarView(1, INT32), [1, ...source.shape.slice(1, 3), 1]), window, to);
    result = choice(values, real, numbers);
  } else if (chosen) {
    const taps =
      to === 'pixels' ? tapsOf(chosen, window, to, -1) : withShape(chosen, chosen.shape.toSpliced(3, 0, 1, 1));
    result = reduced('add', map(where, map(equal, taps, numbers), values, scalarView(0, working)), TAP_AXES);
  } else {
    result = reduced(reducer, values, TAP_AXES);
  }
  return withShape(converted(result, format), values.shape.toSpliced(3, 2));
}
