import type { DType } from '../formats/dtypes.js';
import type { BitOrder } from '../formats/layouts.js';
import type { QuantizedDType } from '../formats/schemes.js';
import { SIDES } from '../kernels/quantized/reader.js';
import { readShape } from '../ops/shapes.js';
import { invalidArgument } from '../support/arguments.js';
import { DemitensorError, show } from '../support/errors.js';
import { assemble } from './assembling.js';
import { overBytes } from './creation.js';
import { partsIn, sidesOf, type QuantizedTensor } from './quantized.js';
import { viewOf, type Tensor } from './tensor.js';
import type { TypedArray } from './typed-arrays.js';

/** A tensor as a plain object, which survives `postMessage` and IndexedDB. */
export interface PlainTensor {
  /** Of this layout. */
  readonly version: 1;
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** As `Tensor.data` gives it. */
  readonly data: TypedArray;
}

/** A quantised tensor as a plain object. Its members are as in `fromCodes`. */
export interface PlainQuantizedTensor {
  /** Of this layout. */
  readonly version: 1;
  readonly dtype: QuantizedDType;
  readonly shape: readonly number[];
  /** Each row's bytes, as uint8. */
  readonly codes: PlainTensor;
  readonly scales?: PlainTensor;
  readonly zeroPoints?: PlainTensor;
  readonly outerScales?: PlainTensor;
  readonly blockSize?: number;
  readonly bitOrder?: BitOrder;
}

export function quantizedAsPlain(x: QuantizedTensor): PlainQuantizedTensor {
  const parts = partsIn(x)!;
  const { blockSize, bitOrder } = parts;
  return {
    version: 1,
    dtype: x.dtype,
    shape: [...x.shape],
    codes: asPlain(parts.bytes),
    ...Object.fromEntries(sidesOf(parts).map((side) => [side, asPlain(parts[side]!)])),
    ...(blockSize && { blockSize }),
    ...(bitOrder && { bitOrder }),
  };
}

function sharedBuffer(byteLength: number): SharedArrayBuffer {
  if (typeof SharedArrayBuffer === 'undefined')
    throw new DemitensorError('UNSUPPORTED_OPERATION', 'toShared: only a cross-origin isolated page has shared memory');
  try {
    return new SharedArrayBuffer(byteLength);
  } catch (cause) {
    throw new DemitensorError('TOO_LARGE', `toShared: there is no room for ${byteLength} bytes`, { cause });
  }
}

export function toShared(x: Tensor): Tensor {
  viewOf('toShared', x);
  return overBytes('toShared', sharedBuffer(x.byteLength), x.dtype, x.shape).fill(x);
}

export function asPlain(x: Tensor): PlainTensor {
  // It is read first so that an error names this operation.
  viewOf('asPlain', x);
  return { version: 1, dtype: x.dtype, shape: [...x.shape], data: x.contiguous().data };
}

function checkVersion(plain: { version: 1 }): void {
  if (plain?.version > 1)
    throw new DemitensorError(
      'UNSUPPORTED_FORMAT',
      `fromPlain: the object is of version ${show(plain.version)}, and this demitensor reads version 1`,
    );
  if (plain?.version !== 1)
    throw invalidArgument('fromPlain', 'the version', '1, as asPlain() gives it', plain?.version);
}

function tensorFrom(plain: PlainTensor): Tensor {
  checkVersion(plain);
  return overBytes('fromPlain', plain.data, plain.dtype, readShape('fromPlain', plain.shape));
}

/**
 * The tensor that `asPlain` described, over the same memory.
 * @example
 * ```ts
 * const message = structuredClone(tensor([1, 2]).asPlain()); // as postMessage does
 * fromPlain(message).toArray(); // => [1, 2]
 * ```
 */
export function fromPlain(plain: PlainTensor): Tensor;
/** The same for a quantised tensor. */
export function fromPlain(plain: PlainQuantizedTensor): QuantizedTensor;
/** The same for either kind. */
export function fromPlain(plain: PlainTensor | PlainQuantizedTensor): Tensor | QuantizedTensor;
export function fromPlain(plain: PlainTensor | PlainQuantizedTensor): Tensor | QuantizedTensor {
  checkVersion(plain);
  if (!('codes' in plain)) return tensorFrom(plain);
  const { dtype, shape, codes, blockSize, bitOrder } = plain;
  const sides = Object.fromEntries(SIDES.map((side) => [side, plain[side] && tensorFrom(plain[side])]));
  return assemble('fromPlain', tensorFrom(codes), {
    dtype,
    shape: readShape('fromPlain', shape),
    blockSize,
    bitOrder,
    ...sides,
  });
}
