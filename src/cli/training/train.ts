import { setImmediate as pause } from 'node:timers/promises';
import { DemitensorError } from '../../core/errors.js';
import { currentLaunch } from '../../interop/mpi/launcher.js';
import { openMpi } from '../../interop/mpi/open.js';
import { fileError } from '../../io/messages.js';
import { save } from '../../io/save.js';
import { batches } from '../../nn/batches.js';
import { atRoot, broadcastJson, type Group } from '../../nn/group.js';
import { formatCount, sum } from '../../reports/text.js';
import { interruptible } from '../interrupts.js';
import { printLines } from '../output.js';
import { evaluator } from './evaluation.js';
import { filesIn, prepareFolder } from './folder.js';
import { Monitor } from './report.js';
import { checkResumable, metadataOf, samplingOf, type RunSettings } from './settings.js';
import { setUp, type Setup } from './setup.js';
import type { TrainFlags } from './setup.js';

const REPORTS = 20;

/** Several processes that each trained alone would write over each other's files. */
function checkAlone(): void {
  const { ranks = 1 } = currentLaunch() ?? {};
  if (ranks === 1) return;
  throw new DemitensorError(
    'MPI_ERROR',
    `this is one of ${ranks} processes that were started together; give --mpi to share the training among them, or start one`,
  );
}

/** Ranks that were given other files or flags would wait for each other for ever. */
function checkAgreed(group: Group, plan: string): void {
  const first = broadcastJson(group, plan);
  if (first !== plan) throw new DemitensorError('MPI_ERROR', `rank ${group.rank} has ${plan}, but rank 0 has ${first}`);
}

async function resume({ trainer, warnings }: Setup, path: string, settings: RunSettings, seed?: number): Promise<void> {
  const { metadata } = await trainer.restore(path);
  warnings.push(...checkResumable(path, metadata, settings));
  if ((seed ?? trainer.seed) !== trainer.seed)
    warnings.push(`--seed is ignored: the checkpoint has its own, ${trainer.seed}`);
}

export async function train(netPath: string, solverPath: string, flags: TrainFlags): Promise<void> {
  if (!flags.mpi) checkAlone();
  const group = flags.mpi ? openMpi() : undefined;
  const { rank, size: ranks } = group ?? { rank: 0, size: 1 };
  const setup = await setUp(netPath, solverPath, flags, group);
  const { net, solver, trainer, train: samples, test, warnings } = setup;
  const steps = flags.maxIter ?? solver.steps;
  if (steps === undefined)
    throw fileError(
      'INVALID_FILE',
      solverPath,
      'does not say how many steps to take; add max_iter, or give --max-iter',
    );

  const batchSize = solver.batchSize * ranks;
  const { fakeQuantize, lossScale } = flags;
  const settings = { batchSize, rows: samples?.data.shape[0], dtype: setup.dtype, fakeQuantize, lossScale };
  const metadata = metadataOf(settings);
  if (group) checkAgreed(group, `${steps} steps on ${samplingOf(settings)}`);
  const files = flags.out === undefined ? undefined : filesIn(flags.out);
  if (files) {
    const resumes = broadcastJson(group, await atRoot(group, () => prepareFolder(flags.out!, flags)));
    if (resumes) await resume(setup, files.checkpoint, settings, flags.seed);
    else if (flags.resume) warnings.push(`there is no ${files.checkpoint}, so training starts from the beginning`);
  }
  if (rank === 0 && !flags.json && warnings.length > 0)
    printLines(
      warnings.map((warning) => `Warning: ${warning}`),
      process.stderr,
    );

  const end = Math.max(steps, trainer.steps);
  const batchAt = samples ? batches(samples, { size: solver.batchSize, seed: trainer.seed, group }) : () => ({});
  const evaluate = evaluator(net, trainer, group);
  const checkpoint = async (): Promise<void> => files && trainer.save(files.checkpoint, { metadata });
  const isDue = (interval = Infinity): boolean => trainer.steps % interval === 0 && trainer.steps < end;
  const displayInterval = solver.displayInterval ?? Math.ceil(end / REPORTS);
  const monitor = new Monitor(trainer.steps, end, displayInterval, rank > 0 ? 'none' : flags.json ? 'json' : 'text');

  const run = async (signal?: AbortSignal): Promise<void> => {
    try {
      while (trainer.steps < end && !signal?.aborted) {
        const start = performance.now();
        const result = trainer.step(batchAt(trainer.steps));
        monitor.stepped(trainer.steps, result, performance.now() - start);
        if (test && isDue(solver.testInterval)) monitor.tested(trainer.steps, evaluate(test));
        if (isDue(flags.checkpointEvery ?? solver.checkpointInterval)) await checkpoint();
        // Signals and output wait for the event loop.
        await pause();
      }
    } finally {
      monitor.stop();
    }
    await checkpoint();
    if (signal?.aborted)
      printLines(
        [`Stopped after step ${formatCount(trainer.steps)}; --resume goes on from ${files!.checkpoint}`],
        process.stderr,
      );
    else if (files)
      await atRoot(group, () =>
        save(files.model, new Map([...trainer.params, ...trainer.state]), { metadata: { format: 'pt' } }),
      );
  };
  // Ranks would hear a signal at different steps, so under MPI it just ends them.
  await (group || !files ? run() : interruptible(run));

  monitor.report({
    net: net.name,
    dtype: setup.dtype,
    parameters: sum(Array.from(trainer.params.values(), ({ size }) => size)),
    batchSize,
    ranks,
    lossScale: trainer.lossScale,
    evaluatedOn: test ? 'test' : samples ? 'train' : 'dummy',
    evaluation: evaluate(test ?? samples),
    files: files ?? {},
    warnings,
  });
}
