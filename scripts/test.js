/**
 * `node scripts/test.js FOLDER [FILE_OR_FOLDER...] [--FLAG...]` runs every *.test.ts under FOLDER, or just those that
 * are named after it. Flags go to Node's test runner.
 */
import { spawnSync } from 'node:child_process';
import { join, resolve } from 'node:path';
import { ROOT } from './setup.js';
import { bundled } from './test-bundles.js';
import { SEED, testsAt } from './test-files.js';

const [usual, ...args] = process.argv.slice(2);
const flags = args.filter((arg) => arg.startsWith('-'));
// npm runs a script in the package's folder, wherever it was asked.
const named = args.filter((arg) => !flags.includes(arg)).map((arg) => resolve(process.env.INIT_CWD ?? '.', arg));

const files = (named.length > 0 ? named : [join(ROOT, usual)]).flatMap(testsAt);
const runner = ['--max-semi-space-size=32', '--enable-source-maps', '--test', '--test-concurrency=2'];
// This one repeats the failures at the end, which may be all that is kept of a long log.
if (!flags.some((flag) => flag.startsWith('--test-reporter'))) runner.push('--test-reporter=spec');

console.log(`DEMITENSOR_TEST_SEED=${SEED}`);
const { status } = spawnSync(process.execPath, [...runner, ...flags, ...(await bundled(files))], {
  cwd: ROOT,
  stdio: 'inherit',
  env: { ...process.env, DEMITENSOR_TEST_SEED: SEED },
});
if (status !== 0) console.error(`To repeat this run, set DEMITENSOR_TEST_SEED=${SEED}`);
process.exit(status ?? 1);
