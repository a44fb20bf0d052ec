/** Rows that time a sentence-embedding model. */
import { median } from 'simple-statistics';
import { runtimeInfo, tensor } from '../dist/index.js';
import { downloadModel, loadEmbedder } from '../dist/models/index.js';
import { MINILM } from '../examples/support/model.js';
import { nouns } from '../examples/support/wordnet.js';
import { pathOf, startAlone, untilIdle, versions } from './child.js';
import { enter } from './commands.js';
import type { EmbeddingTask } from './contenders/embedding.js';
import { onnxFolder } from './contenders/hub.js';
import { faster, type Entrant, type Row } from './measure.js';

type Precision = EmbeddingTask['precision'];
type Lineup = Record<string, readonly [module: string, precision: Precision]>;

const ROUND_MS = 200;
const SENTENCE = 'How do I make a large model fit in memory?';

/** The first is what the others' vectors are held to. */
const IN_FLOAT32: Lineup = {
  torch: ['embed_torch.py', 'float32'],
  'onnxruntime-node': ['embed-onnxruntime.ts', 'float32'],
};
const LISTED: Record<Precision, Lineup> = {
  float32: {},
  bfloat16: { 'torch in bfloat16': ['embed_torch.py', 'bfloat16'] },
  int8: { 'onnxruntime-node in int8': ['embed-onnxruntime.ts', 'int8'] },
};
/** The int8 of onnxruntime has one scale for all the activations of a batch. */
const LEAST_COSINE: Record<Precision, number> = { float32: 0.99999, bfloat16: 0.99, int8: 0.9 };

type Input = Pick<EmbeddingTask, 'texts' | 'ids'>;

/** Passages of so many of WordNet's definitions each, cut at a word to at most `tokens`. With `fills`, to exactly that many. */
async function passagesOf(sizes: readonly number[], tokens: number, fills: boolean): Promise<Input> {
  const { tokenize } = await loadEmbedder(MINILM);
  const definitions = nouns(sizes.reduce((sum, size) => sum + size)).map(({ text }) => text);
  const texts = sizes.map((size) => {
    const words = definitions.splice(0, size).join('. ').split(' ').slice(0, tokens);
    while (tokenize(words.join(' ')).length > tokens) words.pop();
    return words.join(' ') + ' .'.repeat(fills ? tokens - tokenize(words.join(' ')).length : 0);
  });
  return { texts, ids: texts.map(tokenize) };
}

async function inputOf(texts: number, tokens: number): Promise<Input> {
  if (texts > 1) return passagesOf(Array(texts).fill(tokens / 4), tokens, true);
  return { texts: [SENTENCE], ids: [(await loadEmbedder(MINILM)).tokenize(SENTENCE)] };
}

function checkVectors(name: string, vectors: number[][], expected: number[][], leastCosine: number): void {
  const [theirs, reference] = [vectors, expected].map((rows) => tensor(rows).normalize());
  const cosine = Number(theirs.mul(reference).sum({ axis: 1 }).min().item());
  if (!(cosine > leastCosine)) throw new Error(`${name} has a cosine of ${cosine} to the first peer`);
}

async function enterAll(
  lineup: Lineup,
  common: Omit<EmbeddingTask, 'model' | 'precision'>,
  start: (module: string) => ReturnType<typeof startAlone>,
): ReturnType<Row['prepare']> {
  const entrants: Entrant[] = [];
  let expected: number[][] | undefined;
  for (const [name, [module, own]] of Object.entries(lineup)) {
    const child = start(module);
    const task: EmbeddingTask = { model: MINILM, precision: own, ...common };
    const { firstMs, version, vectors } = await child.ask('prepare', task);
    versions.add(version);
    checkVectors(name, vectors, (expected ??= vectors), LEAST_COSINE[own]);
    await untilIdle(child);
    entrants.unshift({
      name,
      firstMs,
      round: async () => ({ ms: median(await child.ask('time', ROUND_MS).finally(() => untilIdle(child))) }),
    });
  }
  return { entrants, rate: (ms) => `${Number(((1000 * common.ids.flat().length) / ms).toPrecision(3))} tokens/s` };
}

function embeddingRow(texts: number, tokens: number, precision: Precision): Row {
  const isHeldToInt8 = precision === 'int8' && texts === 1;
  return {
    name: `embed ${texts} x ${tokens} tokens with MiniLM in ${precision}`,
    rounds: 9,
    targets: [
      faster(precision === 'float32' ? 1 : 1.5, Object.keys(IN_FLOAT32)),
      ...(isHeldToInt8 ? [faster(1.1, ['onnxruntime-node in int8'])] : []),
    ],
    runsOnAvx2: true,
    async prepare({ backend, threads, targetsOnly }) {
      const lineup: Lineup = {
        ...IN_FLOAT32,
        ...(targetsOnly && !isHeldToInt8 ? {} : LISTED[precision]),
        demitensor: ['embed.ts', precision],
      };
      // It cannot be held to AVX2.
      if (backend === 'avx2' && runtimeInfo().backend === 'avx512') delete lineup['onnxruntime-node'];
      return enterAll(lineup, { ...(await inputOf(texts, tokens)), backend, threads }, startAlone);
    },
  };
}

function chromiumRow(texts: number, tokens: number, precision: Precision, threads: number): Row {
  const peer = precision === 'int8' ? 'onnxruntime-web in int8' : 'onnxruntime-web';
  const lineup: Lineup = {
    'onnxruntime-web': ['embed-onnxruntime.ts', 'float32'],
    [peer]: ['embed-onnxruntime.ts', precision],
    demitensor: ['embed.ts', precision],
  };
  // Our threads need a Worker, and the peer's a page.
  const start = (module: string) => startAlone('chromium.ts', module, module === 'embed.ts' ? 'worker' : 'page');
  return {
    name: `Chromium embed ${texts} x ${tokens} tokens with MiniLM in ${precision}, ${threads === 1 ? 'one thread' : `${threads} threads`}`,
    rounds: 9,
    targets: [faster(1.2, [peer])],
    prepare: async () => enterAll(lineup, { ...(await inputOf(texts, tokens)), backend: 'wasm', threads }, start),
  };
}

const TRANSFORMERS = 'transformers.js';
const PASSAGE_SIZES = [1, 1, 1, 2, 2, 3, 5, 8];

function textsRow(count: number, precision: Precision): Row {
  const lineup: Lineup = { [TRANSFORMERS]: ['embed-transformers.ts', precision], demitensor: ['embed.ts', precision] };
  const sizes = Array.from({ length: count }, (_, at) => PASSAGE_SIZES[at % PASSAGE_SIZES.length]);
  return {
    name: `embed ${count === 1 ? 'one query' : `${count} passages`} with MiniLM in ${precision}, from text`,
    rounds: count === 1 ? 9 : 3,
    targets: [faster(count === 1 ? 1.2 : 1.5, [TRANSFORMERS])],
    async prepare({ backend, threads }) {
      const input = await (count === 1 ? inputOf(1, 13) : passagesOf(sizes, 256, false));
      return enterAll(lineup, { ...input, backend, threads }, startAlone);
    },
  };
}

function processRow(precision: Precision): Row {
  return {
    name: `embed one query with MiniLM in ${precision}, a whole process`,
    rounds: 9,
    targets: [
      {
        against: [TRANSFORMERS],
        text: '1x, in no more memory',
        meets: (ours, peer) => ours.ms <= peer.ms && ours.peakBytes! <= peer.peakBytes!,
      },
    ],
    async prepare(settings) {
      const folders = { demitensor: await downloadModel(MINILM), [TRANSFORMERS]: await onnxFolder() };
      let expected: number[];
      const entrants = Object.entries(folders).map(([name, folder]) => {
        const argv = [process.execPath, pathOf('contenders/first-vector.js'), name, folder, precision, SENTENCE];
        const check = (stdout: string): void =>
          checkVectors(name, [JSON.parse(stdout)], [(expected ??= JSON.parse(stdout))], LEAST_COSINE[precision]);
        return enter({ name, argv, check }, settings);
      });
      return { entrants };
    },
  };
}

export const EMBEDDING_ROWS: readonly Row[] = [
  ...(['float32', 'bfloat16', 'int8'] as const).flatMap((precision) => [
    embeddingRow(1, 13, precision),
    embeddingRow(32, 128, precision),
  ]),
  ...(['float32', 'int8'] as const).flatMap((precision) => [
    textsRow(2000, precision),
    textsRow(1, precision),
    processRow(precision),
  ]),
  ...(['float32', 'int8'] as const).flatMap((precision) =>
    [1, 2].flatMap((threads) => [chromiumRow(1, 13, precision, threads), chromiumRow(8, 128, precision, threads)]),
  ),
];
