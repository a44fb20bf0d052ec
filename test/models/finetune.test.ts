import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { gzipSync } from 'node:zlib';
import { finetune, loadEmbedder, loadLanguageModel } from 'demitensor/models';
import { fails, reportOf, start } from '../cli/command.js';
import { temporaryFolder } from '../package/support.js';
import { writeBert, writeJson, writeLlama } from './tiny.js';

const root = temporaryFolder();
const [llama, bert] = [await writeLlama(join(root, 'llama')), await writeBert(join(root, 'bert'))];
let count = 0;
const fresh = () => join(root, `out${count++}`);
const textOf = (records: unknown[]) => records.map((each) => JSON.stringify(each)).join('\n');
const linesOf = (...records: unknown[]) => new Blob([textOf(records)]);
const bytesIn = (folder: string) => readFileSync(join(folder, 'adapter_model.safetensors'));
const near = (actual: number, expected: number, most = 1e-4) =>
  assert.ok(Math.abs(actual / expected - 1) < most, `${actual}, not ${expected}`);
const chat = (...turns: string[]) => ({
  messages: turns.map((content, at) => ({ role: at % 2 ? 'assistant' : 'user', content })),
});
const TEXTS = ['a cat', 'two dogs ran', 'x'.repeat(13), 'hello there', 'ab'].map((text) => ({ text }));

/** The mean loss of the tokens in brackets, by the model as it is run. `$` is the end token, and any other is its byte. */
async function lossOf(texts: string[], options = {}, source = llama) {
  const [model, terms] = [await loadLanguageModel(source, options), [] as number[]];
  for (const text of texts) {
    const tokens = text
      .split(/[[\]]/)
      .flatMap((part, at) => [...part].map((own) => ({ id: own === '$' ? 256 : own.charCodeAt(0), counts: at % 2 })));
    const logs = (await model.logits(tokens.map(({ id }) => id))).logSoftmax().toArray();
    tokens.forEach(({ id, counts }, at) => counts && terms.push(-logs[at - 1][id]));
  }
  return terms.reduce((sum, term) => sum + term) / terms.length;
}

async function firstLoss(data: Blob, options = {}, source = llama) {
  return (await finetune(source, data, fresh(), { steps: 1, ...options })).curve[0].loss;
}

it("the loss is the mean over a batch's tokens: all of a text with its end, and only the replies of a conversation", async () => {
  const data = linesOf({ text: 'a cat' }, chat('hi', 'yo', 'and', 'so on', 'left over'), { text: 'y'.repeat(40) });
  near(
    await firstLoss(data),
    await lossOf(['a[ cat$]', 'user: hi$assistant:[ yo$]user: and$assistant:[ so on$]', `y[${'y'.repeat(39)}$]`]),
  );
});

it('a long text is learnt whole, in windows, and a long conversation is cut only if that is asked for', async () => {
  near(await firstLoss(linesOf({ text: 'abcdefghi' }), { maxTokens: 4 }), await lossOf(['a[bcd]', 'd[efg]', 'g[hi$]']));
  const long = linesOf({ text: 'ok' }, chat('hi', 'a long reply'));
  await assert.rejects(firstLoss(long, { maxTokens: 22 }), {
    code: 'TOO_LARGE',
    message: /line 2: has more than 22 tokens/,
  });
  const { curve, truncated } = await finetune(llama, long, fresh(), { steps: 1, maxTokens: 22, truncate: true });
  near(curve[0].loss, await lossOf(['o[k$]', 'user: hi$assistant:[ a l]']));
  assert.equal(truncated, 1);
});

it('a reply that the template writes otherwise once more follows it is learnt as it was first written', async () => {
  const thinking = await writeLlama(join(root, 'thinking'));
  const chat_template =
    '{% for m in messages %}{{ m.role[0] }}{{ "!" if loop.last and m.role == "assistant" else "" }}{{ m.content }}{% endfor %}{{ "a" if add_generation_prompt else "" }}';
  writeJson(join(thinking, 'tokenizer_config.json'), { chat_template });
  near(await firstLoss(linesOf(chat('1', '2', '3', '4')), {}, thinking), await lossOf(['u1a[!2]', 'u1a2u3a[!4]']));
});

it('learns over packed weights, and both files of the adapter give the held-out loss', async () => {
  for (const dtype of ['q4_0', 'iq4_nl', 'int8', 'bfloat16'] as const) {
    const [out, data] = [fresh(), linesOf({ text: 'the tide' })];
    const { tests } = await finetune(llama, data, out, { dtype, steps: 12, rate: 0.005, rank: 4, test: data });
    assert.ok(tests[1].loss < tests[0].loss / 2, `${dtype}: ${JSON.stringify(tests)}`);
    for (const adapter of [out, join(out, 'adapter.gguf')])
      assert.ok(Math.abs((await lossOf(['t[he tide$]'], { dtype, adapter })) - tests[1].loss) < 0.03, dtype);
  }
});

it('recomputing changes no bit, and nor does stopping and resuming', async () => {
  const [data, options] = [linesOf(...TEXTS), { dtype: 'q4_0', steps: 6, batchSize: 2, rate: 0.01, rank: 4 } as const];
  const [whole, recomputed, resumed] = [fresh(), fresh(), fresh()];
  await finetune(llama, data, whole, options);
  await finetune(llama, data, recomputed, { ...options, recompute: true });
  const controller = new AbortController();
  const stopping = {
    ...options,
    signal: controller.signal,
    onStep: ({ step }) => step === 4 && controller.abort('enough'),
  };
  await assert.rejects(finetune(llama, data, resumed, stopping), (reason) => reason === 'enough');
  assert.deepEqual(readdirSync(resumed), ['checkpoint.safetensors']);

  await assert.rejects(finetune(llama, data, resumed, options), { code: 'FILE_EXISTS', message: /resume goes on/ });
  const again = (changes = {}, own = data) => finetune(llama, own, resumed, { resume: true, ...changes });
  await assert.rejects(again({}, linesOf(...TEXTS.toReversed())), /other data/);
  for (const [key, value] of Object.entries({ dtype: 'q8_0', batchSize: 3, alpha: 1 }))
    await assert.rejects(again({ [key]: value }), new RegExp(`another .*${key}`));
  const early = new AbortController();
  const restart = { ...options, force: true, signal: early.signal, onStep: () => early.abort('early') };
  await assert.rejects(finetune(llama, data, resumed, restart), (reason) => reason === 'early');
  assert.equal((await again()).resumedAt, 4);
  for (const other of [recomputed, resumed]) assert.deepEqual(bytesIn(other), bytesIn(whole));
});

it('resumes a checkpoint of version 1, once its schedule is given again', async () => {
  const [out, whole, options] = [fresh(), fresh(), { steps: 4, rank: 1, batchSize: 2, rate: 0.01 }];
  cpSync(new URL('fixtures/finetune-1.safetensors', import.meta.url), join(out, 'checkpoint.safetensors'));
  for (const [changes, message] of [
    [{ rate: undefined }, /give .*rate.? again/],
    [{ steps: undefined }, /give .*steps.? again/],
    [{ rate: undefined, steps: undefined }, /give .*rate.* and .*steps.? again/],
  ] as const)
    await assert.rejects(finetune(llama, linesOf(...TEXTS), out, { ...options, ...changes, resume: true }), {
      code: 'INVALID_ARGUMENT',
      message,
    });
  const resumed = await finetune(llama, linesOf(...TEXTS), out, { ...options, resume: true });
  assert.equal(resumed.resumedAt, 2);
  near(resumed.curve[1].loss, (await finetune(llama, linesOf(...TEXTS), whole, options)).curve[3].loss);
});

it('resumes a checkpoint of version 2, with its options', async () => {
  const [out, whole, options] = [fresh(), fresh(), { steps: 4, rank: 1, batchSize: 2, rate: 0.01 }];
  cpSync(new URL('fixtures/finetune-2.safetensors', import.meta.url), join(out, 'checkpoint.safetensors'));
  const resumed = await finetune(llama, linesOf(...TEXTS), out, { resume: true });
  assert.deepEqual([resumed.resumedAt, resumed.steps], [2, 4]);
  near(resumed.curve[1].loss, (await finetune(llama, linesOf(...TEXTS), whole, options)).curve[3].loss);
});

it("an embedder's loss is that of picking each positive, among those that are no answer to the same query", async () => {
  const pairs = [
    ['ab', 'cd e'],
    ['fgh', 'ij'],
    ['ab', 'klm'],
    ['no', 'ij'],
  ];
  const data = linesOf(...pairs.map(([query, positive]) => ({ query, positive })));
  const prefixes = { query: 'q: ', document: 'd: ' };
  async function expected(options = {}) {
    const embedder = await loadEmbedder(bert, { prefixes, normalize: true, ...options });
    const [queries, positives] = await Promise.all(
      ['query', 'document'].map((kind, side) =>
        embedder.embed(
          pairs.map((pair) => pair[side]),
          { kind },
        ),
      ),
    );
    const powers = queries.matmul(positives.transpose()).mul(20).exp().toArray();
    const rivals = [
      [0, 1, 3],
      [0, 1, 2],
      [1, 2, 3],
      [0, 2, 3],
    ];
    return (
      rivals.reduce(
        (sum, own, row) => sum + Math.log(own.reduce((all, at) => all + powers[row][at], 0) / powers[row][row]),
        0,
      ) / 4
    );
  }
  const adapter = fresh();
  const { tests } = await finetune(bert, data, adapter, { steps: 5, rate: 0.003, prefixes, test: data });
  near(tests[0].loss, await expected());
  near(tests[1].loss, await expected({ adapter }), 1e-3);
  assert.ok(tests[1].loss < 0.8 * tests[0].loss);
  await assert.rejects(finetune(bert, data, fresh(), { batchSize: 1 }), /two at least/);
});

it('holds out a twentieth, and reads a file however it was saved', async () => {
  const records = Array.from({ length: 45 }, (_, at) => (at % 2 ? { text: `n ${at}` } : chat('a', `${at % 7}`)));
  const clean = textOf(records);
  const untidy = `\ufeff\r\n${clean.replaceAll('\n', ' \r\n\r\n').replace(/"(text|messages|role|content|user|assistant)"/g, (word) => word.toUpperCase())}\r\n`;
  const outs = [fresh(), fresh(), fresh()];
  for (const [at, data] of [new Blob([clean]), new Blob([untidy]), gzipSync(clean)].entries()) {
    const { examples, heldOut } = await finetune(llama, data, outs[at], { steps: 1 });
    assert.deepEqual([examples, heldOut, bytesIn(outs[at])], [43, 2, bytesIn(outs[0])]);
  }
});

it('a malformed record names its line, before anything is written', async () => {
  const cases: [string, RegExp, string?][] = [
    ['{"text": "a"', /not a JSON object/],
    ['[{"text": "a"}]', /no list around them/],
    ['{"text": " "}', /"text" must be a text that is not blank/],
    ['{"text": 5}', /not 5/],
    ['{"prompt": "a"}', /needs "text" or "messages".*"prompt"/],
    ['{"messages": "a"}', /must be a list/],
    ['{"messages": [{"from": "human", "value": "a"}]}', /message 1 needs the strings/],
    ['{"messages": [{"role": "bot", "content": "a"}]}', /the role "bot"/],
    [JSON.stringify(chat('a')), /no reply to learn/],
    ['{"query": "a"}', /needs "query" and "positive"/, bert],
  ];
  for (const [line, message, model = llama] of cases) {
    const out = fresh();
    const data = new Blob([`{"text": "ok", "query": "a", "positive": "b"}\n\n${line}\n`]);
    await assert.rejects(
      finetune(model, data, out),
      (error: Error) => /line 3: /.test(error.message) && message.test(error.message),
    );
    assert.ok(!existsSync(out));
  }
  await assert.rejects(finetune(llama, new Blob(['\n']), fresh()), /has no records/);
});

it(
  'the command saves a checkpoint at Ctrl-C, and --resume goes on from it',
  { skip: process.platform === 'win32' && 'Windows has no signals' },
  async () => {
    writeFileSync(join(root, 'data.jsonl'), textOf(TEXTS));
    const line = 'finetune llama data.jsonl --out run --rank 2';
    const { child, ended } = start(root, `${line} --steps 4000 --checkpoint-every 4000 --test data.jsonl`);
    child.stderr.on('data', (text) => !child.killed && String(text).includes('of 4,000') && child.kill('SIGINT'));
    const { signal, stderr } = await ended;
    const done = Number(/Stopped after step ([\d,]+); --resume/.exec(stderr)![1].replace(',', ''));
    assert.equal(signal, 'SIGINT');
    await fails(root, line, /--resume goes on from it/);
    const { resumedAt, steps, files } = await reportOf(root, `${line} --resume --test data.jsonl --steps ${done + 2}`);
    assert.deepEqual([resumedAt, steps, files.length], [done, done + 2, 4]);
  },
);
