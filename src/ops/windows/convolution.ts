/**
 * Convolution and its two gradients, as products of patches. Each gives one of the images, the weights and the result
 * from the other two, so they are also each other's gradients. Weights are `[out, tap rows, tap columns, in / groups]`.
 */
import { clamp, product } from '../../core/numbers.js';
import type { Format } from '../../formats/format.js';
import type { ProductOperands } from '../../kernels/contraction/job.js';
import { codeBytes } from '../../kernels/fused/row.js';
import { inputTerm, type Term } from '../../kernels/fused/terms.js';
import { expanded, permuted, reshaped, type View } from '../../kernels/view.js';
import { apply } from '../apply.js';
import { add } from '../arithmetic.js';
import { scalarView, temporary } from '../buffers.js';
import { copyInto, reshapedOrCopied, temporaryCopy } from '../execute.js';
import { multiply, multiplyAcrossStack, readableFormat } from '../cpu/multiply.js';
import { transposed, withOutputViews } from '../product-operands.js';
import type { KernelOp, ProductOp } from '../op.js';
import type { Spec } from '../shapes.js';
import { gradientFormat, productFormat, productTerms } from '../products.js';
import { slice } from '../slicing.js';
import { transpose } from '../views.js';
import { copyRuns, forSlabs, inSlab, isPointwise, patchesOf, patchMemory, type Slab } from './patches.js';
import { runPool } from './pooling.js';
import { mapWindow, spanOf, withExtent } from './window.js';
import type { ConvolutionAttrs } from './window.js';
import * as expansions from './expansions.js';

const NAME = 'conv2d';

/** `[groups, pixels, channels]` */
function byGroup(images: View, groups: number): View {
  const shape = [product(images.shape.slice(0, 3)), groups, images.shape[3] / groups];
  return permuted(reshapedOrCopied(NAME, images, shape), [1, 0, 2]);
}

const isDepthwise = (weight: Spec, groups: number): boolean => groups > 1 && weight.shape[3] === 1;

/** `[groups, out, taps · in]` */
function weightMatrices(weight: View, groups: number): View {
  const matrices = reshapedOrCopied(NAME, weight, [groups, weight.shape[0] / groups, product(weight.shape.slice(1))]);
  return isDepthwise(weight, groups)
    ? permuted(temporaryCopy(NAME, permuted(matrices, [2, 1, 0])), [2, 1, 0])
    : matrices;
}

function multiplyGroups(weight: Spec, groups: number, operands: ProductOperands): void {
  (isDepthwise(weight, groups) ? multiplyAcrossStack : multiply)(NAME, operands);
}

/** Visits the patches of all windows, as `[groups, windows, taps · channels]`. */
function forPatches(
  images: View,
  { window, groups }: ConvolutionAttrs,
  sum: Format,
  visit: (patches: View, slab: Slab) => void,
): void {
  const shape = withExtent(images.shape, window, 'windows');
  if (isPointwise(window)) return visit(byGroup(images, groups), { images: [0, shape[0]], rows: [0, shape[1]] });
  const format = readableFormat(images.format, sum);
  const bytes = window[0].taps * window[1].taps * shape[3] * codeBytes(format);
  forSlabs(shape, bytes, (slab) => visit(patchesOf(NAME, images, window, groups, slab, format), slab));
}

function imagesGradient(gradient: Spec, weight: Spec, { window, groups }: ConvolutionAttrs): Spec {
  const format = gradientFormat(gradient, weight);
  const [pixels, windows] = (['pixels', 'windows'] as const).map((of) => window[0][of] * window[1][of]);
  if (groups > 1 || window.some(({ stride }) => stride > 1) || pixels > 1.25 * windows)
    return apply(toImages, [gradient, weight], { window, groups, format });
  // Where it is no more work, this is a convolution by the reversed weights, whose sums never leave the registers.
  const reversed = window.reduce(
    (value, { taps }, axis) => apply(slice, [value], { axis: axis + 1, start: taps - 1, count: taps, step: -1 }),
    apply(transpose, [weight], { axes: [3, 1, 2, 0] }),
  );
  const back = mapWindow(window, (slide) => ({
    ...slide,
    pixels: slide.windows,
    windows: slide.pixels,
    padding: spanOf(slide) - 1 - slide.padding,
  }));
  return apply(convolve, [gradient, reversed], { window: back, groups, format });
}

function unrounded(op: typeof convolve | typeof toWeights, left: Spec, right: Spec, attrs: ConvolutionAttrs): Spec {
  return apply(op, [left, right], { ...attrs, format: gradientFormat(left, right) });
}

/** Its inputs are the images, the weights and, optionally, the bias. */
export const convolve: ProductOp<ConvolutionAttrs> = {
  kind: 'product',
  name: NAME,
  onlyLaunches: true,
  infer: (inputs, attrs) => ({
    format: productFormat(NAME, inputs, attrs),
    shape: withExtent(inputs[0].shape, attrs.window, 'windows').with(3, inputs[1].shape[0]),
  }),
  expand: expansions.convolution,
  run(inputs, output, attrs, then) {
    const [images, weight, bias] = inputs;
    const { groups } = attrs;
    const right = transposed(weightMatrices(weight, groups));
    const terms = productTerms(NAME, [{ ...images, shape: [right.shape[1]] }, weight], bias, attrs, then);
    forPatches(images, attrs, terms.sum, (left, slab) => {
      const inPlace = (view: View): View => byGroup(inSlab(expanded(view, output.shape), slab), groups);
      multiplyGroups(weight, groups, withOutputViews({ left, right, output, ...terms }, inPlace));
    });
  },
  gradient: ({ gradient, inputs: [images, weight], attrs }, at) =>
    at === 0
      ? imagesGradient(gradient, weight, attrs)
      : at === 1
        ? unrounded(toWeights, images, gradient, attrs)
        : gradient,
};

/** Its inputs are the images and a value for each element of the result. */
export const toWeights: KernelOp<ConvolutionAttrs> = {
  kind: 'kernel',
  name: NAME,
  onlyLaunches: true,
  infer: ([images, results], { window, groups, format }) => ({
    format: format!,
    shape: [results.shape[3], window[0].taps, window[1].taps, images.shape[3] / groups],
  }),
  expand: expansions.weightGradient,
  run([images, results], weight, attrs) {
    if (images.shape[0] === 0) return void copyInto(NAME, weight, scalarView(0, weight.format));
    const { groups } = attrs;
    const output = reshaped(weight, [groups, weight.shape[0] / groups, product(weight.shape.slice(1))])!;
    const sums: Term = { kind: 'sums', format: weight.format };
    let result: Term = sums;
    forPatches(images, attrs, weight.format, (right, slab) => {
      const left = transposed(byGroup(inSlab(results, slab), groups));
      multiplyGroups(weight, groups, { left, right, output, sum: weight.format, result });
      result = add.term([sums, inputTerm(output)], output, undefined);
    });
  },
  gradient: ({ gradient, inputs: [images, results], attrs }, at) =>
    at === 0 ? imagesGradient(results, gradient, attrs) : unrounded(convolve, images, gradient, attrs),
};

/** Its inputs are a value for each element of the result, and the weights. */
export const toImages: KernelOp<ConvolutionAttrs> = {
  kind: 'kernel',
  name: NAME,
  onlyLaunches: true,
  infer: ([results, weight], { window, groups, format }) => ({
    format: format!,
    shape: withExtent(results.shape, window, 'pixels').with(3, weight.shape[3] * groups),
  }),
  expand: expansions.imagesGradient,
  run([results, weight], images, { window: [rows, columns], groups }) {
    const { format, shape } = images;
    const right = weightMatrices(weight, groups);
    const bytes = (rows.taps * columns.taps * shape[3] * codeBytes(format)) / (rows.stride * columns.stride);
    forSlabs(shape, bytes, (slab) => {
      // The rows of windows that touch these rows of pixels.
      const top = slab.rows[0] + rows.padding;
      const first = clamp(Math.ceil((top - spanOf(rows) + 1) / rows.stride), 0, rows.windows - 1);
      const count = clamp(Math.floor((top + slab.rows[1] - 1) / rows.stride), first, rows.windows - 1) - first + 1;
      const left = byGroup(inSlab(results, { ...slab, rows: [first, count] }), groups);
      const taps = [slab.images[1], count, columns.windows, rows.taps, columns.taps];
      const { byTap, matrices } = patchMemory(NAME, [...taps, groups, weight.shape[3]], format);
      multiplyGroups(weight, groups, { left, right, output: matrices, sum: format, result: { kind: 'sums', format } });
      const source =
        reshaped(byTap, [...taps, shape[3]]) ??
        reshaped(copyRuns(NAME, temporary(NAME, byTap), byTap), [...taps, shape[3]])!;
      const part = { ...rows, pixels: slab.rows[1], windows: count, padding: top - first * rows.stride };
      runPool(NAME, [source], inSlab(images, slab), { window: [part, columns], gives: 'sum', to: 'pixels', format });
    });
  },
  gradient: ({ gradient, inputs: [results, weight], attrs }, at) =>
    at === 0 ? unrounded(convolve, gradient, weight, attrs) : unrounded(toWeights, gradient, results, attrs),
};
