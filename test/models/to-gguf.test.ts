/** A model's folder as GGUF. peers/llama-models.test.ts holds the files to llama.cpp. */
import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { convert } from '../../src/convert/index.js';
import { asGguf, openInput } from '../../src/convert/input.js';
import { load } from '../../src/io/index.js';
import { loadLanguageModel } from '../../src/models/index.js';
import { fromMetadata } from '../../src/models/opening.js';
import { assertClose } from '../graph/support.js';
import { temporaryFolder } from '../package/support.js';
import { seeded, SEED } from '../support/random.js';
import { BYTE_TOKENIZER, writeBert, writeJson, writeLlama } from './tiny.js';

const root = temporaryFolder();
let made = 0;
const fresh = (suffix = '') => join(root, `m${made++}${suffix}`);
const llama = await writeLlama(fresh());

function withModules(folder: string, pooling: object, ...rest: string[]) {
  const modules = ['Transformer', 'Pooling', ...rest].map((type, at) => ({
    path: at > 0 ? type : '',
    type: `sentence_transformers.models.${type}`,
  }));
  writeJson(join(folder, 'modules.json'), modules);
  writeJson(join(folder, 'Pooling', 'config.json'), pooling);
  writeJson(join(folder, 'Dense', 'config.json'), { out_features: 8 });
  return folder;
}

it('gives the logits of the folder, in 16 bits unless asked', async () => {
  const [half, whole] = [fresh('.gguf'), fresh('.gguf')];
  assert.deepEqual((await convert(llama, half)).notes, []);
  const { tensors, metadata } = await load(half);
  assert.deepEqual(
    [tensors.get('output.weight')!.dtype, tensors.get('output_norm.weight')!.dtype, metadata['general.file_type']],
    ['float16', 'float32', 1],
  );
  assert.deepEqual(
    [metadata['tokenizer.ggml.eos_token_id'], typeof metadata['tokenizer.chat_template']],
    [256, 'string'],
  );
  await convert(llama, whole, { to: 'f32' });
  const [expected, actual] = [await loadLanguageModel(llama), await loadLanguageModel(whole)];
  assertClose(await actual.logits([5, 9, 200, 31]), await expected.logits([5, 9, 200, 31]), 1e-5);
});

it('opens as a model without being written, and any range of a tensor is that part of the whole', async () => {
  const view = await asGguf(await openInput('convert', llama, {}));
  assert.equal(fromMetadata(view).model.keyHeads, 2);
  const random = seeded(SEED);
  for (const stored of view.tensors) {
    const whole = new Uint8Array(stored.byteLength);
    await stored.readInto(whole, 0);
    const start = random.integer(0, whole.length - 1);
    const end = random.integer(start, whole.length - 1);
    const part = new Uint8Array(end + 1 - start);
    await stored.readInto(part, start);
    assert.deepEqual(part, whole.subarray(start, end + 1), stored.name);
  }
  await view.close();
});

it('refuses what llama.cpp would run otherwise, and names the way to plain tensors', async () => {
  const configured = (write: typeof writeLlama, settings: object) =>
    write(fresh(), (config) => Object.assign(config, settings));
  const tokenizing = async (change: object) => {
    const folder = await writeLlama(fresh());
    writeJson(join(folder, 'tokenizer.json'), { ...BYTE_TOKENIZER, ...change });
    return folder;
  };
  const bare = await writeLlama(fresh());
  rmSync(join(bare, 'tokenizer.json'));
  const end = { SpecialToken: { id: '<end>' } };
  const cases: [string, RegExp][] = [
    [await configured(writeLlama, { hidden_act: 'gelu' }), /"hidden_act" is "gelu".*would compute silu/],
    [await configured(writeLlama, { model_type: 'qwen3', attention_bias: true }), /"attention_bias"/],
    [await configured(writeBert, { hidden_act: 'relu' }), /would compute gelu/],
    [await configured(writeBert, { architectures: ['BertForTokenClassification'] }), /no such head/],
    [await writeLlama(fresh(), (_, shapes) => (shapes['score.weight'] = [2, 64])), /"score.weight" is no weight/],
    [await tokenizing({ normalizer: { type: 'Lowercase' } }), /none that llama.cpp is known to have.*Lowercase/],
    [await tokenizing({ pre_tokenizer: { type: 'ByteLevel', add_prefix_space: true } }), /known to have/],
    [await tokenizing({ added_tokens: [{ id: 257, content: '<past>' }] }), /id 257, but the model has 257 rows/],
    [
      await tokenizing({ post_processor: { type: 'TemplateProcessing', single: [end, end, { Sequence: {} }] } }),
      /several/,
    ],
    [bare, /has no tokenizer.json/],
    [withModules(await writeBert(fresh()), { pooling_mode: 'max' }), /other vectors.*pooling by max/],
    [withModules(await writeBert(fresh()), {}, 'Dense'), /Dense: llama.cpp would give other vectors/],
  ];
  for (const [folder, message] of cases) {
    const output = fresh('.gguf');
    await assert.rejects(
      convert(folder, output),
      new RegExp(`${message.source}.*tensor: '\\*' writes the plain tensors`),
    );
    assert.ok(!existsSync(output));
  }
  assert.match((await convert(bare, fresh('.gguf'), { tensor: '*' })).notes[0], /cannot run this file.*plain tensors/);
});

it("keeps an embedder's pooling and a classifier's head, and says what llama.cpp leaves to the user", async () => {
  const [embedder, classifier] = [fresh('.gguf'), fresh('.gguf')];
  const folder = withModules(await writeBert(fresh()), { pooling_mode_cls_token: true });
  writeJson(join(folder, 'config_sentence_transformers.json'), { prompts: { query: 'q: ' } });
  assert.match((await convert(folder, embedder)).notes.join('\n'), /4 tensors left out.*\n.*"q: ".*\n.*not normalised/);
  assert.equal((await load(embedder)).metadata['bert.pooling_type'], 2);
  const scorer = await writeBert(fresh(), (config) => (config.architectures = ['BertForSequenceClassification']));
  assert.match((await convert(scorer, classifier)).notes.join(), /first token type/);
  const { tensors, metadata } = await load(classifier);
  assert.deepEqual(
    [tensors.get('cls.output.weight')!.shape, metadata['bert.classifier.output_labels']],
    [[1, 64], ['LABEL_0']],
  );
});

it('writes plain tensors of another architecture or a lone file, says why, and takes no mixture for them', async () => {
  const other = await writeLlama(fresh(), (config) => (config.model_type = 't5'));
  const [first, second] = [fresh('.gguf'), fresh('.gguf')];
  for (const [input, output, why] of [
    [other, first, /model_type is "t5"/],
    [join(llama, 'model.safetensors'), second, /convert the model's folder/],
  ] as const) {
    await assert.rejects(convert(input, output, { to: 'q4_k_m' }), new RegExp(`${why.source}.*to: 'q4_k' gives`));
    assert.match((await convert(input, output, { to: 'q8_0' })).notes.join(), why);
  }
  assert.deepEqual(readFileSync(first), readFileSync(second));
  assert.equal((await load(first)).tensors.get('lm_head.weight')!.dtype, 'q8_0');
});
