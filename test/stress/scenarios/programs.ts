/** Random programs of floats: compiled against eager, and each backend against the first. */
import { compile, valueAndGrad, type Tensor } from '../../../src/index.js';
import { randomProgram } from '../../graph/programs.js';
import { assertCloseAtUnitScale } from '../../graph/support.js';
import { uniform } from '../../quantized/support/numbers.js';
import { named } from '../../support/codes.js';
import { codeOf } from '../../support/products.js';
import type { Random } from '../../support/random.js';
import { randomView } from '../../support/views.js';
import { someShape, sometimes } from '../draws.js';
import { assertSameOutcome } from '../outcomes.js';
import { onEverySetup } from '../setups.js';

/** Sums may be reordered, and transcendentals differ in their last bits. */
const TOLERANCES = { float64: 1e-9, float32: 1e-3 };

function withGradients(program: (...inputs: Tensor[]) => Tensor[]) {
  const loss = (inputs: Tensor[]) =>
    program(...inputs)
      .map((value) => value.mul(value).sum())
      .reduce((sum, term) => sum.add(term));
  return (...inputs: Tensor[]) => valueAndGrad(loss)(inputs).flat();
}

export function floatPrograms(random: Random) {
  const dtype = random.pick(['float32', 'float64'] as const);
  const [format, shape] = [named(dtype), someShape(random, 20_000)];
  const fill = (count: number) => Array.from({ length: count }, () => codeOf(2 * uniform(random), format));
  const inputs = [shape, shape, shape.slice(1)].map((each) => randomView(random, format, each, fill).view);
  // In float32 some value of many would fall on the other side of a jump, or of a kink in a gradient.
  const forward = randomProgram(random.uint32(), random.integer(1, 12), { continuous: dtype === 'float32' });
  const program = dtype === 'float64' && sometimes(random, 3) ? withGradients(forward) : forward;
  const compiled = compile(program);

  const all = onEverySetup(random, () => [...program(...inputs), ...compiled(...inputs)], assertSameOutcome);
  const expected = all[0].result.slice(0, all[0].result.length / 2);
  for (const { title, result } of all) {
    result.forEach((actual, at) => {
      const context = `${title}, ${at < expected.length ? 'eager' : 'compiled'}, result ${at % expected.length}`;
      assertCloseAtUnitScale(actual, expected[at % expected.length], TOLERANCES[dtype], context);
    });
  }
}
