/** Small random models, as transformers would save them, for tests that need no network. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { randn } from 'demitensor';
import { save } from 'demitensor/io';

export const WIDTH = 64;
const INNER = 96;

export function writeJson(path: string, value: unknown) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, JSON.stringify(value));
}

/** `change` may alter the config and the shapes before they are written. */
type Change = (config: Record<string, unknown>, shapes: Record<string, number[]>) => unknown;

async function writeModel(folder: string, config, shapes: Record<string, number[]>, change?: Change) {
  change?.(config, shapes);
  writeJson(join(folder, 'config.json'), config);
  const weights = Object.entries(shapes).map(([name, shape], seed) => {
    const values = randn(shape, { seed }).mul(0.15);
    return [name, /norm\.weight$/i.test(name) ? values.add(1) : values] as const;
  });
  await save(join(folder, 'model.safetensors'), new Map(weights));
  return folder;
}

const LETTERS = [...'abcdefghijklmnopqrstuvwxyz0123456789'];
export const WORDS = [
  '[PAD]',
  '[UNK]',
  '[CLS]',
  '[SEP]',
  '.',
  ':',
  ...LETTERS,
  ...LETTERS.map((letter) => `##${letter}`),
];

/** Each letter is a token. It reads 96 at most. */
export function writeBert(folder: string, change?: Change) {
  const config = {
    model_type: 'bert',
    hidden_size: WIDTH,
    intermediate_size: INNER,
    num_hidden_layers: 2,
    num_attention_heads: 2,
    vocab_size: WORDS.length,
    max_position_embeddings: 96,
  };
  const withBias = (name: string, shape: number[]) => ({ [`${name}.weight`]: shape, [`${name}.bias`]: [shape[0]] });
  const layer = (at: number) =>
    Object.entries({
      ...Object.fromEntries(
        ['self.query', 'self.key', 'self.value', 'output.dense'].map((name) => [`attention.${name}`, [WIDTH, WIDTH]]),
      ),
      ...{ 'attention.output.LayerNorm': [WIDTH], 'output.LayerNorm': [WIDTH] },
      ...{ 'intermediate.dense': [INNER, WIDTH], 'output.dense': [WIDTH, INNER] },
    }).map(([name, shape]) => withBias(`encoder.layer.${at}.${name}`, shape));
  const shapes = Object.assign(
    {
      'embeddings.word_embeddings.weight': [WORDS.length, WIDTH],
      'embeddings.position_embeddings.weight': [96, WIDTH],
      'embeddings.token_type_embeddings.weight': [2, WIDTH],
    },
    withBias('embeddings.LayerNorm', [WIDTH]),
    withBias('pooler.dense', [WIDTH, WIDTH]),
    withBias('classifier', [1, WIDTH]),
    ...layer(0),
    ...layer(1),
  );
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'vocab.txt'), WORDS.join('\n'));
  return writeModel(folder, config, shapes, change);
}

/** GPT-2's spelling of each byte: the printable ones as themselves, and the rest from U+0100 on. */
function byteTokens() {
  let next = 256;
  return Array.from({ length: 256 }, (_, byte) =>
    String.fromCharCode((byte > 32 && byte < 127) || (byte > 160 && byte !== 173) ? byte : next++),
  );
}

export const BYTE_TOKENIZER = {
  added_tokens: [{ id: 256, content: '<end>', special: true }],
  pre_tokenizer: { type: 'ByteLevel', add_prefix_space: false },
  decoder: { type: 'ByteLevel' },
  model: { type: 'BPE', vocab: Object.fromEntries(byteTokens().map((token, id) => [token, id])), merges: [] },
};

/** Each id under 256 is that byte. Its context is 600, and it has no token that ends a text. */
export function writeLlama(folder: string, change?: Change) {
  const config = {
    model_type: 'llama',
    hidden_size: WIDTH,
    intermediate_size: INNER,
    num_hidden_layers: 2,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    vocab_size: 257,
    max_position_embeddings: 600,
  };
  const layer = {
    ...{ input_layernorm: [WIDTH], post_attention_layernorm: [WIDTH] },
    ...{ 'self_attn.q_proj': [WIDTH, WIDTH], 'self_attn.o_proj': [WIDTH, WIDTH] },
    ...{ 'self_attn.k_proj': [WIDTH / 2, WIDTH], 'self_attn.v_proj': [WIDTH / 2, WIDTH] },
    ...{ 'mlp.gate_proj': [INNER, WIDTH], 'mlp.up_proj': [INNER, WIDTH], 'mlp.down_proj': [WIDTH, INNER] },
  };
  const shapes = {
    'model.embed_tokens.weight': [257, WIDTH],
    'lm_head.weight': [257, WIDTH],
    'model.norm.weight': [WIDTH],
  };
  for (const at of [0, 1])
    for (const [name, shape] of Object.entries(layer)) shapes[`model.layers.${at}.${name}.weight`] = shape;
  writeJson(join(folder, 'tokenizer.json'), BYTE_TOKENIZER);
  const chat_template =
    '{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}{% if add_generation_prompt %}{{ who or "assistant" }}:{% endif %}';
  writeJson(join(folder, 'tokenizer_config.json'), { chat_template, eos_token: { content: '<end>' } });
  return writeModel(folder, config, shapes, change);
}
