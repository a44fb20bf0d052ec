/** BERT as functions of a `Context`, with the names that Hugging Face's transformers gives its weights. */
import { attention, lengthMask, type Tensor } from 'demitensor';
import { layers, type Context } from 'demitensor/nn';

/** The part of a model's config.json that matters here. */
export interface Config {
  vocab_size: number;
  hidden_size: number;
  intermediate_size: number;
  num_hidden_layers: number;
  num_attention_heads: number;
  layer_norm_eps: number;
}

/** Texts as `[texts, tokens]` ids, padded past each one's length. */
export type Tokens = { ids: Tensor; lengths: Tensor };

export function bert(config: Config) {
  const { hidden_size: width, intermediate_size: inner, num_attention_heads: heads, layer_norm_eps: eps } = config;

  function embed(ids: Tensor, context: Context): Tensor {
    const words = layers.embedding('embeddings.word_embeddings', config.vocab_size, width).apply(ids, context);
    const firstRows = (table: string, count: number): Tensor =>
      context.weight(`embeddings.${table}_embeddings.weight`).slice(0, count);
    const sum = words.add(firstRows('token_type', 1)).add(firstRows('position', ids.shape[1]));
    return layers.layerNorm('embeddings.LayerNorm', width, { eps }).apply(sum, context);
  }

  function block(layer: number, x: Tensor, mask: Tensor, context: Context): Tensor {
    const [texts, tokens] = x.shape;
    const dense = (name: string, input: Tensor, outputs = width): Tensor =>
      layers.linear(`encoder.layer.${layer}.${name}`, input.shape[2], outputs).apply(input, context);
    const norm = (name: string, input: Tensor): Tensor =>
      layers.layerNorm(`encoder.layer.${layer}.${name}.LayerNorm`, width, { eps }).apply(input, context);

    const [query, key, value] = ['query', 'key', 'value'].map((name) =>
      dense(`attention.self.${name}`, x).reshape([texts, tokens, heads, -1]).transpose([0, 2, 1, 3]),
    );
    const mixed = attention(query, key, value, { mask }).transpose([0, 2, 1, 3]).reshape(x.shape);
    const attended = norm('attention.output', dense('attention.output.dense', mixed).add(x));
    return norm('output', dense('output.dense', dense('intermediate.dense', attended, inner).gelu()).add(attended));
  }

  /** A float32 vector of length 1 for each text: the direction of its tokens' mean. */
  return function encode({ ids, lengths }: Tokens, context: Context): Tensor {
    const [texts, tokens] = ids.shape;
    const present = lengthMask(lengths, tokens);
    let x = embed(ids, context);
    for (let layer = 0; layer < config.num_hidden_layers; layer++)
      x = block(layer, x, present.reshape([texts, 1, 1, tokens]), context);
    return x
      .mul(present.reshape([texts, tokens, 1]))
      .sum({ axis: 1, dtype: 'float32' })
      .normalize();
  };
}
