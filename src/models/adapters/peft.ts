/** Adapters as Hugging Face's PEFT keeps them: a folder with a config and a safetensors file. */
import type { StoredTensor } from '../../io/format.js';
import { isRecord } from '../../io/json.js';
import type { OpenContents } from '../../io/reading.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Description } from '../architectures/registry.js';
import { ggufNameOf, listWeights, type WeightEntry } from '../architectures/weight-list.js';
import type { Settings } from '../settings.js';
import {
  adaptableIn,
  checkNoneLeft,
  isAdaptable,
  readPart,
  takeFactors,
  type Adapter,
  type Factors,
} from './adapter.js';

export const [PEFT_CONFIG, PEFT_WEIGHTS] = ['adapter_config.json', 'adapter_model.safetensors'];
const ROOT = 'base_model.model.';

/** Settings that are read below, that the tensors show, or that matter only while PEFT trains. Any other must be off. */
const UNDERSTOOD = new Set([
  ...['peft_type', 'r', 'lora_alpha', 'use_rslora', 'rank_pattern', 'alpha_pattern', 'init_lora_weights'],
  ...[
    'target_modules',
    'exclude_modules',
    'layers_to_transform',
    'layers_pattern',
    'modules_to_save',
    'bias',
    'fan_in_fan_out',
  ],
  ...[
    'base_model_name_or_path',
    'revision',
    'task_type',
    'auto_mapping',
    'inference_mode',
    'peft_version',
    'lora_dropout',
  ],
  ...['megatron_core', 'qalora_group_size', 'eva_config', 'runtime_config'],
]);
/** The other ways, such as PiSSA's and LoftQ's, change the model's own weights too. */
const PLAIN_STARTS = [true, false, 'gaussian', 'eva', 'orthogonal'];

function checkSettings(config: Settings): void {
  config.choice('peft_type', ['LORA']);
  config.choice('init_lora_weights', PLAIN_STARTS);
  for (const key of Object.keys(config.values)) {
    const value = config.get(key);
    const isOff = isRecord(value) || Array.isArray(value) ? Object.keys(value).length === 0 : !value;
    if (!isOff && !UNDERSTOOD.has(key)) throw config.unsupported(key, 'only plain LoRA');
  }
}

/** A pattern's keys are regular expressions for the end of a module's path. Those that are more than a name are not run. */
function settingFor(config: Settings, pattern: string, usual: string, path: string): number {
  const own = config.group(pattern);
  const key = Object.keys(own.values).find((each) => {
    if (!/^\^?(\w|\\?\.)+\$?$/.test(each))
      throw config.unsupported(pattern, 'only the names of modules, or the ends of their paths');
    const name = each.replace(/[\\^$]/g, '');
    return path === name || (!each.startsWith('^') && path.endsWith(`.${name}`));
  });
  return key === undefined ? config.positive(usual, 8) : own.positive(key);
}

const moduleOf = ({ stored }: WeightEntry): string => stored.replace(/\.weight$/, '');

export async function readPeft(
  config: Settings,
  file: OpenContents,
  description: Description,
  withClassifier: boolean,
): Promise<Adapter> {
  checkSettings(config);
  const { prefix, unused } = description.architecture;
  const bare = ({ name }: StoredTensor): string =>
    [ROOT, prefix]
      .reduce((rest, start) => (rest.startsWith(start) ? rest.slice(start.length) : rest), name)
      .replace('.base_layer.', '.');
  const tensors = new Map(file.tensors.map((stored) => [bare(stored), stored]));
  const [factors, replaced] = [new Map<string, Factors>(), new Map<string, Tensor>()];
  for (const entry of listWeights(description, false, withClassifier)) {
    if (entry.use === 'small' && tensors.has(entry.stored)) {
      replaced.set(ggufNameOf(entry), await readPart(file.name, tensors.get(entry.stored)!, entry.shape));
      tensors.delete(entry.stored);
    }
    if (!isAdaptable(entry)) continue;
    const module = moduleOf(entry);
    const path = tensors.get(`${module}.lora_A.weight`)?.name.includes(prefix + module) ? prefix + module : module;
    const own = await takeFactors(
      file.name,
      tensors,
      [`${module}.lora_A.weight`, `${module}.lora_B.weight`],
      entry.shape,
    );
    if (!own) continue;
    const [rank, alpha] = [
      settingFor(config, 'rank_pattern', 'r', path),
      settingFor(config, 'alpha_pattern', 'lora_alpha', path),
    ];
    if (rank !== own.a.shape[0])
      throw config.unsupported('r', `${path} has factors of rank ${own.a.shape[0]}, and not ${rank}`);
    factors.set(ggufNameOf(entry), { ...own, scale: alpha / (config.flag('use_rslora') ? Math.sqrt(rank) : rank) });
  }
  // An embedder has no use for a pooler, but a reranker has.
  const isIdle = (name: string): boolean => !withClassifier && unused.test(name);
  checkNoneLeft(
    file.name,
    [...tensors].flatMap(([name, stored]) => (isIdle(name) ? [] : stored)),
  );
  return { factors, replaced };
}

/** The two files' contents. `base` is the model's name, where it has one. */
export function asPeft(
  { factors }: Pick<Adapter, 'factors'>,
  description: Description,
  base?: string,
): { config: object; tensors: Map<string, Tensor> } {
  const { family, prefix, isTransposed = false } = description.architecture;
  // An embedder is loaded with no head, and so its names have no prefix.
  const adapted = adaptableIn(description, false).flatMap((entry) => {
    const own = factors.get(ggufNameOf(entry));
    const path = (family === 'decoder' ? prefix : '') + moduleOf(entry);
    return own ? { ...own, path, r: own.a.shape[0], alpha: own.scale * own.a.shape[0] } : [];
  });
  const patternOf = (key: 'r' | 'alpha'): object =>
    Object.fromEntries(adapted.filter((each) => each[key] !== adapted[0][key]).map((each) => [each.path, each[key]]));
  const config = {
    peft_type: 'LORA',
    task_type: family === 'decoder' ? 'CAUSAL_LM' : 'FEATURE_EXTRACTION',
    base_model_name_or_path: base ?? null,
    r: adapted[0].r,
    lora_alpha: adapted[0].alpha,
    rank_pattern: patternOf('r'),
    alpha_pattern: patternOf('alpha'),
    fan_in_fan_out: isTransposed,
    inference_mode: true,
    target_modules: adapted.map(({ path }) => path),
  };
  const tensors = adapted.flatMap(({ path, a, b }) => [
    [`${ROOT}${path}.lora_A.weight`, a] as const,
    [`${ROOT}${path}.lora_B.weight`, b] as const,
  ]);
  return { config, tensors: new Map(tensors) };
}
