/** A sentence-transformers model of the BERT kind, straight from its files. */
import { readFile } from 'node:fs/promises';
import { Tokenizer } from '@huggingface/tokenizers';
import { compile, concat, prepare, quantize, tensor, type Tensor } from 'demitensor';
import { load } from 'demitensor/io';
import { Context } from 'demitensor/nn';
import { bert, type Config, type Tokens } from './bert.js';
import { modelFile } from './hub.js';

export const MINILM = 'sentence-transformers/all-MiniLM-L6-v2';
const PRECISIONS = ['float32', 'bfloat16', 'int8'] as const;
export type Precision = (typeof PRECISIONS)[number];

const [MOST_TOKENS, BATCH_TEXTS] = [256, 32];
/** Each shape is traced once, so lengths are padded to a multiple. */
const LENGTH_STEP = 4;

/** `model` is a folder, or a name on the hub. */
export async function loadModel(model: string, asked: string) {
  const precision = PRECISIONS.find((each) => each === asked);
  if (!precision) throw new Error(`The precision is one of ${PRECISIONS.join(', ')}, not ${asked}`);
  const json = async (name: string) => JSON.parse(await readFile(await modelFile(model, name), 'utf8'));
  const config: Config = await json('config.json');
  const tokenizer = new Tokenizer(await json('tokenizer.json'), await json('tokenizer_config.json'));
  const { tensors: params } = await load(await modelFile(model, 'model.safetensors'));

  // Biases and norms are small, and stay as they are. So do the tables of positions and types, in int8.
  for (const [name, weight] of params) {
    if (precision === 'bfloat16' && /(dense|query|key|value|embeddings)\.weight$/.test(name))
      params.set(name, weight.to(precision));
    if (precision === 'int8' && /(dense|query|key|value|word_embeddings)\.weight$/.test(name))
      params.set(name, quantize(weight.to('float32'), precision));
  }
  const forLinear = (name: string): boolean => /(dense|query|key|value)\.weight$/.test(name);
  const prepared = new Map([...params].map(([name, weight]) => [name, forLinear(name) ? prepare(weight) : weight]));
  const context = new Context(
    precision === 'int8' ? { params: prepared, activations: 'int8' } : { params: prepared, dtype: precision },
  );
  const encode = bert(config);
  const embedTokens = compile((tokens: Tokens) => encode(tokens, context));

  function tokenize(texts: string[], most = MOST_TOKENS): Tokens {
    // A text that is cut short keeps its closing token.
    const rows = texts
      .map((text) => tokenizer.encode(text).ids)
      .map((ids) => ids.toSpliced(most - 1, ids.length - most));
    const lengths = rows.map((ids) => ids.length);
    const longest = LENGTH_STEP * Math.ceil(Math.max(...lengths) / LENGTH_STEP);
    const padded = rows.map((ids) => ids.concat(Array(longest - ids.length).fill(0)));
    return { ids: tensor(padded, { dtype: 'int32' }), lengths: tensor(lengths, { dtype: 'int32' }) };
  }

  /** A row for each text. Texts of like length share a batch, which leaves little padding. */
  function embed(texts: string[]): Tensor {
    const order = [...texts.keys()].sort((left, right) => texts[left].length - texts[right].length);
    const batches: Tensor[] = [];
    for (let start = 0; start < order.length; start += BATCH_TEXTS)
      batches.push(embedTokens(tokenize(order.slice(start, start + BATCH_TEXTS).map((at) => texts[at]))));
    return concat(batches).take([...order.keys()].sort((left, right) => order[left] - order[right]));
  }

  return { config, params, encode, tokenize, embedTokens, embed };
}
