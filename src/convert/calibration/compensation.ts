/** Quantises a matrix so that each column makes up for the errors of those before it (GPTQ). */
import { launch } from '../../backends/launch.js';
import { roundUp } from '../../core/numbers.js';
import { paced } from '../../core/pacing.js';
import { FEEDBACK_ROWS, feedbackJob, type Feedback } from '../../kernels/quantize/feedback.js';
import type { SchemeTarget } from '../../reports/planning/target.js';
import { arange, zeros } from '../../tensor/creation.js';
import { concat } from '../../tensor/joining.js';
import { quantizeRows } from '../../tensor/quantize.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import { viewOf, type Tensor } from '../../tensor/tensor.js';
import { candidatesOf, groupOf } from './candidates.js';
import type { Factored, Hessian } from './hessian.js';

/** Rows are independent, so they are taken in slabs whose errors stay in cache. */
const SLAB_ELEMENTS = 1 << 20;

export function quantizeWith(
  weight: Tensor,
  { name, scheme, options }: SchemeTarget,
  importance?: Tensor,
): QuantizedTensor {
  const takesImportance =
    scheme.family !== 'binary' && scheme.family !== 'rotated' && typeof options.scale !== 'number';
  return quantizeRows('convert', weight, name, takesImportance ? { ...options, importance } : options, 0);
}

async function roundSlab(
  weight: Tensor,
  start: QuantizedTensor,
  { scheme }: SchemeTarget,
  group: number,
  { order, places, cholesky: { upper } }: Factored,
  signal?: AbortSignal,
): Promise<QuantizedTensor> {
  const [rows, columns] = weight.shape;
  const { steps, mins, pack } = await paced(signal, () => candidatesOf(start, group));
  const errors = weight.transpose().take(order);
  const [levels, terms] = [zeros([columns, rows]), zeros([group, rows])];
  const chosen = zeros([columns / group, 1, rows], { dtype: 'int32' });
  for (let end = columns; end > 0; end -= group) {
    await paced(signal, () => {
      const [first, own] = [end - group, Math.floor((order.data as Int32Array)[end - 1] / group)];
      const factor = upper.slice(first, end).slice(first, undefined, { axis: 1 });
      factor.matmul(errors.slice(first), { out: terms });
      const [ownSteps, ownMins, ownChoice] = [steps, mins, chosen].map((all) =>
        all.slice(own, own + 1).reshape(all.shape.slice(1)),
      );
      const tensors = {
        factor,
        terms,
        steps: ownSteps,
        mins: ownMins,
        chosen: ownChoice,
        errors: errors.slice(first, end),
        levels: levels.slice(first, end),
      };
      const views = Object.fromEntries(Object.entries(tensors).map(([name, each]) => [name, viewOf('convert', each)]));
      launch('convert', feedbackJob(scheme.name, scheme.layout.code(0), views as unknown as Feedback));
    });
  }
  return paced(signal, () => pack(levels.take(places).transpose().contiguous(), chosen));
}

/** `weight` is float32. A target whose rounding cannot be compensated is given the importance alone. */
export async function quantizeCompensated(
  weight: Tensor,
  target: SchemeTarget,
  hessian: Hessian,
  signal?: AbortSignal,
): Promise<QuantizedTensor> {
  const [rows, columns] = weight.shape;
  const group = groupOf(target, columns)!;
  const factored = await hessian.factored(group);
  const start = await paced(signal, () => quantizeWith(weight, target, factored.pivots));
  const [step, slabs] = [roundUp(SLAB_ELEMENTS / columns, FEEDBACK_ROWS), [] as QuantizedTensor[]];
  for (let first = 0; first < rows; first += step) {
    const count = Math.min(step, rows - first);
    // The last row is repeated, to fill a vector.
    const indices = arange(roundUp(count, FEEDBACK_ROWS), { dtype: 'int32' })
      .add(first)
      .minimum(rows - 1);
    slabs.push(
      (await roundSlab(weight.take(indices), start.take(indices), target, group, factored, signal)).slice(0, count),
    );
  }
  return concat(slabs);
}
