import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { quantize, randn, tensor, zeros, type Tensor } from '../../src/index.js';
import { load } from '../../src/io/index.js';
import { folderWith } from '../io/files.js';
import { saved } from '../io/tensors.js';
import * as gguf from '../io/gguf-files.js';
import { assertSameQuantized } from '../io/quantized.js';
import { assertClose, fails, reportOf, succeeds } from './command.js';

const outcomes = ({ tensors }) => Object.fromEntries(tensors.map(({ name, to, kept }) => [name, kept ?? to]));

describe('convert to a scheme', { concurrency: 2 }, async () => {
  const first = randn([2, 256], { seed: 1 });
  // More than one batch of rows.
  const w = randn([2, 2050, 256], { seed: 2 }).add(0.5).to('bfloat16');
  const large = folderWith({ in: await saved({ first, w }) });
  const offset = first.size;
  const cases: [flags: string, dtype: string, options: object][] = [
    ['Q4_K', 'q4_k', {}],
    [
      'int4 --block-size 48 --zero-point --rounding stochastic --seed 3',
      'int4',
      { blockSize: 48, zeroPoint: true, rounding: 'stochastic', seed: 3, offset },
    ],
    ['uint8 --scale tensor', 'uint8', { scale: 'tensor' }],
    ['nvfp4 --scale tensor', 'nvfp4', { scale: 'tensor' }],
    ['e4m3 --scale row', 'float8_e4m3fn', {}],
    ['mxfp6 --scale-rule ceil', 'mxfp6', { scaleRule: 'ceil' }],
    ['binary --bit-order big', 'binary', { bitOrder: 'big' }],
    ['rq2', 'rq2', {}],
  ];
  for (const [flags, dtype, options] of cases) {
    it(`gives in batches what quantize gives at once, with --to ${flags}`, async () => {
      const { tensors } = await reportOf(large, `convert in ${dtype} --to ${flags}`);
      const expected = quantize(w, dtype, options);
      assertSameQuantized((await load(join(large, dtype))).tensors.get('w'), expected);
      const [before, after] = [w.toFloat32Array(), expected.to('float32').toFloat32Array()];
      let [errors, values, largest] = [0, 0, 0];
      for (let at = 0; at < before.length; at++) {
        errors += (after[at] - before[at]) ** 2;
        values += before[at] ** 2;
        largest = Math.max(largest, Math.abs(after[at] - before[at]));
      }
      assertClose(tensors[1].relativeError, Math.sqrt(errors / values));
      assert.deepEqual([tensors[1].largestError, tensors[1].overflowed], [largest, undefined]);
    });
  }

  it('leaves what does not fit, and names it', async () => {
    const tensors = {
      fits: randn([2, 32], { seed: 1 }),
      odd: randn([2, 48], { seed: 1 }),
      bias: zeros([32]),
      none: zeros([0, 32]),
    };
    const folder = folderWith({ in: await saved(tensors) });
    const text = await succeeds(folder, 'convert in out.gguf --to q4_0');
    assert.match(text, /\nodd .*kept: rows do not fill blocks\nbias .*kept: not a matrix\n/);
    assert.match(text, /llama.cpp cannot run this file/);
    assert.deepEqual((await load(join(folder, 'out.gguf'))).tensors.get('odd')!.toBytes(), tensors.odd.toBytes());
  });

  it('widens and requantises quantised tensors', async () => {
    const q = quantize(w, 'uint4', { blockSize: 32 });
    const folder = folderWith({ in: await saved({ q }) });
    assert.deepEqual(outcomes(await reportOf(folder, 'convert in same --to uint4')), { q: 'same-dtype' });
    assert.ok(readFileSync(join(folder, 'same')).equals(readFileSync(join(folder, 'in'))));
    await succeeds(folder, 'convert in wide --to f16');
    assert.ok(
      Buffer.from((await load(join(folder, 'wide'))).tensors.get('q')!.toBytes()).equals(q.to('float16').toBytes()),
    );
    assert.match(await succeeds(folder, 'convert in again --to q8_0'), /scaled uint4 +q8_0[^]*quantised before/);
    assertSameQuantized((await load(join(folder, 'again'))).tensors.get('q'), quantize(q.to('float32'), 'q8_0'));
  });

  it('names the tensor and the row of a value that it cannot take', async () => {
    const values = new Float32Array(5000 * 256);
    values[4500 * 256 + 3] = NaN;
    const folder = folderWith({ in: await saved({ w: tensor(values, { shape: [5000, 256] }) }) });
    await fails(folder, 'convert in out --to int8 --scale tensor', /in: tensor "w": .*row 4500/);
    await fails(folder, 'convert in out.gguf --to int8', /"w" is scaled int8, which GGUF lacks/);
    await fails(folder, 'convert in out --to q4_0 --block-size 16', /--block-size does nothing with --to q4_0/, 2);
    assert.deepEqual(readdirSync(folder), ['in']);
  });
});

describe('the commands on GGUF', { concurrency: 2 }, () => {
  it('keep what llama.cpp needs of a model', async () => {
    const matrix = randn([4, 32], { seed: 1 });
    const tensors = {
      'blk.0.attn_q.weight': matrix.to('float16'),
      'blk.0.attn_q_norm.weight': matrix,
      'blk.0.ffn_gate_inp.weight': matrix,
      'blk.0.ssm_a': matrix,
      'cls.weight': matrix.slice(0, 1),
    };
    const metadata = { 'general.architecture': 'llama', 'general.file_type': 1, epsilon: tensor(1) };
    const folder = folderWith({ in: await saved(tensors, { format: 'gguf', metadata }) });
    for (const [dtype, added] of [
      ['q5_1', { 'general.file_type': 9, 'general.quantization_version': 2 }],
      ['bfloat16', { 'general.file_type': 32 }],
    ] as const) {
      const report = await reportOf(folder, `convert in ${dtype} --to ${dtype}`);
      assert.deepEqual(
        [Object.values(outcomes(report)), report.notes],
        [[dtype, 'model', 'model', 'model', 'model'], []],
      );
      const weight = tensors['blk.0.attn_q.weight'];
      const expected = {
        ...tensors,
        'blk.0.attn_q.weight': dtype === 'q5_1' ? quantize(weight, dtype) : weight.to(dtype),
      };
      assert.deepEqual(
        readFileSync(join(folder, dtype)),
        await saved(expected, { format: 'gguf', metadata: { ...metadata, ...added } }),
      );
    }
  });

  const weights = {
    'token_embd.weight': randn([4, 256], { seed: 1 }),
    'blk.0.attn_norm.weight': randn([256], { seed: 2 }),
    'blk.0.attn_q.weight': randn([16, 256], { seed: 3 }),
    'blk.0.attn_k.weight': randn([2, 96], { seed: 4 }),
    'blk.0.attn_v.weight': randn([2, 40], { seed: 5 }),
    'blk.0.ffn_down_exps.weight': randn([3, 2, 256], { seed: 6 }),
  };
  const model = () =>
    saved(weights, { format: 'gguf', metadata: { 'general.architecture': 'llama', 'llama.block_count': 1 } });

  it("give a model llama.cpp's mixture, or what is asked for, and label it by what was written", async () => {
    const folder = folderWith({ in: await model() });
    for (const [flags, types, label] of [
      ['--to Q4_K_M', 'q6_k model q4_k q5_0 float16 q6_k', 15],
      ['--to q4_k', 'q6_k model q4_k q5_0 float16 q6_k', 15],
      ['--to q4_k --pure', 'q4_k model q4_k q5_0 float16 q4_k', undefined],
      ['--to q4_k --keep token*', 'keep model q4_k q5_0 float16 q6_k', undefined],
      ['--to q4_k --type *down*=q4_k', 'q6_k model q4_k q5_0 float16 q4_k', 14],
      ['--to q4_k --type *down*=q5_k', 'q6_k model q4_k q5_0 float16 q5_k', undefined],
      [
        '--to q4_k --type *down*=q4_k --type *_q.*=q5_k --type *down*=q5_k --type *_k.*=q5_k',
        'q6_k model q5_k q5_1 float16 q5_k',
        16,
      ],
      ['--to q4_0 --type *_q.*=f16 --type blk.*=q8_0', 'q6_k model q8_0 q8_0 float16 q8_0', 7],
      ['--type *_q.*=bf16', 'same-dtype same-dtype bfloat16 same-dtype same-dtype same-dtype', 32],
    ] as const) {
      const report = await reportOf(folder, `convert in out --force ${flags}`);
      const { metadata } = await load(join(folder, 'out'));
      assert.deepEqual(
        [Object.values(outcomes(report)).join(' '), metadata['general.file_type']],
        [types, label],
        flags,
      );
    }
    await fails(folder, 'convert in x --to q4_0 --type *norm*=q8_0', /does nothing, since .*as llama.cpp needs it/);
    await fails(folder, 'convert in x --to q4_0 --type output.*=q8_0', /--type "output.\*" matches no tensor/);
    await fails(folder, 'convert in x --type q8_0', /GLOB=TYPE/, 2);
    await fails(folder, 'convert in x --to f16 --pure', /--pure does nothing with --to float16/, 2);
    await fails(folder, 'convert in x.safetensors --to q3_k_s', /the output is safetensors; --to q3_k gives/);
    const plain = await reportOf(folder, 'convert in x.safetensors --to f16 --type *_q.*=int4 --block-size 64');
    assert.equal(outcomes(plain)['blk.0.attn_q.weight'], 'scaled int4');
    assert.equal((await load(join(folder, 'x.safetensors'))).tensors.get('blk.0.attn_q.weight')!.blockSize, 64);
  });

  it('price a mixture as convert writes it', async () => {
    const folder = folderWith({ in: await model() });
    const { formats, tensors } = await reportOf(folder, 'compare in --to q4_k_m,q4_k:pure');
    for (const [at, flags] of ['q4_k_m', 'q4_k --pure'].entries()) {
      const { total } = await reportOf(folder, `convert in out --force --to ${flags}`);
      assert.equal(formats[at].byteLength, total.bytesAfter);
      assertClose(formats[at].relativeError, total.relativeError);
    }
    assert.deepEqual(
      tensors[0].costs.map(({ to }) => to),
      ['q6_k', undefined],
    );
  });

  it('weigh each expert by its own part of an importance matrix, and refuse that of another model', async () => {
    const name = 'blk.0.ffn_down_exps.weight';
    const means = randn([3, 256], { seed: 7 }).mul(3).exp();
    const imatrix = (sums: Tensor, owner = name) =>
      saved(
        { [`${owner}.in_sum2`]: sums, [`${owner}.counts`]: tensor([[4], [0], [2]]) },
        { format: 'gguf', metadata: { 'imatrix.datasets': ['/home/me/text.txt'] } },
      );
    const folder = folderWith({
      in: await model(),
      good: await imatrix(means.mul(tensor([[4], [0], [2]]))),
      narrow: await imatrix(means.slice(0, 32, { axis: 1 })),
      other: await imatrix(means, 'w'),
      negative: await imatrix(means.neg()),
      cut: Buffer.from(Int32Array.of(1, 2 ** 31 - 1).buffer),
    });
    await succeeds(folder, ['convert', 'in', 'out', '--to', 'q4_0', '--imatrix', join(folder, 'good')]);
    const { tensors, metadata } = await load(join(folder, 'out'));
    for (const at of [0, 1, 2]) {
      const importance = at === 1 ? zeros([256]).add(1) : means.slice(at, at + 1).reshape([256]);
      assertSameQuantized(
        tensors.get(name)!.slice(at, at + 1),
        quantize(weights[name].slice(at, at + 1), 'q4_0', { importance }),
      );
    }
    assert.deepEqual([metadata['quantize.imatrix.file'], metadata['quantize.imatrix.dataset']], ['good', 'text.txt']);
    for (const [flags, message] of [
      ['q4_0 --imatrix narrow', /has 96 values, but the model's has 768 inputs/],
      ['q4_0 --imatrix other', /matches no tensor/],
      ['q4_0 --imatrix negative', /negative or not finite/],
      ['q4_0 --imatrix cut', /not a whole importance matrix/],
      ['q4_0 --imatrix in', /is no importance matrix/],
      ['f16 --imatrix good', /--imatrix does nothing/],
    ] as const)
      await fails(folder, `convert in x --to ${flags}`, message);
  });

  const bytes = gguf.buildGguf(gguf.AWKWARD_KEYS, [
    ['q', gguf.Q8_0, [2, 32], Buffer.concat([gguf.q8Block(-16), gguf.q8Block(16)])],
    ['row', gguf.Q8_0, [32], gguf.q8Block(0)],
    ['new', 99, [2, 32], gguf.q8Block(1)],
  ]);

  it('split and join it byte for byte', async () => {
    const folder = folderWith({ in: bytes });
    assert.match(await succeeds(folder, 'convert in m.gguf --split-size 0.1k'), /m-00001-of-00002.gguf and 1 more/);
    assert.match(await succeeds(folder, 'inspect m-00002-of-00002.gguf'), /gguf in 2 shards, 3 tensors/);
    await succeeds(folder, 'convert . joined.gguf');
    assert.deepEqual(readFileSync(join(folder, 'joined.gguf')), bytes);
    assert.match(
      await succeeds(folder, 'convert in m.gguf --split-size 1G'),
      /older files.*"m-00001-of-00002.gguf", "m-00002/,
    );
  });

  it('show its metadata, and the values of quantised tensors', async () => {
    const folder = folderWith({ in: bytes });
    const { metadata, tensors } = await reportOf(folder, 'inspect in --stats --rows 1:2');
    assert.deepEqual([metadata.u64, metadata.scores], ['18446744073709551615', ['NaN', 2]]);
    assert.deepEqual(
      tensors.map(({ values }) => values),
      [[gguf.q8Values(16)], [0.5], undefined],
    );
    const { min, max, mean, zeros } = tensors[0].stats;
    assert.deepEqual([min, max, mean, zeros], [-8, 23.5, 7.75, 1]);
    assert.match(
      await succeeds(folder, 'inspect in'),
      /\n {2}nested: \[\[\], \[3\], \["a"\], \[\]\]\n[^]*\nnew +GGML_TYPE_99/,
    );
  });
});
