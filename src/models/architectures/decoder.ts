/** The forward pass of GPT-2, Llama and their kin, in which each block is preceded by its norm. */
import { attention } from '../../tensor/attention.js';
import { arange, tensor } from '../../tensor/creation.js';
import { concat } from '../../tensor/joining.js';
import { rotary } from '../../tensor/rotary.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Hyperparameters } from './architecture.js';
import { ACTIVATIONS, type Modules, type Stages } from './layers.js';

/** `[tokens]` ids, the position of the first, and the row whose logits are wanted if it is only one. */
export type DecoderInputs = [ids: Tensor, at: Tensor, last: Tensor];

interface Place {
  readonly at: Tensor;
  readonly length: Tensor;
  readonly frequencies?: Tensor;
}

function norm(model: Hyperparameters, modules: Modules, module: string, x: Tensor): Tensor {
  return model.frequencies ? modules.rmsNorm(module, x) : modules.layerNorm(module, x);
}

/** A layer's cache has the heads of its keys and then of its values: `[2 * keyHeads, capacity, headSize]`. Whole sequences need none. */
export function decoderStages(model: Hyperparameters): Stages<DecoderInputs, Place> {
  const activate = ACTIVATIONS[model.activation];
  return {
    begin(modules, ids, at) {
      const [x, tokens] = [modules.rows('token_embd', ids), ids.shape.at(-1)!];
      const place = { at, length: at.add(tokens) };
      // Padding may run past the table.
      const positions = (): Tensor => at.add(arange(tokens, { dtype: 'int32' })).minimum(model.positions - 1);
      if (!model.frequencies) return [x.add(modules.rows('position_embd', positions())), place];
      const divisors = modules.has('rope_freqs') ? modules.weightOf('rope_freqs') : 1;
      return [x, { ...place, frequencies: tensor([...model.frequencies]).div(divisors) }];
    },
    layer(modules, x, { at, length, frequencies }, cache) {
      const [query, key, value] = modules.project(norm(model, modules, 'attn_norm', x), model);
      const placed = (module: string, heads: Tensor): Tensor => {
        const own = modules.has(module) ? modules.rmsNorm(module, heads) : heads;
        return frequencies ? rotary(own, { at, frequencies }) : own;
      };
      const own = [placed('attn_k_norm', key), value];
      const rows = cache?.update(concat(own, { axis: -3 }), { axis: -2, at });
      const [keys, values] = rows?.split(2, { axis: -3 }) ?? own;
      const mixed = attention(placed('attn_q_norm', query), keys, values, { causal: true, length });
      const attended = modules.mergeHeads(mixed, x);

      const input = norm(model, modules, 'ffn_norm', attended);
      const up = modules.dense('ffn_up', input);
      const inner = modules.has('ffn_gate') ? activate(modules.dense('ffn_gate', input)).mul(up) : activate(up);
      return [modules.dense('ffn_down', inner, attended), rows];
    },
  };
}

export function logitsOf(model: Hyperparameters, modules: Modules, x: Tensor): Tensor {
  return modules.dense(modules.has('output') ? 'output' : 'token_embd', norm(model, modules, 'output_norm', x));
}
