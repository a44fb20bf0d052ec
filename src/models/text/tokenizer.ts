/** Text to ids and back, by Hugging Face's JavaScript tokenizers. */
import { Tokenizer as Library } from '@huggingface/tokenizers';
import { messageOf } from '../../core/errors.js';
import { fileError } from '../../io/messages.js';
import { correctNormalizer, correctSplitter, type Normalizer, type Splitter } from './corrections.js';
import { lowerCased } from './unicode.js';
import { emptied, fill, type Model } from './vocabulary.js';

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

export class Tokenizer {
  readonly #library: Library;
  readonly tokenOf: (id: number) => string | undefined;

  constructor(file: string, definition: Definition) {
    try {
      const usual = { normalizer: null, pre_tokenizer: null, post_processor: null, decoder: null, added_tokens: [] };
      this.#library = new Library({ ...usual, ...definition, model: emptied(definition.model) }, {});
      this.tokenOf = fill(this.#library.model as Model, definition.model);
      correctNormalizer(this.#library.normalizer as Normalizer | null);
      correctSplitter(this.#library.pre_tokenizer as Splitter | null, definition.pre_tokenizer);
    } catch (cause) {
      throw fileError('UNSUPPORTED_MODEL', file, `its tokenizer cannot be read: ${messageOf(cause)}`, { cause });
    }
  }

  /** From now on, puts texts in lower case. The special tokens in them are found first. */
  lowerCase(): void {
    const { normalizer } = this.#library;
    this.#library.normalizer = (normalizer ? (text: string) => normalizer(lowerCased(text)) : lowerCased) as never;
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

  /** A model may have more rows than its tokenizer has tokens. Those stand for no text. */
  decode(ids: readonly number[]): string {
    // This also puts each token where the library looks for it.
    const known = ids.filter((id) => this.tokenOf(id) !== undefined);
    return known.length > 0 ? this.#library.decode(known, { clean_up_tokenization_spaces: false }) : '';
  }
}
