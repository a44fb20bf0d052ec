/** What a model's results on a text are compared by. */
import type { Source } from '../../io/bytes/source.js';
import type { TaskOptions } from '../../io/progress.js';
import type { ModelOptions } from '../../models/options.js';

/** How close a language model's predictions are to a reference's, as `llama-perplexity` measures it. */
export interface PredictionQuality {
  /** The mean Kullback-Leibler divergence from the reference, in nats. */
  readonly kl: number;
  /** The standard error of that mean. */
  readonly klError: number;
  /** On the text. */
  readonly perplexity: number;
  /** The reference's. */
  readonly referencePerplexity: number;
  /** The share of the tokens for which both have the same likeliest one. */
  readonly sameTop: number;
  /** How many tokens were scored. */
  readonly tokens: number;
}

/** How close an embedder's vectors are to a reference's. */
export interface VectorQuality {
  /** The mean cosine between the two vectors of a passage. */
  readonly cosine: number;
  /** The lowest. */
  readonly leastCosine: number;
  /** The share of each passage's `k` nearest others by the reference that are its nearest by this model too. */
  readonly recall: number;
  /** 10, or fewer where there are few passages. */
  readonly k: number;
  /** How many there were. */
  readonly passages: number;
}

/** `'kl' in quality` tells a language model's from an embedder's. */
export type Quality = PredictionQuality | VectorQuality;

/** A model in one format. `byteLength` is of its tensors, and `best` says that no other format is both smaller and closer. */
export type ModelCost = { readonly format: string; readonly byteLength: number; readonly best: boolean } & Quality;

/** What `compare` finds of one model on a text. */
export interface ModelFormatsReport {
  /** The model, which is the reference. */
  readonly file: string;
  /** The page that was written. */
  readonly html?: string;
  /** Of its tensors as they are. */
  readonly byteLength: number;
  /** In the order of the list. */
  readonly formats: readonly ModelCost[];
}

/** For running models on a text. */
export interface TextOptions extends TaskOptions {
  /** The text itself. For an embedder, each line that is not blank is a passage. */
  text: string;
  /** For a language model: the tokens of a chunk, of which the second half is scored. 512 by default. */
  context?: number;
  /** The most chunks or passages to take, from the start. */
  chunks?: number;
}

export interface Judge {
  /** The work of judging one model, in the units that `advance` is given. */
  readonly steps: number;
  judge(source: Source, loading: ModelOptions, advance: (steps: number) => void): Promise<Quality>;
}

/** What a plot puts against size. */
export const lossIn = (quality: Quality): number => Math.max('kl' in quality ? quality.kl : 1 - quality.cosine, 0);
