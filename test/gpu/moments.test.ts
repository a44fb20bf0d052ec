import { it } from 'node:test';
import { checkStatistic, ROW_KINDS, STATISTICS } from '../support/moments.js';
import { SEED, seeded } from '../support/random.js';
import { BARE, onGpu, run, some } from './support.js';

onGpu('moments', (gpu, limited) => {
  const random = seeded(SEED);
  // A GPU may flush subnormals, which is what the inverse of the widest spread is.
  const kinds = Object.fromEntries(Object.entries(ROW_KINDS).filter(([kind]) => kind !== 'within 3e+38'));
  const check = (on, name: string, length: number, axis: number) =>
    checkStatistic(name, { random, kinds, length, axis }, (...args) => run(on, ...args));

  for (const [at, name] of Object.keys(STATISTICS).entries()) {
    for (const axis of some([0, 1], 2, at))
      it(`${name} over axis ${axis} is right at every offset and magnitude`, () => check(gpu, name, 200, axis));
  }

  it('is so for rows that are summed in blocks, with few buffers', () => check(limited(BARE), 'layerNorm', 600, 0));
});
