/** Mends where the JavaScript tokenizers stray from those that models were trained with. */
import { characterMap } from './character-map.js';
import {
  cleaned,
  lowerCased,
  normalized,
  withIdeographsApart,
  withoutMarks,
  withoutNonspacingMarks,
  wordsAndPunctuationOf,
  wordsOf,
} from './unicode.js';

interface NormalizerConfig {
  readonly type: string;
  readonly clean_text?: boolean;
  readonly handle_chinese_chars?: boolean;
  readonly strip_accents?: boolean | null;
  readonly lowercase?: boolean;
  readonly precompiled_charsmap?: string;
}

/** One of the library's, which is a function too. */
export interface Normalizer {
  readonly config: NormalizerConfig;
  readonly normalizers?: readonly (Normalizer | null)[];
  normalize(text: string): string;
}

function asBert(given: string, config: NormalizerConfig): string {
  let text = config.clean_text ? cleaned(given) : given;
  if (config.handle_chinese_chars) text = withIdeographsApart(text);
  if (config.strip_accents ?? config.lowercase) text = withoutNonspacingMarks(normalized(text, 'NFD'));
  return config.lowercase ? lowerCased(text) : text;
}

function replacementFor(config: NormalizerConfig): Normalizer['normalize'] | undefined {
  const { type } = config;
  switch (type) {
    case 'BertNormalizer':
      return (text) => asBert(text, config);
    case 'NFC':
    case 'NFD':
    case 'NFKC':
    case 'NFKD':
      return (text) => normalized(text, type);
    case 'Lowercase':
      return lowerCased;
    case 'StripAccents':
      return withoutMarks;
    case 'Precompiled':
      return characterMap(config.precompiled_charsmap ?? '');
    default:
      return undefined;
  }
}

export function correctNormalizer(normalizer: Normalizer | null): void {
  if (!normalizer) return;
  normalizer.normalizers?.forEach(correctNormalizer);
  normalizer.normalize = replacementFor(normalizer.config) ?? normalizer.normalize;
}

export interface Splitter {
  readonly tokenizers?: readonly (Splitter | null)[];
  pre_tokenize_text(text: string): string[];
}

/** JavaScript's white space is not quite Unicode's, and its punctuation is the engine's. */
export function correctSplitter(splitter: Splitter | null, definition: unknown): void {
  const { type, pretokenizers = [] } = (definition ?? {}) as { type?: string; pretokenizers?: unknown[] };
  pretokenizers.forEach((each, at) => correctSplitter(splitter!.tokenizers![at], each));
  if (type === 'WhitespaceSplit') splitter!.pre_tokenize_text = wordsOf;
  if (type === 'BertPreTokenizer') splitter!.pre_tokenize_text = wordsAndPunctuationOf;
}
