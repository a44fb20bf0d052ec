import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { zeros } from '../../src/index.js';
import { load, open, save } from '../../src/io/index.js';
import { fails, reportOf, succeeds } from '../cli/command.js';
import { seeded, SEED } from '../support/random.js';
import { assertHolds, build, folderWith, INDEX, SHARDS, takeApart, type Raw } from './files.js';

const size = (shape) => shape.reduce((a, b) => a * b, 1);
/** Every code is 2. */
const fp8 = (name, ...shape): Raw => [name, 'F8_E4M3', shape, new Uint8Array(size(shape)).fill(0x40)];
/** They count from 1.1, which no narrower float holds. */
const floats = (name, ...shape): Raw => [
  name,
  'F32',
  shape,
  Float32Array.from({ length: size(shape) }, (_, at) => at + 1.1),
];
const bytes = (name, tag, shape, values): Raw => [name, tag, shape, Uint8Array.from(values)];
const scale = (at) => Math.fround(at + 1.1);

const folderOf = (raws, config?) =>
  folderWith({ 'model.safetensors': build(raws), ...(config && { 'config.json': config }) });
const stating = (settings) =>
  `{"limit": [0.0, Infinity], "note": "NaN", "quantization_config": ${JSON.stringify(settings)}}`;
const weightsIn = async (folder, options?) =>
  (await load(folder, options)).tensors.get('l.weight').to('float32').toArray();

describe("another tool's codes", () => {
  it('are read times their scales, for any stack, block and naming', async () => {
    const random = seeded(SEED);
    for (let turn = 0; turn < 40; turn++) {
      const [stack, rows, columns, height, width] = [
        [1, 3],
        [5, 8, 13],
        [7, 16],
        [2, 4],
        [3, 4],
      ].map((each) => random.pick(each));
      const [bands, groups] = [Math.ceil(rows / height), Math.ceil(columns / width)];
      const name = random.pick(['weight_scale', 'weight_scale_inv', 'scale', 'scale_weight', 'qscale_weight']);
      const config = random.pick([
        { weight_block_size: [height, width] },
        { config_groups: { a: { weights: { block_structure: `${height}x${width}` } } } },
      ]);
      const sides = random.pick([
        [bands, groups],
        [bands, 1, groups, 1],
      ]);
      const folder = folderOf(
        [floats(`l.${name}`, stack, ...sides), fp8('l.weight', stack, rows, columns)],
        stating(config),
      );
      const list = (length, each) => Array.from({ length }, (_, at) => each(at));
      const expected = list(stack, (at) =>
        list(rows, (row) =>
          list(
            columns,
            (column) => 2 * scale((at * bands + Math.floor(row / height)) * groups + Math.floor(column / width)),
          ),
        ),
      );
      assert.deepEqual(await weightsIn(folder), expected);
      const file = await open(folder);
      assert.deepEqual(
        file.entries.map((entry) => entry.name),
        ['l.weight'],
      );
      assert.deepEqual(
        (await file.read('l.weight', { rows: [stack - 1, stack] })).to('float32').toArray(),
        expected.slice(-1),
      );
      await file.close();
    }
  });

  it('take exponents, columns, views and zero points', async () => {
    const exponents = [fp8('l.weight', 1, 64), bytes('l.weight_scale_inv', 'U8', [1, 2], [126, 130])];
    assert.deepEqual(
      (await weightsIn(folderOf(exponents, stating({ quant_method: 'mxfp8' }))))[0].slice(31, 33),
      [1, 16],
    );
    assert.deepEqual(
      await weightsIn(folderOf([fp8('l.weight', 3, 2), floats('l.weight_scale', 1, 2)])),
      Array(3).fill([2 * scale(0), 2 * scale(1)]),
    );
    assert.equal(
      (await weightsIn(folderOf([fp8('l.weight', 8, 4), floats('l.weight_scale', 2, 1, 2, 1)])))[4][3],
      2 * scale(3),
    );
    const int8 = [
      bytes('l.weight', 'I8', [2, 1], [5, 255]),
      floats('l.weight_scale', 2, 1),
      bytes('l.weight_zero_point', 'I8', [2, 1], [1, 1]),
    ];
    assert.deepEqual(await weightsIn(folderOf(int8)), [[4 * scale(0)], [-2 * scale(1)]]);
  });

  it('are copied as they were stored, and lose their marker when widened', async () => {
    const raws = [fp8('l.weight', 1, 2), floats('l.scale_weight', 1), fp8('scaled_fp8', 2)];
    const folder = folderOf(raws);
    const file = await open(folder);
    await save(join(folder, 'copy'), file.entries);
    await file.close();
    assertHolds(join(folder, 'copy'), raws);
    await succeeds(folder, 'convert model.safetensors wide --to f32');
    assertHolds(join(folder, 'wide'), [['l.weight', 'F32', [1, 2], new Float32Array(2).fill(2 * scale(0))]]);
    assert.equal((await reportOf(folder, 'compare wide model.safetensors')).tensors[0].name, 'l.weight');
    await succeeds(folder, 'compare wide model.safetensors');
  });

  it('are refused in a shard that lacks their scales, and read through the index', async () => {
    const folder = folderWith({
      [SHARDS[0]]: build([fp8('l.weight', 1, 1), floats('stale', 1)]),
      [SHARDS[1]]: build([floats('l.weight_scale', 1)]),
      [INDEX]: JSON.stringify({ weight_map: { 'l.weight': SHARDS[0], 'l.weight_scale': SHARDS[1] } }),
    });
    await assert.rejects(load(join(folder, SHARDS[0])), {
      code: 'UNSUPPORTED_DTYPE',
      message: /one shard.*separateScales: true/,
    });
    await fails(folder, `convert ${SHARDS[0]} out --to bf16`, /one shard/);
    assert.deepEqual(await weightsIn(join(folder, SHARDS[0]), { separateScales: true }), [[2]]);
    assert.deepEqual(await weightsIn(folder), [[2 * scale(0)]]);
    assert.deepEqual([...(await load(folder)).tensors.keys()], ['l.weight']);
  });

  const words = (name): Raw => [name, 'U32', [2, 1], Uint32Array.of(7, 9)];
  const nibbles: Raw = ['l.weight', 'BF16', [2, 1], Uint16Array.of(0x7fc1, 0x1234)];
  const PACKED = {
    MLX: [words('l.weight'), floats('l.scales', 2, 2), floats('l.biases', 2, 2), floats('l.bias', 2)],
    'a shard of MLX': [floats('l.biases', 2, 2)],
    GPTQ: [words('l.qweight'), words('l.qzeros'), floats('l.scales', 2, 2)],
    bitsandbytes: [
      nibbles,
      floats('l.weight.absmax', 2),
      floats('l.weight.quant_map', 16),
      floats('l.weight.nested_absmax', 1),
    ],
    'bitsandbytes int8': [bytes('l.weight', 'I8', [2, 1], [1, 2]), floats('l.SCB', 2)],
    NVFP4: [bytes('l.weight', 'U8', [2, 1], [1, 2]), fp8('l.weight_scale', 2, 1), floats('l.weight_scale_2', 1)],
    HQQ: [bytes('l.W_q', 'U8', [2, 1], [1, 2]), floats('l.scale', 2, 1), floats('l.zero', 2, 1)],
    'an unknown tool': [bytes('l.data', 'U8', [2, 1], [1, 2]), floats('l.group_scales', 2, 1), floats('l.extra', 2, 2)],
  };
  for (const [tool, layer] of Object.entries(PACKED)) {
    it(`are kept whole for ${tool}`, async () => {
      const folder = folderOf([
        ...layer,
        floats('norm.weight', 2),
        floats('logit_scale', 1),
        floats('m.layer_scale', 2),
      ]);
      await succeeds(folder, 'convert model.safetensors out --to f16');
      const { tensors, notes } = await load(join(folder, 'out'));
      assert.match(notes.join(), /not decoded/);
      for (const [name, , , data] of layer)
        assert.deepEqual(Buffer.from(tensors.get(name).toBytes()), Buffer.from(data.buffer));
      assert.deepEqual([...tensors.values()].filter(({ dtype }) => dtype === 'float16').length, 3);
    });
  }

  it('are not compared with weights, or searched, where they are not decoded', async () => {
    const folder = folderWith({ a: build([floats('l.weight', 2, 1)]), b: build(PACKED['bitsandbytes int8']) });
    await fails(folder, 'compare a b', /bitsandbytes layout, which is not decoded/, 2);
    await fails(folder, 'search b a', /bitsandbytes layout, which is not decoded/);
  });
});

it('ids past the room of metadata go into a tensor, and come back', async () => {
  const ids = Array.from({ length: 250_000 }, (_, at) => (at % 5 ? `é\n,"${String(at).padStart(45, '0')}` : at));
  const folder = folderWith();
  await save(join(folder, 'a.safetensors'), { x: zeros([ids.length, 1]) }, { ids });
  assert.deepEqual(takeApart(join(folder, 'a.safetensors')).metadata, {
    'demitensor.ids.v2': '{"name":"id","count":250000}',
  });
  await succeeds(folder, 'convert a.safetensors b.gguf --to f16');
  const back = await load(join(folder, 'b.gguf'));
  assert.deepEqual([[...back.tensors.keys()], back.ids], [['x'], ids]);
  await fails(folder, 'convert b.gguf c.npy', /npy has no room for ids.*--drop-ids/);
  await succeeds(folder, 'convert b.gguf c.npy --drop-ids');
});
