/** Applies an optimiser's rule to one parameter and its slots, in place and in one pass. */
import { FLOAT32, INT64 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { runInPlace } from '../graph/in-place.js';
import { trace, type Graph } from '../graph/trace.js';
import type { View } from '../kernels/view.js';
import { viewOver } from '../ops/buffers.js';
import type { Spec } from '../ops/op.js';
import { Replay } from '../ops/replay.js';
import { as } from '../tensor/reductions.js';
import { valueOf, viewOf, wrap, type Tensor } from '../tensor/tensor.js';
import type { Rule } from './optimizers.js';

const OPERATION = 'step';

export interface UpdateInputs {
  readonly gradient: Tensor;
  /** Multiplies the gradient: it undoes the loss scale, and clips. */
  readonly factor: number;
  readonly scalars: readonly number[];
  /** For rounding to 16 bits, which is stochastic so that small changes add up. */
  readonly seed: () => number;
}

function scalarOver({ buffer, byteLength }: Float32Array | BigInt64Array, format: Format): View {
  return viewOver({ buffer, byteOffset: 0, byteLength }, { format, shape: [] });
}

/** `kept` is the parameter and then its slots. */
export function updater(optimizer: Rule, kept: readonly Tensor[]): (inputs: UpdateInputs) => void {
  const rounds = kept.some(({ dtype }) => dtype !== 'float32');
  const rule = (parameters: Spec[]): Spec[] => {
    const tensors = parameters.map(wrap);
    const [seed, gradient, factor, ...scalars] = tensors.slice(kept.length);
    const wide = tensors.slice(0, kept.length).map((value) => as(value, FLOAT32));
    return optimizer.update(wide, as(gradient, FLOAT32).mul(factor), scalars).map((value, at) => {
      const { dtype, size } = kept[at];
      const stored = dtype === 'float32' ? value : value.to(dtype, { rounding: 'stochastic', seed, offset: at * size });
      return valueOf(OPERATION, 'the update', stored);
    });
  };
  // The numbers of each step are written to the same memory, so that the pass can be replayed.
  const seeds = new BigInt64Array(1);
  const numbers: Float32Array[] = [];
  const replay = new Replay<void>();
  let graph: Graph | undefined;
  return ({ gradient, factor, scalars, seed }) => {
    if (rounds) seeds[0] = BigInt(seed());
    [factor, ...scalars].forEach((value, at) => ((numbers[at] ??= new Float32Array(1))[0] = value));
    const changing = viewOf(OPERATION, gradient);
    replay.run(OPERATION, [changing], () => {
      const inputs = [
        ...kept.map((value) => viewOf(OPERATION, value)),
        scalarOver(seeds, INT64),
        changing,
        ...numbers.map((number) => scalarOver(number, FLOAT32)),
      ];
      runInPlace(OPERATION, (graph ??= trace(inputs, rule)), inputs);
    });
  };
}
