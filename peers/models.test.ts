/** Holds demitensor/models to sentence-transformers, transformers and llama.cpp. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { promisify } from 'node:util';
import { nouns } from '../examples/support/wordnet.js';
import { llama, llamaSource } from '../scripts/setup.js';
import { tensor, type Tensor } from '../src/index.js';
import { open } from '../src/io/index.js';
import { downloadModel, loadEmbedder, loadLanguageModel, loadReranker } from '../src/models/index.js';
import { Settings } from '../src/models/settings.js';
import { fromGguf } from '../src/models/text/definitions.js';
import { Tokenizer } from '../src/models/text/tokenizer.js';
import { assertClose } from '../test/graph/support.js';
import { temporaryFolder } from '../test/package/support.js';
import { openPeer } from './support/peer.js';

// Beside other tests, a pool's threads mostly spin.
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
const [ROBERTA, XLM_ROBERTA] = ['FacebookAI/roberta-base', 'FacebookAI/xlm-roberta-base'];

const definitions = (count: number) => nouns(count).map(({ text }) => text);
const TEXTS = [
  ...definitions(6),
  '',
  '  \n\t',
  ' Çà et là, naïve Ångström, İstanbul, STRASSE ß ',
  'ΟΔΟΣ Σωκράτης, Москва, שלום עולם, مرحبا می\u200cخواهم, नमस्ते दुनिया, สวัสดีครับ',
  '東京タワーは𠮷野家の近く、한국어 ｆｕｌｌ　ｗｉｄｔｈ ① ﬁn',
  '😀👨‍👩‍👧 a\u00a0b\u0000c\u0085d\ufeffe\u200bf',
  'one\u0085 two e\u0301 ｶﾞ ™ ½',
  "x=f(1,234.5); // it's 50% [SEP] <pad> </s> <mask>",
  definitions(40).join('. '),
];

function lowestCosine(actual: Tensor, expected: Tensor) {
  assert.deepEqual(actual.shape, expected.shape);
  return Number(actual.normalize().mul(expected.normalize()).sum({ axis: 1 }).min().item());
}

async function converted(folder: string, kind = 'f32') {
  const path = join(root, `${folder.replace(/\W/g, '').slice(-30)}.gguf`);
  await python('convert_to_gguf', llamaSource(), folder, path, kind);
  return path;
}

async function random(name: string, className: string, tokenizer: string, settings: object, ...rest: string[]) {
  await python('save_random', join(root, name), className, tokenizer, settings, ...rest);
  return join(root, name);
}

describe('embedders', () => {
  for (const name of [MINILM, 'sentence-transformers/all-mpnet-base-v2', 'intfloat/e5-small-v2']) {
    it(`${name} has a cosine over 0.9999 to sentence-transformers, and over 0.99 in int8`, async (t) => {
      const embedded = async (dtype?: 'int8') => (await loadEmbedder(name, { dtype })).embed(TEXTS);
      const exact = await embedded();
      // Python then finds the files in the cache.
      const [expected, narrow] = await Promise.all([python('embed', name, TEXTS), embedded('int8')]);
      const cosines = [exact, narrow].map((each) => lowestCosine(each, expected));
      t.diagnostic(`lowest cosines ${cosines}`);
      assert.ok(cosines[0] > 0.9999 && cosines[1] > 0.99, `${cosines}`);
      assertClose(exact, expected, 1e-4);
    });
  }

  it('a GGUF file of MiniLM gives the same', async () => {
    const embedder = await loadEmbedder(await converted(await downloadModel(MINILM)));
    assertClose(await embedder.embed(TEXTS.slice(0, -1)), await python('embed', MINILM, TEXTS.slice(0, -1)), 1e-4);
  });

  const SIZES = {
    hidden_size: 32,
    intermediate_size: 48,
    num_hidden_layers: 2,
    num_attention_heads: 2,
    max_position_embeddings: 66,
  };
  const ONE_LABEL = { ...SIZES, num_labels: 1 };
  for (const [kind, tokenizer, settings, modes] of [
    ['Bert', 'google-bert/bert-base-cased', { ...SIZES, num_labels: 3, hidden_act: 'gelu_new' }, ['cls', 'lasttoken']],
    ['DistilBert', MINILM, { dim: 32, hidden_dim: 48, n_layers: 2, n_heads: 2, num_labels: 1 }, ['max']],
    ['Roberta', ROBERTA, { ...ONE_LABEL, type_vocab_size: 1 }, ['weightedmean', 'cls']],
    ['XLMRoberta', XLM_ROBERTA, { ...ONE_LABEL, hidden_size: 16, hidden_act: 'relu' }, ['mean_sqrt_len_tokens']],
    ['MPNet', 'sentence-transformers/all-mpnet-base-v2', ONE_LABEL, ['mean']],
  ] as const) {
    it(`a random ${kind} tokenises, reranks, and embeds through ${modes}, prompts and dense layers as they do`, async () => {
      const folder = await random(kind, `${kind}ForSequenceClassification`, tokenizer, settings);
      const sentence = `${folder}-sentences`;
      await python('save_sentence_model', sentence, folder, modes, kind !== 'Roberta');
      const [bare, embedder, reranker] = [
        await loadEmbedder(folder),
        await loadEmbedder(sentence),
        await loadReranker(folder, { maxTokens: 41 }),
      ];
      assert.deepEqual(TEXTS.map(bare.tokenize), await python('tokenize', folder, TEXTS));
      assertClose(await embedder.embed(TEXTS), await python('embed', sentence, TEXTS), 1e-4);
      assertClose(
        await embedder.embed(TEXTS, { kind: 'query' }),
        await python('embed', sentence, TEXTS, 'query'),
        1e-4,
      );
      for (const query of ['a bird', definitions(3).join()])
        assertClose(await reranker.score(query, TEXTS), await python('score', folder, query, TEXTS, 41), 1e-4, '', 1);
    });
  }

  it("ms-marco-MiniLM-L6-v2's scores are those of transformers", async () => {
    const [name, query] = ['cross-encoder/ms-marco-MiniLM-L6-v2', 'What is an entity?'];
    assertClose(
      await (await loadReranker(name)).score(query, TEXTS),
      await python('score', name, query, TEXTS, 512),
      1e-5,
    );
  });

  it('tokenizer_config.json has the last word on case, and a vocab.txt alone will do', async () => {
    const folder = await random('bare', 'BertModel', 'google-bert/bert-base-cased', SIZES);
    const settings = join(folder, 'tokenizer_config.json');
    writeFileSync(settings, readFileSync(settings, 'utf8').replace('"do_lower_case": false', '"do_lower_case": true'));
    const expected = await python('tokenize', folder, TEXTS);
    assert.deepEqual(TEXTS.map((await loadEmbedder(folder)).tokenize), expected);
    const { vocab } = JSON.parse(readFileSync(join(folder, 'tokenizer.json'), 'utf8')).model;
    writeFileSync(
      join(folder, 'vocab.txt'),
      `${Object.keys(vocab)
        .sort((a, b) => vocab[a] - vocab[b])
        .join('\n')}\n`,
    );
    rmSync(join(folder, 'tokenizer.json'));
    assert.deepEqual(TEXTS.map((await loadEmbedder(folder)).tokenize), expected);
  });
});

describe('language models', () => {
  async function assertAsTransformers(sources: string[], prompt: string | { role: string; content: string }[]) {
    const models = await Promise.all(sources.map((source) => loadLanguageModel(source)));
    const expected = await python('generate', sources[0], prompt, 12);
    const tokenized = await python('tokenize', sources[0], TEXTS);
    for (const [at, model] of models.entries()) {
      assert.deepEqual(TEXTS.map(model.tokenize), tokenized, sources[at]);
      assertClose((await model.logits(expected.ids)).slice(-8), expected.logits, 1e-4, sources[at]);
      const actual = { tokens: [] as number[], text: '' };
      for await (const { id, text } of model.generate(prompt, { maxTokens: 12, temperature: 0 })) {
        actual.tokens.push(id);
        actual.text += text;
      }
      assert.deepEqual(actual, { tokens: expected.tokens, text: expected.text }, sources[at]);
    }
  }

  it("SmolLM2's logits and greedy tokens are those of transformers, for a chat", () =>
    assertAsTransformers([SMOL], [{ role: 'user', content: `Name one of these: ${definitions(10).join('; ')}` }]));
  it("GPT-2's are too", () => assertAsTransformers([GPT2], 'Once upon a time, in a café in 東京,'));

  const SIZES = {
    hidden_size: 64,
    intermediate_size: 96,
    num_hidden_layers: 2,
    num_attention_heads: 4,
    num_key_value_heads: 2,
  };
  const LLAMA_3 = {
    rope_type: 'llama3',
    rope_theta: 500,
    factor: 8,
    low_freq_factor: 1,
    high_freq_factor: 4,
    original_max_position_embeddings: 64,
  };
  for (const [name, className, tokenizer, settings] of [
    ['llama3', 'LlamaForCausalLM', SMOL, { ...SIZES, rope_parameters: LLAMA_3, attention_bias: true, mlp_bias: true }],
    [
      'linear',
      'LlamaForCausalLM',
      SMOL,
      { ...SIZES, rope_parameters: { rope_type: 'linear', factor: 3, rope_theta: 1000 }, head_dim: 24 },
    ],
    ['qwen2', 'Qwen2ForCausalLM', GPT2, { ...SIZES, tie_word_embeddings: true }],
    ['qwen3', 'Qwen3ForCausalLM', GPT2, { ...SIZES, head_dim: 32 }],
    ['gpt2', 'GPT2LMHeadModel', GPT2, { n_embd: 64, n_layer: 2, n_head: 4, n_ctx: 1024 }],
  ] as const) {
    it(`so are those of a random ${name}, from its shards and from llama.cpp's GGUF`, async () => {
      const folder = await random(name, className, tokenizer, settings, '5MB');
      await assertAsTransformers([folder, await converted(folder)], definitions(12).join('. '));
    });
  }

  it("a quantised GGUF has llama.cpp's perplexity, within 1%", async (t) => {
    const tool = (name: string, ...args: string[]) => promisify(execFile)(join(llama(), 'bin', `llama-${name}`), args);
    // Rounding the activations moves the perplexity of a single chunk by about 1%.
    const [path, textFile, context, chunks] = [join(root, 'q4_k_m.gguf'), join(root, 'text.txt'), 256, 12];
    await tool('quantize', await converted(await downloadModel(SMOL), 'f16'), path, 'Q4_K_M', '1');
    writeFileSync(textFile, definitions(400).join('. '));
    const { stdout, stderr } = await tool(
      'perplexity',
      '-m',
      path,
      '-f',
      textFile,
      '-c',
      `${context}`,
      '--chunks',
      `${chunks}`,
      '-t',
      '1',
    );
    const expected = Number(/PPL = ([\d.]+)/.exec(stdout + stderr)![1]);

    // It scores the second half of each chunk.
    const model = await loadLanguageModel(path);
    const ids = model.tokenize(readFileSync(textFile, 'utf8'));
    let sum = 0;
    for (let at = 0; at < chunks; at++) {
      const chunk = ids.slice(at * context, (at + 1) * context);
      const next = tensor(chunk.slice(context / 2 + 1), { dtype: 'int32' }).reshape([-1, 1]);
      sum += Number(
        (await model.logits(chunk))
          .slice(context / 2, -1)
          .logSoftmax()
          .gather(next)
          .mean()
          .item(),
      );
    }
    const actual = Math.exp(-sum / chunks);
    t.diagnostic(`${actual} against ${expected}`);
    assert.ok(Math.abs(actual / expected - 1) < 0.01);
  });

  for (const name of ['gpt-2', 'llama-bpe', 'llama-spm', 'qwen2', 'bert-bge']) {
    it(`the GGUF tokenizer ${name} gives the ids that llama.cpp's own tests expect`, async () => {
      const path = join(llamaSource(), 'models', `ggml-vocab-${name}.gguf`);
      const file = await open(path);
      await file.close();
      const tokenizer = new Tokenizer(path, fromGguf(new Settings(path, file.metadata).under('tokenizer.ggml')));
      const texts = readFileSync(`${path}.inp`, 'utf8').split('\n__ggml_vocab_test__\n').slice(0, -1);
      const expected = readFileSync(`${path}.out`, 'utf8').split('\n').slice(0, -1);
      const ids = texts.map((text) => tokenizer.idsOf(tokenizer.split(text)));
      assert.deepEqual(
        ids.map((each) => each.join(' ')),
        expected.map((line) => line.trim()),
      );
      if (name !== 'bert-bge')
        assert.deepEqual(
          ids.map((each) => tokenizer.decode(each)),
          texts,
        );
    });
  }
});
