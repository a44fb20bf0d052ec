import { checkInteger, checkNumber, invalidArgument, readOptions } from '../core/arguments.js';
import { spanOf } from '../core/buffers.js';
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { FLOAT32, FLOAT64, formatOf, INT32, INT64 } from '../formats/dtypes.js';
import { byteLengthOf, type Format } from '../formats/format.js';
import { defaultRule } from '../formats/rounding.js';
import { apply } from '../ops/apply.js';
import { positionViews, scalarView, viewOver } from '../ops/buffers.js';
import { convert, copy, positionIn } from '../ops/convert.js';
import type { Spec } from '../ops/shapes.js';
import { checkSize, readShape } from '../ops/shapes.js';
import { withShape } from '../ops/views.js';
import { isValueOf, readScalar, readScalarOperand } from './arguments.js';
import { composite } from './composite.js';
import { viewOfNested } from './nested.js';
import type { DTypeOptions } from './options.js';
import type { TensorElement } from './reading.js';
import { as } from './reductions.js';
import { applyOp, valueOf, wrap, type Tensor } from './tensor.js';
import { checkHoldsValues, formatOfArray } from './typed-arrays.js';

/** Values: one, a typed array, or arrays of either nested to any depth. */
export type TensorData = TensorElement | (ArrayBufferView & ArrayLike<number | bigint>) | readonly TensorData[];

/** For `tensor`. */
export interface TensorOptions extends DTypeOptions {
  /** By default, that of the nesting. One size may be -1. */
  shape?: readonly number[];
}

function readFormat(operation: string, dtype: unknown): Format {
  return dtype === undefined ? FLOAT32 : formatOf(operation, dtype);
}

/** The conversion is an operation, so that a compiled function reads the array at each call, as it does a shared one. */
function valueOfTypedArray(array: object, own: Format, format: Format): Spec {
  checkHoldsValues(array, format);
  const span = spanOf(array)!;
  const view = viewOver(span, { format: own, shape: [span.byteLength / byteLengthOf(own, 1)] });
  return format === own
    ? view
    : apply({ ...convert, name: 'tensor' }, [view], { target: format, ...defaultRule(format) });
}

/**
 * A tensor of values. Numbers give float32 unless `dtype` says otherwise. A typed array is shared, not copied, unless
 * it has to be converted.
 * @example
 * ```ts
 * tensor([[1, 2], [3, 257]], { dtype: 'bfloat16' }).toArray(); // => [[1, 2], [3, 256]]
 * tensor(new Float32Array(768), { shape: [-1, 384] }).shape; // => [2, 384]
 * ```
 */
export function tensor(data: TensorData, options?: TensorOptions): Tensor {
  const { dtype, shape } = readOptions('tensor', options, ['dtype', 'shape']);
  const format = dtype === undefined ? undefined : formatOf('tensor', dtype);
  const own = formatOfArray(data);
  if (!own && !Array.isArray(data) && spanOf(data)) {
    throw invalidArgument('tensor', 'the data', 'values (fromBytes takes the bits in a buffer)', data);
  }
  const value = own ? valueOfTypedArray(data as object, own, format ?? own) : viewOfNested(data, format);
  return wrap(shape === undefined ? value : withShape(value, readShape('tensor', shape, product(value.shape))));
}

function filled(operation: string, shape: unknown, value: unknown, options: DTypeOptions | undefined): Tensor {
  const format = readFormat(operation, readOptions(operation, options, ['dtype']).dtype);
  const scalar = scalarView(readScalar(operation, 'the value', value), format);
  return applyOp({ ...copy, name: operation }, [scalar], { shape: readShape(operation, shape) });
}

/**
 * A tensor of one value, in float32 unless `dtype` says otherwise.
 * @example
 * ```ts
 * full([2], 0.5, { dtype: 'float16' }).toArray(); // => [0.5, 0.5]
 * ```
 */
export function full(shape: readonly number[], value: TensorElement, options?: DTypeOptions): Tensor {
  return filled('full', shape, value, options);
}

/**
 * A tensor of zeros, in float32 unless `dtype` says otherwise.
 * @example
 * ```ts
 * zeros([1024, 384], { dtype: 'int4' }).byteLength; // => 196_608
 * ```
 */
export function zeros(shape: readonly number[], options?: DTypeOptions): Tensor {
  return filled('zeros', shape, 0, options);
}

/**
 * A tensor of ones, in float32 unless `dtype` says otherwise.
 * @example
 * ```ts
 * ones([3]).toArray(); // => [1, 1, 1]
 * ```
 */
export function ones(shape: readonly number[], options?: DTypeOptions): Tensor {
  return filled('ones', shape, 1, options);
}

/** For `arange`. */
export interface ArangeOptions extends DTypeOptions {
  /** 0 by default. */
  start?: number;
  /** 1 by default. */
  step?: number;
}

/**
 * The values from `start` up to, but not including, `end`, in float32 unless `dtype` says otherwise.
 * @example
 * ```ts
 * arange(5, { start: 1, step: 2, dtype: 'int32' }).toArray(); // => [1, 3]
 * ```
 */
export function arange(end: number, options?: ArangeOptions): Tensor {
  const operation = 'arange';
  const asked = readOptions(operation, options, ['start', 'step', 'dtype']);
  const { start = 0, step = 1 } = asked;
  checkNumber(operation, 'start', start);
  checkNumber(operation, 'step', step);
  if (step === 0) throw invalidArgument(operation, 'step', 'other than 0', step);
  const shape = [Math.max(Math.ceil((checkNumber(operation, 'end', end) - start) / step), 0)];
  checkSize(operation, shape);
  const format = readFormat(operation, asked.dtype);
  if (format.kind !== 'float' && shape[0] > 0) {
    // Rounding or saturating would repeat values.
    for (const value of [start, start + Math.min(shape[0] - 1, 1) * step, start + (shape[0] - 1) * step])
      readScalarOperand(operation, value, format);
  }
  // Whole numbers need no float64, which a GPU lacks.
  const whole = [start, step, shape[0], start + shape[0] * step].every((value) => isValueOf(INT32, value));
  const working = whole ? INT32 : FLOAT64;
  const inputs = [...positionViews(shape), scalarView(step, working), scalarView(start, working)];
  return composite({ operation, inputs, settings: [format.name] }, (low, high, stride, first) => {
    const words = [low, high].map((word) => valueOf(operation, 'the index', word));
    const index = wrap(positionIn(whole ? INT32 : INT64, words));
    return as(index.mulAdd(stride, first), format);
  });
}

/**
 * A bool mask with one more axis than `lengths`, of `size` elements, the first so many of which are true.
 * @example
 * ```ts
 * lengthMask(tensor([1, 3]), 3).toArray(); // => [[true, false, false], [true, true, true]]
 * ```
 */
export function lengthMask(lengths: Tensor, size: number): Tensor {
  const input = valueOf('lengthMask', 'lengths', lengths);
  const { shape, format } = input;
  if (format.kind === 'bool')
    throw new DemitensorError('INVALID_DTYPE', 'lengthMask: lengths must be numbers, not bool');
  checkSize('lengthMask', [...shape, checkInteger('lengthMask', 'size', size, 0)]);
  // Float32 holds every position up to 2^24, and no length is rounded across one.
  const working = format.bits < 64 && size <= 1 << 24 ? FLOAT32 : FLOAT64;
  return composite({ operation: 'lengthMask', inputs: [input], settings: [size] }, (each) =>
    arange(size, { dtype: working.name }).lt(as(each, working).reshape([...shape, 1])),
  );
}
