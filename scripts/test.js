/**
 * `node scripts/test.js FOLDER [FILE_OR_FOLDER...] [--FLAG...]` runs every *.test.ts under FOLDER, or just those that
 * are named after it. Flags go to Node's test runner.
 */
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { ROOT } from './setup.js';

const [usual, ...args] = process.argv.slice(2);
const flags = args.filter((arg) => arg.startsWith('-'));
// npm runs a script in the package's folder, wherever it was asked.
const named = args.filter((arg) => !flags.includes(arg)).map((arg) => resolve(process.env.INIT_CWD ?? '.', arg));

function testsAt(path) {
  const found = !existsSync(path)
    ? []
    : statSync(path).isFile()
      ? [path]
      : readdirSync(path, { recursive: true })
          .filter((name) => name.endsWith('.test.ts'))
          .map((name) => join(path, name));
  if (found.length > 0) return found;
  console.error(`${path} has no tests`);
  process.exit(2);
}

/** Each commit samples other cases, and the same ones each time that it is tested. */
function seedOfCommit() {
  const { status, stdout } = spawnSync('git', ['rev-parse', 'HEAD'], { cwd: ROOT, encoding: 'utf8' });
  return status === 0 ? String(parseInt(stdout.slice(0, 5), 16)) : '1';
}

const files = (named.length > 0 ? named : [join(ROOT, usual)]).flatMap(testsAt);
const seed = process.env.DEMITENSOR_TEST_SEED ?? seedOfCommit();
const runner = ['--max-semi-space-size=32', '--import', '@oxc-node/core/register', '--test', '--test-concurrency=2'];

console.log(`DEMITENSOR_TEST_SEED=${seed}`);
const { status } = spawnSync(process.execPath, [...runner, ...flags, ...files], {
  cwd: ROOT,
  stdio: 'inherit',
  env: { ...process.env, DEMITENSOR_TEST_SEED: seed },
});
if (status !== 0) console.error(`To repeat this run, set DEMITENSOR_TEST_SEED=${seed}`);
process.exit(status ?? 1);
