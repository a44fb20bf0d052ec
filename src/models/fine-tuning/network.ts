/** A forward pass over frozen weights and an adapter's factors, for a `Trainer` to differentiate. */
import { currentRuntime } from '../../backends/runtime.js';
import { recompute } from '../../nn/recompute.js';
import type { Tensor } from '../../tensor/tensor.js';
import { withFactors, type Factors } from '../adapters/adapter.js';
import type { Hyperparameters } from '../architectures/architecture.js';
import { Modules, type Stages, type Weights } from '../architectures/layers.js';
import { ggufNameOf } from '../architectures/weight-list.js';
import type { LoadedWeights } from '../network.js';

export interface AdaptedNetwork {
  /** The weights that are in no layer. */
  readonly modules: Modules;
  /** The last layer's output. */
  run<Inputs extends Tensor[], Shared>(stages: Stages<Inputs, Shared>, inputs: Inputs): Tensor;
}

/** The layers' products are recomputed too where they would keep more values than this: 0.5 to 1 GB of them. */
const MOST_KEPT_VALUES = 1 << 28;

export function adaptedNetwork(
  model: Hyperparameters,
  { shared, layers, rounding: usual, eps }: LoadedWeights,
  factorsOf: (name: string) => Factors | undefined,
  recomputes?: boolean,
): AdaptedNetwork {
  const rounding = { ...usual, isMixed: usual.int8 && currentRuntime().backend.target.dots.includes('dotBf16') };
  const over = (weights: Weights): Modules => new Modules(weights, rounding, eps);
  return {
    modules: over(shared),
    run(stages, inputs) {
      const [first, place] = stages.begin(over(shared), ...inputs);
      const kept = (first.size / model.width) * model.layers * (5 * model.width + 2 * model.inner);
      const block = (x: Tensor, weights: Weights, layer: number): Tensor => {
        const own = withFactors(weights, model, (name) => factorsOf(ggufNameOf({ name, layer })));
        return stages.layer(over(own), x, place)[0];
      };
      return layers.reduce(recompute(block, { products: recomputes ?? kept > MOST_KEPT_VALUES }), first);
    },
  };
}
