/** What holds of any language model. peers/models.test.ts holds its values to transformers and llama.cpp. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { loadLanguageModel } from '../../src/models/index.js';
import { samplerOf } from '../../src/models/sampling.js';
import { TextStream } from '../../src/models/text/text-stream.js';
import { Tokenizer } from '../../src/models/text/tokenizer.js';
import { onGpu } from '../gpu/support.js';
import { assertClose } from '../graph/support.js';
import { temporaryFolder } from '../package/support.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, SEED } from '../support/random.js';
import { BYTE_TOKENIZER, writeLlama } from './tiny.js';

const root = temporaryFolder();
const folder = await writeLlama(join(root, 'usual'));
const bytesOf = (text: string) => [...Buffer.from(text)];
const promptOf = (length: number) => Array.from({ length }, (_, at) => (at * 37 + length) % 256);

async function all(tokens: AsyncIterable<{ id: number; text: string }>) {
  const [ids, texts] = [[] as number[], [] as string[]];
  for await (const { id, text } of tokens) [ids[ids.length], texts[texts.length]] = [id, text];
  return { ids, text: texts.join('') };
}

/** Each id must be the likeliest, within rounding, by a pass over the whole sequence with no cache to grow. */
async function assertGreedy(model, prompt: number[], ids: number[]) {
  const logits = (await model.logits([...prompt, ...ids.slice(0, -1)])).slice(prompt.length - 1).toArray();
  ids.forEach((id, at) =>
    assert.ok(logits[at][id] > Math.max(...logits[at]) - 1e-3, `token ${at} after ${prompt.length}`),
  );
}

onEachBackend('a language model', () => {
  it('generates its likeliest tokens, across chunks, as its cache grows, to the end of its context, and in calls that overlap', async () => {
    const model = await loadLanguageModel(folder);
    const check = async ([length, maxTokens, count]: number[]) => {
      const { ids } = await all(model.generate(promptOf(length), { maxTokens }));
      assert.equal(ids.length, count);
      await assertGreedy(model, promptOf(length), ids);
    };
    await Promise.all(
      [
        [1, 400, 400],
        [193, 9, 9],
        [590, 50, 11],
      ].map(check),
    );
    // These take over a cache that another has filled.
    await check([5, 20, 20]);
    await check([600, 5, 1]);
  });
});

onGpu('a language model', (gpu) => {
  it("gives the CPU's logits and tokens, and frees its cache", async () => {
    const [model, onCpu] = [await loadLanguageModel(folder, { gpu }), await loadLanguageModel(folder)];
    const { usedBytes } = gpu.info();
    assertClose(await model.logits(promptOf(7)), await onCpu.logits(promptOf(7)), 1e-4);
    await assertGreedy(onCpu, promptOf(7), (await all(model.generate(promptOf(7), { maxTokens: 4 }))).ids);
    assert.ok(gpu.info().usedBytes <= usedBytes);
  });
});

const model = await loadLanguageModel(folder);

it('streams the text of its ids, and ends at a stop string or its own end', async () => {
  const options = { maxTokens: 80, temperature: 1, seed: 1 };
  const { ids, text } = await all(model.generate('a', options));
  assert.equal(text, model.decode(ids));
  assert.deepEqual((await all(model.generate('a', options))).ids, ids);
  assert.notDeepEqual((await all(model.generate('a', { ...options, seed: 2 }))).ids, ids);
  const stop = /[ -~]{2}/.exec(text.slice(5))![0];
  assert.equal((await all(model.generate('a', { ...options, stop }))).text, text.slice(0, text.indexOf(stop)));
  const ending = await loadLanguageModel(
    await writeLlama(join(root, 'ends'), (config) => (config.eos_token_id = [999, ids[30]])),
  );
  const ended = ids.slice(0, ids.indexOf(ids[30]));
  assert.deepEqual(await all(ending.generate('a', options)), { ids: ended, text: model.decode(ended) });
});

it('never splits a character, nor gives any of a stop string', () => {
  const [random, tokenizer] = [seeded(SEED), new Tokenizer('test', BYTE_TOKENIZER)];
  const draw = (length: number) => Array.from({ length }, () => random.pick(['a', 'b', 'é', '東', '😀', ' '])).join('');
  for (let trial = 0; trial < 300; trial++) {
    const [text, stop] = [draw(12), draw(random.integer(1, 3))];
    const stream = new TextStream(tokenizer, bytesOf(draw(2)), [stop]);
    const pieces = bytesOf(text).map((id) => (stream.isStopped ? '' : stream.add(id)));
    assert.ok(pieces.every((piece) => piece.isWellFormed()));
    assert.equal(pieces.join('') + stream.end(), text.split(stop)[0]);
  }
});

it('draws tokens as often as the temperature, top-k and top-p say', () => {
  const logits = Float32Array.from([0.1, 0.4, 0, 0.2, 0.3], Math.log);
  for (const [options, weights] of [
    [{ temperature: 1 }, [1, 4, 0, 2, 3]],
    [{ temperature: 0.5 }, [1, 16, 0, 4, 9]],
    [{ temperature: 1, topK: 2 }, [0, 4, 0, 0, 3]],
    [{ temperature: 1, topP: 0.75 }, [0, 4, 0, 2, 3]],
    [{ temperature: 1, topK: 3, topP: 0.75 }, [0, 4, 0, 0, 3]],
    [{ temperature: 1, topP: 0 }, [0, 1, 0, 0, 0]],
  ] as const) {
    const [sample, counts, draws] = [samplerOf('test', { ...options, seed: 1 }), [0, 0, 0, 0, 0], 1000];
    for (let step = 0; step < draws; step++) counts[sample(logits, step)]++;
    const total = weights.reduce((sum: number, weight) => sum + weight, 0);
    weights.forEach((weight, id) =>
      assert.ok(
        Math.abs(counts[id] - (draws * weight) / total) <= 4 * Math.sqrt((draws * weight) / total),
        `${JSON.stringify(options)}: ${counts}`,
      ),
    );
  }
  assert.throws(() => samplerOf('test', {})(Float32Array.of(1, NaN), 0), { code: 'DIVERGED' });
});

it('puts messages through the chat template', async () => {
  const first = async (prompt, options = {}) => (await all(model.generate(prompt, { maxTokens: 12, ...options }))).ids;
  const messages = [{ role: 'user', content: '{{ 1 + 1 }}' }];
  assert.deepEqual(
    await first(messages),
    await first([...bytesOf('user: {{ 1 + 1 }}'), 256, ...bytesOf('assistant:')]),
  );
  assert.deepEqual(
    await first(messages, { templateVariables: { who: 'cat' } }),
    await first('user: {{ 1 + 1 }}<end>cat:'),
  );
});

it('stops at a signal', async () => {
  const controller = new AbortController();
  const tokens = model.generate('abc', { signal: controller.signal });
  await tokens.next();
  controller.abort(new Error('enough'));
  await assert.rejects(all(tokens), /enough/);
});

for (const [prompt, options, message] of [
  ['a '.repeat(1e7), {}, /more tokens than the model's context of 600/],
  [promptOf(601), {}, /context of 600/],
  ['', {}, /at least one token/],
  [[257], {}, /each id must be an integer from 0 to 256/],
  [[{ role: 'user' }], {}, /role and content/],
  ['a', { temperature: 1 }, /seed/],
  ['a', { topK: 5 }, /without the option temperature/],
  ['a', { stop: [''] }, /not empty/],
  ['a', { max_tokens: 5 }, /unknown option "max_tokens"/],
] as const) {
  it(`refuses with ${message}`, () =>
    assert.rejects(all(model.generate(prompt as never, options as never)), { message }));
}

for (const [key, value] of Object.entries({
  rope_scaling: { rope_type: 'yarn', factor: 4 },
  partial_rotary_factor: 0.5,
  use_sliding_window: true,
  layer_types: ['sliding_attention'],
})) {
  it(`refuses a model with ${key}`, async () =>
    assert.rejects(loadLanguageModel(await writeLlama(join(root, key), (config) => (config[key] = value))), {
      code: 'UNSUPPORTED_MODEL',
      message: key === 'rope_scaling' ? /"rope_type" is "yarn"/ : new RegExp(key),
    }));
}
