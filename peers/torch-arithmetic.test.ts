import assert from 'node:assert/strict';
import { finfo, linear, randn, tensor } from '../src/index.js';
import { assertSameBits } from './support/compare.js';
import { peerSuite } from './support/peer.js';
import { FP8, randomBits } from './support/probes.js';
import { torch } from './support/torch.js';

const suite = peerSuite('PyTorch arithmetic');
const OPERATIONS = ['add', 'sub', 'mul', 'div'];
const HALVES = ['float16', 'bfloat16'];
const DTYPES = ['float64', 'float32', ...HALVES, 'int8', 'uint8', 'int16', 'int32', 'int64'];

function sameArithmetic(name, pairs, operations = OPERATIONS) {
  const cases = pairs.flatMap(([left, right]) => operations.map((operation) => ({ left, right, operation })));
  suite.add(
    name,
    () => Promise.all(cases.map(({ left, right, operation }) => torch('call', operation, left, right))),
    (answers) =>
      cases.forEach(({ left, right, operation }, position) =>
        assertSameBits(left[operation](right), answers[position], `${operation} by ${right.dtype ?? right}`),
      ),
  );
}

for (const dtype of DTYPES) {
  const left = randomBits(dtype, [3, 37, 19]);
  const others = [[3, 37, 19], [19], [37, 1], [2, 1, 1, 1]].map((shape) => randomBits(dtype, shape, 2));
  const near = [3, 4].map((seed) => randn([1001], { seed }).mul(20).to(dtype));
  const pairs = [...others.map((right) => [left, right]), [left.transpose(), others[0].transpose()], near, [left, 3]];
  sameArithmetic(`${dtype}, broadcast and strided`, pairs);
}

/** PyTorch rounds such an integer to the float's dtype first. The last test below shows it. */
const roundsFirst = (float, integer) => HALVES.includes(float) && /^int(16|32|64)/.test(integer);

for (const dtype of DTYPES) {
  const others = DTYPES.filter((other) => other !== dtype && !roundsFirst(dtype, other) && !roundsFirst(other, dtype));
  sameArithmetic(
    `${dtype} with other dtypes`,
    others.map((other) => [randomBits(dtype, [301]), randomBits(other, [301], 2)]),
  );
}

sameArithmetic(
  '16-bit floats times and over a fraction',
  HALVES.map((dtype) => [randomBits(dtype, [2001]), 0.1]),
  ['mul', 'div'],
);

const SHAPES = [
  [
    [67, 129],
    [129, 45],
  ],
  [
    [1, 700],
    [700, 130],
  ],
  [
    [300, 1100],
    [1100, 3],
  ],
  [
    [2, 1, 9, 33],
    [3, 33, 17],
  ],
  [[50], [4, 50, 7]],
  [[6, 50], [50]],
];

/** Both sides round a float32 sum once, but add in different orders. `depth` normal products sum to about √depth. */
function assertClose(ours, theirs, depth) {
  assert.deepEqual([ours.dtype, ours.shape], [theirs.dtype, theirs.shape]);
  const [left, right] = [ours.toFloat64Array(), theirs.toFloat64Array()];
  const summing = finfo(ours.dtype === 'float64' ? 'float64' : 'float32').eps * depth * 4;
  left.forEach((value, index) => {
    const tolerance = finfo(ours.dtype).eps * Math.abs(right[index]) + summing;
    if (!(Math.abs(value - right[index]) <= tolerance))
      assert.fail(`${ours.shape} at ${index}: ours is ${value} and theirs ${right[index]}`);
  });
}

for (const dtype of ['float64', 'float32', ...HALVES, ...FP8]) {
  // PyTorch has no plain product of fp8, so it widens those first.
  const [widen, options] = FP8.includes(dtype) ? [['call_in', 'float32'], { dtype: 'float32' }] : [['call'], {}];
  const ask = (...args) => torch(widen[0], ...widen.slice(1), ...args);
  const normal = (shape, seed) => randn(shape, { seed, dtype });

  const pairs = SHAPES.map((shapes) => shapes.map(normal));
  pairs.push([normal([129, 67], 1).transpose(), normal([45, 129], 2).transpose()]);
  suite.add(
    `matmul in ${dtype}`,
    () => Promise.all(pairs.map((pair) => ask('matmul', ...pair))),
    (answers) =>
      pairs.forEach(([left, right], position) =>
        assertClose(left.matmul(right, options), answers[position], left.shape.at(-1)),
      ),
  );

  const [weight, bias] = [normal([130, 384], 1), normal([130], 2)];
  const inputs = [
    [1, 384],
    [8, 384],
    [70, 384],
  ].map((shape) => normal(shape, 3));
  suite.add(
    `linear in ${dtype}`,
    () => Promise.all(inputs.map((input) => ask('linear', input, weight, bias))),
    (answers) =>
      inputs.forEach((input, position) =>
        assertClose(linear(input, weight, { bias, ...options }), answers[position], 384),
      ),
  );
}

const INT8_PAIRS = SHAPES.slice(0, 3).map((shapes) => shapes.map((shape, seed) => randomBits('int8', shape, seed)));

suite.add(
  'matmul and linear in int8',
  () => Promise.all(INT8_PAIRS.map((pair) => torch('call_in', 'int32', 'matmul', ...pair))),
  (answers) =>
    INT8_PAIRS.forEach(([left, right], position) => {
      assertSameBits(left.matmul(right), answers[position]);
      assertSameBits(linear(left, right.transpose().contiguous()), answers[position]);
    }),
);

const of = (dtype, data) => tensor(data, { dtype });

/** Where PyTorch departs from our contract: the operation, its operands, and the results that we and it give. */
const DIFFERENCES = {
  'int8 products wrap in int8, where we give int32': [
    'matmul',
    of('int8', [[100]]),
    of('int8', [[3]]),
    of('int32', [[300]]),
    of('int8', [[44]]),
  ],
  'a tensor of rank 0 does not promote, where rank never matters to us': [
    'mul',
    of('float16', [3]),
    of('float32', 2),
    of('float32', [6]),
    of('float16', [6]),
  ],
  'a number is rounded to float16 before it is added, where we round only the sum': [
    'add',
    of('float16', [-1]),
    1 + 2 ** -12,
    of('float16', [2 ** -12]),
    of('float16', [0]),
  ],
  'an integer is rounded to float16 before it is used, where we round only the result': [
    'mul',
    of('float16', [0.25, 1]),
    of('int32', [65536, 2]),
    of('float16', [16384, 2]),
    of('float16', [Infinity, 2]),
  ],
} as const;

for (const [name, [operation, left, right, ours, theirs]] of Object.entries(DIFFERENCES)) {
  suite.add(
    `differs: ${name}`,
    () => torch('call', operation, left, right),
    (answer) => {
      assertSameBits(left[operation](right), ours);
      assertSameBits(answer, theirs);
    },
  );
}

suite.run();
