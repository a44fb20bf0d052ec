/** From `finetune`'s arguments to a run that is ready to start. The data is checked before the weights are read. */
import { invalidArgument } from '../../core/arguments.js';
import { option } from '../../core/audience.js';
import { DemitensorError } from '../../core/errors.js';
import { pathIn, withoutSecrets } from '../../io/bytes/disk.js';
import type { Source } from '../../io/bytes/source.js';
import { atRoot, broadcastJson } from '../../nn/group.js';
import { prepareFolder } from '../../nn/run-folder.js';
import { seedFrom } from '../../nn/seeds.js';
import { zeros } from '../../tensor/creation.js';
import { rand } from '../../tensor/random.js';
import { adaptableIn, type Adapter, type Factors } from '../adapters/adapter.js';
import { readAdapter } from '../adapters/reading.js';
import { deviceFor } from '../device.js';
import { asEncoder } from '../encoding.js';
import { locate } from '../files/locate.js';
import { openModel, type OpenModel } from '../opening.js';
import { readSentenceModules } from '../sentence-modules.js';
import { contrastObjective } from './contrast.js';
import { Examples } from './examples.js';
import { nextTokenObjective } from './next-token.js';
import type { Objective } from './objective.js';
import { FINETUNE, type FinetuneOptions, type FinetuneReport } from './options.js';
import { train, type Split } from './run.js';
import { readKeptOptions, RESULT_FILES, saveAdapter, withKeptOptions } from './saving.js';

const USUAL_RANK = 16;
const [HELD_OUT_SHARE, MOST_HELD_OUT] = [20, 64];

/** As PEFT starts them: the product is zero, so the model starts as it was. */
function newFactors(
  open: OpenModel,
  { rank = USUAL_RANK, alpha = 2 * rank, seed = 0 }: FinetuneOptions,
): Adapter['factors'] {
  const entries = adaptableIn(open, true).map(({ stored, shape: [rows, columns] }): [string, Factors] => {
    const a = rand([rank, columns], { seed: seedFrom(seed, stored) })
      .mulAdd(2, -1)
      .div(Math.sqrt(columns));
    return [stored, { a, b: zeros([rows, rank]), scale: alpha / rank }];
  });
  return new Map(entries);
}

async function firstFactors(open: OpenModel, options: FinetuneOptions): Promise<Adapter['factors']> {
  if (options.adapter === undefined) return newFactors(open, options);
  const { factors, replaced } = await readAdapter(options.adapter, open, options);
  if (replaced.size === 0) return factors;
  throw new DemitensorError(
    'UNSUPPORTED_MODEL',
    `${FINETUNE}: the adapter has whole weights too, which would be lost; merge it with convert first`,
  );
}

/** Without a `test`, examples are held out at even distances, so that data in any order gives a fair sample. */
async function readSplit(
  examples: Examples,
  data: Source,
  objective: Objective,
  options: FinetuneOptions,
): Promise<Split> {
  await examples.add(data, objective, options);
  const { count } = examples;
  if (options.test !== undefined) await examples.add(options.test, objective, options);
  const share = options.test === undefined ? Math.min(Math.floor(count / HELD_OUT_SHARE), MOST_HELD_OUT) : 0;
  const distance = share < objective.leastBatchSize ? Infinity : Math.floor(count / share);
  const isHeld = (at: number): boolean => at >= count || (at % distance === distance - 1 && at < share * distance);
  const all = new Int32Array(examples.count).map((_, at) => at);
  const training = all.filter((at) => !isHeld(at));
  if (Math.min(training.length, options.batchSize ?? Infinity) >= objective.leastBatchSize)
    return { training, heldOut: all.filter(isHeld) };
  const problem = `each pair is compared with the others of its batch, so the data and ${option('batchSize')} need two at least`;
  throw new DemitensorError('INVALID_ARGUMENT', `${FINETUNE}: ${problem}`);
}

export async function finetuneInto(
  source: Source,
  data: Source,
  out: unknown,
  given: FinetuneOptions,
): Promise<FinetuneReport> {
  const { group, resume } = given;
  const folder = pathIn(FINETUNE, out);
  if (folder === undefined) throw invalidArgument(FINETUNE, 'the output', 'the path of a folder', out);
  const kept = resume ? broadcastJson(group, await atRoot(group, () => readKeptOptions(folder, given)))! : {};
  const options = withKeptOptions(given, kept);
  const sentence = await readSentenceModules(await locate(FINETUNE, source, options));
  const open = await openModel(FINETUNE, sentence.encoder, undefined, options);
  const examples = new Examples();
  try {
    const objective: Objective =
      open.architecture.family === 'decoder'
        ? await nextTokenObjective(open, options)
        : contrastObjective(asEncoder(FINETUNE, open, sentence, options), options);
    const factors = await firstFactors(open, options);
    const split = await readSplit(examples, data, objective, options);
    const resumes = broadcastJson(group, await atRoot(group, () => prepareFolder(folder, RESULT_FILES, options)))!;
    // The backward pass reads the weights in the order that they are stored in, so none is prepared.
    const loaded = await objective.load({ ...deviceFor(), settle: (weight) => weight });
    const run = { ...loaded, ...split, model: open.model, objective, examples, factors, folder, resumes };
    const { trained, checkpoint, ...report } = await train(run, options);
    const base = typeof source === 'string' ? withoutSecrets(source) : undefined;
    const files = broadcastJson(
      group,
      await atRoot(group, () => saveAdapter(folder, { factors: trained }, open, base)),
    )!;
    return { ...report, files: [...files, checkpoint] };
  } finally {
    await Promise.all([examples.close(), open.file.close()]);
  }
}
