/** Caffe's LeNet on MNIST. With DEMITENSOR_TEST_ALL=1 it runs the whole solver under every policy, for half an hour. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, configure } from '../dist/index.js';
import { batches, parseNet, parseSolver, Trainer } from '../dist/nn/index.js';
import { mnist } from './support/mnist.js';
import { LENET, LENET_SOLVER } from './support/nets.js';

// Beside other tests, a pool's threads mostly spin.
if (!process.env.DEMITENSOR_TEST_ALL) configure({ threads: 1 });

const net = parseNet(LENET, { sampleShape: [1, 28, 28] });
const solver = parseSolver(LENET_SOLVER, net);
const [train, test] = [mnist('train'), mnist('t10k')];

/** Gives a function that trains up to a step, and gives the accuracy on the test set there. */
function startRun(policy = {}) {
  const { loss, optimizer, multipliers } = solver.trainerOptions;
  const trainer = new Trainer({ ...net.init({ seed: 1 }), loss, optimizer, multipliers, seed: 1, ...policy });
  const [batchAt, testAt] = [batches(train, { size: 64, seed: 1 }), batches(test, { size: 500 })];
  const accuracyOf = compile((batch) => net.evaluate(batch, trainer.context).accuracy);
  return (end: number) => {
    while (trainer.steps < end) trainer.step(batchAt(trainer.steps));
    return Array.from({ length: 20 }, (_, at) => accuracyOf(testAt(at)).item() / 20).reduce((sum, part) => sum + part);
  };
}

it('LeNet reaches 98% within 2,000 steps', () => {
  const accuracyAt = startRun();
  assert.ok([750, 1000, 1500, 2000].some((step) => accuracyAt(step) >= 0.98));
});

const skip = !process.env.DEMITENSOR_TEST_ALL && 'it needs DEMITENSOR_TEST_ALL=1';

it('LeNet reaches 99% with its solver, and every policy ends within half a point of that', { skip }, (t) => {
  const exact = startRun()(solver.steps!);
  t.diagnostic(`float32: ${exact}`);
  assert.ok(exact >= 0.99, `${exact}`);
  for (const policy of [
    { dtype: 'bfloat16' },
    { dtype: 'float16' },
    { dtype: 'bfloat16', masterWeights: false },
    { fakeQuantize: { weights: 'int4', activations: 'int8' } },
  ]) {
    const accuracy = startRun(policy)(solver.steps!);
    t.diagnostic(`${JSON.stringify(policy)}: ${accuracy}`);
    assert.ok(Math.abs(accuracy - exact) <= 0.005, `${JSON.stringify(policy)}: ${accuracy}`);
  }
});
