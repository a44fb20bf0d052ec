/** Text to ids and back, by Hugging Face's JavaScript tokenizers. */
import { Tokenizer as Library } from '@huggingface/tokenizers';
import { messageOf } from '../../core/errors.js';
import { fileError } from '../../io/messages.js';

/** What tokenizer.json holds. */
export type Definition = Record<string, unknown>;

export interface Sequence {
  readonly ids: number[];
  /** Which of a pair each token is from, where the tokenizer tells them apart. */
  readonly types?: readonly number[];
}

/** A word that is cut in two may come out as up to this many tokens that the whole would not have. */
const MARGIN_TOKENS = 128;
const CHARACTERS_PER_TOKEN = 8;

/** The ideographs past U+FFFF that BERT sets apart. */
const RARE_IDEOGRAPHS = /[\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;

/** Where the library strays from the tokenizers that models were trained with, these bring a text to what those would see. */
function correctionsFor(normalizer: unknown): ((text: string) => string)[] {
  const own = JSON.stringify(normalizer);
  return [
    // JavaScript alone gives a final sigma a form of its own.
    ...(/"lowercase":true|"Lowercase"/.test(own) ? [(text: string) => text.replaceAll('Σ', 'σ')] : []),
    ...(own.includes('"handle_chinese_chars":true') ? [(text: string) => text.replace(RARE_IDEOGRAPHS, ' $& ')] : []),
  ];
}

export class Tokenizer {
  readonly #library: Library;

  constructor(file: string, definition: Definition) {
    try {
      this.#library = new Library(
        { normalizer: null, pre_tokenizer: null, post_processor: null, decoder: null, added_tokens: [], ...definition },
        {},
      );
    } catch (cause) {
      throw fileError('UNSUPPORTED_MODEL', file, `its tokenizer cannot be read: ${messageOf(cause)}`, { cause });
    }
    const { normalizer } = this.#library;
    const corrections = normalizer ? correctionsFor(definition.normalizer) : [];
    if (corrections.length > 0)
      this.#library.normalizer = ((text: string) =>
        normalizer!(corrections.reduce((sofar, correct) => correct(sofar), text))) as never;
  }

  /** A text's own tokens. Given `enough`, a long text is read only so far as to be sure of more than that many. */
  split(text: string, enough = Infinity): string[] {
    for (let end = CHARACTERS_PER_TOKEN * (enough + MARGIN_TOKENS); ; end *= 2) {
      const tokens = this.#library.tokenize(text.slice(0, end).toWellFormed());
      if (end >= text.length || tokens.length > enough + MARGIN_TOKENS) return tokens;
    }
  }

  /** One text or a pair, with the tokens that the model expects around them. */
  frame(first: string[], second?: string[]): Sequence {
    const { post_processor: frame } = this.#library;
    const { tokens, token_type_ids: types } = frame
      ? frame(first, second ?? null, true)
      : { tokens: first.concat(second ?? []), token_type_ids: undefined };
    return { ids: this.idsOf(tokens), types };
  }

  idsOf(tokens: readonly string[]): number[] {
    return tokens.map((token) => this.idOf(token) ?? this.#library.model!.unk_token_id!);
  }

  idOf(token: string): number | undefined {
    return this.#library.token_to_id(token);
  }

  tokenOf(id: number): string | undefined {
    return this.#library.id_to_token(id);
  }

  /** A model may have more rows than its tokenizer has tokens. Those stand for no text. */
  decode(ids: readonly number[]): string {
    const known = ids.filter((id) => this.tokenOf(id) !== undefined);
    return known.length > 0 ? this.#library.decode(known, { clean_up_tokenization_spaces: false }) : '';
  }
}
