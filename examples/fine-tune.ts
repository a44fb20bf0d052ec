/** Teaches the model's last layers, in bfloat16, which of WordNet's categories a noun's definition belongs to. */
import { mkdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { compile, tensor, type Tensor } from 'demitensor';
import { load } from 'demitensor/io';
import { downloadModel, loadEmbedder } from 'demitensor/models';
import { adamW, batches, crossEntropy, layers, linearSchedule, Trainer, type Context } from 'demitensor/nn';
import { bert, type Config, type Tokens } from './support/bert.js';
import { MINILM } from './support/model.js';
import { CATEGORIES, nouns } from './support/wordnet.js';

const { values: options } = parseArgs({
  options: {
    model: { type: 'string', default: MINILM },
    layers: { type: 'string', default: '2' },
    steps: { type: 'string', default: '200' },
    checkpoint: { type: 'string', default: '.cache/fine-tuned.safetensors' },
  },
});
const [steps, BATCH, TOKENS] = [Number(options.steps), 32, 24];
const folder = await downloadModel(options.model);
const config: Config = JSON.parse(await readFile(join(folder, 'config.json'), 'utf8'));
const { tensors: pretrained } = await load(join(folder, 'model.safetensors'));
const { tokenize } = await loadEmbedder(folder);
const encode = bert(config);

type Examples = Tokens & { labels: Tensor };

function examplesOf(some: ReturnType<typeof nouns>): Examples {
  // A text that is cut short keeps its closing token.
  const rows = some.map(({ text }) => tokenize(text)).map((ids) => ids.toSpliced(TOKENS - 1, ids.length - TOKENS));
  const integers = (values: number[] | number[][]): Tensor => tensor(values, { dtype: 'int32' });
  return {
    ids: integers(rows.map((ids) => ids.concat(Array(TOKENS - ids.length).fill(0)))),
    lengths: integers(rows.map((ids) => ids.length)),
    labels: integers(some.map(({ category }) => category)),
  };
}
const all = nouns(6400);
const training = examplesOf(all.filter((_, at) => at % 25 !== 0));
const heldOut = examplesOf(all.filter((_, at) => at % 25 === 0));

const head = layers.linear('classifier', config.hidden_size, CATEGORIES.length);
const logitsOf = (tokens: Tokens, context: Context): Tensor => head.apply(encode(tokens, context), context);

const firstTuned = config.num_hidden_layers - Number(options.layers);
const tuned = [...pretrained].filter(([name]) => Number(/^encoder\.layer\.(\d+)/.exec(name)?.[1]) >= firstTuned);
const trainer = new Trainer({
  params: new Map([...tuned, ...head.init({ seed: 1 }).params]),
  frozen: pretrained,
  loss: (batch: Examples, context) => crossEntropy(logitsOf(batch, context), batch.labels),
  optimizer: adamW({ rate: linearSchedule({ rate: 3e-4, steps, warmup: Math.floor(steps / 10) }) }),
  // The head starts from nothing.
  multipliers: (name) => ({ rate: name.startsWith('classifier') ? 100 : 1 }),
  dtype: 'bfloat16',
  clipNorm: 1,
  seed: 1,
});

const batchAt = batches(training, { size: BATCH, seed: 1 });
while (trainer.steps < steps) {
  const { loss } = trainer.step(batchAt(trainer.steps));
  if (trainer.steps % 20 === 0) console.log(`step ${trainer.steps}: loss ${loss.toFixed(3)}`);
}

const accuracyOn = compile((examples: Examples) =>
  logitsOf(examples, trainer.context).argmax({ axis: 1 }).eq(examples.labels).mean(),
);
console.log(`held-out accuracy: ${Number(accuracyOn(heldOut).item()).toFixed(3)}`);
await mkdir(dirname(options.checkpoint), { recursive: true });
await trainer.save(options.checkpoint);
console.log(`Saved ${options.checkpoint}`);
