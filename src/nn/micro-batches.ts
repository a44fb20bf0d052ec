/** Takes a batch in parts, so that only one part's activations are in memory, and averages their gradients. */
import { invalidArgument } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { times } from '../core/numbers.js';
import { invalidShape } from '../ops/shapes.js';
import { zeros } from '../tensor/creation.js';
import type { Tensor } from '../tensor/tensor.js';
import { compile } from '../tensor/transforms.js';
import { leavesOf } from '../tensor/trees.js';
import type { Gradients } from './backward.js';

/** Its gradients last until the next is worked out. */
export interface Outcome extends Gradients {
  readonly loss: Tensor;
  readonly newState: ReadonlyMap<string, Tensor>;
}

/** `part` is absent for a whole batch, and `carried` is the state that the earlier parts have set. */
export type Differentiate<Batch> = (batch: Batch, part: number | undefined, carried: Outcome['newState']) => Outcome;

/** A tensor with no axis goes whole to each part. */
function partsOf<Batch>(batch: Batch, count: number): Batch[] {
  const { leaves, mapLeaves } = leavesOf('step', batch);
  const shapes = leaves.map(({ shape }) => shape).filter(({ length }) => length > 0);
  if (shapes.some(([rows]) => rows !== shapes[0][0] || rows % count !== 0))
    throw invalidShape(
      'step',
      `for ${count} microBatches the batch's tensors need the same number of rows, a multiple of ${count}, not shapes ${show(shapes)}`,
    );
  const size = (shapes[0]?.[0] ?? 0) / count;
  return times(
    count,
    (part) => mapLeaves((leaf) => (leaf.shape.length > 0 ? leaf.slice(part * size, (part + 1) * size) : leaf)) as Batch,
  );
}

/** How many equal parts a batch has, or a function that gives its parts. */
export type MicroBatches<Batch> = number | ((batch: Batch) => readonly Batch[]);

export function inMicroBatches<Batch>(
  cut: MicroBatches<Batch>,
  differentiate: Differentiate<Batch>,
): (batch: Batch) => Outcome {
  const none = new Map<string, Tensor>();
  if (cut === 1) return (batch) => differentiate(batch, undefined, none);
  const share = zeros([]);
  const add = compile(
    (means: Tensor[], more: Tensor[]) => means.map((mean, at) => more[at].to('float32').mulAdd(share, mean)),
    {
      donate: [0],
    },
  );
  // In float32, whatever the parameters are kept in.
  let means: Tensor[] | undefined;
  return (batch) => {
    const parts = typeof cut === 'number' ? partsOf(batch, cut) : cut(batch);
    if (!Array.isArray(parts) || parts.length === 0)
      throw invalidArgument('step', 'what microBatches gives', 'an array of one batch or more', parts);
    if (parts.length === 1) return differentiate(parts[0], undefined, none);
    share.data[0] = 1 / parts.length;
    let carried: Outcome['newState'] = none;
    const taken: Outcome['rows'] = [];
    means?.forEach((mean) => mean.fill(0));
    parts.forEach((own, part) => {
      const { loss, gradients, rows, newState } = differentiate(own, part, carried);
      rows.forEach((some, at) =>
        (taken[at] ??= []).push(...some.map(({ indices, values }) => ({ indices, values: values.mul(share) }))),
      );
      const more = [loss, ...gradients];
      means = add(means ?? more.map(({ shape }) => zeros(shape)), more);
      // The new state may lie in the gradients' memory, which the next part takes.
      carried = new Map([
        ...carried,
        ...Array.from(newState, ([name, value]) => [name, value.to(value.dtype)] as const),
      ]);
    });
    return { loss: means![0], gradients: means!.slice(1), rows: taken, newState: carried };
  };
}
