/** The thread pool, with nothing that is particular to one system. */
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { compile, configure, ones, tensor, type Tensor } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, SEED } from '../support/random.js';
import { ENTRY } from '../support/script.js';

const SIZE = 1 << 18;

onEachBackend('the pool', ({ name }) => {
  it('does each chunk once, as threads come, go, sleep and wake', async () => {
    const random = seeded(SEED);
    const next = compile((x: Tensor) => x.add(1).flip().contiguous().add(1), { donate: [0] });
    let x = tensor(new Int32Array(SIZE));
    for (let round = 1; round <= 60; round++) {
      if (round % 5 === 0) configure({ threads: random.integer(1, 6) });
      if (random.integer(0, 3) === 0) await sleep(5);
      x = next(x);
      assert.ok(
        (x.data as Int32Array).every((value) => value === 2 * round),
        `round ${round}`,
      );
    }
  });

  it('ends with its Worker, however that ends, and leaves the others running', async () => {
    for (const ending of ['', 'process.exit()', 'for (;;) x.add(1, { out: x });']) {
      const source = `import('${ENTRY}').then((d) => {
        d.configure({ backend: '${name}', threads: 3 });
        const x = d.ones([${SIZE}]);
        require('node:worker_threads').parentPort.postMessage(x.sum().item());
        ${ending}
      })`;
      const worker = new Worker(source, { eval: true, execArgv: [] });
      const ended = once(worker, 'exit');
      assert.deepEqual(await once(worker, 'message'), [SIZE]);
      if (ending.startsWith('for')) await worker.terminate();
      await ended;
      assert.equal(ones([SIZE]).sum().item(), SIZE);
    }
  });
});
