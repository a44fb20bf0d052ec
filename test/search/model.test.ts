import { it } from 'node:test';
import { SEED, seeded } from '../support/random.js';
import { followMap, SETUPS } from './model.js';
import { newPath } from './support.js';

SETUPS.forEach((setup, number) => {
  it(`does as a Map does, with ${JSON.stringify(setup[0])} in ${setup[1]}`, () =>
    followMap(seeded(SEED + number), setup, newPath()));
});
