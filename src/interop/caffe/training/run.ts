/** The steps of `train`, with its tests and checkpoints. */
import { invalidArgument } from '../../../core/arguments.js';
import { advise, option } from '../../../core/audience.js';
import { nextTurn } from '../../../core/host.js';
import { sum } from '../../../core/numbers.js';
import { diskFor, pathIn } from '../../../io/bytes/disk.js';
import type { Source } from '../../../io/bytes/source.js';
import type { Spool } from '../../../io/bytes/spool.js';
import { fileError } from '../../../io/messages.js';
import { save } from '../../../io/save.js';
import { batches } from '../../../nn/batches.js';
import { LossCurve } from '../../../nn/curve.js';
import { atRoot, broadcastJson, checkAgreed, meansOver, readPlace } from '../../../nn/group.js';
import { CHECKPOINT, prepareFolder } from '../../../nn/run-folder.js';
import { arange } from '../../../tensor/creation.js';
import type { NetBatch } from '../node.js';
import { evaluator } from './evaluation.js';
import { readTrainOptions, TRAIN, type TrainOptions, type TrainReport, type TrainStep } from './options.js';
import { checkResumable, metadataOf, samplingOf, type RunSettings } from './settings.js';
import { setUp, type Setup } from './setup.js';

const MODEL = 'model.safetensors';

type Files = Required<Pick<TrainReport, 'checkpoint' | 'model'>>;

/** The trainer goes on from the folder's checkpoint, if that is asked for. */
async function openFolder(
  folder: string,
  { trainer, warnings }: Setup,
  settings: RunSettings,
  options: TrainOptions,
): Promise<Files> {
  const { group, seed, resume } = options;
  const [checkpoint, model] = [CHECKPOINT, MODEL].map((name) => diskFor(folder).paths.join(folder, name));
  if (broadcastJson(group, await atRoot(group, () => prepareFolder(folder, [MODEL], options)))) {
    const { metadata } = await trainer.restore(checkpoint);
    warnings.push(...checkResumable(checkpoint, metadata, settings));
    if ((seed ?? trainer.seed) !== trainer.seed)
      warnings.push(`${option('seed')} is ignored: the checkpoint has its own, ${trainer.seed}`);
  } else if (resume) warnings.push(`there is no ${checkpoint}, so training starts from the beginning`);
  return { checkpoint, model };
}

function batchesOf({ solver, trainer, train }: Setup, { group }: TrainOptions): (step: number) => Promise<NetBatch> {
  if (!train) return async () => ({});
  const rows = arange(train.data.shape[0], { dtype: 'int32' });
  const indicesAt = batches(rows, { size: solver.batchSize, seed: trainer.seed, group });
  return async (step) => {
    const indices = indicesAt(step);
    return { data: await train.data.take(indices), label: train.label?.take(indices) };
  };
}

/** Ranks hear a signal at different times, and must stop at the same step. If none has one, they need not keep asking. */
function stopping({ group, signal }: TrainOptions): () => boolean {
  const atAnyRank = (holds: unknown): boolean => meansOver(group, [holds ? 1 : 0])[0] > 0;
  return atAnyRank(signal) ? () => atAnyRank(signal?.aborted) : () => false;
}

async function run(
  setup: Setup,
  steps: number,
  folder: string | undefined,
  options: TrainOptions,
): Promise<TrainReport> {
  const { net, solver, trainer, train: samples, test, dtype, warnings } = setup;
  const { group, signal, fakeQuantize, lossScale = true, onStep, onProgress } = options;
  const ranks = readPlace(TRAIN, group).size;
  const batchSize = solver.batchSize * ranks;
  const settings = { batchSize, rows: samples?.data.shape[0], dtype, fakeQuantize, lossScale };
  checkAgreed(group, `${steps} steps on ${samplingOf(settings)}`);
  const files = folder === undefined ? undefined : await openFolder(folder, setup, settings, options);

  const [first, end] = [trainer.steps, Math.max(steps, trainer.steps)];
  const [batchAt, evaluate, isStopped] = [batchesOf(setup, options), evaluator(net, trainer, group), stopping(options)];
  const checkpoint = async (): Promise<void> =>
    files && trainer.save(files.checkpoint, { metadata: metadataOf(settings) });
  const isDue = (interval = Infinity): boolean => trainer.steps % interval === 0 && trainer.steps < end;
  const tell = (news: Partial<TrainStep>): void => {
    onProgress?.({ stage: 'steps', done: trainer.steps, total: end });
    onStep?.({ step: trainer.steps, steps: end, ...news });
  };
  const curve = new LossCurve(first, end);
  const tests: TrainReport['tests'][number][] = [];
  let [skipped, milliseconds] = [0, 0];
  let trainLoss: number | null = null;

  tell({ warnings, displayInterval: solver.displayInterval });
  while (trainer.steps < end && !isStopped()) {
    const start = performance.now();
    const result = trainer.step(await batchAt(trainer.steps));
    milliseconds += performance.now() - start;
    skipped += Number(result.skipped);
    if (Number.isFinite(result.loss)) trainLoss = result.loss;
    curve.add(trainer.steps, result.loss);
    const found = test && isDue(solver.testInterval) ? await evaluate(test) : undefined;
    if (found) tests.push({ step: trainer.steps, loss: found.loss, accuracy: found.accuracy });
    tell({ ...result, ...(found && { test: tests.at(-1) }) });
    if (isDue(options.checkpointEvery ?? solver.checkpointInterval)) await checkpoint();
    await nextTurn();
  }
  // A run that is stopped before its first step must not replace an earlier run's checkpoint.
  if (trainer.steps > first || trainer.steps === end) await checkpoint();
  if (trainer.steps < end) throw signal?.reason ?? new DOMException('another process was stopped', 'AbortError');
  if (files)
    await atRoot(group, () =>
      save(files.model, new Map([...trainer.params, ...trainer.state]), { metadata: { format: 'pt' } }),
    );

  // A rank that left now would keep the others waiting.
  const { loss = null, accuracy = null, outputs } = await evaluate(test ?? samples, group ? undefined : signal);
  return {
    net: net.name,
    dtype,
    parameters: sum(Array.from(trainer.params.values(), ({ size }) => size)),
    batchSize,
    ranks,
    lossScale: trainer.lossScale,
    evaluatedOn: test ? 'test' : samples ? 'train' : 'dummy',
    warnings,
    iterations: end,
    resumedAt: first,
    skipped,
    seconds: milliseconds / 1000,
    trainLoss,
    loss,
    accuracy,
    outputs: Object.fromEntries(outputs),
    curve: curve.points,
    tests,
    ...files,
  };
}

export async function trainNet(net: Source, solver: Source, given?: TrainOptions): Promise<TrainReport> {
  const options = readTrainOptions(given);
  const folder = pathIn(TRAIN, options.out);
  if (options.out !== undefined && folder === undefined)
    throw invalidArgument(TRAIN, 'out', 'the path of a folder', options.out);
  const spools: Spool[] = [];
  try {
    const setup = await setUp(net, solver, options, spools);
    const steps = options.steps ?? setup.solver.steps;
    if (steps !== undefined) return await run(setup, steps, folder, options);
    const way = advise({ program: option('steps'), command: '--max-iter' });
    throw fileError(
      'INVALID_FILE',
      setup.solverFile,
      `does not say how many steps to take; add max_iter, or give ${way}`,
    );
  } finally {
    await Promise.all(spools.map((spool) => spool.close()));
  }
}
