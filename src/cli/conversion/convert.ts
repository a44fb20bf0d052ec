import type { Command } from 'commander';
import { convertTo } from '../../convert/convert.js';
import { readConversion, type ConversionOptions } from '../../convert/options.js';
import { outputFor, type Output } from '../../io/bytes/sink.js';
import { orMisuse } from '../help.js';
import { readText, sourceOf, STANDARD } from '../input.js';
import { interruptible } from '../interrupts.js';
import { printJson, printLines, standardOutput } from '../output.js';
import { withStages } from '../progress.js';
import { reportLines } from './report.js';

export interface ConvertFlags extends Omit<ConversionOptions, 'calibrate'> {
  readonly calibrate?: boolean | string;
  readonly calibrationTokens?: number;
  readonly json?: boolean;
}

function destinationOf(output: string, replace = false): Output {
  if (output !== STANDARD) return outputFor('convert', output, { replace });
  return { ...outputFor('convert', standardOutput(), { replace }), name: 'standard output' };
}

export async function convert(
  input: string,
  output: string,
  { json, calibrate: file, calibrationTokens: tokens, ...flags }: ConvertFlags,
  command: Command,
): Promise<void> {
  if (tokens !== undefined && !file) command.error('--calibration-tokens does nothing without --calibrate');
  if (file === STANDARD && input === STANDARD) command.error('only one input can be standard input');
  const calibrate = file && { text: file === true ? undefined : await readText(file), tokens };
  if (calibrate === '') command.error('--calibrate needs the name of a file, or nothing');
  const options = orMisuse(command, () => readConversion(output, { ...flags, calibrate }));
  if (output === STANDARD && !flags.outFormat) command.error('standard output needs an --out-format, such as jsonl');
  const report = await interruptible((signal) =>
    withStages((onProgress) =>
      convertTo(sourceOf(input), destinationOf(output, flags.force), { ...options, signal, onProgress }),
    ),
  );
  const stream = output === STANDARD ? process.stderr : process.stdout;
  if (json) printJson(report, stream);
  else printLines(reportLines(report), stream);
}
