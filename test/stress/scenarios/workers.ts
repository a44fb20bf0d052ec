/** Workers that share a tensor start, work beside this thread, and end in every way. They must leave nothing behind. */
import assert from 'node:assert/strict';
import { stat } from 'node:fs/promises';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { times } from '../../../src/core/numbers.js';
import * as library from '../../../src/index.js';
import { uniform } from '../../quantized/support/numbers.js';
import type { Random } from '../../support/random.js';
import { ENTRY } from '../../support/script.js';
import { processStatus } from '../memory.js';
import { BACKENDS, someThreads, using } from '../setups.js';
import { workOn } from './worker-work.js';

const ENDINGS = ['returns', 'exits', 'throws', 'is terminated at work'];

/** Gives the Worker's one message, once it has ended. */
function lifeOf(workerData: { ending: string }, delay: number) {
  const worker = new Worker(new URL('worker.js', import.meta.url), { workerData, execArgv: [] });
  return new Promise<Uint8Array>((resolve, reject) => {
    let message: Uint8Array;
    worker.on('message', (sent) => {
      message = sent;
      if (workerData.ending === 'is terminated at work') setTimeout(() => worker.terminate(), delay);
    });
    worker.on('error', (error) => error.message === workerData.ending || reject(error));
    worker.on('exit', () => resolve(message));
  });
}

export async function workers(random: Random) {
  const shape = [random.integer(150, 300), random.integer(150, 300)];
  const values = new Float32Array(new SharedArrayBuffer(4 * shape[0] * shape[1]));
  values.forEach((_, at) => (values[at] = uniform(random)));
  const titled = random.pick(BACKENDS.filter(({ title, backend }) => title === backend.name));
  const work = workOn(library, values, shape);
  const expected = using(random, titled, someThreads(random), work);
  // Node starts its own pool of threads on first use.
  await stat('.');
  const threadsBefore = processStatus('Threads');

  const shared = { entry: ENTRY, backend: titled.title, values, shape };
  const plans = times(random.integer(1, 3), () => ({ threads: random.integer(1, 3), ending: random.pick(ENDINGS) }));
  let ended = false;
  const lives = Promise.all(plans.map((plan) => lifeOf({ ...shared, ...plan }, random.integer(0, 30))));
  lives.catch(() => {}).finally(() => (ended = true));
  const context = `${titled.title} Workers ${JSON.stringify(plans)}`;
  for (let turn = 0; turn < 20 && !ended; turn++) {
    assert.deepEqual(work(), expected, `beside ${context}`);
    await setImmediate();
  }
  for (const message of await lives) assert.deepEqual(message, expected, context);
  // Linux lets a join return a moment before it stops counting the thread.
  const extra = () => processStatus('Threads') - threadsBefore;
  for (let waits = 0; waits < 200 && extra() > 0; waits++) await sleep(10);
  assert.ok(extra() <= 0, `${extra()} more threads after ${context}`);
}
