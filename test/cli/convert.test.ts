import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { parseTarget } from '../../src/cli/arguments.js';
import { tensor } from '../../src/index.js';
import { assertHolds, build, bytesOf, folderWith, shardedModel, takeApart, type Raw } from '../io/files.js';
import { seeded } from '../support/random.js';
import { assertClose, commandAfter, fails, reportOf, start, succeeds } from './command.js';

const floats = (name: string, ...values: number[]): Raw => [name, 'F32', [values.length], Float32Array.from(values)];
const input = (...raws: Raw[]) => folderWith({ in: build(raws, { format: 'pt' }) });

describe('convert', { concurrency: 2 }, () => {
  it('converts floating tensors, copies the rest, and reports the loss', async () => {
    const copied: Raw[] = [
      ['mask', 'BOOL', [3], Uint8Array.of(1, 0, 1)],
      ['ids', 'I64', [1], BigInt64Array.of(-5n)],
      ['z', 'C64', [1], Float32Array.of(1, 2)],
      ['half', 'F16', [1], Uint16Array.of(0x7d01)],
      floats('norm.weight', 1e9),
    ];
    const empty: Raw = ['none', 'F32', [2, 0], new Uint8Array(0)];
    const scalar: Raw = ['s', 'F64', [], Float64Array.of(1 + 2 ** -11 + 2 ** -40)];
    const folder = input(floats('w', 3, 2049, 2 ** -30, -Infinity), ...copied, empty, scalar);
    const { tensors, total } = await reportOf(folder, 'convert in out --to F16 --keep norm.*');
    assertHolds(join(folder, 'out'), [
      ['w', 'F16', [4], Uint16Array.of(0x4200, 0x6800, 0, 0xfc00)],
      ['s', 'F16', [], Uint16Array.of(0x3c01)],
      ['none', 'F16', [2, 0], new Uint8Array(0)],
      ...copied,
    ]);
    assert.deepEqual(takeApart(join(folder, 'out')).metadata, { format: 'pt' });
    assert.deepEqual(
      tensors.slice(1, 6).map(({ kept }) => kept),
      ['not-floating', 'not-floating', 'unknown-dtype', 'same-dtype', 'keep'],
    );
    assert.deepEqual(
      [tensors[0].largestError, tensors[0].becameZero, tensors[0].overflowed, total.converted],
      [1, 1, 0, 3],
    );
    assertClose(tensors[0].relativeError, 1 / Math.hypot(3, 2049));
  });

  it('gives across chunks what the whole would', async () => {
    const random = seeded(5);
    const words = new Uint32Array(4 * 2 ** 20 + 7).map(() => (random.uint32() & 0x83ffffff) | 0x3c000000);
    const cut = words.map((word) => word & 0xffff0000);
    const [values, truncated] = [words, cut].map(({ buffer }) => new Float32Array(buffer));
    const kept: Raw = ['ints', 'U32', [words.length], words];
    const folder = input(['w', 'F32', [words.length], words], kept);
    const { total } = await reportOf(folder, 'convert in out --to bf16 --rounding toward-zero');
    assertHolds(join(folder, 'out'), [
      ['w', 'BF16', [words.length], new Uint16Array(words.length).map((_, at) => words[at] >>> 16)],
      kept,
    ]);
    const squaredErrors = values.reduce((sum, value, at) => sum + (value - truncated[at]) ** 2, 0);
    assertClose(total.relativeError, Math.sqrt(squaredErrors / values.reduce((sum, value) => sum + value ** 2, 0)));
    assert.equal(
      total.largestError,
      values.reduce((most, value, at) => Math.max(most, Math.abs(value - truncated[at])), 0),
    );
  });

  it('draws stochastic noise as if all tensors were one, whichever are kept', async () => {
    const size = 2 ** 20 + 8;
    const values = new Float32Array(size).fill(1.25);
    const folder = input(...['a', 'b', 'c'].map((name): Raw => [name, 'F32', [size], values]));
    await succeeds(folder, 'convert in out --to f4 --rounding stochastic --seed 7 --keep b');
    const whole = tensor(new Float32Array(3 * size).fill(1.25)).to('float4_e2m1fn', {
      rounding: 'stochastic',
      seed: 7,
    });
    const [a, c] = [0, 2].map((at) => whole.slice(at * size, (at + 1) * size).toBytes());
    assertHolds(join(folder, 'out'), [
      ['a', 'F4', [size], a],
      ['c', 'F4', [size], c],
    ]);
    assert.ok(!bytesOf(a).equals(c));
  });

  it('fails where a finite value would not stay finite, and names it', async () => {
    const values = new Float32Array(3 * 2 ** 19);
    values.set([Infinity, 65536, 1e9], 2 ** 20 + 4);
    const folder = input(floats('fine', 1), ['w', 'F32', [3, 2 ** 19], values]);
    await fails(folder, 'convert in out --to f16', /in: tensor "w" has 65536 at \[2, 5\].*65504.*--overflow/);
    await fails(folder, 'convert in out --to e8m0 --overflow saturate', /"w" has 0 at \[0, 0\].*positive/);
    assert.deepEqual(readdirSync(folder), ['in']);
  });

  it('does with overflow what --overflow says', async () => {
    const folder = input(floats('w', 464, 465, -1000, 1));
    const { total } = await reportOf(folder, 'convert in clamped --to e4m3 --overflow saturate');
    assertHolds(join(folder, 'clamped'), [['w', 'F8_E4M3', [4], Uint8Array.of(0x7e, 0x7e, 0xfe, 0x38)]]);
    assert.deepEqual([total.overflowed, total.becameNonFinite], [2, 0]);
    assert.match(
      await succeeds(folder, 'convert in nan --to e4m3 --overflow nonfinite'),
      /2 finite values became Inf or NaN/,
    );
    assert.deepEqual(
      [...takeApart(join(folder, 'nan')).tensors.get('w')!.data].map((code) => code & 0x7f),
      [0x7e, 0x7f, 0x7f, 0x38],
    );
    assert.match(await succeeds(folder, 'convert in f4 --to f4'), /3 values overflowed/);
    await fails(folder, 'convert in thrown --to f4 --overflow throw', /has 464 at \[0\]/);
  });

  it('keeps a tensor whose rows would end inside a byte', async () => {
    const odd: Raw = ['odd', 'F32', [2, 3], new Float32Array(6)];
    const folder = input(odd, floats('even', 0.5, -6));
    assert.match(await succeeds(folder, 'convert in out --to fp4'), /odd .*kept: rows end inside a byte/);
    assertHolds(join(folder, 'out'), [odd, ['even', 'F4', [2], Uint8Array.of(0xf1)]]);
  });

  it('shows progress on a terminal, and clears it', async () => {
    const onTerminal = commandAfter('process.stderr.isTTY = true; process.env.TERM = "xterm"');
    const { status, stderr } = await start(input(floats('w', 1, 2)), 'convert in out --to f16', onTerminal).ended;
    assert.equal(status, 0);
    assert.match(stderr, /Converting .* 100% +8 B of 8 B/);
    assert.ok(stderr.endsWith('\x1b[2K'));
  });

  it('merges shards', async () => {
    const folder = shardedModel();
    await succeeds(folder, 'convert . out');
    assertHolds(join(folder, 'out'), [floats('c', 1, 2), ['b', 'I8', [1], Int8Array.of(3)], floats('a', 4)]);
    assert.deepEqual(takeApart(join(folder, 'out')).metadata, { format: 'pt', note: 'second' });
  });

  it('refuses flags that would do nothing', async () => {
    const folder = input(floats('w', 1));
    await fails(folder, 'convert in out --to f16 --keep x*', /--keep "x\*" matches no tensor/);
    await fails(folder, 'convert in out --keep w', /--keep does nothing without --to/, 2);
    await fails(folder, 'convert in out --to f16 --seed 1', /--seed does nothing/, 2);
    await fails(folder, 'convert in out --to f16 --rounding stochastic', /needs a seed, such as --seed 1/, 2);
    await fails(folder, 'convert in - --to f16', /needs an --out-format/, 2);
    assert.deepEqual(readdirSync(folder), ['in']);
  });
});

it('knows dtypes by their usual spellings, and asks where one is ambiguous', () => {
  const spellings = {
    bfloat16: 'bf16 BF16 bfloat16 torch.bfloat16',
    float16: 'fp16 F16 half Float16',
    float32: 'f32 FP32 float',
    float8_e4m3fn: 'F8_E4M3 e4m3 fp8_e4m3fn fp8-e4m3',
    float8_e5m2: 'F8_E5M2 e5m2',
    float8_e4m3fnuz: 'F8_E4M3FNUZ e4m3fnuz',
    float8_e8m0fnu: 'F8_E8M0',
    float6_e3m2fn: 'F6_E3M2',
    float4_e2m1fn: 'F4 fp4 e2m1',
    q4_k: 'Q4_K q4-k',
    int8: 'int8 torch.int8 I8',
    uint4: 'u4',
  };
  for (const [name, list] of Object.entries(spellings)) {
    for (const spelling of list.split(' ')) assert.equal(parseTarget(spelling), name);
  }
  assert.throws(() => parseTarget('fp8'), /any of float8_e4m3fn, float8_e5m2/);
  assert.throws(() => parseTarget('Q4_K_M'), /mixtures.*q4_k/);
  assert.throws(() => parseTarget('mxfp4_ggml'), /only be read/);
  assert.throws(() => parseTarget('constructor'), /Use one of float64/);
});
