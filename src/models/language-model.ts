/** Models that go on from a prompt. */
import { checkChoice, checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import type { Source } from '../io/bytes/source.js';
import { isRecord } from '../io/json.js';
import { checkTask, TASK_OPTIONS, type TaskOptions } from '../io/progress.js';
import { tensor } from '../tensor/creation.js';
import type { Tensor } from '../tensor/tensor.js';
import { PLAIN_DTYPES } from './architectures/layers.js';
import { decoderOf, Decoding, type Decoder } from './decoding.js';
import { locate } from './files/locate.js';
import { loadModelWeights } from './network.js';
import { openModel, type OpenModel } from './opening.js';
import { checkText, readModelOptions, type ModelOptions } from './options.js';
import { samplerOf, SAMPLING_OPTIONS, type SamplingOptions } from './sampling.js';
import { chatRenderer, type ChatMessage } from './text/chat.js';
import { TextStream } from './text/text-stream.js';

/** For `loadLanguageModel`. */
export interface LanguageModelOptions extends ModelOptions {
  /** What keys and values are kept in: float16 by default if the weights are quantised, and otherwise float32. */
  cacheDtype?: 'float32' | 'float16' | 'bfloat16';
}

/** For `generate`. */
export interface GenerateOptions extends SamplingOptions, TaskOptions {
  /** The most tokens to generate. By default it goes on until the model ends its text, or its context is full. */
  maxTokens?: number;
  /** Generation ends where the text first has one of these, which is left out. */
  stop?: string | readonly string[];
  /** Further variables for the chat template, such as Qwen 3's `{ enable_thinking: false }`. */
  templateVariables?: Readonly<Record<string, unknown>>;
}

/** One step of `generate`. */
export interface GeneratedToken {
  /** The token that was chosen. */
  readonly id: number;
  /** The text that is new. It is empty while a character is unfinished or a stop string may have begun, and comes with a later token. */
  readonly text: string;
}

/** A model that generates text, from `loadLanguageModel`. */
export interface LanguageModel {
  /** How many tokens it knows. */
  readonly vocabularySize: number;
  /** The most tokens of a prompt and what follows it. */
  readonly contextLength: number;
  /** Whether it has a chat template, and so takes messages. */
  readonly canChat: boolean;
  /**
   * The ids of a text, after the token that starts one if the model has that.
   * @example
   * ```ts
   * model.decode(model.tokenize('Once upon a time')); // => 'Once upon a time'
   * ```
   */
  tokenize(text: string): number[];
  /**
   * The text of some ids.
   * @example
   * ```ts
   * model.decode([]); // => ''
   * ```
   */
  decode(ids: ArrayLike<number>): string;
  /**
   * For each id, the logits of the token after it: a float32 `[ids, vocabularySize]`.
   * @example
   * ```ts
   * (await model.logits([1, 2, 3])).shape; // => [3, model.vocabularySize]
   * ```
   */
  logits(ids: ArrayLike<number>, options?: TaskOptions): Promise<Tensor>;
  /**
   * The tokens that follow a prompt, as they are chosen. A string or ids are taken as they are, and messages go through the
   * model's chat template. The token with which the model ends its text is not given.
   * @example
   * ```ts
   * let story = '';
   * for await (const { text } of model.generate('Once upon a time', { maxTokens: 8 })) story += text;
   * ```
   */
  generate(
    prompt: string | ArrayLike<number> | readonly ChatMessage[],
    options?: GenerateOptions,
  ): AsyncGenerator<GeneratedToken, void, undefined>;
}

/** A cache starts with room for so many new tokens at most. */
const EXPECTED_TOKENS = 256;

function readIds(operation: string, ids: unknown, vocabulary: number): number[] {
  if (!Array.isArray(ids) && !ArrayBuffer.isView(ids))
    throw invalidArgument(operation, 'the ids', 'an array of whole numbers', ids);
  return Array.from(ids as ArrayLike<unknown>, (id) =>
    checkInteger(operation, 'each id', typeof id === 'bigint' ? Number(id) : id, 0, vocabulary - 1),
  );
}

function readStops(stop: unknown): string[] {
  return [stop].flat().map((each) => {
    if (typeof each === 'string' && each !== '') return each;
    throw invalidArgument('generate', 'each stop', 'a string that is not empty', each);
  });
}

function languageModelOf(
  decoder: Decoder,
  { tokenizer, chat, endIds }: Pick<OpenModel, 'tokenizer' | 'chat' | 'endIds'>,
): LanguageModel {
  const { vocabulary, positions: context } = decoder.model;

  function fitting(operation: string, given: unknown): number[] {
    const ids = readIds(operation, given, vocabulary);
    if (ids.length <= context) return ids;
    throw new DemitensorError(
      'TOO_LARGE',
      `${operation}: the prompt has more tokens than the model's context of ${context}; shorten it`,
    );
  }

  async function idsOf(prompt: unknown, variables?: object): Promise<number[]> {
    if (typeof prompt === 'string') return fitting('generate', tokenizer.frame(tokenizer.split(prompt, context)).ids);
    if (!Array.isArray(prompt) || !isRecord(prompt[0])) return fitting('generate', prompt);
    // A template writes any first token itself.
    return fitting(
      'generate',
      tokenizer.idsOf(tokenizer.split((await chatRenderer('generate', chat))(prompt, variables), context)),
    );
  }

  return {
    vocabularySize: vocabulary,
    contextLength: context,
    canChat: chat.source !== undefined,
    tokenize: (text) => tokenizer.frame(tokenizer.split(checkText('tokenize', 'the text', text))).ids,
    decode: (ids) => tokenizer.decode(readIds('decode', ids, vocabulary)),

    async logits(given, asked) {
      const options = readOptions('logits', asked, TASK_OPTIONS);
      checkTask('logits', options);
      const ids = fitting('logits', given);
      const all = new Float32Array(ids.length * vocabulary);
      const decoding = new Decoding(decoder, ids.length + 1);
      await decoding
        .add(ids, options, (logits, first) => all.set(logits, first * vocabulary))
        .finally(() => decoding.free());
      return tensor(all, { shape: [ids.length, vocabulary] });
    },

    async *generate(prompt, asked) {
      const options = readOptions('generate', asked, [
        ...TASK_OPTIONS,
        ...SAMPLING_OPTIONS,
        'maxTokens',
        'stop',
        'templateVariables',
      ]);
      const { signal, maxTokens = Number.MAX_SAFE_INTEGER, stop = [] } = options;
      checkTask('generate', options);
      const [sample, stops] = [samplerOf('generate', options), readStops(stop)];
      const ids = await idsOf(prompt, options.templateVariables);
      if (ids.length === 0) throw invalidArgument('generate', 'the prompt', 'at least one token long', prompt);
      const most = Math.min(checkInteger('generate', 'maxTokens', maxTokens, 0), context - ids.length + 1);
      if (most === 0) return;

      const stream = new TextStream(tokenizer, ids, stops);
      const decoding = new Decoding(decoder, ids.length + Math.min(most, EXPECTED_TOKENS));
      try {
        // A token whose text is not all out waits for the next, so that the rest can go with it if it is the last.
        let waiting: GeneratedToken | undefined;
        let logits = await decoding.add(ids, options);
        for (let step = 0; ; step++) {
          signal?.throwIfAborted();
          const id = sample(logits, step);
          if (endIds.includes(id)) break;
          if (waiting) yield waiting;
          waiting = { id, text: stream.add(id) };
          if (stream.isStopped || step + 1 === most) break;
          if (!stream.isHolding) {
            yield waiting;
            waiting = undefined;
          }
          logits = await decoding.add([id], { signal });
        }
        if (waiting) yield { id: waiting.id, text: waiting.text + stream.end() };
      } finally {
        decoding.free();
      }
    },
  };
}

/**
 * Loads a model that generates text: Llama, Qwen 2, Qwen 3 or GPT-2. `source` is a folder, a GGUF file, a URL, or a name on
 * the Hugging Face hub.
 * @example
 * ```ts
 * const model = await loadLanguageModel('HuggingFaceTB/SmolLM2-135M-Instruct', { dtype: 'q8_0' });
 * for await (const { text } of model.generate([{ role: 'user', content: 'What is a tensor?' }])) process.stdout.write(text);
 * ```
 */
export function loadLanguageModel(source: Source, options?: LanguageModelOptions): Promise<LanguageModel> {
  return languageModelAt(source, options);
}

/** With `isJudged`, a GGUF file loses what it would in llama.cpp. */
export async function languageModelAt(
  source: Source,
  options?: LanguageModelOptions,
  isJudged = false,
): Promise<LanguageModel> {
  const operation = 'loadLanguageModel';
  const own = readModelOptions(operation, options, ['cacheDtype']);
  if (own.cacheDtype !== undefined) checkChoice(operation, 'cacheDtype', own.cacheDtype, PLAIN_DTYPES);
  const open = await openModel(operation, await locate(operation, source, own), 'decoder', own);
  const loaded = await loadModelWeights(open, own);
  const weights = { ...loaded, rounding: { ...loaded.rounding, isLikeLlamaCpp: isJudged && open.isGguf } };
  const isQuantized = !PLAIN_DTYPES.includes(weights.layers[0]['ffn_down.weight'].dtype);
  const { model, tokenizer, chat, endIds } = open;
  return languageModelOf(decoderOf(model, weights, own.cacheDtype ?? (isQuantized ? 'float16' : 'float32')), {
    tokenizer,
    chat,
    endIds,
  });
}
