/** Holds the GGUF models that `convert` makes of folders to llama.cpp's converter, and their results there to transformers. */
import assert from 'node:assert/strict';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, it } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { nouns } from '../examples/support/wordnet.js';
import { llamaSource } from '../scripts/setup.js';
import { convert } from '../src/convert/index.js';
import { tensor } from '../src/index.js';
import { load, open } from '../src/io/index.js';
import { originOf } from '../src/io/metadata.js';
import { downloadModel, loadEmbedder, loadLanguageModel, loadReranker } from '../src/models/index.js';
import { assertClose } from '../test/graph/support.js';
import { writeJson } from '../test/models/tiny.js';
import { temporaryFolder } from '../test/package/support.js';
import { llamaPrints, llamaTool } from './support/llama.js';
import { openPeer } from './support/peer.js';

process.env.DEMITENSOR_THREADS = '1';
process.env.HF_HUB_DISABLE_PROGRESS_BARS = '1';
// The converter must use the gguf package that came with it.
process.env.PYTHONPATH = join(llamaSource(), 'gguf-py');

const python = openPeer('with_models');
const root = temporaryFolder();
const [MINILM, SMOL, GPT2] = [
  'sentence-transformers/all-MiniLM-L6-v2',
  'HuggingFaceTB/SmolLM2-135M-Instruct',
  'openai-community/gpt2',
];
const TEXT = `Çà et là, Naïve Ångström's 1234567 items:  Москва, 東京 😀 x=f(1,234.5); ${nouns(4)
  .map(({ text }) => text)
  .join('. ')}`;
writeFileSync(join(root, 'text'), TEXT);

const idsIn = (model: string) =>
  JSON.parse(/^\[.*\]$/m.exec(llamaTool(root, 'tokenize', ['-m', model, '-f', 'text', '--ids']))![0]);

function vectorIn(model: string, text = TEXT) {
  const args = ['-m', model, '-p', text, '--embd-output-format', 'array', '--embd-normalize', '-1', '-fa', 'off'];
  return tensor(JSON.parse(llamaPrints(/^(\[\[.*\]\])/m, root, 'embedding', args)));
}

describe("our float16 GGUF, and that of llama.cpp's converter", () => {
  /** What upstream guesses from a model's name and card, or counts. No program of llama.cpp's needs it. */
  const DESCRIPTIVE = /^general\.(name|basename|finetune|organization|size_label|version)$/;
  const perplexityIn = (model: string) =>
    llamaPrints(/PPL = ([\d.]+) /, root, 'perplexity', [
      '-m',
      model,
      '-f',
      'text',
      '-c',
      '16',
      '-b',
      '16',
      '--chunks',
      '1',
    ]);

  for (const name of [SMOL, GPT2, MINILM]) {
    it(`have the same keys, tensors, tokens and results for ${name}`, async () => {
      const [ourPath, theirPath] = ['ours', 'theirs'].map((whose) => join(root, `${whose}.gguf`));
      // Upstream copies from the model's card, which is in the cache only if another tool has fetched it.
      const folder = join(root, name);
      cpSync(await downloadModel(name), folder, { recursive: true, filter: (path) => !path.endsWith('README.md') });
      await Promise.all([
        python('convert_to_gguf', llamaSource(), folder, theirPath, 'f16'),
        convert(name, ourPath, { to: 'f16', force: true }),
      ]);
      const [ours, theirs] = [await open(ourPath), await open(theirPath)];
      // llama.cpp does not read the `pre` of WordPiece, for which upstream has several names.
      const isIdle = (key: string) => DESCRIPTIVE.test(key) || (name === MINILM && key === 'tokenizer.ggml.pre');
      const keys = Object.keys(theirs.metadata).filter((key) => !isIdle(key));
      const [ourKeys, theirKeys] = [ours, theirs].map(({ metadata }) =>
        Object.fromEntries(keys.map((key) => [key, originOf(metadata)!.numbers.get(key) ?? metadata[key]])),
      );
      const differing = keys.filter((key) => !isDeepStrictEqual(ourKeys[key], theirKeys[key]));
      assert.deepEqual(
        differing.map((key) => `${key}: ${ourKeys[key]} and ${theirKeys[key]}`.slice(0, 200)),
        [],
      );
      const listed = ({ entries }: typeof ours) =>
        entries.map(({ name, dtype, shape }) => `${name} ${dtype} ${shape}`).sort();
      assert.deepEqual(listed(ours), listed(theirs));
      for (const { name } of theirs.entries)
        assert.equal(Buffer.compare((await ours.read(name)).toBytes(), (await theirs.read(name)).toBytes()), 0, name);
      await Promise.all([ours.close(), theirs.close()]);

      assert.deepEqual(idsIn(ourPath), idsIn(theirPath));
      if (name === MINILM) assert.deepEqual(vectorIn(ourPath).toArray(), vectorIn(theirPath).toArray());
      else assert.equal(perplexityIn(ourPath), perplexityIn(theirPath));
    });
  }
});

describe("llama.cpp gives transformers' results for our GGUF of a random", () => {
  const SIZES = { hidden_size: 32, intermediate_size: 48, num_hidden_layers: 2, num_attention_heads: 4 };
  const DECODER = { ...SIZES, num_key_value_heads: 2 };
  const LLAMA_3 = {
    rope_type: 'llama3',
    rope_theta: 500,
    factor: 8,
    low_freq_factor: 1,
    high_freq_factor: 4,
    original_max_position_embeddings: 64,
  };
  const LINEAR = { rope_type: 'linear', factor: 3, rope_theta: 1000 };

  const [LLAMA_3_TOKENIZER, SENTENCEPIECE] = ['HuggingFaceTB/SmolLM3-3B', join(root, 'sentencepiece')];

  before(async () => {
    const { metadata } = await load(join(llamaSource(), 'models', 'ggml-vocab-llama-spm.gguf'));
    const [tokens, scores] = ['tokens', 'scores'].map((key) => [...(metadata[`tokenizer.ggml.${key}`] as string[])]);
    await python('save_sentencepiece', SENTENCEPIECE, tokens, scores);
  });

  async function random(name: string, className: string, tokenizer: string, settings: object) {
    await python('save_random', join(root, name), className, tokenizer, settings, '5MB');
    return join(root, name);
  }

  async function converted(folder: string) {
    await convert(folder, `${folder}.gguf`, { to: 'f32' });
    return `${folder}.gguf`;
  }

  for (const [name, className, tokenizer, settings] of [
    [
      'llama3',
      'Llama',
      LLAMA_3_TOKENIZER,
      { ...DECODER, rope_parameters: LLAMA_3, attention_bias: true, mlp_bias: true },
    ],
    ['llama2', 'Llama', SENTENCEPIECE, { ...DECODER, rope_parameters: LINEAR, head_dim: 24 }],
    ['qwen2', 'Qwen2', GPT2, { ...DECODER, tie_word_embeddings: true }],
    ['qwen3', 'Qwen3', GPT2, { ...DECODER, head_dim: 16 }],
    ['gpt2', 'GPT2', GPT2, { n_embd: 32, n_inner: 48, n_layer: 2, n_head: 4, tie_word_embeddings: false }],
  ] as const) {
    it(name, async () => {
      const folder = await random(
        name,
        className + (name === 'gpt2' ? 'LMHeadModel' : 'ForCausalLM'),
        tokenizer,
        settings,
      );
      const [model, { ids, logits }] = await Promise.all([converted(folder), python('generate', folder, TEXT, 1)]);
      assert.deepEqual(idsIn(model), ids);
      const exact = ['-fa', 'off', '-ctk', 'f32', '-ctv', 'f32', '-c', '256', '-t', '1', '--no-warmup'];
      llamaTool(root, 'debug', ['-m', model, '-p', TEXT, '--save-logits', '--logits-output-dir', '.', ...exact]);
      const bytes = Uint8Array.from(readFileSync(join(root, `llamacpp-${name}.bin`)));
      // Its GELU comes from a table in float16.
      assertClose(
        tensor(new Float32Array(bytes.buffer)).reshape([1, -1]),
        logits.slice(-1),
        name === 'gpt2' ? 2e-3 : 1e-4,
      );
      const ours = await loadLanguageModel(model);
      assert.deepEqual(ours.tokenize(TEXT), ids);
      assertClose((await ours.logits(ids)).slice(-8), logits, 1e-4);
    });
  }

  const ENCODER = { ...SIZES, max_position_embeddings: 258 };
  for (const [kind, tokenizer, settings, pooling] of [
    ['Bert', MINILM, ENCODER, 'cls'],
    ['DistilBert', MINILM, { dim: 32, hidden_dim: 48, n_layers: 2, n_heads: 2 }, 'lasttoken'],
    ['Roberta', 'FacebookAI/roberta-base', { ...ENCODER, type_vocab_size: 1 }, 'mean'],
  ] as const) {
    it(`${kind}, pooled by ${pooling}`, async () => {
      const folder = await random(kind, `${kind}Model`, tokenizer, settings);
      const modules = ['Transformer', 'Pooling'].map((type, idx) => ({
        idx,
        name: `${idx}`,
        path: idx > 0 ? type : '',
        type: `sentence_transformers.models.${type}`,
      }));
      writeJson(join(folder, 'modules.json'), modules);
      writeJson(join(folder, 'Pooling', 'config.json'), { word_embedding_dimension: 32, pooling_mode: pooling });
      const [model, expected] = await Promise.all([converted(folder), python('embed', folder, [TEXT])]);
      assertClose(vectorIn(model), expected, 2e-3);
      assertClose(await (await loadEmbedder(model, { normalize: false })).embed([TEXT]), expected, 1e-4);
    });
  }

  it('XLM-RoBERTa that scores pairs', async () => {
    const settings = { ...ENCODER, hidden_size: 16, type_vocab_size: 1, num_labels: 2 };
    const folder = await random('xlm', 'XLMRobertaForSequenceClassification', 'FacebookAI/xlm-roberta-base', settings);
    const [model, expected] = await Promise.all([converted(folder), python('score', folder, 'a bird', [TEXT], 256)]);
    const args = ['-m', model, '-p', `a bird\t${TEXT}`, '--embd-normalize', '-1', '-fa', 'off'];
    const printed = llamaPrints(/(rerank score.*\[LABEL_0\][^]*\[LABEL_1\])/, root, 'embedding', args);
    assertClose(tensor([printed.match(/-?\d+\.\d+/g)!.map(Number)]), expected, 1e-3, '', 1);
    assertClose(await (await loadReranker(model)).score('a bird', [TEXT]), expected, 1e-4);
  });
});
