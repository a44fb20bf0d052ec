/** A model's folder as the output. peers/checkpoints.test.ts has transformers load such folders. */
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { quantize, randn } from 'demitensor';
import { compare, convert } from 'demitensor/convert';
import { load, save } from 'demitensor/io';
import { loadLanguageModel } from 'demitensor/models';
import { assertClose } from '../graph/support.js';
import { build, folderWith, takeApart, type Raw } from '../io/files.js';
import { writeJson, writeLlama } from '../models/tiny.js';
import { at, llama as model, textOf as wordsOf } from './support.js';

const root = folderWith();
const UP = 'model.layers.0.mlp.up_proj.weight';
const textOf = (...path: string[]) => readFileSync(join(...path), 'latin1');
const configOf = (folder: string) => JSON.parse(textOf(folder, 'config.json'));
const contentsOf = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .map((each) => [each.name, each.isFile() && textOf(each.parentPath, each.name)])
    .sort();

it('has the codes that quantize gives for its Linear layers, and a config that says so', async () => {
  const original = (await load(model)).tensors;
  for (const [to, options, given] of [
    ['int4', { blockSize: 32 }, { splitSize: 50_000 }],
    ['float8_e4m3fn', { blockSize: [64, 32] }, { blockSize: [64, 32] }],
  ] as const) {
    const folder = join(root, to, '/');
    const { output, shards } = await convert(model, folder, { to, ...given });
    assert.deepEqual([output, shards.length > 1], [folder, to === 'int4']);
    const { tensors } = await load(folder);
    const expected = quantize(original.get(UP), to, { ...options, scaleDtype: 'bfloat16' });
    assert.deepEqual(tensors.get(UP)!.to('float32').toBytes(), expected.to('float32').toBytes());
    assert.deepEqual([[...tensors.keys()], tensors.get('lm_head.weight')!.dtype], [[...original.keys()], 'float32']);
    assert.deepEqual(configOf(folder).quantization_config.ignore.slice(0, 2), ['lm_head', 'model.embed_tokens']);
    assert.equal(textOf(folder, 'tokenizer.json'), textOf(model, 'tokenizer.json'));
  }
});

it('is calibrated, and then loses less on another text', async () => {
  const calibrate = { text: wordsOf(1, 400), tokens: 1024 };
  const lossOf = async (name: string, options: object) => {
    const { tensors } = await convert(model, at(name), options);
    const { kl } = (await compare(model, at(name), { text: wordsOf(2, 200) })) as { kl: number };
    return { kl, calibrated: tensors.filter(({ method }) => method).length };
  };
  const [plain, tuned] = [await lossOf('plain/', { to: 'int4' }), await lossOf('tuned/', { to: 'int4', calibrate })];
  assert.ok(tuned.kl < 0.85 * plain.kl, `${tuned.kl} against ${plain.kl}`);
  assert.deepEqual([tuned.calibrated, configOf(at('tuned'))], [2 * 7, configOf(at('plain'))]);
  // A folder that exists needs no slash.
  mkdirSync(at('fp8'));
  const fp8 = await lossOf('fp8', { to: 'e4m3', calibrate });
  assert.ok(fp8.calibrated === 2 * 7 && fp8.kl < tuned.kl);
  await assert.rejects(convert(model, at('fp8.safetensors'), { to: 'e4m3', calibrate }), /and no scales; give/);
});

it('repacks our own layout, and widens what is no Linear layer', async () => {
  const own = await writeLlama(join(root, 'own'));
  await convert(model, join(own, 'model.safetensors'), { to: 'int8', force: true });
  await convert(own, join(root, 'repacked/'));
  const [before, after] = [(await load(own)).tensors, (await load(join(root, 'repacked'))).tensors];
  assert.deepEqual(
    [after.get(UP)!.toBytes(), after.get('lm_head.weight')!.dtype],
    [before.get(UP)!.toBytes(), 'float32'],
  );
  await assert.rejects(
    convert(own, join(root, 'kept/'), { to: 'int4', keep: 'lm_head.*' }),
    /no Linear layer's weight/,
  );
});

it('takes GPTQ, runs it, repacks it with no loss, and widens it', async () => {
  // Every code is 9 and every zero point 8, so each weight is its scale. AutoGPTQ adds the biases.
  const raws = Array.from(takeApart(join(model, 'model.safetensors')).tensors).flatMap(
    ([name, { shape, data }]): Raw[] => {
      if (!name.includes('_proj')) return [[name, 'F32', shape, data]];
      const [layer, [rows, columns]] = [name.slice(0, -7), shape];
      return [
        [`${layer}.qweight`, 'I32', [columns / 8, rows], Buffer.alloc((rows * columns) / 2, 0x99)],
        [`${layer}.qzeros`, 'I32', [1, rows / 8], Buffer.alloc(rows / 2, 0x77)],
        [`${layer}.scales`, 'F32', [1, rows], data.subarray(0, 4 * rows)],
        [`${layer}.bias`, 'F32', [rows], new Float32Array(rows)],
      ];
    },
  );
  const config = { ...configOf(model), quantization_config: { quant_method: 'gptq', bits: 4, group_size: -1 } };
  const gptq = folderWith({
    'model.safetensors': build(raws),
    'config.json': `{"torch_dtype": "float16", "limit": [1.0, Infinity, "2"], ${JSON.stringify(config).slice(1)}`,
    'tokenizer.json': readFileSync(join(model, 'tokenizer.json')),
  });
  const [copy, int4, wide] = ['copy/', 'int4/', 'wide/'].map((name) => join(gptq, name));
  await convert(gptq, copy);
  assert.deepEqual(
    [textOf(copy, 'config.json'), takeApart(join(copy, 'model.safetensors')).tensors.size],
    [textOf(gptq, 'config.json'), raws.length],
  );
  await convert(gptq, int4, { to: 'int4' });
  await convert(int4, wide, { to: 'f32' });
  assert.match(textOf(int4, 'config.json'), /compressed-tensors/);
  assert.match(
    textOf(wide, 'config.json').replace(/\s/g, ''),
    /^{"torch_dtype":"float32","limit":\[1\.0,Infinity,"2"\](?!.*quant)/,
  );
  const [before, after] = [(await load(model)).tensors, (await load(wide)).tensors];
  assert.deepEqual([...after.keys()], [...before.keys()]);
  assert.deepEqual(after.get(UP)!.transpose().toArray()[5], before.get(UP)!.reshape([-1]).slice(0, 96).toArray());
  const logitsOf = async (folder: string) =>
    (await loadLanguageModel(folder, { activations: 'float32', cacheDtype: 'float32' })).logits([1]);
  assertClose(await logitsOf(gptq), await logitsOf(wide), 1e-4);
  await assert.rejects(convert(gptq, join(gptq, 'mixed/'), { to: 'f32', keep: UP }), /no config.json describes both/);
});

it("replaces only a model's files, only with force, and never the input's", async () => {
  const old = {
    'notes.txt': 'mine',
    'other.safetensors': 'mine',
    'model-00001-of-00002.safetensors': '',
    'vocab.txt': '',
  };
  const folder = folderWith(old);
  await assert.rejects(convert(model, folder), { code: 'FILE_EXISTS', message: /force/ });
  await convert(model, folder, { force: true });
  assert.deepEqual(readdirSync(folder).sort(), [...readdirSync(model), 'notes.txt', 'other.safetensors'].sort());

  const [before, linked] = [contentsOf(model), folderWith()];
  symlinkSync(model, join(root, 'alias'));
  for (const name of readdirSync(model)) symlinkSync(join(model, name), join(linked, name));
  for (const [from, to] of [
    [model, model],
    [model, join(root, 'alias/')],
    [linked, model],
  ])
    await assert.rejects(convert(from, to, { to: 'f16', force: true }), /holds the input/);
  await convert(model, linked, { to: 'f16', force: true });
  assert.deepEqual(contentsOf(model), before);
});

it('is untouched, or absent, after a failure', async () => {
  const folder = folderWith({ 'config.json': 'old', 'model.safetensors': 'old' });
  const before = contentsOf(folder);
  for (const output of [folder, join(folder, 'new/')]) {
    const stop = new AbortController();
    const onProgress = ({ stage, done, total }) => stage === 'convert' && done === total && stop.abort();
    await assert.rejects(convert(model, output, { force: true, splitSize: 50_000, signal: stop.signal, onProgress }), {
      name: 'AbortError',
    });
    assert.deepEqual(contentsOf(folder), before);
  }
  for (const [options, message] of [
    [{ to: 'q4_0' }, /cannot hold q4_0; use float32.*int8 or int4/],
    [{ to: 'int8', scale: 'tensor' }, /int8 with one scale/],
    [{ to: 'e4m3', blockSize: 32 }, /blocks of one row/],
    [{ to: 'int4', blockSize: 128 }, /no Linear layer fill whole blocks/],
    [{ tensor: UP }, /whole model/],
  ] as const)
    await assert.rejects(convert(model, join(folder, 'new/'), options), message);
  await assert.rejects(convert(join(model, 'model.safetensors'), folder), /config.json, given by its folder/);
  assert.deepEqual(contentsOf(folder), before);
});

it("has sentence-transformers' modules, and no other file that a model names", async () => {
  const from = await writeLlama(join(root, 'modules'), (config) => (config.auto_map = { AutoModel: 'own.Model' }));
  writeFileSync(join(from, 'own.py'), '');
  writeJson(join(from, '1_Pooling', 'config.json'), {});
  writeJson(join(from, 'modules.json'), [{ path: '' }, { path: '1_Pooling' }, { path: '2_Normalize' }]);
  mkdirSync(join(root, 'empty'));
  assert.match((await convert(from, join(root, 'empty'))).notes.join(), /Python code.*not copied/);
  const others = (folder: string) => contentsOf(folder).filter(([name]) => name !== 'model.safetensors');
  assert.deepEqual(
    others(join(root, 'empty')),
    others(from).filter(([name]) => name !== 'own.py'),
  );
  for (const path of ['../empty', '1_Pooling/..', root, '.vscode']) {
    writeJson(join(from, 'modules.json'), [{ path: '' }, { path }]);
    await assert.rejects(convert(from, join(root, 'escaped/')), /not named as a module's folder/);
  }
});

it('a .safetensors name is split into shards and an index, which take the place of an older file', async () => {
  const folder = folderWith({ 'm.safetensors': 'old' });
  const tensors = { a: quantize(randn([3, 5], { seed: 1 }), 'int8'), a_scale: randn([9], { seed: 2 }) };
  await save(join(folder, 'm.safetensors'), tensors, { splitSize: 30, metadata: { format: 'pt' } });
  const [first, second] = [1, 2].map((at) => `m-0000${at}-of-00002.safetensors`);
  assert.deepEqual(readdirSync(folder).sort(), [first, second, 'm.safetensors.index.json']);
  assert.deepEqual(JSON.parse(textOf(folder, 'm.safetensors.index.json')), {
    metadata: { total_size: 15 + 1 + 12 + 36 },
    weight_map: { a: first, a_padding: first, a_scale_: first, a_scale: second },
  });
  const back = await load(folder);
  assert.deepEqual([back.metadata, back.tensors.get('a')!.toBytes()], [{ format: 'pt' }, tensors.a.toBytes()]);
  const taken = join(folderWith({ 'm.safetensors': 'old' }), 'm.safetensors');
  await assert.rejects(convert(folder, taken, { splitSize: 30 }), { code: 'FILE_EXISTS' });
  assert.equal((await convert(folder, taken, { splitSize: 30, force: true })).output, `${taken}.index.json`);
  assert.match((await convert(folder, taken)).notes.join(), /older files.*m.safetensors.index.json/);
});

it('tiles are whole across the batches of a large matrix', async () => {
  const [folder, w] = [folderWith(), randn([1100, 1000], { seed: 1 })];
  await save(join(folder, 'in'), { w });
  const options = { blockSize: [128, 128], scaleDtype: 'float16' } as const;
  await convert(join(folder, 'in'), join(folder, 'out'), { to: 'e4m3', ...options });
  const got = (await load(join(folder, 'out'))).tensors.get('w')!;
  assert.ok(Buffer.from(got.toBytes()).equals(quantize(w, 'float8_e4m3fn', options).toBytes()));
});
