/** Rows that time whole processes. */
import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { python } from '../scripts/setup.js';
import { pathOf, PEER_ENVIRONMENT, versions } from './child.js';
import type { Entrant, Row, Settings } from './measure.js';

interface Command {
  readonly name: string;
  readonly argv: readonly string[];
  /** A file that the command makes. It is removed after each run. */
  readonly output?: string;
  /** Throws unless the first run did its job. */
  check?(stdout: string): void;
}

export function runPython(script: string, args: readonly string[], env = {}): string {
  const options = { cwd: pathOf('..'), env: { ...PEER_ENVIRONMENT, ...env }, encoding: 'utf8', stdio: 'pipe' } as const;
  return execFileSync(python(), [pathOf(`python/${script}`), ...args], options);
}

export function timeCommand(
  argv: readonly string[],
  { backend, threads }: Settings,
  inspect?: Command['check'],
): { ms: number; peakBytes: number } {
  const env = { DEMITENSOR_BACKEND: backend, DEMITENSOR_THREADS: `${threads}`, OMP_NUM_THREADS: `${threads}` };
  const { stdout, ...cost } = JSON.parse(runPython('time_command.py', argv, env));
  inspect?.(stdout);
  return cost;
}

export function enter({ name, argv, output, check }: Command, settings: Settings): Entrant {
  const run = (inspect?: Command['check']): ReturnType<typeof timeCommand> => {
    const cost = timeCommand(argv, settings, inspect);
    if (output) rmSync(output);
    return cost;
  };
  return { name, firstMs: run(check).ms, round: async () => run() };
}

const FIRST_OPERATION = `import { tensor } from 'demitensor';
process.stdout.write(tensor([1, 2, 3]).to('bfloat16').toArray().join());`;

export const startupRow: Row = {
  name: 'import and first small operation',
  rounds: 15,
  targets: [
    { against: ['node -e 0'], text: 'under 3x its time + 100 ms', meets: (ours, peer) => ours.ms < 3 * peer.ms + 100 },
  ],
  async prepare(settings) {
    const ours: Command = {
      name: 'demitensor',
      argv: [process.execPath, '--input-type=module', '-e', FIRST_OPERATION],
      check(stdout) {
        if (stdout !== '1,2,3') throw new Error(`the first operation gave ${stdout}`);
      },
    };
    const bare: Command = { name: 'node -e 0', argv: [process.execPath, '-e', '0'] };
    return { entrants: [ours, bare].map((command) => enter(command, settings)) };
  },
};

const CHECKPOINT_GIB = 5;

export const checkpointRow: Row = {
  name: `convert a ${CHECKPOINT_GIB} GiB file from float32 to bfloat16`,
  rounds: 3,
  targets: [
    {
      against: ['safetensors + torch'],
      text: '1x, under 300 MB',
      meets: (ours, peer) => ours.ms <= peer.ms && ours.peakBytes! < 300e6,
    },
  ],
  async prepare(settings) {
    const [input, output] = ['in', 'out'].map((name) => join(settings.folder, `${name}.safetensors`));
    versions.add(runPython('checkpoint.py', ['make', input, `${CHECKPOINT_GIB}`]).trim());
    const commands = {
      demitensor: [process.execPath, pathOf('../dist/cli/main.js'), 'convert', input, output, '--to', 'bfloat16'],
      'safetensors + torch': [python(), pathOf('python/checkpoint.py'), 'convert', input, output],
    };
    const check = (): void => void runPython('checkpoint.py', ['check', input, output]);
    return {
      entrants: Object.entries(commands).map(([name, argv]) => enter({ name, argv, output, check }, settings)),
      rate: (ms) => `${((1000 * CHECKPOINT_GIB) / ms).toFixed(2)} GiB/s`,
    };
  },
};

/** The header is 0.6 MB and the rows 0.3 MB. The count includes 2 MB of code that loads on first use. */
const MOST_BYTES_READ = 5e6;

export const listingRow: Row = {
  name: `list a ${CHECKPOINT_GIB} GiB GGUF and read 64 rows near its end`,
  rounds: 3,
  targets: [{ against: ['gguf-py'], text: 'under 200 MB', meets: (ours) => ours.peakBytes! < 200e6 }],
  async prepare(settings) {
    const [path, rows] = [join(settings.folder, 'model.gguf'), ['output.weight', '4000', '4064']];
    const made = JSON.parse(runPython('large_gguf.py', ['make', path, `${CHECKPOINT_GIB}`, ...rows]));
    versions.add(`gguf ${made.version}`);
    const commands = {
      demitensor: [process.execPath, pathOf('contenders/read-rows.js'), path, ...rows],
      'gguf-py': [python(), pathOf('python/large_gguf.py'), 'read', path, ...rows],
    };
    function check(stdout: string): void {
      const { count, digest, readBytes } = JSON.parse(stdout);
      if (count !== made.count || digest !== made.digest) throw new Error(`the file was misread: ${stdout}`);
      if (readBytes > MOST_BYTES_READ)
        throw new Error(`${readBytes} bytes were read, far more than the header and rows`);
    }
    return { entrants: Object.entries(commands).map(([name, argv]) => enter({ name, argv, check }, settings)) };
  },
};
