/// <reference lib="esnext.disposable" preserve="true" />
import { DemitensorError } from '../core/errors.js';
import type { DType } from '../formats/dtypes.js';
import type { QuantizedDType } from '../formats/schemes.js';
import type { PreparedWeight } from '../tensor/prepared.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { wrap, type Tensor } from '../tensor/tensor.js';
import { flatten, type Holding } from '../tensor/trees.js';
import type { Resident, Session } from './session.js';

type HostTensor = Tensor | QuantizedTensor | PreparedWeight;

const INTERNAL = Symbol('internal');
let create: (session: Session, standIn: HostTensor) => GpuTensor<HostTensor>;
let standInOf: (operation: string, session: Session, leaf: object) => HostTensor | undefined;

const collected = new FinalizationRegistry<() => void>((release) => release());

/**
 * A `Tensor` or `QuantizedTensor` in a GPU's memory. It never changes. `upload` and compiled functions make them.
 * @example
 * ```ts
 * const gpu = await openGpu();
 * const resident: GpuTensor = gpu.upload(tensor([1, 2]));
 * (await resident.read()).toArray(); // => [1, 2]
 * resident.dispose();
 * gpu.close();
 * ```
 */
export class GpuTensor<Host extends Tensor | QuantizedTensor | PreparedWeight = Tensor> {
  readonly #session: Session;
  /** A host tensor in all but its values, which are `Resident`s. */
  readonly #standIn: Host;
  #release?: () => void;

  static {
    create = (session, standIn) => new GpuTensor(INTERNAL, session, standIn);
    standInOf = (operation, session, leaf) => {
      if (!(#standIn in leaf)) return undefined;
      if (leaf.#session === session) return leaf.#live(operation);
      throw new DemitensorError(
        'INVALID_ARGUMENT',
        `${operation}: this tensor is on another GPU; read it, and upload the result`,
      );
    };
  }

  private constructor(key: symbol, session: Session, standIn: Host) {
    if (key !== INTERNAL) throw new DemitensorError('INVALID_ARGUMENT', 'GpuTensor: use upload() to make one');
    this.#session = session;
    this.#standIn = standIn;
    this.#release = releaseOf(session, standIn);
    collected.register(this, this.#release, this);
  }

  /** The host tensor's. */
  get shape(): readonly number[] {
    return this.#standIn.shape;
  }

  /** The host tensor's. */
  get dtype(): DType | QuantizedDType {
    return this.#standIn.dtype;
  }

  /** The number of elements. */
  get size(): number {
    return this.#standIn.size;
  }

  /** The length of the host tensor's `toBytes()`. */
  get byteLength(): number {
    return this.#standIn.byteLength;
  }

  /** A copy on the host, once the device has made the values. It rejects if any call that went into them failed. */
  async read(): Promise<Host> {
    const { values, rebuild } = flatten('read', this.#live('read'));
    const views = await Promise.all(values.map((value) => this.#session.read(value as Resident)));
    return rebuild(views.map(wrap)) as Host;
  }

  /**
   * Lets later calls use its memory at once. The garbage collector does that too, but cannot see how full the device
   * is.
   */
  dispose(): void {
    collected.unregister(this);
    this.#release?.();
    this.#release = undefined;
  }

  /** The same as `dispose`, for `using`. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** The dtype and shape. `console.log` prints the same. */
  toString(): string {
    return `GpuTensor ${this.dtype} [${this.shape.join(', ')}]${this.#release ? '' : ' (disposed)'}`;
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
  }

  #live(operation: string): Host {
    if (this.#release) return this.#standIn;
    throw new DemitensorError('BUFFER_GONE', `${operation}: this tensor has been disposed of`);
  }
}

/** Apart from the class, so that it cannot keep the tensor alive. */
function releaseOf(session: Session, standIn: HostTensor): () => void {
  const { values } = flatten('dispose', standIn);
  return () => values.forEach((value) => session.release(value as Resident));
}

/** @internal How trees hold one session's tensors. */
export function holdingOf(operation: string, session: Session): Holding {
  return {
    open: (leaf) => (typeof leaf === 'object' && leaf !== null && standInOf(operation, session, leaf)) || leaf,
    close: (tensor) => create(session, tensor as HostTensor),
  };
}
