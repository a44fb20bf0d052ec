/** Damages one file of a model, an adapter, an index or their data. Using it must give a result or a typed error of one line. */
import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { convert } from '../../src/convert/index.js';
import { readImatrix } from '../../src/convert/llama/imatrix.js';
import { configure, DemitensorError, ones } from '../../src/index.js';
import { openSource } from '../../src/io/bytes/source.js';
import { load } from '../../src/io/index.js';
import { readPassages } from '../../src/io/text/passages.js';
import { finetune, loadEmbedder, loadLanguageModel } from '../../src/models/index.js';
import { parseNet, parseSolver } from '../../src/nn/index.js';
import { VectorIndex } from '../../src/search/index.js';
import { folderWith } from '../io/files.js';
import { mutated, mutatedJson, ROUNDS } from '../io/mutations.js';
import { hex, saved } from '../io/tensors.js';
import { smallRun } from '../nn/support.js';
import { SEED, seeded } from '../support/random.js';
import { writeBert, writeLlama } from './tiny.js';

configure({ threads: 1 });

function copyOf(fixture: string) {
  const folder = folderWith();
  cpSync(fileURLToPath(new URL(`../${fixture}`, import.meta.url)), folder, { recursive: true });
  return folder;
}

const CHAT = [
  { role: 'user', content: 'hi' },
  { role: 'assistant', content: 'yo' },
];
const RECORDS = `${JSON.stringify({ messages: CHAT })}\n{"text": "a cat"}\n`;
const NET = `name: "n" input: "data" input_shape { dim: 2 dim: 1 dim: 6 dim: 6 } # A comment
layer { name: 'c' type: "Convolution" bottom: "data" top: "c" convolution_param { num_output: 2 kernel_size: 3 } }
layer { name: "p" type: "Pooling" bottom: "c" top: "p" pooling_param: { pool: MAX kernel_size: 2 stride: 2 } }
layer { name: "f" type: "InnerProduct" bottom: "p" top: "f" param { lr_mult: 1e-1 } inner_product_param { num_output: 3 } }`;
const SOLVER =
  'base_lr: 0.01 momentum: 0.9 lr_policy: "multistep" gamma: 0.1 stepvalue: [2, 4] max_iter: 9 type: "SGD"';

const llama = await writeLlama(folderWith());
const speak = async (source: string, options = {}) => {
  const model = await loadLanguageModel(source, options);
  return model.generate(CHAT.slice(0, 1), { maxTokens: 1 });
};
const only = (folder: string) => join(folder, readdirSync(folder)[0]);

async function readAllPassages(folder: string) {
  for (const name of readdirSync(folder))
    for await (const batch of readPassages(
      await openSource('test', new File([readFileSync(join(folder, name))], name), {}),
      {},
    ))
      assert.ok(batch.every(({ text }) => typeof text === 'string'));
}

/** Each has a share of the rounds, by what one costs. */
const SUBJECTS: Record<string, [share: number, make: () => unknown, use: (folder: string) => unknown]> = {
  'a language model': [0.2, () => writeLlama(folderWith()), speak],
  'an embedder': [0.2, () => writeBert(folderWith()), async (folder) => (await loadEmbedder(folder)).embed('a b')],
  "a GGUF model's keys": [
    0.2,
    async (folder = folderWith()) => (await convert(llama, join(folder, 'a.gguf'), { to: 'q8_0' }), folder),
    (folder) => speak(only(folder)),
  ],
  'an adapter': [
    0.1,
    async (folder = join(folderWith(), 'a')) => (
      await finetune(llama, new Blob([RECORDS]), folder, { steps: 1 }),
      folder
    ),
    (adapter) => speak(llama, { adapter }),
  ],
  'records to train on': [
    0.05,
    () => folderWith({ 'a.jsonl': RECORDS }),
    (folder) => finetune(llama, only(folder), join(folderWith(), 'out'), { steps: 1 }),
  ],
  "a trainer's checkpoint": [
    0.5,
    async (folder = folderWith()) => (await smallRun({}).trainer.save(join(folder, 'a.safetensors')), folder),
    (folder) => smallRun({}).trainer.restore(only(folder)),
  ],
  'an index': [
    1,
    () => copyOf('search/fixtures/index-v1'),
    async (folder) => (await VectorIndex.open(folder, { readOnly: true })).close(),
  ],
  ...Object.fromEntries(
    readdirSync(new URL('../io/fixtures/packed', import.meta.url)).map((tool) => [
      `a checkpoint of ${tool}`,
      [0.2, () => copyOf(`io/fixtures/packed/${tool}`), (folder) => load(join(folder, 'model.safetensors'))],
    ]),
  ),
  'an importance matrix': [
    1,
    async () =>
      folderWith({
        'a.dat': hex('01000000 01000000 77 02000000 02000000 0000803f 00000040 03000000 01000000 74'),
        'a.gguf': await saved(
          { 'w.in_sum2': ones([1, 4]), 'w.counts': ones([1, 1]) },
          { format: 'gguf', metadata: { 'imatrix.datasets': ['t'] } },
        ),
      }),
    async (folder) => {
      for (const name of readdirSync(folder)) await readImatrix(join(folder, name));
    },
  ],
  passages: [
    1,
    () =>
      folderWith({
        'a.csv': 'Title\r\nid;text\r\n1;"a\n""b"""\r\n2;c',
        'a.jsonl': '{"id": 1, "text": "a"}\n{"id": "2", "text": ""}',
      }),
    readAllPassages,
  ],
  prototxt: [
    2,
    () => folderWith({ net: NET, solver: SOLVER }),
    (folder) => {
      const [net, solver] = ['net', 'solver'].map((name) => readFileSync(join(folder, name), 'utf8'));
      parseSolver(solver, parseNet(net));
    },
  ],
};

for (const [subject, [share, make, use]] of Object.entries(SUBJECTS)) {
  it(`gives a result or a typed error for damage to ${subject}`, async () => {
    const [random, folder] = [seeded(SEED), (await make()) as string];
    await use(folder);
    const names = readdirSync(folder).filter((name) => !/^(expected|checkpoint)/.test(name));
    for (let round = 0; round < share * ROUNDS; round++) {
      const name = random.pick(names);
      const path = join(folder, name);
      const whole = readFileSync(path);
      // The headers of binary files are in their first few kilobytes.
      const damaged =
        name.endsWith('.json') && round % 4 > 0
          ? Buffer.from(JSON.stringify(mutatedJson(random, JSON.parse(String(whole))) ?? null))
          : Buffer.concat([mutated(random, whole.subarray(0, 6000)), whole.subarray(6000)]);
      writeFileSync(path, damaged);
      try {
        await use(folder);
      } catch (error) {
        if (!(error instanceof DemitensorError) || /\p{Cc}/u.test(error.message))
          throw new Error(`in round ${round}, with ${name} as ${JSON.stringify(String(damaged.subarray(0, 600)))}`, {
            cause: error,
          });
      }
      writeFileSync(path, whole);
    }
  });
}
