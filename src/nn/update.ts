/** Applies an optimiser's rule to one parameter and its slots, in place and in one pass. */
import { FLOAT32 } from '../formats/dtypes.js';
import { zeros } from '../tensor/creation.js';
import { as } from '../tensor/reductions.js';
import { viewOf, type Tensor } from '../tensor/tensor.js';
import { compile } from '../tensor/transforms.js';
import type { Rule } from './optimizers.js';

export interface UpdateInputs {
  readonly gradient: Tensor;
  /** Multiplies the gradient: it undoes the loss scale, and clips. */
  readonly factor: number;
  readonly scalars: readonly number[];
  /** For rounding to 16 bits, which is stochastic so that small changes add up. */
  readonly seed: () => number;
}

const bufferOf = (x: Tensor): ArrayBufferLike => viewOf('step', x).storage.buffer;

/** `kept` is the parameter and then its slots. */
export function updater(optimizer: Rule, kept: readonly Tensor[]): (inputs: UpdateInputs) => void {
  const rounds = kept.some(({ dtype }) => dtype !== 'float32');
  // The numbers of each step are written to the same tensors, which the compiled function captures.
  const seed = zeros([], { dtype: 'int64' });
  const numbers: Tensor[] = [];
  const rule = (old: readonly Tensor[], gradient: Tensor): Tensor[] => {
    const [factor, ...scalars] = numbers;
    const wide = old.map((value) => as(value, FLOAT32));
    return optimizer.update(wide, as(gradient, FLOAT32).mul(factor), scalars).map((value, at) => {
      const { dtype, size } = old[at];
      return dtype === 'float32' ? value : value.to(dtype, { rounding: 'stochastic', seed, offset: at * size });
    });
  };
  const step = compile(rule, { donate: [0] });
  return ({ gradient, factor, scalars, seed: nextSeed }) => {
    if (rounds) seed.data[0] = BigInt(nextSeed());
    [factor, ...scalars].forEach((value, at) => ((numbers[at] ??= zeros([])).data[0] = value));
    const results = step(kept, gradient);
    // Users hold the kept tensors, so a result that did not land in its own is moved there.
    const moved = results.map((result, at) =>
      bufferOf(result) === bufferOf(kept[at]) ? undefined : result.to(result.dtype),
    );
    moved.forEach((result, at) => result && kept[at].fill(result));
  };
}
