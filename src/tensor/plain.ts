import { DemitensorError } from '../core/errors.js';
import type { DType } from '../formats/dtypes.js';
import type { BitOrder } from '../formats/layouts.js';
import type { QuantizedDType } from '../formats/schemes.js';
import { viewOf } from './handles.js';
import { overBytes } from './over-bytes.js';
import { partsIn, sidesOf } from './parts.js';
import type { QuantizedTensor } from './quantized.js';
import type { Tensor } from './tensor.js';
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
  readonly projections?: PlainTensor;
  readonly residualNorms?: PlainTensor;
  readonly centre?: PlainTensor;
  readonly signs?: PlainTensor;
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
