/** Puts a quantised tensor together from codes and scales, or from its bytes. */
import { checkChoice, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { findFormat, UINT8, type DType } from '../formats/dtypes.js';
import { byteLengthOf, type Format } from '../formats/format.js';
import { BIT_ORDERS, type BitOrder } from '../formats/layouts.js';
import {
  findScheme,
  ROTATION_SIDES,
  rowBytesOf,
  SCALE_DTYPES,
  schemeOf,
  sideFormatsOf,
  SIDES,
  type QuantizedDType,
  type ScaleDType,
  type Scheme,
  type Side,
} from '../formats/schemes.js';
import { invalidShape, readShape, sameShape } from '../ops/shapes.js';
import { overBytes } from './over-bytes.js';
import { partsIn, sidesOf, type Parts } from './parts.js';
import { wrapQuantized, type QuantizedTensor } from './quantized.js';
import { checkRotatedWidth } from './rotated.js';
import { checkEach, readBlocks, readScaleFormat, readScales, readZeroPoints } from './sides.js';
import { valueIn, valueOf, type Tensor } from './tensor.js';

/** For `fromCodes`. The names are those of a `QuantizedTensor`'s members. */
export interface FromCodesOptions {
  /** The scheme. By default, the affine one that has the codes' dtype. */
  dtype?: QuantizedDType;
  /** One, one for each row, or a tensor that broadcasts to `[...rows, blocks]`. */
  scales?: Tensor | number;
  /** For integer codes, in the same forms. */
  zeroPoints?: Tensor | number;
  /** For `nvfp4`: one, or one for each row. */
  outerScales?: Tensor | number;
  /** For rotated schemes, which need these four and `scales` as a `QuantizedTensor` has them. */
  projections?: Tensor;
  /** Likewise. */
  residualNorms?: Tensor;
  /** Likewise. */
  centre?: Tensor;
  /** Likewise. */
  signs?: Tensor;
  /** For affine schemes: how many neighbours share a scale along the last axis, or along each. It is never inferred. */
  blockSize?: number | readonly number[];
  /** For affine schemes: what the scales are rounded to and kept in. `float32` by default. */
  scaleDtype?: ScaleDType;
  /** For `binary`: `little` by default. */
  bitOrder?: BitOrder;
  /** The values' shape, where the codes are each row's bytes as uint8. */
  shape?: readonly number[];
}

export function checkRows(operation: string, { name, multiple }: Scheme, shape: readonly number[]): void {
  if (shape.length > 0 && shape.at(-1)! % multiple === 0) return;
  const needed = multiple > 1 ? `a last axis that is a multiple of ${multiple}` : 'at least one axis';
  throw invalidShape(operation, `${name} needs ${needed}, not shape ${show(shape)}`);
}

export function refuseOptions(operation: string, { name }: Scheme, options: object, known: readonly string[]): void {
  const [key] = Object.entries(options).find(([each, value]) => value !== undefined && !known.includes(each)) ?? [];
  if (key === undefined) return;
  const accepted = known.length > 0 ? `use ${known.join(', ')}` : 'it takes none';
  throw new DemitensorError('UNKNOWN_OPTION', `${operation}: ${name} has no option ${show(key)}; ${accepted}`);
}

export function readBitOrder(operation: string, bitOrder: unknown = 'little'): BitOrder {
  return checkChoice(operation, 'bitOrder', bitOrder, BIT_ORDERS);
}

/** Each row's codes as bytes. They are the same memory unless rows end inside a byte. */
export function rowsOfCodes(codes: Tensor, scheme: Scheme): Tensor {
  const columns = codes.shape.at(-1)!;
  const padding = (8 * rowBytesOf(scheme, columns)) / valueOf(scheme.name, 'codes', codes).format.storageBits - columns;
  const widths = codes.shape.map((_, axis) => [0, axis === codes.shape.length - 1 ? padding : 0]);
  return (padding > 0 ? codes.pad(widths) : codes).bitcast('uint8');
}

/** A scheme takes its sides, and what says how they are laid out. */
function optionsOf(scheme: Scheme): string[] {
  const { family, apart } = scheme;
  if (family === 'binary') return ['bitOrder'];
  const settings = family === 'affine' ? ['blockSize', 'scaleDtype'] : apart ? ['blockSize'] : [];
  return [...Object.keys(sideFormatsOf(scheme)), ...settings];
}

function readRotatedSides(
  operation: string,
  scheme: Scheme,
  shape: readonly number[],
  given: FromCodesOptions,
): Partial<Parts> {
  checkRotatedWidth(operation, scheme, shape.at(-1)!);
  const sides = (Object.entries(sideFormatsOf(scheme)) as [Side, Format][]).map(([side, format]) => {
    const [own, wanted] = [valueIn(given[side]), ROTATION_SIDES.includes(side) ? shape.slice(-1) : shape.with(-1, 1)];
    if (own?.format === format && sameShape(own.shape, wanted)) return [side, given[side]];
    throw invalidArgument(operation, side, `${format.name} of shape ${show(wanted)}, for ${scheme.name}`, given[side]);
  });
  return Object.fromEntries(sides);
}

function readSides(
  operation: string,
  scheme: Scheme,
  shape: readonly number[],
  options: FromCodesOptions,
): Partial<Parts> {
  const { family, apart, multiple } = scheme;
  const { scales, zeroPoints, outerScales = 1, blockSize = family === 'affine' ? undefined : multiple } = options;
  refuseOptions(operation, scheme, options, optionsOf(scheme));
  if (family === 'rotated') return readRotatedSides(operation, scheme, shape, options);
  if (!apart) return family === 'binary' ? { bitOrder: readBitOrder(operation, options.bitOrder) } : {};
  if (family !== 'affine' && blockSize !== multiple)
    throw invalidArgument(operation, 'blockSize', `${multiple} for ${scheme.name}`, blockSize);
  const blocks = readBlocks(operation, blockSize, shape, scales);
  const scaleFormat = family === 'affine' ? readScaleFormat(operation, options.scaleDtype) : apart.scales;
  return {
    blockSize: blocks.blockSize,
    scales: readScales(operation, 'scales', scales, shape, blocks, scaleFormat),
    ...(zeroPoints !== undefined && {
      zeroPoints: readZeroPoints(operation, 'zeroPoints', zeroPoints, apart.codes, shape, blocks),
    }),
    ...(family === 'nvfp4' && {
      outerScales: readScales(operation, 'outerScales', outerScales, shape, readBlocks(operation, undefined, shape)),
    }),
  };
}

/**
 * A quantised tensor from its parts, whose memory it shares where it can. Scales of 16 bits or more must be finite.
 * @example
 * ```ts
 * const codes = tensor([[1, 2], [3, 4]], { dtype: 'int8' });
 * const q = fromCodes(codes, { scales: tensor([0.5, 10]), zeroPoints: 1 });
 * q.to('float32').toArray(); // => [[0, 0.5], [20, 30]]
 * ```
 */
export function fromCodes(codes: Tensor, options: FromCodesOptions): QuantizedTensor {
  const operation = 'fromCodes';
  const parts = partsIn(fromParts(operation, codes, options))!;
  // A narrow scale's NaN has a meaning in its scheme.
  const wide = sidesOf(parts).filter((side) => SCALE_DTYPES.includes(parts[side]!.dtype as ScaleDType));
  const checked = wide.map((side) => [
    side,
    checkEach(operation, side, `finite in ${parts[side]!.dtype}`, parts[side]!, parts[side]!.isFinite()),
  ]);
  return wrapQuantized({ ...parts, ...Object.fromEntries(checked) });
}

/**
 * As `fromCodes`, but it reads no values: a damaged file can still be looked at, and a message costs no pass. Scales of 16
 * bits stay so.
 */
export function assemble(operation: string, codes: Tensor, options: FromCodesOptions): QuantizedTensor {
  const isAffine = findScheme(options.dtype ?? codes.dtype)?.family === 'affine';
  const scaleDtype = SCALE_DTYPES.find((name) => isAffine && name === valueIn(options.scales)?.format.name);
  return fromParts(operation, codes, { ...options, scaleDtype });
}

function fromParts(operation: string, codes: Tensor, options: FromCodesOptions): QuantizedTensor {
  const known = ['dtype', 'shape', ...SIDES, 'blockSize', 'scaleDtype', 'bitOrder'] as const;
  const { format } = valueOf(operation, 'the codes', codes);
  const { dtype = format.name, shape: asked, ...rest } = readOptions(operation, options, known);
  const scheme = schemeOf(operation, dtype, true);
  const { layout, apart } = scheme;
  const asBytes = format === UINT8 && (asked !== undefined || !apart);
  if (!asBytes && format !== apart?.codes) {
    const wanted = apart ? `${apart.codes.name}, or uint8 with a shape` : 'uint8';
    throw new DemitensorError('INVALID_DTYPE', `${operation}: ${dtype} codes must be ${wanted}, not ${format.name}`);
  }
  checkRows(operation, { ...scheme, multiple: 1 }, codes.shape);
  if (scheme.family === 'rotated' && asked === undefined && valueIn(rest.centre)?.shape.length === 1)
    return fromParts(operation, codes, { ...options, shape: codes.shape.with(-1, rest.centre!.size) });
  const whole = asBytes ? Math.floor((codes.shape.at(-1)! * layout.size) / layout.bytes) : codes.shape.at(-1)!;
  const shape = asked === undefined ? codes.shape.with(-1, whole) : readShape(operation, asked);
  checkRows(operation, scheme, shape);
  const columns = shape.at(-1)!;
  const wanted = asBytes ? shape.with(-1, rowBytesOf(scheme, columns)) : shape;
  if (!sameShape(codes.shape, wanted))
    throw invalidShape(
      operation,
      `${dtype} of shape ${show(shape)} has codes of shape ${show(wanted)}, not ${show(codes.shape)}`,
    );
  const bytes = asBytes ? codes : rowsOfCodes(codes, scheme);
  return wrapQuantized({ scheme, columns, bytes, ...readSides(operation, scheme, shape, rest) });
}

/** Undoes `toBytes`, for the schemes that a name and a shape describe in full. */
export function quantizedOverBytes(scheme: Scheme, data: unknown, asked: unknown, bitOrder: unknown): QuantizedTensor {
  const operation = 'fromBytes';
  const { name, layout, apart, family, multiple } = scheme;
  const all = overBytes(operation, data, 'uint8', [-1]);
  if (family === 'nvfp4' || family === 'rotated')
    throw invalidArgument(operation, 'dtype', 'a scheme without outer scales or a rotation (use fromCodes)', name);
  const blockBytes = layout.bytes + (apart ? 1 : 0);
  const inferred = Array.isArray(asked) && asked.includes(-1);
  // Rows that are padded to bytes hold fewer elements than their bytes could.
  const last =
    inferred && Number.isSafeInteger(asked.at(-1)) && asked.at(-1) > 0 ? (asked.at(-1) as number) : layout.size;
  const unit = Math.ceil((last * blockBytes) / layout.size);
  if (inferred) checkRows(operation, scheme, asked.with(-1, last));
  if (inferred && all.size % unit !== 0)
    throw invalidShape(operation, `${name} of shape ${show(asked)} takes a multiple of ${unit} bytes, not ${all.size}`);
  const shape = readShape(operation, asked, inferred ? (all.size / unit) * last : undefined);
  checkRows(operation, scheme, shape);
  const columns = shape.at(-1)!;
  const [bytesShape, scalesShape] = [rowBytesOf(scheme, columns), apart ? columns / multiple : 0].map((size) =>
    shape.with(-1, size),
  );
  const split = product(bytesShape);
  const needed = split + (apart ? byteLengthOf(apart.scales, product(scalesShape)) : 0);
  if (needed !== all.size)
    throw invalidShape(operation, `${name} of shape ${show(shape)} takes ${needed} bytes, not ${all.size}`);
  const scales = apart && all.slice(split).bitcast(apart.scales.name).reshape(scalesShape);
  const sides = readSides(operation, scheme, shape, { scales, bitOrder: bitOrder as BitOrder });
  return wrapQuantized({ scheme, columns, bytes: all.slice(0, split).reshape(bytesShape), ...sides });
}

/** For `fromBytes`. */
export interface FromBytesOptions<Name extends DType | QuantizedDType = DType | QuantizedDType> {
  /** A dtype, or one of the schemes that a shape describes in full: `binary`, MX and ggml's. */
  dtype: Name;
  /** By default, a vector of all the bytes. One size may be -1. */
  shape?: readonly number[];
  /** For `binary`: `little` by default. */
  bitOrder?: BitOrder;
}

/**
 * A tensor over bits: little-endian, in row-major order, and exactly as many bytes as the shape takes. The memory is
 * shared, not copied, unless it is misaligned for the dtype. Without a shape the tensor is a vector of all of it. A
 * block format, such as `q4_k`, gives a `QuantizedTensor`.
 * @example
 * ```ts
 * fromBytes(Uint16Array.of(0x3c00, 0x4000), { dtype: 'float16' }).toArray(); // => [1, 2]
 * fromBytes(Uint8Array.of(0b101), { dtype: 'binary', shape: [3] }).to('int8').toArray(); // => [1, -1, 1]
 * ```
 */
export function fromBytes<Name extends DType | QuantizedDType>(
  bytes: ArrayBufferLike | ArrayBufferView,
  options: FromBytesOptions<Name>,
): Name extends 'binary' | `${'q' | 'iq'}${number}_${string}` | `mxfp${string}` ? QuantizedTensor : Tensor;
export function fromBytes(bytes: unknown, options: FromBytesOptions): Tensor | QuantizedTensor {
  const { dtype, shape = [-1], bitOrder } = readOptions('fromBytes', options, ['dtype', 'shape', 'bitOrder']);
  const scheme = findFormat(dtype) ? undefined : findScheme(dtype);
  if (scheme) return quantizedOverBytes(scheme, bytes, shape, bitOrder);
  if (bitOrder !== undefined) throw invalidArgument('fromBytes', 'bitOrder', 'absent unless dtype is binary', bitOrder);
  return overBytes('fromBytes', bytes, dtype, shape);
}
