/** Which tensors of a GGUF model llama.cpp takes in any type. The list is that of its llama-quant.cpp. */
import { product } from '../../core/numbers.js';
import type { TensorEntry } from '../../io/format.js';
import type { Metadata } from '../../io/metadata.js';

export type Shaped = Pick<TensorEntry, 'name' | 'shape'>;

/** Matrices that are tiny, or that meet operations which need floats. */
const SPECIAL = new RegExp(
  [
    '_norm\\.weight',
    '(ffn_gate_inp|ffn_gate_tid2eid|engram_gate|indexer\\.[kq]_proj|attn_rel_b)\\.weight',
    'altup|laurel|per_layer_model_proj',
    '^(position_embd|token_types)\\.weight$|\\.(position_embd|rel_pos|patch_embd|patch_merger)',
    'ssm_conv1d|(shortconv\\.conv|conv2d_spatial)\\.weight|conv_dw|sam\\.(pos_embd|neck\\.|net_)',
    '^a\\.(conv1d|gen\\.wav\\.quant)\\.|a\\.rvq\\.codebook|mm\\.a\\.code_embd',
    'time_mix_(first|[wva][012]|g[12]|decay_w[12]|lerp_fused)\\.weight',
  ].join('|'),
);

const INKLING = /(_conv|_clip|_res_query|attn_rel_bias)\.weight|\.loop_/;

const SPECIAL_BY_ARCHITECTURE = new Map<unknown, RegExp>([
  [
    'glm5-next',
    /hc_|indexer(\.(attn_q_b|attn_k|proj)|_compressor_(gate|ape))|(ssm_([fg]_[ab]|beta)|attn_(kv_a_mqa|[kv]_b))\.weight/,
  ],
  ['inkling2', INKLING],
  ['inkling2_loop', INKLING],
  ['kimi-k31', /indexer\.(attn_q_b|attn_k|proj)/],
  ['limite', /attn_(ve_)?gate\.weight|mudd_/],
  ['metis16', /^(depth_mem|cont)_|stream_embd|attn_pass_lora|ffn_exp_embd|hc_/],
  ['vllm-decision2', /^decision\./],
  ['xing4_0', /hc_/],
  ['zaya1', /ffn_router_|cca_conv_grp/],
]);

export const ARCHITECTURE_KEY = 'general.architecture';

export function isModel(metadata: Metadata): boolean {
  return typeof metadata[ARCHITECTURE_KEY] === 'string';
}

/** Norms, biases and the like must stay as they are. */
export function isFreeWeight(metadata: Metadata, { name, shape }: Shaped): boolean {
  const isSpecial = SPECIAL.test(name) || SPECIAL_BY_ARCHITECTURE.get(metadata[ARCHITECTURE_KEY])?.test(name);
  return name.endsWith('weight') && product(shape.slice(0, -1)) > 1 && !isSpecial;
}
