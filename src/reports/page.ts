/** A survey as one HTML file, which has no script and loads nothing. */
import { dtypeLabel } from '../io/format.js';
import type { Candidate } from './candidates.js';
import { errorPlot } from './error-plot.js';
import { markup, tableOf, type Markup } from './markup.js';
import { rangePlot } from './range-plot.js';
import { STYLE } from './style.js';
import {
  BEST_MEANS,
  COST_COLUMNS,
  describeSurvey,
  notesOn,
  outcomeOf,
  recommendations,
  smallestFirst,
  summaryColumns,
} from './survey-text.js';
import type { Survey, TensorCosts } from './survey.js';
import { formatBytes, formatCount, formatShape } from './text.js';

/** Each has a table of its own, and a browser has to lay them all out. */
const MOST_TENSORS = 2000;

/** In the file's order. Where they are too many, those that some format harms most. */
function shownOf(tensors: readonly TensorCosts[], most: number): TensorCosts[] {
  const harmTo = ({ costs }: TensorCosts): number =>
    Math.max(...costs.map(({ relativeError = 0, refused }) => (refused ? Number.MAX_VALUE : relativeError)));
  const worst = new Set(tensors.toSorted((a, b) => harmTo(b) - harmTo(a)).slice(0, most));
  return tensors.filter((tensor) => worst.has(tensor));
}

function detailsOf(tensor: TensorCosts): Markup {
  return markup`<p>${dtypeLabel(tensor)} ${formatShape(tensor.shape)}, ${formatBytes(tensor.byteLength)}</p>
${tableOf([...COST_COLUMNS, { title: '', cell: outcomeOf }], smallestFirst(tensor.costs))}`;
}

/** The plots and tables, which need `STYLE`. The page in page/ shows them too. */
export function surveySections(survey: Survey, candidates: readonly Candidate[], mostTensors: number): Markup {
  const { tensors, formats } = survey;
  const dtypes = candidates.flatMap(({ format }) => format ?? []);
  const shown = shownOf(tensors, mostTensors);
  const notes = notesOn(survey).map((note) => markup`<li>${note}</li>`);
  return markup`<h2>Size and error by format</h2>
<ul class="picks">${recommendations(survey).map((line) => markup`<li>${line}</li>`)}</ul>
${tableOf(summaryColumns(survey), smallestFirst(formats), ({ best }) => best)}
<p>The error is <span class="formula">‖after − before‖ / ‖before‖</span> over all floating values, whether a format
converts them or not. ${BEST_MEANS}</p>
<ul>${notes}</ul>
<h2>Error against size</h2>
<p>Lower and further left is better. The filled points are the best choices.</p>
${errorPlot(survey)}
<h2>Magnitudes against ranges</h2>
<p>Values to the right of a dtype's range overflow, and those to its left become zero or its smallest value. In the pale
part they lose precision. Schemes have no range of their own, since their scales move it to the values. The first bar
also holds everything smaller; zeros, Inf and NaN are left out.
${tensors.length > 1 && 'Select a tensor for its figures.'}</p>
${
  shown.length < tensors.length &&
  markup`<p>These are the ${formatCount(shown.length)} tensors with the highest errors.</p>`
}
${rangePlot(shown, dtypes, detailsOf)}`;
}

/** A whole file, with `subject` in its title. */
export function pageOf(title: string, subject: string, body: Markup): string {
  return markup`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}: ${subject}</title>
<style>${STYLE}</style>
<h1>${title}</h1>
${body}
</html>
`.source;
}

/** `notes` say how the file was read. */
export function surveyPage(
  title: string,
  survey: Survey,
  candidates: readonly Candidate[],
  notes: readonly string[] = [],
): string {
  const body = markup`<p>${describeSurvey(survey)}. Measured by demitensor.</p>
${notes.map((note) => markup`<p>Note: ${note}</p>`)}
${surveySections(survey, candidates, MOST_TENSORS)}`;
  return pageOf(title, 'size and error by format', body);
}
