/** Each query's nearest rows in a file. The corpus is streamed, so it need not fit in memory. */
import { checkChoice, checkInteger, invalidArgument, readOptions } from '../../core/arguments.js';
import { advise, option } from '../../core/audience.js';
import { DemitensorError } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { paced } from '../../core/pacing.js';
import { BOOL, FLOAT32, INT8, UINT1, UINT8 } from '../../formats/dtypes.js';
import { BINARY } from '../../formats/schemes.js';
import type { Source } from '../../io/bytes/source.js';
import { describeEntry, dtypeLabel } from '../../io/format.js';
import { fileError, tensorError } from '../../io/messages.js';
import type { RowId } from '../../io/options.js';
import { advancing, type TaskOptions } from '../../io/progress.js';
import { checkText } from '../../models/options.js';
import { METRICS, type Metric } from '../../ops/search.js';
import { USUAL_K } from '../../reports/recall-text.js';
import { counted, formatCount, formatShape } from '../../reports/text.js';
import { search } from '../../tensor/search.js';
import { valueIn, type Tensor } from '../../tensor/tensor.js';
import { checkInput, INPUT_OPTIONS, type InputOptions } from '../input.js';
import { misuse } from '../options.js';
import { idsOf, readVectors, slabsOf, withVectors, type Vectors } from './vectors.js';

/** For `searchFile`. Each file takes the options for reading that it has a use for. */
export interface SearchFileOptions extends InputOptions {
  /** How many rows to find for each query, 10 by default. */
  k?: number;
  /** `dot` by default, or `hamming` for a binary corpus. */
  metric?: Metric;
  /** A glob for the corpus's tensor, if its file has several matrices. */
  tensor?: string;
  /** The same for a file of queries. */
  queryTensor?: string;
  /** That file's `field`, if it is not the corpus's. An empty name undoes the corpus's. */
  queryField?: string;
  /** The same for `id`. */
  queryId?: string;
}

/** What `searchFile` found, as `search --json` gives it. */
export interface SearchFileReport {
  /** The file that was searched. */
  readonly corpus: string;
  /** The file of queries, unless they were a tensor. */
  readonly queries?: string;
  /** What the scores are. */
  readonly metric: Metric;
  /** At most the corpus's rows. */
  readonly k: number;
  /** For each query: its row, its id if its file has any, and the same of its matches, best first. */
  readonly results: readonly {
    readonly query: number;
    readonly id?: RowId;
    readonly matches: readonly { readonly row: number; readonly id?: RowId; readonly score: number }[];
  }[];
  /** What the user should know. The wording may change. */
  readonly notes: readonly string[];
}

type Match = SearchFileReport['results'][number]['matches'][number];

const OPERATION = 'searchFile';
const OF_QUERIES = ['queryTensor', 'queryField', 'queryId'] as const;

/** Matches are held in memory and printed as text. */
const MOST_MATCHES = 1_000_000;

/** The dtype to read the queries in. Bytes that are searched by their bits must stay bytes. */
function queryDtype(corpus: Vectors, queries: Vectors, metric: Metric): string {
  const [own, asked] = [corpus, queries].map(({ stored }) => dtypeLabel(describeEntry(stored)));
  if (metric !== 'hamming' || [BINARY, BOOL, UINT1].some(({ name }) => name === own)) return FLOAT32.name;
  const refuse = ({ file, stored }: Vectors, problem: string): Error =>
    tensorError('INVALID_DTYPE', file.name, stored.name, problem);
  if (own !== INT8.name && own !== UINT8.name)
    throw refuse(
      corpus,
      `is ${own}, but hamming needs bits; make them with ${advise({ program: "convert's to: 'binary'", command: 'convert --to binary' })}`,
    );
  if (asked !== own)
    throw refuse(queries, `is ${asked}, but the corpus is bits packed in ${own}; text takes ${option('dtype', own)}`);
  return own;
}

/** Best first, ties to the lower row and NaN last, as within a slab. */
async function nearest(
  queries: Tensor,
  corpus: Vectors,
  k: number,
  metric: Metric,
  task: TaskOptions,
): Promise<Match[][]> {
  const sign = metric === 'euclidean' || metric === 'hamming' ? 1 : -1;
  const order = (a: Match, b: Match): number =>
    Number(Number.isNaN(a.score)) - Number(Number.isNaN(b.score)) || sign * (a.score - b.score) || a.row - b.row;
  const best = times(queries.shape[0], (): Match[] => []);
  let done = 0;
  for await (const slab of slabsOf(corpus, advancing(task, 'search', corpus.stored.byteLength))) {
    const found = await paced(task.signal, () => search(queries, slab, { k, metric }));
    const [rows, scores, width] = [
      found.indices.data as Int32Array,
      found.scores.data as Float32Array,
      found.indices.shape[1],
    ];
    best.forEach((matches, query) => {
      const last = matches[k - 1];
      for (let at = query * width; at < (query + 1) * width; at++) {
        const match = { row: done + rows[at], score: scores[at] };
        if (last && order(match, last) > 0) break;
        matches.push(match);
      }
      matches.sort(order).splice(k);
    });
    done += slab.shape[0];
  }
  return best;
}

function asRows(queries: Tensor, { columns }: Vectors): Tensor {
  const { shape } = queries;
  if (shape.length <= 2 && shape.at(-1) === columns)
    return shape.length === 1 ? queries.reshape([1, columns]) : queries;
  const problem = `queries must have shape [${columns}] or [rows, ${columns}], not ${formatShape(shape)}`;
  throw new DemitensorError('INVALID_SHAPE', `${OPERATION}: ${problem}`);
}

function checkSize(name: string, queries: number, k: number): void {
  if (queries * k <= MOST_MATCHES) return;
  const asked = `${counted(queries, 'query', 'queries')} with ${advise({ program: option('k', k), command: `-k ${k}` })}`;
  throw fileError('TOO_LARGE', name, `${asked} would give over ${formatCount(MOST_MATCHES)} matches; ask for fewer`);
}

function readSearch(given: SearchFileOptions | undefined, hasQueryFile: boolean): SearchFileOptions {
  const own = readOptions(OPERATION, given, ['k', 'metric', 'tensor', ...OF_QUERIES, ...INPUT_OPTIONS]);
  checkInput(OPERATION, own);
  if (own.k !== undefined) checkInteger(OPERATION, 'k', own.k, 1);
  if (own.metric !== undefined) checkChoice(OPERATION, 'metric', own.metric, METRICS);
  for (const name of ['tensor', ...OF_QUERIES] as const) checkText(OPERATION, name, own[name] ?? '');
  const idle = !hasQueryFile && OF_QUERIES.find((name) => own[name] !== undefined);
  if (idle) throw misuse(`${option(idle)} does nothing without a file of queries`);
  return own;
}

/**
 * Finds each query's nearest rows in a file of vectors, which need not fit in memory. The queries are a tensor or another file.
 * @example
 * ```ts
 * await save('corpus.npz', tensor([[1, 0], [0, 1]]), { ids: ['east', 'north'] });
 * const { results } = await searchFile('corpus.npz', tensor([1, 3]), { k: 1 });
 * results[0].matches; // => [{ row: 1, id: 'north', score: 3 }]
 * ```
 */
export async function searchFile(
  corpus: Source,
  queries: Source | Tensor,
  options?: SearchFileOptions,
): Promise<SearchFileReport> {
  if (queries === undefined) throw invalidArgument(OPERATION, 'queries', 'a Tensor or a file', queries);
  const source = valueIn(queries) ? undefined : (queries as Source);
  const own = readSearch(options, source !== undefined);
  return withVectors(OPERATION, [corpus, source], own, async (vectors, asked, notes) => {
    const { metric = vectors.stored.dtype === BINARY.name ? 'hamming' : 'dot' } = own;
    const k = Math.min(own.k ?? USUAL_K, vectors.rows);
    const given = asked ? undefined : asRows(queries as Tensor, vectors);
    checkSize(asked?.file.name ?? OPERATION, asked?.rows ?? given!.shape[0], k);
    const rows = given ?? (await readVectors(asked!, own, queryDtype(vectors, asked!, metric)));
    const best = await nearest(rows, vectors, k, metric, own);
    const found = new Set(best.flat().map(({ row }) => row));
    const [ids, queryIds] = [await idsOf(vectors, (row) => found.has(row)), asked && (await idsOf(asked, () => true))];
    const results = best.map((matches, query) => ({
      query,
      ...(queryIds && { id: queryIds.get(query) }),
      matches: matches.map(({ row, score }) => ({ row, ...(ids && { id: ids.get(row) }), score })),
    }));
    return { corpus: vectors.file.name, ...(asked && { queries: asked.file.name }), metric, k, results, notes };
  });
}
