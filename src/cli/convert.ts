import { stat } from 'node:fs/promises';
import { FLOAT64 } from '../formats/dtypes.js';
import { outputFor, type Output } from '../io/bytes/sink.js';
import { familyOf, formatToWrite } from '../io/choosing.js';
import { nameRows } from '../io/ids.js';
import { fileError } from '../io/messages.js';
import {
  checkOptions,
  namesOf,
  READER_OPTIONS,
  WRITER_OPTIONS,
  type ReaderOptions,
  type WriterOptions,
} from '../io/options.js';
import type { OpenContents } from '../io/reading.js';
import { GGUF } from '../io/registry.js';
import { writeFile } from '../io/writing.js';
import { isModel, withFileType } from '../reports/planning/llama.js';
import { planConversion } from '../reports/planning/plan.js';
import { targetOf, type TargetFlags } from '../reports/planning/target.js';
import { sum } from '../reports/text.js';
import { Converter } from './conversion/converter.js';
import { createReport, reportLines, type Report } from './conversion/report.js';
import { selectTensors } from './globs.js';
import { openInput, STANDARD } from './input.js';
import { printJson, printLines, standardOutput } from './output.js';
import { withProgress } from './progress.js';
import { isPartOf, notesOnOlderParts, writingFrom } from './replacing.js';

export interface ConvertFlags extends TargetFlags, ReaderOptions, WriterOptions {
  readonly outFormat?: WriterOptions['format'];
  readonly tensor?: readonly string[];
  readonly splitSize?: number;
  readonly keep?: readonly string[];
  readonly dropIds?: boolean;
  readonly dropColumns?: boolean;
  readonly force?: boolean;
  readonly json?: boolean;
}

/** A single file may be converted in place, but a model would not survive the loss of one of its shards. */
async function checkOverlap(file: OpenContents, output: string, force: boolean): Promise<void> {
  if (output === STANDARD || !(await isPartOf(file, output))) return;
  if (file.shards.length > 0) throw fileError('FILE_EXISTS', output, 'is a part of the input; choose another name');
  if (!force)
    throw fileError('FILE_EXISTS', output, 'is the input itself; --force replaces it, and the original is lost');
}

/** Writing would find this out too, but only after text had been parsed or standard input used up. */
async function checkFree(input: string, output: string): Promise<void> {
  const [read, written] = await Promise.all([input, output].map((path) => stat(path).catch(() => undefined)));
  if (!written?.isFile() || read?.isDirectory() || read?.ino === written.ino) return;
  throw fileError('FILE_EXISTS', output, 'exists already; --force replaces it');
}

function destinationOf(output: string, force: boolean): Output {
  if (output !== STANDARD) return outputFor('convert', output, { replace: force });
  return { ...outputFor('convert', standardOutput(), { replace: force }), name: 'standard output' };
}

/** Ids and columns go with their rows. */
function selected(file: OpenContents, globs: readonly string[] | undefined): OpenContents {
  const tensors = globs ? selectTensors(file, '--tensor', globs) : file.tensors;
  const ifKept = <T extends { count: number }>(part?: T): T | undefined =>
    part && nameRows(part, tensors) ? part : undefined;
  return { ...file, tensors, ids: ifKept(file.ids), columns: ifKept(file.columns) };
}

async function run(whole: OpenContents, output: string, options: WriterOptions, flags: ConvertFlags): Promise<Report> {
  const { keep = [], force = false, splitSize } = flags;
  const file = selected(whole, flags.tensor);
  await checkOverlap(file, output, force);
  const format = formatToWrite('convert', output, options, file.format === GGUF.name ? GGUF : undefined);
  const isGguf = familyOf(format) === GGUF.name;
  const target = targetOf(flags);
  const steps = planConversion(whole, {
    target,
    chosen: file.tensors,
    keep: selectTensors(whole, '--keep', keep),
    runnable: isGguf && isModel(file.metadata),
  });
  const changed = isGguf && target && steps.some(({ kept }) => !kept);
  const metadata = changed ? withFileType(file.metadata, target.name, target.scheme !== undefined) : file.metadata;
  return writingFrom(file, (signal) =>
    withProgress('Converting', sum(steps.map(({ stored }) => stored.byteLength)), async (advance) => {
      const converter = new Converter(file.name, target, advance);
      const tensors = steps.map((step) => converter.outgoing(step));
      const writing = {
        format,
        options,
        metadata,
        ids: flags.dropIds ? undefined : file.ids,
        columns: flags.dropColumns ? undefined : file.columns,
        required: ['ids'] as const,
        splitSize,
        signal,
      };
      const written = await writeFile(destinationOf(output, force), tensors, writing);
      const report = createReport(file, { ...written, format: familyOf(format), tensors }, steps, converter.losses);
      const older = isGguf ? await notesOnOlderParts(output, written.names) : [];
      return { ...report, notes: [...report.notes, ...written.notes, ...older] };
    }),
  );
}

export async function convert(input: string, output: string, flags: ConvertFlags): Promise<void> {
  // Before the input is read, which can take long.
  const { outFormat, vespaField } = flags;
  const { writerOptions: taken = [] } = formatToWrite('convert', output, { format: outFormat, vespaField });
  if (!flags.force && !flags.splitSize && output !== STANDARD) await checkFree(input, output);
  // A flag that readers have too is the output's only if its format takes it.
  const mine = namesOf(WRITER_OPTIONS).filter((name) => taken.includes(name) || !(name in READER_OPTIONS));
  const given = Object.fromEntries(mine.map((name) => [name, flags[name]]));
  const options = checkOptions('convert', WRITER_OPTIONS, { ...given, format: flags.outFormat });
  // Text is then rounded once, from all its digits.
  const textDtype = targetOf(flags)?.format && FLOAT64.name;
  const file = await openInput('convert', input, flags, { textDtype, shared: taken });
  try {
    const report = await run(file, output, options, flags);
    const stream = output === STANDARD ? process.stderr : process.stdout;
    if (flags.json) printJson(report, stream);
    else printLines(reportLines(report), stream);
  } finally {
    await file.close();
  }
}
