/** Checks indices and positions before a kernel follows them. */
import { areClear, needValues } from '../../backends/launch.js';
import { product } from '../../core/numbers.js';
import { INT32, INT64 } from '../../formats/dtypes.js';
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

/** Whether every element of an int64 view is from 0 to `most`. */
function areWithin(operation: string, values: View, most: number): boolean {
  const args = [values, scalarView(most, INT64)].map(inputTerm);
  const outside = mapTerm('outside', INT32, args, (b, [value, limit]) =>
    b.resize(b.select(b.or(b.lt(value, 0), b.lt(limit, value)), 1, 0), 'i32'),
  );
  return isNever(operation, values.shape, outside);
}

/** The numbers in what `checkedPosition` or `checkedIndices` gave. */
export function positionsIn({ storage, shape }: View): number[] {
  needValues();
  return Array.from(new BigInt64Array(storage.buffer, storage.byteOffset, product(shape)), Number);
}

/** The position in an int64 of its own, once it is known to be from 0 to `most`. The original may be shared. */
export function checkedPosition(operation: string, name: string, position: View, most: number): View {
  const copy = temporaryCopy(operation, position, INT64);
  if (areWithin(operation, copy, most)) return copy;
  const first = positionsIn(copy).findIndex((value) => value < 0 || value > most);
  throw outsideRange(operation, name, most, elementAt(operation, position, first).value);
}

/** A flat, private copy. The copy is what is checked, since the original may be shared. */
export function checkedIndices(operation: string, [table, indices]: readonly View[], axis: number): View {
  const size = table.shape[axis];
  // A plan assumes that the indices are good, which none can be.
  if (size === 0) needValues();
  const flat = reshaped(temporaryCopy(operation, indices, INT64), [product(indices.shape)])!;
  if (!areWithin(operation, flat, size - 1)) {
    // The copy saturates, so the message quotes the original.
    const first = positionsIn(flat).findIndex((index) => index < 0 || index >= size);
    throw outsideAxis(operation, elementAt(operation, indices, first).value, axis, [0, size]);
  }
  return flat;
}
