/** Scores a corpus a slab at a time, and keeps only the best of each query. */
import { BOOL, FLOAT32, INT32 } from '../../formats/dtypes.js';
import { isPacked } from '../../formats/format.js';
import { termAs } from '../../kernels/fused/conversion.js';
import { inputTerm, mapTerm, type Term } from '../../kernels/fused/terms.js';
import { ROW_NUMBERS } from '../../kernels/rotation/codes.js';
import { keyOfScore, NAN_KEY, NO_KEY } from '../../kernels/select/ranking.js';
import { expanded, reshaped, sliced, type View } from '../../kernels/view.js';
import { matrixRows, rowsOf, type Coding } from '../../ops/scoring.js';
import { estimatesOf, queryNumber, rowTermsOf, splitQueries } from '../../ops/search-estimates.js';
import { trusted } from '../../ops/search-scores.js';
import { isDistance, matrixOver } from '../../ops/search.js';
import { codingOf, partsIn } from '../../tensor/parts.js';
import { isRotated } from '../../tensor/rotated.js';
import type { NearestAttrs } from '../../tensor/search.js';
import { valueIn } from '../../tensor/tensor.js';
import type { ShaderPlan } from '../plan.js';
import { constantOf } from '../wgsl/memory.js';
import { computed, contiguousCopy, copyInto, withConsecutiveRows, write } from './elementwise.js';
import { checkedIndices, gathered } from './indexing.js';
import { bitRows, packedRows, type Rows } from './packed-rows.js';
import { DIFFERING_BITS, PRODUCTS, SQUARED_DIFFERENCES } from './pairing.js';
import { decodeInto, packedMatrix, roundedInputs } from './quantized.js';
import { best, countingLabels, type Entries } from './ranking.js';
import { runFused } from './reduction.js';
import { repairScores } from './score-repair.js';
import { score, sumsOf } from './scores.js';

type Settings = NearestAttrs['settings'];
/** Some of the corpus's rows. */
type Corpus = (start: number, count: number) => Rows;
/** The keys of the queries against rows, or against each query's chosen ones. Those that are not allowed get `NO_KEY`. */
type Keying = (matrix: Rows, among: { first?: number; allowed?: View; chosen?: View }) => View;

/** How many scores are held at a time. */
const SLAB_ELEMENTS = 1 << 24;

const columnsOf = (view: View, start: number, count: number): View =>
  sliced(view, { axis: view.shape.length - 1, start, count, step: 1 });

function corpusOf(
  plan: ShaderPlan,
  views: readonly View[],
  coding: Coding | undefined,
  { metric, lastByte }: Settings,
): Corpus {
  if (metric === 'hamming') {
    const bytes = withConsecutiveRows(plan, views[0]);
    return (start, count) => bitRows(rowsOf(bytes, start, count), lastByte);
  }
  if (coding) {
    const matrix = packedMatrix(plan, coding, views);
    const sides = matrix.sides.map(({ side, view }) => ({
      side,
      view: expanded(view, view.shape.with(0, matrix.bytes.shape[0])),
    }));
    return (start, count) => packedRows(matrixRows({ ...matrix, sides }, start, count));
  }
  return (start, count) => {
    const rows = rowsOf(views[0], start, count);
    return packedRows(
      matrixOver(isPacked(rows.format) ? contiguousCopy(plan, rows, FLOAT32) : withConsecutiveRows(plan, rows)),
    );
  };
}

function normsOf(plan: ShaderPlan, inputs: View): View {
  const squares = mapTerm('square', FLOAT32, [termAs(inputTerm(inputs), FLOAT32)], (b, [value]) => b.mul(value, value));
  const view = plan.temporary({ format: FLOAT32, shape: [inputs.shape[0], 1] });
  const term = rootOf({ kind: 'reduce', name: 'add', format: FLOAT32, args: [squares] });
  if (inputs.shape[1] === 0) return copyInto(plan, view, constantOf(0, FLOAT32));
  runFused(plan, { shape: inputs.shape, axes: [1], outputs: [{ term, view }] });
  return view;
}

const rootOf = (squares: Term): Term => mapTerm('root', FLOAT32, [squares], (b, [value]) => b.op('sqrt', value));

function keysOf(metric: Settings['metric'], scores: Term, allowed: View = constantOf(1, BOOL)): Term {
  return mapTerm('key', INT32, [scores, inputTerm(allowed)], (b, [score, wanted]) =>
    b.select(b.eq(wanted, 0), NO_KEY, keyOfScore(b, score, isDistance(metric))),
  );
}

/** For rotated codes, whose `ROW_NUMBERS` are each `[rows, 1]`. */
function estimating(plan: ShaderPlan, queries: View, { metric }: Settings, ofRows: readonly View[]): Keying {
  const [inputs, numbers] = splitQueries(queries);
  const vectors = ofRows.map((view) => reshaped(view, [view.shape[0]])!);
  return (matrix, { first = 0, allowed, chosen }) => {
    const shape = chosen?.shape ?? [inputs.shape[0], matrix.count];
    const sums = plan.temporary({ format: FLOAT32, shape });
    score(plan, { inputs, matrix, pairing: PRODUCTS, chosen, result: sumsOf(PRODUCTS), output: sums });
    const own = vectors.map((view) => (chosen ? gathered(view, chosen, 0) : rowsOf(view, first, matrix.count)));
    const rowTerms = rowTermsOf(metric, own).map((term) => inputTerm(computed(plan, own[0].shape, term)));
    const query: Parameters<typeof estimatesOf>[3] = (name) => inputTerm(queryNumber(numbers, name));
    return computed(plan, shape, keysOf(metric, estimatesOf(metric, inputTerm(sums), rowTerms, query), allowed));
  };
}

function keyingOf(plan: ShaderPlan, queries: View, { metric, int8, lastByte }: Settings): Keying {
  const bits = metric === 'hamming' ? bitRows(withConsecutiveRows(plan, queries), lastByte) : undefined;
  const inputs = bits
    ? decodeInto(plan, bits, plan.temporary({ format: INT32, shape: [bits.count, bits.columns] }))
    : roundedInputs(plan, queries, int8);
  const pairing = bits ? DIFFERING_BITS : metric === 'euclidean' ? SQUARED_DIFFERENCES : PRODUCTS;
  const norms = metric === 'cosine' ? normsOf(plan, inputs) : undefined;

  return (matrix, { allowed, chosen }) => {
    const shape = chosen?.shape ?? [inputs.shape[0], matrix.count];
    let scores = termAs(sumsOf(pairing), FLOAT32);
    if (metric === 'euclidean') scores = rootOf(scores);
    if (norms) {
      // A row's norm is its distance from the origin.
      const lengths = plan.temporary({ format: FLOAT32, shape: chosen?.shape ?? [1, matrix.count] });
      const origin = expanded(constantOf(0, FLOAT32), [lengths.shape[0], matrix.columns]);
      score(plan, {
        inputs: origin,
        matrix,
        pairing: SQUARED_DIFFERENCES,
        result: rootOf(scores),
        output: lengths,
        chosen,
      });
      scores = mapTerm('cosine', FLOAT32, [scores, inputTerm(lengths), inputTerm(norms)], (b, [sum, own, other]) =>
        b.div(sum, b.mul(trusted(b, own), trusted(b, other))),
      );
    }
    const squares = metric === 'cosine' || metric === 'euclidean';
    const scoring = {
      inputs,
      matrix,
      pairing,
      chosen,
      output: plan.temporary({ format: squares ? FLOAT32 : INT32, shape }),
    };
    score(plan, { ...scoring, result: squares ? scores : keysOf(metric, scores, allowed) });
    if (!squares) return scoring.output;
    repairScores(plan, metric, scoring);
    return computed(plan, shape, keysOf(metric, inputTerm(scoring.output), allowed));
  };
}

function amongAll(
  plan: ShaderPlan,
  keying: Keying,
  corpus: Corpus,
  [count, rows]: readonly number[],
  k: number,
  mask?: View,
): Entries {
  const step = Math.ceil(Math.min(SLAB_ELEMENTS, plan.abilities.mostBytes / 8) / count);
  let sofar: Entries | undefined;
  for (let first = 0; first < rows; first += step) {
    const length = Math.min(rows - first, step);
    const keys = keying(corpus(first, length), { first, allowed: mask && columnsOf(mask, first, length) });
    const found = best(plan, { keys, labels: countingLabels(keys.shape, first) }, k);
    sofar = sofar ? best(plan, joined(plan, sofar, found), k) : found;
  }
  return sofar!;
}

function joined(plan: ShaderPlan, earlier: Entries, later: Entries): Entries {
  const [[count, before], [, after]] = [earlier.keys.shape, later.keys.shape];
  const [keys, labels] = (['keys', 'labels'] as const).map((name) => {
    const both = plan.temporary({ format: INT32, shape: [count, before + after] });
    copyInto(plan, columnsOf(both, 0, before), earlier[name]);
    copyInto(plan, columnsOf(both, before, after), later[name]);
    return both;
  });
  return { keys, labels };
}

/** Candidates are first put in the corpus's order, so that ties still go to the lower index and repeats are neighbours. */
function amongCandidates(
  plan: ShaderPlan,
  keying: Keying,
  matrix: Rows,
  candidates: View,
  k: number,
  mask?: View,
): Entries {
  const { shape } = candidates;
  const message = `search: a candidate is not -1 or one of ${matrix.count} rows`;
  const labels = computed(
    plan,
    shape,
    checkedIndices(candidates, [-1, matrix.count], { code: 'INDEX_OUT_OF_RANGE', message }),
  );
  const falling = computed(
    plan,
    shape,
    mapTerm('falling', INT32, [inputTerm(labels)], (b, [row]) => b.sub(0, row)),
  );
  const { labels: rows } = best(plan, { keys: falling, labels }, shape[1]);
  const previous = plan.temporary(rows);
  copyInto(plan, columnsOf(previous, 0, 1), constantOf(-1, INT32));
  copyInto(plan, columnsOf(previous, 1, shape[1] - 1), columnsOf(rows, 0, shape[1] - 1));
  const chosen = computed(
    plan,
    shape,
    mapTerm('someRow', INT32, [inputTerm(rows)], (b, [row]) => b.max(row, 0)),
  );
  const args = [keying(matrix, { chosen }), rows, previous, mask ? gathered(mask, chosen, 0) : constantOf(1, BOOL)];
  const keys = mapTerm('allowed', INT32, args.map(inputTerm), (b, [key, row, before, wanted]) =>
    b.select(b.and(b.lt(before, row), b.lt(0, wanted)), key, NO_KEY),
  );
  return best(plan, { keys: computed(plan, shape, keys), labels: rows }, k);
}

export function search(
  plan: ShaderPlan,
  inputs: readonly View[],
  [indices, bits]: readonly View[],
  { settings, operandsOf }: NearestAttrs,
): void {
  const operands = operandsOf(inputs);
  const [queries, mask, candidates] = [operands.queries, operands.mask, operands.candidates].map(
    (each) => valueIn(each) as View,
  );
  const parts = partsIn(operands.corpus);
  const { coding, values } = parts ? codingOf(parts) : { coding: undefined, values: [valueIn(operands.corpus)] };
  const corpus = corpusOf(plan, values as View[], coding, settings);
  const numbers = isRotated(parts) && ROW_NUMBERS.map((side) => valueIn(parts![side]) as View);
  const keying = numbers ? estimating(plan, queries, settings, numbers) : keyingOf(plan, queries, settings);
  const [[count], [rows], { k }] = [queries.shape, operands.corpus.shape, settings];
  const { keys, labels } = candidates
    ? amongCandidates(plan, keying, corpus(0, rows), candidates, k, mask)
    : amongAll(plan, keying, corpus, [count, rows], k, mask);

  write(
    plan,
    indices,
    mapTerm('index', INT32, [keys, labels].map(inputTerm), (b, [key, row]) => b.select(b.eq(key, NO_KEY), -1, row)),
  );
  const scoreBits = mapTerm('score', INT32, [inputTerm(keys)], (b, [key]) => {
    const rising = isDistance(settings.metric) ? b.sub(0, key) : key;
    return b.select(
      b.lt(NAN_KEY, key),
      b.select(b.lt(rising, 0), b.or(b.sub(0, rising), NO_KEY), rising),
      FLOAT32.nanCode,
    );
  });
  write(plan, bits, scoreBits);
}
