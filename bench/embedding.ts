/** Rows that time a sentence-embedding model, from token ids to a vector for each text. */
import { median } from 'simple-statistics';
import { runtimeInfo, tensor } from '../dist/index.js';
import { loadModel, MINILM } from '../examples/support/model.js';
import { nouns } from '../examples/support/wordnet.js';
import { startAlone, untilIdle, versions } from './child.js';
import type { EmbeddingTask } from './contenders/embedding.js';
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

async function inputOf(texts: number, tokens: number): Promise<number[][]> {
  const definitions = nouns(texts * tokens).map(({ text }) => text);
  const passages = Array.from({ length: texts }, (_, at) =>
    definitions.slice(at * tokens, (at + 1) * tokens).join('. '),
  );
  const { ids } = (await loadModel(MINILM, 'float32')).tokenize(texts === 1 ? [SENTENCE] : passages);
  return ids.slice(0, tokens, { axis: 1 }).toArray() as number[][];
}

async function enterAll(
  lineup: Lineup,
  common: Pick<EmbeddingTask, 'ids' | 'backend' | 'threads'>,
  start: (module: string) => ReturnType<typeof startAlone>,
): ReturnType<Row['prepare']> {
  const entrants: Entrant[] = [];
  let expected: number[][] | undefined;
  for (const [name, [module, own]] of Object.entries(lineup)) {
    const child = start(module);
    const task: EmbeddingTask = { model: MINILM, precision: own, ...common };
    const { firstMs, version, vectors } = await child.ask('prepare', task);
    versions.add(version);
    const [theirs, reference] = [vectors, (expected ??= vectors)].map((rows) => tensor(rows).normalize());
    const cosine = Number(theirs.mul(reference).sum({ axis: 1 }).min().item());
    if (!(cosine > LEAST_COSINE[own])) throw new Error(`${name} has a cosine of ${cosine} to the first peer`);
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
  return {
    name: `embed ${texts} x ${tokens} tokens with MiniLM in ${precision}`,
    rounds: 9,
    targets: [
      faster(precision === 'float32' ? 1 : 1.5, Object.keys(IN_FLOAT32)),
      ...(precision === 'int8' && texts === 1 ? [faster(1.1, ['onnxruntime-node in int8'])] : []),
    ],
    runsOnAvx2: true,
    async prepare({ backend, threads, targetsOnly }) {
      const ids = await inputOf(texts, tokens);
      const lineup: Lineup = {
        ...IN_FLOAT32,
        ...(targetsOnly ? {} : LISTED[precision]),
        demitensor: ['embed.ts', precision],
      };
      // It cannot be held to AVX2.
      if (backend === 'avx2' && runtimeInfo().backend === 'avx512') delete lineup['onnxruntime-node'];
      return enterAll(lineup, { ids, backend, threads }, startAlone);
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
    prepare: async () => enterAll(lineup, { ids: await inputOf(texts, tokens), backend: 'wasm', threads }, start),
  };
}

export const EMBEDDING_ROWS: readonly Row[] = [
  ...(['float32', 'bfloat16', 'int8'] as const).flatMap((precision) => [
    embeddingRow(1, 13, precision),
    embeddingRow(32, 128, precision),
  ]),
  ...(['float32', 'int8'] as const).flatMap((precision) =>
    [1, 2].flatMap((threads) => [chromiumRow(1, 13, precision, threads), chromiumRow(8, 128, precision, threads)]),
  ),
];
