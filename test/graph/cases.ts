/** Every differentiable operation, with inputs at which it is smooth. The peer tests hold the same table to PyTorch. */
import { attention, concat, linear, rotary, stack, tensor, where, type Tensor } from '../../src/index.js';
import { avgPool2d, batchNorm, conv2d, crossEntropy, maxPool2d, meanSquaredError } from '../../src/nn/index.js';
import { seeded } from '../support/random.js';
import { uniform } from './support.js';

export interface Case {
  readonly name: string;
  /** Each input's shape, as in `2x3`. A `+` before it keeps the values positive, and `.` is rank 0. */
  readonly inputs: string;
  run(...inputs: Tensor[]): Tensor;
  /** The same in Python, over inputs a, b, c and d. Absent where PyTorch has nothing like it. */
  readonly torch?: string;
}

export function inputsOf({ inputs }: Case, seed = 1) {
  const random = seeded(seed);
  return inputs.split(' ').map((text) => {
    const shape = (text.match(/\d+/g) ?? []).map(Number);
    return text.startsWith('+') ? uniform(random, shape, 0.5, 2) : uniform(random, shape);
  });
}

const row = (name: string, inputs: string, run: Case['run'], torch?: string): Case => ({
  name: `${name} of ${inputs}`,
  inputs,
  run,
  torch,
});

const BROADCASTS = ['2x3 +2x3', '2x1x3 +4x1', '. +3', '0x3 +1x3'];
const AXES = [undefined, 0, -1, [0, 2]];
const dim = (axis: number | number[] | undefined) => (axis === undefined ? '(0, 1, 2)' : `(${axis},)`);
const MASK = tensor(
  [
    [1, 0, 1, 1],
    [0, 1, 0, 0],
    [1, 1, 1, 0],
  ],
  { dtype: 'bool' },
);
const TORCH_MASK = 'torch.tensor([[1, 0, 1, 1], [0, 1, 0, 0], [1, 1, 1, 0]]).bool()';

const LABELS = tensor([3, 0, 1], { dtype: 'int32' });
const TORCH_LABELS = 'torch.tensor([3, 0, 1])';

const NETWORKS = [
  row(
    'conv2d',
    '2x4x5x4 2x2x3x2 2',
    (a, b, bias) => conv2d(a, b, { bias, stride: [2, 1], padding: 1, dilation: [1, 2], groups: 2 }),
    'F.conv2d(a, b, c, (2, 1), 1, (1, 2), 2)',
  ),
  row(
    'conv2d in NHWC',
    '1x4x3x2 3x2x3x3',
    (a, b) => conv2d(a, b, { padding: 1, layout: 'NHWC' }),
    'F.conv2d(a.permute(0, 3, 1, 2), b, padding=1).permute(0, 2, 3, 1)',
  ),
  row(
    'maxPool2d',
    '1x2x6x5',
    (a) => maxPool2d(a, 3, { stride: 2, padding: 1, ceil: true }),
    'F.max_pool2d(a, 3, 2, 1, ceil_mode=True)',
  ),
  ...[true, false].map((countPadding) =>
    row(
      `avgPool2d, countPadding ${countPadding},`,
      '1x2x6x5',
      (a) => avgPool2d(a, 3, { stride: 2, padding: 1, ceil: true, countPadding }),
      `F.avg_pool2d(a, 3, 2, 1, True, ${countPadding ? 'True' : 'False'})`,
    ),
  ),
  ...['5x3 3 3', '2x3x2x3 3 3'].map((inputs) =>
    row(
      'batchNorm',
      inputs,
      (a, weight, bias) => batchNorm(a, { weight, bias }).output,
      'F.batch_norm(a, None, None, b, c, True)',
    ),
  ),
  row(
    'batchNorm in NHWC, with given statistics,',
    '2x4x3 3',
    (a, weight) =>
      batchNorm(a, { weight, mean: tensor([1, 0, -1]), variance: tensor([1, 2, 4]), eps: 0.25, layout: 'NHWC' }).output,
    'F.batch_norm(a.mT, a.new_tensor([1, 0, -1]), a.new_tensor([1, 2, 4]), b, eps=0.25).mT',
  ),
];

/** They give float32 from narrower inputs. */
const LOSSES = [
  ...(['mean', 'sum', 'none'] as const).flatMap((reduction) => [
    row(
      `crossEntropy, ${reduction},`,
      '3x4',
      (a) => crossEntropy(a, LABELS, { reduction, smoothing: 0.25, ignoreLabel: 0 }).to(a.dtype),
      `F.cross_entropy(a, ${TORCH_LABELS}, reduction='${reduction}', label_smoothing=0.25, ignore_index=0)`,
    ),
    row(
      `meanSquaredError, ${reduction},`,
      '3x4 3x4',
      (a, b) => meanSquaredError(a, b, { reduction }).to(a.dtype),
      `F.mse_loss(a, b, reduction='${reduction}')`,
    ),
  ]),
  row(
    'crossEntropy with probabilities',
    '3x4 +3x4',
    (a, b) => crossEntropy(a, b, { smoothing: 0.25 }).to(a.dtype),
    'F.cross_entropy(a, b, label_smoothing=0.25)',
  ),
];

const ELEMENTWISE = [
  ...['neg', 'abs', 'sign', 'floor', 'ceil', 'trunc', 'round', 'exp', 'sin', 'cos', 'tanh', 'erf', 'sigmoid'].map(
    (name) => row(name, '2x5', (a) => a[name](), `a.${name}()`),
  ),
  ...['relu', 'silu', 'gelu'].map((name) => row(name, '2x5', (a) => a[name](), `F.${name}(a)`)),
  ...['sqrt', 'rsqrt', 'log'].map((name) => row(name, '+2x5', (a) => a[name](), `a.${name}()`)),
  ...['add', 'sub', 'mul', 'div', 'minimum', 'maximum'].flatMap((name) =>
    BROADCASTS.map((inputs) => row(name, inputs, (a, b) => a[name](b), `a.${name}(b)`)),
  ),
  row('pow', '+2x3 3', (a, b) => a.pow(b), 'a.pow(b)'),
  row('a whole power', '2x3', (a) => a.pow(3), 'a.pow(3)'),
  row('numbers as operands', '2x3', (a) => a.mul(3).sub(1).div(7).maximum(-0.25), '((a * 3 - 1) / 7).clamp(min=-0.25)'),
  row('one value on both sides', '2x3', (a) => a.mul(a).div(a.exp()).sub(a), 'a * a / a.exp() - a'),
  row('mulAdd', '2x3 3 2x1', (a, b, c) => a.mulAdd(b, c), 'torch.addcmul(c, a, b)'),
  row('clamp', '4x5 5 +4x1', (a, b, c) => a.clamp(b, c), 'a.clamp(b, c)'),
  row('clamp to numbers', '4x5', (a) => a.clamp(-1, 0.5), 'a.clamp(-1, 0.5)'),
  row('where', '4 3x1', (a, b) => where(MASK, a, b), `torch.where(${TORCH_MASK}, a, b)`),
  row('where with a number', '2x5', (a) => where(a.gt(0), a.mul(a), -1), 'torch.where(a > 0, a * a, -1)'),
  row('dropout', '4x5', (a) => a.dropout(0.25, { seed: 3 })),
];

const REDUCTIONS = AXES.flatMap((axis) => {
  const [over, keepDims] = [`over ${axis ?? 'all'}`, axis === 0];
  const args = `dim=${dim(axis)}, keepdim=${keepDims ? 'True' : 'False'}`;
  return Object.entries({
    sum: `a.sum(${args})`,
    mean: `a.mean(${args})`,
    min: `a.amin(${args})`,
    max: `a.amax(${args})`,
    variance: `a.var(${args}, correction=0)`,
    std: `a.std(${args}, correction=0)`,
    norm: `torch.linalg.vector_norm(a, ${args})`,
    largestMagnitude: `torch.where(a.amax(${args}) >= -a.amin(${args}), a.amax(${args}), a.amin(${args}))`,
  }).map(([name, torch]) => row(`${name} ${over}`, '3x2x4', (a) => a[name]({ axis, keepDims }), torch));
});

const NORMALIZATIONS = [0, -1].flatMap((axis) => {
  const args = `${axis}, keepdim=True`;
  return Object.entries({
    softmax: `a.softmax(${axis})`,
    logSoftmax: `a.log_softmax(${axis})`,
    normalize: `F.normalize(a, dim=${axis})`,
    standardize: `(a - a.mean(${args})) / a.std(${args}, correction=0)`,
    minMaxNormalize: `(a - a.amin(${args})) / (a.amax(${args}) - a.amin(${args}))`,
    cumsum: `a.cumsum(${axis})`,
  }).map(([name, torch]) => row(`${name} along ${axis}`, '4x5', (a) => a[name]({ axis }), torch));
});

const PRODUCTS = [
  ...[
    '2x3 3x4',
    '3 3',
    '3 3x4',
    '2x3 3',
    '2x2x3 3x4',
    '2x3 2x3x4',
    '2x1x2x3 3x3x2',
    '3 2x3x4',
    '2x4x3 3',
    '1x2x3 1x3x1',
    '2x0 0x3',
    '0x2 2x3',
  ].map((inputs) => row('matmul', inputs, (a, b) => a.matmul(b), 'a @ b')),
  ...['2x3 3x4 4', '2x2x3 3x4 2x1', '3 3x4 .', '2x3 3 2'].map((inputs) =>
    row('matmul with a bias', inputs, (a, b, bias) => a.matmul(b, { bias }), 'a @ b + c'),
  ),
  row('matmul with its own transpose', '3x4', (a) => a.matmul(a.transpose()), 'a @ a.T'),
  row('linear', '2x3 4x3', (a, b) => linear(a, b), 'F.linear(a, b)'),
  ...['3 4x3 4', '2x3 4x3 4', '2x2x3 4x3 4'].map((inputs) =>
    row('linear with a bias', inputs, (a, b, bias) => linear(a, b, { bias }), 'F.linear(a, b, c)'),
  ),
];

const MOVES = [
  row('transpose', '2x3x4', (a) => a.transpose([1, 2, 0]), 'a.permute(1, 2, 0)'),
  row('a reshape that copies', '2x3x4', (a) => a.transpose().reshape([6, -1]), 'a.permute(2, 1, 0).reshape(6, -1)'),
  row('contiguous', '2x3', (a) => a.transpose().contiguous(), 'a.T.contiguous()'),
  row('slice', '3x7', (a) => a.slice(1, -1, { axis: 1, step: 2 }), 'a[:, 1:-1:2]'),
  row('a backward slice', '7x2', (a) => a.slice(5, 0, { step: -2 }), 'a[[5, 3, 1]]'),
  row('an empty slice', '3x2', (a) => a.slice(2, 2), 'a[2:2]'),
  row('flip', '2x3x2', (a) => a.flip({ axis: [0, 1] }), 'a.flip(0, 1)'),
  row('broadcastTo', '3x1', (a) => a.broadcastTo([2, 3, 4]), 'a.expand(2, 3, 4)'),
  row(
    'split',
    '2x6',
    (a) =>
      a
        .split([2, 2, 2], { axis: 1 })
        .slice(1)
        .reduce((x, y) => x.mul(y)),
    'a[:, 2:4] * a[:, 4:]',
  ),
  row('concat', '2x3 2x0 2x1', (a, b, c) => concat([a, b, c, a], { axis: 1 }), 'torch.cat([a, b, c, a], 1)'),
  row('stack', '2x3 2x3', (a, b) => stack([a, b, a], { axis: -1 }), 'torch.stack([a, b, a], -1)'),
  row(
    'pad',
    '2x3',
    (a) =>
      a.pad(
        [
          [1, 0],
          [2, 1],
        ],
        { value: 5 },
      ),
    'F.pad(a, (2, 1, 1, 0), value=5)',
  ),
  row('take', '4x3', (a) => a.take([3, 0, 3, -3]), 'a[[3, 0, 3, -3]]'),
  row('take of one', '4x3', (a) => a.take(2, { axis: 1 }), 'a[:, 2]'),
  row(
    'take by a matrix',
    '2x4x2',
    (a) =>
      a.take(
        tensor(
          [
            [1, 1],
            [0, 3],
          ],
          { dtype: 'int32' },
        ),
        { axis: 1 },
      ),
    'a[:, torch.tensor([[1, 1], [0, 3]])]',
  ),
  row('scatterAdd', '4x3 3x3', (a, b) => a.scatterAdd([2, 0, 2], b), 'a.index_add(0, torch.tensor([2, 0, 2]), b)'),
  row(
    'scatterAdd of a broadcast',
    '3x4 3x1',
    (a, b) => a.scatterAdd([1, 1], b, { axis: 1 }),
    'a.index_add(1, torch.tensor([1, 1]), b.expand(3, 2))',
  ),
  row('topk', '3x6', (a) => a.topk(2).values, 'a.topk(2).values'),
  row(
    'the smallest by topk',
    '6x3',
    (a) => a.topk(3, { axis: 0, largest: false }).values,
    'a.topk(3, 0, False).values',
  ),
];

const LAYERS = [
  row("a sample's variance", '3x4', (a) => a.variance({ axis: 1, correction: 1 }), 'a.var(1)'),
  row('sum', '.', (a) => a.sum(), 'a.sum()'),
  row('sum', '0x3', (a) => a.sum({ axis: 0 }), 'a.sum(0)'),
  row('layerNorm', '3x5 5 5', (a, weight, bias) => a.layerNorm({ weight, bias }), 'F.layer_norm(a, (5,), b, c)'),
  row(
    'layerNorm over two axes',
    '2x3x4',
    (a) => a.layerNorm({ axis: [1, 2], eps: 0.1 }),
    'F.layer_norm(a, (3, 4), eps=0.1)',
  ),
  row('rmsNorm', '3x5 5', (a, weight) => a.rmsNorm({ weight }), 'F.rms_norm(a, (5,), b, 1e-5)'),
  row('attention', '2x3x2 2x4x2 2x4x3', (q, k, v) => attention(q, k, v), 'attention(a, b, c)'),
  row(
    'causal attention',
    '2x3x2 4x2 4x3',
    (q, k, v) => attention(q, k, v, { causal: true, scale: 0.9 }),
    'attention(a, b, c, torch.ones(3, 4, dtype=torch.bool).tril(1), scale=0.9)',
  ),
  row(
    'attention with a bool mask',
    '3x2 4x2 4x3',
    (q, k, v) => attention(q, k, v, { mask: MASK }),
    `attention(a, b, c, ${TORCH_MASK})`,
  ),
  row(
    'attention with an added mask',
    '2x3x2 2x4x2 2x4x1 3x4',
    (q, k, v, mask) => attention(q, k, v, { mask }),
    'attention(a, b, c, d)',
  ),
  row(
    'attention of grouped heads over part of a cache',
    '4x2x2 2x5x2 2x5x3',
    (q, k, v) => attention(q, k, v, { length: 3 }),
    'attention(a, b[:, :3], c[:, :3], enable_gqa=True)',
  ),
  row(
    'rotary',
    '2x3x4',
    (a) => rotary(a, { at: 2, base: 100, interleaved: true }),
    'torch.view_as_real(torch.view_as_complex(a.reshape(2, 3, 2, 2)) * torch.exp(1j * torch.outer(torch.arange(2, 5), torch.tensor([1, 0.1], dtype=a.dtype)))).flatten(2)',
  ),
  row(
    'gather',
    '2x3',
    (a) =>
      a.gather(
        tensor(
          [
            [2, 2],
            [0, 1],
          ],
          { dtype: 'int32' },
        ),
      ),
    'a.gather(1, torch.tensor([[2, 2], [0, 1]]))',
  ),
  row('update', '2x4 2x2', (a, b) => a.update(b, { axis: 1, at: 1 }), 'a.slice_scatter(b, 1, 1, 3)'),
];

export const CASES: readonly Case[] = [
  ...ELEMENTWISE,
  ...REDUCTIONS,
  ...NORMALIZATIONS,
  ...PRODUCTS,
  ...MOVES,
  ...LAYERS,
  ...NETWORKS,
  ...LOSSES,
];
