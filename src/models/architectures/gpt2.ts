/** GPT-2. The defaults are those of transformers. */
import { checkActivation, GELU_BY_TANH, headsOf, MOST_LAYERS, type Architecture } from './architecture.js';
import { activationOf } from './layers.js';

const hasBias = (module: string): boolean => !['token_embd', 'position_embd', 'output'].includes(module);

export const GPT2: Architecture = {
  family: 'decoder',
  modelTypes: ['gpt2'],
  gguf: 'gpt2',
  prefix: 'transformer.',
  modules: { token_embd: 'wte', position_embd: 'wpe', output_norm: 'ln_f', output: 'lm_head' },
  layerPrefix: 'h.',
  layerModules: {
    attn_norm: 'ln_1',
    attn_qkv: 'attn.c_attn',
    attn_output: 'attn.c_proj',
    ffn_norm: 'ln_2',
    ffn_up: 'mlp.c_fc',
    ffn_down: 'mlp.c_proj',
  },
  unused: /\.attn\.(masked_)?bias$/,
  isTransposed: true,
  fromConfig(config) {
    config.choice('scale_attn_weights', [true]);
    for (const key of ['scale_attn_by_inverse_layer_idx', 'add_cross_attention']) config.choice(key, [false]);
    const width = config.count('n_embd', 768);
    return {
      ...headsOf(config, width, 'n_head', 12),
      layers: config.integer('n_layer', 12, 1, MOST_LAYERS),
      inner: config.count('n_inner', 4 * width),
      vocabulary: config.count('vocab_size', 50_257),
      positions: config.count('n_positions', 1024),
      eps: config.positive('layer_norm_epsilon', 1e-5),
      activation: activationOf(config, 'activation_function', 'gelu_new'),
      hasBias,
      isTied: config.flag('tie_word_embeddings', true),
    };
  },
  fromGguf: (keys, common) => ({
    ...common,
    eps: keys.positive('attention.layer_norm_epsilon'),
    activation: 'gelu_new',
    hasBias,
  }),
  toGguf(model, config) {
    checkActivation(config, 'activation_function', GELU_BY_TANH);
    return { keys: { 'attention.layer_norm_epsilon': model.eps } };
  },
};
