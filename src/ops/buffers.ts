/** Views over new memory, and over none. */
import { allocateStorage, temporaryStorage } from '../backends/memory.js';
import type { ByteSpan } from '../core/buffers.js';
import { product } from '../core/numbers.js';
import { FLOAT32, FLOAT64, UINT32 } from '../formats/dtypes.js';
import { byteLengthOf, type Format } from '../formats/format.js';
import { encode, round, type Scalar } from '../formats/reference.js';
import { defaultRule } from '../formats/rounding.js';
import { rowMajorStrides, type View } from '../kernels/view.js';
import type { Spec } from './shapes.js';
import { checkSize } from './shapes.js';

export function viewOver(storage: ByteSpan, { format, shape }: Spec): View {
  return { format, shape, strides: rowMajorStrides(shape), offset: 0, storage };
}

export function bytesOf(operation: string, { format, shape }: Spec): number {
  checkSize(operation, shape);
  return byteLengthOf(format, product(shape));
}

/** A contiguous view whose elements are yet to be written. */
export function allocate(operation: string, spec: Spec, exact = false): View {
  return viewOver(allocateStorage(operation, bytesOf(operation, spec), exact), spec);
}

/** The same, for use within one operation. Padding bits are not zeroed. */
export function temporary(operation: string, spec: Spec): View {
  return viewOver(temporaryStorage(operation, bytesOf(operation, spec)), spec);
}

/** A JavaScript value, converted by the default rule. */
export function scalarView(value: Scalar, format: Format): View {
  const data = new DataView(new ArrayBuffer(8));
  if (typeof value === 'number' && format === FLOAT32) data.setFloat32(0, value, true);
  else if (typeof value === 'number' && format === FLOAT64) data.setFloat64(0, value, true);
  else data.setBigUint64(0, BigInt(encode(round(value, format, defaultRule(format)).value, format)), true);
  return viewOver({ buffer: data.buffer, byteOffset: 0, byteLength: byteLengthOf(format, 1) }, { format, shape: [] });
}

export const NO_STORAGE: ByteSpan = { buffer: new ArrayBuffer(0), byteOffset: 0, byteLength: 0 };

/** The low and high words of each element's position: `offset` plus its index times the strides. */
export function positionViews(
  shape: readonly number[],
  offset = 0,
  strides: readonly number[] = rowMajorStrides(shape),
): View[] {
  return (['low', 'high'] as const).map((counts) => ({
    format: UINT32,
    shape,
    strides,
    offset,
    storage: NO_STORAGE,
    counts,
  }));
}
