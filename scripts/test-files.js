/** Which tests there are, and the seed that they sample their cases by. */
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './setup.js';

export function testsAt(path) {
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

export const SEED = process.env.DEMITENSOR_TEST_SEED ?? seedOfCommit();
