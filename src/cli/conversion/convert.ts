import type { Command } from 'commander';
import { convertTo } from '../../convert/convert.js';
import { readConversion, type ConversionOptions } from '../../convert/options.js';
import { outputFor, type Output } from '../../io/bytes/sink.js';
import { orMisuse } from '../help.js';
import { sourceOf, STANDARD } from '../input.js';
import { interruptible } from '../interrupts.js';
import { printJson, printLines, standardOutput } from '../output.js';
import { withStages } from '../progress.js';
import { reportLines } from './report.js';

export type ConvertFlags = ConversionOptions & { readonly json?: boolean };

function destinationOf(output: string, replace = false): Output {
  if (output !== STANDARD) return outputFor('convert', output, { replace });
  return { ...outputFor('convert', standardOutput(), { replace }), name: 'standard output' };
}

export async function convert(
  input: string,
  output: string,
  { json, ...flags }: ConvertFlags,
  command: Command,
): Promise<void> {
  const options = orMisuse(command, () => readConversion(output, flags));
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
