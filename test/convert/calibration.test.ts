import assert from 'node:assert/strict';
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import { compare, convert, type ConversionOptions } from 'demitensor/convert';
import { load, save } from 'demitensor/io';
import { randn, tensor, type Tensor } from 'demitensor';
import { fails, reportOf, succeeds } from '../cli/command.js';
import { WIDTH, writeBert, writeLlama } from '../models/tiny.js';
import { at, bert, folder, llama, textOf } from './support.js';

const [text, other] = [textOf(1, 600), textOf(2, 600)];
const calibrate = { text, tokens: 2048 };

async function judged(model: string, name: string, options: ConversionOptions) {
  const report = await convert(model, at(name), options);
  const quality = await compare(model, at(name), { text: other });
  return { report, loss: 'kl' in quality ? quality.kl : 1 - quality.cosine };
}

describe('calibration', () => {
  it('loses less than importance alone, which loses less than neither, on another text', async () => {
    const options = { to: 'q4_0', pure: true, keep: 'token_embd.weight' };
    const stages = new Set<string>();
    const onProgress = ({ stage, done, total }) => (assert.ok(done <= total), stages.add(stage));
    const full = await judged(llama, 'full.gguf', {
      ...options,
      calibrate,
      saveImatrix: at('imatrix.gguf'),
      onProgress,
    });
    const weighted = await judged(llama, 'weighted.gguf', { ...options, imatrix: at('imatrix.gguf') });
    const plain = await judged(llama, 'plain.gguf', options);
    assert.ok(
      full.loss < 0.85 * weighted.loss && weighted.loss < plain.loss,
      `${[full.loss, weighted.loss, plain.loss]}`,
    );
    assert.deepEqual([...stages], ['sample', 'calibrate', 'convert']);
    assert.deepEqual(full.report.calibration, { textTokens: 2048, sampledTokens: 2048, heldOutTokens: 512 });
    assert.equal(full.report.tensors.filter(({ method }) => method).length, 2 * 7 + 1);
    assert.equal(statSync(at('full.gguf')).size, statSync(at('plain.gguf')).size);

    // One word over and over says nothing of any other text.
    const narrow = await judged(llama, 'narrow.gguf', {
      ...options,
      calibrate: { text: 'la '.repeat(2000), tokens: 2048 },
    });
    assert.ok(narrow.loss < weighted.loss, `${narrow.loss} against ${weighted.loss}`);
  });

  it('serves an encoder, and integer codes in safetensors', async () => {
    const options = { to: 'int4', blockSize: 32, keep: ['embeddings.*', 'pooler.*', 'classifier.*'] };
    const losses = [];
    for (const more of [{ calibrate }, {}]) {
      await convert(bert, at('narrowed.safetensors'), { ...options, ...more, force: true });
      const { tensors } = await load(at('narrowed.safetensors'));
      const copy = await writeBert(at('bert-copy'));
      await save(`${copy}/model.safetensors`, tensors);
      losses.push(1 - ((await compare(bert, copy, { text: other })) as { cosine: number }).cosine);
    }
    assert.ok(losses[0] < 0.7 * losses[1], `${losses}`);
  });

  it('refuses what it cannot do, before it writes', async () => {
    await save(at('lone.safetensors'), { w: randn([32, 32], { seed: 1 }) });
    const cases: [string, ConversionOptions, RegExp][] = [
      [llama, { to: 'q4_0', calibrate: { text: '' } }, /has 0 tokens, and needs at least 1024/],
      [llama, { to: 'q4_0', calibrate: { text: 'text.txt' } }, /has 8 tokens.*the text itself/],
      [bert, { to: 'q4_0', calibrate: true }, /an encoder writes no text/],
      [at('lone.safetensors'), { to: 'q4_0', calibrate }, /cannot be calibrated.*no architecture/],
      [llama, { to: 'f16', calibrate }, /calibrate does nothing with/],
      [llama, { calibrate }, /calibrate does nothing without/],
      [llama, { to: 'q4_0', size: 1e6 }, /size chooses the types itself/],
      [llama, { to: 'q4_0', calibrate: text as never }, /true, false or \{ text \}/],
      [llama, { to: 'q4_0', calibrate, saveImatrix: at('refused.gguf') }, /is the input or the output/],
      [llama, { size: '10k' }, /too little; the smallest types that fit its rows take [\d,]+ bytes/],
      [llama, { bits: 2 }, /too little.* 4\.\d+ bits a value/],
    ];
    for (const [model, options, message] of cases)
      await assert.rejects(convert(model, at('refused.gguf'), options), message);
    assert.ok(!existsSync(at('refused.gguf')));
    const onProgress = () => assert.fail('it began');
    await assert.rejects(
      convert(llama, at('no/such.gguf'), { to: 'q4_0', calibrate, onProgress }),
      /its folder does not exist/,
    );
    await assert.rejects(
      convert(llama, at('lone.safetensors'), { to: 'q4_0', calibrate, onProgress }),
      /exists already/,
    );
  });

  it('leaves nothing when it is stopped', async () => {
    const before = readdirSync(folder);
    for (const last of ['sample', 'measure', 'calibrate', 'convert']) {
      const controller = new AbortController();
      const onProgress = ({ stage }) => stage === last && controller.abort(last);
      const options = { bits: 6, calibrate: { tokens: 1024 }, signal: controller.signal, onProgress };
      await assert.rejects(convert(llama, at('stopped.gguf'), options), (reason) => reason === last);
    }
    assert.deepEqual(readdirSync(folder), before);
  });

  it('takes its text from a file in the command', async () => {
    writeFileSync(at('text.txt'), text);
    writeFileSync(at('empty.txt'), '');
    const line = 'convert llama command.gguf --to iq4_nl --calibration-tokens 1024 --calibrate';
    await fails(folder, `${line} empty.txt`, /has 0 tokens/);
    await fails(folder, `${line} absent.txt`, /absent.txt/);
    assert.match(
      await succeeds(folder, `${line} text.txt`),
      /Calibrated on 1,024 tokens of the text and 1,024 of the model's own/,
    );
  });
});

describe('a budget', () => {
  it('goes to the tensors that matter, and beats one type of the same size', async () => {
    // This layer's feed-forward block adds almost nothing.
    const model = await writeLlama(at('uneven'));
    const { tensors } = await load(model);
    const idle = 'model.layers.1.mlp.down_proj.weight';
    await save(`${model}/model.safetensors`, tensors.set(idle, tensors.get(idle)!.to('float32').mul(1e-3)));
    const even = await judged(model, 'even.gguf', { to: 'q5_0', pure: true, calibrate });
    const { size } = statSync(at('even.gguf'));
    const { report, loss } = await judged(model, 'shared.gguf', { size, calibrate });
    assert.ok(statSync(at('shared.gguf')).size <= size && statSync(at('shared.gguf')).size > 0.99 * size);
    assert.ok(loss < 0.9 * even.loss, `${loss} against ${even.loss}`);
    const types = report.tensors.filter(({ name }) => /blk\.1\.ffn_(up|gate|down)/.test(name)).map(({ to }) => to);
    assert.ok(types.length === 3 && types.every((type) => /^i?q4_(0|nl)$/.test(type)), `${types}`);
  });

  it('keeps blocks short where one large input would coarsen the others in int8', async () => {
    const model = await writeLlama(at('wide'), (config, shapes) => {
      config.hidden_size = 4 * WIDTH;
      for (const [name, shape] of Object.entries(shapes))
        shapes[name] = shape.map((size) => (WIDTH % size === 0 ? 4 * size : size));
    });
    const keep = ['blk.*', 'token_embd.weight'];
    await convert(model, at('wide.gguf'), { to: 'q6_k', pure: true, keep });
    const options = { size: statSync(at('wide.gguf')).size, keep, calibrate: { text, tokens: 1024 }, force: true };
    const typeOfHead = async () =>
      (await convert(model, at('wide.gguf'), options)).tensors.find(({ name }) => name === 'output.weight')!.to;
    assert.equal(await typeOfHead(), 'q6_k');

    // The same model, with one input of its head a hundred times as large.
    const tensors = (await load(model)).tensors as Map<string, Tensor>;
    const factors = tensor(Array.from({ length: 4 * WIDTH }, (_, column) => (column === 0 ? 100 : 1)));
    tensors.set('model.norm.weight', tensors.get('model.norm.weight')!.mul(factors));
    await save(
      `${model}/model.safetensors`,
      tensors.set('lm_head.weight', tensors.get('lm_head.weight')!.div(factors)),
    );
    assert.match(await typeOfHead(), /^q5_[01]$/);
  });

  it('is never exceeded, in either format, and respects the types that are given', async () => {
    const weights = {
      a: randn([64, 256], { seed: 1 }),
      b: randn([33, 96], { seed: 2 }).mul(9),
      c: randn([5, 7], { seed: 3 }),
      bias: randn([9], { seed: 4 }),
    };
    await save(at('weights.safetensors'), weights);
    for (const name of ['within.gguf', 'within.safetensors']) {
      let last = Infinity;
      for (const size of [8400, 9001, 12_345, 20_000, 1e6]) {
        const { total, notes } = await convert(at('weights.safetensors'), at(name), { size, force: true });
        assert.ok(statSync(at(name)).size <= size && total.relativeError <= last, `${name} in ${size}`);
        assert.match(notes.join(), /chosen by the error in the weights/);
        last = total.relativeError;
      }
      assert.equal(last, 0);
    }
    const { tensors, total } = await reportOf(folder, 'convert weights.safetensors bits.gguf --bits 5 --type b=q8_0');
    assert.ok(8 * total.bytesAfter <= 5 * (64 * 256 + 33 * 96 + 35 + 9));
    assert.deepEqual(
      tensors.map(({ to }) => to),
      ['iq4_xs', 'q8_0', 'float32', 'float32'],
    );
  });
});
