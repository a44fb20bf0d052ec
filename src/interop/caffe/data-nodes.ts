/** The nodes that a batch comes in by. No source that they name is opened: the batch stands in for it. */
import { show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import type { TrainingDType } from '../../nn/context.js';
import { invalidShape } from '../../ops/shapes.js';
import { arange, tensor } from '../../tensor/creation.js';
import { bernoulli, rand } from '../../tensor/random.js';
import type { Tensor } from '../../tensor/tensor.js';
import { where } from '../../tensor/where.js';
import { constant, readDtype, readFiller, readPair } from './fields.js';
import type { Message } from './message.js';
import { toInner, type NetBatch, type Scope } from './node.js';

export interface DataNode {
  readonly batchSize: number;
  /** One sample's, as a batch brings it, where the file says. */
  readonly sampleShape?: readonly number[];
  readonly samplesPerEpoch?: number;
  readonly dtype?: TrainingDType;
  readonly takesBytes: boolean;
  /** Makes up a batch of so many samples, with labels below `classes`. */
  invent?(size: number, classes: number, scope: Scope): NetBatch;
  /** From a batch's `data` to the node's first top. */
  prepare(data: Tensor, scope: Scope): Tensor;
}

export const MEAN_SAMPLE = 'mean_sample';

interface Transform {
  readonly means: readonly number[];
  readonly scales: readonly number[];
  readonly subtractsMean?: boolean;
  readonly crop?: readonly number[];
  readonly mirror?: boolean;
  /** Channels of zeros are added up to so many. */
  readonly channels?: number;
}

function draws(scope: Scope, purpose: string, count: number, below: number): Tensor {
  return rand([count], scope.context.noise(`${scope.name}/${purpose}`, count))
    .mul(below)
    .to('int32', { rounding: 'down' })
    .minimum(below - 1);
}

/** From the middle of each image, or in training from a random place in it. */
function cropped(images: Tensor, [height, width]: readonly number[], scope: Scope): Tensor {
  const [count, rows, columns, channels] = images.shape;
  if (rows < height || columns < width)
    throw invalidShape('node', `images of ${rows} by ${columns} are smaller than the crop, ${height} by ${width}`);
  if (rows === height && columns === width) return images;
  const [top, left] = [rows - height, columns - width].map((spare, axis) =>
    scope.context.training ? draws(scope, `crop${axis}`, count, spare + 1) : Math.floor(spare / 2),
  );
  // A GPU has no int64.
  const range = (end: number): Tensor => arange(end, { dtype: images.size < 2 ** 31 ? 'int32' : 'int64' });
  const corners = range(count).mulAdd(rows, top).mulAdd(columns, left).reshape([count, 1, 1]);
  return images
    .reshape([-1, channels])
    .take(corners.add(range(height).reshape([height, 1]).mulAdd(columns, range(width))));
}

function byChannel(values: readonly number[], name: string, { shape }: Tensor): Tensor {
  const channels = shape.length === 4 ? shape[3] : shape[1];
  if (values.length !== 1 && values.length !== channels)
    throw invalidShape('node', `it has ${values.length} ${name} for ${channels} channels`);
  return tensor(values).reshape(shape.length === 3 ? [-1, 1] : [-1]);
}

function preparer({ means, scales, subtractsMean, crop, mirror, channels = 0 }: Transform): DataNode['prepare'] {
  return (data, scope) => {
    const { context } = scope;
    let x = toInner(
      subtractsMean ? data.to('float32').sub(context.state(scope.sharedState(MEAN_SAMPLE, data.shape.slice(1)))) : data,
    );
    if ((crop || mirror) && x.shape.length !== 4)
      throw invalidShape('node', `only images can be cropped or mirrored, not shape ${show(data.shape)}`);
    if (crop) x = cropped(x, crop, scope);
    if (mirror && context.training) {
      const flips = bernoulli([x.shape[0], 1, 1, 1], context.noise(`${scope.name}/mirror`, x.shape[0]));
      x = where(flips, x.flip({ axis: 2 }), x);
    }
    x = x.to('float32');
    if (means.length > 0) x = x.sub(byChannel(means, 'means', x));
    if (scales.length > 0) x = x.mul(byChannel(scales, 'scales', x));
    // GxM's nets declare a fourth channel for RGB.
    return channels === 4 && x.shape[3] === 3
      ? x.pad([
          [0, 0],
          [0, 0],
          [0, 0],
          [0, 1],
        ])
      : x;
  };
}

function transformer(transform: Transform): Pick<DataNode, 'prepare' | 'takesBytes'> {
  const { means, scales } = transform;
  return {
    prepare: preparer(transform),
    takesBytes: means.some((mean) => mean >= 64) || scales.some((scale) => scale <= 1 / 64),
  };
}

function readCaffeSource(block: Message, node: Message): DataNode {
  const transform = node.block('transform_param');
  const [crop, subtractsMean] = [transform.integer('crop_size', 0, 0), transform.texts('mean_file').length > 0];
  return {
    batchSize: block.integer('batch_size', 1),
    ...transformer({
      means: transform.numbers('mean_value'),
      scales: [transform.number('scale', 1)],
      subtractsMean,
      crop: crop > 0 ? [crop, crop] : undefined,
      mirror: transform.flag('mirror', false),
    }),
  };
}

function readGxmSource(block: Message, scalesDivide: boolean): DataNode {
  const transform = block.block('image_xform_param');
  const [size, crop] = ['orig', 'crop'].map((stem) => readPair(transform, `${stem}_size`, 0, 0, stem));
  const channels = transform.optionalInteger('channels', 1);
  const [means, scales] = [transform.numbers('mean_values'), transform.numbers('scale_values')];
  const subtractsMean = transform.texts('mean_file').length > 0;
  const given = channels === 4 && [means, scales].some(({ length }) => length === 3) ? 3 : channels;
  return {
    batchSize: block.integer('batch_size', 1),
    sampleShape: given && product(size) > 0 ? [given, ...size] : undefined,
    samplesPerEpoch: block.optionalInteger('num_train_files', 1),
    dtype: readDtype(block),
    ...transformer({
      means,
      scales: scalesDivide ? scales.map((scale) => 1 / scale) : scales,
      subtractsMean,
      crop: product(crop) > 0 ? crop : undefined,
      mirror: transform.flag('mirror', false),
      channels,
    }),
  };
}

export function declaredInput(shape: readonly number[] | undefined, block: Message): DataNode {
  if (!shape?.length) throw block.error('the data needs a shape');
  const channels = shape.length === 4 ? shape[1] : undefined;
  return {
    batchSize: shape[0],
    sampleShape: shape.slice(1),
    ...transformer({ means: [], scales: [], channels }),
  };
}

const shapesIn = (block: Message): number[][] => block.blocks('shape').map((shape) => shape.integers('dim', 1));

/** GxM gives one shape, which may start with the samples in an epoch, and draws labels. Caffe fills each top. */
function readDummy(block: Message): DataNode {
  const [first, labelShape] = shapesIn(block);
  const samplesPerEpoch = first?.length === 5 ? first.shift() : undefined;
  const [filler = constant(0), labelFiller = filler] = block.blocks('data_filler').map(readFiller);
  const node = declaredInput(first, block);
  return {
    ...node,
    samplesPerEpoch,
    dtype: readDtype(block),
    invent(size, classes, scope) {
      const fill = (top: string, shape: readonly number[], own: typeof filler): Tensor =>
        own(shape.with(0, size), () => scope.context.noise(`${scope.name}/${top}`, product(shape.with(0, size))));
      return {
        data: fill('data', first, filler),
        label: labelShape ? fill('label', labelShape, labelFiller) : draws(scope, 'label', size, classes),
      };
    },
  };
}

export const DATA_NODES: Record<string, (node: Message) => DataNode> = {
  Data: (node) => readCaffeSource(node.block('data_param'), node),
  HDF5Data: (node) => readCaffeSource(node.block('hdf5_data_param'), node),
  ImageData: (node) =>
    node.has('data_param')
      ? readGxmSource(node.block('data_param'), false)
      : readCaffeSource(node.block('image_data_param'), node),
  LMDBData: (node) => readGxmSource(node.block('data_param'), false),
  JitterData: (node) => readGxmSource(node.block('data_param'), true),
  DummyData: (node) => readDummy(node.block('dummy_data_param')),
  Input: (node) => declaredInput(shapesIn(node.block('input_param'))[0], node),
};
