/**
 * An architecture says what a model's settings mean and what its weights are called. Its forward pass is that of its family,
 * `encoder.ts` or `decoder.ts`. Inside the library, weights go by the names that GGUF gives them.
 */
import type { Metadata } from '../../io/metadata.js';
import type { Settings } from '../settings.js';
import type { Activation } from './layers.js';

export interface Hyperparameters {
  readonly layers: number;
  readonly width: number;
  /** The width inside a feed-forward block. */
  readonly inner: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly headSize: number;
  readonly vocabulary: number;
  /** The rows of the table of positions, or else the longest sequence. */
  readonly positions: number;
  readonly eps: number;
  readonly activation: Activation;
  /** Whether a module has a bias beside its weight. */
  hasBias(module: string): boolean;
  /** For encoders: how many kinds of segment there are, if any. */
  readonly tokenTypes?: number;
  /** For encoders whose positions count on from that of the padding token: its id. */
  readonly paddingId?: number;
  /** For decoders that turn queries and keys by their positions: each pair's radians for a step. */
  readonly frequencies?: readonly number[];
  /** For decoders: whether the table of tokens may serve as the output's weight too. */
  readonly isTied?: boolean;
}

export interface Architecture {
  readonly family: 'encoder' | 'decoder';
  /** Its `model_type` in config.json, and the `general.architecture` that llama.cpp stores it as, if any. */
  readonly modelTypes: readonly string[];
  readonly gguf?: string;
  /** What transformers may put before a name. */
  readonly prefix: string;
  /** What transformers calls each module. Those of layer N follow `layerPrefix` and N. */
  readonly modules: Readonly<Record<string, string>>;
  readonly layerPrefix: string;
  readonly layerModules: Readonly<Record<string, string>>;
  /** For encoders: the two layers that score a pair from its first token, and what goes between them. */
  readonly classifier?: { readonly modules: Readonly<Record<string, string>>; readonly activation: Activation };
  /** Buffers and the heads of other tasks, which change no result. */
  readonly unused: RegExp;
  /** Whether transformers stores the matrices of its layers as `[in, out]`. */
  readonly isTransposed?: boolean;
  /** Whether GGUF has the rows of each rotary pair side by side, where transformers has them half a head apart. */
  readonly isInterleaved?: boolean;
  fromConfig(config: Settings): Hyperparameters;
  /** Further hyperparameters, or other ones, than those that `commonFromGguf` reads. `has` looks for a tensor. */
  fromGguf?(keys: Settings, common: GgufCommon, has: (name: string) => boolean): Hyperparameters;
  /** The inverse, beside `commonToGguf`. It throws for a setting that llama.cpp would ignore. */
  toGguf?(model: Hyperparameters, config: Settings): GgufSettings;
}

export interface GgufSettings {
  /** Without the architecture's name in front. */
  readonly keys: Metadata;
  /** Settings that llama.cpp takes as float32 tensors, by name. */
  readonly vectors?: Readonly<Record<string, readonly number[]>>;
}

export type GgufCommon = Omit<Hyperparameters, 'eps' | 'activation' | 'hasBias'>;

/** Far more than any model has. It bounds the list of weights that a file could make us expect. */
export const MOST_LAYERS = 4096;

export function headsOf(
  settings: Settings,
  width: number,
  key: string,
  fallback?: number,
): Pick<Hyperparameters, 'width' | 'heads' | 'keyHeads' | 'headSize'> {
  const heads = settings.count(key, fallback);
  return { width, heads, keyHeads: heads, headSize: Math.floor(width / heads) };
}

export function commonFromGguf(keys: Settings, vocabulary: number): GgufCommon {
  const { width, heads, headSize } = headsOf(keys, keys.count('embedding_length'), 'attention.head_count');
  const ownSize = keys.count('attention.key_length', headSize);
  keys.choice('attention.value_length', [ownSize]);
  for (const key of ['expert_count', 'attention.sliding_window', 'attention.max_alibi_bias']) keys.choice(key, [0]);
  return {
    layers: keys.integer('block_count', undefined, 1, MOST_LAYERS),
    width,
    inner: keys.count('feed_forward_length'),
    heads,
    keyHeads: keys.count('attention.head_count_kv', heads),
    headSize: ownSize,
    vocabulary,
    positions: keys.count('context_length'),
    isTied: true,
  };
}

export function commonToGguf(model: Hyperparameters): Metadata {
  return {
    block_count: model.layers,
    context_length: model.positions,
    embedding_length: model.width,
    feed_forward_length: model.inner,
    'attention.head_count': model.heads,
  };
}

/** A GGUF file does not name its activation: each architecture has one. */
export function checkActivation(config: Settings, key: string, same: readonly Activation[]): void {
  if (config.has(key) && !same.includes(config.get(key) as Activation))
    throw config.unsupported(key, `llama.cpp would compute ${same[0]}`);
}

export const GELU_BY_TANH: readonly Activation[] = ['gelu_new', 'gelu_pytorch_tanh', 'gelu_fast'];
