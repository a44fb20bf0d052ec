/** A matrix taken as embeddings: what each format would cost a search of its rows. */
import { plotAgainstSize } from '../../src/reports/error-plot.js';
import { markup, tableOf, type Markup } from '../../src/reports/markup.js';
import type { RecallReport } from '../../src/reports/recall.js';
import { hasRowsForRecall, recallAdvice, recallColumns } from '../../src/reports/recall-text.js';
import { counted, formatPercent } from '../../src/reports/text.js';
import type { ListedTensor } from '../protocol.js';
import { find, section } from './dom.js';
import { Task } from './task.js';
import type { Model } from './view.js';

const METRICS: readonly RecallReport['metric'][] = ['cosine', 'dot', 'euclidean'];

function recallSections(report: RecallReport): Markup {
  const { rows, sample, k, formats, recommended, notes } = report;
  const isRecommended = (outcome: { format: string }): boolean =>
    recommended.some(({ format }) => format === outcome.format);
  const plot = plotAgainstSize({
    byteLength: formats[0].byteLength,
    points: formats.map((outcome) => ({ ...outcome, error: 1 - outcome.recall, best: isRecommended(outcome) })),
    baseTitle: formats[0].format,
    sizeTitle: 'size',
    errorTitle: 'neighbours missed',
    formatError: formatPercent,
  });
  return markup`<ul class="picks"><li>${recallAdvice(report)}</li></ul>
${tableOf(recallColumns(report), formats, isRecommended)}
<p>Recall is the share of a row's ${String(k)} nearest neighbours that a format still finds, over ${counted(sample, 'query', 'queries')}
among ${counted(rows, 'row')}. The speeds are this browser's, on one thread.</p>
<ul>${notes.map((note) => markup`<li>${note}</li>`)}</ul>${plot}`;
}

/** Nothing for a tensor that cannot be embeddings. */
export function recallOf({ connection }: Model, { index, shape, dtype }: ListedTensor): Task | undefined {
  if (dtype === 'bool' || shape.length !== 2 || shape[1] < 2 || !hasRowsForRecall(shape[0])) return undefined;
  const fields = section(
    'corner',
    markup`<h2>Recall against size</h2><label>nearest by
<select>${METRICS.map((metric) => markup`<option>${metric}</option>`)}</select></label>`,
  );
  const recall = new Task('recall', 'Search its rows in each format', async (watch) => {
    const metric = METRICS[find<HTMLSelectElement>('select', fields).selectedIndex];
    return recallSections(await connection.call('recall', { index, metric }, watch));
  });
  fields.addEventListener('change', () => void recall.start());
  recall.element.prepend(fields);
  recall.stop('If the rows are embeddings, this says which format to keep them in.');
  return recall;
}
