/** What each format costs a nearest-neighbour search: its size, its share of the true neighbours, and its speed. */
import { BINARY } from '../formats/schemes.js';
import type { Metric } from '../ops/search.js';
import { tensor } from '../tensor/creation.js';
import { quantize } from '../tensor/quantize.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { search } from '../tensor/search.js';
import type { Tensor } from '../tensor/tensor.js';
import { CLAMPING, type Candidate } from './candidates.js';

export interface Experiment {
  /** Finite float32 matrices. */
  readonly corpus: Tensor;
  readonly queries: Tensor;
  /** For each query, the row of the corpus that it is, or -1. */
  readonly selves: Int32Array;
  readonly metric: Exclude<Metric, 'hamming'>;
  /** Each query has at least so many other rows. */
  readonly k: number;
  /** How many of a binary search's rows are rescored. */
  readonly shortlist: number;
}

/** What one format costs a search. */
export interface RecallOutcome {
  /** Its name. */
  readonly format: string;
  /** The size of the corpus in it. */
  readonly byteLength: number;
  /** The share of the true neighbours that it finds. */
  readonly recall: number;
  /** With all queries in one call. */
  readonly queriesPerSecond: number;
  /** With one query in a call. */
  readonly secondsPerQuery: number;
}

interface Index {
  readonly format: string;
  readonly byteLength: number;
  /** `k` rows for each query, none of them itself. */
  find(queries: Tensor, selves: Int32Array): Tensor;
}

const RESCORING_SCHEME = 'int8';
const TIMING_SECONDS = 0.05;
const LONG_SECONDS = 2;

/** For each query, the first row that equals it, or -1. */
export function findSelves(queries: Tensor, corpus: Tensor): Int32Array {
  const nearest = search(queries, corpus, { k: 1, metric: 'euclidean' }).indices.reshape([-1]);
  const equal = corpus.take(nearest.maximum(0)).eq(queries).all({ axis: -1 }).data;
  return (nearest.data as Int32Array).map((row, query) => (equal[query] ? row : -1));
}

/** The best `count` rows but for the query itself, or all of those and then -1. */
function others(
  queries: Tensor,
  selves: Int32Array,
  corpus: Tensor | QuantizedTensor,
  metric: Metric,
  count: number,
): Tensor {
  const { indices } = search(queries, corpus, { k: count + 1, metric });
  const [found, width] = [indices.data as Int32Array, indices.shape[1]];
  const kept = new Int32Array(selves.length * count).fill(-1);
  selves.forEach((self, query) => {
    const rows = found.subarray(query * width, (query + 1) * width).filter((row) => row !== self);
    kept.set(rows.subarray(0, count), query * count);
  });
  return tensor(kept, { shape: [selves.length, count] });
}

/** Each is made when it is asked for, so that few copies of the corpus are in memory at once. */
function* indexesOf({ corpus, metric, k, shortlist }: Experiment, candidate: Candidate): Generator<Index> {
  const { label: format, name, scheme } = candidate;
  const narrow = (): Tensor => (name === corpus.dtype ? corpus : corpus.to(name, CLAMPING));
  const rows = scheme ? quantize(corpus, name, candidate.options) : narrow();
  const own = scheme === BINARY ? 'hamming' : metric;
  yield { format, byteLength: rows.byteLength, find: (queries, selves) => others(queries, selves, rows, own, k) };
  if (scheme !== BINARY) return;
  const finer = quantize(corpus, RESCORING_SCHEME);
  yield {
    format: `${format}+${RESCORING_SCHEME}`,
    byteLength: rows.byteLength + finer.byteLength,
    find: (queries, selves) =>
      search(queries, finer, { k, metric, candidates: others(queries, selves, rows, own, shortlist) }).indices,
  };
}

/** A row that ties with the last true neighbour is as good an answer. */
function recallOf({ queries, corpus, metric, k }: Experiment, truth: Tensor, found: Tensor): number {
  const [best, own] = [truth, found].map((candidates) => search(queries, corpus, { k, metric, candidates }).scores);
  const last = best.slice(k - 1, k, { axis: 1 });
  const hits = (metric === 'euclidean' ? own.le(last) : own.ge(last)).or(last.isNaN());
  return Number(hits.sum().item()) / hits.size;
}

/** The least of several runs, since the first may have to generate code. In a long one that hardly counts. */
function secondsOf(run: () => void): number {
  const once = (): number => {
    const start = performance.now();
    run();
    return (performance.now() - start) / 1000;
  };
  let least = once();
  for (let spent = 0; spent < TIMING_SECONDS && least < LONG_SECONDS;) {
    const seconds = once();
    [least, spent] = [Math.min(least, seconds), spent + seconds];
  }
  return least;
}

/** The smallest format that is good enough. */
export interface Recommendation {
  /** The recall that it reaches. */
  readonly recall: number;
  /** Its name. */
  readonly format: string;
}

/** What each format costs a search of some vectors. */
export interface RecallReport {
  /** How many vectors were searched. */
  readonly rows: number;
  /** The length of each. */
  readonly columns: number;
  /** What they were ranked by. */
  readonly metric: 'dot' | 'cosine' | 'euclidean';
  /** How many neighbours each query has. */
  readonly k: number;
  /** How many rows binary hands on to be rescored. */
  readonly shortlist: number;
  /** How many queries there were. */
  readonly sample: number;
  /** How many of them are rows of the corpus. Such a query does not count finding itself. */
  readonly inCorpus: number;
  /** The first is float32, which gives the true neighbours. */
  readonly formats: readonly RecallOutcome[];
  /** The smallest format with a recall of 0.9, and then of 0.99. */
  readonly recommended: readonly Recommendation[];
  /** What a reader of the figures should know. */
  readonly notes: readonly string[];
}

/** Enough for a shortlist or for retrieval, and as good as exact. */
const WANTED_RECALLS = [0.9, 0.99];

/** The smallest format that reaches each recall. The first outcome is the truth's. */
export function recommend(outcomes: readonly RecallOutcome[]): Recommendation[] {
  const bySize = outcomes.toSorted((left, right) => left.byteLength - right.byteLength || right.recall - left.recall);
  return WANTED_RECALLS.map((recall) => ({
    recall,
    format: (bySize.find((outcome) => outcome.recall >= recall) ?? outcomes[0]).format,
  }));
}

/** Yields the outcomes of one candidate at a time. Binary has two: alone, and with its shortlist rescored. */
export function* outcomesOf(experiment: Experiment, candidates: readonly Candidate[]): Generator<RecallOutcome[]> {
  const { corpus, queries, selves, metric, k } = experiment;
  const truth = others(queries, selves, corpus, metric, k);
  for (const candidate of candidates) {
    yield Array.from(indexesOf(experiment, candidate), ({ format, byteLength, find }) => {
      let found!: Tensor;
      const queriesPerSecond = selves.length / secondsOf(() => (found = find(queries, selves)));
      const secondsPerQuery = secondsOf(() => find(queries.slice(0, 1), selves.subarray(0, 1)));
      return { format, byteLength, recall: recallOf(experiment, truth, found), queriesPerSecond, secondsPerQuery };
    });
  }
}
