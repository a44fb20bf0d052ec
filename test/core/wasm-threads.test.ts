/** The Workers that help the wasm backend in Node. Each case has a process of its own. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { ENTRY, run } from '../support/script.js';
import { linux } from '../support/systems.js';

const SHARING = new URL('../package/sharing.js', import.meta.url).href;
const WASM = { DEMITENSOR_BACKEND: 'wasm', DEMITENSOR_THREADS: '3' };

const runSharing = (script: string, flags: string[] = []) =>
  run(`import { sharedWork, workOf } from '${SHARING}'; ${script}`, flags, WASM);

/** Makes the library start Workers that run `prefix` first. */
const sabotaged = (prefix: string) => `process.getBuiltinModule('node:worker_threads').Worker = class extends Worker {
  constructor(source, options) { super(${JSON.stringify(prefix)} + source, options); }
};`;

it('shares heavy work of each kind, changes no bit, and lets the process end', () => {
  const { unshared, threads, whyFewerThreads } = runSharing('print(await sharedWork(d));');
  assert.deepEqual({ unshared, threads, whyFewerThreads }, { unshared: [], threads: 2, whyFewerThreads: undefined });
});

it('starts helpers only for work that is worth sharing, and only once', linux, () => {
  const counts = runSharing(`const [small, large] = [d.ones([8, 8]), d.ones([400, 400])];
    const steps = [[3, () => {}], [3, () => small.matmul(small)], [3, () => large.add(large)]];
    steps.push(...[2, 4, 1, 4].map((threads) => [threads, () => large.matmul(large)]));
    const counts = steps.map(([threads, step]) => (d.configure({ threads }), step(), threadCount()));
    print(counts.map((count) => count - counts[0]));`);
  assert.deepEqual(counts, [0, 0, 0, 1, 3, 3, 3]);
});

it('exits cleanly while helpers start', () => {
  for (const ending of ['', 'process.exit();', 'setTimeout(process.exit, 15);']) {
    assert.equal(run(`const x = d.ones([200, 200]); print(x.matmul(x).data[7]); ${ending}`, [], WASM), 200);
  }
});

for (const [fault, script, flags, threads, reason] of [
  ['never start', sabotaged('Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);'), [], 2, /^$/],
  ['throw as they start', sabotaged("throw new Error('no room');"), [], 1, /could not start: no room/],
  ['cannot compile a kernel', sabotaged('WebAssembly.Module = null;'), [], 1, /could not run WebAssembly/],
  [
    'are not permitted',
    '',
    [
      process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission',
      '--allow-fs-read=*',
    ],
    1,
    /permission/,
  ],
] as const) {
  it(`gives the same results when helpers ${fault}`, () => {
    const info = runSharing(
      `${script} let info; do info = await sharedWork(d, 1); while (info.threads > ${threads}); print(info);`,
      [...flags],
    );
    assert.equal(info.threads, threads);
    if (threads > 1) assert.equal(info.unshared.length, 7);
    assert.match(info.whyFewerThreads ?? '', reason);
  });
}

it('gives a Worker one thread by default, and ends its helpers however it ends', linux, () => {
  const results = run(
    `const body = (ending) => \`Promise.all([import('${ENTRY}'), import('${SHARING}')]).then(async ([d, { sharedWork, workOf }]) => {
      const { threads } = d.runtimeInfo();
      const { unshared } = await sharedWork(d);
      const { matmul } = workOf(d);
      require('node:worker_threads').parentPort.postMessage([threads, unshared.length]);
      \${ending}
    })\`;
    await fs.promises.stat('.');
    const [before, results] = [threadCount(), []];
    for (const ending of ['', 'for (;;) matmul();']) {
      const worker = new Worker(body(ending), { eval: true, execArgv: [] });
      let message;
      worker.on('message', (sent) => { message = sent; if (ending) worker.terminate(); });
      await new Promise((resolve) => worker.on('exit', resolve));
      results.push([...message, threadCount() - before]);
    }
    print(results);`,
    [],
    { DEMITENSOR_BACKEND: 'wasm' },
  );
  assert.deepEqual(results, [
    [1, 0, 0],
    [1, 0, 0],
  ]);
});

it('carries on after a vm time-out lands in the middle of shared work', () => {
  const wrong = runSharing(`const vm = await import('node:vm');
    await sharedWork(d);
    const work = Object.values(workOf(d));
    const expected = work.map((each) => each().toBytes());
    let wrong = 0;
    for (let n = 0; n < 24; n++) {
      try { vm.runInNewContext('for (;;) work()', { work: work[n % work.length] }, { timeout: 3 }); } catch {}
      const next = (n + (n >> 2)) % work.length;
      wrong += Math.abs(Buffer.compare(work[next]().toBytes(), expected[next]));
    }
    print(wrong);`);
  assert.equal(wrong, 0);
});
