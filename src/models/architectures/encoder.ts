/** The forward pass of BERT and its kin, in which each block is followed by its norm. */
import { times } from '../../core/numbers.js';
import { attention, type AttentionOptions } from '../../tensor/attention.js';
import { arange, lengthMask, tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Hyperparameters } from './architecture.js';
import { ACTIVATIONS, type Stages } from './layers.js';

/** Three of `[texts, tokens]`, padded past each text's length. Then `[texts]` lengths, and how many first tokens pooling skips. */
export type EncoderInputs = [ids: Tensor, positions: Tensor, types: Tensor, lengths: Tensor, skipped: Tensor];

export const RELATIVE_BUCKETS = 32;
const FARTHEST = 128;

/** MPNet's bucket for a key that is so far after its query. Each side has eight exact ones, and eight that grow. */
function bucketOf(distance: number): number {
  const [side, size] = [RELATIVE_BUCKETS / 2, Math.abs(distance)];
  const exact = side / 2;
  const grown = exact + Math.floor((exact * Math.log2(size / exact)) / Math.log2(FARTHEST / exact));
  return (distance > 0 ? side : 0) + (size < exact ? size : Math.min(grown, side - 1));
}

/** `[heads, queries, keys]`, from a table of `[buckets, heads]`. */
function relativeBias(table: Tensor, tokens: number): Tensor {
  const buckets = tensor(Int32Array.from(times(2 * tokens - 1, (at) => bucketOf(at - tokens + 1))));
  const places = arange(tokens, { dtype: 'int32' });
  const distances = places.sub(places.reshape([tokens, 1])).add(tokens - 1);
  return table.take(buckets).transpose().take(distances, { axis: 1 });
}

export function encoderStages(
  model: Hyperparameters,
): Stages<EncoderInputs, Pick<AttentionOptions, 'mask' | 'length'>> {
  return {
    begin(modules, ids, positions, types, lengths) {
      const [texts, tokens] = ids.shape;
      let sum = modules.rows('token_embd', ids);
      if (modules.has('token_types')) sum = sum.add(modules.rows('token_types', types));
      const x = modules.layerNorm('token_embd_norm', sum.add(modules.rows('position_embd', positions)));
      if (!modules.has('attn_rel_b')) return [x, { mask: lengthMask(lengths, tokens).reshape([texts, 1, 1, tokens]) }];
      return [x, { mask: relativeBias(modules.weightOf('attn_rel_b'), tokens), length: lengths.reshape([texts, 1]) }];
    },
    layer(modules, x, visible) {
      const [query, key, value] = modules.project(x, model);
      const attended = modules.layerNorm(
        'attn_output_norm',
        modules.mergeHeads(attention(query, key, value, visible), x),
      );
      const inner = ACTIVATIONS[model.activation](modules.dense('ffn_up', attended));
      return [modules.layerNorm('layer_output_norm', modules.dense('ffn_down', inner, attended))];
    },
  };
}

/** The most tokens that the table of positions has room for. */
export function longestText({ positions, paddingId = -1 }: Hyperparameters): number {
  return positions - paddingId - 1;
}

/** RoBERTa's count on from the padding token's, which keeps its own wherever a text spells it out. */
export function positionsOf({ paddingId }: Hyperparameters, ids: readonly number[]): number[] {
  let last = paddingId ?? -1;
  return ids.map((id) => (id === paddingId ? id : ++last));
}
