/** The nodes that have no parameters. */
import { show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import { crossEntropy, meanSquaredError, oneHot } from '../../nn/losses.js';
import { avgPool2d, maxPool2d } from '../../nn/pooling.js';
import { invalidShape, readAxis, sameShape } from '../../ops/shapes.js';
import { concat } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import { where } from '../../tensor/where.js';
import { readPair } from './fields.js';
import { asImages, innerAxis, toInner, toOuter, type NodeKind } from './node.js';

/** Scores with the classes last, and a label for each row of them. */
function byClass(scores: Tensor, labels: Tensor, axis: number): [logits: Tensor, labels: Tensor] {
  const classAxis = innerAxis(scores, axis);
  const others = scores.shape.flatMap((_, each) => (each === classAxis ? [] : [each]));
  const logits = scores.transpose([...others, classAxis]);
  if (labels.size !== product(logits.shape.slice(0, -1)))
    throw invalidShape(
      'node',
      `scores of shape ${show(toOuter(scores).shape)} need ${product(logits.shape.slice(0, -1))} labels, each a class's number, not ${labels.size}`,
    );
  return [logits, labels.reshape(logits.shape.slice(0, -1))];
}

/** As in Caffe, a class that ties with the right one counts against it. */
export function accuracyOf(logits: Tensor, labels: Tensor, topK: number, ignoreLabel?: number): Tensor {
  const { hot, counted } = oneHot('Accuracy', labels, logits.shape.at(-1)!, ignoreLabel);
  const scores = logits.stopGradient().to('float32');
  const right = where(hot, scores, 0).sum({ axis: -1, keepDims: true });
  const among = scores.lt(right).not().sum({ axis: -1, dtype: 'float32' }).le(topK).and(counted);
  return among.sum({ dtype: 'float32' }).div(counted.sum({ dtype: 'float32' }).maximum(1));
}

const elementwise = (block: string, apply: (x: Tensor) => Tensor): NodeKind => ({
  block,
  read:
    () =>
    ([x]) =>
      apply(x),
});

export const PLAIN_NODES: Record<string, NodeKind> = {
  Pooling: {
    block: 'pooling_param',
    slides: true,
    read(block, dialect) {
      const pool = block.choice('pool', ['MAX', 'AVE'], 'MAX') === 'MAX' ? maxPool2d : avgPool2d;
      const size = block.flag('global_pooling', false)
        ? undefined
        : readPair(block, 'kernel_size', 1, undefined, 'kernel');
      const options = {
        stride: readPair(block, 'stride', 1, 1),
        padding: readPair(block, 'pad', 0, 0),
        ceil: block.choice('round_mode', ['CEIL', 'FLOOR'], dialect === 'caffe' ? 'CEIL' : 'FLOOR') === 'CEIL',
        layout: 'NHWC' as const,
      };
      return ([x]) => pool(asImages(x), size ?? (asImages(x).shape.slice(1, 3) as [number, number]), options);
    },
  },
  ReLU: {
    block: 'relu_param',
    read(block) {
      const slope = block.number('negative_slope', 0);
      return ([x]) => (slope === 0 ? x.relu() : where(x.gt(0), x, x.mul(slope)));
    },
  },
  Sigmoid: elementwise('sigmoid_param', (x) => x.sigmoid()),
  TanH: elementwise('tanh_param', (x) => x.tanh()),
  // Its tops are one value, whose gradient `valueAndGrad` sums in float32 and rounds once.
  Split: elementwise('split_param', (x) => x),
  Dropout: {
    block: 'dropout_param',
    read(block) {
      const rate = block.number('dropout_ratio', 0.5, 0, 1);
      return ([x], { context, name }) => (context.training ? x.dropout(rate, context.noise(name, x.size)) : x);
    },
  },
  Flatten: {
    block: 'flatten_param',
    read(block) {
      const ends = [block.integer('axis', -32, 1), block.integer('end_axis', -32, -1)];
      return ([x]) => {
        const { shape } = toOuter(x);
        const [first, last] = ends.map((axis) => readAxis('axis', axis, shape.length));
        return toInner(toOuter(x).reshape(shape.toSpliced(first, last - first + 1, -1)));
      };
    },
  },
  Concat: {
    block: 'concat_param',
    bottoms: [1, Infinity],
    read(block) {
      const axis = block.integer(block.has('concat_dim') ? 'concat_dim' : 'axis', -32, 1);
      return (bottoms) => {
        const outer = readAxis('axis', axis, bottoms[0].shape.length);
        const shapes = bottoms.map((x) => toOuter(x).shape);
        const misfit = shapes.find((shape) => !sameShape(shape.toSpliced(outer, 1), shapes[0].toSpliced(outer, 1)));
        if (misfit)
          throw invalidShape('node', `shapes ${show(shapes[0])} and ${show(misfit)} may differ only on axis ${outer}`);
        return concat(bottoms, { axis: innerAxis(bottoms[0], axis) });
      };
    },
  },
  Eltwise: {
    block: 'eltwise_param',
    bottoms: [2, Infinity],
    read(block, _, node) {
      const names = ['SUM', 'PROD', 'MAX', 'ELSUM', 'ELPROD', 'ELMAX'];
      const operation = block.choice(block.has('op') ? 'op' : 'operation', names, 'SUM').replace(/^EL/, '');
      const factors = operation === 'SUM' ? block.numbers('coeff') : [];
      if (factors.length > 0 && factors.length !== node.texts('bottom').length)
        throw block.error('there must be a coeff for each bottom', block.lineOf('coeff'));
      const method = operation === 'SUM' ? 'add' : operation === 'PROD' ? 'mul' : 'maximum';
      return (bottoms) => {
        const misfit = bottoms.find(({ shape }) => !sameShape(shape, bottoms[0].shape));
        if (misfit)
          throw invalidShape(
            'node',
            `its bottoms must have one shape, not ${show(toOuter(bottoms[0]).shape)} and ${show(toOuter(misfit).shape)}`,
          );
        return bottoms
          .map((x, at) => (factors.length > 0 ? x.mul(factors[at]) : x))
          .reduce((total, x) => total[method](x));
      };
    },
  },
  Softmax: {
    block: 'softmax_param',
    read(block) {
      const axis = block.integer('axis', -32, 1);
      return ([x]) => x.softmax({ axis: innerAxis(x, axis) });
    },
  },
  SoftmaxWithLoss: {
    block: 'softmax_param',
    bottoms: [2, 2],
    isLoss: true,
    read(block, _, node) {
      const axis = block.integer('axis', -32, 1);
      const loss = node.block('loss_param');
      const ignoreLabel = loss.optionalInteger('ignore_label', 1 - 2 ** 31);
      const older = loss.flag('normalize', true) ? 'VALID' : 'BATCH_SIZE';
      const normalization = loss.choice('normalization', ['VALID', 'FULL', 'BATCH_SIZE', 'NONE'], older);
      return ([scores, given], scope) => {
        const [logits, labels] = byClass(scores, given, axis);
        scope.classifies(logits, labels, { isLoss: true, ignoreLabel });
        if (normalization === 'VALID') return crossEntropy(logits, labels, { ignoreLabel });
        const { shape } = toOuter(scores);
        const batchSize = product(shape.slice(0, readAxis('axis', axis, shape.length)));
        const count = { FULL: labels.size, BATCH_SIZE: batchSize, NONE: 1 }[normalization];
        return crossEntropy(logits, labels, { ignoreLabel, reduction: 'sum' }).div(Math.max(count, 1));
      };
    },
  },
  EuclideanLoss: {
    block: 'loss_param',
    bottoms: [2, 2],
    isLoss: true,
    read: () => (bottoms) => {
      const [x, y] = bottoms.map((bottom) => toOuter(bottom).reshape([bottom.shape[0], -1]));
      return meanSquaredError(x, y, { reduction: 'sum' }).div(2 * x.shape[0]);
    },
  },
  Accuracy: {
    block: 'accuracy_param',
    bottoms: [2, 2],
    read(block) {
      const [axis, topK] = [block.integer('axis', -32, 1), block.integer('top_k', 1, 1)];
      const ignoreLabel = block.optionalInteger('ignore_label', 1 - 2 ** 31);
      return ([scores, given], scope) => {
        const [logits, labels] = byClass(scores, given, axis);
        scope.classifies(logits, labels, { isLoss: false, ignoreLabel });
        return accuracyOf(logits, labels, topK, ignoreLabel);
      };
    },
  },
};
