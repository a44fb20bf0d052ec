/** Scores a corpus a slab at a time, and keeps only the best of each query. */
import { launch } from '../backends/launch.js';
import { withTemporaries } from '../backends/memory.js';
import { currentRuntime } from '../backends/runtime.js';
import { roundUp } from '../core/numbers.js';
import { FLOAT32, INT32, INT64, UINT32, UINT8 } from '../formats/dtypes.js';
import { isPacked } from '../formats/format.js';
import { elementLayout } from '../formats/layouts.js';
import { DIFFERING_BITS, PRODUCTS, SQUARED_DIFFERENCES } from '../kernels/contraction/microkernels.js';
import { wholeRowMicrokernel } from '../kernels/contraction/whole-rows.js';
import { resultAs, termAs } from '../kernels/fused/conversion.js';
import { inputTerm, mapTerm, type Term } from '../kernels/fused/terms.js';
import { byteFormOf } from '../kernels/quantize/fields.js';
import { matrixName, type PackedMatrix } from '../kernels/quantize/reader.js';
import { NO_ENTRY, rankingJob, readEntry } from '../kernels/select/ranking.js';
import { expanded, sliced, type View } from '../kernels/view.js';
import { inPlace } from './axis.js';
import { temporary, viewOver } from './buffers.js';
import { runFused, temporaryCopy, write } from './execute.js';
import { contract } from './cpu/multiply.js';
import { RecurringWork } from './recurring.js';
import { encodedInputs, floatInputs, matrixRows, paddedRows, productInputs, rowsOf, type Inputs } from './scoring.js';
import { estimatesOf, queryNumber, rowTermsOf, splitQueries } from './search-estimates.js';
import { repairScores, type RowValues } from './search-repair.js';
import { cosineOf, rootOf, trusted } from './search-scores.js';

/** `dot` and `cosine` rank the highest first. `euclidean` and `hamming` are distances, and rank the lowest first. */
export type Metric = 'dot' | 'cosine' | 'euclidean' | 'hamming';
export const METRICS: readonly Metric[] = ['dot', 'cosine', 'euclidean', 'hamming'];

export const isDistance = (metric: Metric): boolean => metric === 'euclidean' || metric === 'hamming';

export interface Corpus {
  readonly rows: number;
  readonly columns: number;
  /** Whether `slab` makes a temporary copy. */
  readonly copies: boolean;
  slab(start: number, count: number): PackedMatrix;
  /** For rotated codes: their `ROW_NUMBERS`, each `[1, rows]`. */
  readonly numbers?: readonly View[];
}

export interface Search {
  /** `[queries, columns]`: for `hamming`, uint8 bytes like the corpus's, and for rotated codes what `queryEncoder` gives. */
  readonly queries: View;
  readonly corpus: Corpus;
  readonly metric: Metric;
  readonly int8: boolean;
  /** Whether each query sees only its own equal part of the corpus, and counts rows from the start of that. */
  readonly divided: boolean;
  /** `[queries, rows]` bools, consecutive along a row. */
  readonly mask?: View;
  /** For `hamming`: the bits of a row's last byte that are not padding. */
  readonly lastByte: number;
  readonly k: number;
  /** The queries and the corpus as they were given, before any rounding to float32. */
  readonly originals: { readonly queries: RowValues; readonly corpus: RowValues };
}

const OPERATION = 'search';
const MOST_QUERIES = 128;
/** Of scores, or of a slab that has to be copied. */
const SLAB_ELEMENTS = 1 << 19;
/** Every tile's rows divide this. */
const WHOLE_TILES = 192;

export function packedCorpus(matrix: PackedMatrix): Corpus {
  const [rows] = matrix.bytes.shape;
  return { rows, columns: matrix.columns, copies: false, slab: (start, count) => matrixRows(matrix, start, count) };
}

export function matrixOver({ format, shape: [rows, columns], strides, offset, storage }: View): PackedMatrix {
  const size = format.storageBits / 8;
  const bytes = {
    format: UINT8,
    shape: [rows, columns * size],
    strides: [strides[0] * size, 1],
    offset: offset * size,
  };
  // Rows of whole blocks are read faster.
  return {
    layout: elementLayout(format, columns % 32 === 16 ? 16 : 32),
    columns,
    bytes: { ...bytes, storage },
    sides: [],
  };
}

/** A `[rows, columns]` view, which is read in place if it can be. */
export function plainCorpus(view: View): Corpus {
  const { format, shape } = view;
  const readable = !isPacked(format) && format.bits <= 32;
  if (readable && inPlace(view, shape)) return packedCorpus(matrixOver(view));
  const slab = (start: number, count: number): PackedMatrix =>
    matrixOver(temporaryCopy(OPERATION, rowsOf(view, start, count), readable ? format : FLOAT32));
  return { rows: shape[0], columns: shape[1], copies: true, slab };
}

/** The queries as the microkernel takes them. */
interface Queries extends Inputs {
  /** For `cosine` against any but rotated codes: a row for each, with its norm. */
  readonly norms?: View;
  /** Against rotated codes: a row for each, with its `QUERY_NUMBERS`. */
  readonly numbers?: View;
}

function normsOf(inputs: View): View {
  const squares = mapTerm('square', FLOAT32, [inputTerm(inputs)], (b, [value]) => b.mul(value, value));
  const sum: Term = { kind: 'reduce', name: 'add', format: FLOAT32, args: [squares] };
  const view = temporary(OPERATION, { format: FLOAT32, shape: [inputs.shape[0], 1] });
  const term = mapTerm('trusted', FLOAT32, [rootOf(sum)], (b, [norm]) => trusted(b, norm));
  runFused(OPERATION, { shape: inputs.shape, axes: [1], outputs: [{ term, view }] });
  return view;
}

function bitInputs(queries: View, lastByte: number): Inputs {
  const [count, length] = queries.shape;
  const { storage, shape } = paddedRows(OPERATION, queries, UINT8, 4);
  const bytes = new Uint8Array(storage.buffer, storage.byteOffset, storage.byteLength);
  for (let query = 0; query < count; query++) bytes[query * shape[1] + length - 1] &= lastByte;
  const shift = 8 * ((length - 1) % 4);
  const lastBits = (lastByte << shift) | ((1 << shift) - 1);
  return {
    microkernel: DIFFERING_BITS,
    left: viewOver(storage, { format: UINT32, shape: [count, shape[1] / 4] }),
    lastBits: lastBits === -1 ? undefined : lastBits,
  };
}

function inputsOf({ corpus, metric, int8, lastByte }: Search, queries: View): Queries {
  if (metric === 'hamming') return bitInputs(queries, lastByte);
  if (corpus.numbers) {
    const { microkernel, inputs } = wholeRowMicrokernel(currentRuntime().backend.target, corpus.slab(0, 1).layout);
    const [codes, numbers] = splitQueries(queries);
    return { microkernel, left: encodedInputs(OPERATION, inputs, codes), numbers };
  }
  if (metric === 'dot') return productInputs(OPERATION, corpus.slab(0, 1), queries, int8);
  const left = floatInputs(OPERATION, queries, int8);
  return metric === 'euclidean'
    ? { microkernel: SQUARED_DIFFERENCES, left }
    : { microkernel: PRODUCTS, left, norms: normsOf(left) };
}

function scoresOf(metric: Metric, { microkernel, norms }: Queries, shape: readonly number[]): Term {
  const sums: Term = { kind: 'sums', format: microkernel.sum };
  if (norms) return cosineOf(sums, inputTerm(expanded(norms, shape)));
  return metric === 'hamming' ? termAs(sums, FLOAT32) : metric === 'euclidean' ? rootOf(sums) : resultAs(sums, FLOAT32);
}

function estimateInto(
  metric: Metric,
  queries: Queries,
  matrix: PackedMatrix,
  ofRows: readonly View[],
  output: View,
): void {
  const spread = (view: View): Term => inputTerm(expanded(view, output.shape));
  const query: Parameters<typeof estimatesOf>[3] = (name) => spread(queryNumber(queries.numbers!, name));
  const { excess } = byteFormOf(matrix.layout.code(0))!;
  const sums = mapTerm(`less${excess}`, FLOAT32, [{ kind: 'sums', format: INT32 }, query('sum')], (b, [bytes, sum]) =>
    b.mulAdd(sum, -excess, b.op('toFloat', bytes)),
  );
  const [count, rows] = output.shape;
  // Several queries share the work on each row's numbers.
  const stored = (term: Term): Term =>
    spread(
      term.kind === 'input'
        ? term.view
        : write(OPERATION, temporary(OPERATION, { format: FLOAT32, shape: [1, rows] }), term),
    );
  const rowTerms = count === 1 ? rowTermsOf(metric, ofRows) : rowTermsOf(metric, ofRows).map(stored);
  // The queries go on with zeros, so whatever follows a row's last code adds nothing.
  const right = { ...matrix, columns: roundUp(matrix.columns, matrix.layout.size) };
  contract(OPERATION, { ...queries, right, output, result: estimatesOf(metric, sums, rowTerms, query) });
}

const scoring = new RecurringWork(OPERATION);

/** Fills the scores of some queries against the rows from `firstRow` on. */
function scoreSlab(search: Search, inputs: Queries, [firstQuery, firstRow]: readonly number[], output: View): void {
  const { metric, int8, corpus, originals } = search;
  const { bytes, sides, ...coding } = corpus.slab(firstRow, output.shape[1]);
  const from =
    (first: number, values: RowValues): RowValues =>
    (rows) =>
      values(rows.map((row) => first + row));
  const exact = { queries: from(firstQuery, originals.queries), corpus: from(firstRow, originals.corpus) };
  const ofQueries = inputs.numbers ?? inputs.norms;
  const ofRows = (corpus.numbers ?? []).map((view) =>
    sliced(view, { axis: 1, start: firstRow, count: output.shape[1], step: 1 }),
  );
  const views = [
    output,
    inputs.left,
    bytes,
    ...sides.map(({ view }) => view),
    ...(ofQueries ? [ofQueries] : []),
    ...ofRows,
  ];
  const settings = [metric, int8, inputs.lastBits, matrixName({ ...coding, bytes, sides }), coding.columns];
  scoring.run(views, settings, ([scores, left, rows, ...rest]) => {
    const right = { ...coding, bytes: rows, sides: sides.map(({ side }, at) => ({ side, view: rest[at] })) };
    if (corpus.numbers)
      return estimateInto(metric, { ...inputs, left, numbers: rest[0] }, right, rest.slice(1), scores);
    const own = { ...inputs, left, norms: rest.at(sides.length) };
    contract(OPERATION, { ...own, right, output: scores, result: scoresOf(metric, own, scores.shape) });
    if (metric === 'cosine' || metric === 'euclidean')
      repairScores({ metric, columns: corpus.columns, ...exact }, scores);
  });
}

function oneInput({ left, norms, numbers, ...rest }: Queries, query: number): Queries {
  const own = (view: View): View => rowsOf(view, query, 1);
  return { ...rest, left: own(left), norms: norms && own(norms), numbers: numbers && own(numbers) };
}

/** Gives each query's best entries, in no order. */
function rank(search: Search, firstQuery: number, count: number, lowestFirst: boolean): BigInt64Array {
  const { queries, corpus, divided, k } = search;
  const length = divided ? corpus.rows / queries.shape[0] : corpus.rows;
  const entries = temporary(OPERATION, { format: INT64, shape: [count, k] });
  const heaps = new BigInt64Array(entries.storage.buffer, entries.storage.byteOffset, count * k).fill(NO_ENTRY);
  const inputs = inputsOf(search, rowsOf(queries, firstQuery, count));
  const wanted = Math.ceil(SLAB_ELEMENTS / Math.max(count, corpus.copies ? corpus.columns : 1));
  const step = wanted < WHOLE_TILES ? wanted : roundUp(wanted, WHOLE_TILES);
  for (let first = 0; first < length; first += step) {
    const rows = Math.min(length - first, step);
    withTemporaries(() => {
      const scores = temporary(OPERATION, { format: FLOAT32, shape: [count, rows] });
      if (divided) {
        for (let query = 0; query < count; query++) {
          const corner = [firstQuery + query, (firstQuery + query) * length + first];
          withTemporaries(() => scoreSlab(search, oneInput(inputs, query), corner, rowsOf(scores, query, 1)));
        }
      } else scoreSlab(search, inputs, [firstQuery, first], scores);
      const mask =
        search.mask && sliced(rowsOf(search.mask, firstQuery, count), { axis: 1, start: first, count: rows, step: 1 });
      launch(OPERATION, rankingJob({ scores, first, mask, entries, lowestFirst }));
    });
  }
  return heaps;
}

/** Writes `k` indices and the bits of their scores for each query, best first. Nothing is empty. */
export function searchInto(search: Search, indices: Int32Array, scoreBits: Int32Array): void {
  const { queries, metric, k } = search;
  const lowestFirst = isDistance(metric);
  const [total] = queries.shape;
  const step = Math.ceil(total / Math.ceil(total / MOST_QUERIES));
  for (let first = 0; first < total; first += step) {
    withTemporaries(() => {
      const heaps = rank(search, first, Math.min(total - first, step), lowestFirst);
      const words = new Int32Array(heaps.buffer, heaps.byteOffset, 2 * heaps.length);
      for (let start = 0; start < heaps.length; start += k)
        heaps
          .subarray(start, start + k)
          .sort()
          .reverse();
      for (let at = 0, to = first * k; at < heaps.length; at++, to++)
        [indices[to], scoreBits[to]] = readEntry(words[2 * at], words[2 * at + 1], lowestFirst);
    });
  }
}
