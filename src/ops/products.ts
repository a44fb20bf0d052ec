import { show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { FLOAT32, FLOAT64, INT32 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { computeFormat, floatingFormat, promoteProduct, sumFormat } from '../formats/promotion.js';
import type { ProductOperands } from '../kernels/contraction/job.js';
import { resultAs, termAs } from '../kernels/fused/conversion.js';
import { inputTerm, type Term } from '../kernels/fused/terms.js';
import { expanded, reshaped, type View } from '../kernels/view.js';
import { apply } from './apply.js';
import { add } from './arithmetic.js';
import { lastTwoSwapped, transposed, withOutputViews } from './product-operands.js';
import type { Backward, ProductOp } from './op.js';
import type { Spec } from './shapes.js';
import { broadcastShapes, checkBroadcastsTo, invalidShape, sameShape } from './shapes.js';
import { transpose, withShape } from './views.js';

export interface ProductAttrs {
  /** The result's format, where the user chose it. */
  readonly format?: Format;
}

function promoted(operation: string, [left, right, bias]: readonly Spec[]): Format {
  const format = promoteProduct(operation, left.format, right.format);
  return bias ? promoteProduct(operation, format, bias.format) : format;
}

/** No sum of integers of these dtypes is further from zero. A third input is the bias. */
export function boundOfSums(inputs: readonly Spec[], depth: number): number {
  const [left, right, bias = 0] = inputs.map(({ format }) => Number(format.max) + Number(format.signed));
  return depth * left * right + bias;
}

/** The format to work in: 32 bits, unless an operand or the result needs 64. */
export function workingFormat(operation: string, inputs: readonly Spec[], result: Format, depth: number): Format {
  const format = promoted(operation, inputs);
  if (format.kind === 'float')
    return result === FLOAT64 || inputs.some((input) => input.format === FLOAT64) ? FLOAT64 : FLOAT32;
  const narrow = inputs.every((input) => input.format.bits < 32) ? INT32 : format;
  const bound = boundOfSums(inputs, depth);
  if (narrow.bits === 32 && (result === narrow || bound <= INT32.max)) return narrow;
  // Floats multiply faster than 64-bit integers, and as exactly this far.
  return bound <= Number.MAX_SAFE_INTEGER ? FLOAT64 : sumFormat(narrow);
}

/** A vector is a row on the left and a column on the right, and the result lacks that axis. */
function matrixShapes(left: Spec, right: Spec, output: Spec): (readonly number[])[] {
  const [row, column] = [left.shape.length === 1, right.shape.length === 1];
  const withColumns = column ? [...output.shape, 1] : output.shape;
  return [
    row ? [1, ...left.shape] : left.shape,
    column ? [...right.shape, 1] : right.shape,
    row ? withColumns.toSpliced(-1, 0, 1) : withColumns,
  ];
}

/** The result's format. Operands that do not mix are refused even where the user chose it. */
export function productFormat(operation: string, inputs: readonly Spec[], attrs: ProductAttrs): Format {
  const format = promoted(operation, inputs);
  return attrs.format ?? format;
}

/** The format to sum in, and what becomes of the sums. The left factor's last axis is the summed one. */
export function productTerms(
  operation: string,
  factors: readonly Spec[],
  bias: View | undefined,
  attrs: ProductAttrs,
  then?: (result: Term) => Term,
): { sum: Format; result: Term } {
  const inputs = bias ? [...factors, bias] : factors;
  const format = productFormat(operation, inputs, attrs);
  const depth = factors[0].shape.at(-1)!;
  const sum = workingFormat(operation, factors, format, depth);
  let total: Term = { kind: 'sums', format: sum };
  if (bias) {
    const working = workingFormat(operation, inputs, format, depth);
    const sums = sum === FLOAT64 ? termAs(total, working) : total;
    total = add.term([sums, inputTerm(bias)], { ...bias, format: working }, undefined);
  }
  const own = (attrs.format ? termAs : resultAs)(total, format);
  return { sum, result: then?.(own) ?? own };
}

/** A product as one of stacks of matrices, whose operands are those of `matmul`. */
function asMatrices(
  operation: string,
  inputs: readonly View[],
  output: View,
  attrs: ProductAttrs,
  then?: (result: Term) => Term,
): ProductOperands {
  const [left, right, bias] = inputs;
  const [leftShape, rightShape, outputShape] = matrixShapes(left, right, output);
  const operands = {
    left: reshaped(left, leftShape)!,
    right: reshaped(right, rightShape)!,
    output,
    ...productTerms(operation, [left, right], bias, attrs, then),
  };
  return withOutputViews(operands, (view) => reshaped(expanded(view, output.shape), outputShape)!);
}

export const swapped = (value: Spec): Spec => apply(transpose, [value], { axes: lastTwoSwapped(value.shape.length) });
const asRows = (value: Spec): Spec => withShape(value, [product(value.shape.slice(0, -1)), value.shape.at(-1)!]);

/** A product for a gradient is of the operands as they are stored, and is left unrounded. */
export function gradientFormat(left: Spec, right: Spec): Format {
  return computeFormat(floatingFormat(promoteProduct('matmul', left.format, right.format)));
}

function unrounded(left: Spec, right: Spec): Spec {
  return apply(matmul, [left, right], { format: gradientFormat(left, right) });
}

function matmulGradient({ gradient, inputs, output }: Backward<ProductAttrs>, at: number): Spec {
  if (at === 2) return gradient;
  const shapes = matrixShapes(inputs[0], inputs[1], output);
  const [left, right, g] = [inputs[0], inputs[1], gradient].map((value, which) => withShape(value, shapes[which]));
  // One right matrix for a whole stack gets one product, and not a stack of them to add up.
  const result =
    at === 0
      ? unrounded(g, swapped(right))
      : right.shape.length === 2
        ? unrounded(swapped(asRows(left)), asRows(g))
        : unrounded(swapped(left), g);
  return inputs[at].shape.length === 1
    ? withShape(result, [...result.shape.slice(0, -2), ...inputs[at].shape])
    : result;
}

/** Its inputs are the two factors and, optionally, a bias that broadcasts to the result. */
export const matmul: ProductOp<ProductAttrs> = {
  kind: 'product',
  name: 'matmul',
  onlyLaunches: true,
  infer(inputs, attrs) {
    const [left, right, bias] = inputs.map(({ shape }) => shape);
    const refuse = (why: string): Error =>
      invalidShape('matmul', `cannot multiply shapes ${show(left)} and ${show(right)}; ${why}`);
    if (left.length === 0 || right.length === 0) throw refuse('each needs an axis, and mul takes scalars');
    const depth = right.at(-2) ?? right[0];
    if (left.at(-1) !== depth) throw refuse(`the summed axes must be equal, not ${left.at(-1)} and ${depth}`);
    const batch = broadcastShapes(left.slice(0, -2), right.slice(0, -2));
    if (!batch) throw refuse('the axes before the last two must broadcast');
    const shape = [...batch, ...left.slice(-2, -1), ...right.slice(1).slice(-1)];
    if (bias) checkBroadcastsTo('matmul', 'bias', bias, shape);
    return { format: productFormat('matmul', inputs, attrs), shape };
  },
  lower: (device, inputs, output, attrs, then) =>
    device.multiply('matmul', asMatrices('matmul', inputs, output, attrs, then)),
  gradient: matmulGradient,
};

export function linearShape(input: readonly number[], weight: readonly number[], bias?: readonly number[]): number[] {
  if (weight.length !== 2 || input.at(-1) !== weight[1]) {
    throw invalidShape(
      'linear',
      `input ${show(input)} and weight ${show(weight)} must have shapes [..., in] and [out, in]`,
    );
  }
  if (bias && !sameShape(bias, [weight[0]]))
    throw invalidShape('linear', `bias must have shape [${weight[0]}], not ${show(bias)}`);
  return input.with(-1, weight[0]);
}

/** Its inputs are the values, the weights and, optionally, the bias. */
export const linear: ProductOp<ProductAttrs> = {
  kind: 'product',
  name: 'linear',
  onlyLaunches: true,
  infer(inputs, attrs) {
    const shape = linearShape(inputs[0].shape, inputs[1].shape, inputs[2]?.shape);
    return { format: productFormat('linear', inputs, attrs), shape };
  },
  lower: (device, inputs, output, attrs, then) =>
    device.multiply('linear', asMatrices('linear', inputs.with(1, transposed(inputs[1])), output, attrs, then)),
  gradient: ({ gradient, inputs: [input, weight] }, at) =>
    at === 0 ? unrounded(gradient, weight) : at === 1 ? unrounded(swapped(asRows(gradient)), asRows(input)) : gradient,
};
