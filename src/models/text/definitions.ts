/** Writes what tokenizer.json would hold, for models that describe their tokenizer another way: in GGUF, or by a vocab.txt. */
import { times } from '../../core/numbers.js';
import { isRecord } from '../../io/json.js';
import type { Settings } from '../settings.js';
import { TokenTable } from './token-table.js';
import type { Definition } from './tokenizer.js';

/** GGUF's kinds of token. */
export const [NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE] = [1, 2, 3, 4, 5, 6];
const ADDED_TYPES = [UNKNOWN, CONTROL, USER_DEFINED];
export const SPACE = '▁';

const byteLevel = (splits: boolean): object => ({ type: 'ByteLevel', add_prefix_space: false, use_regex: splits });

function splitting(digits: string): object {
  const words = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|${digits}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+`;
  const split = { type: 'Split', pattern: { Regex: words }, behavior: 'Isolated', invert: false };
  return { type: 'Sequence', pretokenizers: [split, byteLevel(false)] };
}

const QWEN = { before: splitting('\\p{N}'), normalizer: { type: 'NFC' } };

/** By `tokenizer.ggml.pre`. Llama 3 looks a whole word up before it merges, and starts a text with a token. */
export const BYTE_LEVEL: Record<string, { before: object; normalizer?: object; isLlama3?: boolean }> = {
  'gpt-2': { before: byteLevel(true) },
  'roberta-bpe': { before: byteLevel(true) },
  smollm: {
    before: { type: 'Sequence', pretokenizers: [{ type: 'Digits', individual_digits: true }, byteLevel(true)] },
  },
  qwen2: QWEN,
  'deepseek-r1-qwen': QWEN,
  'llama-bpe': { before: splitting('\\p{N}{1,3}'), isLlama3: true },
  llama3: { before: splitting('\\p{N}{1,3}'), isLlama3: true },
  'smaug-bpe': { before: splitting('\\p{N}{1,3}') },
};

/** Puts a text between a first and a last token, if there are such, and `between` ahead of the second of a pair. */
function framing(first?: string, last?: string, between: readonly string[] = []): object {
  const special = (type: number, ...tokens: (string | undefined)[]): object[] =>
    tokens.flatMap((id) => (id === undefined ? [] : [{ SpecialToken: { id, type_id: type } }]));
  const single = [...special(0, first), { Sequence: { id: 'A', type_id: 0 } }, ...special(0, last)];
  const pair = [...single, ...special(0, ...between), { Sequence: { id: 'B', type_id: 1 } }, ...special(1, last)];
  return { type: 'TemplateProcessing', single, pair };
}

const added = (content: string, id: number): object => ({ id, content, special: true, normalized: false });

function wordPiece(tokens: readonly string[], unknown: string, normalizer: object): Definition {
  const vocab = Object.fromEntries(tokens.map((token, id) => [token, id]));
  return {
    normalizer: { type: 'BertNormalizer', clean_text: true, handle_chinese_chars: true, ...normalizer },
    pre_tokenizer: { type: 'BertPreTokenizer' },
    model: { type: 'WordPiece', vocab, unk_token: unknown, continuing_subword_prefix: '##' },
  };
}

function bertSettings(config: Settings): object {
  const keys = {
    lowercase: 'do_lower_case',
    strip_accents: 'strip_accents',
    handle_chinese_chars: 'tokenize_chinese_chars',
  };
  return Object.fromEntries(
    Object.entries(keys).flatMap(([name, key]) => (config.has(key) ? [[name, config.flag(key)]] : [])),
  );
}

/** Where tokenizer_config.json and tokenizer.json disagree on how BERT normalises, transformers follows the first. */
export function withSettings(definition: Definition, config: Settings): Definition {
  const { normalizer } = definition;
  if (!isRecord(normalizer) || normalizer.type !== 'BertNormalizer') return definition;
  return { ...definition, normalizer: { ...normalizer, ...bertSettings(config) } };
}

export function fromVocabulary(text: string, config: Settings): Definition {
  const tokens = text.replace(/\r?\n$/, '').split(/\r?\n/);
  const special = Object.fromEntries(
    ['unk', 'cls', 'sep', 'pad', 'mask'].map((role) => [role, specialToken(config, role) ?? `[${role.toUpperCase()}]`]),
  );
  return {
    ...wordPiece(tokens, special.unk, { lowercase: true, ...bertSettings(config) }),
    post_processor: framing(special.cls, special.sep),
    added_tokens: Object.values(special)
      .filter((token) => tokens.includes(token))
      .map((token) => added(token, tokens.indexOf(token))),
  };
}

/** tokenizer_config.json gives one as a string, or as an object that holds it. */
export function specialToken(config: Settings, role: string): string | undefined {
  const key = `${role}_token`;
  if (!config.has(key)) return undefined;
  return typeof config.get(key) === 'string' ? config.text(key) : config.group(key).text('content');
}

/** SentencePiece merges whichever neighbours make the token of the highest score. */
function mergesByScore(
  tokens: readonly string[],
  isNormal: (id: number) => boolean,
  scores: ArrayLike<number>,
): string[][] {
  const known = new Set(tokens);
  return [...tokens.keys()]
    .filter(isNormal)
    .sort((left, right) => scores[right] - scores[left])
    .flatMap((id) => Array.from(tokens[id], (_, at) => [tokens[id].slice(0, at), tokens[id].slice(at)]))
    .filter((halves) => halves.every((half) => known.has(half)));
}

export function fromGguf(keys: Settings): Definition {
  const vocab = new TokenTable(keys.strings('tokens'));
  const allTokens = (): string[] => times(vocab.length, (id) => vocab.at(id)!);
  const types = keys.list<number>('token_type', []);
  const isNormal = (id: number): boolean => (types[id] ?? NORMAL) === NORMAL;
  const tokenFor = (role: string, fallback?: string): string | undefined =>
    keys.has(`${role}_token_id`) ? vocab.at(keys.integer(`${role}_token_id`)) : fallback;
  const framed = (startsUsually: boolean, endsUsually = false): object => {
    const [first, last] = [tokenFor('bos', '<s>'), tokenFor('eos', '</s>')];
    // RoBERTa's kin double the separator in a pair.
    return framing(
      keys.flag('add_bos_token', startsUsually) ? first : undefined,
      keys.flag('add_eos_token', endsUsually) ? last : undefined,
      [last!],
    );
  };
  const added_tokens: object[] = [];
  for (let id = 0; id < vocab.length; id++)
    if (ADDED_TYPES.includes(types[id])) added_tokens.push(added(vocab.at(id)!, id));
  const replacing = (from: object, content: string): object => ({ type: 'Replace', pattern: from, content });

  keys.text('model');
  switch (keys.choice('model', ['gpt2', 'llama', 'bert', 't5'] as const)) {
    case 'gpt2': {
      keys.text('pre');
      const { before, normalizer = null, isLlama3 = false } = BYTE_LEVEL[keys.choice('pre', Object.keys(BYTE_LEVEL))];
      const model = { type: 'BPE', vocab, merges: keys.strings('merges'), ignore_merges: isLlama3 };
      return {
        added_tokens,
        normalizer,
        pre_tokenizer: before,
        model,
        post_processor: framed(isLlama3),
        decoder: { type: 'ByteLevel' },
      };
    }
    case 'llama': {
      const prefixes = keys.flag('add_space_prefix', true);
      const merges = mergesByScore(allTokens(), isNormal, keys.list('scores'));
      const decoders = [replacing({ String: SPACE }, ' '), { type: 'ByteFallback' }, { type: 'Fuse' }];
      return {
        added_tokens,
        normalizer: {
          type: 'Sequence',
          normalizers: [...(prefixes ? [{ type: 'Prepend', prepend: SPACE }] : []), replacing({ String: ' ' }, SPACE)],
        },
        model: {
          type: 'BPE',
          vocab,
          merges,
          byte_fallback: true,
          unk_token: tokenFor('unknown', '<unk>'),
        },
        post_processor: framed(true),
        decoder: {
          type: 'Sequence',
          decoders: [...decoders, { type: 'Strip', content: ' ', start: Number(prefixes), stop: 0 }],
        },
      };
    }
    case 'bert': {
      // GGUF marks the starts of words, where WordPiece marks the rest.
      const spelt = allTokens().map((token, id) =>
        token.startsWith(SPACE) ? token.slice(1) : isNormal(id) ? `##${token}` : token,
      );
      const lowercase = keys.flag('normalizer.lowercase', true);
      const normalizer = { lowercase, strip_accents: keys.flag('normalizer.strip_accents', lowercase) };
      const post_processor = framing(tokenFor('cls', tokenFor('bos', '[CLS]')), tokenFor('seperator', '[SEP]'));
      return { ...wordPiece(spelt, tokenFor('unknown', '[UNK]')!, normalizer), added_tokens, post_processor };
    }
    case 't5': {
      const scores = keys.list<number>('scores');
      const map = keys.has('precompiled_charsmap')
        ? [{ type: 'Precompiled', precompiled_charsmap: keys.list('precompiled_charsmap') }]
        : [];
      const words = {
        type: 'Metaspace',
        replacement: SPACE,
        prepend_scheme: keys.flag('add_space_prefix') ? 'always' : 'never',
      };
      return {
        added_tokens,
        normalizer: { type: 'Sequence', normalizers: map },
        pre_tokenizer: {
          type: 'Sequence',
          pretokenizers: [...(keys.flag('remove_extra_whitespaces') ? [{ type: 'WhitespaceSplit' }] : []), words],
        },
        model: {
          type: 'Unigram',
          vocab: allTokens().map((token, id) => [token, scores[id]]),
          unk_id: keys.integer('unknown_token_id'),
        },
        post_processor: framed(false, true),
      };
    }
  }
}
