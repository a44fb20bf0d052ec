/**
 * What the outer loops of a fused kernel share. Its index space is the kept axes, then the reduced ones; a row is all
 * that shares one kept index. Each row is passed over once for each reduction that waits on another, while it is in cache.
 */
import { times } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Expressions } from '../../ir/expressions.js';
import type { IntegerLanes, Value } from '../../ir/nodes.js';
import { valuesAs } from '../codecs/convert.js';
import type { Lanes } from '../codecs/lanes.js';
import type { Frame } from '../frame.js';
import { combine } from './reducers.js';
import type { Port, Segments, SegmentWork } from './segment.js';
import { argsOf, evaluate, type ReduceTerm, type Term } from './terms.js';

export interface FusedLayout {
  /** Each after its arguments. */
  readonly terms: readonly Term[];
  readonly rank: number;
  readonly keptRank: number;
  /** Whether a vector's lanes are neighbours in one row, or one element each of neighbouring rows. */
  readonly alongRows: boolean;
  readonly inputs: readonly Port[];
  /** Outputs with an element for each of the index space's, and outputs with one for each row. */
  readonly outputs: readonly Port[];
  readonly rowOutputs: readonly Port[];
  readonly laneType: IntegerLanes;
}

/** The plan's scalars. */
export const [ROW_COUNT, ROWS_PER_CHUNK, ROW_LENGTH] = [0, 1, 2];

/** Sums are taken in blocks of this many terms. */
export const BLOCK_TERMS = 128;

export interface Pass<Output = Port> {
  readonly reductions: readonly ReduceTerm[];
  readonly outputs: readonly Output[];
  /** That of all its reductions. Rows for which it is 0 skip the pass. */
  readonly condition?: Term;
}

/** Each reduction and output goes in the first pass by which all the reductions under it are finished. */
export function passesOf<Output extends { term: Term }>({
  terms,
  outputs,
}: {
  terms: readonly Term[];
  outputs: readonly Output[];
}): Pass<Output>[] {
  const ready = new Map<Term, number>();
  for (const term of terms)
    ready.set(term, Math.max(0, ...argsOf(term).map((arg) => ready.get(arg)!)) + Number(term.kind === 'reduce'));
  return times(Math.max(...ready.values()) + 1, (pass): Pass<Output>[] => {
    const due = terms.filter((term): term is ReduceTerm => term.kind === 'reduce' && ready.get(term) === pass + 1);
    return [...new Set([undefined, ...due.map(({ args }) => args[1])])].map((condition) => ({
      reductions: due.filter(({ args }) => args[1] === condition),
      outputs: condition ? [] : outputs.filter(({ term }) => ready.get(term) === pass),
      condition,
    }));
  })
    .flat()
    .filter(({ reductions, outputs: written }) => reductions.length + written.length > 0);
}

/** The terms that a pass works out for each element. */
export function rootsOf({ reductions, outputs }: Pass): Term[] {
  return [...reductions.map(({ args }) => args[0]), ...outputs.map(({ term }) => term)];
}

/** `inside` in so many lanes, and `outside` in the rest. */
export function firstLanes(b: Builder, count: Value, laneType: IntegerLanes, inside: Value, outside: Value): Value {
  const mask = b.lt(b.constant(laneType, 0, 1n), b.splat(count, laneType));
  return b.bitcast(b.select(mask, b.bitcast(inside, laneType), b.bitcast(outside, laneType)), inside.type);
}

/** 1 if a condition holds for any of some rows, and otherwise 0. */
export function holdsForAny(
  b: Builder,
  segments: Segments,
  condition: Term,
  rows: Omit<SegmentWork, 'outputs'>,
): Value {
  const { laneType } = segments;
  const none = b.constant(laneType, 0);
  const [flags] = segments.run({
    ...rows,
    outputs: [],
    wanted: [condition],
    carried: { identities: [none], merge: (left, right) => b.or(left, right) },
    rare: true,
    step(known, _, [sofar], left) {
      const own = b.resize(b.bitsOf(evaluate(b, condition, known).value), laneType);
      return [b.or(sofar, left ? firstLanes(b, left, laneType, own, none) : own)];
    },
  });
  return b.op('any', b.lt(0, flags));
}

export function accumulate(b: Expressions, term: ReduceTerm, total: Value, known: Map<Term, Lanes>): Value {
  return combine(b, term.name, term.format, total, valuesAs(b, evaluate(b, term.args[0], known), term.format));
}

/** Visits positions over the axes from `first` up to `end` in runs along the last of them. */
export function foldRuns(
  b: Builder,
  frame: Frame,
  axes: { first: number; end: number; shorten(indices: Value[], count: Value): Value },
  [start, stop]: readonly (Value | number)[],
  initial: readonly Value[],
  body: (indices: Value[], count: Value, values: Value[], position: Value) => readonly Value[],
): Value[] {
  return b.foldUnevenly(start, stop, initial, (position, values) => {
    const indices = frame.unravel(position, axes.end, axes.first);
    const inLine = b.min(b.sub(frame.size(axes.end - 1), indices.at(-1)!), b.sub(stop, position));
    const count = axes.shorten(indices, inLine);
    return { step: count, values: body(indices, count, values, position) };
  });
}
