/** Applies an optimiser's rule to one parameter and its slots, in place and in one pass. */
import { temporaryStorage, withTemporaries } from '../backends/memory.js';
import { FLOAT32, INT64 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { runInPlace } from '../graph/in-place.js';
import { trace } from '../graph/trace.js';
import type { View } from '../kernels/view.js';
import { viewOver } from '../ops/buffers.js';
import type { Spec } from '../ops/op.js';
import { Plan, RecentPlans } from '../ops/plan.js';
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
  // The numbers of each step are written to the same memory, which the plan captures.
  const seeds = new BigInt64Array(1);
  const numbers: Float32Array[] = [];
  const plans = new RecentPlans<{ plan: Plan }>();
  function lower(gradient: View): { plan: Plan } {
    const plan = new Plan(OPERATION, [gradient]);
    const inputs = [
      ...kept.map((value) => viewOf(OPERATION, value)),
      scalarOver(seeds, INT64),
      plan.operands[0],
      ...numbers.map((number) => scalarOver(number, FLOAT32)),
    ];
    const graph = trace(inputs, rule);
    plan.addStage(inputs, (views) => runInPlace(OPERATION, graph, views));
    return { plan };
  }
  return ({ gradient, factor, scalars, seed }) => {
    if (rounds) seeds[0] = BigInt(seed());
    [factor, ...scalars].forEach((value, at) => ((numbers[at] ??= new Float32Array(1))[0] = value));
    const changing = viewOf(OPERATION, gradient);
    const { plan } = plans.find([changing]) ?? plans.add(lower(changing));
    withTemporaries(() => plan.run([changing], temporaryStorage(OPERATION, plan.workspaceBytes)));
  };
}
