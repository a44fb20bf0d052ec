/** A tokenizer.json's tokens and splitting as GGUF's keys, without their `tokenizer.ggml.`. It is the inverse of `fromGguf`. */
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { isRecord } from '../../io/json.js';
import { fileError, quote } from '../../io/messages.js';
import type { Metadata } from '../../io/metadata.js';
import { Settings } from '../../models/settings.js';
import {
  BYTE,
  BYTE_LEVEL,
  CONTROL,
  NORMAL,
  SPACE,
  UNKNOWN,
  UNUSED,
  USER_DEFINED,
} from '../../models/text/definitions.js';

export interface Vocabulary {
  /** By id, as tokenizer.json spells them. There is one for each row of the model's table. */
  readonly tokens: readonly string[];
  readonly keys: Metadata;
}

interface Tokens {
  readonly tokens: string[];
  readonly types: Int32Array;
  /** The added tokens that are looked for after a text is normalised. */
  readonly normalized: ReadonlySet<number>;
}

/** Models leave these unmarked, though their templates use them as special ones. */
const LOOKS_SPECIAL = /^(<\|.*\|>|<｜.*｜>|<pad>|<mask>|<unused.*>)$/;
const BYTE_TOKEN = /^<0x[\dA-F]{2}>$/;

const unknown = (definition: Settings, part: string): Error =>
  fileError('UNSUPPORTED_MODEL', definition.file, `its tokenizer is none that llama.cpp is known to have: ${part}`);

/** The steps of a normaliser, a pre-tokeniser or a post-processor, out of their sequences. */
export function stepsOf(file: string, part: unknown): Settings[] {
  if (!isRecord(part)) return [];
  if (part.type !== 'Sequence') return [new Settings(file, part)];
  return [part.normalizers ?? part.pretokenizers ?? part.processors].flat().flatMap((each) => stepsOf(file, each));
}

/** All that a step does to a text, as a string to compare. Offsets do not matter, and older files leave defaults out. */
function effectOf(step: Settings): string {
  const type = step.text('type');
  const pattern = (): string => JSON.stringify(step.get('pattern'));
  const details: Record<string, () => unknown[]> = {
    ByteLevel: () => [step.flag('add_prefix_space', true), step.flag('use_regex', true)],
    Digits: () => [step.flag('individual_digits')],
    Split: () => [pattern(), step.text('behavior'), step.flag('invert')],
    Replace: () => [pattern(), step.text('content')],
    Prepend: () => [step.text('prepend')],
    Metaspace: () => [step.text('replacement'), step.flag('split', true)],
    BertNormalizer: () => [step.flag('clean_text', true), step.flag('handle_chinese_chars', true)],
  };
  return Object.hasOwn(details, type) ? `${type}(${details[type]().join()})` : type;
}

const effectsOf = (file: string, ...parts: unknown[]): string =>
  parts.flatMap((part) => stepsOf(file, part).map(effectOf)).join(' ');

const splittingOf = ({ file, values }: Settings): string => effectsOf(file, values.normalizer, values.pre_tokenizer);

const stepOf = (definition: Settings, part: string, type: string): Settings | undefined =>
  stepsOf(definition.file, definition.get(part)).find((step) => step.get('type') === type);

const unknownSplitting = (definition: Settings): Error =>
  unknown(definition, `it splits text by ${show(splittingOf(definition))}`);

function addsSpace(definition: Settings): boolean {
  const step = stepOf(definition, 'pre_tokenizer', 'Metaspace');
  if (!step) return stepOf(definition, 'normalizer', 'Prepend') !== undefined;
  return step.flag('add_prefix_space', true) && step.get('prepend_scheme') !== 'never';
}

function listTokens(definition: Settings, own: Iterable<readonly [unknown, unknown]>, rows: number): Tokens {
  const [tokens, types, normalized] = [new Array<string>(rows), new Int32Array(rows), new Set<number>()];
  const put = (token: unknown, id: unknown, type: number): void => {
    if (typeof token !== 'string' || typeof id !== 'number' || !Number.isInteger(id) || id < 0)
      throw fileError('INVALID_FILE', definition.file, `its tokenizer has the token ${show(token)} at ${show(id)}`);
    if (id >= rows)
      throw fileError(
        'INVALID_FILE',
        definition.file,
        `token ${quote(token)} has id ${id}, but the model has ${rows} rows`,
      );
    [tokens[id], types[id]] = [token, type];
  };
  for (const [token, id] of own) put(token, id, NORMAL);
  for (const added of Array.from(definition.list<unknown>('added_tokens', [])).filter(isRecord)) {
    put(added.content, added.id, added.special || LOOKS_SPECIAL.test(String(added.content)) ? CONTROL : USER_DEFINED);
    if (added.normalized) normalized.add(added.id as number);
  }
  for (let id = 0; id < rows; id++) if (!types[id]) put(`[PAD${id}]`, id, UNUSED);
  return { tokens, types, normalized };
}

/** Older files join each pair with a space. */
function mergesOf(model: Settings): string[][] {
  if (model.get('dropout')) throw model.unsupported('dropout');
  for (const key of ['continuing_subword_prefix', 'end_of_word_suffix']) model.choice(key, ['']);
  return Array.from(model.list<unknown>('merges'), (merge) => {
    const pair: unknown = typeof merge === 'string' ? merge.split(' ') : merge;
    if (Array.isArray(pair) && pair.length === 2 && pair.every((half) => typeof half === 'string')) return pair;
    throw fileError('INVALID_FILE', model.file, `its tokenizer has the merge ${show(merge)}, which is no pair`);
  });
}

function byteLevel(definition: Settings, model: Settings): Metadata {
  const own = splittingOf(definition);
  // llama.cpp skips Qwen's NFC, so that name serves with it or without.
  const pre = Object.keys(BYTE_LEVEL).find((name) => {
    const { before, normalizer, isLlama3 = false } = BYTE_LEVEL[name];
    const known = [effectsOf(model.file, before), effectsOf(model.file, normalizer, before)];
    return known.includes(own) && model.flag('ignore_merges') === isLlama3;
  });
  if (!pre) throw unknownSplitting(definition);
  return {
    model: 'gpt2',
    pre,
    add_space_prefix: false,
    merges: mergesOf(model).map((pair) => pair.map((half) => half.replaceAll(' ', 'Ġ')).join(' ')),
    ...(stepOf(definition, 'normalizer', 'NFC') && { 'normalizer.nfc': true }),
  };
}

function sentencePiece(definition: Settings, model: Settings, { tokens, types }: Tokens): Metadata {
  const replacing = `Replace({"String":" "},${SPACE})`;
  if (![replacing, `Prepend(${SPACE}) ${replacing}`, `Metaspace(${SPACE},false)`].includes(splittingOf(definition)))
    throw unknownSplitting(definition);
  model.choice('ignore_merges', [false]);
  const bytes = [...tokens.keys()].filter((id) => BYTE_TOKEN.test(tokens[id]));
  if (bytes.length !== 256) throw unknown(definition, `it has tokens for ${bytes.length} of the 256 bytes`);
  for (const id of bytes) types[id] = BYTE;
  // SentencePiece first makes the token of the highest score, which is therefore that of the earliest merge.
  const merges = mergesOf(model);
  const ranks = new Map(merges.map((pair, rank) => [pair.join(''), rank] as const).reverse());
  const scores = Float32Array.from(tokens, (token) => -(ranks.get(token) ?? merges.length));
  const unknownId = tokens.indexOf(model.text('unk_token', '<unk>'));
  if (unknownId >= 0) types[unknownId] = UNKNOWN;
  return { model: 'llama', pre: 'default', scores, add_space_prefix: addsSpace(definition) };
}

function wordPiece(definition: Settings, model: Settings, { tokens, types, normalized }: Tokens): Metadata {
  if (splittingOf(definition) !== 'BertNormalizer(true,true) BertPreTokenizer') throw unknownSplitting(definition);
  model.choice('continuing_subword_prefix', ['##']);
  const normalizer = stepOf(definition, 'normalizer', 'BertNormalizer')!;
  const lowercase = normalizer.flag('lowercase', true);
  const isLiteral = (id: number): boolean =>
    types[id] === CONTROL || (types[id] === USER_DEFINED && !normalized.has(id));
  return {
    model: 'bert',
    pre: 'bert-bge',
    tokens: tokens.map((token, id) =>
      isLiteral(id) ? token : token.startsWith('##') ? token.slice(2) : SPACE + token,
    ),
    'normalizer.lowercase': lowercase,
    'normalizer.strip_accents': normalizer.flag('strip_accents', lowercase),
  };
}

/** What transformers' versions have made of SentencePiece's normaliser. The middle steps all drop extra spaces. */
const UNIGRAM = new RegExp(
  `^(Precompiled )?(?<trims>(Strip )?(Replace\\(\\{"Regex":" \\{2,\\}"\\},[ ${SPACE}]\\) )?(WhitespaceSplit )?)Metaspace\\(${SPACE},true\\)$`,
);

function unigram(definition: Settings, model: Settings, { tokens, types }: Tokens): Metadata {
  const match = UNIGRAM.exec(splittingOf(definition));
  if (!match) throw unknownSplitting(definition);
  model.choice('byte_fallback', [false]);
  const pieces = model.list<[string, number]>('vocab');
  const map = atob(stepOf(definition, 'normalizer', 'Precompiled')?.text('precompiled_charsmap', '') ?? '');
  const unknownId = model.integer('unk_id', undefined, 0, tokens.length - 1);
  types[unknownId] = UNKNOWN;
  return {
    model: 't5',
    pre: 'default',
    scores: Float32Array.from(times(tokens.length, (id) => pieces[id]?.[1] ?? 0)),
    unknown_token_id: unknownId,
    add_space_prefix: addsSpace(definition),
    remove_extra_whitespaces: match.groups!.trims !== '',
    ...(map && { precompiled_charsmap: Uint8Array.from(map, (byte) => byte.charCodeAt(0)) }),
  };
}

/** A tokenizer is known by its structure, so that one with other tokens than its parent's is still known. */
export function vocabularyOf(definition: Settings, rows: number): Vocabulary {
  const model = definition.group('model');
  // The oldest files do not say.
  const usual = model.has('merges') ? 'BPE' : model.has('unk_id') ? 'Unigram' : 'WordPiece';
  const type = model.text('type', usual);
  const bpe = model.flag('byte_fallback') ? sentencePiece : byteLevel;
  const keysOf = new Map([
    ['BPE', bpe],
    ['WordPiece', wordPiece],
    ['Unigram', unigram],
  ]).get(type);
  if (!keysOf) throw unknown(definition, `its model is ${quote(type)}`);
  const own =
    type === 'Unigram'
      ? Array.from(model.list<unknown[] | null>('vocab'), (piece, id) => [piece?.[0], id] as const)
      : Object.entries(model.group('vocab').values);
  const listed = listTokens(definition, own, rows);
  const { tokens, types } = listed;
  return { tokens, keys: { tokens, token_type: types, ...keysOf(definition, model, listed) } };
}
