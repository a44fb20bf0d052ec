/** Which of a model's tensors are the weights of Linear layers. A checkpoint does not say. */
import { DemitensorError } from '../../core/errors.js';
import { CONV1D } from '../../io/checkpoints/layouts.js';
import type { TensorEntry } from '../../io/format.js';
import { describeConfig } from '../../models/architectures/registry.js';
import { listWeights } from '../../models/architectures/weight-list.js';
import type { Settings } from '../../models/settings.js';

export interface Layers {
  /** Whether the architecture is one of ours. Otherwise layers are told by their names. */
  readonly isKnown: boolean;
  /** Only those in the model's numbered blocks count. */
  isLinear(tensor: TensorEntry): boolean;
  /** Whether the model is known to have no such tensor. */
  lacks(name: string): boolean;
  /** What a layer's module may be called, in a model with a head or without. */
  namesOf(layer: string): string[];
}

/** As a pattern that Python reads alike. */
export const IN_BLOCK = String.raw`.*\.\d+\.`;
const isInBlock = (name: string): boolean => /\.\d+\./.test(name);

/** A router's `gate` is left out, since its errors choose other experts. */
const USUAL_NAMES =
  /\.(([qkvo]|qkv|out|gate|up|down|gate_up|q_[ab]|kv_b)_proj|kv_a_proj_with_mqa|query|key|value|query_key_value|dense(_h_to_4h|_4h_to_h)?|fc[12]|fc_(in|out)|w[123])$/;

export const layerOf = (name: string): string => name.replace(/\.weight$/, '');
export const isMatrix = ({ name, shape }: TensorEntry): boolean => shape.length === 2 && name.endsWith('.weight');

function byNames(modelType: unknown): Layers {
  const isNamedSo = (layer: string): boolean =>
    USUAL_NAMES.test(layer) || (CONV1D.layer.test(layer) && !CONV1D.modelTypes.includes(modelType));
  return {
    isKnown: false,
    isLinear: (tensor) => isMatrix(tensor) && isInBlock(tensor.name) && isNamedSo(layerOf(tensor.name)),
    lacks: () => false,
    namesOf: (layer) => [layer],
  };
}

export function layersOf(config: Settings): Layers {
  try {
    const description = describeConfig(config);
    const { prefix } = description.architecture;
    const entries = new Map(listWeights(description, false, false).map((entry) => [entry.stored, entry]));
    const bare = (name: string): string => (name.startsWith(prefix) ? name.slice(prefix.length) : name);
    return {
      isKnown: true,
      isLinear(tensor) {
        const entry = entries.get(bare(tensor.name));
        return isMatrix(tensor) && entry?.use === 'matrix' && entry.layer !== undefined && !entry.isTransposed;
      },
      lacks: (name) => isInBlock(name) && !entries.has(bare(name)),
      namesOf: (layer) => (isInBlock(layer) ? [bare(layer), prefix + bare(layer)] : [layer]),
    };
  } catch (error) {
    if (!(error instanceof DemitensorError)) throw error;
    return byNames(config.get('model_type'));
  }
}
