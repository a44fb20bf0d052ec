import { invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { claimTensorClass } from '../core/realms.js';
import { findFormat, FLOAT32, type DType } from '../formats/dtypes.js';
import type { BitOrder } from '../formats/layouts.js';
import { ROTATION_SIDES, type QuantizedDType } from '../formats/schemes.js';
import { withoutGradients } from '../ops/apply.js';
import { dequantize, DEQUANTIZED_FORMATS } from '../ops/quantized.js';
import { encodedParts } from './encoding.js';
import { bytesToJoin, concat } from './joining.js';
import type { AxisOptions, ConvertOptions, SliceOptions } from './options.js';
import {
  bindQuantizedClass,
  codingOf,
  describeCoding,
  partsIn,
  readRowAxis,
  sidesOf,
  tensorsOf,
  withTensors,
  wrapQuantized,
  type Parts,
} from './parts.js';
import { quantizedAsPlain, type PlainQuantizedTensor } from './plain.js';
import { isRotated, rotatedParts, rotatedValues } from './rotated.js';
import { readIndices, type Indices, type UpdateOptions } from './selecting.js';
import { applyOp, valueIn, wrap, type Tensor } from './tensor.js';

export { wrapQuantized };

const INTERNAL = Symbol('internal');

/**
 * Rows of packed codes with their scales. Its last axis is the quantised one. Make one with `quantize`, `fromCodes` or
 * `fromBytes`, and compute on it with `linear` and `search`.
 * @example
 * ```ts
 * const q = quantize(randn([100, 64], { seed: 1 }), 'int8');
 * q instanceof QuantizedTensor; // => true
 * [q.dtype, q.shape, q.scales?.shape]; // => ['int8', [100, 64], [100, 1]]
 * ```
 */
export class QuantizedTensor {
  readonly #parts: Parts;
  #shape?: readonly number[];

  static {
    claimTensorClass(this.prototype);
    bindQuantizedClass({
      wrap: (parts) => new QuantizedTensor(INTERNAL, parts),
      unwrap: (tensor) => (#parts in tensor ? tensor.#parts : undefined),
    });
  }

  private constructor(key: symbol, parts: Parts) {
    if (key !== INTERNAL)
      throw new DemitensorError('INVALID_ARGUMENT', 'QuantizedTensor: use quantize() or fromCodes() to make one');
    this.#parts = parts;
  }

  /** The shape of the values that it stands for. */
  get shape(): readonly number[] {
    return (this.#shape ??= Object.freeze(this.#parts.bytes.shape.with(-1, this.#parts.columns)));
  }

  /** The scheme's name. */
  get dtype(): QuantizedDType {
    return this.#parts.scheme.name;
  }

  /** The number of elements. */
  get size(): number {
    return product(this.shape);
  }

  /** The length of `toBytes()`. */
  get byteLength(): number {
    return tensorsOf(this.#parts).reduce((total, { byteLength }) => total + byteLength, 0);
  }

  /** The live codes, in their own dtype and this shape. For `binary`, rotated and ggml's schemes, each row's bytes as uint8. */
  get codes(): Tensor {
    const { scheme, bytes, columns } = this.#parts;
    return scheme.apart ? bytes.bitcast(scheme.apart.codes.name).slice(0, columns, { axis: -1 }) : bytes;
  }

  /** The live scales, of shape `[...rows, blocks]`, or `[blocks]` if all rows share them. ggml keeps its own in `codes`. */
  get scales(): Tensor | undefined {
    return this.#parts.scales;
  }

  /** What is taken off the codes before they are scaled, in int8 or uint8, and shaped like the scales. */
  get zeroPoints(): Tensor | undefined {
    return this.#parts.zeroPoints;
  }

  /** NVFP4's float32 scale of the scales, of shape `[...rows, 1]` or `[1]`. */
  get outerScales(): Tensor | undefined {
    return this.#parts.outerScales;
  }

  /** For rotated codes: the direction of the rows' mean, as float32 `[columns]` of length 1. It is zeros if they had none. */
  get centre(): Tensor | undefined {
    return this.#parts.centre;
  }

  /** For rotated codes: a uint8 for each column, whose bits define the rotation. */
  get signs(): Tensor | undefined {
    return this.#parts.signs;
  }

  /** For rotated codes: each row's dot product with the centre, `[...rows, 1]`. */
  get projections(): Tensor | undefined {
    return this.#parts.projections;
  }

  /** For rotated codes: the length of the rest of each row, `[...rows, 1]`. A score's error is in proportion to it. */
  get residualNorms(): Tensor | undefined {
    return this.#parts.residualNorms;
  }

  /** How many neighbours in a row share one of `scales`, unless the whole row does. */
  get blockSize(): number | undefined {
    return this.#parts.blockSize;
  }

  /** For `binary`. */
  get bitOrder(): BitOrder | undefined {
    return this.#parts.bitOrder;
  }

  /**
   * The values that the codes stand for. They are float32, and any other dtype is converted from that.
   * @example
   * ```ts
   * quantize(tensor([3, -0.5]), 'binary').to('float32').toArray(); // => [1, -1]
   * ```
   */
  to(dtype: DType, options?: ConvertOptions): Tensor {
    const asked = readOptions('to', options, ['rounding', 'overflow', 'seed', 'offset', 'out']);
    if (isRotated(this.#parts)) {
      const values = withoutGradients(() => rotatedValues(this.#parts));
      return dtype === FLOAT32.name && options === undefined ? values : values.to(dtype, asked);
    }
    const { coding, values } = codingOf(this.#parts);
    const format = findFormat(dtype)!;
    const direct = DEQUANTIZED_FORMATS.includes(format) && asked.rounding === undefined && asked.overflow === undefined;
    if (direct) return applyOp(dequantize, values, { coding, format }, asked.out);
    return applyOp(dequantize, values, { coding, format: FLOAT32 }).to(dtype, asked);
  }

  /** A copy of the packed rows, followed by any scales and other numbers that are kept apart from them. */
  toBytes(): Uint8Array<ArrayBuffer> {
    const [bytes, ...sides] = tensorsOf(this.#parts);
    if (sides.length === 0) return bytes.toBytes();
    return concat([bytes, ...sides].map((part) => part.reshape([part.size]).bitcast('uint8'))).toBytes();
  }

  /**
   * A plain object for `postMessage`, over the same memory unless this is a strided view. `fromPlain` undoes it.
   * @example
   * ```ts
   * const message = structuredClone(quantize(ones([2, 32]), 'q4_0').asPlain()); // as postMessage does
   * fromPlain(message).dtype; // => 'q4_0'
   * ```
   */
  asPlain(): PlainQuantizedTensor {
    return quantizedAsPlain(this);
  }

  /**
   * A copy in `SharedArrayBuffer`s, which Workers can all read without copies of their own.
   * @example
   * ```ts
   * const corpus = quantize(ones([2, 32]), 'int8').toShared();
   * corpus.asPlain().codes.data.buffer instanceof SharedArrayBuffer; // => true
   * ```
   */
  toShared(): QuantizedTensor {
    return withTensors(
      this.#parts,
      tensorsOf(this.#parts).map((part) => part.toShared()),
    );
  }

  /**
   * A view of rows `start` up to `end`, as `Tensor.slice` gives it. The last axis cannot be sliced.
   * @example
   * ```ts
   * quantize(ones([100, 32]), 'q4_0').slice(0, 10).shape; // => [10, 32]
   * ```
   */
  slice(start?: number, end?: number, options?: SliceOptions): QuantizedTensor {
    const { axis, step } = readOptions('slice', options, ['axis', 'step']);
    const along = { axis: readRowAxis('slice', axis, this.shape), step };
    return withRows(this.#parts, (part) => part.slice(start, end, along));
  }

  /**
   * A copy of the rows at the indices, still quantised.
   * @example
   * ```ts
   * const table = quantize(tensor([[127, 1], [2, 127]]), 'int8');
   * table.take([1, 1]).to('float32').toArray(); // => [[2, 127], [2, 127]]
   * ```
   */
  take(indices: Indices, options?: AxisOptions): QuantizedTensor {
    const along = { axis: readRowAxis('take', readOptions('take', options, ['axis']).axis, this.shape) };
    const list = wrap(readIndices('take', indices, this.shape, along.axis));
    return withRows(this.#parts, (part) => part.take(list, along));
  }

  /**
   * A copy with rows written from `at` on, as `Tensor.update` gives it. They are quantised alike, or plain if the
   * scheme is a rotated one or its blocks hold their own scales.
   * @example
   * ```ts
   * const cache = quantize(zeros([4, 32]), 'q8_0').update(full([1, 32], 127), { at: 2 });
   * cache.to('float32').max({ axis: 1 }).toArray(); // => [0, 0, 127, 0]
   * ```
   */
  update(values: Tensor | QuantizedTensor, options: UpdateOptions): QuantizedTensor {
    const { axis, at } = readOptions('update', options, ['axis', 'at']);
    const place = { axis: readRowAxis('update', axis, this.shape), at: at! };
    const own = this.#parts;
    const sides = sidesOf(own).filter((side) => !ROTATION_SIDES.includes(side));
    if (sides.some((side) => own[side]!.shape.length === 1))
      throw invalidArgument('update', 'the tensor', 'one whose rows have scales of their own', this);
    const { scheme, columns, bitOrder } = own;
    const rows = { operation: 'update', scheme, firstRow: 0 };
    const encode = (x: Tensor): Parts =>
      isRotated(own) ? rotatedParts(rows, x, { like: this }) : encodedParts(rows, x, { bitOrder });
    const encodes = valueIn(values)?.shape.at(-1) === columns && scheme.writable && !scheme.apart;
    const given = encodes ? encode(values as Tensor) : partsIn(values);
    if (!given || describeCoding(given) !== describeCoding(own))
      throw invalidArgument('update', 'the values', describeCoding(own), values);
    return wrapQuantized({
      ...own,
      bytes: own.bytes.update(bytesToJoin('update', own, given), place),
      ...Object.fromEntries(sides.map((side) => [side, own[side]!.update(given[side]!, place)])),
    });
  }

  /** The scheme, shape and size. `console.log` prints the same. */
  toString(): string {
    return `QuantizedTensor ${this.dtype} [${this.shape.join(', ')}] (${this.byteLength} bytes)`;
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
  }
}

function withRows(parts: Parts, change: (part: Tensor) => Tensor): QuantizedTensor {
  return withTensors(
    parts,
    tensorsOf(parts).map((part) => (part.shape.length === 1 ? part : change(part))),
  );
}
