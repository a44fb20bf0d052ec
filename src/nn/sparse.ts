/** Tables of which a step reads only some rows, and so works out and updates only those. */
import { product } from '../core/numbers.js';
import { tensor, zeros } from '../tensor/creation.js';
import { concat } from '../tensor/joining.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Group } from './group.js';
import type { Rule } from './optimizers.js';
import { updater, type UpdateInputs } from './update.js';

/** `[count]` int32 indices, which may repeat, and a float32 row of gradients for each. */
export interface TakenRows {
  readonly indices: Tensor;
  readonly values: Tensor;
}

export interface RowGradient {
  /** Distinct, and in order. */
  readonly rows: Int32Array;
  /** Padded with zeros to a power of two, so that what is compiled for it serves again. */
  readonly gradient: Tensor;
}

/** The ranks of a group agree on the rows that any of them took. */
function rowsIn(taken: readonly TakenRows[], count: number, group: Group | undefined): Int32Array {
  const own = new Set(taken.flatMap(({ indices }) => [...(indices.data as Int32Array)]));
  if (!group) return Int32Array.from(own).sort();
  const marks = new Float32Array(count);
  for (const row of own) marks[row] = 1;
  group.average([tensor(marks)]);
  return new Int32Array(count).map((_, row) => row).filter((row) => marks[row] > 0);
}

export function rowGradient(
  [count, ...rest]: readonly number[],
  taken: readonly TakenRows[],
  group?: Group,
): RowGradient {
  const rows = rowsIn(taken, count, group);
  const places = new Map(Array.from(rows, (row, place) => [row, place]));
  const none = zeros([2 ** Math.ceil(Math.log2(Math.max(rows.length, 1))), ...rest]);
  if (taken.length === 0) return { rows, gradient: none };
  const [indices, values] = [concat(taken.map((each) => each.indices)), concat(taken.map((each) => each.values))];
  return {
    rows,
    gradient: none.scatterAdd(tensor((indices.data as Int32Array).map((row) => places.get(row)!)), values),
  };
}

/** As `updater`, on copies of the rows, which then go back to their places. */
export function rowUpdater(optimizer: Rule, kept: readonly Tensor[]): (inputs: UpdateInputs, rows: Int32Array) => void {
  const bySize = new Map<number, { copies: Tensor[]; update: ReturnType<typeof updater> }>();
  return (inputs, rows) => {
    if (rows.length === 0) return;
    const { shape } = inputs.gradient;
    if (!bySize.has(shape[0])) {
      const copies = kept.map(({ dtype }) => zeros(shape, { dtype }));
      bySize.set(shape[0], { copies, update: updater(optimizer, copies) });
    }
    const { copies, update } = bySize.get(shape[0])!;
    const padded = new Int32Array(shape[0]);
    padded.set(rows);
    kept.forEach((whole, at) => whole.take(tensor(padded), { out: copies[at] }));
    update(inputs);
    const width = product(shape.slice(1));
    kept.forEach((whole, at) => {
      const [to, from] = [whole.data, copies[at].data] as Float32Array[];
      rows.forEach((row, place) => to.set(from.subarray(place * width, (place + 1) * width), row * width));
    });
  };
}
