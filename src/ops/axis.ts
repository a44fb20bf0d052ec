/** Presents any tensor to kernels that work along one axis as `[outer, that axis, inner]`. */
import { product } from '../core/numbers.js';
import { isPacked, unpacked, type Format } from '../formats/format.js';
import { termAs } from '../kernels/fused/conversion.js';
import { inputTerm } from '../kernels/fused/terms.js';
import { reshaped, type View } from '../kernels/view.js';
import { temporary } from './buffers.js';
import { write } from './execute.js';

export function aroundAxis(shape: readonly number[], axis: number): [outer: number, size: number, inner: number] {
  return [product(shape.slice(0, axis)), shape[axis], product(shape.slice(axis + 1))];
}

/** The view under that shape, if it then has whole bytes and a consecutive last axis. */
export function inPlace(view: View, shape: readonly number[]): View | undefined {
  const result = isPacked(view.format) ? undefined : reshaped(view, shape);
  return result && (shape.at(-1) === 1 || result.strides.at(-1) === 1) ? result : undefined;
}

/** The same, or else a temporary copy that has. */
export function readableAs(
  operation: string,
  view: View,
  shape: readonly number[],
  format: Format = view.format,
): View {
  const direct = format === view.format ? inPlace(view, shape) : undefined;
  if (direct) return direct;
  const copy = temporary(operation, { format: unpacked(format), shape: view.shape });
  return reshaped(write(operation, copy, termAs(inputTerm(view), format)), shape)!;
}
