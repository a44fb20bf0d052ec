/** Holds `compare` with a text to `llama-perplexity`, and has that judge what calibration gains on a real model. */
import assert from 'node:assert/strict';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { nouns } from '../examples/support/wordnet.js';
import { llamaSource } from '../scripts/setup.js';
import { compare, convert, type PredictionQuality } from '../src/convert/index.js';
import { temporaryFolder } from '../test/package/support.js';
import { llamaPrints, llamaTool } from './support/llama.js';

const root = temporaryFolder();
const at = (name: string) => join(root, name);
const CONTEXT = 256;
const TEXT = readFileSync(join(llamaSource(), 'CONTRIBUTING.md'), 'utf8');
const CHUNK = ['-c', `${CONTEXT}`, '-b', `${CONTEXT}`, '--chunks', '1', '--kl-divergence-base', 'base'];

function judged(model: string, folder = root, ...flags: string[]) {
  const printed = llamaPrints(/(Mean PPL\(Q\)[^]*Same top p:.*%)/, folder, 'perplexity', [
    '-m',
    model,
    ...flags,
    ...CHUNK,
    '--kl-divergence',
  ]);
  const [kl, perplexity, referencePerplexity, percent] = [
    /Mean +KLD/,
    /Mean PPL\(Q\)/,
    /Mean PPL\(base\)/,
    /Same top p/,
  ].map(({ source }) => Number(new RegExp(`${source} *: +([\\d.]+)`).exec(printed)![1]));
  return { kl, perplexity, referencePerplexity, sameTop: percent / 100 };
}

before(async () => {
  writeFileSync(at('text'), TEXT);
  await convert('HuggingFaceTB/SmolLM2-135M-Instruct', at('f16.gguf'), { to: 'f16' });
  llamaTool(root, 'perplexity', ['-m', 'f16.gguf', '-f', 'text', ...CHUNK, '--threads', '1', '--no-warmup']);
});

it("gives llama-perplexity's figures", async () => {
  await convert(at('f16.gguf'), at('packed.gguf'), { to: 'q4_0' });
  await convert(at('packed.gguf'), at('widened.gguf'), { to: 'f16' });
  const theirs = judged('widened.gguf');
  const TOLERANCES = { referencePerplexity: 0.003, perplexity: 0.003, kl: 0.01, sameTop: 0.02 };
  // The inputs of a quantised matrix are also rounded, to 8 bits.
  for (const [file, slack] of [
    ['widened.gguf', 1],
    ['packed.gguf', 5],
  ] as const) {
    const options = { text: TEXT, context: CONTEXT, chunks: 1 };
    const ours = (await compare(at('f16.gguf'), at(file), options)) as PredictionQuality;
    assert.equal(ours.tokens, CONTEXT / 2 - 1);
    for (const [name, tolerance] of Object.entries(TOLERANCES))
      assert.ok(
        Math.abs(ours[name] / theirs[name] - 1) < slack * tolerance,
        `${name} of ${file}: ${ours[name]} and ${theirs[name]}`,
      );
  }
});

it('counts what llama.cpp loses on GPT-2 by rounding the inputs of K types', async () => {
  const [folder, options] = [temporaryFolder(), { text: TEXT, context: CONTEXT, chunks: 1 }];
  const [whole, mixed] = ['f16.gguf', 'mixed.gguf'].map((name) => join(folder, name));
  await convert('openai-community/gpt2', whole, { to: 'f16' });
  await convert(whole, mixed, { to: 'q4_k_m' });
  llamaTool(folder, 'perplexity', ['-m', whole, '-f', at('text'), ...CHUNK, '--threads', '1', '--no-warmup']);
  const ours = (await compare(whole, mixed, options)) as PredictionQuality;
  // This build hands batches of 32 and more to BLAS, which rounds no input.
  const theirs = judged(mixed, folder, '-ub', '16');
  // Outliers set the steps of the others, so the least change upstream moves many roundings.
  assert.ok(Math.abs(ours.kl / theirs.kl - 1) < 0.15, `${ours.kl} and ${theirs.kl}`);
});

it('calibrates a file that loses less in llama.cpp, on another kind of text, than its own does with the importance matrix', async (t) => {
  const text = nouns(100)
    .map(({ text }) => text)
    .join('\n');
  await convert(at('f16.gguf'), at('ours.gguf'), {
    size: '91.5M',
    calibrate: { text, tokens: 1024 },
    saveImatrix: at('imatrix.gguf'),
  });
  llamaTool(root, 'quantize', ['--imatrix', 'imatrix.gguf', 'f16.gguf', 'theirs.gguf', 'iq4_nl', '1']);
  assert.ok(statSync(at('ours.gguf')).size <= statSync(at('theirs.gguf')).size);
  const [ours, theirs] = ['ours.gguf', 'theirs.gguf'].map((name) => judged(name).kl);
  t.diagnostic(`KL ${ours} against ${theirs}`);
  assert.ok(ours < 0.7 * theirs, `${ours} against ${theirs}`);
});
