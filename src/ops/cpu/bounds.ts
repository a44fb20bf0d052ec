/** Checks indices and positions before a kernel follows them. */
import { areClear, needValues } from '../../backends/launch.js';
import { product } from '../../core/numbers.js';
import { INT32, INT64 } from '../../formats/dtypes.js';
import type { Scalar } from '../../formats/reference.js';
import { inputTerm, mapTerm, type Term } from '../../kernels/fused/terms.js';
import { reshaped, type View } from '../../kernels/view.js';
import { scalarView, temporary } from '../buffers.js';
import { runFused, temporaryCopy } from '../execute.js';
import { outsideAxis, outsideRange } from '../indices.js';
import { elementAt } from '../totals.js';

/** Whether a term of 0s and 1s in int32 is 0 all over a shape. A plan assumes so, as `areClear` says. */
export function isNever(operation: string, shape: readonly number[], condition: Term): boolean {
  if (shape.includes(0)) return true;
  const view = temporary(operation, { format: INT32, shape: shape.map(() => 1) });
  const term: Term = { kind: 'reduce', name: 'max', format: INT32, args: [condition] };
  runFused(operation, { shape, axes: [...shape.keys()], outputs: [{ term, view }] });
  return areClear(view.storage);
}

/** The numbers in what `checkedPosition` or `checkedIndices` gave. */
export function positionsIn({ storage, shape }: View): BigInt64Array {
  needValues();
  return new BigInt64Array(storage.buffer, storage.byteOffset, product(shape));
}

/** A private copy in int64, all from 0 to `most`. The copy is what is checked, since the original may be shared. */
function checkedCopy(operation: string, values: View, most: number, refuse: (value: Scalar) => Error): View {
  const copy = temporaryCopy(operation, values, INT64);
  const args = [copy, scalarView(most, INT64)].map(inputTerm);
  const outside = mapTerm('outside', INT32, args, (b, [value, limit]) =>
    b.resize(b.select(b.or(b.lt(value, 0), b.lt(limit, value)), 1, 0), 'i32'),
  );
  if (isNever(operation, copy.shape, outside)) return copy;
  // The copy saturates, so the message quotes the original.
  const first = positionsIn(copy).findIndex((value) => value < 0 || value > most);
  throw refuse(elementAt(operation, values, first).value);
}

export function checkedPosition(operation: string, name: string, position: View, most: number): View {
  return checkedCopy(operation, position, most, (value) => outsideRange(operation, name, most, value));
}

/** The copy is flat. */
export function checkedIndices(operation: string, [table, indices]: readonly View[], axis: number): View {
  const size = table.shape[axis];
  // A plan assumes that the indices are good, which none can be.
  if (size === 0) needValues();
  const copy = checkedCopy(operation, indices, size - 1, (index) => outsideAxis(operation, index, axis, [0, size]));
  return reshaped(copy, [product(indices.shape)])!;
}
