import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';

export const ENTRY = new URL('../../dist/index.js', import.meta.url).href;

/** Linux lets a join return a moment before it stops listing the thread, which by then has the flag PF_EXITING. */
const THREAD_COUNT = `const threadCount = () => fs.readdirSync('/proc/self/task').filter((id) => {
  try { return !(fs.readFileSync('/proc/self/task/' + id + '/stat', 'latin1').split(') ').at(-1).split(' ')[6] & 4); }
  catch (error) { if (['ENOENT', 'ESRCH'].includes(error.code)) return false; throw error; }
}).length;`;

/** Runs a script with the package as `d`, and gives what it printed, as JSON. */
export function run(script: string, flags: string[] = [], env = {}) {
  const source = `import * as d from '${ENTRY}'; import fs from 'node:fs'; import { Worker } from 'node:worker_threads';
    const print = (value) => console.log(JSON.stringify(value));
    ${THREAD_COUNT}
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
