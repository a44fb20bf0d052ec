/** `compare FILE`: what `convert` would make of a file in each of several formats. */
import { outputFor } from '../../io/bytes/sink.js';
import { fileError } from '../../io/messages.js';
import type { ReaderOptions } from '../../io/options.js';
import type { OpenContents } from '../../io/reading.js';
import { writeLayouts } from '../../io/writing.js';
import { coverageOf, titleOf } from '../../reports/coverage.js';
import { bytesToSurvey, planSurvey } from '../../reports/file-survey.js';
import { surveyPage } from '../../reports/page.js';
import { choicesOf, USUAL_CHOICES, type Choice } from '../../reports/planning/choices.js';
import type { ListedTarget } from '../../reports/planning/target-list.js';
import {
  BEST_MEANS,
  COST_COLUMNS,
  describeSurvey,
  notesOn,
  recommendations,
  smallestFirst,
  summaryColumns,
} from '../../reports/survey-text.js';
import type { Cost, Survey } from '../../reports/survey.js';
import type { Column } from '../../reports/text.js';
import { selectTensors } from '../globs.js';
import { openInput } from '../input.js';
import { noteLines, printJson, printLines, tableLines } from '../output.js';
import { withProgress } from '../progress.js';
import { isPartOf, writingFrom } from '../replacing.js';

export interface FormatsFlags extends ReaderOptions {
  readonly to?: readonly ListedTarget[];
  readonly tensor?: readonly string[];
  readonly keep?: readonly string[];
  readonly html?: string;
  readonly force?: boolean;
  readonly json?: boolean;
}

async function measure(
  file: OpenContents,
  choices: readonly Choice[],
  { tensor, keep = [] }: FormatsFlags,
  signal?: AbortSignal,
): Promise<Survey> {
  const tensors = tensor ? selectTensors(file, '--tensor', tensor) : file.tensors;
  const request = { chosen: tensors, keep: selectTensors(file, '--keep', keep) };
  const measureTensors = planSurvey(file, choices, request);
  return withProgress('Measuring', bytesToSurvey(tensors), (advance) =>
    measureTensors(tensors, (bytes) => {
      signal?.throwIfAborted();
      advance(bytes);
    }),
  );
}

/** The page is opened first, so that a name that will not do is refused before the long part. */
async function measureIntoPage(
  file: OpenContents,
  choices: readonly Choice[],
  path: string,
  flags: FormatsFlags,
): Promise<Survey> {
  if (await isPartOf(file, path))
    throw fileError('FILE_EXISTS', path, 'is the input; name a page, such as report.html');
  const output = outputFor('compare', path, { replace: flags.force ?? false });
  let result!: Survey;
  await writingFrom(file, (signal) => {
    async function* chunks(): AsyncGenerator<Uint8Array> {
      result = await measure(file, choices, flags, signal);
      const title = titleOf(file.name, coverageOf(file, result.tensors.length));
      yield new TextEncoder().encode(surveyPage(title, result, choices, file.notes));
    }
    return writeLayouts([[output, [{ chunks }]]], signal);
  });
  return result;
}

function tensorLines({ tensors }: Survey): string[] {
  const rows = tensors.flatMap(({ name, costs }) =>
    smallestFirst(costs)
      .filter(({ relativeError }) => relativeError !== undefined)
      .map((cost) => ({ ...cost, name })),
  );
  const columns: Column<Cost & { name: string }>[] = [{ title: 'tensor', cell: ({ name }) => name }, ...COST_COLUMNS];
  return rows.length > 0 ? ['', ...tableLines(columns, rows)] : [];
}

export async function compareFormats(input: string, flags: FormatsFlags): Promise<void> {
  const { to = USUAL_CHOICES, html } = flags;
  const choices = choicesOf(to);
  const file = await openInput('compare', input, flags);
  const measuring = html === undefined ? measure(file, choices, flags) : measureIntoPage(file, choices, html, flags);
  const result = await measuring.finally(file.close);
  const notes = [...(file.notes ?? []), ...notesOn(result)];
  const coverage = coverageOf(file, result.tensors.length);
  if (flags.json) return printJson({ file: file.name, coverage, html, ...result, notes });
  const summary = [
    `${titleOf(file.name, coverage)}: ${describeSurvey(result)}`,
    '',
    ...tableLines(summaryColumns(result), smallestFirst(result.formats)),
    '',
    ...recommendations(result),
    'The error is over all floating values, whether a format converts them or not.',
    BEST_MEANS,
    ...noteLines(notes),
  ];
  if (html !== undefined) return printLines([...summary, '', `Wrote ${html}, which has each tensor's figures`]);
  const details = result.tensors.length > 1 ? tensorLines(result) : [];
  // In a terminal they would push the summary out of sight.
  const tooLong = process.stdout.isTTY && details.length > 0 && summary.length + details.length >= process.stdout.rows;
  printLines([
    ...summary,
    ...(tooLong ? ['', "For each tensor's figures, add --html report.html or | less"] : details),
  ]);
}
