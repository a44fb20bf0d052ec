import { checkChoice, checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { advancing, checkTask, TASK_OPTIONS, type TaskOptions } from '../io/progress.js';
import { choicesOf } from '../reports/planning/choices.js';
import type { RecallReport } from '../reports/recall.js';
import { prepareRecall, type Matrix } from '../reports/recall-report.js';
import { USUAL_K } from '../reports/recall-text.js';
import { formatShape } from '../reports/text.js';
import { partsIn } from '../tensor/parts.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { valueIn, type Tensor } from '../tensor/tensor.js';
import { spelt } from './options.js';

/** For `measureRecall`. */
export interface RecallOptions extends TaskOptions {
  /** `[queries, columns]`. By default they are rows from all over the corpus. */
  queries?: Tensor;
  /** How many neighbours each query has, 10 by default. */
  k?: number;
  /** `dot` by default, as in `search`. A `VectorIndex` goes by `cosine`. */
  metric?: RecallReport['metric'];
  /** The formats to try, such as `['bf16', 'rq2']`. By default they go from 16 bits down to 1. */
  to?: string | readonly string[];
  /** The most queries to use, 1,000 by default. */
  sample?: number;
  /** How many rows binary hands on to be rescored, 10 times `k` by default. */
  shortlist?: number;
}

const OPERATION = 'measureRecall';

function matrixOf(name: string, values: Tensor | QuantizedTensor, columns?: number): Matrix {
  if (!valueIn(values) && !partsIn(values))
    throw invalidArgument(OPERATION, name, 'a Tensor or a QuantizedTensor', values);
  const { shape } = values;
  if (shape.length !== 2 || shape.includes(0) || shape[1] !== (columns ?? shape[1])) {
    const problem = `must have shape [rows, ${columns ?? 'columns'}] and some values, not ${formatShape(shape)}`;
    throw new DemitensorError('INVALID_SHAPE', `${OPERATION}: ${name} ${problem}`);
  }
  return {
    rows: shape[0],
    columns: shape[1],
    read: async () => values.to('float32'),
    blame: (step) => step(),
    refusal: (problem) => new DemitensorError('INVALID_ARGUMENT', `${OPERATION}: ${name} ${problem}`),
  };
}

/**
 * Searches vectors in each of several formats, and reports each one's size, recall and speed, as `search --recall` does.
 * @example
 * ```ts
 * const { recommended } = await measureRecall(randn([200, 64], { seed: 1 }), { to: ['f16', 'rq1'] });
 * recommended[0]; // => { recall: 0.9, format: 'float16' }
 * ```
 */
export async function measureRecall(corpus: Tensor | QuantizedTensor, options?: RecallOptions): Promise<RecallReport> {
  const own = readOptions(OPERATION, options, ['queries', 'k', 'metric', 'to', 'sample', 'shortlist', ...TASK_OPTIONS]);
  const { queries, k = USUAL_K, metric = 'dot', to, sample = 1, shortlist = k } = own;
  checkTask(OPERATION, own);
  checkInteger(OPERATION, 'k', k, 1);
  checkInteger(OPERATION, 'sample', sample, 1);
  checkInteger(OPERATION, 'shortlist', shortlist, k);
  checkChoice(OPERATION, 'metric', metric, ['dot', 'cosine', 'euclidean']);
  const list = to === undefined ? undefined : String(to);
  if (list !== undefined) spelt(OPERATION, 'to', list, choicesOf);
  const vectors = matrixOf('the corpus', corpus);
  const given = queries === undefined ? undefined : matrixOf('queries', queries, vectors.columns);
  own.signal?.throwIfAborted();
  const measure = await prepareRecall(vectors, given, { ...own, to: list });
  return measure(advancing(own, 'survey'));
}
