/** What could crash a process or leak from it. Most cases run in one of their own, on the built package. */
import assert from 'node:assert/strict';
import { freemem } from 'node:os';
import { it } from 'node:test';
import { fromBytes, ones, tensor } from '../../src/index.js';
import { availableBackends, onEachBackend } from '../support/backends.js';
import { ENTRY, run } from '../support/script.js';
import { linux } from '../support/systems.js';

const hasNative = availableBackends('hazards').some(({ name }) => name !== 'wasm');
const native = { skip: !hasNative && 'no native backend' };

onEachBackend('buffers that change', () => {
  it('refuses a detached buffer', () => {
    const values = new Float32Array(1000);
    const x = tensor(values);
    structuredClone(values.buffer, { transfer: [values.buffer] });
    for (const use of [
      () => x.add(1),
      () => x.matmul(x),
      () => x.data,
      () => x.toBytes(),
      () => ones([1000]).add(1, { out: x }),
    ]) {
      assert.throws(use, { code: 'BUFFER_GONE' });
    }
    assert.match(String(x), /transferred/);
  });

  it('refuses a buffer that an option shrinks, and believes no lie about its length', () => {
    const buffer = new ArrayBuffer(1 << 20, { maxByteLength: 1 << 20 });
    const x = fromBytes(buffer, { dtype: 'float32' });
    Object.defineProperty(buffer, 'byteLength', { value: 1 << 20 });
    const options = {
      get rounding() {
        buffer.resize(16);
        return 'up' as const;
      },
    };
    assert.throws(() => x.to('float16', options), { code: 'BUFFER_GONE' });
    const liar = Object.defineProperties(Float32Array.of(1), { length: { value: 1e6 }, byteLength: { value: 4e6 } });
    assert.deepEqual(tensor(liar).toArray(), [1]);
  });
});

it('keeps temporary operands alive under optimised callers and constant collection', () => {
  const wrong = run(
    `let wrong = 0;
    const step = (n) => d.tensor(new Float32Array(40000).fill(n)).add(d.tensor(new Float32Array(40000).fill(1))).data;
    for (let n = 0; n < 12000; n++) { const sum = step(n); if (sum[0] !== n + 1 || sum[39999] !== n + 1) wrong++; }
    print(wrong);`,
    ['--gc-interval=50'],
    { MALLOC_PERTURB_: '165', DEMITENSOR_THREADS: '2' },
  );
  assert.equal(wrong, 0);
});

it('frees results inside a synchronous loop', () => {
  const megabytes = run(
    `const x = d.ones([1 << 20]); for (let n = 0; n < 1500; n++) x.add(1); print(process.resourceUsage().maxRSS / 1024);`,
  );
  assert.ok(megabytes < 500, `6 GB of results took ${megabytes} MB`);
});

const nativeOnLinux = { skip: native.skip || linux.skip };

it('starts and stops pool threads as configured, and exits at any moment', nativeOnLinux, () => {
  const counts = run(`const x = d.tensor(new Float32Array(1 << 20));
    const counts = [1, 5, 2, 1].map((threads) => (d.configure({ threads }), x.add(1), threadCount()));
    print(counts.map((count) => count - counts[0]));`);
  assert.deepEqual(counts, [0, 4, 1, 0]);
  for (let trial = 0; trial < 5; trial++) {
    assert.equal(run(`print(d.ones([1 << 18]).data[7]); process.exit();`, [], { DEMITENSOR_THREADS: '8' }), 1);
  }
});

it('gives a Worker one thread by default, and takes its pool down however it ends', nativeOnLinux, () => {
  const { defaults, extraThreads, extraCode } = run(`
    const body = (ending) => \`import('${ENTRY}').then((d) => {
      const { threads } = d.runtimeInfo();
      d.configure({ backend: 'native', threads: 3 });
      const x = d.ones([1 << 20]);
      require('node:worker_threads').parentPort.postMessage(threads);
      \${ending}
    })\`;
    const executable = () => fs.readFileSync('/proc/self/maps', 'utf8').split('\\n').filter((line) => / r-xp 0+ 00:00 0 *$/.test(line)).length;
    const defaults = [];
    const live = async (ending) => {
      const worker = new Worker(body(ending), { eval: true, execArgv: [] });
      worker.on('message', (threads) => { defaults.push(threads); if (ending.startsWith('for')) worker.terminate(); });
      await new Promise((resolve) => worker.on('exit', resolve));
    };
    await live('');
    const before = [threadCount(), executable()];
    for (const ending of ['', 'process.exit()', 'for (;;) x.add(1, { out: x });', 'for (;;);']) await live(ending);
    print({ defaults, extraThreads: threadCount() - before[0], extraCode: executable() - before[1] });`);
  assert.deepEqual({ defaults, extraThreads, extraCode }, { defaults: [1, 1, 1, 1, 1], extraThreads: 0, extraCode: 0 });
});

it('carries on after a vm time-out lands in the middle of its work', () => {
  const value = run(`const vm = await import('node:vm'); const x = d.ones([300, 300]); x.matmul(x);
    for (let n = 0; n < 20; n++) try { vm.runInNewContext('for (;;) x.matmul(x)', { x }, { timeout: 5 }); } catch {}
    print(x.matmul(x).data[0]);`);
  assert.equal(value, 300);
});

it('falls back to Wasm and says why, but not when a backend is named', () => {
  const script = `let named; try { d.configure({ backend: 'avx2' }); } catch (error) { named = error.code; }
    print({ ...d.runtimeInfo(), named, sum: d.tensor(1).add(2).item() });`;
  const { backend, whyNotNative, named, sum } = run(script, ['--no-addons']);
  assert.deepEqual({ backend, named, sum }, { backend: 'wasm', named: 'BACKEND_UNAVAILABLE', sum: 3 });
  assert.match(whyNotNative, /koffi|machine code is generated/);
});

it('says so when the engine has no WebAssembly, which native code does not need', () => {
  const script = `try { print(d.ones([2]).sum().item()); } catch (error) { print(error.message); }`;
  assert.match(run(script, ['--jitless'], { DEMITENSOR_BACKEND: 'wasm' }), /no WebAssembly.*--jitless/);
  if (run('print(d.runtimeInfo().backend)') !== 'wasm') assert.equal(run(script, ['--jitless']), 2);
});

it('reads its defaults from the environment', () => {
  assert.equal(run('print(d.runtimeInfo())', [], { DEMITENSOR_BACKEND: ' WASM' }).backend, 'wasm');
  assert.equal(run('print(d.runtimeInfo())', [], { DEMITENSOR_THREADS: '3' }).threads, 3);
  const script = `try { d.runtimeInfo(); } catch (error) { print(error.message); }`;
  assert.match(run(script, [], { DEMITENSOR_THREADS: 'many' }), /DEMITENSOR_THREADS.*"many"/);
});

onEachBackend('past 4 GiB', () => {
  it('reads and writes the right bytes', { skip: freemem() < 2 ** 31 && 'too little free memory' }, () => {
    // Only the pages that are touched become resident.
    const buffer = new ArrayBuffer(2 ** 32 + 4096);
    const rows = fromBytes(buffer, { dtype: 'float32', shape: [-1, 4] });
    new Float32Array(buffer, 2 ** 32, 4).set([1, 2, 3, 4]);
    const ends = rows.slice(0, undefined, { step: 2 ** 28 });
    assert.deepEqual(ends.matmul(ones([4])).toArray(), [0, 10]);
    ends.add(1, { out: ends });
    assert.deepEqual([new Float32Array(buffer, 0, 1)[0], new Float32Array(buffer, 2 ** 32, 4)[3]], [1, 5]);
    const bits = fromBytes(buffer, { dtype: 'uint4' }).slice(2 ** 33 + 6, 2 ** 33 + 8);
    assert.deepEqual(bits.toArray(), [0, 4]);
  });
});
