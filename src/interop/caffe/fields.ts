/** The fields that several kinds of node share. */
import { product } from '../../core/numbers.js';
import type { TrainingDType } from '../../nn/context.js';
import { full } from '../../tensor/creation.js';
import type { SeedOptions } from '../../tensor/options.js';
import { rand, randn } from '../../tensor/random.js';
import type { Tensor } from '../../tensor/tensor.js';
import { where } from '../../tensor/where.js';
import type { Message } from './message.js';

export type Filler = (shape: readonly number[], noise: () => SeedOptions) => Tensor;

const DTYPES: Record<string, TrainingDType> = { FLOAT: 'float32', BF16: 'bfloat16', FP16: 'float16' };
/** GxM has, or had, these names, but no kernels for them. */
const IDLE_DTYPES = ['INT', 'INT16', 'INT8', 'DFP16'];

export function readDtype(block: Message): TrainingDType | undefined {
  if (!block.has('data_type')) return undefined;
  const name = block.choice('data_type', [...Object.keys(DTYPES), ...IDLE_DTYPES]);
  if (!(name in DTYPES)) block.warn(`data_type: ${name} is ignored`, block.lineOf('data_type'));
  return DTYPES[name];
}

/** Height and width, from one value of `name`, two, or `STEM_h` and `STEM_w`. */
export function readPair(block: Message, name: string, min: number, fallback?: number, stem = name): [number, number] {
  const both = block.integers(name, min);
  const apart = [`${stem}_h`, `${stem}_w`];
  if (both.length > 2)
    throw block.error(
      `${name} has ${both.length} values, and only images of two dimensions are supported`,
      block.lineOf(name, 2),
    );
  if (both.length > 0 && apart.some((each) => block.has(each)))
    throw block.error(`give either ${name} or ${apart.join(' and ')}`, block.lineOf(name));
  if (both.length > 0) return [both[0], both.at(-1)!];
  if (fallback === undefined && !apart.some((each) => block.has(each))) block.integer(name, min);
  return [block.integer(apart[0], min, fallback), block.integer(apart[1], min, fallback)];
}

export function constant(value: number): Filler {
  return (shape) => full([], value).broadcastTo(shape);
}

export function readFiller(block: Message): Filler {
  const type = block.choice(
    'type',
    ['constant', 'gaussian', 'caffe', 'uniform', 'random01', 'xavier', 'msra'],
    'constant',
  );
  if (type === 'constant') return constant(block.number('value', 0));
  if (type === 'gaussian' || type === 'caffe') {
    const [mean, std] = [block.number('mean', 0), block.number('std', 1, 0)];
    const sparse = block.integer('sparse', -1, -1);
    return (shape, noise) => {
      const values = randn(shape, { ...noise(), mean, std });
      if (sparse < 0) return values;
      // As in Caffe, so many outputs of each input are not zero, on average. The draws come after those of the values.
      const { seed, offset = 0 } = noise();
      return where(rand(shape, { seed, offset: offset + 2 * values.size }).lt(sparse / shape[0]), values, 0);
    };
  }
  if (type !== 'xavier' && type !== 'msra') {
    const [min, max] = type === 'uniform' ? [block.number('min', 0), block.number('max', 1)] : [0, 1];
    if (min > max) throw block.error('min is above max', block.lineOf('min'));
    return min === max ? constant(min) : (shape, noise) => rand(shape, { ...noise(), min, max });
  }
  const norm = block.choice('variance_norm', ['FAN_IN', 'FAN_OUT', 'AVERAGE'], 'FAN_IN');
  return (shape, noise) => {
    const [fanIn, fanOut] = [0, 1].map((axis) => product(shape) / (shape[axis] ?? 1));
    const fan = { FAN_IN: fanIn, FAN_OUT: fanOut, AVERAGE: (fanIn + fanOut) / 2 }[norm];
    if (type === 'msra') return randn(shape, { ...noise(), std: Math.sqrt(2 / fan) });
    return rand(shape, { ...noise(), min: -Math.sqrt(3 / fan), max: Math.sqrt(3 / fan) });
  };
}
