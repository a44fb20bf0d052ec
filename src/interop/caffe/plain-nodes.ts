/** The nodes that have no parameters, and are no loss. */
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { avgPool2d, maxPool2d } from '../../nn/pooling.js';
import { invalidShape, readAxis, sameShape } from '../../ops/shapes.js';
import { concat } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import { where } from '../../tensor/where.js';
import { readPair } from './fields.js';
import { asImages, innerAxis, toInner, toOuter, type NodeKind } from './node.js';

/** Over the channels that are at most `reach` away. */
function sumOfNeighbours(images: Tensor, reach: number): Tensor {
  const channels = images.shape[3];
  const margin = Math.min(reach, channels - 1);
  const padded = images.pad([...times(3, (): [number, number] => [0, 0]), [margin, margin]]);
  return times(2 * margin + 1, (at) => padded.slice(at, at + channels, { axis: 3 })).reduce((sum, each) =>
    sum.add(each),
  );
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
  Split: { ...elementwise('split_param', (x) => x), hasManyTops: true },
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
  LRN: {
    block: 'lrn_param',
    read(block) {
      const size = block.integer('local_size', 1, 5);
      if (size % 2 === 0) throw block.error('local_size must be odd', block.lineOf('local_size'));
      const [alpha, beta, k] = [block.number('alpha', 1), block.number('beta', 0.75), block.number('k', 1)];
      const isAcross =
        block.choice('norm_region', ['ACROSS_CHANNELS', 'WITHIN_CHANNEL'], 'ACROSS_CHANNELS') === 'ACROSS_CHANNELS';
      return ([x]) => {
        if (x.shape.length !== 4) throw invalidShape('node', `its bottom must be images, not ${show(x.shape)}`);
        const wide = x.to('float32');
        const squares = wide.mul(wide);
        // Within a channel, Caffe takes no notice of k.
        const scales = isAcross
          ? sumOfNeighbours(squares, size >> 1).mulAdd(alpha / size, k)
          : avgPool2d(squares, size, { stride: 1, padding: size >> 1, layout: 'NHWC' }).mulAdd(alpha, 1);
        return wide.mul(scales.pow(-beta)).to(x.dtype);
      };
    },
  },
  Slice: {
    block: 'slice_param',
    hasManyTops: true,
    read(block, _, node) {
      const axis = block.integer(block.has('slice_dim') ? 'slice_dim' : 'axis', -32, 1);
      const [points, count] = [block.integers('slice_point', 1), node.texts('top').length];
      if (points.length > 0 && points.length !== count - 1)
        throw block.error(`${count} tops need ${count - 1} of slice_point, or none`, block.lineOf('slice_point'));
      return ([x]) => {
        const inner = innerAxis(x, axis);
        const size = x.shape[inner];
        const edges = [0, ...(points.length > 0 ? points : times(count - 1, (at) => ((at + 1) * size) / count)), size];
        if (edges.some((edge, at) => !Number.isInteger(edge) || edge <= edges[at - 1]))
          throw invalidShape(
            'node',
            `an axis of ${size} cannot be cut ${points.length > 0 ? `at ${show(points)}` : `into ${count} equal parts`}`,
          );
        return times(count, (at) => x.slice(edges[at], edges[at + 1], { axis: inner }));
      };
    },
  },
};
