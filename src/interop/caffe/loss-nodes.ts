/** The nodes that judge a net's results. */
import { show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import { crossEntropy, meanSquaredError, oneHot } from '../../nn/losses.js';
import { invalidShape, readAxis, sameShape } from '../../ops/shapes.js';
import type { Tensor } from '../../tensor/tensor.js';
import { where } from '../../tensor/where.js';
import type { Message } from './message.js';
import { innerAxis, toOuter, type NodeKind } from './node.js';

const NORMALIZATIONS = ['VALID', 'FULL', 'BATCH_SIZE', 'NONE'] as const;

/** `normalizes` is the default of the older of its two fields. */
function readLossSettings(
  node: Message,
  normalizes: boolean,
): { ignoreLabel?: number; normalization: (typeof NORMALIZATIONS)[number] } {
  const loss = node.block('loss_param');
  const older = loss.flag('normalize', normalizes) ? 'VALID' : 'BATCH_SIZE';
  return {
    ignoreLabel: loss.optionalInteger('ignore_label', 1 - 2 ** 31),
    normalization: loss.choice('normalization', NORMALIZATIONS, older),
  };
}

const asRows = (x: Tensor): Tensor => toOuter(x).reshape([x.shape[0], -1]);

/** As float32 rows of one shape. */
function alike(...pair: [Tensor, Tensor]): Tensor[] {
  const rows = pair.map((x) => asRows(x).to('float32'));
  if (sameShape(rows[0].shape, rows[1].shape)) return rows;
  const [left, right] = pair.map((x) => show(toOuter(x).shape));
  throw invalidShape('node', `its bottoms must have as many values in each row, not shapes ${left} and ${right}`);
}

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

export const LOSS_NODES: Record<string, NodeKind> = {
  SoftmaxWithLoss: {
    block: 'softmax_param',
    bottoms: [2, 2],
    isLoss: true,
    read(block, _, node) {
      const axis = block.integer('axis', -32, 1);
      const { ignoreLabel, normalization } = readLossSettings(node, true);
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
      const [x, y] = bottoms.map(asRows);
      return meanSquaredError(x, y, { reduction: 'sum' }).div(2 * x.shape[0]);
    },
  },
  SigmoidCrossEntropyLoss: {
    block: 'loss_param',
    bottoms: [2, 2],
    isLoss: true,
    read(_, __, node) {
      const { ignoreLabel, normalization } = readLossSettings(node, false);
      return (bottoms) => {
        const [x, targets] = alike(bottoms[0], bottoms[1].stopGradient());
        // Half of x + |x| has the right gradient at 0, which relu has not.
        const terms = x.add(x.abs()).mulAdd(0.5, x.abs().sigmoid().log().neg()).sub(x.mul(targets));
        const counted = targets.ne(ignoreLabel ?? NaN);
        const valid = counted.sum({ dtype: 'float32' }).maximum(1);
        return where(counted, terms, 0)
          .sum()
          .div({ VALID: valid, FULL: x.size, BATCH_SIZE: x.shape[0], NONE: 1 }[normalization]);
      };
    },
  },
  ContrastiveLoss: {
    block: 'contrastive_loss_param',
    bottoms: [3, 3],
    isLoss: true,
    read(block) {
      const [margin, isLegacy] = [block.number('margin', 1), block.flag('legacy_version', false)];
      return ([left, right, labels]) => {
        const [[x, y], [pairs]] = [alike(left, right), left.shape];
        if (labels.size !== pairs) throw invalidShape('node', `${pairs} pairs need as many labels, not ${labels.size}`);
        const squares = x.sub(y).pow(2).sum({ axis: 1 });
        // A root has no gradient at 0.
        const short = (isLegacy ? squares : squares.maximum(1e-20).sqrt()).neg().add(margin).relu();
        const isAlike = labels.reshape([pairs]).to('float32').abs().ge(1);
        return where(isAlike, squares, isLegacy ? short : short.mul(short))
          .sum()
          .div(2 * pairs);
      };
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
