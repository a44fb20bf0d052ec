import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';

export const ENTRY = new URL('../../dist/index.js', import.meta.url).href;

/** Runs a script with the package as `d`, and gives what it printed, as JSON. */
export function run(script: string, flags: string[] = [], env = {}) {
  const source = `import * as d from '${ENTRY}'; import fs from 'node:fs'; import { Worker } from 'node:worker_threads';
    const print = (value) => console.log(JSON.stringify(value));
    const threadCount = () => fs.readdirSync('/proc/self/task').length;
    ${script}`;
  const { status, signal, stdout, stderr } = spawnSync(
    process.execPath,
    [...flags, '--input-type=module', '-e', source],
    {
      encoding: 'utf8',
      env: { ...process.env, DEMITENSOR_BACKEND: '', DEMITENSOR_THREADS: '', ...env },
      timeout: 120_000,
    },
  );
  assert.deepEqual({ status, signal }, { status: 0, signal: null }, stderr);
  return JSON.parse(stdout);
}
