/** What llama.cpp needs of a GGUF model whose weights have been converted. */
import { product } from '../../core/numbers.js';
import type { TensorEntry } from '../../io/format.js';
import type { Metadata } from '../../io/metadata.js';

const FILE_TYPE_KEY = 'general.file_type';
/** The names that llama.cpp shows. It has none for q4_k alone, and calls that Q4_K_M too. */
const FILE_TYPES: Record<string, number> = {
  float32: 0,
  float16: 1,
  q4_0: 2,
  q4_1: 3,
  q8_0: 7,
  q5_0: 8,
  q5_1: 9,
  q4_k: 15,
  q6_k: 18,
  bfloat16: 32,
};
const QUANTIZATION_VERSION = 2;

/** Matrices that llama.cpp's own quantiser leaves, most of them because they meet operations that need floats. */
const SPECIAL = new RegExp(
  [
    '_norm\\.weight',
    'ffn_gate_inp\\.weight',
    'altup|laurel|per_layer_model_proj',
    'position_embd|token_types|attn_rel_b|\\.rel_pos|\\.patch_embd|\\.patch_merger',
    'ssm_conv1d|shortconv\\.conv\\.|sam\\.(pos_embd|neck\\.|net_)',
    'time_mix_(first|[wva][012]|g[12]|decay_w[12]|lerp_fused)\\.',
  ].join('|'),
);

export function isModel(metadata: Metadata): boolean {
  return typeof metadata['general.architecture'] === 'string';
}

/** Whether llama.cpp takes this tensor of a model in any type. Norms, biases and the like must stay as they are. */
export function isFreeWeight({ name, shape }: TensorEntry): boolean {
  return name.endsWith('weight') && product(shape.slice(0, -1)) > 1 && !SPECIAL.test(name);
}

export function withFileType(metadata: Metadata, dtype: string, quantized: boolean): Metadata {
  const result: Metadata = { ...metadata, [FILE_TYPE_KEY]: FILE_TYPES[dtype] };
  if (!(dtype in FILE_TYPES)) delete result[FILE_TYPE_KEY];
  if (quantized) result['general.quantization_version'] = QUANTIZATION_VERSION;
  return result;
}
