/** Shows a model's folder as the GGUF file that llama.cpp would run, so that all else can treat it as one. */
import { option } from '../../core/audience.js';
import { DemitensorError, show } from '../../core/errors.js';
import type { StoredTensor } from '../../io/format.js';
import { isRecord } from '../../io/json.js';
import { fileError, quote } from '../../io/messages.js';
import type { Metadata } from '../../io/metadata.js';
import { GGUF } from '../../io/registry.js';
import { commonToGguf } from '../../models/architectures/architecture.js';
import {
  describeConfig,
  describeGguf,
  GGUF_MODEL_TYPES,
  type Description,
} from '../../models/architectures/registry.js';
import { ggufNameOf, listWeights } from '../../models/architectures/weight-list.js';
import type { Folder } from '../../models/files/folder.js';
import { readDefinition, readGeneration } from '../../models/opening.js';
import { readSentenceModules } from '../../models/sentence-modules.js';
import { Settings } from '../../models/settings.js';
import { match } from '../../models/weights.js';
import { QUANTIZATION_VERSION, withFileType } from '../../reports/planning/file-type.js';
import { counted } from '../../reports/text.js';
import type { Input } from '../input.js';
import { classifierHead, isClassifier, poolingHead } from './heads.js';
import { specialKeys } from './special-tokens.js';
import { Rearranger, storedVector } from './tensors.js';
import { vocabularyOf } from './vocabulary.js';

/** generation_config.json's settings, by the names under which llama.cpp takes them as its defaults. */
const SAMPLING = { top_k: 'top_k', top_p: 'top_p', min_p: 'min_p', temp: 'temperature' };

const under = (prefix: string, keys: Metadata): Metadata =>
  Object.fromEntries(Object.entries(keys).map(([key, value]) => [`${prefix}.${key}`, value]));

async function generalKeys(folder: Folder, { architecture }: Description): Promise<Metadata> {
  const generation = await folder.settings('generation_config.json');
  const sampling = Object.entries(SAMPLING).filter(([, key]) => typeof generation.get(key) === 'number');
  const name = folder.name.split(/[/\\]/).at(-1)!;
  return {
    architecture: architecture.gguf!,
    type: 'model',
    ...(/[^.]/.test(name) && { name }),
    ...Object.fromEntries(sampling.map(([own, key]) => [`sampling.${own}`, generation.get(key)])),
    quantization_version: QUANTIZATION_VERSION,
  };
}

/** Templates for other uses than chat, such as for calling tools. */
function namedTemplates(settings: Settings): Metadata {
  const named = [settings.get('chat_template')]
    .flat()
    .filter(isRecord)
    .map((each) => new Settings(settings.file, each))
    .map((each) => [each.text('name').replace(/\W/g, '_'), each.text('template')])
    .filter(([name]) => name !== 'default');
  if (named.length === 0) return {};
  return { ...under('chat_template', Object.fromEntries(named)), chat_templates: named.map(([name]) => name) };
}

async function tokenizerKeys(
  folder: Folder,
  config: Settings,
  description: Description,
  reading: Settings,
): Promise<Metadata> {
  const { architecture, model } = description;
  const settings = await folder.settings('tokenizer_config.json');
  const definition = new Settings(folder.name, await readDefinition(folder, settings, description));
  const { tokens, keys } = vocabularyOf(definition, model.vocabulary);
  const { chat, endIds } = await readGeneration(folder, config, settings);
  const isEncoder = architecture.family === 'encoder';
  const lowers = reading.flag('do_lower_case');
  if (lowers && keys.model !== 'bert')
    throw reading.unsupported('do_lower_case', 'llama.cpp has that for WordPiece alone');
  const cleans = 'clean_up_tokenization_spaces';
  const own = {
    ...specialKeys(tokens, { definition, settings, config, endIds: isEncoder ? [] : endIds }),
    ...keys,
    ...(lowers && { 'normalizer.lowercase': true }),
    ...(settings.has(cleans) && { clean_spaces: settings.flag(cleans) }),
    ...(isEncoder && { token_type_count: model.tokenTypes ?? 1 }),
  };
  return { ...under('ggml', own), ...(chat.source && { chat_template: chat.source }), ...namedTemplates(settings) };
}

function notesOnWeights({ tensors }: Input, used: readonly StoredTensor[]): string[] {
  const kept = new Set(used);
  const unused = tensors.filter((stored) => !kept.has(stored));
  const decoded = used.filter(({ quantization, widen }) => quantization ?? widen).length;
  return [
    ...(unused.length > 0
      ? [
          `${counted(unused.length, 'tensor')} left out, for which llama.cpp has no use, such as ${quote(unused[0].name)}`,
        ]
      : []),
    ...(decoded > 0
      ? [
          `${counted(decoded, 'tensor')} had been quantised before; the errors are from those values, not from the original ones`,
        ]
      : []),
  ];
}

async function viewOf(input: Input, folder: Folder, config: Settings): Promise<Input> {
  const description = describeConfig(config);
  const { architecture, model } = description;
  const { keys, vectors = {} } = architecture.toGguf!(model, config);
  const sentence = await readSentenceModules(input.location!);
  if (sentence.encoder !== input.location)
    throw fileError(
      'UNSUPPORTED_MODEL',
      folder.name,
      `its modules.json has the model elsewhere, in ${sentence.encoder.folder!.name}`,
    );
  const classifies = isClassifier(config, description);
  const matched = match(input, listWeights(description, false, classifies), architecture);
  const output = matched.find(([{ name }]) => name === 'cls.output.bias')?.[1];
  const head = output ? classifierHead(config, description, output.shape[0]) : poolingHead(sentence, description);
  const metadata = {
    ...under('general', await generalKeys(folder, description)),
    ...under(architecture.gguf!, { ...commonToGguf(model), ...keys, ...head.keys }),
    ...under('tokenizer', await tokenizerKeys(folder, config, description, sentence.reading)),
  };

  // What reading this metadata would expect says how each weight is stored.
  const names = matched.map(([entry]) => ({ name: ggufNameOf(entry) }));
  const expected = listWeights(describeGguf(new Settings(folder.name, metadata), names), true, classifies);
  const byName = new Map(expected.map((entry) => [entry.stored, entry]));
  const rearranger = new Rearranger(input.name);
  const tensors = [
    ...Object.entries(vectors).map(([name, values]) => storedVector(name, values)),
    ...matched.map(([entry, stored]) => ({
      ...rearranger.viewOf(stored, entry, byName.get(ggufNameOf(entry))!),
      origin: stored.origin ?? stored,
    })),
  ];
  const used = matched.map(([, stored]) => stored);
  return {
    ...input,
    format: GGUF.name,
    tensors,
    metadata: withFileType(metadata, tensors),
    notes: [...(input.notes ?? []), ...notesOnWeights(input, used), ...head.notes],
    usualDtype: used[0].dtype === 'bfloat16' ? 'bfloat16' : 'float16',
  };
}

/**
 * For an input that has a `location` and is not GGUF. A model of an architecture that is not written for llama.cpp comes back
 * as it is, with the reason. Any other that llama.cpp would not run rightly is refused. Closing either closes both.
 */
export async function viewAsGguf(input: Input): Promise<Input> {
  const folder = input.location!.folder!;
  const config = await folder.settings('config.json');
  const type = config.get('model_type');
  if (!GGUF_MODEL_TYPES.includes(type as string)) {
    const found = type === undefined ? 'no config.json gives its model_type' : `its model_type is ${show(type)}`;
    return { ...input, obstacle: `${found}, and a model is made only of ${GGUF_MODEL_TYPES.join(', ')}` };
  }
  try {
    return await viewOf(input, folder, config);
  } catch (cause) {
    const isOfModel = /^(UNSUPPORTED_|INVALID_(FILE|SHAPE)|\w+_NOT_FOUND)/;
    if (!(cause instanceof DemitensorError) || !isOfModel.test(cause.code)) throw cause;
    const way = `${option('tensor', '*')} writes the plain tensors, which llama.cpp does not run`;
    throw new DemitensorError(cause.code, `${cause.message}. ${way}`, { cause });
  }
}
