/** Hands elements to JavaScript. */
import { DemitensorError, show } from '../core/errors.js';
import { product, times } from '../core/numbers.js';
import { FLOAT64, UINT8 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import type { View } from '../kernels/view.js';
import { allocate, viewOver } from '../ops/buffers.js';
import { copyInto } from '../ops/execute.js';
import { typedArrayOver, type TypedArray } from './typed-arrays.js';

/** One element: a bigint for 64-bit integers, a boolean for `bool`, and a number for the rest. */
export type TensorElement = number | bigint | boolean;
/** What `toArray` gives: an array for each axis. */
export type NestedArray = TensorElement | NestedArray[];

/** Past this, plain arrays could exhaust the heap, which ends the process. */
const MOST_ARRAY_SLOTS = 1 << 26;
const SLOTS_PER_OBJECT = 8;

function exactCopy(operation: string, view: View, format: Format): View {
  return copyInto(operation, allocate(operation, { format, shape: view.shape }, true), view);
}

/** A new array, with a buffer of its own size. */
export function readAs(operation: string, view: View, format: Format): TypedArray {
  return typedArrayOver(operation, exactCopy(operation, view, format));
}

export function readBytes(operation: string, view: View): TypedArray {
  const { storage } = exactCopy(operation, view, view.format);
  return typedArrayOver(operation, viewOver(storage, { format: UINT8, shape: [storage.byteLength] }));
}

export function readNested(operation: string, view: View): NestedArray {
  const { format, shape } = view;
  const bigints = format.kind === 'integer' && format.bits === 64;
  const arrays = shape.reduce((total, _, axis) => total + product(shape.slice(0, axis)), 0);
  if (SLOTS_PER_OBJECT * arrays + product(shape) * (bigints ? SLOTS_PER_OBJECT : 1) > MOST_ARRAY_SLOTS) {
    throw new DemitensorError(
      'TOO_LARGE',
      `${operation}: shape ${show(shape)} is too large for plain arrays; use toFloat64Array, data or a slice`,
    );
  }
  const values = readAs(operation, view, bigints ? format : FLOAT64);
  let next = 0;
  const element = (): TensorElement => (format.kind === 'bool' ? values[next++] !== 0 : values[next++]);
  const build = (axis: number): NestedArray =>
    axis === shape.length ? element() : times(shape[axis], () => build(axis + 1));
  return build(0);
}
