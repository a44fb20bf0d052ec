/** What a model's sentence-transformers files say: where the encoder is, how much it reads, and what follows it. */
import { isRecord } from '../io/json.js';
import { fileError, quote } from '../io/messages.js';
import type { TaskOptions } from '../io/progress.js';
import { contentsOf } from '../io/reading.js';
import type { Tensor } from '../tensor/tensor.js';
import { ACTIVATIONS, type Activation, type Modules, type Weights } from './architectures/layers.js';
import type { WeightEntry } from './architectures/weight-list.js';
import type { Device } from './device.js';
import type { Folder } from './files/folder.js';
import { openUsualWeights, type Location } from './files/locate.js';
import { POOLINGS, type Pooling } from './pooling.js';
import { Settings } from './settings.js';
import { loadWeights } from './weights.js';

/** A module after the pooling. Its weights join the model's under names of their own. */
export interface Step {
  load(width: number, device: Device, options: TaskOptions): Promise<{ weights: Weights; width: number }>;
  apply(modules: Modules, x: Tensor): Tensor;
}

export interface SentenceModules {
  readonly encoder: Location;
  /** sentence_bert_config.json, and config_sentence_transformers.json. */
  readonly reading: Settings;
  readonly general: Settings;
  readonly pooling?: { readonly modes: readonly Pooling[]; readonly includesPrompt: boolean };
  readonly steps: readonly Step[];
  /** The folders of the steps that have weights. */
  readonly weighted: readonly Folder[];
}

/** By GGUF's `pooling_type`. The first stands for none, which leaves the usual. The next number is a classifier's. */
export const GGUF_POOLINGS: readonly Pooling[] = ['mean', 'mean', 'cls', 'lasttoken'];
export const GGUF_RANKING = 4;

/** Older files have a flag for each mode. */
const FLAGS: Record<Pooling, string> = {
  cls: 'cls_token',
  max: 'max_tokens',
  mean: 'mean_tokens',
  mean_sqrt_len_tokens: 'mean_sqrt_len_tokens',
  weightedmean: 'weightedmean_tokens',
  lasttoken: 'lasttoken',
};
const TORCH_ACTIVATIONS: Record<string, Activation> = {
  Tanh: 'tanh',
  Identity: 'linear',
  ReLU: 'relu',
  GELU: 'gelu',
  SiLU: 'silu',
  Sigmoid: 'sigmoid',
};

const lastName = (dotted: string): string => dotted.slice(dotted.lastIndexOf('.') + 1);

function readPooling(config: Settings): SentenceModules['pooling'] {
  const flagged = POOLINGS.filter((mode) => config.flag(`pooling_mode_${FLAGS[mode]}`));
  const modes = [config.get('pooling_mode') ?? (flagged.length > 0 ? flagged : 'mean')].flat() as Pooling[];
  if (modes.length === 0 || !modes.every((mode) => POOLINGS.includes(mode)))
    throw config.unsupported('pooling_mode', `only ${POOLINGS.join(', ')}`);
  return { modes, includesPrompt: config.flag('include_prompt', true) };
}

async function loadSmall(
  folder: Folder,
  name: string,
  shapes: Record<string, readonly number[]>,
  device: Device,
  { signal }: TaskOptions,
): Promise<Weights> {
  const entries = Object.entries(shapes).map(([stored, shape]): WeightEntry => ({
    name: `${name}.${stored}`,
    stored,
    shape,
    use: 'small',
  }));
  const file = await contentsOf('load', await openUsualWeights(folder), { signal });
  return (await loadWeights(file, entries, {}, { signal }, device.settle).finally(() => file.close())).shared;
}

function denseStep(folder: Folder, name: string, config: Settings): Step {
  const activation = lastName(config.text('activation_function', 'Tanh'));
  if (!Object.hasOwn(TORCH_ACTIVATIONS, activation))
    throw config.unsupported('activation_function', `only ${Object.keys(TORCH_ACTIVATIONS).join(', ')}`);
  config.choice('use_residual', [false]);
  const outputs = config.count('out_features');
  return {
    async load(width, ...rest) {
      const shapes = {
        'linear.weight': [outputs, width],
        ...(config.flag('bias', true) && { 'linear.bias': [outputs] }),
      };
      return { weights: await loadSmall(folder, name, shapes, ...rest), width: outputs };
    },
    apply: (modules, x) => ACTIVATIONS[TORCH_ACTIVATIONS[activation]](modules.dense(`${name}.linear`, x)),
  };
}

const layerNormStep = (folder: Folder, name: string): Step => ({
  load: async (width, ...rest) => ({
    weights: await loadSmall(folder, name, { 'norm.weight': [width], 'norm.bias': [width] }, ...rest),
    width,
  }),
  apply: (modules, x) => modules.layerNorm(`${name}.norm`, x, 1e-5),
});

export const NORMALIZE: Step = { load: async (width) => ({ weights: {}, width }), apply: (_, x) => x.normalize() };

export async function readSentenceModules(location: Location): Promise<SentenceModules> {
  const { folder } = location;
  const listed = folder && !location.isGguf ? await folder.json('modules.json') : undefined;
  const none = new Settings(folder?.name ?? 'the model');
  if (!folder || listed === undefined)
    return { encoder: location, reading: none, general: none, steps: [], weighted: [] };

  const file = folder.pathOf('modules.json');
  if (!Array.isArray(listed) || !listed.every(isRecord))
    throw fileError('INVALID_FILE', file, 'is not a list of modules');
  const [first, ...rest] = listed.map((each, at) => {
    const entry = new Settings(file, each);
    const kind = entry.text('type').startsWith('sentence_transformers.') ? lastName(entry.text('type')) : '';
    const known = at === 0 ? ['Transformer'] : at === 1 ? ['Pooling'] : ['Dense', 'LayerNorm', 'Normalize', 'Dropout'];
    if (!known.includes(kind))
      throw fileError(
        'UNSUPPORTED_MODEL',
        file,
        `module ${at} is ${quote(entry.text('type'))}, which is not implemented there; only ${known.join(', ')}`,
      );
    return { kind, own: folder.within(entry.text('path', '')) };
  });
  if (!first) throw fileError('INVALID_FILE', file, 'lists no module');
  const [reading, general, ...configs] = await Promise.all([
    first.own.settings('sentence_bert_config.json'),
    folder.settings('config_sentence_transformers.json'),
    ...rest.map(({ kind, own }) => own.settings('config.json', kind === 'Pooling' || kind === 'Dense')),
  ]);
  for (const key of ['query_length', 'document_length', 'processing_kwargs'])
    if (reading.has(key) && JSON.stringify(reading.get(key)) !== '{}') throw reading.unsupported(key);
  const steps = rest.flatMap(({ kind, own }, at): Step[] => {
    for (const key of ['module_input_name', 'module_output_name']) configs[at].choice(key, ['sentence_embedding']);
    if (kind === 'Dense') return [denseStep(own, `module${at}`, configs[at])];
    return kind === 'LayerNorm' ? [layerNormStep(own, `module${at}`)] : kind === 'Normalize' ? [NORMALIZE] : [];
  });
  const encoder =
    first.own === folder
      ? location
      : { folder: first.own, isGguf: false, openWeights: () => openUsualWeights(first.own) };
  const weighted = rest.filter(({ kind }) => kind === 'Dense' || kind === 'LayerNorm').map(({ own }) => own);
  return { encoder, weighted, reading, general, pooling: configs[0] && readPooling(configs[0]), steps };
}
