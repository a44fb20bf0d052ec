/** A model's losses, as the columns of a table and as a page. */
import { plotAgainstSize } from '../../reports/error-plot.js';
import { markup, tableOf } from '../../reports/markup.js';
import { pageOf } from '../../reports/page.js';
import { smallestFirst } from '../../reports/survey-text.js';
import { counted, figureColumn, formatBytes, formatPercent, type Column } from '../../reports/text.js';
import {
  lossIn,
  type ModelCost,
  type ModelFormatsReport,
  type PredictionQuality,
  type Quality,
  type VectorQuality,
} from './judge.js';

const formatLoss = (loss: number): string =>
  loss < 1e-4 && loss > 0 ? loss.toExponential(1) : String(Number(loss.toPrecision(3)));

const PREDICTION_COLUMNS = [
  figureColumn<PredictionQuality>('KL', ({ kl }) => formatLoss(Math.max(kl, 0))),
  figureColumn<PredictionQuality>('±', ({ klError }) => formatLoss(Number(klError.toPrecision(2)))),
  figureColumn<PredictionQuality>('perplexity', ({ perplexity }) => perplexity.toFixed(3)),
  figureColumn<PredictionQuality>('same top token', ({ sameTop }) => formatPercent(sameTop)),
];
const VECTOR_COLUMNS = [
  figureColumn<VectorQuality>('mean cosine', ({ cosine }) => cosine.toFixed(6)),
  figureColumn<VectorQuality>('least cosine', ({ leastCosine }) => leastCosine.toFixed(6)),
  figureColumn<VectorQuality>('recall', ({ recall }) => recall.toFixed(3)),
];

/** For rows of the same kind as `like`. */
export const qualityColumns = (like: Quality): Column<Quality>[] =>
  ('kl' in like ? PREDICTION_COLUMNS : VECTOR_COLUMNS) as Column<Quality>[];

export const costColumns = (like: Quality): Column<ModelCost>[] => [
  { title: 'format', cell: ({ format }) => format },
  figureColumn('size', ({ byteLength }) => formatBytes(byteLength)),
  ...qualityColumns(like),
  { title: '', cell: ({ best }) => (best ? 'best' : '') },
];

export function describeJudging(quality: Quality): string {
  return 'kl' in quality
    ? `Over ${counted(quality.tokens, 'token')}, on which the reference's perplexity is ${quality.referencePerplexity.toFixed(3)}.`
    : `Over ${counted(quality.passages, 'passage')}. Recall is of each one's ${quality.k} nearest by the reference.`;
}

export function lossPage({ file, byteLength, formats }: ModelFormatsReport): string {
  const points = formats.map((cost) => ({ ...cost, error: lossIn(cost) }));
  const errorTitle = 'kl' in formats[0] ? 'KL divergence' : '1 − cosine';
  const body = markup`<p>What each format makes of a text, against the model as it is (${formatBytes(byteLength)}).
${describeJudging(formats[0])} Measured by demitensor, with no calibration.</p>
${tableOf(costColumns(formats[0]), smallestFirst(formats), ({ best }) => best)}
<h2>Loss against size</h2>
<p>Lower and further left is better. The filled points are the best choices: no other is both smaller and closer.</p>
${plotAgainstSize({ byteLength, points, sizeTitle: 'size of all tensors', errorTitle, formatError: formatLoss })}`;
  return pageOf(file, 'size and loss by format', body);
}
