/** Rows for `VectorIndex`. Each round is a process of its own. */
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { quantize, zeros } from '../dist/index.js';
import { save } from '../dist/io/index.js';
import { pathOf } from './child.js';
import type { Entrant, Row, Settings } from './measure.js';
import { EMBEDDERS, realVectors } from './real-vectors.js';

type Cost = Record<'ms' | 'peakBytes' | 'recall' | 'writtenBytes' | 'idBytes' | 'size', number>;

const [FEW, MILLION] = [10_000, 1_000_000];

function run({ folder, backend, threads }: Settings, job: string, name: string, argument = ''): Cost {
  const env = { ...process.env, DEMITENSOR_BACKEND: backend, DEMITENSOR_THREADS: `${threads}` };
  const argv = [pathOf('contenders/vector-index.js'), job, join(folder, name), argument];
  return JSON.parse(execFileSync(process.execPath, argv, { env, encoding: 'utf8' }));
}

/** In a folder that is named after its number of rows. */
const make = (settings: Settings, rows: number, options = {}): Cost =>
  run(settings, 'make', `${rows}`, JSON.stringify({ rows, ...options }));

/** What a row of 384 values takes in the default codes. */
function codeBytes(): number {
  const [one, two] = [1, 2].map((rows) => quantize(zeros([rows, 384]), 'rq4').byteLength);
  return two - one;
}

const timeOf = (name: string, job: () => Cost): Entrant => ({ name, round: async () => ({ ms: job().ms }) });

function recallRow(model: keyof typeof EMBEDDERS): Row {
  const EXACT = 'search in float32';
  return {
    name: `index recall@10 with ${model}, by default`,
    rounds: 3,
    targets: [{ against: [EXACT], text: 'a recall of 0.99', meets: (ours) => ours.recall! >= 0.99 }],
    async prepare(settings) {
      const path = join(settings.folder, 'vectors.safetensors');
      await save(path, await realVectors(model));
      const enter = (name: string, job: string, rowBytes: number): Entrant => {
        const once = (): Cost => run(settings, job, 'index', path);
        return { ...timeOf(name, once), recall: once().recall, rowBytes };
      };
      return { entrants: [enter('demitensor', 'recall', codeBytes()), enter(EXACT, 'exact', 4 * 384)] };
    },
  };
}

function addingRow(): Row {
  const SMALL = 'at 10,000 rows';
  const written = { [FEW]: 0, [MILLION]: 0 };
  return {
    name: 'index add one row and save, at 1M x 384',
    rounds: 5,
    targets: [
      {
        against: [SMALL],
        text: 'under 2x its time and bytes',
        meets: (ours, small) => ours.ms <= 2 * small.ms && written[MILLION] <= 2 * written[FEW],
      },
    ],
    async prepare(settings) {
      const entrants = Object.entries({ demitensor: MILLION, [SMALL]: FEW }).map(([name, rows]) => {
        make(settings, rows);
        written[rows] = 0;
        return timeOf(name, () => {
          const cost = run(settings, 'add', `${rows}`);
          written[rows] += cost.writtenBytes;
          return cost;
        });
      });
      return { entrants, rate: () => `${(written[MILLION] / written[FEW]).toFixed(2)}x its bytes` };
    },
  };
}

const PLAIN = 'a plain read';

const openingRow: Row = {
  name: 'index open 1M x 384',
  rounds: 5,
  targets: [{ against: [PLAIN], text: 'under 2x its time', meets: (ours, plain) => ours.ms < 2 * plain.ms }],
  async prepare(settings) {
    make(settings, MILLION);
    const jobOf = (job: string) => (): Cost => run(settings, job, `${MILLION}`);
    if (jobOf('open')().size !== MILLION) throw new Error('the index has lost rows');
    return { entrants: [timeOf('demitensor', jobOf('open')), timeOf(PLAIN, jobOf('read'))] };
  },
};

function memoryRow(): Row {
  const SMALL = 'at 10,000 rows';
  let allowed = 0;
  return {
    name: 'index search 1M x 384, and its memory',
    rounds: 3,
    targets: [
      { against: [SMALL], text: '1.2x the codes and ids + 150 MB', meets: (ours) => ours.peakBytes! <= allowed },
    ],
    async prepare(settings) {
      make(settings, FEW);
      allowed = 1.2 * (MILLION * codeBytes() + make(settings, MILLION).idBytes) + 150e6;
      const entrants = Object.entries({ demitensor: MILLION, [SMALL]: FEW }).map(([name, rows]) => ({
        name,
        round: async () => run(settings, 'search', `${rows}`),
      }));
      return { entrants, rate: () => `${Math.round(allowed / 1e6)} MB allowed` };
    },
  };
}

const TENTH = 'a tenth of the rows';

/** With no finer copy, which would take 8 GB of the disk and of the page cache. */
const linearRow: Row = {
  name: 'index search 10M x 384, codes alone',
  rounds: 3,
  targets: [{ against: [TENTH], text: 'under 11x its time', meets: (ours, tenth) => ours.ms < 11 * tenth.ms }],
  async prepare(settings) {
    const entrants = Object.entries({ demitensor: 10 * MILLION, [TENTH]: MILLION }).map(([name, rows]) => {
      make(settings, rows, { rescore: false });
      return { name, round: async () => run(settings, 'search', `${rows}`) };
    });
    return { entrants };
  },
};

export const INDEX_ROWS: readonly Row[] = [
  ...(Object.keys(EMBEDDERS) as (keyof typeof EMBEDDERS)[]).map(recallRow),
  addingRow(),
  openingRow,
  memoryRow(),
  linearRow,
];
