/** What WebGPU promises of the least device, which a software GPU would let pass. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { arange, ones, zeros } from '../../src/index.js';
import { INT32 } from '../../src/formats/dtypes.js';
import { multiply } from '../../src/gpu/kernels/products.js';
import { ShaderPlan } from '../../src/gpu/plan.js';
import { mergeAcross } from '../../src/gpu/wgsl/teams.js';
import { BARE, onGpu, run } from './support.js';

const planOf = (threads: number) => new ShaderPlan({ ...BARE, threads, mostBytes: 1 << 27 });

it('merges any number of sums in 16 KiB of workgroup memory', () => {
  const plan = planOf(256);
  plan.dispatch('sums', (shader) => {
    for (let count = 1; count <= 40; count++) {
      const sums = Array.from({ length: count }, () => shader.let('0u', 'var'));
      mergeAcross(shader, { size: 2, spacing: 1 }, sums, (own) => own);
    }
    return 1;
  });
  const arrays = [...plan.dispatches[0].source.matchAll(/var<workgroup> \w+: array<array<u32, (\d+)>, (\d+)>/g)];
  const bytes = arrays.reduce((total, [, threads, count]) => total + 4 * Number(threads) * Number(count), 0);
  assert.ok(bytes > 0 && bytes <= 16384, `${bytes} bytes`);
});

it("keeps a ragged product's reads inside their buffers, in workgroups of the device's size", () => {
  const plan = planOf(128);
  const [left, right, output] = [
    [37, 19],
    [19, 45],
    [37, 45],
  ].map((shape) => plan.temporary({ format: INT32, shape }));
  multiply(plan, { left, right, output, sum: INT32, result: { kind: 'sums', format: INT32 } });
  const { source } = plan.dispatches[0];
  assert.match(source, /@workgroup_size\(128\)/);
  const reads = source.match(/= buffer\d+\[.*/g)!;
  assert.deepEqual(
    reads.filter((read) => !read.includes('arrayLength')),
    [],
  );
});

onGpu('limits', (gpu, limited) => {
  it('adds many sums of one row at once', async () => {
    const x = arange(3 * 700, { dtype: 'int32' })
      .reshape([3, 700])
      .to('float32');
    const many = (rows) =>
      Array.from({ length: 19 }, (_, at) =>
        rows
          .gt(100 * at)
          .to('float32')
          .sum({ axis: 1 }),
      ).reduce((a, b) => a.add(b));
    assert.deepEqual((await run(limited({ subgroupSize: undefined }), many, x)).toArray(), many(x).toArray());
  });

  it('scatters a quarter of a million indices, or none', async () => {
    const count = 1 << 18;
    const indices = arange(count, { dtype: 'int32' }).flip().div(4).to('int32', { rounding: 'down' });
    const scatter = (table, at, updates) => table.scatterAdd(at, updates);
    const sums = await run(gpu, scatter, zeros([count / 4]), indices, ones([count]));
    assert.deepEqual(new Set(sums.toFloat32Array()), new Set([4]));
    const none = await run(gpu, scatter, ones([2]), zeros([0], { dtype: 'int32' }), ones([0]));
    assert.deepEqual(none.toArray(), [1, 1]);
  });
});
