/** The outer loops for vectors whose lanes are neighbours in one row. Totals stay in registers. */
import { computeFormat } from '../../formats/promotion.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { valueType, type Lanes } from '../codecs/lanes.js';
import type { Frame } from '../frame.js';
import {
  accumulate,
  BLOCK_TERMS,
  firstLanes,
  foldRuns,
  holdsForAny,
  passesOf,
  rootsOf,
  ROW_LENGTH,
  type FusedLayout,
  type Pass,
} from './passes.js';
import { acrossLanes, combine, identityOf } from './reducers.js';
import { isStaged, LONGEST_SEGMENT, type Port, type Segments } from './segment.js';
import { evaluate, termsUnder, type Term } from './terms.js';

/** The longest row that vectors go along. Scratch memory holds so many costly terms of that length between passes. */
export const LONGEST_ROW = 1 << 16;
const MOST_KEPT = 2;

/** The costly terms that a pass works out and a later one needs again. */
function worthKeeping(passes: readonly Pass[]): Term[][] {
  // A pass that may be skipped can keep nothing.
  const needs = passes.map((pass) =>
    pass.condition ? [] : termsUnder(rootsOf(pass), ({ kind }) => kind !== 'reduce'),
  );
  const next = (pass: number): Term[] | undefined => needs.slice(pass + 1).find(({ length }) => length > 0);
  const varies = (term: Term): boolean =>
    termsUnder([term], ({ kind }) => kind !== 'reduce').some(({ kind }) => kind === 'input');
  const kept = needs
    .flatMap((terms, pass) =>
      terms.filter((term) => term.kind === 'map' && term.costly && varies(term) && next(pass)?.includes(term)),
    )
    .slice(-MOST_KEPT);
  return needs.map((terms, pass) =>
    terms.filter((term) => kept.includes(term) && !needs.slice(0, pass).flat().includes(term)),
  );
}

export function buildAlongRows(
  b: Builder,
  frame: Frame,
  segments: Segments,
  layout: FusedLayout,
  [start, stop]: Value[],
): void {
  const { rank, keptRank, laneType, inputs, rowOutputs } = layout;
  const laneBytes = b.target.vectorBytes / b.lanes(laneType);
  const passes = passesOf(layout);
  const keptByPass = worthKeeping(passes);
  const stores = new Map(
    keptByPass.flat().map((term) => [term, b.reserve(LONGEST_ROW * laneBytes + b.target.vectorBytes)]),
  );
  const streamed = (ports: readonly Port[]): Port[] =>
    ports.filter((port) => port.walk === 'unit' && !isStaged(port) && !port.counts);
  const axes = { first: keptRank, end: rank, shorten: (_: unknown, count: Value) => b.min(count, LONGEST_SEGMENT) };

  /** Goes over a row once, and gives each lane's share of the pass's reductions. */
  function runPass(pass: number, row: Value[], uniform: ReadonlyMap<Term, Lanes>): Value[] {
    const { reductions, outputs, condition } = passes[pass];
    const identities = reductions.map((term) => identityOf(b, term));
    const merge = (left: Value, right: Value, which: number): Value =>
      combine(b, reductions[which].name, reductions[which].format, left, right);
    const keptEarlier = keptByPass.slice(0, pass).flat();
    // The second pass reads from cache, which leaves memory free for this row's outputs and the next row.
    const nextRow = row.with(-1, b.add(row.at(-1)!, 1));
    const ahead =
      passes[pass] === passes.filter((each) => !each.condition)[1] ? streamed([...inputs, ...layout.outputs]) : [];

    const addRun = (indices: Value[], count: Value, sofar: Value[], position: Value): Value[] => {
      const slot = (term: Term, at: Value): Value =>
        b.advance(b.advance(stores.get(term)!, position, laneBytes), at, laneBytes);
      const reload = (term: Term) => (at: Value) => ({
        format: computeFormat(term.format),
        value: b.load(slot(term, at), valueType(term.format)),
      });
      const partials = segments.run({
        indices: [...row, ...indices],
        count,
        outputs,
        wanted: reductions.map(({ args }) => args[0]),
        uniform,
        varying: new Map(keptEarlier.map((term) => [term, reload(term)])),
        ahead: ahead.map((port) => ({ port, indices: [...(inputs.includes(port) ? nextRow : row), ...indices] })),
        carried: { identities, merge },
        rare: condition !== undefined,
        step(known, at, carried, left) {
          for (const term of keptByPass[pass]) b.store(slot(term, at), evaluate(b, term, known).value);
          return reductions.map((term, which) => {
            const updated = accumulate(b, term, carried[which], known);
            return left ? firstLanes(b, left, laneType, updated, carried[which]) : updated;
          });
        },
      });
      return partials.map((partial, which) => merge(sofar[which], partial, which));
    };

    const length = frame.scalar(ROW_LENGTH);
    if (rank === keptRank + 1) return foldRuns(b, frame, axes, [0, length], identities, addRun);
    // Over several axes a row may have thousands of short runs, too many for one running total.
    const blockLength = b.mul(frame.size(rank - 1), BLOCK_TERMS);
    return b.fold(0, length, blockLength, identities, (first, sofar) =>
      foldRuns(b, frame, axes, [first, b.min(b.add(first, blockLength), length)], identities, addRun).map(
        (block, which) => merge(sofar[which], block, which),
      ),
    );
  }

  b.loop(start, stop, 1, (position) => {
    const row = frame.unravel(position, keptRank);
    const uniform = new Map<Term, Lanes>();
    const once = { indices: row, count: b.constant('int', 1), uniform };
    const holds = new Map<Term, Value>();
    passes.forEach(({ reductions, condition }, pass) => {
      const finish = (): Value[] =>
        runPass(pass, row, uniform).map((shares, which) => acrossLanes(b, reductions[which], shares, laneType));
      if (condition && !holds.has(condition)) holds.set(condition, holdsForAny(b, segments, condition, once));
      const skipped = reductions.map((term) => identityOf(b, term));
      const totals = condition ? b.fold(0, holds.get(condition)!, 1, skipped, finish) : finish();
      reductions.forEach((term, which) => uniform.set(term, { format: term.format, value: totals[which] }));
    });
    if (rowOutputs.length > 0) segments.run({ ...once, outputs: rowOutputs });
  });
}
