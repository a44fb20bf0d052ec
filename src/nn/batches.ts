import { checkInteger, readOptions } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { invalidShape } from '../ops/shapes.js';
import { tensor } from '../tensor/creation.js';
import { rand } from '../tensor/random.js';
import { leavesOf } from '../tensor/trees.js';
import { readPlace, type Group } from './group.js';
import { seedFrom } from './seeds.js';

/** The options of `batches`. */
export interface BatchOptions {
  /** The rows that each process takes at a step. */
  size: number;
  /** Shuffles the rows anew for each epoch. Without a seed they keep their order. */
  seed?: number;
  /** Its ranks take neighbouring parts of one batch that is as large as all of theirs. */
  group?: Pick<Group, 'rank' | 'size'>;
}

/** Fisher and Yates's shuffle. Each draw has 48 bits, so that it is even for any number of rows. */
function shuffled(rows: number, seed: number): Int32Array {
  const draws = rand([rows, 2], { seed }).data as Float32Array;
  const order = new Int32Array(rows);
  for (let row = 0; row < rows; row++) {
    const place = Math.floor((draws[2 * row] + draws[2 * row + 1] / 2 ** 24) * (row + 1));
    order[row] = order[place];
    order[place] = row;
  }
  return order;
}

/**
 * A function from a step to its batch, for a tensor or a tree of tensors with as many rows each. It depends only on the
 * step, so a restored run goes on where it stopped. Batches are always whole: one may end an epoch and start the next.
 * @example
 * ```ts
 * const batchAt = batches({ labels: tensor([10, 11, 12, 13, 14]) }, { size: 2 });
 * batchAt(2).labels.toArray(); // => [14, 10]
 * ```
 */
export function batches<Data>(data: Data, options: BatchOptions): (step: number) => Data {
  const operation = 'batches';
  const { seed, ...asked } = readOptions(operation, options, ['size', 'seed', 'group']);
  const size = checkInteger(operation, 'size', asked.size, 1, 2 ** 31);
  const group = readPlace(operation, asked.group);
  if (seed !== undefined) checkInteger(operation, 'seed', seed, 0);
  const { leaves, mapLeaves, opaque } = leavesOf(operation, data);
  const rows = leaves[0]?.shape[0];
  if (opaque || !(rows > 0 && rows < 2 ** 31) || leaves.some(({ shape }) => shape[0] !== rows)) {
    const given = opaque ? show(opaque) : `shapes ${show(leaves.map(({ shape }) => shape))}`;
    throw invalidShape(
      operation,
      `the data must be tensors with the same number of rows, from 1 to 2^31 - 1, not ${given}`,
    );
  }
  let known: { epoch: number; order: Int32Array } | undefined;
  const rowAt = (position: number): number => {
    if (seed === undefined) return position % rows;
    const epoch = Math.floor(position / rows);
    if (known?.epoch !== epoch) known = { epoch, order: shuffled(rows, seedFrom(seed, 'epoch', epoch)) };
    return known.order[position % rows];
  };
  return (step) => {
    const first = (checkInteger(operation, 'the step', step, 0) * group.size + group.rank) * size;
    const indices = tensor(new Int32Array(size).map((_, at) => rowAt(first + at)));
    return mapLeaves((leaf) => leaf.take(indices)) as Data;
  };
}
