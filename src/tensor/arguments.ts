/** Turns what users pass into the inputs and attributes of operations. */
import { checkChoice, checkInteger, invalidArgument } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { clamp, product, times } from '../core/numbers.js';
import { formatOf, INT32, INT64, UINT32 } from '../formats/dtypes.js';
import type { Format, IntegerFormat } from '../formats/format.js';
import { computeFormat } from '../formats/promotion.js';
import type { Scalar } from '../formats/reference.js';
import { defaultRule, OVERFLOWS, ROUNDINGS } from '../formats/rounding.js';
import type { Slice } from '../kernels/view.js';
import { apply } from '../ops/apply.js';
import { neg } from '../ops/arithmetic.js';
import { positionViews, scalarView } from '../ops/buffers.js';
import { less } from '../ops/comparisons.js';
import { converted, type ConvertAttrs } from '../ops/convert.js';
import { map } from '../ops/lanewise.js';
import type { Spec } from '../ops/shapes.js';
import { readAxis } from '../ops/shapes.js';
import { slice } from '../ops/slicing.js';
import { bitcast, withShape } from '../ops/views.js';

const SEED = 'a whole number from 0 to 2^53 - 1, or an integer tensor of one element';

export function isElement(value: unknown): value is number | bigint | boolean {
  return typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean';
}

export function readScalar(operation: string, name: string, value: unknown): Scalar {
  if (!isElement(value)) throw invalidArgument(operation, name, 'a number, bigint or boolean', value);
  return typeof value === 'boolean' ? Number(value) : value;
}

export function isValueOf(format: IntegerFormat, scalar: Scalar): boolean {
  return (typeof scalar === 'bigint' || Number.isInteger(scalar)) && scalar >= format.min && scalar <= format.max;
}

/** A JavaScript value beside a tensor: in a float tensor's compute precision, or exactly in an integer one's dtype. */
export function readScalarOperand(operation: string, value: unknown, format: Format): Spec {
  if (!isElement(value)) throw invalidArgument(operation, 'the operand', 'a Tensor or a number', value);
  const scalar = readScalar(operation, 'the operand', value);
  if (format.kind === 'float') return { ...scalarView(scalar, computeFormat(format)), weak: true };
  if (isValueOf(format, scalar)) return scalarView(scalar, format);
  throw new DemitensorError(
    'INVALID_ARGUMENT',
    `${operation}: ${show(value)} is not a value of ${format.name}, a whole number from ${format.min} to ${format.max}; convert the tensor with to()`,
  );
}

export function readNumberSeed(operation: string, seed: unknown): Spec {
  if (typeof seed !== 'number' || !Number.isSafeInteger(seed) || seed < 0)
    throw invalidArgument(operation, 'seed', SEED, seed);
  return scalarView(seed, INT64);
}

/** The low and high words of one integer. A narrow one needs no 64-bit arithmetic, which a GPU lacks. */
function wordsOf(integer: Spec): Spec[] {
  const asWords = (value: Spec): Spec => apply(bitcast, [value], { format: UINT32 });
  if (integer.format.bits === 64) {
    const words = asWords(withShape(integer, [1]));
    return times(2, (start) => withShape(apply(slice, [words], { axis: 0, start, count: 1, step: 1 }), []));
  }
  const low = converted(withShape(integer, []), computeFormat(integer.format));
  return [low, map(neg, converted(map(less, low, scalarView(0, low.format)), INT32))].map(asWords);
}

/** What noise for a shape is drawn from: the low and high words of the seed, and then of each logical index. */
export function readNoise(
  operation: string,
  seed: Spec | undefined,
  offset: unknown,
  shape: readonly number[],
): Spec[] {
  if (!seed) throw invalidArgument(operation, 'seed', SEED, seed);
  if (seed.format.kind !== 'integer' || product(seed.shape) !== 1) {
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `${operation}: seed must be ${SEED}, not ${seed.format.name} of shape ${show(seed.shape)}`,
    );
  }
  const first =
    offset === undefined ? 0 : checkInteger(operation, 'offset', offset, 0, Number.MAX_SAFE_INTEGER - product(shape));
  return [...wordsOf(seed), ...positionViews(shape, first)];
}

export function readConversion(
  operation: string,
  input: Spec,
  dtype: unknown,
  options: { rounding?: unknown; overflow?: unknown; seed?: Spec; offset?: unknown },
): { attrs: ConvertAttrs; inputs: Spec[] } {
  const target = formatOf(operation, dtype);
  const {
    rounding: askedRounding = defaultRule(target).rounding,
    overflow: askedOverflow = defaultRule(target).overflow,
  } = options;
  const rounding = checkChoice(operation, 'rounding', askedRounding, ROUNDINGS);
  const overflow = checkChoice(operation, 'overflow', askedOverflow, OVERFLOWS);
  const noise = rounding === 'stochastic' ? readNoise(operation, options.seed, options.offset, input.shape) : [];
  return { attrs: { target, rounding, overflow }, inputs: [input, ...noise] };
}

/** Distinct axes, in rising order. By default, all. */
export function readAxisSet(operation: string, axis: unknown, rank: number): number[] {
  if (axis === undefined) return times(rank, (each) => each);
  const axes = Array.from(Array.isArray(axis) ? axis : [axis], (each) => readAxis(operation, each, rank));
  if (new Set(axes).size < axes.length)
    throw invalidArgument(operation, 'axis', 'a list that names no axis twice', axis);
  return axes.sort((left, right) => left - right);
}

/** A permutation, which by default reverses. */
export function readAxes(operation: string, axes: unknown, rank: number): number[] {
  if (axes === undefined) return times(rank, (axis) => rank - 1 - axis);
  const order =
    Array.isArray(axes) && axes.length === rank ? times(rank, (at) => readAxis(operation, axes[at], rank)) : undefined;
  if (!order || new Set(order).size !== rank)
    throw invalidArgument(operation, 'axes', `an array that names each of ${rank} axes once`, axes);
  return order;
}

export function readSlice(
  shape: readonly number[],
  asked: Partial<Record<'start' | 'end' | 'axis' | 'step', unknown>>,
): Slice {
  const integer = (name: keyof typeof asked, fallback: number): number =>
    asked[name] === undefined ? fallback : checkInteger('slice', name, asked[name], Number.MIN_SAFE_INTEGER);
  const axis = readAxis('slice', integer('axis', 0), shape.length);
  const step = integer('step', 1);
  if (step === 0) throw invalidArgument('slice', 'step', 'an integer other than 0', step);
  const size = shape[axis];
  const bound = (index: number): number =>
    step > 0 ? clamp(index < 0 ? index + size : index, 0, size) : clamp(index < 0 ? index + size : index, -1, size - 1);
  const start = bound(integer('start', step > 0 ? 0 : Infinity));
  const end = bound(integer('end', step > 0 ? Infinity : -Infinity));
  return { axis, start, count: Math.max(Math.ceil((end - start) / step), 0), step };
}
