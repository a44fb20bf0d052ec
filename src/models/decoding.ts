/** One sequence on its way through a decoder, with the keys and values of its tokens so far. */
import { clamp, roundUp, times } from '../core/numbers.js';
import type { DType } from '../formats/dtypes.js';
import type { TaskOptions } from '../io/progress.js';
import { tensor, zeros } from '../tensor/creation.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Hyperparameters } from './architectures/architecture.js';
import { decoderStages, logitsOf, type DecoderInputs } from './architectures/decoder.js';
import { networkOf, type LoadedWeights, type Network } from './network.js';

/** The logits of every token of a chunk, or of one. */
type Wanted = 'all' | 'last';

export interface Decoder {
  readonly model: Hyperparameters;
  readonly network: Network<DecoderInputs, Wanted>;
  readonly cacheDtype: DType;
  /** Gives a copy of a cache with room for so many more tokens. */
  grow(cache: Tensor, more: number): Promise<Tensor>;
  /** The caches of the last sequence to end, which the next can use if they have not been collected. */
  left?: WeakRef<Tensor[]>;
}

/** A prompt is taken so many tokens at a time, which bounds the memory between layers. */
const CHUNK_TOKENS = 192;
/** Each shape is traced once, so a chunk is padded to a multiple, and a cache has one of a few sizes. */
const CHUNK_STEP = 8;
const LEAST_CAPACITY = 256;

export function decoderOf(model: Hyperparameters, weights: LoadedWeights, cacheDtype: DType): Decoder {
  return {
    model,
    cacheDtype,
    network: networkOf(weights, decoderStages(model), {
      all: (modules, x) => logitsOf(model, modules, x),
      last: (modules, x, _ids, _at, last) => logitsOf(model, modules, x.take(last)),
    }),
    grow: weights.device.compile({}, (_, cache: Tensor, more: number) =>
      cache.pad([
        [0, 0],
        [0, more],
        [0, 0],
      ]),
    ),
  };
}

export class Decoding {
  /** How many tokens it has taken. */
  length = 0;
  #capacity: number;
  readonly #caches: Tensor[];
  /** Each token's logits take the place of the last one's. */
  readonly #spare?: Tensor;

  /** There is room for `expected` tokens at once. It grows when more come. */
  constructor(
    private readonly decoder: Decoder,
    expected: number,
  ) {
    const { model, network, cacheDtype: dtype } = decoder;
    const { device } = network;
    const left = decoder.left?.deref();
    decoder.left = undefined;
    this.#capacity = Math.max(this.#capacityFor(expected), left?.[0].shape[1] ?? 0);
    const shape = [2 * model.keyHeads, this.#capacity, model.headSize];
    this.#caches =
      left?.[0].shape[1] === this.#capacity ? left : times(model.layers, () => device.settle(zeros(shape, { dtype })));
    this.#spare = device.isCollected ? device.settle(zeros([1, model.vocabulary])) : undefined;
  }

  /** Takes more tokens, and gives the logits of the last. With `each`, that gets those of all, a chunk at a time. */
  async add(
    ids: readonly number[],
    { signal, onProgress }: TaskOptions,
    each?: (logits: Float32Array, first: number) => void,
  ): Promise<Float32Array> {
    const { model, network } = this.decoder;
    const step = roundUp(ids.length / Math.ceil(ids.length / CHUNK_TOKENS), CHUNK_STEP);
    let logits: Float32Array = new Float32Array(0);
    for (let first = 0; first < ids.length; first += step) {
      const count = Math.min(ids.length - first, step);
      // The padding's keys are written too, where later tokens will replace them.
      const chunk = new Int32Array(count === 1 ? 1 : roundUp(count, CHUNK_STEP));
      chunk.set(ids.slice(first, first + count));
      await this.#makeRoom(this.length + chunk.length);
      const inputs: DecoderInputs = [
        tensor(chunk),
        tensor(Int32Array.of(this.length), { shape: [] }),
        tensor(Int32Array.of(count - 1)),
      ];
      const head = each ? 'all' : first + count === ids.length ? 'last' : undefined;
      logits = await network.run({
        inputs,
        head,
        caches: this.#caches,
        spare: this.#spare,
        isWhole: count === 1 && !each,
        signal,
      });
      this.length += count;
      each?.(logits.subarray(0, count * model.vocabulary), first);
      onProgress?.({ stage: 'tokens', done: first + count, total: ids.length });
    }
    return logits;
  }

  free(): void {
    const { device } = this.decoder.network;
    // Growing may have been stopped half way.
    if (device.isCollected && this.#caches[0].shape[1] === this.#capacity)
      this.decoder.left = new WeakRef(this.#caches);
    device.free(this.#caches);
  }

  /** Two sizes to each doubling, up to the context and its padding. */
  #capacityFor(tokens: number): number {
    const size = roundUp(tokens, 2 ** (Math.floor(Math.log2(tokens)) - 1));
    return clamp(size, Math.min(LEAST_CAPACITY, this.#most), this.#most);
  }

  get #most(): number {
    return this.decoder.model.positions + CHUNK_STEP;
  }

  async #makeRoom(tokens: number): Promise<void> {
    if (tokens <= this.#capacity) return;
    const capacity = this.#capacityFor(Math.max(tokens, this.#capacity + 1));
    for (const [layer, cache] of this.#caches.entries()) {
      this.#caches[layer] = await this.decoder.grow(cache, capacity - this.#capacity);
      this.decoder.network.device.free([cache]);
    }
    this.#capacity = capacity;
  }
}
