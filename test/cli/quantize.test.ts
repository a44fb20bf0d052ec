import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { quantize, randn, tensor, zeros } from '../../src/index.js';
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
