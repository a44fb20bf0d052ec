import type { Command } from 'commander';
import { compare as run } from '../../convert/comparison/compare.js';
import { readComparison, type ComparisonOptions } from '../../convert/comparison/options.js';
import type { ListedTarget } from '../../reports/planning/target-list.js';
import { orMisuse } from '../help.js';
import { readText, sourceOf, STANDARD } from '../input.js';
import { interruptible } from '../interrupts.js';
import { printJson, printLines } from '../output.js';
import { withStages } from '../progress.js';
import { reportLines } from './report.js';
import { surveyLines } from './survey.js';

export interface CompareFlags extends Omit<ComparisonOptions, 'to'> {
  readonly to?: readonly ListedTarget[];
  readonly json?: boolean;
}

const DIFFERENT = 1;

export async function compare(
  a: string,
  b: string | undefined,
  { json, to, ...flags }: CompareFlags,
  command: Command,
): Promise<void> {
  const options = orMisuse(command, () =>
    readComparison({ ...flags, to: to?.map(({ label }) => label) }, b !== undefined),
  );
  if (flags.html === STANDARD) command.error('--html needs a file, such as report.html');
  if (a === STANDARD && b === STANDARD) command.error('only one input can be standard input');
  async function print<Report extends object>(
    task: (own: ComparisonOptions) => Promise<Report>,
    linesOf: (report: Report) => string[],
  ): Promise<Report> {
    const report = await interruptible((signal) =>
      withStages((onProgress) => task({ ...options, signal, onProgress })),
    );
    if (json) printJson(report);
    else printLines(linesOf(report));
    return report;
  }
  if (flags.text !== undefined) {
    const [text, { modelsLines, costsLines }] = await Promise.all([readText(flags.text), import('./quality.js')]);
    if (b === undefined) return void (await print((own) => run(sourceOf(a), { ...own, text }), costsLines));
    return void (await print((own) => run(sourceOf(a), sourceOf(b), { ...own, text }), modelsLines));
  }
  if (b === undefined) return void (await print((own) => run(sourceOf(a), own), surveyLines));
  const { same } = await print((own) => run(sourceOf(a), sourceOf(b), own), reportLines);
  if (!same) process.exitCode ??= DIFFERENT;
}
