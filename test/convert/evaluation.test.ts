import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { it } from 'node:test';
import { compare, convert } from 'demitensor/convert';
import { loadEmbedder, loadLanguageModel } from 'demitensor/models';
import { fails, reportOf, succeeds } from '../cli/command.js';
import { writeLlama } from '../models/tiny.js';
import { at, bert, folder, llama, textOf } from './support.js';

const text = textOf(3, 160);
const close = (actual: number, expected: number) =>
  assert.ok(Math.abs(actual - expected) < 1e-4 * expected, `${actual} is not ${expected}`);
const mean = (values: number[]) => values.reduce((sum, value) => sum + value, 0) / values.length;
const dot = (a: number[], b: number[]) => a.reduce((sum, value, column) => sum + value * b[column], 0);
const small = await convert(llama, at('small.gguf'), { to: 'q4_0' });

it('scores the second half of each whole chunk', async () => {
  const models = await Promise.all([llama, at('small.gguf')].map((source) => loadLanguageModel(source)));
  const [ids, rows] = [models[0].tokenize(text), []];
  for (let first = 0; first + 200 < ids.length; first += 200) {
    const chunk = ids.slice(first, first + 200);
    const [a, b] = await Promise.all(models.map(async (model) => (await model.logits(chunk)).toArray() as number[][]));
    for (let place = 100; place < 199; place++) {
      const [p, q] = [a, b]
        .map((logits) => logits[place].map(Math.exp))
        .map((odds) => odds.map((each) => each / (257 * mean(odds))));
      const same = p.indexOf(Math.max(...p)) === q.indexOf(Math.max(...q));
      rows.push([
        dot(
          p,
          p.map((each, id) => Math.log(each / q[id])),
        ),
        Math.log(p[chunk[place + 1]]),
        Math.log(q[chunk[place + 1]]),
        Number(same),
      ]);
    }
  }
  const report = (await compare(llama, at('small.gguf'), { text, context: 200 })) as Record<string, number>;
  const [kl, expected, given, same] = [0, 1, 2, 3].map((column) => mean(rows.map((row) => row[column])));
  assert.equal(report.tokens, rows.length);
  close(report.kl, kl);
  close(report.referencePerplexity, Math.exp(-expected));
  close(report.perplexity, Math.exp(-given));
  close(report.sameTop, same);
});

it("gives an embedder's cosines and recall", async () => {
  await convert(bert, at('bert.gguf'), { to: 'q4_0', pure: true });
  const passages = textOf(4, 240).trim().split('\n');
  const [a, b] = await Promise.all(
    [bert, at('bert.gguf')].map(
      async (source) => (await (await loadEmbedder(source)).embed(passages)).normalize().toArray() as number[][],
    ),
  );
  const nearest = (all: number[][], query: number) =>
    [...all.keys()]
      .filter((row) => row !== query)
      .sort((x, y) => dot(all[y], all[query]) - dot(all[x], all[query]))
      .slice(0, 10);
  const recall = mean(
    a.map((_, query) => nearest(a, query).filter((row) => nearest(b, query).includes(row)).length / 10),
  );
  const report = (await compare(bert, at('bert.gguf'), { text: `\n${passages.join('\n\n')}` })) as Record<
    string,
    number
  >;
  assert.deepEqual([report.passages, report.k], [30, 10]);
  close(report.cosine, mean(a.map((row, place) => dot(row, b[place]))));
  assert.ok(Math.abs(report.recall - recall) < 0.005 && recall < 1, `${report.recall} against ${recall}`);
});

it('plots the loss of each format, as it would be converted or loaded', async () => {
  writeFileSync(at('text.txt'), text);
  writeFileSync(at('windows.txt'), `\ufeff${text.replaceAll('\n', '\r\n')}`);
  const pair = await reportOf(folder, 'compare llama small.gguf --text text.txt');
  const { formats } = await reportOf(folder, 'compare llama --text windows.txt --to q4_0,q8_0,nvfp4 --html loss.html');
  assert.deepEqual([formats[0].kl, formats[0].byteLength], [pair.kl, small.total.bytesAfter]);
  assert.ok(
    formats[1].best &&
      formats[1].kl < pair.kl / 50 &&
      formats[2].kl > formats[1].kl &&
      formats[2].byteLength < formats[1].byteLength,
  );
  assert.match(readFileSync(at('loss.html'), 'utf8'), /KL divergence<\/text>(.*<circle){3}/s);
  assert.match(
    await succeeds(folder, 'compare llama small.gguf --text text.txt'),
    /KL .* perplexity +same top token\n.*\d%\n\nOver 255 tokens/,
  );
});

it('refuses what cannot be compared', async () => {
  const wider = await writeLlama(at('wider'), (config, shapes) => {
    config.vocab_size = 260;
    shapes['model.embed_tokens.weight'] = shapes['lm_head.weight'] = [260, 64];
  });
  await assert.rejects(compare(llama, wider, { text }), /different vocabularies/);
  await assert.rejects(compare(llama, bert, { text }), /is an encoder/);
  await assert.rejects(compare(llama, llama, { text: 'other.txt' }), /has 9 tokens.*the text itself/);
  await assert.rejects(compare(llama, llama, { text, context: 601 }), /from 4 to 600/);
  await assert.rejects(compare(bert, bert, { text: 'one\ntwo\none' }), /at least 3 different passages/);
  await assert.rejects(compare(llama, { text, to: 'int4:32' }), /cannot be loaded as int4:32/);
  await fails(folder, 'compare llama llama --chunks 2', /--chunks does nothing without --text/, 2);
  await fails(folder, 'compare llama llama --text a --atol 1', /--atol does nothing with --text/, 2);
});
