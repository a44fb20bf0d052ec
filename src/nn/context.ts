import { findFormat, formatOf, type DType } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { findScheme, schemeOf, type QuantizedDType } from '../formats/schemes.js';
import { invalidShape, sameShape } from '../ops/shapes.js';
import { checkChoice, checkFlag, checkInteger, readOptions } from '../support/arguments.js';
import { DemitensorError, show } from '../support/errors.js';
import { quote } from '../io/messages.js';
import { readActivations } from '../tensor/linear.js';
import type { ActivationOptions } from '../tensor/options.js';
import { QuantizedTensor } from '../tensor/quantized.js';
import { as } from '../tensor/reductions.js';
import { seedOf, valueOf, wrap, type Tensor } from '../tensor/tensor.js';
import { fakeQuantize } from './fake-quantize.js';
import { seedFrom } from './seeds.js';
import { readNamed, type NamedTensors } from './variables.js';

export const TRAINING_DTYPES = ['float32', 'bfloat16', 'float16'] as const;

export interface PrecisionOptions {
  /** What products read and activations are stored in. `float32` by default. */
  dtype?: (typeof TRAINING_DTYPES)[number];
  /** Formats that the weights and the inputs of products are rounded to, for quantisation-aware training. */
  fakeQuantize?: { weights?: QuantizedDType | DType; activations?: QuantizedDType | DType };
}

export interface ContextOptions extends PrecisionOptions, ActivationOptions {
  /** `layers.linear` and `layers.embedding` read quantised ones as they are packed. */
  params: NamedTensors<Tensor | QuantizedTensor>;
  state?: NamedTensors;
  /** False by default: dropout does nothing, and batch norm uses its running statistics. */
  training?: boolean;
  /** What noise is drawn from. Pass another at each step, and as a tensor under `compile`. */
  seed?: number | Tensor;
  /** Which of several processes this is. Each gets the noise that its part of their joint batch would. */
  rank?: number;
}

export function readPrecision(
  operation: string,
  { dtype = 'float32', fakeQuantize: asked }: PrecisionOptions,
): Required<PrecisionOptions> {
  const formats = readOptions(operation, asked, ['weights', 'activations']);
  for (const format of Object.values(formats))
    if (format !== undefined && !findFormat(format)) schemeOf(operation, format);
  return { dtype: checkChoice(operation, 'dtype', dtype, TRAINING_DTYPES), fakeQuantize: formats };
}

/** Rows that do not fit a scheme's blocks are left as they are, as when a model is converted. */
function faked(rows: Tensor, dtype: string | undefined): Tensor {
  return dtype === undefined || (rows.shape.at(-1) ?? 0.5) % (findScheme(dtype)?.multiple ?? 1) !== 0
    ? rows
    : fakeQuantize(rows, dtype);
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
 * model.apply(x, new Context({ ...model.init(1), dtype: 'bfloat16' }));
 */
export class Context {
  readonly dtype: (typeof TRAINING_DTYPES)[number];
  readonly training: boolean;
  /** For products with quantised weights. */
  readonly activations?: ActivationOptions['activations'];
  /** What `setState` has been given. */
  readonly newState: Map<string, Tensor> = new Map();
  readonly #params: ReadonlyMap<string, Tensor | QuantizedTensor>;
  readonly #state: ReadonlyMap<string, Tensor>;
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
      'rank',
    ]);
    ({ dtype: this.dtype, fakeQuantize: this.#fakeQuantize } = readPrecision(operation, asked));
    this.training = checkFlag(operation, 'training', asked.training);
    this.#params = readNamed(operation, 'params', asked.params, { quantized: true });
    if (readActivations(operation, asked.activations)) this.activations = asked.activations;
    this.#state = readNamed(operation, 'state', asked.state ?? {});
    this.#seed = asked.seed;
    this.#rank = checkInteger(operation, 'rank', asked.rank ?? 0, 0);
  }

  /** A parameter as it is stored, which suits a bias or a norm's weight. A quantised one gives its float32 values. */
  param(name: string): Tensor {
    return this.quantized(name)?.to('float32') ?? (lookUp(this.#params, 'params', name) as Tensor);
  }

  /** A parameter that is stored quantised, and otherwise `undefined`. */
  quantized(name: string): QuantizedTensor | undefined {
    const stored = lookUp(this.#params, 'params', name);
    return stored instanceof QuantizedTensor ? stored : undefined;
  }

  /** A parameter as a product reads it. Each index of its first axis is a row for fake quantisation. */
  weight(name: string, dtype: DType = this.dtype): Tensor {
    const weight = this.param(name);
    const { weights } = this.#fakeQuantize;
    const rounded =
      weights && weight.shape.length > 1 && weight.size > 0
        ? faked(weight.reshape([weight.shape[0], -1]), weights).reshape(weight.shape)
        : weight;
    return as(rounded, this.#formatOf(dtype));
  }

  /** Activations as a product reads them. */
  input(x: Tensor, dtype: DType = this.dtype): Tensor {
    return faked(as(wrap(valueOf('Context', 'the input', x)), this.#formatOf(dtype)), this.#fakeQuantize.activations);
  }

  state(name: string): Tensor {
    return this.newState.get(name) ?? lookUp(this.#state, 'state', name);
  }

  /** Replaces a tensor of the state, once the step has succeeded. It keeps its dtype and shape. */
  setState(name: string, value: Tensor): void {
    const { dtype, shape } = this.state(name);
    if (!sameShape(valueOf('setState', 'the value', value).shape, shape))
      throw invalidShape('setState', `${quote(name)} has shape ${show(shape)}, not ${show(value.shape)}`);
    this.newState.set(name, value.stopGradient().to(dtype));
  }

  /**
   * The options for drawing `count` random values, which differ with the name and the step.
   * @example
   * x.dropout(0.1, context.noise('attention', x.size));
   */
  noise(name: string, count: number): { seed: Tensor; offset: number } {
    const seed = seedOf('Context', this.#seed);
    if (!seed)
      throw new DemitensorError('INVALID_ARGUMENT', `Context: ${quote(name)} draws noise, so the context needs a seed`);
    return {
      seed: wrap(seed).to('int64').add(seedFrom(name)),
      offset: this.#rank * checkInteger('noise', 'the count', count, 0),
    };
  }

  #formatOf(dtype: DType): Format {
    return formatOf('Context', dtype);
  }
}
