import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { it } from 'node:test';
import { currentRuntime, useBackend } from '../../src/backends/runtime.js';
import { diagnose } from '../../src/index.js';
import { COMMAND } from './command.js';
import { intercepted } from '../support/intercept.js';

it('doctor says what runs and why, tests it and times it', () => {
  const env = { ...process.env, DEMITENSOR_BACKEND: 'wasm' };
  const { status, stdout } = spawnSync(COMMAND[0], [COMMAND[1], 'doctor'], { env, encoding: 'utf8' });
  assert.equal(status, 0);
  assert.match(stdout, /^backend +wasm.* \(the wasm backend was asked for\)$/m);
  assert.equal(stdout.match(/^test of \w+ +passed$/gm)?.length, 3);
  assert.match(stdout, /^float32 matmul +[\d.]+ GOP\/s$/m);
});

it('the self-test notices a backend that leaves work undone', async (t) => {
  const { backend } = currentRuntime();
  t.after(() => useBackend(backend));
  useBackend(intercepted(backend, (job, threads) => job.name.startsWith('product') || backend.run(job, threads)));
  const { checks, speeds } = await diagnose();
  assert.deepEqual([checks[0], speeds], [{ name: 'conversions' }, []]);
  assert.match(checks[1].failure, /^float32: element 0 is 0, not \d+$/);
});
