/** Stands in for `node:test` in bundles for an emulator, and runs one test in so many. The seed chooses which. */
import { SEED } from './random.js';

const test = process.getBuiltinModule('node:test');
const ONE_IN = Number(process.env.DEMITENSOR_TEST_ONE_IN);
let position = SEED;

export const { after, afterEach, before, beforeEach, describe, mock } = test;
export const it = (name, ...rest) => (position++ % ONE_IN === 0 ? test.it(name, ...rest) : undefined);
