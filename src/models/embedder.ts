/** Text to vectors. */
import { checkChoice, checkFlag, checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { withoutSecrets } from '../io/bytes/disk.js';
import type { Source } from '../io/bytes/source.js';
import { concat } from '../tensor/joining.js';
import type { Tensor } from '../tensor/tensor.js';
import { encoderStages, type EncoderInputs } from './architectures/encoder.js';
import {
  checkTextsOptions,
  encodeAll,
  TEXTS_OPTIONS,
  type Encoder,
  type Fitted,
  type TextsOptions,
} from './batches.js';
import { readTexts, withEncoder, type EncoderOptions, type OpenEncoder } from './encoding.js';
import { loadModelWeights, networkOf, type Head } from './network.js';
import { checkText, readModelOptions } from './options.js';
import { pooled, POOLINGS, type Pooling } from './pooling.js';
import { GGUF_POOLINGS, NORMALIZE } from './sentence-modules.js';

/** For `loadEmbedder`. By default, each is what the model's sentence-transformers files say. */
export interface EmbedderOptions extends EncoderOptions {
  /** What goes before each kind of text, such as `{ query: 'query: ', document: 'passage: ' }` for e5. */
  prefixes?: Readonly<Record<string, string>>;
  /** Keeps only the first so many values of each vector, for a Matryoshka model. A vector that is normalised is normalised again. */
  dimensions?: number;
  /** How a text's tokens become one vector: `mean` for a model that does not say. */
  pooling?: Pooling;
  /** Whether each vector is scaled to a length of 1. */
  normalize?: boolean;
}

/** For `embed`. */
export interface EmbedOptions extends TextsOptions {
  /** Which prefix or prompt goes before each text: `query`, `document`, or another that the model has. */
  kind?: string;
}

/** A model that gives a vector for each text, from `loadEmbedder`. LangChain and the `ai` package take it as it is. */
export interface Embedder {
  /** The length of each vector. */
  readonly dimensions: number;
  /** The most tokens of a text that it reads. */
  readonly maxTokens: number;
  /**
   * A float32 row for each text, `[texts, dimensions]`. One string alone gives one vector, `[dimensions]`.
   * @example
   * ```ts
   * const vectors = await embedder.embed(['a cat', 'a dog'], { kind: 'document' });
   * vectors.shape; // => [2, embedder.dimensions]
   * ```
   */
  embed(texts: string | readonly string[], options?: EmbedOptions): Promise<Tensor>;
  /**
   * The ids of a text, with the model's marks around them, and not cut.
   * @example
   * ```ts
   * embedder.tokenize('a cat').length > embedder.maxTokens; // => false
   * ```
   */
  tokenize(text: string): number[];
  /** For LangChain. */
  readonly embedQuery: (text: string) => Promise<number[]>;
  /** For LangChain. */
  readonly embedDocuments: (texts: string[]) => Promise<number[][]>;
  /** For the `ai` package. */
  readonly specificationVersion: 'v3';
  /** For the `ai` package. */
  readonly provider: string;
  /** For the `ai` package: the source, if that was a name or a path. */
  readonly modelId: string;
  /** For the `ai` package. */
  readonly maxEmbeddingsPerCall: number;
  /** For the `ai` package. */
  readonly supportsParallelCalls: boolean;
  /** For the `ai` package. Texts count as documents, unless `providerOptions.demitensor.kind` says otherwise. */
  readonly doEmbed: (call: {
    values: string[];
    abortSignal?: AbortSignal;
    providerOptions?: Record<string, Record<string, unknown> | undefined>;
  }) => Promise<{ embeddings: number[][]; usage: { tokens: number }; warnings: never[] }>;
}

const LOAD = 'loadEmbedder';
const DOCUMENT_KINDS = ['document', 'passage', 'corpus'];

/** Gives the prefix for a kind of text. */
function prefixesOf(
  { sentence: { general } }: OpenEncoder,
  given: EmbedderOptions['prefixes'],
): (kind?: string) => string {
  const prompts = general.group('prompts');
  const own = Object.keys(prompts.values).map((kind) => [kind, prompts.text(kind, '')] as const);
  const asked = Object.entries(readOptions(LOAD, given, Object.keys(given ?? {})));
  const sets = [new Map(asked.map(([kind, prefix]) => [kind, checkText(LOAD, 'each prefix', prefix)])), new Map(own)];
  const kinds = [...new Set(['query', 'document', 'passage', ...sets.flatMap((set) => [...set.keys()])])];
  const find = (kind: string): string | undefined => {
    const names = DOCUMENT_KINDS.includes(kind) ? [kind, ...DOCUMENT_KINDS] : [kind];
    return sets.flatMap((set) => names.flatMap((name) => set.get(name) ?? []))[0];
  };
  const usual = find(general.text('default_prompt_name', '')) ?? '';
  return (kind) => (kind === undefined ? usual : (find(checkChoice('embed', 'kind', kind, kinds)) ?? usual));
}

async function encoderOf(open: OpenEncoder, options: EmbedderOptions): Promise<Encoder> {
  const { sentence, model, isGguf, settings, maxTokens } = open;
  const usual = isGguf ? GGUF_POOLINGS[settings.choice('pooling_type', [0, 1, 2, 3])] : 'mean';
  const modes =
    options.pooling === undefined
      ? (sentence.pooling?.modes ?? [usual])
      : [checkChoice(LOAD, 'pooling', options.pooling, POOLINGS)];
  // A GGUF file does not say, and llama.cpp normalises.
  const normalizes = checkFlag(LOAD, 'normalize', options.normalize ?? (isGguf || sentence.steps.at(-1) === NORMALIZE));
  const steps = sentence.steps.at(-1) === NORMALIZE ? sentence.steps.slice(0, -1) : sentence.steps;

  const loaded = await loadModelWeights(open, options);
  let [shared, width] = [loaded.shared, modes.length * model.width];
  for (const step of steps) {
    const own = await step.load(width, loaded.device, options);
    [shared, width] = [{ ...shared, ...own.weights }, own.width];
  }
  const columns = checkInteger(
    LOAD,
    'dimensions',
    options.dimensions ?? Math.min(sentence.general.count('truncate_dim', width), width),
    1,
    width,
  );
  const result: Head<EncoderInputs> = (modules, x, _ids, _positions, _types, lengths, skipped) => {
    const parts = pooled(modes, x, lengths, skipped);
    const whole = steps.reduce(
      (y, step) => step.apply(modules, y),
      parts.length > 1 ? concat(parts, { axis: 1 }) : parts[0],
    );
    const kept = whole.slice(0, columns, { axis: 1 });
    return normalizes ? kept.normalize() : kept.contiguous();
  };
  return { model, maxTokens, columns, network: networkOf({ ...loaded, shared }, encoderStages(model), { result }) };
}

function embedderOf(
  modelId: string,
  encoder: Encoder,
  prefixOf: (kind?: string) => string,
  open: Pick<OpenEncoder, 'tokenizer' | 'sentence'>,
): Embedder {
  const { tokenizer, sentence } = open;
  const { maxTokens, columns } = encoder;
  const room = maxTokens - tokenizer.frame([]).ids.length;

  async function encode(given: unknown, asked?: EmbedOptions): ReturnType<typeof encodeAll> {
    const options = readOptions('embed', asked, [...TEXTS_OPTIONS, 'kind']);
    checkTextsOptions('embed', options);
    const [texts, prefix] = [readTexts('embed', 'texts', given), prefixOf(options.kind)];
    const skipped =
      prefix && sentence.pooling?.includesPrompt === false
        ? tokenizer.frame(tokenizer.split(prefix)).ids.length - 1
        : 0;
    const sequenceAt = (index: number): Fitted => {
      const tokens = tokenizer.split(prefix + texts[index], room);
      return { ...tokenizer.frame(tokens.slice(0, room)), isCut: tokens.length > room };
    };
    return encodeAll('embed', encoder, { count: texts.length, sequenceAt, skipped }, options);
  }
  const arraysOf = ({ rows }: { rows: Tensor }): number[][] => rows.toArray() as number[][];

  return {
    dimensions: columns,
    maxTokens,
    async embed(texts, options) {
      if (typeof texts !== 'string' && !Array.isArray(texts))
        throw invalidArgument('embed', 'texts', 'a string or an array of them', texts);
      const { rows } = await encode(typeof texts === 'string' ? [texts] : texts, options);
      return typeof texts === 'string' ? rows.reshape([columns]) : rows;
    },
    tokenize: (text) => tokenizer.frame(tokenizer.split(checkText('tokenize', 'the text', text))).ids,
    embedQuery: async (text) => arraysOf(await encode([text], { kind: 'query' }))[0],
    embedDocuments: async (texts) => arraysOf(await encode(texts, { kind: 'document' })),
    specificationVersion: 'v3',
    provider: 'demitensor',
    modelId,
    maxEmbeddingsPerCall: Infinity,
    supportsParallelCalls: true,
    async doEmbed({ values, abortSignal: signal, providerOptions }) {
      const result = await encode(values, { kind: 'document', ...providerOptions?.demitensor, signal });
      return { embeddings: arraysOf(result), usage: { tokens: result.tokens }, warnings: [] };
    },
  };
}

/**
 * Loads a model that turns texts into vectors: BERT, DistilBERT, RoBERTa, XLM-RoBERTa or MPNet. `source` is a folder, a
 * GGUF file, a URL, or a name on the Hugging Face hub.
 * @example
 * ```ts
 * const embedder = await loadEmbedder('sentence-transformers/all-MiniLM-L6-v2', { dtype: 'int8' });
 * const vectors = await embedder.embed(['A cat sat on the mat.', 'Stocks fell today.']);
 * ```
 */
export async function loadEmbedder(source: Source, options?: EmbedderOptions): Promise<Embedder> {
  const own = readModelOptions(LOAD, options, ['maxTokens', 'prefixes', 'dimensions', 'pooling', 'normalize']);
  return withEncoder(LOAD, source, own, async (open) => {
    const { tokenizer, sentence } = open;
    const prefixOf = prefixesOf(open, own.prefixes);
    const modelId = typeof source === 'string' ? withoutSecrets(source) : 'model';
    return embedderOf(modelId, await encoderOf(open, own), prefixOf, { tokenizer, sentence });
  });
}
