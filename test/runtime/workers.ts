/** Scripts for `run`, which the newest Node runs too. */
import { ENTRY } from '../support/script.js';

/** With koffi, the moment that aborts lasts a millisecond, so each Worker is ended as an addon starts to load, if one does. */
export const TERMINATIONS = `
  const source = \`import('${ENTRY}').then((d) => {
    const flag = require('node:worker_threads').workerData;
    const signal = () => (Atomics.store(flag, 0, 1), Atomics.notify(flag, 0));
    const { dlopen } = process;
    process.dlopen = (...args) => (signal(), dlopen(...args));
    Atomics.store(flag, 1, 1), Atomics.notify(flag, 1);
    for (const x = d.ones([64, 64]); ; ) x.matmul(x);
  })\`;
  for (let trial = 0; trial < 12; trial++) {
    const flag = new Int32Array(new SharedArrayBuffer(8));
    const worker = new Worker(source, { eval: true, execArgv: [], workerData: flag });
    Atomics.wait(flag, 1, 0);
    Atomics.wait(flag, 0, 0, 6 * trial);
    await worker.terminate();
  }
  print('survived');`;

export const INFO_IN_WORKERS = `
  const infoAfter = (setting, env = {}) => new Promise((resolve, reject) => {
    const source = \`import('${ENTRY}').then((d) => {
      \${setting};
      d.configure({ threads: 2 });
      const x = d.ones([300, 300]).toShared();
      const sum = x.matmul(x).to('float64').sum().item();
      const koffi = Object.keys(require.cache).some((path) => path.includes('koffi'));
      require('node:worker_threads').parentPort.postMessage({ ...d.runtimeInfo(), sum, koffi });
    })\`;
    new Worker(source, { eval: true, execArgv: [], env }).on('message', resolve).on('error', reject);
  });
  print({
    unasked: await infoAfter(''),
    asked: await infoAfter("d.configure({ backend: 'native' })"),
    byVariable: await infoAfter('', { DEMITENSOR_BACKEND: 'native' }),
  });`;
