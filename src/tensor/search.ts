import { withTemporaries } from '../backends/memory.js';
import { checkChoice, checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { product, times } from '../core/numbers.js';
import { BOOL, FLOAT32, INT32, INT8, UINT1, UINT8 } from '../formats/dtypes.js';
import { ROW_NUMBERS } from '../kernels/rotation/codes.js';
import { permuted, type View } from '../kernels/view.js';
import { isTracing, withInterpreter, withoutGradients } from '../ops/apply.js';
import { allocate } from '../ops/buffers.js';
import { copy } from '../ops/convert.js';
import type { Device } from '../ops/device.js';
import { eager } from '../ops/eager.js';
import type { Spec } from '../ops/shapes.js';
import { packedMatrix } from '../ops/scoring.js';
import type { RowValues } from '../ops/search-repair.js';
import {
  METRICS,
  packedCorpus,
  plainCorpus,
  searchInto,
  type Corpus,
  type Metric,
  type Search,
} from '../ops/search.js';
import { invalidShape, sameShape } from '../ops/shapes.js';
import { withSeveralResults } from '../ops/several.js';
import { withShape } from '../ops/views.js';
import { composite } from './composite.js';
import { tensor } from './creation.js';
import { readActivations } from './linear.js';
import type { ActivationOptions } from './options.js';
import { codingOf, packedRows, partsIn } from './parts.js';
import { quantizeRows } from './quantize.js';
import type { QuantizedTensor } from './quantized.js';
import { checkIndexable } from './reductions.js';
import { isRotated, rotatedQueries } from './rotated.js';
import { passing } from './sides.js';
import { applyOp, valueIn, valueOf, viewOf, wrap, type Tensor } from './tensor.js';
import { flatten } from './trees.js';
import { typedArrayOver } from './typed-arrays.js';

type Vectors = Tensor | QuantizedTensor;

/** For `search`. */
export interface SearchOptions extends ActivationOptions {
  /** How many rows to find for each query: 10 by default, and no more than there are. */
  k?: number;
  /** `hamming` by default for a binary corpus, and `dot` for any other. */
  metric?: Metric;
  /** A bool for each row of the corpus. Only the true ones are found. */
  mask?: Tensor;
  /** Integers, `[queries, n]`: the only rows to score for each query, such as an earlier search found. -1 is none. */
  candidates?: Tensor;
}

/** What `search` gives. Both have the shape `[..., k]`. */
export interface SearchResult {
  /** int32, best first. It is -1 where a query has too few candidates. */
  indices: Tensor;
  /** float32: similarities for `dot` and `cosine`, and distances for `euclidean` and `hamming`. */
  scores: Tensor;
}

const OPERATION = 'search';
const DEFAULT_K = 10;
/** How much of the corpus is copied at a time, for queries that have candidates. */
const RESCORED_ELEMENTS = 1 << 20;

function checkVectors(name: string, vectors: Vectors): void {
  if (!partsIn(vectors) && !valueIn(vectors))
    throw invalidArgument(OPERATION, name, 'a Tensor or a QuantizedTensor', vectors);
}

function corpusOf(rows: Vectors): Corpus {
  const parts = partsIn(rows);
  if (!parts) return plainCorpus(viewOf(OPERATION, rows as Tensor));
  const { coding, values } = codingOf(parts);
  const corpus = packedCorpus(packedMatrix(OPERATION, coding, values as View[]));
  if (!isRotated(parts)) return corpus;
  return { ...corpus, numbers: ROW_NUMBERS.map((side) => permuted(viewOf(OPERATION, parts[side]!), [1, 0])) };
}

const valuesOf = (vectors: Vectors): Tensor => (partsIn(vectors) ? vectors.to('float32') : (vectors as Tensor));

function rowValues(vectors: Vectors): RowValues {
  return (rows) => valuesOf(vectors.take(rows)).toFloat64Array();
}

/** One planned pass, since this is paid for each search. */
function allFinite(queries: Tensor): Tensor {
  const inputs = [valueOf(OPERATION, 'the queries', queries)];
  return composite({ operation: OPERATION, inputs, settings: [] }, (own) => own.isFinite().all());
}

/** A query that is not finite is as near to one row as to another. */
function checkedQueries(queries: Tensor): Tensor {
  const values = valueOf(OPERATION, 'the queries', queries);
  if (values.format.kind !== 'float' || queries.size === 0) return queries;
  const explain = (_: Spec, finite: Spec): DemitensorError => {
    const first = Number(wrap(finite).argmin().item());
    const [query, column] = [Math.floor(first / values.shape[1]), first % values.shape[1]];
    return new DemitensorError(
      'INVALID_ARGUMENT',
      `${OPERATION}: query ${query} has NaN or Inf in column ${column}; queries must be finite`,
    );
  };
  if (!isTracing() && allFinite(queries).item()) return queries;
  return passing(queries, queries.isFinite(), {
    code: 'INVALID_ARGUMENT',
    message: `${OPERATION}: a query has NaN or Inf`,
    explain,
  });
}

/** Both sides as bytes of the same bit order, and the bits of a row's last byte that count. */
function asBits(queries: Vectors, corpus: Vectors): { queries: Tensor; corpus: Tensor; lastByte: number } {
  const format = valueIn(corpus)?.format;
  if (format === INT8 || format === UINT8) {
    if (valueIn(queries)?.format !== format)
      throw new DemitensorError(
        'INVALID_DTYPE',
        `${OPERATION}: queries must be packed ${format.name} bits as the corpus is, not ${queries.dtype}`,
      );
    return {
      queries: (queries as Tensor).bitcast('uint8'),
      corpus: (corpus as Tensor).bitcast('uint8'),
      lastByte: 0xff,
    };
  }
  const binary =
    format === BOOL || format === UINT1 ? quantizeRows(OPERATION, corpus as Tensor, 'binary', {}, 0) : corpus;
  const { bitOrder, columns } = partsIn(binary) ?? {};
  if (!bitOrder) {
    throw new DemitensorError(
      'INVALID_DTYPE',
      `${OPERATION}: hamming takes a corpus that is binary, bool, uint1, or packed in int8 or uint8, not ${corpus.dtype}; use quantize(corpus, 'binary')`,
    );
  }
  const own =
    partsIn(queries)?.bitOrder === bitOrder
      ? queries
      : quantizeRows(OPERATION, valuesOf(queries), 'binary', { bitOrder }, 0);
  const padding = (8 - (columns! % 8)) % 8;
  return {
    queries: packedRows(own as QuantizedTensor),
    corpus: packedRows(binary as QuantizedTensor),
    lastByte: bitOrder === 'big' ? (0xff << padding) & 0xff : 0xff >> padding,
  };
}

function readMask(mask: Tensor, rows: number): Tensor {
  const { format, shape } = valueOf(OPERATION, 'mask', mask);
  if (format !== BOOL)
    throw new DemitensorError('INVALID_DTYPE', `${OPERATION}: mask must be bool, not ${format.name}`);
  if (!sameShape(shape, [rows])) throw invalidShape(OPERATION, `mask must have shape [${rows}], not ${show(shape)}`);
  return isTracing() ? mask : mask.contiguous();
}

function checkCandidates(candidates: Tensor, leading: readonly number[]): Tensor {
  const { format, shape } = valueOf(OPERATION, 'candidates', candidates);
  if (format.kind !== 'integer')
    throw new DemitensorError('INVALID_DTYPE', `${OPERATION}: candidates must be integers, not ${format.name}`);
  if (shape.length === 0 || !sameShape(shape.slice(0, -1), leading))
    throw invalidShape(OPERATION, `candidates must have shape [${[...leading, 'n'].join(', ')}], not ${show(shape)}`);
  return candidates.reshape([product(leading), shape.at(-1)!]);
}

function readCandidates(candidates: Tensor, rows: number): Int32Array {
  const list = candidates.toFloat64Array();
  const outside = list.find((index) => index < -1 || index >= rows);
  if (outside === undefined) return new Int32Array(list);
  throw new DemitensorError(
    'INDEX_OUT_OF_RANGE',
    `${OPERATION}: candidate ${outside} is not -1 or one of ${rows} rows`,
  );
}

type Settings = Pick<Search, 'metric' | 'int8' | 'lastByte' | 'k' | 'divided'>;

/** Searches some rows, and writes `k` results for each query. With no columns, every score is the same. */
function searchRows(
  queries: Tensor,
  corpus: Vectors,
  mask: Tensor | undefined,
  settings: Settings,
  [indices, scores]: Int32Array[],
): void {
  const [own, rows] =
    corpus.shape[1] > 0
      ? [queries, corpus]
      : [queries, valuesOf(corpus)].map((empty) =>
          empty.pad([
            [0, 0],
            [0, 1],
          ]),
        );
  withTemporaries(() => {
    const views = {
      queries: viewOf(OPERATION, own as Tensor),
      corpus: corpusOf(rows),
      mask: mask && viewOf(OPERATION, mask),
    };
    searchInto(
      { ...settings, ...views, originals: { queries: rowValues(own), corpus: rowValues(rows) } },
      indices,
      scores,
    );
  });
}

/** Each query gets a copy of its own candidates, in the corpus's order so that ties still go to the lower index. */
function rescore(
  queries: Tensor,
  corpus: Vectors,
  mask: Tensor | undefined,
  candidates: Int32Array,
  settings: Settings,
  results: Int32Array[],
): void {
  const [[total], { k }, allowed] = [queries.shape, settings, mask?.data];
  const width = candidates.length / total;
  const step = Math.ceil(RESCORED_ELEMENTS / (width * (corpus.shape[1] + 1)));
  for (let first = 0; first < total; first += step) {
    const count = Math.min(total - first, step);
    const rows = candidates.subarray(first * width, (first + count) * width);
    for (let start = 0; start < rows.length; start += width) rows.subarray(start, start + width).sort();
    const wanted = new Uint8Array(rows.length);
    for (let at = 0; at < rows.length; at++) {
      const repeats = at % width > 0 && rows[at] === rows[at - 1];
      if (rows[at] >= 0 && !repeats && (!allowed || allowed[rows[at]])) wanted[at] = 1;
    }
    const [indices, scores] = results.map((all) => all.subarray(first * k, (first + count) * k));
    // Any row can stand in for -1, since it is not wanted.
    const [own, ownMask] = [corpus.take(tensor(rows).maximum(0)), tensor(wanted, { shape: [count, width] })];
    searchRows(queries.slice(first, first + count), own, ownMask, { ...settings, divided: true }, [indices, scores]);
    indices.forEach((place, at) => (indices[at] = place < 0 ? -1 : rows[Math.floor(at / k) * width + place]));
  }
}

/** The queries are `[queries, columns]`, and any candidates `[queries, n]`. */
export interface Operands {
  readonly queries: Tensor;
  readonly corpus: Vectors;
  readonly mask?: Tensor;
  readonly candidates?: Tensor;
}

/** Queries meet rotated codes in a form of their own. Rows of no width have no codes. */
function against(queries: Tensor, corpus: Vectors): Pick<Operands, 'queries' | 'corpus'> {
  const parts = partsIn(corpus);
  if (!isRotated(parts)) return { queries, corpus };
  return parts!.columns > 0
    ? { queries: rotatedQueries(queries, parts!), corpus }
    : { queries, corpus: valuesOf(corpus) };
}

/** Fills contiguous indices, and the bits of their scores. */
function findInto({ queries, corpus, mask, candidates }: Operands, settings: Settings, outputs: readonly View[]): void {
  const [rows] = corpus.shape;
  const listed = candidates && readCandidates(candidates, rows);
  const results = outputs.map((view) => typedArrayOver(OPERATION, { ...view, format: INT32 }) as Int32Array);
  if (results[0].length === 0) return;
  if (listed) rescore(queries, corpus, mask, listed, settings, results);
  else searchRows(queries, corpus, mask?.broadcastTo([queries.shape[0], rows]), settings, results);
}

export interface NearestAttrs {
  readonly settings: Settings;
  /** Puts the operation's inputs in their places. */
  operandsOf(inputs: readonly Spec[]): Operands;
}

/** The CPU has no such kernel: JavaScript drives its search, since that looks at scores as it goes. */
export interface SearchingDevice extends Device {
  search?(inputs: readonly View[], outputs: readonly View[], attrs: NearestAttrs): void;
}

/** A search inside a trace. It gives the indices, and the bits of their scores. */
const nearest = withSeveralResults<NearestAttrs>({
  name: OPERATION,
  infer: ([queries], { settings: { k } }) => times(2, () => ({ format: INT32, shape: [queries.shape[0], k] })),
  lower(device: SearchingDevice, inputs, outputs, attrs) {
    if (device.search) return device.search(inputs, outputs, attrs);
    const { settings, operandsOf } = attrs;
    withInterpreter(eager, () => {
      const { mask, ...rest } = operandsOf(inputs);
      findInto({ ...rest, mask: mask?.contiguous() }, settings, outputs);
    });
  },
});

function traced(operands: Operands, settings: Settings, shape: readonly number[]): SearchResult {
  const { values, rebuild } = flatten(OPERATION, operands);
  const operandsOf = (inputs: readonly Spec[]): Operands => rebuild(inputs.map(wrap)) as Operands;
  const [indices, bits] = nearest(values, { settings, operandsOf }).map((each) =>
    applyOp(copy, [withShape(each, shape)], { shape }),
  );
  return { indices, scores: bits.bitcast('float32') };
}

/**
 * The best `k` rows of a corpus for each query: best first, ties to the lower index, and NaN last. It is exact, and
 * reads a quantised corpus as it is packed. Against rotated codes, scores are unbiased estimates. `[..., columns]` queries give `[..., k]` results.
 * @example
 * ```ts
 * const [query, corpus] = [tensor([1, 2]), tensor([[1, -1], [1, 1], [2, 3]])];
 * search(query, corpus, { k: 2 }).scores.toArray(); // => [8, 3]
 *
 * const candidates = search(query, quantize(corpus, 'binary'), { k: 2 }).indices;
 * search(query, quantize(corpus, 'int8'), { k: 1, candidates }).indices.toArray(); // => [2]
 * ```
 */
export function search(
  queries: Tensor | QuantizedTensor,
  corpus: Tensor | QuantizedTensor,
  options?: SearchOptions,
): SearchResult {
  const asked = readOptions(OPERATION, options, ['k', 'metric', 'mask', 'candidates', 'activations']);
  checkVectors('the queries', queries);
  checkVectors('the corpus', corpus);
  const [rows, columns] = corpus.shape;
  if (corpus.shape.length !== 2 || queries.shape.at(-1) !== columns) {
    const shapes = `queries ${show(queries.shape)} and corpus ${show(corpus.shape)}`;
    throw invalidShape(OPERATION, `${shapes} must have shapes [..., columns] and [rows, columns]`);
  }
  checkIndexable(OPERATION, rows);
  const { k: most = DEFAULT_K, metric: name = corpus.dtype === 'binary' ? 'hamming' : 'dot' } = asked;
  const metric = checkChoice(OPERATION, 'metric', name, METRICS);
  const int8 = readActivations(OPERATION, asked.activations);
  const leading = queries.shape.slice(0, -1);

  return withoutGradients(() => {
    const mask = asked.mask === undefined ? undefined : readMask(asked.mask, rows);
    const candidates = asked.candidates === undefined ? undefined : checkCandidates(asked.candidates, leading);
    // A trace's shapes cannot depend on the mask's values.
    const allowed = mask && !isTracing() ? Number(mask.sum().item()) : rows;
    const available = Math.min(allowed, candidates?.shape[1] ?? rows);
    const k = Math.min(checkInteger(OPERATION, 'k', most, 0), available);
    const sides = metric === 'hamming' ? asBits(queries, corpus) : { queries: valuesOf(queries), corpus, lastByte: 0 };
    const flat = checkedQueries(sides.queries.reshape([product(leading), sides.queries.shape.at(-1)!]));

    const operands = { ...against(flat, sides.corpus), mask, candidates };
    const settings = { metric, int8, k, lastByte: sides.lastByte, divided: false };
    if (isTracing()) return traced(operands, settings, [...leading, k]);
    const [indices, scores] = [INT32, FLOAT32].map((format) => allocate(OPERATION, { format, shape: [...leading, k] }));
    findInto(operands, settings, [indices, scores]);
    return { indices: wrap(indices), scores: wrap(scores) };
  });
}
