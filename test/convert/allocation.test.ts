import assert from 'node:assert/strict';
import { it } from 'node:test';
import { allocate, leastBytes, type Choice } from '../../src/convert/budget/allocation.js';
import { sum, times } from '../../src/core/numbers.js';
import { SEED, seeded } from '../support/random.js';

const totalOf = (chosen: readonly Choice[]) => ({
  bytes: sum(chosen.map(({ bytes }) => bytes)),
  loss: sum(chosen.map(({ loss }) => loss)),
});

it('keeps to its budget, leaves nothing that would help, and is optimal wherever a price for bytes would be', () => {
  const random = seeded(SEED);
  for (let round = 0; round < 100; round++) {
    const tensors = times(random.integer(1, 5), () =>
      times(random.integer(1, 4), () => ({ bytes: random.integer(1, 40), loss: random.integer(0, 1e9) })),
    );
    const budget = leastBytes(tensors) + random.integer(0, 60);
    const chosen = allocate(tensors, budget);
    const left = budget - totalOf(chosen).bytes;
    assert.ok(left >= 0 && chosen.every((each, at) => tensors[at].includes(each)));
    assert.ok(
      chosen.every((own, at) => tensors[at].every(({ bytes, loss }) => loss >= own.loss || bytes - own.bytes > left)),
    );

    // No choice of the same size or less loses less than the one that a price picks.
    const price = random.integer(1, 1e8) + 0.5;
    const priced = totalOf(
      tensors.map((own) => own.toSorted((a, b) => a.loss - b.loss + price * (a.bytes - b.bytes))[0]),
    );
    assert.deepEqual(totalOf(allocate(tensors, priced.bytes)), priced);
  }
});
