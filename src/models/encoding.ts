/** What embedders and rerankers share: opening an encoder, and how much of a text it reads. */
import { checkInteger, invalidArgument } from '../core/arguments.js';
import type { Source } from '../io/bytes/source.js';
import { longestText } from './architectures/encoder.js';
import { locate } from './files/locate.js';
import { openModel, type OpenModel } from './opening.js';
import { checkText, type ModelOptions } from './options.js';
import { readSentenceModules, type SentenceModules } from './sentence-modules.js';

/** For loading an embedder or a reranker. */
export interface EncoderOptions extends ModelOptions {
  /** The most tokens of a text or a pair, the model's own marks included. By default, what the model's files say. */
  maxTokens?: number;
}

export interface OpenEncoder extends OpenModel {
  readonly sentence: SentenceModules;
  readonly maxTokens: number;
}

/** Room for a pair's marks, and a token. */
const FEWEST_TOKENS = 5;

export function asEncoder(
  operation: string,
  open: OpenModel,
  sentence: SentenceModules,
  options: EncoderOptions,
): OpenEncoder {
  const { settings, tokenizer, model } = open;
  settings.choice('truncation_side', ['right']);
  const longest = longestText(model);
  const stated = Math.min(
    sentence.reading.count('max_seq_length', Math.min(settings.positive('model_max_length', longest), longest)),
    longest,
  );
  const maxTokens = checkInteger(operation, 'maxTokens', options.maxTokens ?? stated, FEWEST_TOKENS, longest);
  if (sentence.reading.flag('do_lower_case')) tokenizer.lowerCase();
  return { ...open, sentence, maxTokens };
}

/** Runs `use` on the open model, and closes its file whatever happens. */
export async function withEncoder<T>(
  operation: string,
  source: Source,
  options: EncoderOptions,
  use: (open: OpenEncoder) => Promise<T>,
): Promise<T> {
  const sentence = await readSentenceModules(await locate(operation, source, options));
  const open = await openModel(operation, sentence.encoder, 'encoder', options);
  try {
    return await use(asEncoder(operation, open, sentence, options));
  } finally {
    await open.file.close();
  }
}

/** A copy, so that a caller may change its array while the work goes on. */
export function readTexts(operation: string, name: string, texts: unknown): string[] {
  if (!Array.isArray(texts)) throw invalidArgument(operation, name, 'an array of strings', texts);
  return Array.from(texts, (text, at) => checkText(operation, `${name}[${at}]`, text));
}
