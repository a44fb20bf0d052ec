/** Rows for the rotated codes: their recall on real embeddings, and the speed of searching and making them. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { median } from 'simple-statistics';
import { randn, search, tensor, type Tensor } from '../dist/index.js';
import { startAlone, untilIdle, versions } from './child.js';
import type { CodesTask } from './contenders/codes.js';
import { faster, type Entrant, type Row, type Settings, type Target } from './measure.js';
import { EMBEDDERS, realVectors, type Vectors } from './real-vectors.js';

const MODULES = { demitensor: 'codes.ts', turbovec: 'codes_turbovec.py', faiss: 'codes_faiss.py' };
const K = 10;
const ROUND_MS = 200;
/** On normal values, by bits. Less would be a wrong result. */
const LEAST_RECALL: Record<number, number> = { 1: 0.1, 2: 0.2, 4: 0.4 };

async function enterAll(
  names: readonly (keyof typeof MODULES)[],
  { corpus, queries }: Vectors,
  work: Pick<CodesTask, 'bits' | 'timed'>,
  { folder, backend, threads }: Settings,
): Promise<Entrant[]> {
  const fileOf = (name: string, values: Tensor): string => {
    writeFileSync(join(folder, name), values.toBytes());
    return join(folder, name);
  };
  const files = { corpus: fileOf('corpus', corpus), queries: fileOf('queries', queries) };
  const task: CodesTask = { ...work, ...files, columns: corpus.shape[1], k: K, backend, threads };
  const truth = search(queries, corpus, { k: K }).indices.reshape([-1, K, 1]);
  const entrants: Entrant[] = [];
  for (const name of names) {
    const child = startAlone(MODULES[name]);
    const { firstMs, version, found, rowBytes } = await child.ask('prepare', task);
    const recall = Number(
      truth
        .eq(tensor(found).reshape([-1, 1, K]))
        .any({ axis: 2 })
        .mean()
        .item(),
    );
    if (!(recall >= LEAST_RECALL[work.bits])) throw new Error(`${name} has a recall of ${recall}`);
    versions.add(version);
    await untilIdle(child);
    const round: Entrant['round'] = async () => ({
      ms: median(await child.ask('time', ROUND_MS).finally(() => untilIdle(child))),
    });
    entrants.push({ name, firstMs, recall, rowBytes, round });
  }
  return entrants;
}

function asGoodAs(peer: string, isNoLarger: boolean): Target {
  return {
    against: [peer],
    text: `its recall less 0.005${isNoLarger ? ', in no more bytes' : ''}`,
    meets: (ours, other) => ours.recall! >= other.recall! - 0.005 && (!isNoLarger || ours.rowBytes! <= other.rowBytes!),
  };
}

/** turbovec has no codes of 1 bit. */
function recallRow(model: keyof typeof EMBEDDERS, bits: number): Row {
  const peers = bits > 1 ? (['faiss', 'turbovec'] as const) : (['faiss'] as const);
  return {
    name: `rq${bits} recall@10 with ${model}`,
    rounds: 3,
    targets: peers.map((peer) => asGoodAs(peer, peer === 'faiss')),
    prepare: async (settings) => ({
      entrants: await enterAll(['demitensor', ...peers], await realVectors(model), { bits, timed: 'search' }, settings),
    }),
  };
}

function speedRow(bits: number, timed: CodesTask['timed'], queries: number, rows: number, columns: number): Row {
  const size = `${rows / 1000}k x ${columns}`;
  return {
    name: `rq${bits} ${timed === 'search' ? `search ${queries} in ${size}` : `encode ${size}`}`,
    rounds: 9,
    targets: [faster(timed === 'search' ? 1.1 : 2, ['turbovec'])],
    async prepare(settings) {
      const [asked, corpus] = [queries, rows].map((count, seed) => randn([count, columns], { seed }).normalize());
      return {
        entrants: await enterAll(['demitensor', 'turbovec'], { corpus, queries: asked }, { bits, timed }, settings),
        rate: (ms) => `${Number((((timed === 'search' ? queries : 1) * rows) / ms / 1000).toPrecision(3))} M/s`,
      };
    },
  };
}

export const CODE_ROWS: readonly Row[] = [
  ...(Object.keys(EMBEDDERS) as (keyof typeof EMBEDDERS)[]).flatMap((model) =>
    [1, 2, 4].map((bits) => recallRow(model, bits)),
  ),
  ...[2, 4].flatMap((bits) => [
    ...[1, 100].flatMap((queries) => [
      speedRow(bits, 'search', queries, 500_000, 384),
      speedRow(bits, 'search', queries, 100_000, 1536),
    ]),
    speedRow(bits, 'encode', 10, 100_000, 384),
  ]),
];
