import { findFormat, FLOAT32, type DType } from '../formats/dtypes.js';
import { binaryLayout, type BitOrder } from '../formats/layouts.js';
import type { QuantizedDType, Scheme } from '../formats/schemes.js';
import { SIDES, type Side } from '../kernels/quantized/reader.js';
import { currentInterpreter } from '../ops/apply.js';
import { eager } from '../ops/eager.js';
import type { Spec } from '../ops/op.js';
import { dequantize, DEQUANTIZED_FORMATS } from '../ops/quantized.js';
import type { Coding } from '../ops/scoring.js';
import { invalidShape, readAxis } from '../ops/shapes.js';
import { invalidArgument, readOptions } from '../support/arguments.js';
import { DemitensorError, show } from '../support/errors.js';
import { product } from '../support/numbers.js';
import { claimTensorClass } from '../support/realms.js';
import { concat } from './joining.js';
import type { AxisOptions, ConvertOptions, SliceOptions } from './options.js';
import { quantizedAsPlain, type PlainQuantizedTensor } from './plain.js';
import { quantize } from './quantize.js';
import { readIndices, type Indices, type UpdateOptions } from './selecting.js';
import { applyOp, valueIn, valueOf, wrap, type Tensor } from './tensor.js';

/** A side has the shape `[...rows, blocks]`, or `[blocks]` if all rows share it. */
export interface Parts extends Readonly<Partial<Record<Side, Tensor>>> {
  readonly scheme: Scheme;
  readonly columns: number;
  readonly blockSize?: number;
  readonly bitOrder?: BitOrder;
  /** uint8, `[...rows, bytes]`. */
  readonly bytes: Tensor;
}

const INTERNAL = Symbol('internal');
let wrapParts: (parts: Parts) => QuantizedTensor;
let unwrapParts: (tensor: object) => Parts | undefined;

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
    wrapParts = (parts) => new QuantizedTensor(INTERNAL, parts);
    unwrapParts = (tensor) => (#parts in tensor ? tensor.#parts : undefined);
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

  /** The live codes, in their own dtype and this shape. For `binary` and ggml's schemes, each row's bytes as uint8. */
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
    const { coding, values } = codingOf(this.#parts);
    const format = findFormat(dtype)!;
    const direct = DEQUANTIZED_FORMATS.includes(format) && asked.rounding === undefined && asked.overflow === undefined;
    if (direct) return applyOp(dequantize, values, { coding, format }, asked.out);
    return applyOp(dequantize, values, { coding, format: FLOAT32 }).to(dtype, asked);
  }

  /** A copy of the packed rows, followed by any scales, zero points and outer scales that are kept apart from them. */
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
   * scheme's blocks hold their own scales.
   * @example
   * ```ts
   * const cache = quantize(zeros([4, 32]), 'q8_0').update(full([1, 32], 127), { at: 2 });
   * cache.to('float32').max({ axis: 1 }).toArray(); // => [0, 0, 127, 0]
   * ```
   */
  update(values: Tensor | QuantizedTensor, options: UpdateOptions): QuantizedTensor {
    const { axis, at } = readOptions('update', options, ['axis', 'at']);
    const place = { axis: readRowAxis('update', axis, this.shape), at: at! };
    const own = tensorsOf(this.#parts);
    if (own.some(({ shape }) => shape.length === 1))
      throw invalidArgument('update', 'the tensor', 'one whose rows have scales of their own', this);
    const { bitOrder } = this.#parts;
    const given = partsIn(
      valueIn(values) && own.length === 1 ? quantize(values as Tensor, this.dtype, { bitOrder }) : values,
    );
    const rows = given && describeCoding(given) === describeCoding(this.#parts) ? tensorsOf(given) : [];
    if (rows.length !== own.length || rows.some(({ dtype }, part) => dtype !== own[part].dtype))
      throw invalidArgument('update', 'the values', describeCoding(this.#parts), values);
    return withTensors(
      this.#parts,
      own.map((part, which) => part.update(rows[which], place)),
    );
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

export function wrapQuantized(parts: Parts): QuantizedTensor {
  return wrapParts(parts);
}

export function partsIn(tensor: unknown): Parts | undefined {
  return typeof tensor === 'object' && tensor !== null ? unwrapParts(tensor) : undefined;
}

/** uint8, `[...rows, bytes]`. */
export function packedRows(tensor: QuantizedTensor): Tensor {
  return partsIn(tensor)!.bytes;
}

export function sidesOf(parts: Parts): Side[] {
  return SIDES.filter((side) => parts[side]);
}

export function tensorsOf(parts: Parts): Tensor[] {
  return [parts.bytes, ...sidesOf(parts).map((side) => parts[side]!)];
}

/** The same kind of tensor over others in the places of `tensorsOf`. */
export function withTensors(parts: Parts, [bytes, ...sides]: readonly Tensor[]): QuantizedTensor {
  return wrapParts({ ...parts, bytes, ...Object.fromEntries(sidesOf(parts).map((side, at) => [side, sides[at]])) });
}

function withRows(parts: Parts, change: (part: Tensor) => Tensor): QuantizedTensor {
  return withTensors(
    parts,
    tensorsOf(parts).map((part) => (part.shape.length === 1 ? part : change(part))),
  );
}

/** Equal for tensors whose rows can be mixed. */
export function describeCoding(parts: Parts): string {
  const { scheme, blockSize, bitOrder, zeroPoints, columns } = parts;
  const details = [
    blockSize && `blocks of ${blockSize}`,
    bitOrder && `${bitOrder} bit order`,
    zeroPoints && 'zero points',
  ];
  return [`${scheme.name} rows of ${columns}`, ...details.filter(Boolean)].join(' with ');
}

export function codingOf(parts: Parts): { coding: Coding; values: Spec[] } {
  const { scheme, columns, blockSize, bitOrder } = parts;
  return {
    coding: { layout: bitOrder ? binaryLayout(bitOrder) : scheme.layout, columns, blockSize, sides: sidesOf(parts) },
    values: tensorsOf(parts).map((part) => valueOf(scheme.name, 'a part', part)),
  };
}

function readRowAxis(operation: string, asked: unknown = 0, shape: readonly number[]): number {
  const axis = readAxis(operation, asked, shape.length);
  if (axis < shape.length - 1) return axis;
  throw invalidShape(operation, `axis ${axis} of shape ${show(shape)} is the quantised one; use an axis before it`);
}

/** A side that all rows share stays shared, and becomes each row's own where the tensors' differ. */
export function concatQuantized(tensors: readonly unknown[], askedAxis: unknown): QuantizedTensor {
  const all = Array.from(tensors, (each, at) => {
    const parts = partsIn(each);
    if (!parts) throw invalidArgument('concat', `item ${at}`, 'a QuantizedTensor, as the first is', each);
    return parts;
  });
  const [first] = all;
  const misfit = all.find((parts) => describeCoding(parts) !== describeCoding(first));
  if (misfit) {
    throw new DemitensorError(
      misfit.columns === first.columns ? 'INVALID_DTYPE' : 'INVALID_SHAPE',
      `concat: cannot join ${describeCoding(first)} and ${describeCoding(misfit)}`,
    );
  }
  const along = { axis: readRowAxis('concat', askedAxis, first.bytes.shape.with(-1, first.columns)) };
  const bytes = concat(
    all.map((parts) => parts.bytes),
    along,
  );
  const sides = sidesOf(first).map((side) => {
    const own = first[side]!;
    // A trace has no values to compare.
    const same = (other: Tensor): boolean =>
      other === own || (currentInterpreter() === eager && other.eq(own).all().item() === true);
    if (all.every((parts) => parts[side]!.shape.length === 1 && same(parts[side]!))) return own;
    return concat(
      all.map((parts) => parts[side]!.broadcastTo(parts.bytes.shape.with(-1, own.shape.at(-1)!))),
      along,
    );
  });
  return withTensors(first, [bytes, ...sides]);
}
