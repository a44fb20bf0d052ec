/** Attention against its definition, eagerly and as a plan, and its gradients at any thread count. */
import { attention, compile, valueAndGrad, type Tensor } from '../../../src/index.js';
import { assertAttends, drawCase, PRECISIONS } from '../../operations/support/attention.js';
import type { Random } from '../../support/random.js';
import { assertSameOutcome } from '../outcomes.js';
import { onEverySetup } from '../setups.js';

export function attending(random: Random) {
  const [dtype, cache, tolerance] = random.pick(PRECISIONS);
  const drawn = drawCase(random, dtype, cache);
  const [[query, ...others], { options }] = [drawn.inputs, drawn];
  const attend = (own: Tensor) => attention(own, ...others, options);
  const [compiled, gradient] = [compile(attend), valueAndGrad((own: Tensor) => attend(own).tanh().sum())];
  const work = () => [attend(query), compiled(query), gradient(query)[1]];
  for (const { result } of onEverySetup(random, work, assertSameOutcome))
    for (const each of result.slice(0, 2)) assertAttends(each, drawn, tolerance);
}
