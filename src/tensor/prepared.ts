import { hide } from '../backends/background.js';
import { leaseResident } from '../backends/resident.js';
import { bytesIn } from '../core/buffers.js';
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import type { DType } from '../formats/dtypes.js';
import type { QuantizedDType } from '../formats/schemes.js';
import type { View } from '../kernels/view.js';
import { currentInterpreter } from '../ops/apply.js';
import { eager } from '../ops/eager.js';
import { copy } from '../ops/convert.js';
import { interleaved } from '../ops/interleaving.js';
import { invalidShape } from '../ops/shapes.js';
import { composite } from './composite.js';
import { codingOf, partsIn, tensorsOf, withTensors } from './parts.js';
import type { QuantizedTensor } from './quantized.js';
import { isRotated } from './rotated.js';
import { applyOp, valueOf, viewOf, wrap, type Tensor } from './tensor.js';

/** What a prepared weight holds. A quantised one's bytes are interleaved and padded, so only `linear` may see it. */
export interface Prepared {
  readonly stored: Tensor | QuantizedTensor;
  readonly rows: number;
}

const INTERNAL = Symbol('internal');
let create: (prepared: Prepared) => PreparedWeight;
let open: (value: object) => Prepared | undefined;

/**
 * A weight in the order that `linear` reads fastest. Make one with `prepare`.
 * @example
 * ```ts
 * const weight: PreparedWeight = prepare(quantize(ones([100, 64]), 'q4_0'));
 * [weight.dtype, weight.shape]; // => ['q4_0', [100, 64]]
 * ```
 */
export class PreparedWeight {
  readonly #prepared: Prepared;

  static {
    create = (prepared) => new PreparedWeight(INTERNAL, prepared);
    open = (value) => (#prepared in value ? value.#prepared : undefined);
  }

  private constructor(key: symbol, prepared: Prepared) {
    if (key !== INTERNAL) throw new DemitensorError('INVALID_ARGUMENT', 'PreparedWeight: use prepare() to make one');
    this.#prepared = prepared;
  }

  /** The original's. */
  get dtype(): DType | QuantizedDType {
    return this.#prepared.stored.dtype;
  }

  /** The original's, `[out, in]`. */
  get shape(): readonly number[] {
    return this.#prepared.stored.shape.with(0, this.#prepared.rows);
  }

  /** The number of elements. */
  get size(): number {
    return product(this.shape);
  }

  /** The memory that it holds: the original's, and some padding. */
  get byteLength(): number {
    return this.#prepared.stored.byteLength;
  }

  /** The dtype, shape and size. `console.log` prints the same. */
  toString(): string {
    return `PreparedWeight ${this.dtype} [${this.shape.join(', ')}] (${this.byteLength} bytes)`;
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
  }
}

export function wrapPrepared(prepared: Prepared): PreparedWeight {
  return create(prepared);
}

export function preparedIn(value: unknown): Prepared | undefined {
  return typeof value === 'object' && value !== null ? open(value) : undefined;
}

const NAME = 'prepare';

export const copyOf = (x: Tensor): Tensor => applyOp(copy, [valueOf(NAME, 'the weight', x)], { shape: x.shape });

/** Hides a tensor that nothing else refers to, in the backend's own memory if it has one. */
function resident(x: Tensor): Tensor {
  if (currentInterpreter() !== eager) return x;
  const view = viewOf(NAME, x);
  hide(view.storage);
  const storage = leaseResident(view.storage.byteLength);
  if (!storage) return x;
  bytesIn(storage).set(bytesIn(view.storage));
  return wrap({ ...view, storage } as View);
}

/**
 * A copy of a weight of shape `[out, in]`, rearranged once so that `linear` need not do it at each call. Quantised weights
 * gain the most, against few inputs, and on WebAssembly every weight gains, as it stays in Wasm memory.
 * The results are the same, and later changes to the original do not reach the copy.
 * @example
 * ```ts
 * const weight = prepare(quantize(tensor([[127, 0], [1, 127]]), 'int8'));
 * linear(tensor([1, 2]), weight).toArray(); // => [127, 255]
 * ```
 */
export function prepare(weight: Tensor | QuantizedTensor | PreparedWeight): PreparedWeight {
  if (preparedIn(weight)) return weight as PreparedWeight;
  const parts = partsIn(weight);
  if (isRotated(parts)) return prepare((weight as QuantizedTensor).to('float32'));
  const { shape } = parts ? weight : valueOf(NAME, 'the weight', weight as Tensor);
  if (shape.length !== 2) throw invalidShape(NAME, `the weight must have shape [out, in], not ${show(shape)}`);
  // Consecutive rows are already what the kernels for plain weights read in place.
  if (!parts) return create({ stored: resident(copyOf(weight as Tensor)), rows: shape[0] });

  const { coding, values } = codingOf(parts);
  const call = { operation: NAME, inputs: [values[0]], settings: [coding.layout.name, coding.columns] };
  const bytes = composite(call, (rows) => wrap(interleaved(valueOf(NAME, 'the weight', rows), coding)));
  // The scales of neighbouring rows go side by side too.
  const sides = tensorsOf(parts)
    .slice(1)
    .map((side) => copyOf(side.transpose()).transpose());
  return create({ stored: withTensors(parts, [bytes, ...sides].map(resident)), rows: shape[0] });
}
