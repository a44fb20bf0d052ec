import { checkChoice, checkFlag, checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { advise } from '../core/audience.js';
import { DemitensorError, show } from '../core/errors.js';
import { findFormat, formatOf, type DType } from '../formats/dtypes.js';
import { findScheme, schemeOf, type QuantizedDType } from '../formats/schemes.js';
import { quote } from '../io/messages.js';
import { invalidShape, sameShape } from '../ops/shapes.js';
import { readActivations } from '../tensor/linear.js';
import { copyOf, preparedIn, type PreparedWeight } from '../tensor/prepared.js';
import { QuantizedTensor } from '../tensor/quantized.js';
import { as } from '../tensor/reductions.js';
import { valueOf, wrap, type Tensor } from '../tensor/tensor.js';
import { fakeQuantize } from './fake-quantize.js';
import { readPlace, type Group } from './group.js';
import { seedFrom } from './seeds.js';
import { dequantized, readNamed, type NamedTensors, type Stored } from './variables.js';

/** What a model computes in. Later versions may add more. */
export type TrainingDType = 'float32' | 'bfloat16' | 'float16';
export const TRAINING_DTYPES: readonly TrainingDType[] = ['float32', 'bfloat16', 'float16'];

/** The options that a `Context` and a `Trainer` share. */
export interface PrecisionOptions {
  /** What products read and activations are stored in. `float32` by default. */
  dtype?: TrainingDType;
  /** Formats that the weights and the inputs of products are rounded to, for quantisation-aware training. */
  fakeQuantize?: {
    weights?: QuantizedDType | DType;
    activations?: QuantizedDType | DType;
    /** The names of weights that are not rounded, and nor are the inputs of their products. */
    keep?: readonly string[];
  };
}

/** The options of `new Context`. */
export interface ContextOptions extends PrecisionOptions {
  /** `layers.linear` and `layers.embedding` read quantised ones as they are packed. The first takes prepared ones too. */
  params:
    | NamedTensors
    | ReadonlyMap<string, Tensor | QuantizedTensor | PreparedWeight>
    | Readonly<Record<string, Tensor | QuantizedTensor | PreparedWeight>>;
  /** Running statistics and the like. Names that the model does not read do no harm, so this may be `params` again. */
  state?: NamedTensors;
  /** As in `linear`, for products with quantised weights. */
  activations?: 'int8' | 'float32';
  /** False by default: dropout does nothing, and batch norm uses its running statistics. */
  training?: boolean;
  /** What noise is drawn from. Pass another at each step, and as a tensor under `compile`. */
  seed?: number | Tensor;
  /** Each of its ranks gets the noise that its part of their joint batch would. */
  group?: Pick<Group, 'rank' | 'size'>;
}

export function readPrecision(
  operation: string,
  { dtype = 'float32', fakeQuantize: asked }: PrecisionOptions,
): Required<PrecisionOptions> {
  const formats = readOptions(operation, asked, ['weights', 'activations', 'keep']);
  const { weights, activations, keep = [] } = formats;
  if (!Array.isArray(keep) || keep.some((name) => typeof name !== 'string'))
    throw invalidArgument(operation, 'keep', 'an array of names', keep);
  for (const format of [weights, activations])
    if (format !== undefined && !findFormat(format)) schemeOf(operation, format);
  return { dtype: checkChoice(operation, 'dtype', dtype, TRAINING_DTYPES), fakeQuantize: formats };
}

function lookUp<T>(named: ReadonlyMap<string, T>, kind: string, name: string): T {
  const found = named.get(name);
  if (found) return found;
  throw new DemitensorError(
    'TENSOR_NOT_FOUND',
    `Context: ${quote(String(name))} is not in ${kind}, which holds ${show([...named.keys()])}`,
  );
}

/**
 * What a model is run with: its variables, its precision and its source of noise.
 * @example
 * ```ts
 * const context = new Context({ params: { 'last.weight': tensor([[1, 2]]), 'last.bias': tensor([3]) }, dtype: 'bfloat16' });
 * const y = layers.linear('last', 2, 1).apply(tensor([10, 20]), context);
 * [y.dtype, y.toArray()]; // => ['bfloat16', [53]]
 * ```
 */
export class Context {
  /** What products read and activations are stored in. */
  readonly dtype: TrainingDType;
  /** Whether this is a training step. */
  readonly training: boolean;
  /** For products with quantised weights. */
  readonly activations?: 'int8';
  readonly #params: ReadonlyMap<string, Stored | PreparedWeight>;
  readonly #state: ReadonlyMap<string, Stored>;
  readonly #newState = new Map<string, Tensor>();
  readonly #fakeQuantize: NonNullable<PrecisionOptions['fakeQuantize']>;
  readonly #seed?: number | Tensor;
  readonly #rank: number;

  constructor(options: ContextOptions) {
    const operation = 'Context';
    const asked = readOptions(operation, options, [
      'params',
      'state',
      'dtype',
      'fakeQuantize',
      'activations',
      'training',
      'seed',
      'group',
    ]);
    ({ dtype: this.dtype, fakeQuantize: this.#fakeQuantize } = readPrecision(operation, asked));
    this.training = checkFlag(operation, 'training', asked.training);
    this.#params = readNamed(operation, 'params', asked.params, true);
    if (readActivations(operation, asked.activations)) this.activations = 'int8';
    const stray = this.#fakeQuantize.keep?.find((name) => !this.#params.has(name));
    if (stray !== undefined) throw invalidArgument(operation, 'each of keep', "a parameter's whole name", stray);
    this.#state = readNamed(operation, 'state', asked.state ?? {});
    this.#seed = asked.seed;
    this.#rank = readPlace(operation, asked.group).rank;
  }

  /** What `setState` has been given, for a training loop that has no `Trainer`. */
  get newState(): ReadonlyMap<string, Tensor> {
    return this.#newState;
  }

  /** A parameter as it is stored, which suits a bias or a norm's weight. A quantised one gives its float32 values. */
  param(name: string): Tensor {
    const given = lookUp(this.#params, 'params', name);
    const prepared = preparedIn(given);
    if (prepared?.stored instanceof QuantizedTensor)
      throw new DemitensorError(
        'INVALID_ARGUMENT',
        `Context: ${quote(name)} is prepared, so only linear can read it; pass the original`,
      );
    // Its memory may be the backend's own, which no tensor of a user's can share.
    return prepared ? copyOf(prepared.stored) : dequantized(given as Stored);
  }

  /** A parameter that is stored quantised, and otherwise `undefined`. */
  quantized(name: string): QuantizedTensor | undefined {
    const stored = lookUp(this.#params, 'params', name);
    return stored instanceof QuantizedTensor ? stored : undefined;
  }

  /** The same, or a prepared one that needs no rounding: what `linear` reads as it is stored. */
  packed(name: string): QuantizedTensor | PreparedWeight | undefined {
    const given = lookUp(this.#params, 'params', name);
    const stored = preparedIn(given)?.stored;
    const isReady = stored instanceof QuantizedTensor || (stored?.dtype === this.dtype && !this.#fakeQuantize.weights);
    return isReady ? (given as PreparedWeight) : this.quantized(name);
  }

  /** A parameter as a product reads it. Each index of its first axis is a row for fake quantisation. */
  weight(name: string, dtype: DType = this.dtype): Tensor {
    const weight = this.param(name);
    const { weights } = this.#fakeQuantize;
    const rounded =
      weights && weight.shape.length > 1 && weight.size > 0
        ? this.#faked(weight.reshape([weight.shape[0], -1]), weights, quote(name), name).reshape(weight.shape)
        : weight;
    return as(rounded, formatOf('Context', dtype));
  }

  /** Activations as a product reads them. `weight` names its other operand, for the `keep` of `fakeQuantize`. */
  input(x: Tensor, dtype: DType = this.dtype, weight?: string): Tensor {
    const values = as(wrap(valueOf('Context', 'the input', x)), formatOf('Context', dtype));
    const subject = weight === undefined ? 'an input' : `the input of ${quote(weight)}`;
    return this.#faked(values, this.#fakeQuantize.activations, subject, weight);
  }

  #faked(rows: Tensor, dtype: string | undefined, subject: string, weight?: string): Tensor {
    if (dtype === undefined || (weight !== undefined && this.#fakeQuantize.keep?.includes(weight))) return rows;
    const [length = 1, multiple = 1] = [rows.shape.at(-1), findScheme(dtype)?.multiple];
    if (length % multiple === 0) return fakeQuantize(rows, dtype);
    const remedy = advise({
      program: 'list the weight in the keep of fakeQuantize',
      command: 'name the weight with --keep',
    });
    throw invalidShape(
      'fakeQuantize',
      `${subject} has rows of ${length}, but ${dtype} needs a multiple of ${multiple}; to leave it as it is, ${remedy}`,
    );
  }

  /** A tensor of the state, or what `setState` has replaced it with. */
  state(name: string): Tensor {
    return this.#newState.get(name) ?? dequantized(lookUp(this.#state, 'state', name));
  }

  /** Replaces a tensor of the state, once the step has succeeded. It keeps its dtype and shape. */
  setState(name: string, value: Tensor): void {
    const { dtype, shape } = this.state(name);
    if (!sameShape(valueOf('setState', 'the value', value).shape, shape))
      throw invalidShape('setState', `${quote(name)} has shape ${show(shape)}, not ${show(value.shape)}`);
    this.#newState.set(name, value.stopGradient().to(dtype));
  }

  /**
   * The options for drawing `count` random values, which differ with the name and the seed.
   * @example
   * ```ts
   * const context = new Context({ params: {}, training: true, seed: 1 });
   * const x = ones([4, 8]);
   * x.dropout(0.1, context.noise('attention', x.size));
   * ```
   */
  noise(name: string, count: number): { seed: number | Tensor; offset: number } {
    if (this.#seed === undefined)
      throw new DemitensorError('INVALID_ARGUMENT', `Context: ${quote(name)} draws noise, so the context needs a seed`);
    // Each name has its own stretch of the seed's values. Adding to the seed would take 64 bits, which a GPU lacks.
    return { seed: this.#seed, offset: seedFrom(name) + this.#rank * checkInteger('noise', 'the count', count, 0) };
  }
}

export function readContext(operation: string, context: unknown): Context {
  if (context instanceof Context) return context;
  throw invalidArgument(operation, 'the context', 'a Context', context);
}
