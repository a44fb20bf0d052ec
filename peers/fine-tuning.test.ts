/** Holds `finetune` and adapters to PEFT and llama.cpp. */
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { nouns } from '../examples/support/wordnet.js';
import { convert } from '../src/convert/index.js';
import { search } from '../src/index.js';
import { downloadModel, finetune, loadEmbedder, loadLanguageModel } from '../src/models/index.js';
import { temporaryFolder } from '../test/package/support.js';
import { llamaPrints } from './support/llama.js';
import { openPeer } from './support/peer.js';

process.env.DEMITENSOR_THREADS = '1';
process.env.HF_HUB_DISABLE_PROGRESS_BARS = '1';

const python = openPeer('with_peft');
const root = temporaryFolder();
const [MINILM, SMOL, GPT2] = [
  'sentence-transformers/all-MiniLM-L6-v2',
  'HuggingFaceTB/SmolLM2-135M-Instruct',
  'openai-community/gpt2',
];

const linesOf = (records: unknown[]) => new Blob(records.map((each) => `${JSON.stringify(each)}\n`));
const pairsOf = (count: number) =>
  nouns(count).map(({ text }) => ({ query: text.split(': ')[0], positive: text.slice(text.indexOf(': ') + 2) }));
const PAIRS = pairsOf(4);
const TEXTS = nouns(4).map(({ text }) => ({ text }));
const turnsOf = ({ query, positive }) => [
  { role: 'user', content: `Define ${query}.` },
  { role: 'assistant', content: positive },
];
const CHATS = [PAIRS.slice(0, 2), PAIRS.slice(2, 3)].map((pairs) => ({ messages: pairs.flatMap(turnsOf) }));

function assertNear(actual: number[], expected: number[], most: number) {
  assert.equal(actual.length, expected.length);
  assert.ok(
    actual.every((each, at) => Math.abs(each - expected[at]) < most * expected[0]),
    `${actual}, not ${expected}`,
  );
}

const SIZES = { hidden_size: 64, intermediate_size: 96, num_hidden_layers: 2, num_attention_heads: 4 };
const GROUPED = { ...SIZES, num_key_value_heads: 2 };
const PATTERNS = { use_rslora: true, rank_pattern: { v_proj: 2 }, alpha_pattern: { 'layers.1.mlp.up_proj': 3 } };

async function random(className: string, tokenizer: string, settings: object) {
  await python('save_random', join(root, className), className, await downloadModel(tokenizer), settings);
  return join(root, className);
}

const CASES: Record<string, [model: () => Promise<string>, records: unknown[], settings?: object]> = {
  SmolLM2: [() => downloadModel(SMOL), CHATS, { lora_alpha: 0.5 }],
  MiniLM: [() => downloadModel(MINILM), PAIRS, { lora_alpha: 4 }],
  'GPT-2': [
    () => random('GPT2LMHeadModel', GPT2, { n_embd: 64, n_layer: 2, n_head: 4 }),
    TEXTS,
    { fan_in_fan_out: true },
  ],
  'Llama with patterns': [() => random('LlamaForCausalLM', SMOL, GROUPED), [...TEXTS, ...CHATS], PATTERNS],
  'Qwen 3': [
    () => random('Qwen3ForCausalLM', SMOL, { ...GROUPED, head_dim: 32 }),
    TEXTS,
    { target_modules: ['q_proj', 'v_proj'] },
  ],
  MPNet: [() => random('MPNetModel', 'sentence-transformers/all-mpnet-base-v2', SIZES), PAIRS],
  DistilBERT: [() => random('DistilBertModel', MINILM, { dim: 64, hidden_dim: 96, n_layers: 2, n_heads: 4 }), PAIRS],
};

for (const [name, [make, records, settings = {}]] of Object.entries(CASES)) {
  it(`${name} follows PEFT's losses from its start, and PEFT gives the same with our adapter, merged or not`, async () => {
    const [model, start, out, merged] = [
      await make(),
      ...['start', 'out', 'merged/'].map((each) => join(root, `${name} ${each}`)),
    ];
    // A random model has more to learn before its loss falls well past the tolerance.
    const [steps, rate, data] = [3, model.startsWith(root) ? 3e-3 : 3e-4, linesOf(records)];
    await python('save_adapter', model, start, settings);
    const theirs = python('train', model, start, records, steps, rate);
    const { curve, tests } = await finetune(model, data, out, {
      adapter: start,
      activations: 'float32',
      steps,
      rate,
      test: data,
    });
    const losses = [...curve, tests[1]].map(({ loss }) => loss);
    assertNear(losses, await theirs, 1e-4);
    assert.ok(losses[steps] < 0.99 * losses[0], `${losses}`);
    await convert(model, merged, { adapter: out, to: 'float32' });
    assertNear([await python('measure', model, out, records)], [tests[1].loss], 1e-3);
    assertNear([await python('measure', merged, null, records)], [tests[1].loss], 1e-3);
  });
}

it('llama.cpp gives our loss with an adapter that was trained on its own 4-bit file', async (t) => {
  const [model, out, context] = [join(root, 'smol.gguf'), join(root, 'packed'), 64];
  const text = nouns(12)
    .map((each) => each.text)
    .join('. ');
  writeFileSync(join(root, 'text'), text);
  await convert(SMOL, model, { to: 'q4_0' });
  const ids = (await loadLanguageModel(model)).tokenize(text).slice(0, context);
  await finetune(model, linesOf([{ text: (await loadLanguageModel(model)).decode(ids) }]), out, { steps: 3 });
  /** llama-perplexity scores the second half of a chunk. */
  async function ours(adapter?: string) {
    const logs = (await (await loadLanguageModel(model, { adapter })).logits(ids)).logSoftmax();
    const terms = ids.slice(context / 2 + 1).map((id, at) => -logs.data[(context / 2 + at) * logs.shape[1] + id]);
    return terms.reduce((sum, term) => sum + term) / terms.length;
  }
  const args = [
    '-m',
    model,
    '--lora',
    join(out, 'adapter.gguf'),
    '-f',
    'text',
    '-c',
    `${context}`,
    '-b',
    `${context}`,
    '--chunks',
    '1',
  ];
  const [before, after, theirs] = [
    await ours(),
    await ours(out),
    Math.log(Number(llamaPrints(/PPL = ([\d.]+) /, root, 'perplexity', args))),
  ];
  t.diagnostic(`from ${before} to ${after}, and in llama.cpp ${theirs}`);
  assert.ok(Math.abs(theirs - after) < (before - after) / 20);
});

it('fine-tuning MiniLM on pairs raises its recall on others', async (t) => {
  const all = pairsOf(2280);
  const [training, others] = [all.filter((_, at) => at % 16 < 9), all.filter((_, at) => at % 16 >= 9)];
  async function recall(adapter?: string) {
    const embedder = await loadEmbedder(MINILM, { adapter });
    const [queries, positives] = await Promise.all(
      ['query', 'positive'].map((key) => embedder.embed(others.map((pair) => pair[key]))),
    );
    const found = search(queries, positives, { k: 10 }).indices.toArray() as number[][];
    return found.filter((row, at) => row.includes(at)).length / others.length;
  }
  const { tests } = await finetune(MINILM, linesOf(training), join(root, 'words'), { steps: 40, maxTokens: 32 });
  const [before, after] = [await recall(), await recall(join(root, 'words'))];
  t.diagnostic(`recall@10 from ${before} to ${after}`);
  assert.ok(after > before + 0.01 && tests.at(-1)!.loss < tests[0].loss);
});
