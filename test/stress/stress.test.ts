/** The first rounds of `npm run test:stress`, with a fixed seed. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { SCENARIOS } from './schedule.js';
import { supervise } from './supervise.js';

it('survives a fixed share of the stress rounds', async () => {
  const unmet = new Set(SCENARIOS);
  for await (const { scenario, failure } of supervise({ seed: 1, rounds: 150 })) {
    if (failure) assert.fail(failure);
    unmet.delete(scenario);
  }
  // That one needs 9 GB.
  assert.deepEqual([...unmet], ['hugePasses']);
});
