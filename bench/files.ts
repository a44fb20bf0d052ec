/** Rows that read embeddings from npy, safetensors and JSON Lines. */
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { pathOf, versions } from './child.js';
import { enter, runPython } from './commands.js';
import { faster, type Row } from './measure.js';

const SCRIPT = 'load_file.py';

function make(folder: string, name: string, rows: number): string {
  const path = join(folder, name);
  versions.add(runPython(SCRIPT, ['make', path, `${rows}`]).trim());
  return path;
}

function rateOf(path: string): (ms: number) => string {
  const { size } = statSync(path);
  return (ms) => `${Number((size / ms / 1e6).toPrecision(3))} GB/s`;
}

/** `peers` has the extension of the file that each reads. All the files hold the same values. */
function loadingRow(extension: string, rows: number, speed: number, peers: Record<string, string>): Row {
  return {
    name: `load ${rows}x384 float32 from ${extension}`,
    rounds: 3,
    targets: [faster(speed, Object.keys(peers))],
    async prepare({ folder, backend, threads }) {
      const kinds = new Set([extension, ...Object.values(peers)]);
      const paths = Object.fromEntries([...kinds].map((kind) => [kind, make(folder, `in.${kind}`, rows)]));
      const argv = ['--import', import.meta.resolve('tsx'), pathOf('contenders/load-file.ts'), paths[extension]];
      const env = { ...process.env, DEMITENSOR_BACKEND: backend, DEMITENSOR_THREADS: `${threads}` };
      const runs = {
        demitensor: () => execFileSync(process.execPath, argv, { env, encoding: 'utf8' }),
        ...Object.fromEntries(
          Object.entries(peers).map(([name, kind]) => [name, () => runPython(SCRIPT, ['load', paths[kind]])]),
        ),
      };
      const digests = new Set<string>();
      const entrants = Object.entries(runs).map(([name, run]) => {
        const { firstMs, digest } = JSON.parse(run());
        if (digests.add(digest).size > 1) throw new Error(`${name} read other values than demitensor did`);
        return { name, firstMs, round: async () => ({ ms: JSON.parse(run()).ms }) };
      });
      return { entrants, rate: rateOf(paths[extension]) };
    },
  };
}

const LONG_ROWS = 240_000;
const TENTH = 'a tenth of the rows';

const longTextRow: Row = {
  name: 'convert 2 GB of JSON Lines to npy',
  rounds: 1,
  targets: [
    {
      against: [TENTH],
      text: 'under 11x its time, under 300 MB',
      meets: (ours, tenth) => ours.ms < 11 * tenth.ms && ours.peakBytes! < 300e6,
    },
  ],
  async prepare(settings) {
    const output = join(settings.folder, 'out.npy');
    const entrants = Object.entries({ demitensor: LONG_ROWS, [TENTH]: LONG_ROWS / 10 }).map(([name, rows]) => {
      const input = make(settings.folder, `${rows}.jsonl`, rows);
      const argv = [process.execPath, pathOf('../dist/cli/main.js'), 'convert', input, output, '--drop-ids'];
      return enter({ name, argv, output, check: () => void runPython(SCRIPT, ['check', output, `${rows}`]) }, settings);
    });
    return { entrants, rate: rateOf(join(settings.folder, `${LONG_ROWS}.jsonl`)) };
  },
};

export const FILE_ROWS: readonly Row[] = [
  loadingRow('npy', 350_000, 0.9, { numpy: 'npy' }),
  loadingRow('safetensors', 350_000, 0.9, { numpy: 'npy', 'safetensors + numpy': 'safetensors' }),
  loadingRow('jsonl', 6000, 1, { 'json + numpy': 'jsonl' }),
  longTextRow,
];
