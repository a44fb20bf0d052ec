/** From the same weights and batches, a Trainer in float32 follows PyTorch's layers and optimisers. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { fromBytes, rand } from '../src/index.js';
import { adamW, avgPool2d, batches, crossEntropy, layers, parseNet, sgd, Trainer } from '../src/nn/index.js';
import { assertClose } from '../test/graph/support.js';
import { temporaryFolder } from '../test/package/support.js';
import { mnist } from './support/mnist.js';
import { LENET, MLP } from './support/nets.js';
import { peerSuite } from './support/peer.js';
import { torch } from './support/torch.js';

const suite = peerSuite('a Trainer beside PyTorch');
const folder = temporaryFolder();
const [STEPS, CLIP] = [12, 2];

const tagger = layers.sequential([
  layers.embedding('words', 11, 6),
  layers.layerNorm('norm', 6),
  layers.conv2d('conv', 2, 4, [3, 2], { padding: [1, 0], groups: 2, bias: false }),
  layers.batchNorm('bn', 4),
  (x) => avgPool2d(x.gelu(), 2, { stride: 1 }).reshape([-1, 32]),
  layers.rmsNorm('rms', 32),
  layers.linear('out', 32, 5),
]);
const integers = (shape, max) => rand(shape, { seed: max, max }).to('int32', { rounding: 'down' });
const words = { data: integers([40, 2, 3], 11), label: integers([40], 5) };
const taggerLoss = ({ data, label }, context) => crossEntropy(tagger.apply(data, context), label);

// They come from the built package, whose Tensor is another class.
const [data, label] = Object.values(mnist('t10k')).map((values) =>
  fromBytes(values.data, { dtype: 'uint8', shape: values.shape }),
);
const [lenet, mlp] = [LENET, MLP].map((text) => parseNet(text, { sampleShape: [1, 28, 28] }));

const OPTIMIZERS = {
  momentum: [sgd({ rate: 0.02, momentum: 0.9 }), 'SGD', { lr: 0.02, momentum: 0.9 }],
  Nesterov: [
    sgd({ rate: 0.02, momentum: 0.9, nesterov: true, weightDecay: 0.01 }),
    'SGD',
    { lr: 0.02, momentum: 0.9, nesterov: true, weight_decay: 0.01 },
  ],
  AdamW: [adamW({ rate: 0.02, weightDecay: 0.1 }), 'AdamW', { lr: 0.02, weight_decay: 0.1 }],
} as const;

for (const [name, model, loss, samples, rule] of [
  ['MLP', mlp, mlp.loss, { data, label }, 'momentum'],
  ['LeNet', lenet, lenet.loss, { data, label }, 'Nesterov'],
  ['tagger', tagger, taggerLoss, words, 'AdamW'],
] as const) {
  const [optimizer, ...theirs] = OPTIMIZERS[rule];
  const batchAt = batches(samples, { size: 16, seed: 1 });
  const taken = Array.from({ length: STEPS }, (_, step) => batchAt(step));
  const variables = model.init({ seed: 1 });
  suite.add(
    `the ${name} with ${rule} and clipping`,
    () => torch('train_net', name, Object.fromEntries(variables.params), taken, ...theirs, CLIP),
    ([steps, last]) => {
      const trainer = new Trainer({ ...variables, loss, optimizer, clipNorm: CLIP, seed: 1 });
      taken.forEach((batch, step) => {
        const result = trainer.step(batch);
        const errors = [result.loss, result.gradientNorm].map((own, at) => Math.abs(own / steps[step][at] - 1));
        assert.ok(Math.max(...errors) < 1e-4, `step ${step}: ${errors}`);
      });
      for (const [key, value] of [...trainer.params, ...trainer.state])
        assertClose(value, last[key].to('float32'), 1e-4, key);
    },
  );
}

suite.run();

it("PyTorch loads a checkpoint into the model's twin, which then gives the same results", async () => {
  const trainer = new Trainer({
    ...tagger.init({ seed: 1 }),
    loss: taggerLoss,
    optimizer: adamW({ rate: 0.02 }),
    seed: 1,
  });
  while (trainer.steps < 5) trainer.step(words);
  const path = join(folder, 'checkpoint.safetensors');
  await trainer.save(path);
  assertClose(tagger.apply(words.data, trainer.context), await torch('run_checkpoint', path, words.data), 1e-5);
});
