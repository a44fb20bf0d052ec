/** One operation on random views, against plain arithmetic. */
import { ELEMENTWISE } from '../../operations/support/elementwise.js';
import { MOVING } from '../../operations/support/moving.js';
import { ROWS } from '../../operations/support/rows.js';
import { Trial } from '../../operations/support/trial.js';
import type { Random } from '../../support/random.js';
import { someFormat, someShape } from '../draws.js';
import { assertSameOutcome } from '../outcomes.js';
import { someBackends, someThreads, using } from '../setups.js';

export function operations(random: Random) {
  const [name, operation] = random.pick(Object.entries(random.pick([ELEMENTWISE, ROWS, ROWS, MOVING])));
  const [format, shape] = [someFormat(random), someShape(random, 70_000)];
  const seed = random.uint32();
  for (const backend of someBackends(random)) {
    // A check may write over its operands, so each backend gets them afresh.
    const trial = new Trial(seed, format, shape);
    const made = operation(trial);
    if (!made) return;
    const alone = using(random, backend, 1, () => made.call({}));
    using(random, backend, someThreads(random), () => {
      assertSameOutcome([made.call({})], [alone], `${name} against one thread`);
      trial.check(name, made);
    });
  }
}
