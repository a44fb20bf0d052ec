/** Text to vectors. */
import { invalidArgument, readOptions } from '../core/arguments.js';
import { withoutSecrets } from '../io/bytes/disk.js';
import type { Source } from '../io/bytes/source.js';
import type { Tensor } from '../tensor/tensor.js';
import { encoderStages } from './architectures/encoder.js';
import { checkTextsOptions, encodeAll, TEXTS_OPTIONS, type Encoder, type TextsOptions } from './batches.js';
import { framingsOf, loadEmbedding, type EmbedderOptions, type Framing } from './embedding.js';
import { readTexts, withEncoder } from './encoding.js';
import { networkOf } from './network.js';
import { checkText, readModelOptions } from './options.js';
import type { Tokenizer } from './text/tokenizer.js';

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

function embedderOf(
  modelId: string,
  encoder: Encoder,
  framingOf: (kind?: string) => Framing,
  tokenizer: Tokenizer,
): Embedder {
  const { maxTokens, columns } = encoder;

  async function encode(given: unknown, asked?: EmbedOptions): ReturnType<typeof encodeAll> {
    const options = readOptions('embed', asked, [...TEXTS_OPTIONS, 'kind']);
    checkTextsOptions('embed', options);
    const [texts, { fitted, skipped }] = [readTexts('embed', 'texts', given), framingOf(options.kind)];
    return encodeAll(
      'embed',
      encoder,
      { count: texts.length, sequenceAt: (index) => fitted(texts[index]), skipped },
      options,
    );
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
    const { tokenizer, model, maxTokens } = open;
    const framingOf = framingsOf(open, own.prefixes);
    const { weights, head, columns } = await loadEmbedding(open, own);
    const network = networkOf(weights, encoderStages(model), { result: head });
    const modelId = typeof source === 'string' ? withoutSecrets(source) : 'model';
    return embedderOf(modelId, { model, maxTokens, columns, network }, framingOf, tokenizer);
  });
}
