/** What models make of a text, as text. */
import type { ModelFormatsReport } from '../../convert/evaluation/judge.js';
import type { ModelsReport } from '../../convert/evaluation/models.js';
import { costColumns, describeJudging, qualityColumns } from '../../convert/evaluation/presenting.js';
import { smallestFirst } from '../../reports/survey-text.js';
import { formatBytes } from '../../reports/text.js';
import { tableLines } from '../output.js';

export function modelsLines(report: ModelsReport): string[] {
  return [
    `${report.b} against ${report.a}`,
    '',
    ...tableLines(qualityColumns(report), [report]),
    '',
    describeJudging(report),
  ];
}

export function costsLines({ file, html, byteLength, formats }: ModelFormatsReport): string[] {
  return [
    `${file}: ${formatBytes(byteLength)}`,
    '',
    ...tableLines(costColumns(formats[0]), smallestFirst(formats)),
    '',
    describeJudging(formats[0]),
    ...(html === undefined ? [] : [`Wrote ${html}`]),
  ];
}
