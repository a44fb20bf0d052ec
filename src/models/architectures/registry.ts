/** Finds a model's architecture, and reads its hyperparameters. */
import type { TensorEntry } from '../../io/format.js';
import { fileError } from '../../io/messages.js';
import type { Settings } from '../settings.js';
import { commonFromGguf, type Architecture, type Hyperparameters } from './architecture.js';
import { BERT, DISTILBERT, MPNET, ROBERTA } from './bert.js';
import { GPT2 } from './gpt2.js';
import { LLAMA, QWEN2, QWEN3 } from './llama.js';

/** BERT comes before the kin that llama.cpp stores under its name. */
const ARCHITECTURES = [BERT, DISTILBERT, ROBERTA, MPNET, LLAMA, QWEN2, QWEN3, GPT2];

/** The `model_type`s that can be written for llama.cpp. */
export const GGUF_MODEL_TYPES = ARCHITECTURES.flatMap(({ gguf, modelTypes }) => (gguf ? modelTypes : []));

export interface Description {
  readonly architecture: Architecture;
  readonly model: Hyperparameters;
}

type Family = Architecture['family'];

const USES: Record<Family, string> = {
  encoder: 'an encoder, which embeds or reranks texts and generates none',
  decoder: 'a language model, which generates text and does not embed or rerank it',
};

function find(
  settings: Settings,
  key: string,
  family: Family | undefined,
  namesOf: (each: Architecture) => readonly string[],
): Architecture {
  const name = settings.text(key);
  const found = ARCHITECTURES.find((each) => namesOf(each).includes(name));
  const known = new Set(ARCHITECTURES.filter((each) => each.family === (family ?? each.family)).flatMap(namesOf));
  if (!found) throw settings.unsupported(key, `the ${family ?? 'model'}s that are: ${[...known].join(', ')}`);
  if (family && found.family !== family)
    throw fileError('UNSUPPORTED_MODEL', settings.file, `${name} is ${USES[found.family]}`);
  return found;
}

export function describeConfig(config: Settings, family?: Family): Description {
  const architecture = find(config, 'model_type', family, ({ modelTypes }) => modelTypes);
  if (config.has('auto_map')) throw config.unsupported('auto_map', "a model's own code is never run");
  return { architecture, model: architecture.fromConfig(config) };
}

export function describeGguf(
  metadata: Settings,
  tensors: readonly Pick<TensorEntry, 'name'>[],
  family?: Family,
): Description {
  const architecture = find(metadata, 'general.architecture', family, ({ gguf }) => (gguf ? [gguf] : []));
  const keys = metadata.under(architecture.gguf!);
  const common = commonFromGguf(keys, metadata.strings('tokenizer.ggml.tokens').length);
  const has = (name: string): boolean => tensors.some((each) => each.name === name);
  return { architecture, model: architecture.fromGguf!(keys, common, has) };
}
