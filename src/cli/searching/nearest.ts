/** `search CORPUS QUERIES`. The corpus is streamed, so it need not fit in memory. */
import { times } from '../../core/numbers.js';
import { BOOL, FLOAT32, INT8, UINT1, UINT8 } from '../../formats/dtypes.js';
import { BINARY } from '../../formats/schemes.js';
import { describeEntry, dtypeLabel } from '../../io/format.js';
import type { RowId } from '../../io/options.js';
import { fileError, tensorError } from '../../io/messages.js';
import type { Metric } from '../../ops/search.js';
import { counted, figureColumn, formatCount, type Column } from '../../reports/text.js';
import { formatElement } from '../../tensor/printing.js';
import { search } from '../../tensor/search.js';
import type { Tensor } from '../../tensor/tensor.js';
import { noteLines, printJson, printLines, tableLines } from '../output.js';
import { withProgress } from '../progress.js';
import { idsOf, readVectors, slabsOf, type Vectors } from './vectors.js';

export interface NearestFlags {
  readonly k: number;
  readonly metric?: Metric;
  readonly json?: boolean;
}

interface Match {
  readonly row: number;
  readonly id?: RowId;
  readonly score: number;
}

interface Result {
  readonly query: number;
  readonly id?: RowId;
  readonly matches: readonly Match[];
}

/** They are held in memory and printed as text. */
const MOST_MATCHES = 1_000_000;

/** The dtype to read the queries in. Bytes that are searched by their bits must stay bytes. */
function queryDtype(corpus: Vectors, queries: Vectors, metric: Metric): string {
  const [own, asked] = [corpus, queries].map(({ stored }) => dtypeLabel(describeEntry(stored)));
  if (metric !== 'hamming' || [BINARY, BOOL, UINT1].some(({ name }) => name === own)) return FLOAT32.name;
  const refuse = ({ file, stored }: Vectors, problem: string): Error =>
    tensorError('INVALID_DTYPE', file.name, stored.name, problem);
  if (own !== INT8.name && own !== UINT8.name)
    throw refuse(corpus, `is ${own}, but hamming needs bits; make them with convert --to binary`);
  if (asked !== own)
    throw refuse(queries, `is ${asked}, but the corpus is bits packed in ${own}; text takes --dtype ${own}`);
  return own;
}

/** Best first, ties to the lower row and NaN last, as within a slab. */
async function nearest(queries: Tensor, corpus: Vectors, k: number, metric: Metric): Promise<Match[][]> {
  const sign = metric === 'euclidean' || metric === 'hamming' ? 1 : -1;
  const order = (a: Match, b: Match): number =>
    Number(Number.isNaN(a.score)) - Number(Number.isNaN(b.score)) || sign * (a.score - b.score) || a.row - b.row;
  const best = times(queries.shape[0], (): Match[] => []);
  await withProgress('Searching', corpus.stored.byteLength, async (advance) => {
    let done = 0;
    for await (const slab of slabsOf(corpus, advance)) {
      const found = search(queries, slab, { k, metric });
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
  });
  return best;
}

function resultLines(results: readonly Result[], metric: Metric): string[] {
  const lines = results.flatMap((result) => result.matches.map((match, at) => ({ result, match, rank: at + 1 })));
  const [{ match }] = lines;
  const columns: (Column<(typeof lines)[number]> | false)[] = [
    { title: 'query', cell: ({ result }) => String(result.id ?? result.query) },
    figureColumn('rank', ({ rank }) => String(rank)),
    figureColumn('row', ({ match }) => String(match.row)),
    figureColumn(metric, ({ match }) => formatElement(match.score, FLOAT32)),
    match.id !== undefined && { title: 'id', cell: ({ match }) => String(match.id) },
  ];
  return tableLines(
    columns.filter((column) => column !== false),
    lines,
  );
}

export async function findNearest(
  corpus: Vectors,
  queries: Vectors,
  flags: NearestFlags,
  notes: readonly string[],
): Promise<void> {
  const { metric = corpus.stored.dtype === BINARY.name ? 'hamming' : 'dot' } = flags;
  const k = Math.min(flags.k, corpus.rows);
  if (queries.rows * k > MOST_MATCHES) {
    const asked = `${counted(queries.rows, 'query', 'queries')} with -k ${k}`;
    const problem = `${asked} would give over ${formatCount(MOST_MATCHES)} matches; ask for fewer`;
    throw fileError('TOO_LARGE', queries.file.name, problem);
  }
  const best = await nearest(await readVectors(queries, queryDtype(corpus, queries, metric)), corpus, k, metric);
  const found = new Set(best.flat().map(({ row }) => row));
  const [ids, queryIds] = [await idsOf(corpus, (row) => found.has(row)), await idsOf(queries, () => true)];
  const results = best.map((matches, query) => ({
    query,
    id: queryIds?.get(query),
    matches: matches.map(({ row, score }) => ({ row, id: ids?.get(row), score })),
  }));
  if (flags.json) printJson({ corpus: corpus.file.name, queries: queries.file.name, metric, k, results, notes });
  else printLines([...resultLines(results, metric), ...noteLines(notes)]);
}
