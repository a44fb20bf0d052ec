/** Mends where the JavaScript tokenizers stray from those that models were trained with. */
import { characterMap } from './character-map.js';

/** The ideographs past U+FFFF that BERT sets apart. */
const RARE_IDEOGRAPHS = /[\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;

/** One of the library's, which is a function too. */
export interface Normalizer {
  readonly config: { type: string; lowercase?: boolean; handle_chinese_chars?: boolean; precompiled_charsmap?: string };
  readonly normalizers?: readonly (Normalizer | null)[];
  normalize(text: string): string;
}

export function correctNormalizer(normalizer: Normalizer | null): void {
  if (!normalizer) return;
  const { type, lowercase, handle_chinese_chars: setsApart, precompiled_charsmap: map } = normalizer.config;
  const before = (change: (text: string) => string): void => {
    const own = normalizer.normalize.bind(normalizer);
    normalizer.normalize = (text) => own(change(text));
  };
  normalizer.normalizers?.forEach(correctNormalizer);
  if (type === 'Precompiled') normalizer.normalize = characterMap(map ?? '');
  // JavaScript alone gives a final sigma a form of its own.
  if (lowercase || type === 'Lowercase') before((text) => text.replaceAll('Σ', 'σ'));
  if (setsApart) before((text) => text.replace(RARE_IDEOGRAPHS, ' $& '));
}

export interface Splitter {
  readonly tokenizers?: readonly (Splitter | null)[];
  pre_tokenize_text(text: string): string[];
}

/** JavaScript's white space is not quite Unicode's. */
export function correctSplitter(splitter: Splitter | null, definition: unknown): void {
  const { type, pretokenizers = [] } = (definition ?? {}) as { type?: string; pretokenizers?: unknown[] };
  pretokenizers.forEach((each, at) => correctSplitter(splitter!.tokenizers![at], each));
  if (type === 'WhitespaceSplit') splitter!.pre_tokenize_text = (text) => text.match(/\P{White_Space}+/gu) ?? [];
}
