/** Other tools' packed checkpoints. peers/python/packed_checkpoints.py had the tools write the fixtures. */
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { compare, convert } from '../../src/convert/index.js';
import { load, open } from '../../src/io/index.js';
import { build, folderWith, takeApart, type Raw } from './files.js';
import { assertDecodes } from './packed.js';

const ROOT = fileURLToPath(new URL('fixtures/packed', import.meta.url));
const modelOf = (tool: string) => join(ROOT, tool, 'model.safetensors');
const rawsOf = (path: string) =>
  Array.from(takeApart(path).tensors, ([name, { dtype, shape, data }]): Raw => [name, dtype, shape, data]).sort();

for (const tool of readdirSync(ROOT)) {
  it(`${tool} gives the tool's own weights, is copied as it was stored, and is widened`, async () => {
    await assertDecodes(join(ROOT, tool));
    const [copy, wide] = ['copy', 'wide'].map((name) => join(folderWith(), name));
    const { total } = await convert(modelOf(tool), copy);
    assert.deepEqual(rawsOf(copy), rawsOf(modelOf(tool)));
    assert.equal(
      total.bytesBefore,
      rawsOf(copy).reduce((sum, raw) => sum + raw[3].byteLength, 0),
    );
    await convert(modelOf(tool), wide, { to: 'f32' });
    const decoded = Array.from((await load(modelOf(tool))).tensors, ([name, each]) => [
      name,
      'F32',
      each.shape,
      Buffer.from(each.to('float32').toBytes()),
    ]);
    assert.deepEqual(rawsOf(wide), decoded.sort());
  });
}

it('stay quantised where a scheme holds them, and can be compared and requantised', async () => {
  const file = await open(modelOf('gptq'));
  assert.deepEqual(Object.fromEntries(file.entries.map(({ name, dtype }) => [name.slice(4, -7), dtype])), {
    ...{ 2: 'int4', 3: 'int4', 4: 'int4', 8: 'int8' },
    ...{ '3_reordered': 'GPTQ_3BIT', '4_reordered': 'GPTQ_4BIT' },
  });
  await file.close();
  await assert.rejects(file.read('bits4_reordered.weight'), { code: 'FILE_CLOSED' });
  const { total } = await compare(modelOf('gptq'), join(ROOT, 'gptq', 'expected.safetensors'));
  assert.equal(total.relativeError, 0);
  const report = await convert(modelOf('mlx'), join(folderWith(), 'a.gguf'), { to: 'q8_0' });
  assert.deepEqual([...new Set(report.tensors.map(({ to }) => to))], ['q8_0']);
});

it('are kept whole where their settings or tensors leave a doubt', async () => {
  const without = (name: string) => (raws: Raw[]) => raws.filter((raw) => raw[0] !== name);
  const adding = (name: string) => (raws: Raw[]) => [...raws, [name, 'F32', [1], Float32Array.of(2)] as Raw];
  const filling = (name: string) => (raws: Raw[]) =>
    raws.map((raw) => (raw[0] === name ? raw.with(3, Buffer.alloc(raw[3].byteLength, 7)) : raw));
  const cases: [tool: string, codes: string, change: object | ((raws: Raw[]) => unknown)][] = [
    ['gptq', 'bits4.qweight', { quant_method: undefined }],
    ['gptq', 'bits4.qweight', { checkpoint_format: 'marlin' }],
    ['gptq', 'bits4.qweight', without('bits4.g_idx')],
    ['gptq', 'bits4.qweight', filling('bits4.g_idx')],
    ['gptq', 'bits4.qweight', adding('bits4.weight')],
    ['gptq', 'bits2.qweight', { dynamic: null }],
    ['awq', 'layer.qweight', { version: 'gemv' }],
    ['awq', 'layer.qweight', adding('mlp.act.scales')],
    ['awq', 'layer.qweight', adding('layer.pre_quant_scale')],
    ['compressed_tensors', 'int4.weight_packed', { transform_config: { config_groups: {} } }],
    ['compressed_tensors', 'int4.weight_packed', filling('int4.weight_shape')],
    ['compressed_tensors', 'int3.weight_packed', without('int3.weight_zero_point')],
    ['compressed_tensors', 'nvfp4.weight_packed', without('nvfp4.weight_global_scale')],
    ['bitsandbytes', 'nested.weight.absmax', without('nested.weight.nested_absmax')],
    ['bitsandbytes', 'nf4.weight.absmax', filling('nf4.weight.quant_state.bitsandbytes__nf4')],
    ['mlx', 'usual.scales', without('usual.biases')],
    ['gpt_oss', 'experts.gate_up_proj_blocks', without('experts.down_proj_scales')],
  ];
  for (const [tool, codes, change] of cases) {
    const [config, raws] = [JSON.parse(readFileSync(join(ROOT, tool, 'config.json'), 'utf8')), rawsOf(modelOf(tool))];
    if (typeof change === 'object') Object.assign(config.quantization_config, change);
    const model = build(typeof change === 'function' ? change(raws) : raws);
    const file = await open(folderWith({ 'model.safetensors': model, 'config.json': JSON.stringify(config) }));
    assert.ok(
      file.entries.some(({ name }) => name === codes),
      `${tool} ${codes}`,
    );
    assert.match(file.notes.join(), /not decoded/);
    await file.close();
  }
});
