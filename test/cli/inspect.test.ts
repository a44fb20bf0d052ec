import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { build, folderWith, shardedModel, type Raw } from '../io/files.js';
import { assertClose, fails, reportOf, start, succeeds } from './command.js';

const MODEL: Raw[] = [
  ['enc/0.w', 'F32', [4, 2], Float32Array.of(1, 3, 0, -4, NaN, Infinity, 5, 1)],
  ['ids[0]', 'I64', [2], BigInt64Array.of(-1n, 2n ** 62n + 1n)],
  ['step', 'BF16', [], Uint16Array.of(0x3fc0)],
  ['none', 'F16', [2, 0], new Uint8Array(0)],
  ['z', 'C64', [1], new Uint8Array(8)],
];
const folder = folderWith({ m: build(MODEL, { format: 'pt' }), cut: build(MODEL).subarray(0, -9) });

describe('inspect', { concurrency: 2 }, () => {
  it('lists tensors and metadata', async () => {
    assert.deepEqual((await succeeds(folder, 'inspect m')).split('\n'), [
      'm: safetensors, 5 tensors, 12 values, 58 B',
      '  format: pt',
      '',
      'tensor   dtype     shape   size',
      'enc/0.w  float32   [4, 2]  32 B',
      'ids[0]   int64     [2]     16 B',
      'step     bfloat16  []       2 B',
      'none     float16   [2, 0]   0 B',
      'z        C64       [1]      8 B',
      '',
    ]);
    assert.match(await succeeds(shardedModel(), 'inspect .'), /in 2 shards, 3 tensors/);
  });

  it('gives statistics of the finite values, and counts the others', async () => {
    const { tensors } = await reportOf(folder, 'inspect m --stats');
    const { std, ...exact } = tensors[0].stats;
    assert.deepEqual(exact, { min: -4, max: 5, mean: 1, zeros: 1, nans: 1, infinities: 1 });
    assertClose(std, Math.sqrt(46 / 6));
    assert.deepEqual([tensors[3].stats.mean, tensors[4].stats], [null, undefined]);
    assert.match(await succeeds(folder, 'inspect m --stats'), /32 B +-4 +5 +1 +2.769 +1 +1 +1\n/);
  });

  it('combines chunks without losing a small deviation to a large mean', async () => {
    const count = 2 ** 21 + 5;
    const ramp = new Float64Array(count).map((_, at) => 1e12 + at);
    const { tensors } = await reportOf(folderWith({ m: build([['x', 'F64', [count], ramp]]) }), 'inspect m --stats');
    assertClose(tensors[0].stats.mean, 1e12 + (count - 1) / 2);
    assertClose(tensors[0].stats.std, Math.sqrt((count ** 2 - 1) / 12));
  });

  it('shows rows as Python slices them', async () => {
    const { tensors } = await reportOf(folder, 'inspect m --rows -3:3');
    assert.deepEqual(
      tensors.map(({ rows, values }) => [rows, values]),
      [
        [
          [1, 3],
          [
            [0, -4],
            ['NaN', 'Infinity'],
          ],
        ],
        [
          [0, 2],
          [-1, '4611686018427387905'],
        ],
        [undefined, 1.5],
        [
          [0, 2],
          [[], []],
        ],
        [undefined, undefined],
      ],
    );
    assert.match(await succeeds(folder, 'inspect m --rows 3:'), /enc\/0.w, rows 3:4 of 4\n3: \[5, 1\]\n/);
  });

  it('selects by globs that cross slashes, or by a whole name', async () => {
    const { tensors } = await reportOf(folder, 'inspect m --tensor ids[0] --tensor *.w --tensor {z,st?p}');
    assert.deepEqual(
      tensors.map(({ name }) => name),
      ['enc/0.w', 'ids[0]', 'step', 'z'],
    );
    await fails(folder, 'inspect m --tensor z --tensor enc', /--tensor "enc" matches no tensor.*"enc\/0.w"/);
  });

  it('reads ranges and negated sets as a shell does', async () => {
    const names = ['l.0', 'l.1', 'l.5', 'l.11', 'l.12', 'l.05', 'l/5', '../l', 'l.{a..c}'];
    const here = folderWith({ m: build(names.map((name): Raw => [name, 'U8', [], Uint8Array.of(0)])) });
    for (const [glob, expected] of Object.entries({
      'l.{1..11}': ['l.1', 'l.5', 'l.11'],
      'l.{04..11}': ['l.11', 'l.05'],
      '*{a..c}': ['l.{a..c}'],
      'l.[!0-1]': ['l.5'],
      'l?5': ['l.5', 'l/5'],
      '*l': ['../l'],
    })) {
      const { tensors } = await reportOf(here, `inspect m --tensor ${glob}`);
      assert.deepEqual(
        tensors.map(({ name }) => name),
        expected,
        glob,
      );
    }
  });

  it('refuses a damaged file, bad rows, and too many', async () => {
    await fails(folder, 'inspect cut', /cut: tensor "step".*truncated/);
    await fails(folder, 'inspect m --rows 3', /A:B/, 2);
    await fails(folder, 'inspect m --rows 3:1', /past/, 2);
    await fails(
      folderWith({ m: build([['x', 'U8', [2 ** 40, 0], new Uint8Array(0)]]) }),
      'inspect m --rows :',
      /at most/,
    );
  });

  it('lets no text of a file control the terminal', async () => {
    const hostile = 'a\x1b]0;x\x07\n\r\x9b2J\x7f\u202e\u2028';
    const raws: Raw[] = [
      [hostile, 'F32', [1], Float32Array.of(1e9)],
      ['b', hostile, [1], Uint8Array.of(0)],
    ];
    const here = folderWith({ m: build(raws, { [hostile]: hostile }) });
    for (const line of ['inspect m --stats --rows :', 'inspect m --json', 'convert m out --to bf16']) {
      const stdout = await succeeds(here, line);
      assert.match(stdout, /^[ -~\n]*$/);
      assert.match(stdout, /a\\u001b\]0;x/);
    }
    await fails(here, 'convert m other --to f16', /^[ -~]*\n$/);
    assert.deepEqual((await reportOf(here, 'inspect m')).metadata, { [hostile]: hostile });
  });

  it('ends quietly when its reader has gone', async () => {
    const { child, ended } = start(folder, 'inspect m');
    child.stdout.destroy();
    const { status, stderr } = await ended;
    assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  });

  it('has help, and suggests what was meant', async () => {
    assert.match(await succeeds(folder, 'inspect --help'), /--rows <A:B>[^]*Examples:/);
    await fails(folder, 'inspect m --stat', /Did you mean --stats/, 2);
  });
});
