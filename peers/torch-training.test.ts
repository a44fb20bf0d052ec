/** Compiled training of a small transformer block, against PyTorch's own layer, loss and optimiser. */
import { arange, attention, compile, linear, tensor, valueAndGrad, type DType, type Tensor } from '../src/index.js';
import { assertClose, uniform } from '../test/graph/support.js';
import { seeded } from '../test/support/random.js';
import { peerSuite } from './support/peer.js';
import { torch } from './support/torch.js';

const suite = peerSuite('training beside PyTorch');

type Parameters = Record<string, Tensor>;
const [BATCH, LENGTH, WIDTH, HEADS, HIDDEN, WORDS] = [3, 7, 24, 2, 40, 19];
const [STEPS, RATE] = [5, 0.05];

const SHAPES = {
  embedding: [WORDS, WIDTH],
  'self_attn.in_proj_weight': [3 * WIDTH, WIDTH],
  'self_attn.in_proj_bias': [3 * WIDTH],
  'self_attn.out_proj.weight': [WIDTH, WIDTH],
  'self_attn.out_proj.bias': [WIDTH],
  'linear1.weight': [HIDDEN, WIDTH],
  'linear1.bias': [HIDDEN],
  'linear2.weight': [WIDTH, HIDDEN],
  'linear2.bias': [WIDTH],
  'norm1.weight': [WIDTH],
  'norm1.bias': [WIDTH],
  'norm2.weight': [WIDTH],
  'norm2.bias': [WIDTH],
};

const mapValues = <T>(record: Record<string, T>, change: (value: T, name: string) => Tensor): Parameters =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value, name)]));

function loss(parameters: Parameters, tokens: Tensor, targets: Tensor) {
  const dense = (x: Tensor, name: string) =>
    linear(x, parameters[`${name}weight`], { bias: parameters[`${name}bias`] });
  const norm = (x: Tensor, name: string) =>
    x.layerNorm({ weight: parameters[`${name}.weight`], bias: parameters[`${name}.bias`] });

  let x = parameters.embedding.take(tokens);
  const [query, key, value] = dense(norm(x, 'norm1'), 'self_attn.in_proj_')
    .split(3, { axis: -1 })
    .map((part) => part.reshape([BATCH, LENGTH, HEADS, -1]).transpose([0, 2, 1, 3]));
  const heard = attention(query, key, value, { causal: true }).transpose([0, 2, 1, 3]).reshape(x.shape);
  x = x.add(dense(heard, 'self_attn.out_proj.'));
  x = x.add(dense(dense(norm(x, 'norm2'), 'linear1.').gelu(), 'linear2.'));

  const places = arange(targets.size, { dtype: 'int32' }).mulAdd(WORDS, targets.reshape([-1]));
  return linear(x, parameters.embedding).logSoftmax().reshape([-1]).take(places).mean().neg();
}

/** The weights stay in their own dtype, and the block is computed in `working`. */
const step = compile(({ parameters, velocities }, tokens: Tensor, targets: Tensor, working: DType) => {
  const [value, gradients] = valueAndGrad((own: Parameters) =>
    loss(
      mapValues(own, (each) => each.to(working)),
      tokens,
      targets,
    ),
  )(parameters);
  const next = mapValues(gradients, (gradient, name) => velocities[name].mulAdd(0.9, gradient));
  return {
    value,
    gradients,
    velocities: next,
    parameters: mapValues(next, (velocity, name) => velocity.mulAdd(-RATE, parameters[name])),
  };
});

const random = seeded(1);
const start = mapValues(SHAPES, (shape, name) =>
  uniform(random, shape, -0.3, 0.3).add(/norm.\.weight/.test(name) ? 1 : 0),
);
const [tokens, targets] = [0, 1].map(() =>
  tensor(
    Int32Array.from({ length: BATCH * LENGTH }, () => random.integer(0, WORDS - 1)),
    { shape: [BATCH, LENGTH] },
  ),
);

for (const [stored, working, tolerance] of [
  ['float64', 'float64', 1e-12],
  ['float32', 'float32', 1e-5],
  ['float32', 'float16', 3e-3],
  ['float32', 'bfloat16', 2e-2],
] as const) {
  suite.add(
    `${STEPS} steps in ${working} give the losses and gradients of float64`,
    () => torch('train', start, tokens, targets, HEADS, STEPS, RATE),
    (history: { loss: Tensor; gradients: Parameters }[]) => {
      let parameters = mapValues(start, (each) => each.to(stored));
      let velocities = mapValues(parameters, (each) => each.mul(0));
      history.forEach((expected, at) => {
        const result = step({ parameters, velocities }, tokens, targets, working);
        ({ parameters, velocities } = result);
        assertClose(result.value, expected.loss.to(working), tolerance, `step ${at}, the loss`);
        for (const [name, gradient] of Object.entries(expected.gradients)) {
          // Gradients are well under 1, so each is judged beside its own largest element.
          const scale = gradient.abs().max().item() as number;
          assertClose(
            result.gradients[name].div(scale),
            gradient.div(scale).to(stored),
            3 * tolerance,
            `step ${at}, ${name}`,
          );
        }
      });
    },
  );
}

suite.run();
