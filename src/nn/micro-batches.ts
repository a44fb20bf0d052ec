/** Takes a batch in parts, so that only one part's activations are in memory, and averages their gradients. */
import { show } from '../core/errors.js';
import { times } from '../core/numbers.js';
import { invalidShape } from '../ops/shapes.js';
import { zeros } from '../tensor/creation.js';
import type { Tensor } from '../tensor/tensor.js';
import { compile } from '../tensor/transforms.js';
import { leavesOf } from '../tensor/trees.js';

/** Its gradients last until the next is worked out. */
export interface Outcome {
  readonly loss: Tensor;
  readonly gradients: Tensor[];
  readonly newState: ReadonlyMap<string, Tensor>;
}

/** `carried` is the state that the earlier parts have set. */
export type Differentiate<Batch> = (batch: Batch, part: number, carried: Outcome['newState']) => Outcome;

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

export function inMicroBatches<Batch>(count: number, differentiate: Differentiate<Batch>): (batch: Batch) => Outcome {
  const none = new Map<string, Tensor>();
  if (count === 1) return (batch) => differentiate(batch, 0, none);
  const add = compile(
    (means: Tensor[], more: Tensor[]) => means.map((mean, at) => more[at].to('float32').mulAdd(1 / count, mean)),
    {
      donate: [0],
    },
  );
  // In float32, whatever the parameters are kept in.
  let means: Tensor[] | undefined;
  return (batch) => {
    let carried: Outcome['newState'] = none;
    means?.forEach((mean) => mean.fill(0));
    partsOf(batch, count).forEach((own, part) => {
      const { loss, gradients, newState } = differentiate(own, part, carried);
      const more = [loss, ...gradients];
      means = add(means ?? more.map(({ shape }) => zeros(shape)), more);
      // The new state may lie in the gradients' memory, which the next part takes.
      carried = new Map([
        ...carried,
        ...Array.from(newState, ([name, value]) => [name, value.to(value.dtype)] as const),
      ]);
    });
    return { loss: means![0], gradients: means!.slice(1), newState: carried };
  };
}
