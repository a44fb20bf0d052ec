import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  attention,
  compile,
  linear,
  quantize,
  rand,
  randn,
  tensor,
  valueAndGrad,
  type Tensor,
} from '../../src/index.js';
import { adamW, crossEntropy, layers, linearCrossEntropy, recompute, Trainer } from '../../src/nn/index.js';
import { callsOf } from '../../src/tensor/transforms.js';
import { assertClose } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';
import { seeded } from '../support/random.js';
import { bitsOf } from './support.js';

/** The memory that a compiled call takes for its intermediates. */
function workspaceOf(fn, ...args: unknown[]) {
  const { executable, inputs } = callsOf(fn, [])(args);
  let taken = 0;
  const stop = new Error('measured');
  assert.throws(() => executable.runAsync(inputs, (bytes) => ((taken = bytes), assert.fail(stop))), stop);
  return taken;
}

const WAYS = {
  kept: (fn) => fn,
  recomputed: recompute,
  'but for products': (fn) => recompute(fn, { products: false }),
};

onEachBackend('recompute', () => {
  for (const dtype of ['float32', 'bfloat16'] as const) {
    it(`changes no bit of a run in ${dtype}, with its noise and running statistics`, () => {
      const blocks = [0, 1, 2].map((at) =>
        layers.sequential([
          layers.linear(`up${at}`, 8, 16),
          layers.batchNorm(`norm${at}`, 16),
          (x) => attention(x, x, x.gelu(), { causal: true }),
          layers.dropout(`drop${at}`, 0.3),
          layers.linear(`down${at}`, 16, 8),
        ]),
      );
      const [kept, ...others] = Object.values(WAYS).map((way) => {
        const trainer = new Trainer<Tensor>({
          ...layers.sequential(blocks).init({ seed: 1 }),
          loss: (x, context) =>
            blocks
              .reduce(
                way((y, block) => block.apply(y, context).add(y)),
                x,
              )
              .tanh()
              .mean(),
          optimizer: adamW({ rate: 0.01 }),
          dtype,
          seed: 1,
        });
        const steps = [1, 2, 3].map((seed) => trainer.step(randn([12, 8], { seed })));
        return [steps, bitsOf(trainer.params), bitsOf(trainer.state)];
      });
      for (const other of others) assert.deepEqual(other, kept);
    });
  }
});

it('changes no bit of random programs, whose blocks nest, share values, and feed the result alone', () => {
  const random = seeded(7);
  const STEPS = [
    (a, b) => a.mul(b),
    (a, b) => a.matmul(b),
    (a) => a.softmax(),
    (a, b) => a.add(b).tanh(),
    (a) => a.transpose(),
    (a) => a.layerNorm(),
  ];
  for (let round = 0; round < 25; round++) {
    const program = (depth: number) =>
      Array.from({ length: random.integer(2, 4) }, () =>
        depth > 0 && random.integer(0, 1)
          ? program(depth - 1)
          : { step: STEPS[random.integer(0, STEPS.length - 1)], back: random.integer(1, 6) },
      );
    const items = program(2);
    const [kept, ...others] = Object.values(WAYS).map((way) => {
      const fn = (inputs: Tensor[]) => {
        const values = [...inputs];
        let total = tensor(0);
        const run = (own) => {
          for (const item of own) {
            if (Array.isArray(item)) way(run)(item);
            else values.push(item.step(values.at(-1), values.at(-item.back) ?? values[0]));
          }
          total = total.add(values.at(-1)!.mul(values.at(-2)!).mean());
        };
        run(items);
        return [total, values.at(-2)!] as const;
      };
      return compile(valueAndGrad(fn))([1, 2].map((seed) => randn([5, 5], { seed })))
        .flat()
        .map((each) => each.toBytes());
    });
    for (const other of others) assert.deepEqual(other, kept, `round ${round}`);
  }
});

it("keeps a block's input, or its products too, and nothing else", () => {
  const [x, depth] = [randn([512, 16], { seed: 1 }), 24];
  const weights = Array.from({ length: depth }, (_, seed) => randn([128, 16], { seed }));
  const [kept, recomputed, products] = Object.values(WAYS).map((way) => {
    const block = way((y: Tensor, weight: Tensor) => linear(y, weight).layerNorm().sin().tanh().matmul(weight));
    return (
      workspaceOf(
        valueAndGrad((own: Tensor[]) => own.reduce(block, x).sum()),
        weights,
      ) /
      (4 * 512 * 128)
    );
  });
  // In units of a block's inner value, of which the input is an eighth. The rest is one block's work.
  assert.ok(
    kept > 3 * depth && products < (9 / 8) * depth + 8 && recomputed < depth / 8 + 8,
    `${[kept, recomputed, products]}`,
  );
});

it('holds no activation for the gradient of a weight once the pass has gone by it', () => {
  const [x, depth] = [randn([512, 32], { seed: 1 }), 24];
  const weights = Array.from({ length: depth }, (_, seed) => randn([32, 32], { seed }));
  const bytes = workspaceOf(
    valueAndGrad((own: Tensor[]) => own.reduce((y, weight) => linear(y, weight), x).sum()),
    weights,
  );
  assert.ok(bytes < (depth + 4) * x.byteLength, `${bytes / x.byteLength}`);
});

it('linearCrossEntropy gives the loss and gradients of the whole, with one slice of logits at a time', () => {
  const [rows, classes] = [2 * 33, 1 << 18];
  const inputs = {
    x: randn([2, 33, 4], { seed: 1 }),
    weight: randn([classes, 4], { seed: 2 }),
    bias: randn([classes], { seed: 3 }),
  };
  const labels = rand([2, 33], { seed: 4, max: 9 }).to('int32', { rounding: 'down' });
  const options = { ignoreLabel: 3, smoothing: 0.1 };
  const whole = valueAndGrad(({ x, weight, bias }) => crossEntropy(linear(x, weight, { bias }), labels, options));
  const sliced = valueAndGrad(({ x, weight, bias }) => linearCrossEntropy(x, weight, labels, { bias, ...options }));
  const [[expected, slopes], [actual, found]] = [whole, sliced].map((fn) => compile(fn)(inputs));
  assertClose(actual, expected, 1e-5);
  for (const name of Object.keys(inputs)) assertClose(found[name], slopes[name], 1e-4, name);

  const long = { ...inputs, x: randn([60 * rows, 4], { seed: 1 }) };
  const all = rand([60 * rows], { seed: 4, max: 9 }).to('int32', { rounding: 'down' });
  const bytes = workspaceOf(
    valueAndGrad(({ x, weight }) => linearCrossEntropy(x, weight, all)),
    long,
  );
  assert.ok(bytes < 6 * 64 * classes * 4, `${bytes}`);
});

it('linearCrossEntropy takes packed weights, each reduction, and no rows', () => {
  const [x, weight, labels] = [
    randn([2, 3, 32], { seed: 1 }),
    quantize(randn([5, 32], { seed: 2 }), 'q4_0'),
    tensor([
      [0, 1, 2],
      [3, 4, 0],
    ]),
  ];
  for (const reduction of ['mean', 'sum', 'none'] as const)
    assertClose(
      linearCrossEntropy(x, weight, labels, { reduction }),
      crossEntropy(linear(x, weight.to('float32')), labels, { reduction }),
      1e-5,
    );
  assert.equal(linearCrossEntropy(x.slice(0, 0), weight, labels.slice(0, 0)).item(), 0);
  assert.throws(() => linearCrossEntropy(x, weight, labels.transpose()), { code: 'INVALID_SHAPE' });
  assert.throws(() => linearCrossEntropy(x, weight, labels.add(1)), { code: 'INDEX_OUT_OF_RANGE' });
});
