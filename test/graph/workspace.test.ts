import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Workspace } from '../../src/runtime/workspace.js';
import { run } from '../support/script.js';

const LARGE = 1 << 25;

it('gives back the memory of a large call after many small ones', () => {
  const script = `
    const f = d.compile((x) => x.matmul(x.transpose()).softmax().matmul(x));
    const held = async () => {
      for (let turn = 0; turn < 3; turn++) await new Promise((resolve) => (gc(), setTimeout(resolve, 10)));
      return process.memoryUsage().arrayBuffers / 2 ** 20;
    };
    f(d.ones([4096, 4]));
    const before = await held();
    for (let call = 0; call < 40; call++) f(d.ones([8, 4]));
    print([before, await held(), f(d.ones([4096, 4])).sum().item()]);`;
  const [before, after, sum] = run(script, ['--expose-gc']);
  assert.ok(before - after >= 60, `${before} MiB, and then ${after}`);
  assert.equal(sum, 4096 * 4);
});

it('keeps memory that is in use, and gives it back once it is idle', (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const workspace = new Workspace();
  const first = workspace.take(LARGE);
  for (let call = 0; call < 100; call++) {
    assert.equal(workspace.take(call % 10 === 0 ? LARGE : 8), first);
    t.mock.timers.tick(100);
  }
  // A long call holds the timer up, which then fires once.
  t.mock.timers.tick(60_000);
  assert.equal(workspace.take(LARGE), first);
  for (let second = 0; second < 6; second++) t.mock.timers.tick(1000);
  assert.equal(workspace.take(8).byteLength, 8);
  // It has not been collected, so it serves again.
  assert.equal(workspace.take(LARGE), first);
});
