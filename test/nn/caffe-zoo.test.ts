/** Caffe's own examples and models, and the older forms that they use. */
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import { arange, rand } from '../../src/index.js';
import { parseNet, parseSolver, Trainer } from '../../src/nn/index.js';

const ZOO = new URL('../../../shared/vectors/caffe-zoo/', import.meta.url);
const DIGIT = [1, 28, 28];
const LENET = 'mnist/lenet_consolidated_solver';

describe("Caffe's zoo", { skip: !existsSync(ZOO) && '../shared/vectors/caffe-zoo is absent' }, () => {
  const textOf = (name: string) =>
    readFileSync(new URL(`${name.startsWith('bvlc') ? 'models' : 'examples'}/${name}.prototxt`, ZOO), 'utf8');
  /** The counts of parameters are sums over the files' sizes; the last two are also the published ones. */
  const CASES: [net: string, solver: string, sample: number[], parameters: number][] = [
    [LENET, LENET, DIGIT, 431_080],
    [LENET, 'mnist/lenet_solver_rmsprop', DIGIT, 431_080],
    ['mnist/mnist_autoencoder', 'mnist/mnist_autoencoder_solver_adagrad', DIGIT, 2_837_314],
    ['mnist/mnist_autoencoder', 'mnist/mnist_autoencoder_solver_adadelta', DIGIT, 2_837_314],
    ['siamese/mnist_siamese_train_test', 'siamese/mnist_siamese_solver', [2, 28, 28], 431_102],
    ['cifar10/cifar10_full_train_test', 'cifar10/cifar10_full_solver', [3, 32, 32], 89_578],
    ['bvlc_alexnet/train_val', 'bvlc_alexnet/solver', [3, 256, 256], 60_965_224],
    ['bvlc_googlenet/train_val', 'bvlc_googlenet/quick_solver', [3, 256, 256], 13_378_280],
  ];
  for (const [netName, solverName, sampleShape, parameters] of CASES) {
    it(`${solverName} lowers the loss of a batch`, () => {
      const net = parseNet(textOf(netName), { sampleShape, batchSize: 2 });
      const batch = { data: rand([2, ...sampleShape], { seed: 1, max: 255 }), label: arange(2, { dtype: 'int32' }) };
      const { trainerOptions } = parseSolver(textOf(solverName), net);
      // Two rows do not bear the rates that are meant for a hundred.
      const multipliers = (name: string) => ({ ...net.multipliers(name), rate: 0.01 });
      const trainer = new Trainer({
        ...net.init({ seed: 1, data: batch.data }),
        ...trainerOptions,
        multipliers,
        seed: 1,
      });
      assert.equal(
        [...trainer.params.values()].reduce((sum, { size }) => sum + size, 0),
        parameters,
      );
      const lossNow = () => net.evaluate(batch, trainer.context).loss!.item();
      const before = lossNow();
      while (trainer.steps < 2) trainer.step(batch);
      assert.ok(lossNow() < before, `${before} became ${lossNow()}`);
    });
  }
});

it('reads the older layers, in a solver that holds them', () => {
  const dense = (name: string, bottom: string) =>
    `layers { name: "${name}" type: INNER_PRODUCT bottom: "${bottom}" top: "${name}" param: "w" blobs_lr: [3, 2] weight_decay: [1, 0]
              inner_product_param { num_output: 400 weight_filler { type: "gaussian" sparse: 40 } } }`;
  const text = `base_lr: 1 net_param { name: "old"
    layers { name: "in" type: DATA top: "data" top: "label" data_param { batch_size: 2 } }
    ${dense('a', 'data')} ${dense('b', 'a')}
    layers { name: "loss" type: SOFTMAX_LOSS bottom: "b" bottom: "label" } }`;
  const net = parseNet(text, { sampleShape: [400] });
  const { params } = net.init({ seed: 1 });
  assert.deepEqual([net.name, ...params.keys()], ['old', 'w', 'a.bias', 'b.bias']);
  assert.deepEqual(['w', 'b.bias'].map(net.multipliers), [
    { rate: 3, weightDecay: 1 },
    { rate: 2, weightDecay: 0 },
  ]);
  // A tenth of the weights are normal values, and the rest zeros.
  const weight = params.get('w')!;
  for (const share of [weight.ne(0).to('float32').mean(), weight.mul(weight).mean()])
    assert.ok(Math.abs(Number(share.item()) - 0.1) < 0.007);

  assert.deepEqual([net.warnings, parseSolver(text, net).warnings], [[], []]);
  assert.match(parseSolver(`${text} max_iter: 1`, net).warnings.join(), /net_param is ignored/);
  assert.throws(() => parseNet('layers { layer { name: "in" type: "data" } }'), /oldest form/);
});
