import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, it } from 'node:test';
import { llama } from '../scripts/setup.js';
import { quantize, randn, tensor } from '../src/index.js';
import { load, open, save } from '../src/io/index.js';
import { succeeds } from '../test/cli/command.js';
import { run, temporaryFolder } from '../test/package/support.js';
import { assertSameBits } from './support/compare.js';
import { openPeer } from './support/peer.js';

const peer = openPeer('with_gguf_files');
const root = temporaryFolder();
const newFolder = () => mkdtempSync(join(root, 'case-'));
const SCHEMES = ['q8_0', 'q6_k', 'q5_1', 'q5_0', 'q4_k', 'q4_1', 'q4_0'];

function assertSameFiles(folder: string, a: string, b: string) {
  assert.ok(readFileSync(join(folder, a)).equals(readFileSync(join(folder, b))), `${a} and ${b} differ`);
}

/** Each key's types and value for gguf-py, and its value for us. */
const KEYS = {
  text: [['STRING'], '\ufeffnaïve 😀', '\ufeffnaïve 😀'],
  count: [['UINT32'], 1, 1],
  below: [['INT32'], -1, -1],
  part: [['FLOAT32'], 0.5, 0.5],
  large: [['UINT64'], 2 ** 40, 2n ** 40n],
  flag: [['BOOL'], true, true],
  tokens: [
    ['ARRAY', 'STRING'],
    ['a', '', '▁b'],
    ['a', '', '▁b'],
  ],
  kinds: [['ARRAY', 'INT16'], [1, -2], Int16Array.of(1, -2)],
  scores: [['ARRAY', 'FLOAT64'], [0.1, 2], Float64Array.of(0.1, 2)],
};
const theirKeys = {
  ...Object.fromEntries(Object.entries(KEYS).map(([key, each]) => [key, each.slice(0, 2)])),
  whole: [['FLOAT32'], 1],
};
const ourKeys = Object.fromEntries(Object.entries(KEYS).map(([key, each]) => [key, each[2]]));

describe('gguf-py', () => {
  for (const alignment of [16, 32, 128]) {
    it(`writes every type at alignment ${alignment}, whole and split; we read it, and rewrite its bytes`, async () => {
      const [folder, split] = [newFolder(), newFolder()];
      const values = await peer('write', join(folder, 'm.gguf'), theirKeys, alignment, 0);
      await peer('write', join(split, 'm.gguf'), theirKeys, alignment, 5);
      assert.equal(readdirSync(split).length, 7);
      for (const source of [join(folder, 'm.gguf'), split]) {
        const file = await open(source);
        const expected = { 'general.architecture': 'test', 'general.alignment': alignment, ...ourKeys, whole: 1 };
        assert.deepEqual(Object.entries(file.metadata), Object.entries(expected));
        const readable = file.entries.filter(({ name }) => name in values);
        assert.equal(readable.length, 31);
        for (const { name } of readable) assertSameBits((await file.read(name)).to('float32'), values[name], name);
        await save(join(folder, 'copy.gguf'), file.entries, { metadata: file.metadata });
        await file.close();
        assertSameFiles(folder, 'copy.gguf', 'm.gguf');
      }
    });
  }

  for (const [format, version] of [
    ['gguf', 3],
    ['gguf-v2', 2],
  ] as const) {
    it(`reads our version ${version}`, async () => {
      const path = join(newFolder(), 'm.gguf');
      const x = randn([2, 3, 256], { seed: 1 });
      const tensors = {
        F32: x.transpose(),
        F16: x.to('float16'),
        BF16: x.to('bfloat16'),
        ...Object.fromEntries(SCHEMES.map((name) => [name.toUpperCase(), quantize(x, name)])),
      };
      await save(path, tensors, { format, metadata: { ...ourKeys, whole: tensor(1), 'general.alignment': 64 } });
      assert.deepEqual(await peer('read', path), {
        version,
        keys: { ...theirKeys, 'general.alignment': [['UINT32'], 64] },
        types: Object.fromEntries(Object.keys(tensors).map((name) => [name, name])),
      });
      const theirs = await peer('widen', path);
      for (const [name, ours] of Object.entries(tensors)) assertSameBits(ours.to('float32'), theirs[name], name);
    });
  }
});

describe('llama.cpp', () => {
  const folder = newFolder();
  const CONTEXT = 256;
  // With few, the luck of single rows would decide the perplexity.
  const LETTERS = Array.from({ length: 500 }, (_, at) => String.fromCodePoint(0x4e00 + at));
  const LETTER = `[${LETTERS[0]}-${LETTERS.at(-1)}]`;
  const pathOf = (name: string) => join(llama(), 'bin', `llama-${name}`);
  const tool = (name: string, ...args: string[]) => run(folder, [pathOf(name), ...args]);
  const convert = (...args: string[]) => succeeds(folder, ['convert', ...args]);

  /** The tools may exit before their logging thread has printed the last lines. They give the same each time. */
  function printed(expected: RegExp, name: string, ...args: string[]) {
    for (let attempt = 1; ; attempt++) {
      const options = { cwd: folder, encoding: 'utf8' } as const;
      const { status, stdout, stderr } = spawnSync(pathOf(name), [...args, '--threads', '1', '--no-warmup'], options);
      const match = expected.exec(stdout + stderr);
      assert.ok(status === 0 && (match || attempt < 50), stderr);
      if (match) return match[1];
    }
  }

  let original: number;
  const perplexityOf = (model: string) =>
    Number(printed(/Final estimate: PPL = ([\d.]+) /, 'perplexity', '-m', model, '-f', 'text', '-c', String(CONTEXT)));

  // The text is the model's own, so any other model is more surprised by it.
  before(async () => {
    await peer('write_llama', join(folder, 'f16.gguf'), LETTERS);
    const sampling = ['--temp', '1', '--samplers', 'temperature', '--grammar', `root ::= ${LETTER}+`, '--ignore-eos'];
    const passages = [1, 2, 3, 4, 5, 6].map((seed) => {
      const args = ['-m', 'f16.gguf', '-p', LETTERS[0], '-n', String(CONTEXT), '-s', String(seed), ...sampling];
      return printed(new RegExp(`^(${LETTER}{${CONTEXT}})`), 'completion', ...args);
    });
    writeFileSync(join(folder, 'text'), passages.join(''));
    original = perplexityOf('f16.gguf');
  });

  for (const scheme of SCHEMES) {
    it(`runs our ${scheme} with the perplexity of its own`, async (test) => {
      const [ours, theirs] = [`ours-${scheme}.gguf`, `theirs-${scheme}.gguf`];
      await convert('f16.gguf', ours, '--to', scheme, '--pure');
      tool('quantize', '--pure', 'f16.gguf', theirs, scheme, '1');
      const [ourFile, theirFile] = [await peer('read', join(folder, ours)), await peer('read', join(folder, theirs))];
      // llama.cpp labels it Q4_K_M, a mixture that it is not.
      if (scheme === 'q4_k') delete theirFile.keys['general.file_type'];
      assert.deepEqual(ourFile, theirFile);
      const { tensors, metadata } = await load(join(folder, theirs));
      await save(join(folder, 'copy.gguf'), tensors, { metadata });
      assertSameFiles(folder, 'copy.gguf', theirs);
      const [our, their] = [ours, theirs].map(perplexityOf);
      test.diagnostic(`${scheme}: ours ${our}, llama.cpp's ${their}`);
      assert.ok(Math.abs(our / their - 1) < 0.03, `${our} against ${their}`);
    });
  }

  it('leaves the matrices that we leave, of all that gguf-py has names for', async () => {
    const { tensors, metadata } = await load(join(folder, 'f16.gguf'));
    const matrix = randn([2, 32], { seed: 1 });
    for (const name of await peer('tensor_names')) if (!tensors.has(name)) tensors.set(name, matrix);
    await save(join(folder, 'all.gguf'), tensors, { metadata });
    await convert('all.gguf', 'our-all.gguf', '--to', 'q8_0', '--pure');
    tool('quantize', '--pure', 'all.gguf', 'their-all.gguf', 'q8_0', '1');
    const [ours, theirs] = [
      await peer('read', join(folder, 'our-all.gguf')),
      await peer('read', join(folder, 'their-all.gguf')),
    ];
    // The source of a later llama.cpp than this build leaves these too.
    const later = Object.keys(theirs.types).filter((name) => /conv_dw|^a\.conv1d\./.test(name));
    assert.deepEqual(ours.types, { ...theirs.types, ...Object.fromEntries(later.map((name) => [name, 'F32'])) });
  });

  it('would notice if one matrix had the halves of its blocks swapped', async (test) => {
    const { tensors, metadata } = await load(join(folder, 'f16.gguf'));
    const name = 'blk.1.ffn_down.weight';
    const weight = tensors.get(name)!.to('float16');
    tensors.set(name, weight.reshape([-1, 2, 16]).take([1, 0], { axis: 1 }).reshape(weight.shape));
    await save(join(folder, 'damaged.gguf'), tensors, { metadata });
    const damaged = perplexityOf('damaged.gguf');
    test.diagnostic(`float16: ${original}, damaged ${damaged}`);
    assert.ok(damaged > 1.5 * original);
  });

  it('runs the parts that we split, and we join the parts that it splits', async () => {
    await convert('f16.gguf', 'ours.gguf', '--split-size', '1.2M');
    assert.equal(perplexityOf('ours-00001-of-00003.gguf'), original);
    tool('gguf-split', '--split-max-tensors', '12', '--no-tensor-first-split', 'f16.gguf', 'theirs');
    await convert('theirs-00001-of-00003.gguf', 'joined.gguf');
    assertSameFiles(folder, 'joined.gguf', 'f16.gguf');
  });
});
