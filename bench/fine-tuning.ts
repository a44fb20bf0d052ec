/** Rows that time a LoRA step beside PyTorch with PEFT. Each round is a process, so that its peak memory is the row's. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { median } from 'simple-statistics';
import { runtimeInfo } from '../dist/index.js';
import { downloadModel, loadLanguageModel } from '../dist/models/index.js';
import { nouns } from '../examples/support/wordnet.js';
import { python } from '../scripts/setup.js';
import { pathOf, versions } from './child.js';
import { timeCommand } from './commands.js';
import { MODELS } from './llama.js';
import type { Entrant, Row, Target } from './measure.js';

const STEPS = 5;
const PEERS = { 'PEFT in float32': 'float32', 'PEFT in bfloat16': 'bfloat16' };
/** Four bits raise the loss by about a twentieth. */
const LOSS_TOLERANCE = 0.1;

function loraRow(batchSize: number, tokens: number, recompute: boolean, target: Omit<Target, 'against'>): Row {
  return {
    name: `finetune SmolLM2-135M in q4_0, a step of ${batchSize} x ${tokens} tokens${recompute ? ', recomputed' : ''}`,
    rounds: 2,
    targets: [{ ...target, against: Object.keys(PEERS) }],
    async prepare(settings) {
      const model = await downloadModel(MODELS['SmolLM2-135M']);
      const { tokenize, decode } = await loadLanguageModel(model);
      const ids = tokenize(
        nouns(tokens)
          .map(({ text }) => text)
          .join('. '),
      );
      const text = decode(ids.slice(0, tokens));
      const [data, out] = ['data.jsonl', 'adapter'].map((name) => join(settings.folder, name));
      writeFileSync(data, `${JSON.stringify({ text })}\n`.repeat(batchSize));
      const task = { model, data, out, batchSize, recompute, steps: STEPS };
      let expected: number | undefined;
      const entrant = (name: string, command: string[], dtype: string): Entrant => ({
        name,
        async round() {
          let ms = 0;
          const { peakBytes } = timeCommand([...command, JSON.stringify({ ...task, dtype })], settings, (stdout) => {
            const { times, losses, version } = JSON.parse(stdout);
            if (!(Math.abs(losses[0] / (expected ??= losses[0]) - 1) < LOSS_TOLERANCE && losses.at(-1) < losses[0]))
              throw new Error(`${name} has the losses ${losses}, and the first should be near ${expected}`);
            versions.add(version);
            ms = median(times.slice(1));
          });
          return { ms, peakBytes };
        },
      });
      // Without instructions for it, PyTorch takes minutes for a step in bfloat16.
      const peers = Object.entries(PEERS).filter(
        ([, dtype]) => dtype === 'float32' || runtimeInfo().features.includes('bf16'),
      );
      return {
        entrants: [
          entrant('demitensor', [process.execPath, pathOf('contenders/finetune.js')], 'q4_0'),
          ...peers.map(([name, dtype]) => entrant(name, [python(), pathOf('python/finetune_peft.py')], dtype)),
        ],
        rate: (ms) => `${Number(((1000 * batchSize * tokens) / ms).toPrecision(3))} tokens/s`,
      };
    },
  };
}

export const FINE_TUNING_ROWS: readonly Row[] = [
  loraRow(4, 256, false, {
    speed: 1.5,
    text: '1.5x, in a third of its memory',
    meets: (ours, peer) => peer.ms / ours.ms >= 1.5 && ours.peakBytes! <= peer.peakBytes! / 3,
  }),
  loraRow(1, 2048, true, { text: 'under 1 GB', meets: (ours) => ours.peakBytes! < 1e9 }),
];
