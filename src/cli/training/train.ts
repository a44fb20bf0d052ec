import { join } from 'node:path';
import type { Command } from 'commander';
import {
  checkTogether,
  type TrainOptions,
  type TrainReport,
  type TrainStep,
} from '../../interop/caffe/training/options.js';
import { train } from '../../interop/caffe/training/train.js';
import { CHECKPOINT } from '../../nn/run-folder.js';
import { formatCount } from '../../reports/text.js';
import { orMisuse } from '../help.js';
import { sourceOf } from '../input.js';
import { interruptible } from '../interrupts.js';
import { printJson, printLines } from '../output.js';
import { withStages } from '../progress.js';
import { groupFor } from './joining.js';
import { Monitor } from './monitor.js';
import { describeTest, reportLines } from './report.js';

export interface TrainFlags extends TrainOptions {
  readonly train?: string;
  readonly test?: string;
  readonly weights?: string;
  readonly out?: string;
  readonly maxIter?: number;
  readonly mpi?: boolean;
  readonly json?: boolean;
}

export async function trainCommand(net: string, solver: string, flags: TrainFlags, command: Command): Promise<void> {
  const { maxIter, mpi, json, ...rest } = flags;
  orMisuse(command, () => checkTogether(rest));
  const group = groupFor(mpi);
  const output = group?.rank ? 'none' : json ? 'json' : 'text';
  const [data, test, weights] = [flags.train, flags.test, flags.weights].map((each) => each && sourceOf(each));
  const options = { ...rest, train: data, test, weights, steps: maxIter, group };
  let [monitor, done]: [Monitor?, number?] = [];

  function onStep({ step, steps, loss, rate, test, warnings, displayInterval }: TrainStep): void {
    if (output === 'text' && warnings?.length)
      printLines(
        warnings.map((warning) => `Warning: ${warning}`),
        process.stderr,
      );
    monitor ??= new Monitor(step, steps, output, displayInterval);
    if (loss !== undefined) monitor.stepped((done = step), { loss, rate: rate! });
    if (test) monitor.say(`Step ${formatCount(step)}: test ${describeTest(test)}`);
  }

  async function run(signal?: AbortSignal): Promise<TrainReport> {
    try {
      return await withStages((onProgress) => train(net, solver, { ...options, signal, onProgress, onStep })).finally(
        () => monitor?.stop(),
      );
    } catch (error) {
      if (signal?.aborted && error === signal.reason && done !== undefined)
        printLines(
          [`Stopped after step ${formatCount(done)}; --resume goes on from ${join(flags.out!, CHECKPOINT)}`],
          process.stderr,
        );
      throw error;
    }
  }

  // With nothing to save, or under MPI, a signal just ends the process.
  const report = await (group || flags.out === undefined ? run() : interruptible(run));
  if (output === 'json') printJson(report);
  else if (output === 'text') printLines(reportLines(report));
}
