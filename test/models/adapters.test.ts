/** An adapter is held to the model whose weights have its product added, in plain arithmetic. */
import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { randn, type Tensor } from 'demitensor';
import { convert } from 'demitensor/convert';
import { load, save } from 'demitensor/io';
import { loadEmbedder, loadLanguageModel, loadReranker } from 'demitensor/models';
import { temporaryFolder } from '../package/support.js';
import { WIDTH, writeBert, writeJson, writeLlama } from './tiny.js';

const root = temporaryFolder();
const [llama, bert] = [await writeLlama(join(root, 'llama')), await writeBert(join(root, 'bert'))];
const weightsIn = async (folder: string) =>
  (await load(join(folder, 'model.safetensors'))).tensors as Map<string, Tensor>;
const IDS = [5, 80, 200, 31, 7, 7];
const logitsOf = async (source: string, options = {}) => (await loadLanguageModel(source, options)).logits(IDS);
const distance = (a: Tensor, b: Tensor) => Number(a.sub(b).abs().max().item()) / Number(b.abs().max().item());
let count = 0;

/** `modules` has the rank and the scale that the config should give each. */
async function writeAdapter(
  base: string,
  modules: Record<string, number[]>,
  config = {},
  whole: Record<string, Tensor> = {},
) {
  const [adapter, merged] = ['adapter', 'merged'].map((name) => join(root, `${name}${count++}`));
  const [weights, tensors] = [await weightsIn(base), new Map<string, Tensor>()];
  for (const [module, [rank, scale]] of Object.entries(modules)) {
    const weight = weights.get(`${module}.weight`)!;
    const [a, b] = [
      [rank, weight.shape[1]],
      [weight.shape[0], rank],
    ].map((shape) => randn(shape, { seed: count++, std: 0.1 }));
    tensors.set(`base_model.model.${module}.lora_A.weight`, a).set(`base_model.model.${module}.lora_B.weight`, b);
    weights.set(`${module}.weight`, weight.add(b.matmul(a).mul(scale)));
  }
  for (const [name, value] of Object.entries(whole)) {
    tensors.set(`base_model.model.${name}`, value);
    weights.set(name.replace('.base_layer', ''), value);
  }
  writeJson(join(adapter, 'adapter_config.json'), { peft_type: 'LORA', r: 4, lora_alpha: 12, ...config });
  await save(join(adapter, 'adapter_model.safetensors'), tensors);
  cpSync(base, merged, { recursive: true });
  await save(join(merged, 'model.safetensors'), weights);
  return { adapter, merged };
}

const [K, V, DOWN] = ['0.self_attn.k_proj', '1.self_attn.v_proj', '1.mlp.down_proj'].map(
  (name) => `model.layers.${name}`,
);

it('honours the rank, alpha, their patterns and rsLoRA, on some of the projections that run as one', async () => {
  const cases = [
    [
      { [K]: [4, 3], [V]: [4, 3], [DOWN]: [4, 3] },
      { lora_dropout: 0.1, use_dora: false, loftq_config: {}, some_later_setting: null },
    ],
    [{ [K]: [4, 6], [DOWN]: [4, 6] }, { use_rslora: true }],
    [
      { [K]: [2, 6], [V]: [4, 5], [DOWN]: [4, 3] },
      { rank_pattern: { k_proj: 2, proj: 9 }, alpha_pattern: { '^model\\.layers\\.1.self_attn.v_proj': 20 } },
    ],
  ] as const;
  for (const [modules, config] of cases) {
    const { adapter, merged } = await writeAdapter(llama, modules as never, config);
    const expected = await logitsOf(merged);
    assert.ok(distance(await logitsOf(llama), expected) > 0.05);
    assert.ok(distance(await logitsOf(llama, { adapter }), expected) < 1e-5);
  }
});

it('applies to a GGUF file and to packed weights, and convert merges it into either kind of model', async () => {
  const { adapter, merged } = await writeAdapter(llama, { [K]: [4, 3], [DOWN]: [4, 3] });
  const [expected, path] = [await logitsOf(merged), (name: string) => join(root, name)];
  for (const to of ['float32', 'q8_0']) await convert(llama, path(`${to}.gguf`), { to });
  assert.ok(distance(await logitsOf(path('float32.gguf'), { adapter }), expected) < 1e-5);
  const packed = await logitsOf(path('q8_0.gguf'), { adapter, activations: 'float32', cacheDtype: 'float32' });
  assert.ok(distance(packed, expected) < distance(await logitsOf(path('q8_0.gguf')), expected) / 4);
  const jobs = [
    [llama, 'a/', expected],
    [llama, 'b.gguf', expected],
    [path('float32.gguf'), 'c.gguf', expected],
    [path('q8_0.gguf'), 'd.gguf', packed],
  ] as const;
  for (const [input, output, wanted] of jobs) {
    await convert(input, path(output), { adapter, to: 'float32' });
    const found = distance(await logitsOf(path(output)), wanted);
    assert.ok(found < 1e-5, `${output}: ${found}`);
  }
  await assert.rejects(
    convert(join(llama, 'model.safetensors'), path('e.safetensors'), { adapter }),
    /needs a model's folder/,
  );
});

it('merging keeps a change that is smaller than a step of bfloat16', async () => {
  const [narrow, out] = ['narrow/', 'kept/'].map((name) => join(root, name));
  await convert(llama, narrow, { to: 'bfloat16' });
  const { adapter } = await writeAdapter(llama, { [DOWN]: [4, 1e-3] }, { lora_alpha: 4e-3 });
  await convert(narrow, out, { adapter });
  const factors = (await load(join(adapter, 'adapter_model.safetensors'))).tensors as Map<string, Tensor>;
  const [a, b] = ['A', 'B'].map((side) => factors.get(`base_model.model.${DOWN}.lora_${side}.weight`)!);
  const [before, after] = await Promise.all(
    [narrow, out].map(async (each) => (await weightsIn(each)).get(`${DOWN}.weight`)!),
  );
  assert.ok(distance(after.sub(before), b.matmul(a).mul(1e-3)) < 0.01);
  const { dtype, torch_dtype } = JSON.parse(readFileSync(join(out, 'config.json'), 'utf8'));
  assert.equal(dtype ?? torch_dtype, 'float32');
});

it("a merge's report has the input's own dtypes and bytes, and the size of what was written", async () => {
  const narrow = join(root, 'reported/');
  await convert(llama, narrow, { to: 'bfloat16' });
  const { adapter } = await writeAdapter(llama, { [DOWN]: [4, 1] });
  const stored = readFileSync(join(narrow, 'model.safetensors'));
  const tensorBytes = stored.length - 8 - stored.readUInt32LE(0);
  const sizeOf = (path: string): number =>
    path.endsWith('/') ? readdirSync(path).reduce((all, name) => all + sizeOf(path + name), 0) : statSync(path).size;
  for (const [name, options] of [['r/'], ['s/', { splitSize: 50_000 }], ['r.gguf', { to: 'q8_0' }]] as const) {
    const { tensors, total } = await convert(narrow, join(root, name), { adapter, ...options });
    assert.deepEqual(new Set(tensors.map(({ from }) => from)), new Set(['bfloat16']));
    assert.deepEqual([total.bytesBefore, total.bytesWritten], [tensorBytes, sizeOf(join(root, name))], name);
  }
});

it("takes a classifier and biases that were trained whole, and an embedder passes over the pooler's factors", async () => {
  const query = 'encoder.layer.1.attention.self.query';
  const whole = {
    'classifier.weight': randn([1, WIDTH], { seed: 1 }),
    [`${query}.base_layer.bias`]: randn([WIDTH], { seed: 2 }),
  };
  const { adapter, merged } = await writeAdapter(
    bert,
    { [query]: [4, 3] },
    { modules_to_save: ['classifier'], bias: 'lora_only' },
    whole,
  );
  const scores = async (source: string, options = {}) =>
    (await loadReranker(source, options)).score('abc', ['de', 'fgh ij']);
  assert.ok(distance(await scores(bert, { adapter }), await scores(merged)) < 1e-5);

  const pooled = await writeAdapter(bert, { [query]: [4, 3], 'pooler.dense': [4, 3] });
  const vector = async (source: string, options = {}) => (await loadEmbedder(source, options)).embed('abc de');
  assert.ok(distance(await vector(bert, { adapter: pooled.adapter }), await vector(pooled.merged)) < 1e-5);
  await assert.rejects(loadReranker(bert, { adapter: pooled.adapter }), /pooler.* adapts no matrix/);
});

it('refuses what it would get wrong, by name', async () => {
  const settings = {
    ...{ use_dora: true, lora_bias: true, peft_type: 'IA3', init_lora_weights: 'pissa', layer_replication: [[0, 1]] },
    ...{ some_later_setting: 1, r: 8, rank_pattern: { '(a+)+': 4 }, alora_invocation_tokens: [1] },
  };
  for (const [key, value] of Object.entries(settings)) {
    const { adapter } = await writeAdapter(llama, { [K]: [4, 3] }, { [key]: value });
    await assert.rejects(logitsOf(llama, { adapter }), {
      code: 'UNSUPPORTED_MODEL',
      message: new RegExp(`"${key}" is`),
    });
  }
  const { adapter } = await writeAdapter(llama, { [K]: [4, 3], lm_head: [4, 3] });
  await assert.rejects(logitsOf(llama, { adapter }), /lm_head.* adapts no matrix/);
  await assert.rejects(loadEmbedder(bert, { adapter }), /for another model/);
  await assert.rejects(logitsOf(llama, { adapter: llama }), /has no adapter_config.json/);
  const wide = await writeLlama(join(root, 'wide'), (config, shapes) => {
    config.num_key_value_heads = 4;
    for (const name of Object.keys(shapes)) if (/[kv]_proj/.test(name)) shapes[name] = [WIDTH, WIDTH];
  });
  await assert.rejects(
    logitsOf(wide, await writeAdapter(llama, { [K]: [4, 3] }).then((own) => ({ adapter: own.adapter }))),
    { code: 'INVALID_SHAPE' },
  );
});
