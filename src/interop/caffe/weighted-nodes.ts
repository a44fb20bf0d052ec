/** The nodes that have parameters. */
import { show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import { normalizeAndTrack } from '../../nn/batch-norm.js';
import { conv2d } from '../../nn/convolution.js';
import { maxPool2d } from '../../nn/pooling.js';
import { invalidShape, readAxis, sameShape } from '../../ops/shapes.js';
import { linear } from '../../tensor/linear.js';
import type { Tensor } from '../../tensor/tensor.js';
import { constant, readFiller, readPair } from './fields.js';
import type { Message } from './message.js';
import { asImages, innerAxis, toInner, toOuter, type Dialect, type NodeKind, type Run, type Scope } from './node.js';

interface Operands {
  input: Tensor;
  weight: Tensor;
  bias?: Tensor;
  dtype: string;
}

/** As in GxM, a node with a data type multiplies in its input's, and only gives its own. */
function readProduct(block: Message, biased: boolean): (x: Tensor, row: readonly number[], scope: Scope) => Operands {
  const outputs = block.integer('num_output', 1);
  const weightFiller = readFiller(block.block('weight_filler'));
  if (!block.has('weight_filler')) block.warn('there is no weight_filler, so the weights start as zeros');
  const biasFiller = biased ? readFiller(block.block('bias_filler')) : undefined;
  return (x, row, { context, dtype, param }) => {
    const read = dtype ? x.dtype : context.dtype;
    const weight = param('weight', 0, [outputs, ...row], weightFiller);
    return {
      input: context.input(x, read, weight),
      weight: context.weight(weight, read),
      bias: biasFiller && context.param(param('bias', 1, [outputs], biasFiller)),
      dtype: dtype ?? context.dtype,
    };
  };
}

function readConvolution(
  block: Message,
  biased: boolean,
  strideName: string,
  paddingOf: (size: number[]) => number[],
): Run {
  const operands = readProduct(block, biased);
  const size = readPair(block, 'kernel_size', 1, undefined, 'kernel');
  const window = {
    stride: readPair(block, strideName, 1, 1),
    padding: paddingOf(size) as [number, number],
    dilation: readPair(block, 'dilation', 1, 1),
    groups: block.integer('group', 1, 1),
    layout: 'NHWC' as const,
  };
  return ([bottom], scope) => {
    const x = asImages(bottom);
    const channels = x.shape.at(-1)!;
    if (x.shape.length !== 4 || channels % window.groups !== 0)
      throw invalidShape(
        'node',
        `its bottom must be images with a multiple of ${window.groups} channels, not ${show(toOuter(x).shape)}`,
      );
    const { input, weight, ...rest } = operands(x, [channels / window.groups, ...size], scope);
    return conv2d(input, weight, { ...window, ...rest });
  };
}

const innerProduct = (name: string): NodeKind => ({
  block: name,
  multiplies: true,
  read(block) {
    const operands = readProduct(block, block.flag('bias_term', true));
    const axis = block.integer('axis', -32, 1);
    return ([x], scope) => {
      const { shape } = toOuter(x);
      const first = readAxis('axis', axis, shape.length);
      const rows = toOuter(x).reshape([...shape.slice(0, first), product(shape.slice(first))]);
      const { input, weight, ...rest } = operands(rows, rows.shape.slice(-1), scope);
      return toInner(linear(input, weight, rest));
    };
  },
});

/** Running statistics are means in which each older batch weighs `decay` times as much as the next. */
function readNorm(
  block: Message,
  dialect: Dialect,
): (x: Tensor, scope: Scope, prefix: string, affine?: [number, number]) => Tensor {
  const eps = block.number('eps', dialect === 'gxm' ? 1e-7 : 1e-5, 0);
  const decay = block.number(dialect === 'gxm' ? 'mmf' : 'moving_average_fraction', 0.999, 0, 1);
  const frozen = block.has('use_global_stats') ? block.flag('use_global_stats', false) : undefined;
  return (x, { context, name, param, state }, prefix, affine) => {
    const layout = x.shape.length === 4 ? 'NHWC' : 'NCHW';
    const channels = [x.shape[innerAxis(x, 1)]];
    const [weight, bias] = (affine ?? []).map((number, at) =>
      context.param(param(prefix + ['weight', 'bias'][at], number, channels, constant(1 - at))),
    );
    state(`${prefix}running_mean`, channels, constant(0));
    state(`${prefix}running_var`, channels, constant(1));
    const total = state(`${prefix}running_weight`, [], constant(0));
    const tracks = dialect === 'caffe' && frozen !== undefined ? !frozen : context.training && !frozen;
    if (tracks) context.setState(total, context.state(total).mulAdd(decay, 1));
    const share = tracks ? context.state(total).pow(-1) : undefined;
    return normalizeAndTrack(`${name}.${prefix}`.slice(0, -1), x, context, { weight, bias, eps, layout }, share);
  };
}

/** Normalises, adds any second bottom, applies ReLU, and keeps every so many pixels. */
function readFusedNorm(
  block: Message,
  node: Message,
  names: { relu: string; stride: string; prefix: string },
  affine: [number, number],
): Run {
  const normalize = readNorm(block, 'gxm');
  const [relu, stride] = [block.flag(names.relu, true), readPair(block, names.stride, 1, 1)];
  const wanted = block.flag('eltwise', false) ? 2 : 1;
  if (node.texts('bottom').length !== wanted)
    throw node.error(`with eltwise: ${wanted === 2}, a node takes ${wanted === 2 ? 'two bottoms' : 'one bottom'}`);
  return ([x, shortcut], scope) => {
    let y = normalize(x, scope, names.prefix, affine);
    if (shortcut && !sameShape(shortcut.shape, y.shape))
      throw invalidShape('node', `it cannot add shape ${show(toOuter(shortcut).shape)} to ${show(toOuter(y).shape)}`);
    if (shortcut) y = y.add(shortcut);
    if (relu) y = y.relu();
    return product(stride) > 1 ? maxPool2d(asImages(y), 1, { stride, layout: 'NHWC' }) : y;
  };
}

export const WEIGHTED_NODES: Record<string, NodeKind> = {
  Convolution: {
    block: 'convolution_param',
    multiplies: true,
    slides: true,
    read(block) {
      const convolve = readConvolution(block, block.flag('bias_term', true), 'stride', () =>
        readPair(block, 'pad', 0, 0),
      );
      return block.flag('fusedrelu', false) ? (bottoms, scope) => convolve(bottoms, scope).relu() : convolve;
    },
  },
  FullyConnected: innerProduct('fc_param'),
  InnerProduct: innerProduct('inner_product_param'),
  FusedBatchNorm: {
    block: 'fused_bnorm_param',
    bottoms: [1, 2],
    read: (block, _, node) => readFusedNorm(block, node, { relu: 'relu', stride: 'stride', prefix: '' }, [0, 1]),
  },
  FusedConvBN: {
    block: 'fused_conv_bn_param',
    multiplies: true,
    slides: true,
    bottoms: [1, 2],
    read(block, _, node) {
      // It has no `pad`: the input's stored border serves as one.
      const paddingOf = (size: number[]): number[] =>
        readPair(block, 'ipad', 0, 0).map((border, axis) => Math.min(border, Math.floor(size[axis] / 2)));
      const convolve = readConvolution(block, false, 'c_stride', paddingOf);
      const normalize = readFusedNorm(block, node, { relu: 'relu_fwd', stride: 'bn_stride', prefix: 'bn.' }, [1, 1]);
      return ([x, ...shortcut], scope) => normalize([convolve([x], scope), ...shortcut], scope);
    },
  },
  BatchNorm: {
    block: 'batch_norm_param',
    read(block) {
      const normalize = readNorm(block, 'caffe');
      return ([x], scope) => normalize(x, scope, '');
    },
  },
  Scale: {
    block: 'scale_param',
    read(block) {
      const filler = block.has('filler') ? readFiller(block.block('filler')) : constant(1);
      const biasFiller = block.flag('bias_term', false) ? readFiller(block.block('bias_filler')) : undefined;
      const axis = block.integer('axis', -32, 1);
      if (block.integer('num_axes', -1, 1) !== 1)
        throw block.error('only num_axes: 1 is supported', block.lineOf('num_axes'));
      return ([x], { context, param }) => {
        const along = innerAxis(x, axis);
        const spread = (name: string): Tensor =>
          context.param(name).reshape(x.shape.map((size, at) => (at === along ? size : 1)));
        const bias = biasFiller ? spread(param('bias', 1, [x.shape[along]], biasFiller)) : 0;
        return x.mulAdd(spread(param('weight', 0, [x.shape[along]], filler)), bias).to(x.dtype);
      };
    },
  },
};
