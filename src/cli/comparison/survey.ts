/** What each format would cost a file, as text. */
import type { FormatsReport } from '../../convert/comparison/formats.js';
import { titleOf } from '../../reports/coverage.js';
import {
  BEST_MEANS,
  COST_COLUMNS,
  describeSurvey,
  recommendations,
  smallestFirst,
  summaryColumns,
} from '../../reports/survey-text.js';
import type { Cost, Survey } from '../../reports/survey.js';
import type { Column } from '../../reports/text.js';
import { noteLines, tableLines } from '../output.js';

function tensorLines({ tensors }: Survey): string[] {
  const rows = tensors.flatMap(({ name, costs }) =>
    smallestFirst(costs)
      .filter(({ relativeError }) => relativeError !== undefined)
      .map((cost) => ({ ...cost, name })),
  );
  const columns: Column<Cost & { name: string }>[] = [{ title: 'tensor', cell: ({ name }) => name }, ...COST_COLUMNS];
  return rows.length > 0 ? ['', ...tableLines(columns, rows)] : [];
}

export function surveyLines(result: FormatsReport): string[] {
  const { file, coverage, html, notes } = result;
  const summary = [
    `${titleOf(file, coverage)}: ${describeSurvey(result)}`,
    '',
    ...tableLines(summaryColumns(result), smallestFirst(result.formats)),
    '',
    ...recommendations(result),
    'The error is over all floating values, whether a format converts them or not.',
    BEST_MEANS,
    ...noteLines(notes),
  ];
  if (html !== undefined) return [...summary, '', `Wrote ${html}, which has each tensor's figures`];
  const details = result.tensors.length > 1 ? tensorLines(result) : [];
  // In a terminal they would push the summary out of sight.
  const tooLong = process.stdout.isTTY && details.length > 0 && summary.length + details.length >= process.stdout.rows;
  return [...summary, ...(tooLong ? ['', "For each tensor's figures, add --html report.html or | less"] : details)];
}
