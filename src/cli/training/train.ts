import { join } from 'node:path';
import { setImmediate as pause } from 'node:timers/promises';
import { sum } from '../../core/numbers.js';
import type { NetBatch } from '../../interop/caffe/node.js';
import { fileError } from '../../io/messages.js';
import { save } from '../../io/save.js';
import { batches } from '../../nn/batches.js';
import { atRoot, broadcastJson, checkAgreed } from '../../nn/group.js';
import { CHECKPOINT, prepareFolder } from '../../nn/run-folder.js';
import { formatCount } from '../../reports/text.js';
import { arange } from '../../tensor/creation.js';
import { interruptible } from '../interrupts.js';
import { printLines } from '../output.js';
import { evaluator } from './evaluation.js';
import { groupFor } from './joining.js';
import { History } from './report.js';
import { checkResumable, metadataOf, samplingOf, type RunSettings } from './settings.js';
import { setUp, type Setup } from './setup.js';
import type { TrainFlags } from './setup.js';

const MODEL = 'model.safetensors';

async function resume({ trainer, warnings }: Setup, path: string, settings: RunSettings, seed?: number): Promise<void> {
  const { metadata } = await trainer.restore(path);
  warnings.push(...checkResumable(path, metadata, settings));
  if ((seed ?? trainer.seed) !== trainer.seed)
    warnings.push(`--seed is ignored: the checkpoint has its own, ${trainer.seed}`);
}

export async function train(netPath: string, solverPath: string, flags: TrainFlags): Promise<void> {
  const group = groupFor(flags.mpi);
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
  checkAgreed(group, `${steps} steps on ${samplingOf(settings)}`);
  const files =
    flags.out === undefined ? undefined : { checkpoint: join(flags.out, CHECKPOINT), model: join(flags.out, MODEL) };
  if (files) {
    const resumes = broadcastJson(group, await atRoot(group, () => prepareFolder(flags.out!, [MODEL], flags)));
    if (resumes) await resume(setup, files.checkpoint, settings, flags.seed);
    else if (flags.resume) warnings.push(`there is no ${files.checkpoint}, so training starts from the beginning`);
  }
  if (rank === 0 && !flags.json && warnings.length > 0)
    printLines(
      warnings.map((warning) => `Warning: ${warning}`),
      process.stderr,
    );

  const end = Math.max(steps, trainer.steps);
  const indicesAt =
    samples &&
    batches(arange(samples.data.shape[0], { dtype: 'int32' }), { size: solver.batchSize, seed: trainer.seed, group });
  const batchAt = async (step: number): Promise<NetBatch> => {
    const indices = indicesAt?.(step);
    return indices ? { data: await samples!.data.take(indices), label: samples!.label?.take(indices) } : {};
  };
  const evaluate = evaluator(net, trainer, group);
  const checkpoint = async (): Promise<void> => files && trainer.save(files.checkpoint, { metadata });
  const isDue = (interval = Infinity): boolean => trainer.steps % interval === 0 && trainer.steps < end;
  const history = new History(
    trainer.steps,
    end,
    rank > 0 ? 'none' : flags.json ? 'json' : 'text',
    solver.displayInterval,
  );

  const run = async (signal?: AbortSignal): Promise<void> => {
    try {
      while (trainer.steps < end && !signal?.aborted) {
        const start = performance.now();
        const result = trainer.step(await batchAt(trainer.steps));
        history.stepped(trainer.steps, result, performance.now() - start);
        if (test && isDue(solver.testInterval)) history.tested(trainer.steps, await evaluate(test));
        if (isDue(flags.checkpointEvery ?? solver.checkpointInterval)) await checkpoint();
        // Signals and output wait for the event loop.
        await pause();
      }
    } finally {
      history.stop();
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

  history.report({
    net: net.name,
    dtype: setup.dtype,
    parameters: sum(Array.from(trainer.params.values(), ({ size }) => size)),
    batchSize,
    ranks,
    lossScale: trainer.lossScale,
    evaluatedOn: test ? 'test' : samples ? 'train' : 'dummy',
    evaluation: await evaluate(test ?? samples),
    files: files ?? {},
    warnings,
  });
}
