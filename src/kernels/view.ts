import { product, times } from '../core/numbers.js';
import { byteLengthOf, type Format } from '../formats/format.js';
import type { Region, Storage } from './job.js';

/** Elements in memory. The offset and strides count elements from the start of the storage. */
export interface View {
  readonly format: Format;
  readonly shape: readonly number[];
  readonly strides: readonly number[];
  readonly offset: number;
  readonly storage: Storage;
  /** Set on a uint32 view with no memory, each of whose elements is the low or high word of its own position. */
  readonly counts?: 'low' | 'high';
}

export function rowMajorStrides(shape: readonly number[]): number[] {
  const strides = shape.map(() => 1);
  for (let axis = shape.length - 1; axis > 0; axis--) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/** Whether the elements lie side by side in row-major order, from a byte boundary. */
export function isContiguous({ format, shape, strides, offset }: View): boolean {
  if (product(shape) === 0) return true;
  const dense = rowMajorStrides(shape);
  return (
    ((offset % 8) * format.storageBits) % 8 === 0 &&
    shape.every((size, axis) => size === 1 || strides[axis] === dense[axis])
  );
}

/** The bytes of a contiguous view. */
export function spanOfContiguous({ format, shape, offset, storage }: View): Storage {
  const byteLength = byteLengthOf(format, product(shape));
  return {
    buffer: storage.buffer,
    byteOffset: byteLength === 0 ? 0 : storage.byteOffset + byteLengthOf(format, offset),
    byteLength,
    lease: storage.lease,
  };
}

/** A view's stride along an axis of a shape that it broadcasts to. */
export function strideAlong({ shape, strides }: View, axis: number, rank: number): number {
  const own = axis - rank + shape.length;
  return own < 0 || shape[own] === 1 ? 0 : strides[own];
}

export function broadcastStrides(view: View, rank: number): number[] {
  return times(rank, (axis) => strideAlong(view, axis, rank));
}

export function expanded(view: View, shape: readonly number[]): View {
  return { ...view, shape, strides: broadcastStrides(view, shape.length) };
}

export function permuted(view: View, axes: readonly number[]): View {
  return { ...view, shape: axes.map((axis) => view.shape[axis]), strides: axes.map((axis) => view.strides[axis]) };
}

/** The same elements in the same order under another shape, if strides can express that. */
export function reshaped(input: View, shape: readonly number[]): View | undefined {
  const strides = rowMajorStrides(shape);
  if (product(shape) === 0) return { ...input, shape, strides };
  // From the back, `run` counts the elements that are `stride` apart and that no new axis has taken yet.
  let [from, run, stride] = [input.shape.length - 1, 1, 1];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    for (; run % shape[axis] !== 0; from--) {
      if (input.shape[from] === 1) continue;
      if (run === 1) stride = input.strides[from];
      else if (input.strides[from] !== stride * run) return undefined;
      run *= input.shape[from];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return { ...input, shape, strides };
}

export interface Slice {
  readonly axis: number;
  readonly start: number;
  readonly count: number;
  readonly step: number;
}

export function sliced(input: View, { axis, start, count, step }: Slice): View {
  const stride = input.strides[axis];
  return {
    ...input,
    shape: input.shape.with(axis, count),
    strides: input.strides.with(axis, count > 1 ? stride * step : stride),
    offset: input.offset + (count > 0 ? start * stride : 0),
  };
}

export function regionOf(
  { storage, format, offset, counts }: View,
  strides: readonly number[],
  use: Region['use'],
): Region {
  return { storage: counts ? undefined : storage, bits: format.storageBits, offset, strides, use };
}
