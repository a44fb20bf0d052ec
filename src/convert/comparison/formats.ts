/** What `convert` would make of a file in each of several formats. */
import { option } from '../../core/audience.js';
import { selectTensors } from '../../io/globs.js';
import { advancing } from '../../io/progress.js';
import type { OpenContents } from '../../io/reading.js';
import { coverageOf, titleOf, type Coverage } from '../../reports/coverage.js';
import { bytesToSurvey, planSurvey } from '../../reports/file-survey.js';
import { surveyPage } from '../../reports/page.js';
import { choicesOf, USUAL_CHOICES } from '../../reports/planning/choices.js';
import { notesOn } from '../../reports/survey-text.js';
import type { Survey } from '../../reports/survey.js';
import { spelt } from '../options.js';
import type { FormatsOptions } from './options.js';
import { withPage } from './page-file.js';

/** What `compare` finds of one file: the size and the error in the weights that each format would give it. */
export interface FormatsReport extends Survey {
  /** The file that was read. */
  readonly file: string;
  /** What part of a model that is, unless it is all of it. */
  readonly coverage: Coverage;
  /** The page that was written. */
  readonly html?: string;
  /** What the user should know. The wording may change. */
  readonly notes: readonly string[];
}

export function compareFormats(file: OpenContents, options: FormatsOptions): Promise<FormatsReport> {
  const { to = USUAL_CHOICES, tensor, keep = [], html } = options;
  const choices = spelt('compare', 'to', String(to), choicesOf);
  async function measure(): Promise<FormatsReport> {
    const tensors = tensor ? selectTensors(file, option('tensor'), tensor) : file.tensors;
    const surveyor = planSurvey(file, choices, { chosen: tensors, keep: selectTensors(file, option('keep'), keep) });
    const result = await surveyor(tensors, advancing(options, 'survey', bytesToSurvey(tensors)));
    const notes = [...(file.notes ?? []), ...notesOn(result)];
    return { file: file.name, coverage: coverageOf(file, result.tensors.length), html, ...result, notes };
  }
  return withPage(file, options, measure, (report) =>
    surveyPage(titleOf(file.name, report.coverage), report, choices, file.notes),
  );
}
