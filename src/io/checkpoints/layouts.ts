/** The layouts of other tools' quantised checkpoints. Files do not mark them, so they are known by their names. */
import { findFormat } from '../../formats/dtypes.js';
import type { Entry } from '../format.js';

/** Codes that are one to an element, and are read times their scales. `NAME` is the codes', and `LAYER` their layer's. */
export const SCALED_LAYOUTS: readonly { scale: string; zeroPoint?: string; ofWeightOnly?: true }[] = [
  // compressed-tensors, ModelOpt and FBGEMM
  { scale: 'NAME_scale', zeroPoint: 'NAME_zero_point' },
  // DeepSeek-V3 and transformers' fp8. Despite its name it is a factor.
  { scale: 'NAME_scale_inv' },
  // DeepSeek's own inference code
  { scale: 'LAYER.scale', ofWeightOnly: true },
  // ComfyUI
  { scale: 'LAYER.scale_weight', ofWeightOnly: true },
  // Mistral
  { scale: 'LAYER.qscale_weight', ofWeightOnly: true },
];

/** The values of `quant_method` under which int8 codes are known to be plain. */
export const INT8_METHODS: readonly unknown[] = [undefined, 'compressed-tensors', 'modelopt', 'w8a8_int8'];

/** Packed codes, which are kept as they are unless `packed/` decodes them. One tensor with such a last part of its name marks its whole layer. */
const PACKED_LAYOUTS: readonly { name: string; leaf: RegExp; leastRank?: number }[] = [
  { name: 'GPTQ or AWQ', leaf: /^(qweight|qzeros|g_idx)$/ },
  { name: 'MLX', leaf: /^(scales|biases)$/, leastRank: 2 },
  { name: 'bitsandbytes', leaf: /^SCB$|^weight_format$|^weight\.((nested_)?(absmax|quant_map)|quant_state\..*)$/ },
  { name: 'compressed-tensors', leaf: /^weight_(packed|g_idx|global_scale)$/ },
  { name: 'MXFP4', leaf: /_proj_blocks$|^blocks$/, leastRank: 4 },
  { name: 'NVFP4', leaf: /_scale_2$/ },
  { name: 'HQQ', leaf: /^W_q$/ },
  { name: 'AQLM', leaf: /^codebooks$/, leastRank: 4 },
  { name: 'ExLlama', leaf: /^(q_(weight|scale|scale_max|groups|invperm)|trellis|suh|svh)$/ },
  { name: 'Quanto', leaf: /^weight\._(data|scale|shift)/ },
];

/** transformers' Conv1D has its weight as `[in, out]`. Other models have Linear layers of the same names. */
export const CONV1D = {
  layer: /(^|\.)(c_attn|q_attn|c_proj|c_fc)$/,
  modelTypes: ['gpt2', 'openai-gpt', 'imagegpt', 'decision_transformer', 'clvp'] as readonly unknown[],
};

/** Tells a tool that the weights have scales, so it must go when they are widened. */
export const MARKER = /^(scaled_fp8|comfy_quant)$/;
/** These bear on no weight, and need not stand beside any codes. */
export const OF_ACTIVATIONS =
  /^(input|output|activation|prob|[qkv]|kv)_((global_)?scale|zero_point)(_ub)?$|^scale_input$|^qscale_act$/i;
/** Unmistakable even in a shard that lacks the weights themselves. */
export const OF_WEIGHTS = /weight_scale|scale_weight|scale_inv|weight_zero_point/i;
const COMPANION = /scale|absmax|quant_|zero|g_idx|offset|codebook|lookup|(^|_)(lut|mins?|shift)$/i;
/** Learnt parameters and indices that only sound like one. */
const ORDINARY = /logit_scale|layer_?scale|scale_shift|offsets/i;

/** Some tools put companions under the weight, as in `layer.weight.absmax`. */
export function splitName(name: string): { layer: string; leaf: string } {
  const under = name.search(/(?<=^|[./])weight\./);
  const at = under >= 0 ? under - 1 : Math.max(name.lastIndexOf('.'), name.lastIndexOf('/'));
  return { layer: name.slice(0, Math.max(at, 0)), leaf: name.slice(at + 1) };
}

/** Whether it could be needed to get weights from codes. */
export function isCompanion(leaf: string): boolean {
  return COMPANION.test(leaf) && !ORDINARY.test(leaf) && !OF_ACTIVATIONS.test(leaf) && !MARKER.test(leaf);
}

/** Codes that would need a scale and have none of their own. */
export function isNarrowFloat({ dtype, quantization }: Entry): boolean {
  const format = findFormat(dtype);
  return !quantization && format?.kind === 'float' && format.bits <= 8;
}

/** Codes are narrow floats, bytes, or weights packed into wider integers. */
export function holdsCodes(entry: Entry): boolean {
  const { leaf } = splitName(entry.name);
  const format = findFormat(entry.dtype);
  if (entry.quantization || leaf === 'bias' || isCompanion(leaf) || OF_ACTIVATIONS.test(leaf) || MARKER.test(leaf))
    return false;
  return (
    isNarrowFloat(entry) || (format?.kind === 'integer' && (format.bits <= 8 || /weight|codes|kernel/i.test(leaf)))
  );
}

/** The name of the packed layout that a layer's tensors show. */
export function packedLayoutOf(tensors: readonly Entry[]): string | undefined {
  const shows = ({ leaf, leastRank = 0 }: (typeof PACKED_LAYOUTS)[number]): boolean =>
    tensors.some(({ name, shape }) => {
      const parts = splitName(name);
      // Outside a layer, `scales` could be anything.
      return leaf.test(parts.leaf) && shape.length >= leastRank && (parts.layer !== '' || leastRank === 0);
    });
  return PACKED_LAYOUTS.find(shows)?.name;
}
