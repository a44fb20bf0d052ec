import { finetune } from '../../models/fine-tuning/finetune.js';
import type { FinetuneOptions, FinetuneReport, FinetuneStep } from '../../models/fine-tuning/options.js';
import { counted, formatCount } from '../../reports/text.js';
import { sourceOf } from '../input.js';
import { interruptible } from '../interrupts.js';
import { noteLines, printJson, printLines } from '../output.js';
import { withStages } from '../progress.js';
import { groupFor } from '../training/joining.js';
import { curveLines, figure, Monitor } from '../training/monitor.js';

export interface FinetuneFlags extends Omit<FinetuneOptions, 'test'> {
  readonly out: string;
  readonly test?: string;
  readonly queryPrefix?: string;
  readonly documentPrefix?: string;
  readonly mpi?: boolean;
  readonly json?: boolean;
}

function reportLines(report: FinetuneReport): string[] {
  const { tests, resumedAt, steps, batchSize, truncated } = report;
  const [first, last] = [tests[0], tests.at(-1)!];
  const best = tests.reduce((least, each) => (each.loss < least.loss ? each : least), last);
  const speed = steps > resumedAt ? `, ${figure(report.seconds / (steps - resumedAt))} s each` : '';
  const notes = [
    truncated > 0 && `${formatCount(truncated)} of the records had too many tokens, and only their starts were read`,
    !first && 'there were too few examples to hold any out; --test FILE gives some',
    first &&
      best.loss < 0.99 * last.loss &&
      `the held-out loss was lower at step ${formatCount(best.step)}; try fewer --steps or a lower --rate`,
  ];
  return [
    ...curveLines(report.curve, resumedAt),
    `Trained ${counted(report.parameters, 'parameter')} on ${counted(report.examples, 'example')}: ${counted(steps, 'step')} of ${formatCount(batchSize)}${speed}`,
    ...(first
      ? [
          `Loss on ${formatCount(report.heldOut)} held out: ${figure(first.loss)} at step ${formatCount(first.step)}, and ${figure(last.loss)} at the end`,
        ]
      : []),
    `Saved ${report.files.join(', ')}`,
    ...noteLines(notes.filter((note) => typeof note === 'string')),
  ];
}

export async function finetuneCommand(model: string, data: string, flags: FinetuneFlags): Promise<void> {
  const { out, test, queryPrefix, documentPrefix, mpi, json, ...rest } = flags;
  const group = groupFor(mpi);
  const output = group?.rank ? 'none' : json ? 'json' : 'text';
  const given = Object.entries({ query: queryPrefix, document: documentPrefix }).filter(
    ([, text]) => text !== undefined,
  );
  const prefixes = given.length > 0 ? (Object.fromEntries(given) as Record<string, string>) : undefined;
  let [monitor, done]: [Monitor?, number?] = [];

  const report = await interruptible((signal) =>
    withStages(async (onProgress) => {
      const onStep = ({ step, steps, loss, rate, heldOutLoss }: FinetuneStep): void => {
        monitor ??= new Monitor(step, steps, output);
        if (flags.resume && step === 0) monitor.say(`${out} has no steps to resume from, so this starts at the first`);
        if (loss !== undefined) monitor.stepped((done = step), { loss, rate: rate! });
        if (heldOutLoss !== undefined) monitor.say(`Step ${formatCount(step)}: held-out loss ${figure(heldOutLoss)}`);
      };
      try {
        return await finetune(model, sourceOf(data), out, {
          ...rest,
          ...{ group, prefixes, signal, onProgress, onStep },
          test: test === undefined ? undefined : sourceOf(test),
        });
      } catch (error) {
        if (signal.aborted && error === signal.reason && done !== undefined)
          monitor!.say(`Stopped after step ${formatCount(done)}; --resume goes on from there`);
        throw error;
      } finally {
        monitor?.stop();
      }
    }),
  );
  if (output === 'json') printJson(report);
  else if (output === 'text') printLines(reportLines(report));
}
