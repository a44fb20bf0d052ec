/** Which tokens frame a text, pad it and end a turn, as GGUF's keys without their `tokenizer.ggml.`. */
import { isRecord } from '../../io/json.js';
import { fileError } from '../../io/messages.js';
import type { Metadata } from '../../io/metadata.js';
import { ENDS_OF_TURNS } from '../../models/opening.js';
import { Settings } from '../../models/settings.js';
import { specialToken } from '../../models/text/definitions.js';
import { stepsOf } from './vocabulary.js';

interface Frame {
  readonly first?: string;
  readonly last?: string;
  /** Whether a pair has a separator beside the token that ends its first text. */
  readonly separates: boolean;
}

/** GGUF's names for the roles, in its spelling. */
const ROLES = { bos: 'bos', eos: 'eos', unk: 'unknown', sep: 'seperator', pad: 'padding', mask: 'mask' };

/** The special tokens before, between and after a template's texts. */
function runsOf(template: Settings, key: string): string[][] {
  const runs: string[][] = [[]];
  for (const item of Array.from(template.list<unknown>(key, [])).filter(isRecord)) {
    if (item.Sequence) runs.push([]);
    else runs.at(-1)!.push(new Settings(template.file, item).group('SpecialToken').text('id'));
  }
  return runs;
}

function frameOf(definition: Settings): Frame {
  const steps = stepsOf(definition.file, definition.get('post_processor'));
  const [step, ...others] = steps.filter((each) => each.get('type') !== 'ByteLevel');
  if (!step) return { separates: false };
  const type = step.choice('type', ['TemplateProcessing', 'BertProcessing', 'RobertaProcessing']);
  const [before, after = []] =
    type === 'TemplateProcessing' ? runsOf(step, 'single') : ['cls', 'sep'].map((role) => [step.list<string>(role)[0]]);
  if (others.length > 0 || before.length > 1 || after.length > 1)
    throw fileError(
      'UNSUPPORTED_MODEL',
      step.file,
      'its tokenizer puts several tokens at an end of a text, and llama.cpp only one',
    );
  const separates = type === 'RobertaProcessing' || (after.length > 0 && runsOf(step, 'pair')[1]?.length > 1);
  return { first: before[0], last: after[0], separates };
}

export interface TokenSources {
  /** tokenizer.json, tokenizer_config.json and config.json. */
  readonly definition: Settings;
  readonly settings: Settings;
  readonly config: Settings;
  /** The ids that end a generation. */
  readonly endIds: readonly number[];
}

export function specialKeys(
  tokens: readonly string[],
  { definition, settings, config, endIds }: TokenSources,
): Metadata {
  const { first, last, separates } = frameOf(definition);
  const isId = (id: unknown): id is number => Number.isInteger(id) && tokens[id as number] !== undefined;
  const idOf = (token?: string): number => (token === undefined ? -1 : tokens.indexOf(token));
  if ([first, last].some((token) => token !== undefined && idOf(token) < 0))
    throw fileError('INVALID_FILE', definition.file, 'its tokenizer frames a text with a token that it does not have');
  const named = (role: string): number => idOf(specialToken(settings, role));
  const [before, after] = [
    { bos: idOf(first), eos: idOf(last) },
    { sep: idOf(last), unk: idOf(definition.group('model').get('unk_token') as string | undefined) },
  ] as Record<string, number>[];
  const keys: Metadata = {};
  for (const [role, name] of Object.entries(ROLES)) {
    const id = [before[role], named(role), config.get(`${role}_token_id`), after[role]].flat().find(isId);
    if (id !== undefined) keys[`${name}_token_id`] = id;
  }
  // llama.cpp has room for two more ends than those that it knows by their spelling.
  const ends = [...new Set([named('eos'), ...endIds])].filter(
    (id) => isId(id) && id !== keys.eos_token_id && !ENDS_OF_TURNS.includes(tokens[id]),
  );
  for (const [at, role] of ['eot', 'eom'].entries()) if (at < ends.length) keys[`${role}_token_id`] = ends[at];
  return { ...keys, add_bos_token: first !== undefined, add_eos_token: last !== undefined, add_sep_token: separates };
}
