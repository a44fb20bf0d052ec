/** Reads all of a model but its weights. A folder of transformers' and a GGUF file come to the same. */
import { familyOf } from '../io/choosing.js';
import { isRecord } from '../io/json.js';
import { fileError } from '../io/messages.js';
import { contentsOf, type OpenContents } from '../io/reading.js';
import { GGUF } from '../io/registry.js';
import type { TaskOptions } from '../io/progress.js';
import type { Architecture } from './architectures/architecture.js';
import { describeConfig, describeGguf, type Description } from './architectures/registry.js';
import type { Folder } from './files/folder.js';
import type { Location } from './files/locate.js';
import { Settings } from './settings.js';
import type { ChatTemplate } from './text/chat.js';
import { fromGguf, fromVocabulary, specialToken, withSettings } from './text/definitions.js';
import { Tokenizer, type Definition } from './text/tokenizer.js';

export interface OpenModel extends Description {
  /** The caller closes it. */
  readonly file: OpenContents;
  readonly isGguf: boolean;
  readonly tokenizer: Tokenizer;
  /** The keys of the architecture in GGUF, or else tokenizer_config.json. */
  readonly settings: Settings;
  readonly chat: ChatTemplate;
  /** The ids that end a generation. */
  readonly endIds: readonly number[];
}

type Family = Architecture['family'];

/** GGUF names one such token, and llama.cpp knows the others by their spelling. */
export const ENDS_OF_TURNS = ['<|eot_id|>', '<|eom_id|>', '<|im_end|>', '<|end|>', '<|end_of_text|>', '<|endoftext|>'];

/** Without a family, the model may be of either. */
export function fromMetadata(file: OpenContents, family?: Family): OpenModel {
  if (file.format !== familyOf(GGUF))
    throw fileError(
      'UNSUPPORTED_MODEL',
      file.name,
      `is ${file.format}; a model in one file must be GGUF, and any other is given by its folder`,
    );
  const metadata = new Settings(file.name, { ...file.metadata, ...Object.fromEntries(file.storedStrings ?? []) });
  const description = describeGguf(metadata, file.tensors, family);
  const keys = metadata.under('tokenizer.ggml');
  const tokenizer = new Tokenizer(file.name, fromGguf(keys));
  const idFor = (role: string): number[] => (keys.has(`${role}_token_id`) ? [keys.integer(`${role}_token_id`)] : []);
  const [[bos_token], [eos_token]] = ['bos', 'eos'].map((role) => idFor(role).map((id) => tokenizer.tokenOf(id)));
  const template = 'tokenizer.chat_template';
  return {
    ...description,
    file,
    isGguf: true,
    tokenizer,
    settings: metadata.under(description.architecture.gguf!),
    chat: { source: metadata.has(template) ? metadata.text(template) : undefined, tokens: { bos_token, eos_token } },
    endIds: [...['eos', 'eot', 'eom'].flatMap(idFor), ...ENDS_OF_TURNS.flatMap((token) => tokenizer.idOf(token) ?? [])],
  };
}

export async function readDefinition(folder: Folder, settings: Settings, { model }: Description): Promise<Definition> {
  const definition = await folder.json('tokenizer.json');
  if (isRecord(definition)) return withSettings(definition, settings);
  // Only BERT's own tokenizer is all in its vocabulary.
  const vocabulary = model.paddingId === undefined && !model.frequencies ? await folder.text('vocab.txt') : undefined;
  if (vocabulary === undefined)
    throw fileError(
      'FILE_NOT_FOUND',
      folder.name,
      "has no tokenizer.json; transformers writes one with a tokenizer's save_pretrained",
    );
  if (settings.has('tokenizer_class'))
    settings.choice(
      'tokenizer_class',
      ['Bert', 'DistilBert'].flatMap((name) => [`${name}Tokenizer`, `${name}TokenizerFast`]),
    );
  return fromVocabulary(vocabulary, settings);
}

export async function readGeneration(
  folder: Folder,
  config: Settings,
  settings: Settings,
): Promise<Pick<OpenModel, 'chat' | 'endIds'>> {
  const [generation, own] = await Promise.all([
    folder.settings('generation_config.json'),
    folder.text('chat_template.jinja'),
  ]);
  const given = settings.get('chat_template');
  const source = own ?? (Array.isArray(given) ? given.find((each) => each?.name === 'default')?.template : given);
  const tokens = Object.fromEntries(
    ['bos', 'eos', 'pad', 'unk'].map((role) => [`${role}_token`, specialToken(settings, role)]),
  );
  const ends = generation.get('eos_token_id') ?? config.get('eos_token_id') ?? [];
  return {
    chat: { source: typeof source === 'string' ? source : undefined, tokens },
    endIds: [ends].flat() as number[],
  };
}

export async function openModel(
  operation: string,
  location: Location,
  family: Family | undefined,
  { signal }: TaskOptions,
): Promise<OpenModel> {
  const openWeights = async (): Promise<OpenContents> =>
    contentsOf(operation, await location.openWeights(), { signal, leavesStrings: true });
  if (location.isGguf) {
    const file = await openWeights();
    try {
      return fromMetadata(file, family);
    } catch (error) {
      await file.close();
      throw error;
    }
  }
  // The weights come last, so that a model which cannot run costs no long download.
  const folder = location.folder!;
  const [config, settings] = await Promise.all([
    folder.settings('config.json', true),
    folder.settings('tokenizer_config.json'),
  ]);
  const description = describeConfig(config, family);
  const tokenizer = new Tokenizer(folder.name, await readDefinition(folder, settings, description));
  const generation =
    description.architecture.family === 'decoder'
      ? await readGeneration(folder, config, settings)
      : { chat: { tokens: {} }, endIds: [] };
  return { ...description, ...generation, isGguf: false, tokenizer, settings, file: await openWeights() };
}
