/** Every gradient rule against central differences in float64. */
import { describe, it } from 'node:test';
import { compile, tensor, valueAndGrad, type Tensor } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { seeded } from '../support/random.js';
import { CASES, inputsOf, type Case } from './cases.js';
import { assertCloseAtUnitScale, uniform } from './support.js';

type Loss = (inputs: Tensor[]) => Tensor;
const STEP = 1e-6;

/** A weighted sum, so that each element of the result has a gradient of its own. */
const weighted = (value: Tensor, seed: number) => value.mul(uniform(seeded(seed), value.shape)).sum();

const squared = (value: Tensor) => value.mul(value);

function differences(loss: Loss, inputs: Tensor[]) {
  return inputs.map((input, which) => {
    const values = input.toFloat64Array();
    const moved = (at: number, by: number) =>
      loss(inputs.with(which, tensor(values.with(at, values[at] + by), { shape: input.shape }))).item() as number;
    const slopes = values.map((_, at) => (moved(at, STEP) - moved(at, -STEP)) / (2 * STEP));
    return tensor(slopes, { shape: input.shape });
  });
}

const lossOf =
  ({ run }: Case): Loss =>
  (inputs) =>
    weighted(run(...inputs), 2);

const expectations = new Map<Case, Tensor[]>();

onEachBackend('gradients', () => {
  for (const each of CASES) {
    it(each.name, () => {
      const [loss, inputs] = [lossOf(each), inputsOf(each)];
      if (!expectations.has(each)) expectations.set(each, differences(loss, inputs));
      const columnMajor = inputs.map((input) => input.transpose().contiguous().transpose());
      const ways = { eager: valueAndGrad(loss)(inputs), compiled: compile(valueAndGrad(loss))(columnMajor) };
      for (const [way, [, gradients]] of Object.entries(ways))
        gradients.forEach((gradient, at) =>
          assertCloseAtUnitScale(gradient, expectations.get(each)![at], 1e-7, `${way}, input ${at}`),
        );
    });
  }
});

describe('second derivatives', () => {
  for (const each of CASES) {
    it(each.name, () => {
      // The square makes the gradient that reaches the rule depend on the inputs, even for a linear operation.
      const first = valueAndGrad((inputs: Tensor[]) => weighted(squared(each.run(...inputs)), 2));
      const slope: Loss = (inputs) =>
        first(inputs)[1]
          .map((gradient, at) => weighted(gradient, 3 + at))
          .reduce((sum, term) => sum.add(term));
      const inputs = inputsOf(each);
      const expected = differences(compile(slope), inputs);
      valueAndGrad(slope)(inputs)[1].forEach((gradient, at) =>
        assertCloseAtUnitScale(gradient, expected[at], 1e-6, `input ${at}`),
      );
    });
  }
});
