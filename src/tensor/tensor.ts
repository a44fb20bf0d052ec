import { readOptions } from '../core/arguments.js';
import { DemitensorError, messageOf, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { claimTensorClass } from '../core/realms.js';
import { FLOAT32, FLOAT64, formatOf, type DType } from '../formats/dtypes.js';
import { byteLengthOf } from '../formats/format.js';
import { sumFormat } from '../formats/promotion.js';
import { defaultRule } from '../formats/rounding.js';
import { isContiguous } from '../kernels/view.js';
import { apply, read } from '../ops/apply.js';
import * as arithmetic from '../ops/arithmetic.js';
import { scalarView } from '../ops/buffers.js';
import * as comparisons from '../ops/comparisons.js';
import { conversionOp, convert, copy } from '../ops/convert.js';
import { scatterAdd, take } from '../ops/indexing.js';
import type { MapOp, Op } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { withSumsChecked } from '../ops/product-overflow.js';
import { matmul, type ProductAttrs } from '../ops/products.js';
import { cumsum } from '../ops/scans.js';
import { checkBroadcastsTo, invalidShape, readAxis, readShape } from '../ops/shapes.js';
import { slice } from '../ops/slicing.js';
import * as transcendental from '../ops/transcendental.js';
import * as views from '../ops/views.js';
import { readAxes, readConversion, readScalar, readSlice } from './arguments.js';
import { applyOp, bindTensorClass, operandsOf, seedOf, valueIn, valueOf, viewOf, wrap } from './handles.js';
import { flip, pad, split, type PadOptions } from './joining.js';
import { dropout } from './noise.js';
import { layerNorm, normalize, plainNormalization, rmsNorm } from './normalizing.js';
import type {
  AxesOptions,
  AxisOptions,
  ConvertOptions,
  DTypeOptions,
  LayerNormOptions,
  NormalizeOptions,
  OutOptions,
  ProductOptions,
  ReduceOptions,
  SeedOptions,
  SliceOptions,
  VarianceOptions,
} from './options.js';
import { asPlain, toShared, type PlainTensor } from './plain.js';
import { formatValues } from './printing.js';
import { readAs, readBytes, readNested, type NestedArray, type TensorElement } from './reading.js';
import * as reductions from './reductions.js';
import { gather, readIndices, topk, updated, type Indices, type TopKOptions, type UpdateOptions } from './selecting.js';
import { typedArrayOver, type TypedArray } from './typed-arrays.js';

export { applyOp, operandsOf, seedOf, valueIn, valueOf, viewOf, wrap };

/** The other side of an elementwise operation. Tensors broadcast as in NumPy. */
export type Operand = Tensor | TensorElement;

const INTERNAL = Symbol('internal');

/**
 * An array of any rank and dtype, in memory that the garbage collector frees. Make one with `tensor` or `fromBytes`.
 * @example
 * ```ts
 * const x: Tensor = tensor([[1, 2], [3, 4]]);
 * [x.dtype, x.shape]; // => ['float32', [2, 2]]
 * x.to('bfloat16').mul(2).sum({ axis: 0 }).toArray(); // => [8, 12]
 * ```
 */
export class Tensor {
  readonly #value: Spec;
  #shape?: readonly number[];

  static {
    claimTensorClass(this.prototype);
    bindTensorClass({
      wrap: (value) => new Tensor(INTERNAL, value),
      unwrap: (tensor) => (#value in tensor ? tensor.#value : undefined),
    });
  }

  private constructor(key: symbol, value: Spec) {
    if (key !== INTERNAL)
      throw new DemitensorError('INVALID_ARGUMENT', 'Tensor: use tensor() or fromBytes() to make one');
    this.#value = value;
  }

  /** The size of each axis. */
  get shape(): readonly number[] {
    return (this.#shape ??= Object.freeze([...this.#value.shape]));
  }

  /** The type of the elements. */
  get dtype(): DType {
    return this.#value.format.name;
  }

  /** The number of elements. */
  get size(): number {
    return product(this.#value.shape);
  }

  /** The length of `toBytes()`. */
  get byteLength(): number {
    return byteLengthOf(this.#value.format, this.size);
  }

  /**
   * The live storage: values where JavaScript has a typed array for the dtype, and bits elsewhere. Throws if strided.
   * @example
   * ```ts
   * tensor([1], { dtype: 'float16' }).data; // => Uint16Array.of(0x3c00)
   * ```
   */
  get data(): TypedArray {
    const view = read('data', this.#value);
    if (isContiguous(view)) return typedArrayOver('data', view);
    throw new DemitensorError(
      'NOT_CONTIGUOUS',
      'data: this view is strided or starts inside a byte; use contiguous().data',
    );
  }

  /**
   * A copy in another dtype, by one correct rounding.
   * @example
   * ```ts
   * const x = tensor([1.3, 1000]);
   * x.to('float8_e4m3fn').toArray(); // => [1.25, NaN]
   * x.to('float8_e4m3fn', { rounding: 'up', overflow: 'saturate' }).toArray(); // => [1.375, 448]
   * ```
   */
  to(dtype: DType, options?: ConvertOptions): Tensor {
    const { out, seed, ...rest } = readOptions('to', options, ['rounding', 'overflow', 'seed', 'offset', 'out']);
    const { attrs, inputs } = readConversion('to', this.#value, dtype, { ...rest, seed: seedOf('to', seed) });
    return applyOp(conversionOp(attrs), inputs, attrs, out);
  }

  /**
   * The same bits as another dtype. Between widths the last axis grows or shrinks. It is a view where strides allow.
   * @example
   * ```ts
   * tensor([1]).bitcast('int32').item(); // => 0x3f800000
   * ```
   */
  bitcast(dtype: DType): Tensor {
    return applyOp(views.bitcast, [this.#value], { format: formatOf('bitcast', dtype) });
  }

  /**
   * A copy of the bits, little-endian and in row-major order.
   * @example
   * ```ts
   * tensor([1, -2, 3], { dtype: 'int4' }).toBytes(); // => Uint8Array.of(0xe1, 0x03)
   * ```
   */
  toBytes(): Uint8Array<ArrayBuffer> {
    return readBytes('toBytes', read('toBytes', this.#value)) as Uint8Array<ArrayBuffer>;
  }

  /** A copy of the values in row-major order, rounded to nearest where float32 does not hold them. */
  toFloat32Array(): Float32Array<ArrayBuffer> {
    return readAs('toFloat32Array', read('toFloat32Array', this.#value), FLOAT32) as Float32Array<ArrayBuffer>;
  }

  /** A copy of the values in row-major order. */
  toFloat64Array(): Float64Array<ArrayBuffer> {
    return readAs('toFloat64Array', read('toFloat64Array', this.#value), FLOAT64) as Float64Array<ArrayBuffer>;
  }

  /** The values as nested arrays, or a bare one for rank 0: bigints for 64-bit integers and booleans for `bool`. */
  toArray(): NestedArray {
    return readNested('toArray', read('toArray', this.#value));
  }

  /** The value of a tensor of one element. */
  item(): TensorElement {
    if (this.size !== 1) throw invalidShape('item', `the tensor must have one element, not shape ${show(this.shape)}`);
    return readNested('item', { ...read('item', this.#value), shape: [], strides: [] }) as TensorElement;
  }

  /**
   * A plain object for `postMessage`, over the same memory unless this is a strided view. `fromPlain` undoes it.
   * @example
   * ```ts
   * tensor([1, 2]).asPlain(); // => { version: 1, dtype: 'float32', shape: [2], data: Float32Array.of(1, 2) }
   * ```
   */
  asPlain(): PlainTensor {
    return asPlain(this);
  }

  /**
   * A copy in a `SharedArrayBuffer`, which Workers can all read without copies of their own.
   * @example
   * ```ts
   * tensor([1, 2]).toShared().asPlain().data.buffer instanceof SharedArrayBuffer; // => true
   * ```
   */
  toShared(): Tensor {
    return toShared(this);
  }

  /**
   * Overwrites the elements with a value, or with a tensor that is converted and broadcast, and returns this tensor.
   * @example
   * ```ts
   * const x = ones([3]);
   * x.slice(0, 2).fill(0);
   * x.toArray(); // => [0, 0, 1]
   * ```
   */
  fill(value: Operand): this {
    const { format, shape } = this.#value;
    const source = valueIn(value) ?? scalarView(readScalar('fill', 'the value', value), format);
    checkBroadcastsTo('fill', 'the value', source.shape, shape);
    if (source.format === format) applyOp({ ...copy, name: 'fill' }, [source], { shape }, this);
    else
      applyOp(
        { ...convert, name: 'fill' },
        [apply(views.broadcastTo, [source], { shape })],
        { target: format, ...defaultRule(format) },
        this,
      );
    return this;
  }

  /**
   * The elementwise sum.
   * @example
   * ```ts
   * const x = tensor([1, 2]);
   * x.add(tensor([10, 20]), { out: x });
   * x.toArray(); // => [11, 22]
   * ```
   */
  add(other: Operand, options?: OutOptions): Tensor {
    return this.#map(arithmetic.add, [other], options);
  }

  /** The elementwise difference. */
  sub(other: Operand, options?: OutOptions): Tensor {
    return this.#map(arithmetic.sub, [other], options);
  }

  /** The elementwise product. */
  mul(other: Operand, options?: OutOptions): Tensor {
    return this.#map(arithmetic.mul, [other], options);
  }

  /** The elementwise quotient. Integers give float32. */
  div(other: Operand, options?: OutOptions): Tensor {
    return this.#map(arithmetic.div, [other], options);
  }

  /**
   * `this·factor + addend`, rounded to the dtype once.
   * @example
   * ```ts
   * const [weights, gradient] = [tensor([1, 2]), tensor([2, -2])];
   * gradient.mulAdd(-0.25, weights).toArray(); // => [0.5, 2.5]
   * ```
   */
  mulAdd(factor: Operand, addend: Operand, options?: OutOptions): Tensor {
    return this.#map(arithmetic.mulAdd, [factor, addend], options);
  }

  /** Each element to a power. Integers give float32. */
  pow(other: Operand, options?: OutOptions): Tensor {
    return this.#map(transcendental.pow, [other], options);
  }

  /** The smaller of each pair, or NaN if either is. */
  minimum(other: Operand, options?: OutOptions): Tensor {
    return this.#map(arithmetic.minimum, [other], options);
  }

  /** The larger of each pair, or NaN if either is. */
  maximum(other: Operand, options?: OutOptions): Tensor {
    return this.#map(arithmetic.maximum, [other], options);
  }

  /** Each element, raised to `min` and then lowered to `max`. For one bound, use `maximum` or `minimum`. */
  clamp(min: Operand, max: Operand, options?: OutOptions): Tensor {
    return this.#map(arithmetic.clamp, [min, max], options);
  }

  /** Each element, negated. */
  neg(options?: OutOptions): Tensor {
    return this.#map(arithmetic.neg, [], options);
  }

  /** Each element's magnitude. */
  abs(options?: OutOptions): Tensor {
    return this.#map(arithmetic.abs, [], options);
  }

  /** -1 or 1 by each element's sign. Zeros and NaN stay as they are. */
  sign(options?: OutOptions): Tensor {
    return this.#map(arithmetic.sign, [], options);
  }

  /** Rounds down to whole numbers. */
  floor(options?: OutOptions): Tensor {
    return this.#map(arithmetic.floor, [], options);
  }

  /** Rounds up to whole numbers. */
  ceil(options?: OutOptions): Tensor {
    return this.#map(arithmetic.ceil, [], options);
  }

  /** Rounds toward zero to whole numbers. */
  trunc(options?: OutOptions): Tensor {
    return this.#map(arithmetic.trunc, [], options);
  }

  /** Rounds to the nearest whole numbers, with ties to even. */
  round(options?: OutOptions): Tensor {
    return this.#map(arithmetic.round, [], options);
  }

  /** max(x, 0) */
  relu(options?: OutOptions): Tensor {
    return this.#map(arithmetic.relu, [], options);
  }

  /** √x */
  sqrt(options?: OutOptions): Tensor {
    return this.#map(transcendental.sqrt, [], options);
  }

  /** 1 / √x */
  rsqrt(options?: OutOptions): Tensor {
    return this.#map(transcendental.rsqrt, [], options);
  }

  /** e^x */
  exp(options?: OutOptions): Tensor {
    return this.#map(transcendental.exp, [], options);
  }

  /** The natural logarithm. */
  log(options?: OutOptions): Tensor {
    return this.#map(transcendental.log, [], options);
  }

  /** The sine, of radians. */
  sin(options?: OutOptions): Tensor {
    return this.#map(transcendental.sin, [], options);
  }

  /** The cosine, of radians. */
  cos(options?: OutOptions): Tensor {
    return this.#map(transcendental.cos, [], options);
  }

  /** The hyperbolic tangent. */
  tanh(options?: OutOptions): Tensor {
    return this.#map(transcendental.tanh, [], options);
  }

  /** The error function. */
  erf(options?: OutOptions): Tensor {
    return this.#map(transcendental.erf, [], options);
  }

  /** 1 / (1 + e^-x) */
  sigmoid(options?: OutOptions): Tensor {
    return this.#map(transcendental.sigmoid, [], options);
  }

  /** x·sigmoid(x) */
  silu(options?: OutOptions): Tensor {
    return this.#map(transcendental.silu, [], options);
  }

  /** x·Φ(x), in its exact form with the error function. */
  gelu(options?: OutOptions): Tensor {
    return this.#map(transcendental.gelu, [], options);
  }

  /** `x == y`, as bools. */
  eq(other: Operand, options?: OutOptions): Tensor {
    return this.#map(comparisons.equal, [other], options);
  }

  /** `x != y`, as bools. */
  ne(other: Operand, options?: OutOptions): Tensor {
    return this.#map(comparisons.notEqual, [other], options);
  }

  /** `x < y`, as bools. */
  lt(other: Operand, options?: OutOptions): Tensor {
    return this.#map(comparisons.less, [other], options);
  }

  /** `x <= y`, as bools. */
  le(other: Operand, options?: OutOptions): Tensor {
    return this.#map(comparisons.lessOrEqual, [other], options);
  }

  /** `x > y`, as bools. */
  gt(other: Operand, options?: OutOptions): Tensor {
    return this.#map(comparisons.greater, [other], options);
  }

  /** `x >= y`, as bools. */
  ge(other: Operand, options?: OutOptions): Tensor {
    return this.#map(comparisons.greaterOrEqual, [other], options);
  }

  /** Whether both are other than zero, as bools. */
  and(other: Operand, options?: OutOptions): Tensor {
    return this.#map(comparisons.and, [other], options);
  }

  /** Whether either is other than zero, as bools. */
  or(other: Operand, options?: OutOptions): Tensor {
    return this.#map(comparisons.or, [other], options);
  }

  /** Whether each element is zero, as bools. */
  not(options?: OutOptions): Tensor {
    return this.#map(comparisons.not, [], options);
  }

  /** Whether each element is NaN, as bools. */
  isNaN(options?: OutOptions): Tensor {
    return this.#map(comparisons.isNaN, [], options);
  }

  /** Whether each element is neither Inf nor NaN, as bools. */
  isFinite(options?: OutOptions): Tensor {
    return this.#map(comparisons.isFinite, [], options);
  }

  /**
   * Zeroes each element with probability `rate`, and divides the others by `1 - rate`.
   * @example
   * ```ts
   * const x = ones([100]).dropout(0.5, { seed: 1 });
   * [x.min().item(), x.max().item()]; // => [0, 2]
   * ```
   */
  dropout(rate: number, options: SeedOptions & OutOptions): Tensor {
    return dropout(this.#value, rate, options);
  }

  /**
   * The sum, taken in 32 bits or more and in blocks. Integers give 64 bits.
   * @example
   * ```ts
   * tensor([[1, 2], [3, 4]]).sum({ axis: 1, keepDims: true }).toArray(); // => [[3], [7]]
   * tensor([100, 100], { dtype: 'int8' }).sum().item(); // => 200n
   * ```
   */
  sum(options?: ReduceOptions & DTypeOptions): Tensor {
    return reductions.sum(this.#value, options);
  }

  /** The mean. Integers give float32. */
  mean(options?: ReduceOptions & DTypeOptions): Tensor {
    return reductions.mean(this.#value, options);
  }

  /**
   * The variance, in two passes.
   * @example
   * ```ts
   * tensor([1, 3]).variance().item(); // => 1
   * tensor([1, 3]).variance({ correction: 1 }).item(); // => 2
   * ```
   */
  variance(options?: VarianceOptions): Tensor {
    return reductions.spread('variance', this.#value, options);
  }

  /** The standard deviation. */
  std(options?: VarianceOptions): Tensor {
    return reductions.spread('std', this.#value, options);
  }

  /** The L2 norm. */
  norm(options?: ReduceOptions): Tensor {
    return reductions.norm(this.#value, options);
  }

  /** The smallest element, or NaN if there is one. */
  min(options?: ReduceOptions): Tensor {
    return reductions.extreme('min', this.#value, options);
  }

  /** The largest element, or NaN if there is one. */
  max(options?: ReduceOptions): Tensor {
    return reductions.extreme('max', this.#value, options);
  }

  /** The element that is furthest from zero, with its sign. Of x and -x it is the positive one. */
  largestMagnitude(options?: ReduceOptions): Tensor {
    return reductions.largestMagnitude(this.#value, options);
  }

  /** The int32 index of the first smallest element or NaN, counted in row-major order over the reduced axes. */
  argmin(options?: ReduceOptions): Tensor {
    return reductions.extremeIndex('argmin', this.#value, options);
  }

  /**
   * The int32 index of the first largest element or NaN, counted in row-major order over the reduced axes.
   * @example
   * ```ts
   * tensor([[1, 5, 5], [7, 0, 2]]).argmax({ axis: 1 }).toArray(); // => [1, 0]
   * ```
   */
  argmax(options?: ReduceOptions): Tensor {
    return reductions.extremeIndex('argmax', this.#value, options);
  }

  /** Whether any element is other than zero. */
  any(options?: ReduceOptions): Tensor {
    return reductions.truth('any', this.#value, options);
  }

  /** Whether every element is other than zero. */
  all(options?: ReduceOptions): Tensor {
    return reductions.truth('all', this.#value, options);
  }

  /** The running sums along an axis, by default the last. They are kept in 64 bits. */
  cumsum(options?: AxisOptions & DTypeOptions & OutOptions): Tensor {
    const { axis = -1, dtype, out } = readOptions('cumsum', options, ['axis', 'dtype', 'out']);
    const format = dtype === undefined ? sumFormat(this.#value.format) : formatOf('cumsum', dtype);
    return applyOp(cumsum, [this.#value], { axis: this.#axis('cumsum', axis), format }, out);
  }

  /**
   * The `k` largest elements along an axis, by default the last: best first, ties to the lower index, NaN above all.
   * @example
   * ```ts
   * const { values, indices } = tensor([3, 9, 5]).topk(2);
   * [values.toArray(), indices.toArray()]; // => [[9, 5], [1, 2]]
   * ```
   */
  topk(k: number, options?: TopKOptions): { values: Tensor; indices: Tensor } {
    return topk(this, k, options);
  }

  /**
   * e^x over its sum.
   * @example
   * ```ts
   * tensor([7, 7, -Infinity]).softmax().toArray(); // => [0.5, 0.5, 0]
   * ```
   */
  softmax(options?: NormalizeOptions): Tensor {
    return plainNormalization('softmax', this.#value, options);
  }

  /** The logarithm of `softmax`, without its underflow. */
  logSoftmax(options?: NormalizeOptions): Tensor {
    return plainNormalization('logSoftmax', this.#value, options);
  }

  /**
   * `(x - mean) / √(variance + eps) · weight + bias`
   * @example
   * ```ts
   * tensor([1, 3]).layerNorm({ weight: tensor(2), bias: tensor(10), eps: 0 }).round().toArray(); // => [8, 12]
   * ```
   */
  layerNorm(options?: LayerNormOptions): Tensor {
    return layerNorm(this.#value, options);
  }

  /** `x / √(mean(x²) + eps) · weight` */
  rmsNorm(options?: Omit<LayerNormOptions, 'bias'>): Tensor {
    return rmsNorm(this.#value, options);
  }

  /** Unit vectors: `x / max(norm, eps)`, where `eps` is 1e-12 by default. */
  normalize(options?: NormalizeOptions & { eps?: number }): Tensor {
    return normalize(this.#value, options);
  }

  /** Z-scores: `(x - mean) / std`. Equal finite values give zeros. */
  standardize(options?: NormalizeOptions): Tensor {
    return plainNormalization('standardize', this.#value, options);
  }

  /** `(x - min) / (max - min)`. Equal finite values give zeros. */
  minMaxNormalize(options?: NormalizeOptions): Tensor {
    return plainNormalization('minMaxNormalize', this.#value, options);
  }

  /**
   * The matrix product, by NumPy's shape rules. Sums are kept in 32 bits or more; int8 by int8 gives int32.
   * @example
   * ```ts
   * tensor([[1, 2], [3, 4]]).matmul(tensor([1, 10])).toArray(); // => [21, 43]
   * ```
   */
  matmul(other: Tensor, options?: ProductOptions): Tensor {
    return applyProduct(matmul, this.#value, valueOf('matmul', 'the operand', other), options);
  }

  /**
   * A copy of the rows at the indices, or of slices of another axis. The indices' shape takes that axis's place.
   * @example
   * ```ts
   * tensor([[1, 2], [3, 4]]).take([1, 1, 0]).toArray(); // => [[3, 4], [3, 4], [1, 2]]
   * ```
   */
  take(indices: Indices, options?: AxisOptions & OutOptions): Tensor {
    const { axis = 0, out } = readOptions('take', options, ['axis', 'out']);
    const along = this.#axis('take', axis);
    return applyOp(take, [this.#value, readIndices('take', indices, this.shape, along)], { axis: along }, out);
  }

  /**
   * One element for each index, from the same place on the other axes. `axis` is the last by default.
   * @example
   * ```ts
   * const labels = tensor([[1], [0]], { dtype: 'int32' });
   * tensor([[1, 2], [3, 4]]).gather(labels).toArray(); // => [[2], [3]]
   * ```
   */
  gather(indices: Tensor, options?: AxisOptions & OutOptions): Tensor {
    return gather(this, indices, options);
  }

  /**
   * A copy with `values` written from `at` on along `axis`, which is 0 by default. They are rounded to this dtype. In a
   * compiled function that was donated this tensor, nothing is copied.
   * @example
   * ```ts
   * zeros([4]).update(tensor([7, 8]), { at: 1 }).toArray(); // => [0, 7, 8, 0]
   * ```
   */
  update(values: Tensor, options: UpdateOptions & OutOptions): Tensor {
    return updated(this, values, options);
  }

  /**
   * A copy with `updates` added where `take` would read. An index that comes twice is added to twice.
   * @example
   * ```ts
   * zeros([3]).scatterAdd([2, 0, 2], 1).toArray(); // => [1, 0, 2]
   * ```
   */
  scatterAdd(indices: Indices, updates: Operand, options?: AxisOptions & OutOptions): Tensor {
    const { axis = 0, out } = readOptions('scatterAdd', options, ['axis', 'out']);
    const [table, added] = operandsOf('scatterAdd', [this, updates]);
    const along = this.#axis('scatterAdd', axis);
    const places = readIndices('scatterAdd', indices, this.shape, along);
    return applyOp(scatterAdd, [table, places, added], { axis: along }, out);
  }

  /**
   * A copy with a border, given as a `[before, after]` pair for each axis.
   * @example
   * ```ts
   * tensor([[1]]).pad([[0, 0], [1, 2]], { value: -1 }).toArray(); // => [[-1, 1, -1, -1]]
   * ```
   */
  pad(widths: readonly (readonly number[])[], options?: PadOptions): Tensor {
    return pad(this.#value, widths, options);
  }

  /**
   * Views of so many equal parts of an axis, by default the first, or of parts of the given sizes.
   * @example
   * ```ts
   * arange(4).split(2).map((part) => part.toArray()); // => [[0, 1], [2, 3]]
   * arange(4).split([1, 3]).map((part) => part.toArray()); // => [[0], [1, 2, 3]]
   * ```
   */
  split(parts: number | readonly number[], options?: AxisOptions): Tensor[] {
    return split(this, parts, options);
  }

  /** A view that runs backwards along some axes, by default all. */
  flip(options?: AxesOptions): Tensor {
    return flip(this, options);
  }

  /** A view that repeats the elements to fill a shape, by NumPy's rule. It cannot be written to. */
  broadcastTo(shape: readonly number[]): Tensor {
    return applyOp(views.broadcastTo, [this.#value], { shape: readShape('broadcastTo', shape) });
  }

  /** A view that `valueAndGrad` takes as a constant. */
  stopGradient(): Tensor {
    return applyOp(views.stopGradient, [this.#value], undefined);
  }

  /**
   * A view with the axes in the given order, or reversed.
   * @example
   * ```ts
   * zeros([8, 3, 32, 64]).transpose([0, 2, 3, 1]).shape; // => [8, 32, 64, 3]
   * ```
   */
  transpose(axes?: readonly number[]): Tensor {
    return applyOp(views.transpose, [this.#value], { axes: readAxes('transpose', axes, this.#value.shape.length) });
  }

  /**
   * The same elements in the same order, under a shape in which one size may be -1. It is a view where strides allow.
   * @example
   * ```ts
   * arange(4).reshape([-1, 2]).toArray(); // => [[0, 1], [2, 3]]
   * ```
   */
  reshape(shape: readonly number[]): Tensor {
    return applyOp(views.reshape, [this.#value], { shape: readShape('reshape', shape, this.size) });
  }

  /**
   * A view of rows `start` up to `end`, or of another axis. Bounds are as in Python: negative ones count from the end,
   * and those out of range are clamped.
   * @example
   * ```ts
   * arange(5).slice(1, -1).toArray(); // => [1, 2, 3]
   * arange(5).slice(undefined, undefined, { step: -2 }).toArray(); // => [4, 2, 0]
   * ```
   */
  slice(start?: number, end?: number, options?: SliceOptions): Tensor {
    const { axis, step } = readOptions('slice', options, ['axis', 'step']);
    return applyOp(slice, [this.#value], readSlice(this.#value.shape, { start, end, axis, step }));
  }

  /** The same memory if it is in row-major order already, and otherwise a copy that is. */
  contiguous(): Tensor {
    return applyOp(views.contiguous, [this.#value], undefined);
  }

  /** The dtype, shape and values, of which large tensors show only the edges. `console.log` prints the same. */
  toString(): string {
    const title = `Tensor ${this.dtype} [${this.shape.join(', ')}]`;
    try {
      const values = formatValues(read('toString', this.#value));
      return `${title}${values.includes('\n') ? '\n' : ' '}${values}`;
    } catch (error) {
      if (error instanceof DemitensorError) return `${title} (${messageOf(error)})`;
      throw error;
    }
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
  }

  #map(op: MapOp<undefined>, others: readonly unknown[], options: OutOptions | undefined): Tensor {
    const { out } = readOptions(op.name, options, ['out']);
    return applyOp(op, operandsOf(op.name, [this, ...others]), undefined, out);
  }

  #axis(operation: string, axis: unknown): number {
    return readAxis(operation, axis, this.#value.shape.length);
  }
}

export function applyProduct(
  op: Op<ProductAttrs>,
  left: Spec,
  right: Spec,
  options: ProductOptions | undefined,
): Tensor {
  const { bias, dtype, out } = readOptions(op.name, options, ['bias', 'dtype', 'out']);
  const inputs = bias === undefined ? [left, right] : [left, right, valueOf(op.name, 'bias', bias)];
  const attrs = { format: dtype === undefined ? undefined : formatOf(op.name, dtype) };
  return applyOp(op, withSumsChecked({ op, attrs, depth: left.shape.at(-1) ?? 0 }, inputs), attrs, out);
}
