/** From the same weights and batches, a Trainer in float32 follows PyTorch's layers and optimisers. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { fromBytes, rand, randn, tensor, valueAndGrad, type Tensor } from '../src/index.js';
import {
  adaDelta,
  adaGrad,
  adamW,
  avgPool2d,
  batches,
  Context,
  crossEntropy,
  layers,
  parseNet,
  rmsProp,
  sgd,
  Trainer,
} from '../src/nn/index.js';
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
  AdaGrad: [adaGrad({ rate: 0.02, weightDecay: 0.1 }), 'Adagrad', { lr: 0.02, weight_decay: 0.1 }],
  RMSProp: [rmsProp({ rate: 0.002, weightDecay: 0.1 }), 'RMSprop', { lr: 0.002, weight_decay: 0.1 }],
  AdaDelta: [adaDelta({ rate: 1, weightDecay: 0.1 }), 'Adadelta', { lr: 1, weight_decay: 0.1 }],
} as const;

for (const [name, model, loss, samples, rule] of [
  ['MLP', mlp, mlp.loss, { data, label }, 'momentum'],
  ['LeNet', lenet, lenet.loss, { data, label }, 'Nesterov'],
  ...(['AdamW', 'AdaGrad', 'RMSProp', 'AdaDelta'] as const).map(
    (rule) => ['tagger', tagger, taggerLoss, words, rule] as const,
  ),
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

const onData = (layers: string) =>
  `layer { name: "in" type: "Data" top: "data" top: "label" data_param { batch_size: 4 } } ${layers}`;
const normalized = (settings: string) =>
  `layer { type: "LRN" bottom: "data" top: "out" lrn_param { alpha: 0.8 beta: 0.6 ${settings} } }
   layer { type: "EuclideanLoss" bottom: "out" bottom: "label" top: "loss" }`;
const paired = (settings: string) =>
  `layer { type: "Slice" bottom: "data" top: "left" top: "right" }
   layer { type: "ContrastiveLoss" bottom: "left" bottom: "right" bottom: "label" top: "loss" contrastive_loss_param { ${settings} } }`;
const sigmoidal = (settings: string) =>
  `layer { type: "SigmoidCrossEntropyLoss" bottom: "data" bottom: "label" top: "loss" loss_param { ${settings} } }`;
const images = randn([4, 6, 5, 3], { seed: 1 });
const [pairs, alike] = [randn([9, 6], { seed: 2 }), integers([9], 2)];
const [scores, targets] = [
  tensor([
    [0, 90, -90],
    [1.5, -0.3, 0],
  ]),
  tensor([
    [1, 0, 0.25],
    [-1, 1, 0.75],
  ]),
];

for (const [name, nodes, given, label] of [
  ['across channels', normalized('k: 2'), images, images.neg()],
  ['within a channel', normalized('local_size: 3 norm_region: WITHIN_CHANNEL'), images, images.neg()],
  ['contrastive', paired('margin: 2.5'), pairs, alike],
  ['legacy contrastive', paired('margin: 6 legacy_version: true'), pairs, alike],
  ['sigmoid', sigmoidal(''), scores, targets.abs()],
  ['sigmoid, ignoring', sigmoidal('ignore_label: -1 normalization: VALID'), scores, targets],
] as const) {
  suite.add(
    `the loss and gradient of Caffe's node: ${name}`,
    () => torch('caffe_node', name, given, label),
    (expected) => {
      const net = parseNet(onData(nodes), { sampleShape: given.shape.slice(1), labelShape: label.shape.slice(1) });
      const ours = valueAndGrad((x: Tensor) => net.loss({ data: x, label }, new Context({ params: {} })))(given);
      ours.forEach((each, at) => assertClose(each, expected[at], 1e-5));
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
