import { tensor, type QuantizedTensor, type Tensor } from '../../src/index.js';
import { adamW, batches, crossEntropy, layers, Trainer } from '../../src/nn/index.js';
import { uniform } from '../graph/support.js';
import { seeded } from '../support/random.js';

export const bitsOf = (named: ReadonlyMap<string, Tensor>) =>
  Array.from(named, ([name, value]) => [name, value.dtype, value.toBytes()]);

/** A trainer of the one parameter `w`. Its batch is the gradient. */
export function bySlope(w: Tensor | QuantizedTensor, options) {
  const loss = (slope, context) => context.weight('w').mul(slope).sum({ dtype: 'float32' });
  return new Trainer<Tensor>({ params: { w }, loss, seed: 1, ...options });
}

export const weightOf = (trainer) => trainer.params.get('w').toArray();

const MODEL = layers.sequential([
  layers.linear('hidden', 4, 8),
  layers.batchNorm('norm', 8),
  (x) => x.relu(),
  layers.dropout('dropout', 0.25),
  layers.linear('output', 8, 2),
]);

const points = uniform(seeded(1), [50, 4]).to('float32');
const sides = tensor(points.toArray().map(([first, second]) => Number(first > second)));

/** A small run with state, noise and a shuffle. */
export function smallRun(options = {}) {
  const trainer = new Trainer<Tensor[]>({
    ...MODEL.init({ seed: 1 }),
    loss: ([x, y], context) => crossEntropy(MODEL.apply(x, context), y),
    optimizer: adamW({ rate: (step) => 0.05 / (1 + step / 10) }),
    seed: 2,
    ...options,
  });
  const runTo = (end: number) => {
    const batchAt = batches([points, sides], { size: 16, seed: trainer.seed });
    return Array.from({ length: end - trainer.steps }, () => trainer.step(batchAt(trainer.steps)));
  };
  return { trainer, runTo, bits: () => bitsOf(new Map([...trainer.params, ...trainer.state])) };
}
