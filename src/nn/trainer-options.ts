import {
  checkChoice,
  checkFlag,
  checkInteger,
  checkNumber,
  invalidArgument,
  isPlainObject,
  readOptions,
} from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { quote } from '../io/messages.js';
import { valueIn, type Tensor } from '../tensor/tensor.js';
import { readPrecision, type Context, type PrecisionOptions } from './context.js';
import { GRADIENT_DTYPES, type GradientDType, type Group } from './group.js';
import type { MicroBatches } from './micro-batches.js';
import { ruleOf, type Optimizer, type Rule } from './optimizers.js';
import { dequantized, mapNamed, readNamed, type NamedTensors, type Stored } from './variables.js';

/** Factors for one parameter's rate and weight decay. Each is 1 by default. */
export interface Multipliers {
  rate?: number;
  weightDecay?: number;
}

/** How dynamic loss scaling starts and grows. A step that overflows is skipped, and halves the scale. */
export interface LossScaleOptions {
  /** 65,536 by default. */
  initial?: number;
  /** The scale doubles after so many updates without an overflow. 2,000 by default. */
  growthInterval?: number;
}

/** The options of `new Trainer`. */
export interface TrainerOptions<Batch = unknown> extends PrecisionOptions {
  /** What to train. The trainer makes copies, of a quantised tensor's values too. */
  params: NamedTensors;
  /** Running statistics and the like, which are copied and saved too. */
  state?: NamedTensors;
  /** Further parameters, which are not trained, copied or saved. One of the same name in `params` takes its place. */
  frozen?: NamedTensors;
  /** Gives one floating value. It is compiled, so a batch is a tensor or a tree of them. */
  loss: (batch: Batch, context: Context) => Tensor;
  /** From `sgd`, `adamW`, `adaGrad`, `rmsProp` or `adaDelta`. */
  optimizer: Optimizer;
  /** For dropout and stochastic rounding. */
  seed: number;
  /** True by default: parameters are kept in float32. If false they are kept in `dtype`, and rounded stochastically. */
  masterWeights?: boolean;
  /** Dynamic loss scaling. It is on by default in float16. */
  lossScale?: boolean | LossScaleOptions;
  /** Scales the gradients down together, where their joint L2 norm is larger. */
  clipNorm?: number;
  /**
   * Cuts each batch along its first axis into so many equal parts, and averages their gradients, to save memory. 1 by default.
   * A function gives the parts itself, which may differ in shape.
   */
  microBatches?: number | ((batch: Batch) => readonly Batch[]);
  /** Parameters of which the loss only takes rows, as an embedding does. A step then leaves all other rows and their moments alone. */
  sparse?: readonly string[];
  /** Gives the factors for a parameter, by its name. */
  multipliers?: (name: string) => Multipliers | undefined;
  /** The processes that share each step. All start from the variables of rank 0. */
  group?: Group;
  /** What gradients travel between them as. `float32` by default. */
  gradientDtype?: GradientDType;
}

export interface Settings<Batch> extends Pick<TrainerOptions<Batch>, 'loss' | 'seed' | 'group'> {
  readonly optimizer: Rule;
  readonly params: Map<string, Tensor>;
  readonly state: Map<string, Tensor>;
  readonly frozen: Map<string, Stored>;
  readonly precision: Required<PrecisionOptions>;
  /** What parameters are kept in. */
  readonly storedDtype: string;
  readonly lossScale?: Required<LossScaleOptions>;
  readonly clipNorm: number;
  readonly microBatches: MicroBatches<Batch>;
  readonly sparse: ReadonlySet<string>;
  multipliers(name: string): Required<Multipliers>;
  readonly gradientDtype: GradientDType;
}

const OPERATION = 'Trainer';
export const MOST_MICRO_BATCHES = 1 << 16;
export const LARGEST_LOSS_SCALE = 2 ** 64;

function readLossScale(asked: boolean | LossScaleOptions): Required<LossScaleOptions> | undefined {
  if (asked === false) return undefined;
  if (asked !== true && !isPlainObject(asked as unknown))
    throw invalidArgument(OPERATION, 'lossScale', 'true, false or { initial, growthInterval }', asked);
  const { initial = 65536, growthInterval = 2000 } = readOptions(OPERATION, asked === true ? {} : asked, [
    'initial',
    'growthInterval',
  ]);
  return {
    initial: checkNumber(OPERATION, 'lossScale.initial', initial, 1, LARGEST_LOSS_SCALE),
    growthInterval: checkInteger(OPERATION, 'lossScale.growthInterval', growthInterval, 1),
  };
}

function readSparse(names: readonly string[], params: ReadonlyMap<string, Tensor>): Set<string> {
  if (Array.isArray(names) && names.every((name) => params.get(name)?.shape.length)) return new Set(names);
  throw invalidArgument(OPERATION, 'sparse', 'an array of the names of params that have rows', names);
}

export function readSettings<Batch>(options: TrainerOptions<Batch>): Settings<Batch> {
  const asked = readOptions(OPERATION, options, [
    'params',
    'state',
    'frozen',
    'loss',
    'optimizer',
    'seed',
    'dtype',
    'masterWeights',
    'lossScale',
    'fakeQuantize',
    'clipNorm',
    'microBatches',
    'sparse',
    'multipliers',
    'group',
    'gradientDtype',
  ]);
  const { loss, group, clipNorm, multipliers = () => ({}), masterWeights = true, gradientDtype = 'float32' } = asked;
  const { microBatches = 1, sparse = [] } = asked;
  if (typeof loss !== 'function') throw invalidArgument(OPERATION, 'loss', 'a function of a batch and a context', loss);
  const optimizer = ruleOf(OPERATION, asked.optimizer);
  if (typeof multipliers !== 'function')
    throw invalidArgument(OPERATION, 'multipliers', "a function of a parameter's name", multipliers);
  if (group !== undefined && typeof group?.average !== 'function')
    throw invalidArgument(OPERATION, 'group', 'what openMpi gives', group);
  const precision = readPrecision(OPERATION, asked);
  const params = mapNamed(readNamed(OPERATION, 'params', asked.params), dequantized);
  for (const [name, value] of params) {
    if (valueIn(value)!.format.kind !== 'float')
      throw new DemitensorError(
        'INVALID_DTYPE',
        `${OPERATION}: ${quote(name)} is ${value.dtype}, which has no gradient; put it in state`,
      );
  }
  return {
    params,
    sparse: readSparse(sparse, params),
    state: mapNamed(readNamed(OPERATION, 'state', asked.state ?? {}), dequantized),
    frozen: readNamed(OPERATION, 'frozen', asked.frozen ?? {}),
    loss,
    optimizer,
    group,
    precision,
    seed: checkInteger(OPERATION, 'seed', asked.seed, 0),
    storedDtype: checkFlag(OPERATION, 'masterWeights', masterWeights) ? 'float32' : precision.dtype,
    lossScale: readLossScale(asked.lossScale ?? precision.dtype === 'float16'),
    clipNorm: clipNorm === undefined ? Infinity : checkNumber(OPERATION, 'clipNorm', clipNorm, Number.MIN_VALUE),
    microBatches:
      typeof microBatches === 'function'
        ? microBatches
        : checkInteger(OPERATION, 'microBatches', microBatches, 1, MOST_MICRO_BATCHES),
    multipliers(name) {
      const { rate = 1, weightDecay = 1 } = readOptions<Multipliers>('multipliers', multipliers(name), [
        'rate',
        'weightDecay',
      ]);
      return {
        rate: checkNumber('multipliers', 'rate', rate, 0),
        weightDecay: checkNumber('multipliers', 'weightDecay', weightDecay, 0),
      };
    },
    gradientDtype: checkChoice(OPERATION, 'gradientDtype', gradientDtype, GRADIENT_DTYPES),
  };
}
