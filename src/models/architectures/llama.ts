/** Llama, and Qwen 2 and 3, which add biases or norms to its attention. The defaults are those of transformers. */
import { clamp, times } from '../../core/numbers.js';
import type { Settings } from '../settings.js';
import {
  checkActivation,
  headsOf,
  MOST_LAYERS,
  type Architecture,
  type GgufSettings,
  type Hyperparameters,
} from './architecture.js';
import { activationOf } from './layers.js';

const USUAL_BASE = 10_000;
const LARGEST_HEAD = 4096;
const PROJECTIONS = ['attn_q', 'attn_k', 'attn_v'];

const frequenciesOf = (base: number, size: number): number[] =>
  times(size >> 1, (pair) => base ** ((-2 * pair) / size));

/** Newer files keep all of it in `rope_parameters`. */
function ropeOf(config: Settings): { rope: Settings; base: number; kind: string } {
  const rope = config.group(config.has('rope_scaling') ? 'rope_scaling' : 'rope_parameters');
  for (const settings of [config, rope]) settings.choice('partial_rotary_factor', [1]);
  const base = rope.positive('rope_theta', config.positive('rope_theta', USUAL_BASE));
  return {
    rope,
    base,
    kind: rope.choice(rope.has('rope_type') ? 'rope_type' : 'type', ['default', 'linear', 'llama3']),
  };
}

function scaledFrequencies(config: Settings, headSize: number, positions: number): number[] {
  const { rope, base, kind } = ropeOf(config);
  const frequencies = frequenciesOf(base, headSize);
  if (kind === 'default') return frequencies;
  const factor = rope.positive('factor');
  if (kind === 'linear') return frequencies.map((frequency) => frequency / factor);
  // Pairs that turned few times within the original context are slowed, those that turned often are not, and the rest blend.
  const [low, high] = [rope.positive('low_freq_factor'), rope.positive('high_freq_factor')];
  const original = rope.count('original_max_position_embeddings', positions);
  return frequencies.map((frequency) => {
    const kept = clamp(((original * frequency) / (2 * Math.PI) - low) / (high - low), 0, 1);
    return frequency * (kept + (1 - kept) / factor);
  });
}

function fromConfig(
  config: Settings,
  usual: { vocabulary: number; positions: number; headSize?: number },
): Hyperparameters {
  const own = headsOf(config, config.count('hidden_size', 4096), 'num_attention_heads', 32);
  const headSize = config.integer('head_dim', usual.headSize ?? own.headSize, 2, LARGEST_HEAD);
  const positions = config.count('max_position_embeddings', usual.positions);
  const [inAttention, inFeedForward] = [config.flag('attention_bias'), config.flag('mlp_bias')];
  for (const key of ['use_sliding_window', 'rope_interleaved']) config.choice(key, [false]);
  if (Array.from(config.list('layer_types', [])).some((type) => type !== 'full_attention'))
    throw config.unsupported('layer_types', 'only "full_attention"');
  return {
    ...own,
    headSize,
    positions,
    keyHeads: config.count('num_key_value_heads', own.heads),
    layers: config.integer('num_hidden_layers', 32, 1, MOST_LAYERS),
    inner: config.count('intermediate_size', 11_008),
    vocabulary: config.count('vocab_size', usual.vocabulary),
    eps: config.positive('rms_norm_eps', 1e-6),
    activation: activationOf(config, 'hidden_act', 'silu'),
    hasBias: (module) =>
      /^attn_([qkv]|output)$/.test(module) ? inAttention : inFeedForward && /^ffn_(?!norm)/.test(module),
    frequencies: scaledFrequencies(config, headSize, positions),
    isTied: config.flag('tie_word_embeddings'),
  };
}

const fromGguf =
  (biased: readonly string[] = []): Architecture['fromGguf'] =>
  (keys, common, has) => {
    const scaling = keys.choice('rope.scaling.type', ['linear', 'none']);
    const factor = scaling === 'none' ? 1 : keys.positive('rope.scaling.factor', keys.positive('rope.scale_linear', 1));
    const size = keys.integer('rope.dimension_count', common.headSize, 2, Math.min(common.headSize, LARGEST_HEAD));
    const frequencies = frequenciesOf(keys.positive('rope.freq_base', USUAL_BASE), size).map((each) => each / factor);
    keys.choice('attention.causal', [true]);
    keys.choice('attention.scale', [0]);
    return {
      ...common,
      eps: keys.positive('attention.layer_norm_rms_epsilon'),
      activation: 'silu',
      hasBias: (module) => biased.includes(module) || (!module.endsWith('norm') && has(`blk.0.${module}.bias`)),
      frequencies,
    };
  };

function toGguf(model: Hyperparameters, config: Settings): GgufSettings {
  checkActivation(config, 'hidden_act', ['silu', 'swish']);
  config.choice('is_causal', [true]);
  config.choice('use_bidirectional_attention', [false]);
  const { rope, base, kind } = ropeOf(config);
  const keys = {
    'attention.head_count_kv': model.keyHeads,
    'attention.key_length': model.headSize,
    'attention.value_length': model.headSize,
    'attention.layer_norm_rms_epsilon': model.eps,
    'rope.freq_base': base,
    'rope.dimension_count': model.headSize,
    ...(kind === 'linear' && { 'rope.scaling.type': kind, 'rope.scaling.factor': rope.positive('factor') }),
    vocab_size: model.vocabulary,
  };
  if (kind !== 'llama3') return { keys };
  const divisors = frequenciesOf(base, model.headSize).map((plain, pair) => plain / model.frequencies![pair]);
  return { keys, vectors: { 'rope_freqs.weight': divisors } };
}

/** llama.cpp loads no `rope_freqs` for Qwen. */
function qwenToGguf(model: Hyperparameters, config: Settings): GgufSettings {
  const settings = toGguf(model, config);
  if (settings.vectors) throw ropeOf(config).rope.unsupported('rope_type', 'llama.cpp has that for Llama alone');
  return settings;
}

export const LLAMA: Architecture = {
  family: 'decoder',
  modelTypes: ['llama'],
  gguf: 'llama',
  prefix: 'model.',
  modules: { token_embd: 'embed_tokens', output_norm: 'norm', output: 'lm_head' },
  layerPrefix: 'layers.',
  layerModules: {
    attn_norm: 'input_layernorm',
    attn_q: 'self_attn.q_proj',
    attn_k: 'self_attn.k_proj',
    attn_v: 'self_attn.v_proj',
    attn_output: 'self_attn.o_proj',
    ffn_norm: 'post_attention_layernorm',
    ffn_gate: 'mlp.gate_proj',
    ffn_up: 'mlp.up_proj',
    ffn_down: 'mlp.down_proj',
  },
  unused: /rotary_emb\.inv_freq$/,
  fromConfig: (config) => fromConfig(config, { vocabulary: 32_000, positions: 2048 }),
  isInterleaved: true,
  fromGguf: fromGguf(),
  toGguf,
};

const QWEN = { vocabulary: 151_936, positions: 32_768 };

export const QWEN2: Architecture = {
  ...LLAMA,
  modelTypes: ['qwen2'],
  gguf: 'qwen2',
  isInterleaved: false,
  fromConfig: (config) => ({ ...fromConfig(config, QWEN), hasBias: (module) => PROJECTIONS.includes(module) }),
  fromGguf: fromGguf(PROJECTIONS),
  toGguf(model, config) {
    if (model.heads * model.headSize !== model.width)
      throw config.unsupported('head_dim', "llama.cpp takes Qwen 2's heads to fill its width");
    return qwenToGguf(model, config);
  },
};

export const QWEN3: Architecture = {
  ...LLAMA,
  modelTypes: ['qwen3'],
  gguf: 'qwen3',
  isInterleaved: false,
  layerModules: { ...LLAMA.layerModules, attn_q_norm: 'self_attn.q_norm', attn_k_norm: 'self_attn.k_norm' },
  fromConfig: (config) => fromConfig(config, { ...QWEN, headSize: 128 }),
  toGguf(model, config) {
    if (model.hasBias('attn_output'))
      throw config.unsupported('attention_bias', "llama.cpp's Qwen 3 lacks one of them");
    return qwenToGguf(model, config);
  },
};
