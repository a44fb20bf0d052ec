/** Rows that time a language model against llama.cpp, on the same GGUF file. */
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { open } from '../dist/io/index.js';
import { loadLanguageModel } from '../dist/models/index.js';
import { nouns } from '../examples/support/wordnet.js';
import { pathOf, startAlone, untilIdle, versions } from './child.js';
import { enter } from './commands.js';
import { ggufOf, llamaProgram } from './llama.js';
import { faster, type Entrant, type Row } from './measure.js';

const STEPS = 64;
/** By their value of `--flash-attn`. */
const PEERS = { 'llama-bench': '0', 'llama-bench with flash attention': '1' };

/** Ends in a list of numbers, which a model goes on with for long. */
async function promptOf(path: string, tokens: number): Promise<{ ids: number[]; text: string }> {
  const model = await loadLanguageModel(path);
  const passages = nouns(tokens).map(({ text }) => text);
  const ids = model.tokenize(`${passages.join('. ')}. 1, 2, 3,`).slice(-tokens);
  return { ids, text: model.decode(ids) };
}

function llamaBench(path: string, threads: number, ...args: (string | number)[]): string[] {
  return [llamaProgram('llama-bench'), '-m', path, '-t', threads, '-r', 1, '-o', 'json', ...args].map(String);
}

/** With no `steps`, it is the prompt that is timed. Otherwise it is each step after it. */
function speedRow(size: string, type: string, tokens: number, steps: number): Row {
  return {
    name: `generate with SmolLM2-${size} in ${type}, ${steps ? `a token at position ${tokens}` : `a prompt of ${tokens}`}`,
    rounds: 3,
    targets: [faster(steps ? 1.2 : 1.5, Object.keys(PEERS))],
    async prepare({ backend, threads }) {
      const [path, child] = [await ggufOf(`SmolLM2-${size}`, type), startAlone('generate.ts')];
      const { ids: prompt } = await promptOf(path, Math.max(tokens, 8));
      versions.add(await child.ask('prepare', { path, backend, threads }));
      const round: Entrant['round'] = async () => {
        const { promptMs, stepMs } = await child.ask('time', { prompt, steps }).finally(() => untilIdle(child));
        return { ms: steps ? stepMs : promptMs };
      };
      const work = steps ? ['-p', 0, '-n', steps, '-d', tokens] : ['-p', tokens, '-n', 0];
      const peers = Object.entries(PEERS).map(([name, flash]): Entrant => {
        const [program, ...args] = llamaBench(path, threads, '-fa', flash, ...work);
        return {
          name,
          async round() {
            const [{ avg_ns: time }] = JSON.parse(execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' }));
            return { ms: time / 1e6 / (steps || 1) };
          },
        };
      });
      return {
        entrants: [{ name: 'demitensor', firstMs: (await round()).ms, round }, ...peers],
        rate: (ms) => `${Number(((1000 * (steps ? 1 : tokens)) / ms).toPrecision(3))} tokens/s`,
      };
    },
  };
}

/** Of keys and values in float16. */
async function cacheBytes(path: string, tokens: number): Promise<number> {
  const file = await open(path);
  await file.close();
  const keys = file.entries.filter(({ name }) => name.endsWith('attn_k.weight'));
  return keys.reduce((sum, { shape }) => sum + 2 * 2 * tokens * shape[0], 0);
}

function memoryRow(size: string, type: string, tokens: number): Row {
  let allowed = 0;
  return {
    name: `generate with SmolLM2-${size} in ${type}, a process for ${tokens} + ${STEPS} tokens`,
    rounds: 3,
    targets: [
      { against: ['llama-bench'], text: 'the file, the cache and 100 MB', meets: (ours) => ours.peakBytes! < allowed },
    ],
    async prepare(settings) {
      const path = await ggufOf(`SmolLM2-${size}`, type);
      allowed = statSync(path).size + (await cacheBytes(path, tokens + STEPS)) + 100e6;
      const { text } = await promptOf(path, tokens);
      const command = [pathOf('../dist/cli/main.js'), 'generate', '--max-tokens', `${STEPS}`, '--', path, text];
      const commands = {
        demitensor: [process.execPath, ...command],
        'llama-bench': llamaBench(path, settings.threads, '--no-warmup', '-p', 0, '-n', STEPS, '-d', tokens),
      };
      return {
        entrants: Object.entries(commands).map(([name, argv]) => enter({ name, argv }, settings)),
        rate: () => `${Math.round(allowed / 1e6)} MB allowed`,
      };
    },
  };
}

export const GENERATION_ROWS: readonly Row[] = ['135M', '360M'].flatMap((size) => [
  ...['q4_0', 'q8_0'].flatMap((type) => [
    speedRow(size, type, 0, STEPS),
    speedRow(size, type, 1024, STEPS),
    speedRow(size, type, 512, 0),
  ]),
  memoryRow(size, 'q4_0', 448),
]);
