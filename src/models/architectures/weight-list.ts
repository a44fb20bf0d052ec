/** Every weight that a model has: its names, its shape and its use. */
import { times } from '../../core/numbers.js';
import type { Hyperparameters } from './architecture.js';
import { RELATIVE_BUCKETS } from './encoder.js';
import type { Description } from './registry.js';

export interface WeightEntry {
  /** Its name within its layer, or among the weights of no layer. */
  readonly name: string;
  readonly layer?: number;
  /** What a file calls it, without the architecture's prefix. */
  readonly stored: string;
  /** As it is used. A size of -1 may be any. */
  readonly shape: readonly number[];
  /** A `matrix` is multiplied by, and a `table` has a row for each token. All else is `small`, and stays in float32. */
  readonly use: 'matrix' | 'table' | 'small';
  readonly isTransposed?: boolean;
  /** Which stored row each row is, if they are not in order. */
  rowOrder?(): number[];
  readonly isOptional?: boolean;
}

/** A norm has the model's width. */
function shapesOf(model: Hyperparameters): Record<string, readonly number[]> {
  const { width, inner, vocabulary, heads, headSize } = model;
  const [queries, keys] = [heads * headSize, model.keyHeads * headSize];
  return {
    token_embd: [vocabulary, width],
    output: [vocabulary, width],
    position_embd: [model.positions, width],
    token_types: [model.tokenTypes!, width],
    attn_rel_b: [RELATIVE_BUCKETS, heads],
    rope_freqs: [model.frequencies?.length ?? 0],
    attn_q: [queries, width],
    attn_k: [keys, width],
    attn_v: [keys, width],
    attn_qkv: [queries + 2 * keys, width],
    attn_q_norm: [headSize],
    attn_k_norm: [headSize],
    attn_output: [width, queries],
    ffn_gate: [inner, width],
    ffn_up: [inner, width],
    ffn_down: [width, inner],
    cls: [width, width],
    'cls.output': [-1, width],
  };
}

/** Brings the members of each rotary pair from side by side to half the turned columns apart, which is faster to turn. */
function pairsApart({ headSize, frequencies }: Hyperparameters, rows: number): number[] {
  const pairs = frequencies!.length;
  return times(rows, (row) => {
    const place = row % headSize;
    return place < 2 * pairs ? row - place + 2 * (place % pairs) + Math.floor(place / pairs) : row;
  });
}

export function listWeights(
  { architecture, model }: Description,
  isGguf: boolean,
  withClassifier: boolean,
): WeightEntry[] {
  const shapes = shapesOf(model);
  const entriesOf = ([module, inTransformers]: readonly [string, string], layer?: number): WeightEntry[] => {
    const shape = shapes[module] ?? [model.width];
    const prefix = layer === undefined ? '' : `${isGguf ? 'blk.' : architecture.layerPrefix}${layer}.`;
    const named = (part: string): Omit<WeightEntry, 'shape' | 'use'> => ({
      name: `${module}.${part}`,
      layer,
      rowOrder:
        isGguf && architecture.isInterleaved && /^attn_[qk]$/.test(module)
          ? () => pairsApart(model, shape[0])
          : undefined,
      stored: `${prefix}${isGguf ? module : inTransformers}.${part}`,
    });
    const inLayer = layer !== undefined && shape.length === 2;
    const weight: WeightEntry = {
      ...named('weight'),
      shape,
      use: inLayer || module === 'output' ? 'matrix' : module === 'token_embd' ? 'table' : 'small',
      isTransposed: inLayer && !isGguf && architecture.isTransposed,
      isOptional: (isGguf && ['rope_freqs', 'token_types'].includes(module)) || (module === 'output' && model.isTied),
    };
    return model.hasBias(module) ? [weight, { ...named('bias'), shape: [shape[0]], use: 'small' }] : [weight];
  };
  const modules = {
    ...architecture.modules,
    ...(withClassifier && architecture.classifier!.modules),
    ...(isGguf && model.frequencies && { rope_freqs: '' }),
  };
  const ofLayer = (layer: number): WeightEntry[] =>
    Object.entries(architecture.layerModules).flatMap((each) => entriesOf(each, layer));
  return [...Object.entries(modules).flatMap((each) => entriesOf(each)), ...times(model.layers, ofLayer).flat()];
}

/** What GGUF calls it, whatever file it is in. */
export const ggufNameOf = ({ name, layer }: Pick<WeightEntry, 'name' | 'layer'>): string =>
  layer === undefined ? name : `blk.${layer}.${name}`;

export function inverseOf(order: readonly number[]): number[] {
  const inverse = new Array<number>(order.length);
  order.forEach((from, to) => (inverse[from] = to));
  return inverse;
}
