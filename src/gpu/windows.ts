/** Convolution and pooling, as products and reductions over a view of each window's taps. */
import { clamp, product } from '../core/numbers.js';
import { INT32 } from '../formats/dtypes.js';
import { computeFormat } from '../formats/promotion.js';
import { identityValue } from '../kernels/fused/reducers.js';
import type { Slice } from '../kernels/view.js';
import { apply } from '../ops/apply.js';
import { scalarView } from '../ops/buffers.js';
import type { Spec, ViewOp } from '../ops/op.js';
import { productFormat } from '../ops/products.js';
import { embed } from '../ops/slicing.js';
import type { ConvolutionAttrs } from '../ops/windows/convolution.js';
import type { PoolAttrs } from '../ops/windows/pooling.js';
import { spanOf, type Window } from '../ops/windows/window.js';
import { arange, ones } from '../tensor/creation.js';
import { as, over } from '../tensor/reductions.js';
import { valueIn, wrap, type Tensor } from '../tensor/tensor.js';
import { where } from '../tensor/where.js';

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
function tapsOf(x: Tensor, window: Window, to: Side, filler: number | bigint = 0): Tensor {
  const shape = [...x.shape];
  let inside = x;
  const slices = window.map((slide, at): Slice => {
    const { windows, pixels, stride, padding } = slide;
    const axis = at + 1;
    const [start, step] = to === 'windows' ? [padding, 1] : [spanOf(slide) - 1 - padding, stride];
    shape[axis] = (to === 'windows' ? (windows - 1) * stride : pixels - 1) + spanOf(slide);
    const [first, end] = [0, shape[axis]].map((bound) => clamp(Math.ceil((bound - start) / step), 0, x.shape[axis]));
    inside = inside.slice(first, end, { axis });
    return { axis, start: start + first * step, count: end - first, step };
  });
  const values = valueIn(inside)!;
  return wrap(
    apply(byTap, [apply(embed, [values, scalarView(filler, values.format)], { shape, slices })], { window, to }),
  );
}

/** From `[images, rows, columns, ...taps, channels]` to `[groups, places, taps · channels of a group]`. */
function byGroup(x: Tensor, groups: number): Tensor {
  const [places, taps, channels] = [
    product(x.shape.slice(0, 3)),
    product(x.shape.slice(3, -1)),
    x.shape.at(-1)! / groups,
  ];
  return x
    .reshape([places, taps, groups, channels])
    .transpose([2, 0, 1, 3])
    .reshape([groups, places, taps * channels]);
}

/** Each place's taps times `[groups, taps · channels, out]` weights, as images. */
function mixed(taps: Tensor, weights: Tensor, dtype: string, bias?: Tensor): Spec {
  const [groups, , out] = weights.shape;
  const sums = byGroup(taps, groups).matmul(weights, { dtype, bias: bias?.reshape([groups, 1, out]) });
  return valueIn(sums.transpose([1, 0, 2]).reshape([...taps.shape.slice(0, 3), groups * out]))!;
}

export function convolution(inputs: readonly Spec[], attrs: ConvolutionAttrs): Spec {
  const [images, weight, bias] = inputs.map(wrap);
  const { window, groups } = attrs;
  const weights = weight
    .reshape([groups, weight.shape[0] / groups, product(weight.shape.slice(1))])
    .transpose([0, 2, 1]);
  return mixed(tapsOf(images, window, 'windows'), weights, productFormat('conv2d', inputs, attrs).name, bias);
}

export function imagesGradient(inputs: readonly Spec[], { window, groups, format }: ConvolutionAttrs): Spec {
  const [results, weight] = inputs.map(wrap);
  const [out, taps, channels] = [weight.shape[0] / groups, weight.shape[1] * weight.shape[2], weight.shape[3]];
  const weights = weight
    .reshape([groups, out, taps, channels])
    .transpose([0, 2, 1, 3])
    .reshape([groups, taps * out, channels]);
  return mixed(tapsOf(results, window, 'pixels'), weights, format!.name);
}

export function weightGradient(inputs: readonly Spec[], { window, groups, format }: ConvolutionAttrs): Spec {
  const [images, results] = inputs.map(wrap);
  const sums = byGroup(results, groups)
    .transpose([0, 2, 1])
    .matmul(byGroup(tapsOf(images, window, 'windows'), groups), { dtype: format!.name });
  return valueIn(sums.reshape([results.shape[3], window[0].taps, window[1].taps, images.shape[3] / groups]))!;
}

/** The number of the first tap with the largest value, or of the last NaN. Padding is never chosen. */
function choice(values: Tensor, real: Tensor, numbers: Tensor): Tensor {
  const largest = values.eq(over('max', values, TAP_AXES)).and(real);
  const lastNaN = over('max', where(values.isNaN(), numbers, -1), TAP_AXES);
  return where(lastNaN.ge(0), lastNaN, over('min', where(largest, numbers, Number(INT32.max)), TAP_AXES));
}

export function pooling(inputs: readonly Spec[], { window, gives, to, format }: PoolAttrs): Spec {
  const [source, chosen] = inputs.map(wrap);
  const working = computeFormat(gives === 'sum' ? format : inputs[0].format);
  const values = tapsOf(as(source, working), window, to, identityValue(gives === 'sum' ? 'add' : 'max', working));
  const numbers = arange(window[0].taps * window[1].taps, { dtype: 'int32' }).reshape([
    window[0].taps,
    window[1].taps,
    1,
  ]);
  let result: Tensor;
  if (gives === 'choice') {
    result = choice(values, tapsOf(ones([1, ...source.shape.slice(1, 3), 1], { dtype: 'int32' }), window, to), numbers);
  } else if (chosen) {
    const taps = to === 'pixels' ? tapsOf(chosen, window, to, -1) : chosen.reshape(chosen.shape.toSpliced(3, 0, 1, 1));
    result = over('add', where(taps.eq(numbers), values, 0), TAP_AXES);
  } else {
    result = over(gives === 'sum' ? 'add' : 'max', values, TAP_AXES);
  }
  return valueIn(as(result, format).reshape(values.shape.toSpliced(3, 2)))!;
}
