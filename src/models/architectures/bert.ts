/** BERT, and the encoders that differ from it in names and details. The defaults are those of transformers. */
import type { Settings } from '../settings.js';
import {
  checkActivation,
  GELU_BY_TANH,
  headsOf,
  MOST_LAYERS,
  type Architecture,
  type Hyperparameters,
} from './architecture.js';
import { longestText, RELATIVE_BUCKETS } from './encoder.js';
import { activationOf } from './layers.js';

const TABLES = ['token_embd', 'position_embd', 'token_types', 'attn_rel_b'];
const hasBias = (module: string): boolean => !TABLES.includes(module);

function fromConfig(config: Settings, vocabulary: number): Hyperparameters {
  config.choice('position_embedding_type', ['absolute']);
  for (const key of ['is_decoder', 'add_cross_attention']) config.choice(key, [false]);
  return {
    ...headsOf(config, config.count('hidden_size', 768), 'num_attention_heads', 12),
    layers: config.integer('num_hidden_layers', 12, 1, MOST_LAYERS),
    inner: config.count('intermediate_size', 3072),
    vocabulary: config.count('vocab_size', vocabulary),
    positions: config.count('max_position_embeddings', 512),
    tokenTypes: config.count('type_vocab_size', 2),
    eps: config.positive('layer_norm_eps', 1e-12),
    activation: activationOf(config, 'hidden_act', 'gelu'),
    hasBias,
  };
}

/** llama.cpp counts positions from 0, so its table lacks those up to the padding token's. */
const toGguf =
  (activationKey: string): Architecture['toGguf'] =>
  (model, config) => {
    checkActivation(config, activationKey, ['gelu', ...GELU_BY_TANH]);
    return {
      keys: {
        context_length: longestText(model),
        'attention.layer_norm_epsilon': model.eps,
        'attention.causal': false,
      },
    };
  };

const EMBEDDINGS = {
  token_embd: 'embeddings.word_embeddings',
  position_embd: 'embeddings.position_embeddings',
  token_embd_norm: 'embeddings.LayerNorm',
};
const FEED_FORWARD = { ffn_up: 'intermediate.dense', ffn_down: 'output.dense', layer_output_norm: 'output.LayerNorm' };

export const BERT: Architecture = {
  family: 'encoder',
  modelTypes: ['bert'],
  gguf: 'bert',
  prefix: 'bert.',
  modules: { ...EMBEDDINGS, token_types: 'embeddings.token_type_embeddings' },
  layerPrefix: 'encoder.layer.',
  layerModules: {
    attn_q: 'attention.self.query',
    attn_k: 'attention.self.key',
    attn_v: 'attention.self.value',
    attn_output: 'attention.output.dense',
    attn_output_norm: 'attention.output.LayerNorm',
    ...FEED_FORWARD,
  },
  classifier: { modules: { cls: 'pooler.dense', 'cls.output': 'classifier' }, activation: 'tanh' },
  unused: /^(pooler|cls|lm_head|(pre_)?classifier|qa_outputs|vocab_\w+)\.|^embeddings\.(position|token_type)_ids$/,
  fromConfig: (config) => fromConfig(config, 30_522),
  fromGguf(keys, common) {
    keys.choice('attention.causal', [false]);
    const tokenTypes = keys.root.count('tokenizer.ggml.token_type_count');
    return { ...common, tokenTypes, eps: keys.positive('attention.layer_norm_epsilon'), activation: 'gelu', hasBias };
  },
  toGguf: toGguf('hidden_act'),
};

export const ROBERTA: Architecture = {
  ...BERT,
  modelTypes: ['roberta', 'xlm-roberta'],
  prefix: 'roberta.',
  classifier: { modules: { cls: 'classifier.dense', 'cls.output': 'classifier.out_proj' }, activation: 'tanh' },
  fromConfig: (config) => ({ ...fromConfig(config, 50_265), paddingId: config.integer('pad_token_id', 1) }),
};

export const MPNET: Architecture = {
  ...ROBERTA,
  modelTypes: ['mpnet'],
  gguf: undefined,
  prefix: 'mpnet.',
  modules: { ...EMBEDDINGS, attn_rel_b: 'encoder.relative_attention_bias' },
  layerModules: {
    attn_q: 'attention.attn.q',
    attn_k: 'attention.attn.k',
    attn_v: 'attention.attn.v',
    attn_output: 'attention.attn.o',
    attn_output_norm: 'attention.LayerNorm',
    ...FEED_FORWARD,
  },
  fromConfig(config) {
    config.choice('relative_attention_num_buckets', [RELATIVE_BUCKETS]);
    return { ...fromConfig(config, 30_527), tokenTypes: undefined, paddingId: 1 };
  },
};

export const DISTILBERT: Architecture = {
  ...BERT,
  modelTypes: ['distilbert'],
  prefix: 'distilbert.',
  modules: EMBEDDINGS,
  layerPrefix: 'transformer.layer.',
  layerModules: {
    attn_q: 'attention.q_lin',
    attn_k: 'attention.k_lin',
    attn_v: 'attention.v_lin',
    attn_output: 'attention.out_lin',
    attn_output_norm: 'sa_layer_norm',
    ffn_up: 'ffn.lin1',
    ffn_down: 'ffn.lin2',
    layer_output_norm: 'output_layer_norm',
  },
  classifier: { modules: { cls: 'pre_classifier', 'cls.output': 'classifier' }, activation: 'relu' },
  fromConfig: (config) => ({
    ...headsOf(config, config.count('dim', 768), 'n_heads', 12),
    layers: config.integer('n_layers', 6, 1, MOST_LAYERS),
    inner: config.count('hidden_dim', 3072),
    vocabulary: config.count('vocab_size', 30_522),
    positions: config.count('max_position_embeddings', 512),
    eps: 1e-12,
    activation: activationOf(config, 'activation', 'gelu'),
    hasBias,
  }),
  toGguf: toGguf('activation'),
};
