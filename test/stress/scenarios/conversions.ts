/** Any codes to any format by any rule, against the scalar reference. */
import { compile, type Tensor } from '../../../src/index.js';
import { assertCodes, expectedCodes, randomCodes } from '../../support/codes.js';
import type { Random } from '../../support/random.js';
import { randomView } from '../../support/views.js';
import { someFormat, someRounding, someShape, sometimes } from '../draws.js';
import { assertSameOutcome } from '../outcomes.js';
import { onEverySetup } from '../setups.js';

export function conversions(random: Random) {
  const [source, target, shape] = [someFormat(random), someFormat(random), someShape(random, 70_000)];
  const overflow = target.kind === 'float' && sometimes(random) ? 'nonfinite' : 'saturate';
  const options = { ...someRounding(random), overflow } as const;
  const { view, codes } = randomView(random, source, shape, (count) => randomCodes(random, source, count));
  const expected = expectedCodes(source, codes, target, options, options.seed, options.offset);
  const eager = (x: Tensor) => x.to(target.name, options);
  const convert = sometimes(random) ? eager : compile(eager);
  for (const { title, result } of onEverySetup(random, () => [convert(view)], assertSameOutcome))
    assertCodes(result[0], expected, () => `${title}: ${source.name}[${shape}] to ${target.name}, ${options.rounding}`);
}
