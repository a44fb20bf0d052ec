/** Holds the normalising and splitting of each code point to Hugging Face's Rust tokenizers, whose Unicode is not Node's. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { times } from '../src/core/numbers.js';
import { Tokenizer } from '../src/models/text/tokenizer.js';
import { openPeer } from './support/peer.js';

const python = openPeer('with_tokenizers');
const PAGE = 256;

/** Past the first two planes, a page is all alike unless a block ends in it. */
const ENDS = [0x200, 0x2a6, 0x2a7, 0x2b7, 0x2b8, 0x2b9, 0x2ce, 0x2f8, 0x2fa, 0x300, 0xe00, 0xe01, 0xf00, 0xfff, 0x10ff];
const pages = times(0x1100, (page) => page)
  .filter((page) => page < 0xd8 || page > 0xdf)
  .filter((page) => page < 0x200 || ENDS.includes(page) || process.env.DEMITENSOR_TEST_ALL);

/** The marks on either side show how a character is reordered, and its own parts how they compose. */
const inContext = (character: string) => `A\u{1d16d}${character}\u1b44${character.normalize('NFD')}`;
const texts = pages.map((page) => times(PAGE, (at) => inContext(String.fromCodePoint(page * PAGE + at))).join(''));

const bert = { type: 'BertNormalizer', clean_text: true, handle_chinese_chars: true, strip_accents: null };
const inTurn = (...types: string[]) => ({ type: 'Sequence', normalizers: types.map((type) => ({ type })) });

describe('each code point gives the words that it gives in Rust', () => {
  for (const [name, normalizer, splitter] of [
    ['uncased BERT', { ...bert, lowercase: true }, 'BertPreTokenizer'],
    ['BERT with accents', { ...bert, lowercase: true, strip_accents: false, clean_text: false }, 'BertPreTokenizer'],
    ['NFC', inTurn('NFC'), 'WhitespaceSplit'],
    ['NFKD, without case or marks', inTurn('NFKD', 'Lowercase', 'StripAccents'), 'WhitespaceSplit'],
  ] as const) {
    it(name, async () => {
      const definition = { normalizer, pre_tokenizer: { type: splitter } };
      // A model of no type leaves words as they are.
      const tokenizer = new Tokenizer(name, { ...definition, model: { vocab: {} } });
      const expected = await python('words', definition, texts);
      const wrong = pages.filter((_, at) => tokenizer.split(texts[at]).join(' ') !== expected[at]);
      assert.deepEqual(
        wrong.map((page) => `U+${page.toString(16)}xx`),
        [],
      );
    });
  }
});
