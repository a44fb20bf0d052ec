/** Memory, ownership and failures. */
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { it } from 'node:test';
import { setImmediate as tick } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { requestDevice } from '../../src/gpu/device.js';
import { GpuTensor, openGpu } from '../../src/gpu/index.js';
import { arange, compile, ones, quantize, tensor, valueAndGrad, zeros } from '../../src/index.js';
import { apply } from '../../src/ops/apply.js';
import { valueIn, wrap } from '../../src/tensor/tensor.js';
import { onGpu, run } from './support.js';

const x = tensor([1, 2, 3]);
const double = (value) => value.mul(2);
const source = (name: string) => new URL(`../../${name}`, import.meta.url).href;

function inProcess(script: string, env = {}) {
  const args = ['--import', 'tsx', '--input-type=module', '--eval', script];
  return spawnSync(process.execPath, args, { encoding: 'utf8', env: { ...process.env, ...env }, timeout: 60_000 });
}

it('with no adapter, openGpu rejects', () => {
  const { stdout } = inProcess(`
    Object.defineProperty(globalThis, 'navigator', { value: { gpu: { requestAdapter: async () => null } } });
    const { openGpu } = await import('${source('src/gpu/index.ts')}');
    await openGpu().catch(({ code, message }) => console.log(code, message));`);
  assert.match(stdout, /^BACKEND_UNAVAILABLE openGpu: WebGPU found no adapter/);
});

it('openGpu checks its options', async () => {
  await assert.rejects(openGpu({ power: 1 }), { code: 'UNKNOWN_OPTION' });
  for (const options of [{ powerPreference: 'most' }, { device: {} }, { device: null }])
    await assert.rejects(openGpu(options), { code: 'INVALID_ARGUMENT' });
  assert.throws(() => new GpuTensor(), { code: 'INVALID_ARGUMENT' });
});

onGpu('the device', (gpu, limited) => {
  it('takes and gives trees, and traces once for each signature', async () => {
    let traces = 0;
    const fn = gpu.compile(
      ({ a, more }, factor) => (traces++, { sum: a.add(more.get('b')).mul(factor), factor, same: a }),
    );
    const resident = gpu.upload({ a: x, more: new Map([['b', x.flip()]]), note: 'kept' });
    assert.deepEqual(
      [`${resident.a}`, resident.a.size, resident.a.byteLength, resident.note],
      ['GpuTensor float32 [3]', 3, 12, 'kept'],
    );
    const { sum, factor, same } = fn(resident, 2);
    resident.a.dispose();
    assert.deepEqual([(await sum.read()).toArray(), factor, (await same.read()).toArray()], [[8, 8, 8], 2, [1, 2, 3]]);
    fn({ ...resident, a: x }, 2);
    assert.equal(traces, 1);
    fn({ ...resident, a: x }, 3);
    assert.equal(traces, 2);
  });

  it('reads what the host holds at the time of each call', async () => {
    const [captured, scale, given] = [zeros([2]), ones([]), tensor(new Float32Array(new SharedArrayBuffer(8)))];
    const fn = gpu.compile((value) => value.add(captured).mul(scale));
    const results = [1, 2].map((value) => ([captured, scale, given].forEach((each) => each.fill(value)), fn(given)));
    assert.deepEqual(await Promise.all(results.map(async (each) => (await each.read()).toArray())), [
      [2, 2],
      [8, 8],
    ]);
    structuredClone(captured.data.buffer, { transfer: [captured.data.buffer] });
    assert.throws(() => fn(given), { code: 'BUFFER_GONE' });
  });

  it('refuses a captured tensor of the device, as an operand or a result', () => {
    const captured = gpu.upload(ones([2]));
    for (const fn of [(value) => value.add(captured), (value) => [value, captured]])
      assert.throws(() => gpu.compile(fn)(ones([2])), { code: 'INVALID_ARGUMENT', message: /GpuTensor/ });
  });

  it('keeps a loop in the same buffers', async () => {
    const own = limited({});
    const step = own.compile((value) =>
      value
        .softmax()
        .add(value.transpose())
        .sub(1 / 64),
    );
    let state = own.upload(ones([64, 64]));
    const totals = new Set();
    for (let round = 0; round < 300; round++) {
      const next = step(state);
      state.dispose();
      state = next;
      if (round > 2) totals.add(own.info().usedBytes + own.info().idleBytes);
    }
    assert.equal(totals.size, 1);
    assert.deepEqual((await state.read()).toBytes(), ones([64, 64]).toBytes());
    state[Symbol.dispose]();
    state.dispose();
    assert.equal(own.info().usedBytes, 0);
  });

  it('frees what the garbage collector does', async () => {
    setFlagsFromString('--expose-gc');
    const own = limited({});
    (() => void own.upload(quantize(ones([9, 999]), 'int8')))();
    assert.ok(own.info().usedBytes > 9 * 999);
    for (let tries = 0; tries < 100 && own.info().usedBytes > 0; tries++) await tick(runInNewContext('gc')());
    assert.equal(own.info().usedBytes, 0);
  });

  it('takes more workgroups than one axis may have, and reads in pieces, even once disposed of', async () => {
    const size = 256 * 65_536 + 77;
    const result = gpu.compile(() =>
      arange(2 * size, { dtype: 'int32', step: 2 })
        .reshape([-1, 1])
        .broadcastTo([size, 1])
        .flip()
        .neg(),
    )();
    const reading = result.read();
    result.dispose();
    gpu
      .compile(() => ones([size], { dtype: 'int32' }))()
      .dispose();
    assert.equal(
      (await reading).data.findIndex((value, at) => value !== 2 * (at + 1 - size)),
      -1,
    );
  });

  it('passes a failure on to all that is made from it, and to nothing else', async () => {
    const pick = gpu.compile((values, indices) => values.take(indices));
    const [bad, good] = [-1, 0].map((index) => pick(x, tensor([0, index], { dtype: 'int32' })));
    const later = gpu.compile(double)(bad);
    assert.deepEqual((await good.read()).toArray(), [1, 1]);
    for (const each of [later, bad, bad])
      await assert.rejects(each.read(), { code: 'INDEX_OUT_OF_RANGE', message: /outside axis 0, which takes 0 to 2/ });
  });

  it('refuses what it cannot do, and keeps nothing of the call', () => {
    const small = limited({ mostBytes: 1024 });
    const unknown = { kind: 'kernel', name: 'sort', infer: ([spec]) => spec, run() {} };
    const gone = small.upload(x);
    gone.dispose();
    const refusals = [
      ['UNSUPPORTED_DTYPE', /float64/, () => small.upload([x, x.to('float64')])],
      ['UNSUPPORTED_DTYPE', /int64/, () => small.compile(double)(x.to('int64'))],
      ['UNSUPPORTED_DTYPE', /float64/, () => small.compile((y) => y.to('float64').to('float16'))(x)],
      ['UNSUPPORTED_DTYPE', /int64/, () => small.compile((y) => y.sum({ dtype: 'int32' }))(x.to('int8'))],
      ['UNSUPPORTED_OPERATION', /sort/, () => small.compile((y) => wrap(apply(unknown, [valueIn(y)], {})))(x)],
      ['TOO_LARGE', /1028 bytes.*1024/, () => small.upload(zeros([257]))],
      ['TOO_LARGE', /binds at most/, () => small.compile((y) => y.reshape([-1, 1]).mul(y))(zeros([17]))],
      ['BUFFER_GONE', /disposed/, () => small.compile(double)(gone)],
      ['INVALID_ARGUMENT', /another GPU/, () => small.compile(double)(gpu.upload(x))],
      ['INVALID_ARGUMENT', /GpuTensor/, () => x.add(gpu.upload(x))],
      ['INVALID_ARGUMENT', /GpuTensor/, () => compile(double)(gpu.upload(x))],
      ['INVALID_ARGUMENT', /tensor/, () => small.upload(5)],
      ['INVALID_ARGUMENT', /Float32Array/, () => small.upload(new Float32Array(1))],
      ['TRACED_VALUE', /valueAndGrad/, () => valueAndGrad((y) => small.compile(double)(y))(x)],
    ] as const;
    for (const [code, message, attempt] of refusals) assert.throws(attempt, { code, message }, `${attempt}`);
    assert.equal(small.info().usedBytes, 0);
  });

  it('says when it is closed, or lost', async () => {
    const own = await openGpu();
    const [kept, fn] = [own.upload(x), own.compile(double)];
    const pending = fn(kept).read();
    own.close();
    own.close();
    for (const attempt of [() => pending, () => kept.read(), async () => fn(x), async () => own.upload(x), own.finish])
      await assert.rejects(attempt, { code: 'DEVICE_CLOSED' });

    const device = await requestDevice('high-performance');
    const borrowed = await openGpu({ device });
    const resident = borrowed.upload(x);
    device.destroy();
    await assert.rejects(resident.read(), { code: 'DEVICE_LOST' });
    await device.lost;
    assert.throws(() => borrowed.compile(double)(x), { code: 'DEVICE_LOST' });
  });

  it('says when memory runs out, and goes on', async () => {
    // No test should really exhaust a shared machine, so this device reports as WebGPU does for buffers over 4 KiB.
    const device = await requestDevice('high-performance');
    const [createBuffer, popErrorScope] = [device.createBuffer.bind(device), device.popErrorScope.bind(device)];
    let exhausted = false;
    device.createBuffer = (asked) => {
      const buffer = createBuffer(asked);
      if ((exhausted = asked.size > 4096)) buffer.destroy();
      return buffer;
    };
    device.popErrorScope = () => {
      const [real, failed] = [popErrorScope(), exhausted];
      exhausted = false;
      return failed ? Promise.resolve({ message: 'out of memory' }) : real;
    };
    const own = await openGpu({ device });
    const total = own.compile((y) => y.reshape([-1, 1]).mul(y).transpose().contiguous().sum());
    for (const result of [total(ones([50])), total(ones([50])), own.upload(ones([2000]))])
      await assert.rejects(result.read(), { code: 'OUT_OF_MEMORY' });
    assert.deepEqual((await run(own, double, x)).toArray(), [2, 4, 6]);
    own.close();
    device.destroy();
  });

  it('lets the process end, closed or not', () => {
    for (const ending of ['gpu.close()', 'globalThis.kept = gpu']) {
      const { status, stdout, stderr } = inProcess(`
        import { offerSoftwareGpu } from '${source('scripts/vulkan.ts')}';
        import { openGpu } from '${source('src/gpu/index.ts')}';
        import { tensor } from '${source('src/index.ts')}';
        offerSoftwareGpu();
        const gpu = await openGpu();
        console.log((await gpu.compile((x) => x.mul(2))(tensor(4)).read()).item());
        ${ending}`);
      assert.deepEqual([status, stdout], [0, '8\n'], stderr);
    }
  });
});
