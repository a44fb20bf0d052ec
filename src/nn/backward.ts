/** The gradients of one batch's loss, as a `Trainer` traces them. */
import { DemitensorError } from '../core/errors.js';
import { UINT8 } from '../formats/dtypes.js';
import { quote } from '../io/messages.js';
import { apply } from '../ops/apply.js';
import type { KernelOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { differentiate } from '../runtime/gradients.js';
import { valueIn, wrap, type Tensor } from '../tensor/tensor.js';
import type { TakenRows } from './sparse.js';

export interface Gradients {
  /** Of the parameters that are not sparse, in their order. */
  readonly gradients: Tensor[];
  /** Of those that are. */
  readonly rows: TakenRows[][];
  /** They hold nothing, but only what leads to a result is run. */
  readonly reports?: Tensor[];
}

/** Stops a compiled pass, to show JavaScript a value. */
const report: KernelOp<(value: Tensor) => void> = {
  kind: 'kernel',
  name: 'step',
  infer: () => ({ format: UINT8, shape: [] }),
  run: ([value], _, tell) => tell(wrap(value)),
};

function takenRows(name: string, shape: readonly number[], taken?: { indices: Spec; gradient: Spec }): TakenRows {
  if (!taken)
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `Trainer: ${quote(name)} is sparse, but the loss does more with it than take its rows; leave it out of sparse`,
    );
  const indices = wrap(taken.indices);
  return {
    indices: indices.reshape([indices.size]).to('int32'),
    values: wrap(taken.gradient).reshape(shape.with(0, indices.size)).to('float32'),
  };
}

/** `onGradient` is called whenever the trace is run, with each gradient as soon as it is there, and its place among them. */
export function gradientsOf(
  dense: ReadonlyMap<string, Tensor>,
  sparse: ReadonlyMap<string, Tensor>,
  lossOf: (params: ReadonlyMap<string, Tensor>) => Tensor,
  onGradient?: (at: number, gradient: Tensor) => void,
): Gradients {
  const all = [...dense, ...sparse];
  const [rows, reports] = [Array.from(sparse, (): TakenRows[] => []), [] as Tensor[]];
  const found = differentiate(
    all.map(([, value]) => valueIn(value)!),
    (leaves) => valueIn(lossOf(new Map(all.map(([name], at) => [name, wrap(leaves[at])]))))!,
    {
      onGradient:
        onGradient && ((at, value) => reports.push(wrap(apply(report, [value], (own) => onGradient(at, own))))),
      byRows: new Map(
        Array.from(sparse, ([name, { shape }], at) => [
          dense.size + at,
          (taken) => rows[at].push(takenRows(name, shape, taken)),
        ]),
      ),
    },
  );
  return { gradients: found.slice(0, dense.size).map((each) => wrap(each!)), rows, reports };
}
