/** The values and gradients of every operation, against PyTorch. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  allClose,
  arange,
  attention,
  compile,
  lengthMask,
  tensor,
  valueAndGrad,
  type DType,
  type Tensor,
} from '../src/index.js';
import { CASES, inputsOf } from '../test/graph/cases.js';
import { assertClose, uniform } from '../test/graph/support.js';
import { seeded } from '../test/support/random.js';
import { peerSuite } from './support/peer.js';
import { torch } from './support/torch.js';

const suite = peerSuite('PyTorch');

/** The value, and the gradients of its sum under the weights. */
function differentiate(run: (...inputs: Tensor[]) => Tensor, inputs: Tensor[], weights: Tensor) {
  const [[, value], gradients] = valueAndGrad((leaves: Tensor[]) => {
    const value = run(...leaves);
    return [value.mul(weights).sum(), value];
  })(inputs);
  return [value, ...gradients];
}

// PyTorch answers in float64, from inputs that are already rounded, so each tolerance is for our error alone.
const TOLERANCES = { float64: 1e-12, float32: 1e-5, float16: 2 ** -8, bfloat16: 2 ** -5 };

CASES.filter((each) => each.torch).forEach((each, position) => {
  const narrow = (['float32', 'bfloat16', 'float16'] as const)[position % 3];
  for (const dtype of ['float64', narrow] as const) {
    const inputs = inputsOf(each).map((input) => input.to(dtype));
    const weights = uniform(seeded(2), each.run(...inputs).shape).to(dtype);
    suite.add(
      `${each.name} in ${dtype}`,
      () =>
        torch(
          'differentiate',
          each.torch,
          inputs.map((input) => input.to('float64')),
          weights.to('float64'),
        ),
      (expected: Tensor[]) => {
        const ours = dtype === 'float64' ? differentiate : compile(differentiate);
        ours(each.run, inputs, weights).forEach((actual, at) =>
          assertClose(actual, expected[at].to(dtype), TOLERANCES[dtype], at === 0 ? 'the value' : `gradient ${at - 1}`),
        );
      },
    );
  }
});

const SPECIAL = [0, -0, 0.5, -2.5, 1.5, 3, Infinity, -Infinity, NaN];
const PAIRS = [tensor(SPECIAL, { shape: [-1, 1] }), tensor(SPECIAL)];
const ROWS = [
  tensor([
    [1, 7, 7, -2],
    [0, 0, 0, 0],
    [3, NaN, 9, NaN],
    [-Infinity, 2, 0, 5],
  ]),
];
const INTEGERS = [
  tensor(
    [
      [100, -128, 7],
      [0, 127, -3],
    ],
    { dtype: 'int8' },
  ),
  tensor([3, -1, 90], { dtype: 'int8' }),
];
type Row = [expression: string, inputs: Tensor[], run: (...inputs: Tensor[]) => Tensor];

/** Operations with no gradient, and values at which there is none. */
const VALUES: Row[] = [
  ...['eq', 'ne', 'lt', 'le', 'gt', 'ge', 'minimum', 'maximum', 'pow'].map((name): Row => [
    `a.${name}(b)`,
    PAIRS,
    (a, b) => a[name](b),
  ]),
  ...['and', 'or'].map((name): Row => [`a.logical_${name}(b)`, PAIRS, (a, b) => a[name](b)]),
  ...[
    'abs',
    'floor',
    'ceil',
    'trunc',
    'round',
    'relu',
    'sqrt',
    'rsqrt',
    'exp',
    'log',
    'sin',
    'cos',
    'tanh',
    'erf',
    'sigmoid',
  ].map((name): Row => [`a.${name}()`, PAIRS, (a) => a[name]()]),
  ['a.logical_not()', PAIRS, (a) => a.not()],
  ['a.isnan()', PAIRS, (a) => a.isNaN()],
  ['a.isfinite()', PAIRS, (a) => a.isFinite()],
  ['a.clamp(b, torch.tensor(1.0))', PAIRS, (a, b) => a.clamp(b, 1)],
  ...['any', 'all', 'sum', 'mean', 'cumsum', 'softmax'].map((name): Row => [
    `a.${name}(1)`,
    ROWS,
    (a) => a[name]({ axis: 1 }),
  ]),
  ...['min', 'max'].flatMap((name): Row[] => [
    [`a.a${name}(1)`, ROWS, (a) => a[name]({ axis: 1 })],
    [`a.arg${name}(1).int()`, ROWS, (a) => a[`arg${name}`]({ axis: 1 })],
    [`a.arg${name}().int()`, INTEGERS, (a) => a[`arg${name}`]()],
  ]),
  ['a.sort(dim=1, descending=True, stable=True).indices[:, :3].int()', ROWS, (a) => a.topk(3).indices],
  ['a.topk(3).values', ROWS, (a) => a.topk(3).values],
  ['(a * b + a).abs().maximum(-b)', INTEGERS, (a, b) => a.mulAdd(b, a).abs().maximum(b.neg())],
  ['a.sum(0)', INTEGERS, (a) => a.sum({ axis: 0 })],
  ['a.cumsum(1)', INTEGERS, (a) => a.cumsum()],
  ['a / b', INTEGERS, (a, b) => a.div(b)],
  ['torch.arange(2, -1, -0.75)', [], () => arange(-1, { start: 2, step: -0.75 })],
  ['torch.arange(4) < b[:, None]', INTEGERS, (_, b) => lengthMask(b, 4)],
  [
    'torch.tensor(torch.allclose(a, a * 1.000001))',
    INTEGERS.map((each) => each.to('float32')),
    (a) => tensor(allClose(a, a.mul(1.000001)), { dtype: 'bool' }),
  ],
  [
    'attention(a, a, a, torch.tensor([[True, True], [False, False]]))',
    [
      tensor([
        [1, 2],
        [0.5, -1],
      ]),
    ],
    (a) =>
      attention(a, a, a, {
        mask: tensor(
          [
            [1, 1],
            [0, 0],
          ],
          { dtype: 'bool' },
        ),
      }),
  ],
];

for (const [expression, inputs, run] of VALUES) {
  suite.add(
    expression,
    () => torch('evaluate', expression, inputs),
    (expected: Tensor) => assertClose(run(...inputs), expected, 1e-6),
  );
}

const CORNERS = tensor([0, 1, 1, -1]);
for (const [expression, run] of Object.entries<(a: Tensor) => Tensor>({
  'a.abs()': (a) => a.abs(),
  'a.relu()': (a) => a.relu(),
  'a.amax()': (a) => a.max(),
  'a.maximum(torch.tensor(1.0))': (a) => a.maximum(1),
  'a.pow(0)': (a) => a.pow(0),
  'a.abs().sqrt()': (a) => a.abs().sqrt(),
  'a.abs().pow(a + 2)': (a) => a.abs().pow(a.add(2)),
  '(a * 0).norm()': (a) => a.mul(0).norm(),
  '(a * 0).std(correction=0)': (a) => a.mul(0).std(),
  'F.normalize(a - a.detach(), dim=0)': (a) => a.sub(a.stopGradient()).normalize(),
})) {
  suite.add(
    `the gradient of ${expression} at its corners`,
    () => torch('differentiate', expression, [CORNERS], tensor(1)),
    ([, expected]: Tensor[]) => assertClose(differentiate(run, [CORNERS], tensor(1))[1], expected, 1e-6),
  );
}

suite.run();

const described = (x: Tensor) => [x.dtype, x.toArray()];
const of = (values, dtype: DType = 'float32') => tensor(values, { dtype });
type Difference = [
  name: string,
  expression: string,
  input: Tensor,
  run: (a: Tensor) => Tensor,
  ours: unknown,
  theirs: unknown,
];

const VALUE_DIFFERENCES: Difference[] = [
  ['the default correction', 'a.var()', of([1, 3]), (a) => a.variance(), ['float32', 1], ['float32', 2]],
  ['the dtype of indices', 'a.argmax()', of([1, 3]), (a) => a.argmax(), ['int32', 1], ['int64', 1n]],
  ['the sign of NaN', 'a.sign()', of([NaN]), (a) => a.sign(), ['float32', [NaN]], ['float32', [0]]],
  ['an integer to a power', 'a.pow(2)', of([20], 'int8'), (a) => a.pow(2), ['float32', [400]], ['int8', [-112]]],
  ['a sum of unsigned integers', 'a.sum()', of([1, 3], 'uint8'), (a) => a.sum(), ['uint64', 4n], ['int64', 4n]],
  ['a sum over no axes', 'a.sum(())', of([1, 3]), (a) => a.sum({ axis: [] }), ['float32', [1, 3]], ['float32', 4]],
];

for (const [name, expression, input, run, ours, theirs] of VALUE_DIFFERENCES) {
  it(`differs from PyTorch in ${name}`, async () => {
    assert.deepEqual([run(input), await torch('evaluate', expression, [input])].map(described), [ours, theirs]);
  });
}

const GRADIENT_DIFFERENCES: Difference[] = [
  ['through bfloat16', 'a.bfloat16().float() * 257', of(1), (a) => a.to('bfloat16').to('float32').mul(257), 257, 256],
  ['through an integer', 'a.int().float() + a', of(1), (a) => a.to('int32').to('float32').add(a), 2, 1],
  [
    'of a value with several consumers',
    'a + a + a * 256',
    of(1, 'bfloat16'),
    (a) => a.add(a).add(a.mul(256)),
    258,
    256,
  ],
  ['of relu at NaN', 'a.relu()', of(NaN), (a) => a.relu(), 0, 1],
  ['of clamp at a bound', 'a.clamp(0, 1)', of(1), (a) => a.clamp(0, 1), 1, 0],
  ['of clamp at NaN', 'a.clamp(0, 1)', of(NaN), (a) => a.clamp(0, 1), 1, 0],
];

for (const [name, expression, input, run, ours, theirs] of GRADIENT_DIFFERENCES) {
  it(`differs from PyTorch in the gradient ${name}`, async () => {
    const one = tensor(1, { dtype: input.dtype });
    const results = [differentiate(run, [input], one), await torch('differentiate', expression, [input], one)];
    assert.deepEqual(
      results.map(([, gradient]) => gradient.item()),
      [ours, theirs],
    );
  });
}
