/** Rows that quantise whole models beside llama.cpp's tools. `llama-perplexity` judges both sides. */
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ones, randn } from '../dist/index.js';
import { open, save } from '../dist/io/index.js';
import { MIXTURES } from '../src/reports/planning/mixtures.js';
import { pathOf } from './child.js';
import { timeCommand } from './commands.js';
import { cached, ggufOf, llamaProgram, MODELS } from './llama.js';
import { faster, type Entrant, type Row, type Settings, type Target } from './measure.js';
import { JUDGES, textPath } from './texts.js';

const CHUNKS = 6;
const [PLAIN, WEIGHTED] = ['llama-quantize', 'llama-imatrix + llama-quantize'];

function perplexity(path: string, { threads }: Settings, ...args: string[]): string {
  const all = ['-m', path, '-t', `${threads}`, '-c', '512', '--chunks', `${CHUNKS}`, ...args];
  return execFileSync(llamaProgram('llama-perplexity'), all, { encoding: 'utf8', stdio: 'pipe' });
}

/** Files with the same tensors are judged once. */
const judged = new Map<string, number[]>();

async function divergences(model: string, path: string, settings: Settings): Promise<number[]> {
  const [file, hash] = [await open(path), createHash('sha1')];
  for (const { name } of file.entries.toSorted((a, b) => a.name.localeCompare(b.name)))
    hash.update((await file.read(name)).toBytes());
  await file.close();
  const digest = hash.digest('hex');
  if (judged.has(digest)) return judged.get(digest)!;
  const found: number[] = [];
  for (const judge of JUDGES) {
    const [original, text] = [await ggufOf(model, 'f16'), await textPath(judge)];
    const base = await cached(`${model}-${judge}-${CHUNKS}.kld`, (to) =>
      perplexity(original, settings, '-f', text, '--kl-divergence-base', to),
    );
    found.push(
      Number(
        /Mean\s+KLD:\s+(\S+)/.exec(perplexity(path, settings, '--kl-divergence-base', base, '--kl-divergence'))![1],
      ),
    );
  }
  return judged.set(digest, found).get(digest)!;
}

const ours = (input: string, output: string, ...flags: string[]): string[] => [
  process.execPath,
  pathOf('../dist/cli/main.js'),
  'convert',
  input,
  output,
  '--force',
  ...flags,
];

const quantize = (
  input: string,
  output: string,
  mixture: string,
  { threads }: Settings,
  ...flags: string[]
): string[] => [llamaProgram('llama-quantize'), ...flags, input, output, mixture, `${threads}`];

/** With `once`, the run that makes the file is the only one. */
async function entrant(
  name: string,
  model: string,
  output: string,
  settings: Settings,
  run: () => { ms: number; peakBytes: number },
  once = false,
): Promise<Entrant> {
  const first = run();
  return {
    name,
    fileBytes: statSync(output).size,
    divergences: await divergences(model, output, settings),
    round: async () => (once ? first : run()),
  };
}

const closer = (most: number, peer: string, text = `KL ${most}x`): Target => ({
  against: [peer],
  text,
  meets: (own, other) =>
    own.fileBytes! <= 1.001 * other.fileBytes! &&
    own.divergences!.every((each, at) => each <= most * other.divergences![at]),
});

function mixtureRow(model: string, mixture: string): Row {
  return {
    name: `shrink ${model} to ${mixture}`,
    rounds: 3,
    targets: [faster(3, [PLAIN]), closer(1.02, PLAIN)],
    async prepare(settings) {
      const [input, own, theirs] = [
        await ggufOf(model, 'f16'),
        ...['ours', 'theirs'].map((name) => join(settings.folder, `${name}.gguf`)),
      ];
      return {
        entrants: [
          await entrant('demitensor', model, own, settings, () =>
            timeCommand(ours(input, own, '--to', mixture), settings),
          ),
          await entrant(PLAIN, model, theirs, settings, () =>
            timeCommand(quantize(input, theirs, mixture, settings), settings),
          ),
        ],
      };
    },
  };
}

/** A model's importance matrix is made once in a run, and its time counts in each row. */
const matrices = new Map<string, { bytes: Buffer; ms: number; peakBytes: number }>();

async function weighted(model: string, mixture: string, settings: Settings): Promise<Entrant> {
  const [input, text] = [await ggufOf(model, 'f16'), await textPath('calibration')];
  const [matrix, output] = ['imatrix', 'theirs'].map((name) => join(settings.folder, `${name}.gguf`));
  if (!matrices.has(model)) {
    const cost = timeCommand(
      [llamaProgram('llama-imatrix'), '-m', input, '-f', text, '-o', matrix, '-t', `${settings.threads}`, '--no-ppl'],
      settings,
    );
    matrices.set(model, { ...cost, bytes: readFileSync(matrix) });
  }
  const { bytes, ...gathering } = matrices.get(model)!;
  writeFileSync(matrix, bytes);
  const run = (): typeof gathering => {
    const { ms, peakBytes } = timeCommand(quantize(input, output, mixture, settings, '--imatrix', matrix), settings);
    return { ms: ms + gathering.ms, peakBytes: Math.max(peakBytes, gathering.peakBytes) };
  };
  return entrant(WEIGHTED, model, output, settings, run, true);
}

/** With a text, ours takes the size of the peer's file. Without one, it takes the peer's mixture. */
function calibratedRow(model: string, mixture: string, hasText: boolean): Row {
  return {
    name: hasText ? `calibrate ${model} at the size of ${mixture}` : `calibrate ${model} to ${mixture} with no text`,
    rounds: 1,
    targets: [
      ...(model === 'SmolLM2-135M' ? [{ ...faster(1 / 5, [WEIGHTED]), text: 'under 5x its time' }] : []),
      closer(hasText ? 0.7 : 1, WEIGHTED),
    ],
    async prepare(settings) {
      const [peer, output] = [await weighted(model, mixture, settings), join(settings.folder, 'ours.gguf')];
      const flags = hasText
        ? ['--size', `${peer.fileBytes}`, '--calibrate', await textPath('calibration')]
        : ['--to', mixture, '--calibrate'];
      const command = ours(await ggufOf(model, 'f16'), output, ...flags);
      return {
        entrants: [
          await entrant('demitensor', model, output, settings, () => timeCommand(command, settings), true),
          peer,
        ],
      };
    },
  };
}

/** SmolLM2-135M's shapes and tokenizer, with random float32 weights in so many layers. */
async function writeRandomModel(path: string, layers: number): Promise<void> {
  const file = await open(await ggufOf('SmolLM2-135M', 'f16'));
  await file.close();
  const shapes = file.entries.flatMap(({ name, shape }) => {
    const count = name.startsWith('blk.0.') ? layers : Number(!name.startsWith('blk.'));
    return Array.from({ length: count }, (_, layer) => ({ name: name.replace('blk.0.', `blk.${layer}.`), shape }));
  });
  const tensors = shapes.map(({ name, shape }, seed) => [
    name,
    shape.length > 1 ? randn(shape, { seed, std: 0.02 }) : ones(shape),
  ]);
  await save(path, Object.fromEntries(tensors), { metadata: { ...file.metadata, 'llama.block_count': layers } });
}

const SHALLOW = 'a tenth of the layers';
const depthRow: Row = {
  name: 'calibrate a random model of 2 GB, and its memory',
  rounds: 1,
  targets: [
    {
      against: [SHALLOW],
      text: 'under 1.25x its memory',
      meets: (own, other) => own.peakBytes! < 1.25 * other.peakBytes!,
    },
  ],
  async prepare(settings) {
    const [input, output] = ['random', 'ours'].map((name) => join(settings.folder, `${name}.gguf`));
    const entrants: Entrant[] = [];
    for (const [name, layers] of [
      ['demitensor', 140],
      [SHALLOW, 14],
    ] as const) {
      await writeRandomModel(input, layers);
      const cost = timeCommand(
        ours(input, output, '--bits', '5', '--calibrate', '--calibration-tokens', '1024'),
        settings,
      );
      entrants.push({ name, round: async () => cost });
    }
    return { entrants };
  },
};

const MODEL_ROWS = Object.keys(MODELS).flatMap((model) => [
  ...MIXTURES.map(({ name }) => mixtureRow(model, name)),
  ...['q3_k_m', 'iq4_nl', 'q4_k_m'].map((mixture) => calibratedRow(model, mixture, true)),
  calibratedRow(model, 'iq4_nl', false),
]);

export const SHRINKING_ROWS: readonly Row[] = [...MODEL_ROWS, depthRow];
