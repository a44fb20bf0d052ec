import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { load } from '../../src/io/index.js';
import { assertHolds, build, folderWith, takeApart, type Raw } from '../io/files.js';
import { fails, succeeds } from './command.js';

/** Every code is 2. */
const codes = (name: string, ...shape: number[]): Raw => [
  name,
  'F8_E4M3',
  shape,
  new Uint8Array(shape.reduce((a, b) => a * b)).fill(0x40),
];
const floats = (name: string, shape: number[], values: number[]): Raw => [
  name,
  'F32',
  shape,
  Float32Array.from(values),
];

describe('an fp8 checkpoint', { concurrency: 2 }, () => {
  it('is widened with its scales: for the tensor, each row or each expert', async () => {
    const activations = floats('a.input_scale', [], [0.1]);
    const folder = folderWith({
      in: build([
        codes('a.weight', 1, 2),
        floats('a.weight_scale', [], [0.5]),
        activations,
        codes('b.weight', 2, 2),
        ['b.scale_weight', 'BF16', [2, 1], Uint16Array.of(0x3f80, 0x4040)],
        codes('c.up', 2, 2, 1),
        floats('c.up_scale', [2], [4, 5]),
      ]),
    });
    assert.match(await succeeds(folder, 'convert in out --to f32'), /3 scale tensors applied/);
    const widened = [
      floats('a.weight', [1, 2], [1, 1]),
      activations,
      floats('b.weight', [2, 2], [2, 2, 6, 6]),
      floats('c.up', [2, 2, 1], [8, 8, 10, 10]),
    ];
    assertHolds(join(folder, 'out'), widened);
    assert.equal(takeApart(join(folder, 'out')).tensors.size, widened.length);
    assert.match(await succeeds(folder, 'inspect in'), /a.weight +scaled float8_e4m3fn/);
  });

  it('keeps to its scales when --tensor names only the weights, whatever the other tensors are', async () => {
    const folder = folderWith({
      in: build([codes('a.weight', 1, 2), floats('a.weight_scale', [], [0.25]), codes('lost.weight', 1, 2)]),
    });
    await succeeds(folder, 'convert in out --to f32 --tensor a.weight');
    assertHolds(join(folder, 'out'), [floats('a.weight', [1, 2], [0.5, 0.5])]);
    assert.equal(takeApart(join(folder, 'out')).tensors.size, 1);
    assert.match(await succeeds(folder, 'compare in --to f16 --tensor a.weight'), /float16 +4 B/);
  });

  it('is widened by blocks of a stated size, and never of an inferred one', async () => {
    const [rows, columns, groups] = [1000, 1100, 9];
    const scales = Array.from({ length: 8 * groups }, (_, at) => at + 1);
    const file = build([codes('fc.weight', rows, columns), floats('fc.weight_scale_inv', [8, groups], scales)]);
    const expected = Array.from(
      { length: rows * columns },
      (_, at) => 2 * scales[(Math.floor(at / columns) >> 7) * groups + ((at % columns) >> 7)],
    );
    const bare = folderWith({ in: file });
    await fails(bare, 'convert in out --to f32', /"fc.weight".*block size is not stated.*--from-block/);
    assert.deepEqual(readdirSync(bare), ['in']);
    const configured = folderWith({
      in: file,
      'config.json': '{"quantization_config": {"weight_block_size": [128, 128]}}',
    });
    await Promise.all([
      succeeds(bare, 'convert in out --to f32 --from-block 128x128'),
      succeeds(configured, 'convert in out --to f32'),
    ]);
    for (const folder of [bare, configured])
      assertHolds(join(folder, 'out'), [floats('fc.weight', [rows, columns], expected)]);
  });

  it('keeps the scales of codes that are kept, and says when there are none', async () => {
    const kept = [codes('fc.weight', 1), floats('fc.weight_scale', [1], [0.1])];
    const folder = folderWith({ in: build([...kept, floats('fc.bias', [1], [1])]), bare: build([kept[0]]) });
    assert.match(await succeeds(folder, 'convert in out --to bf16 --keep fc.weight'), /scaled float8_e4m3fn +kept/);
    assertHolds(join(folder, 'out'), [...kept, ['fc.bias', 'BF16', [1], Uint16Array.of(0x3f80)]]);
    assert.match(await succeeds(folder, 'convert bare other --to bf16'), /no scale tensors were found/);
  });

  it('is refused where its scales are not understood', async () => {
    const one = (name: string) => floats(name, [], [1]);
    const cases: [Raw[], RegExp][] = [
      [[one('other.weight_scale')], /its own scale is not found/],
      [[one('fc.weight_scale'), one('fc.scale')], /beside "fc.scale"/],
      [[one('fc.weight_scale'), one('fc.weight_scale_2')], /beside "fc.weight_scale_2"/],
      [[one('fc.weight_scale'), one('fc.weight_scale_inv')], /beside "fc.weight_scale_inv"/],
      [[one('fc.weight_scale'), one('fc.weight_zero_point')], /beside "fc.weight_zero_point"/],
      [[['fc.weight_scale', 'I8', [], Uint8Array.of(127)]], /beside "fc.weight_scale"/],
      [[floats('fc.weight_scale', [1, 3], [1, 2, 3])], /do not fit blocks of 2x2/],
    ];
    for (const [others, message] of cases) {
      const file = build([codes('fc.weight', 2, 3), ...others]);
      await assert.rejects(load(file, { fromBlock: [2, 2] }), { code: 'UNSUPPORTED_DTYPE', message });
    }
  });
});
