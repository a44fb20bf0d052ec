/** The outer loops for vectors that hold one element each of neighbouring rows. Without reductions, they are all it takes. */
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { valueType, type Lanes } from '../codecs/lanes.js';
import type { Frame } from '../frame.js';
import {
  accumulate,
  BLOCK_TERMS,
  foldRuns,
  holdsForAny,
  passesOf,
  rootsOf,
  ROW_LENGTH,
  type FusedLayout,
} from './passes.js';
import { combine, identityOf } from './reducers.js';
import { isStaged, LONGEST_SEGMENT, type Segments } from './segment.js';
import { evaluate, rowTermsUnder, type ReduceTerm, type Term } from './terms.js';

export function buildAcrossRows(
  b: Builder,
  frame: Frame,
  segments: Segments,
  layout: FusedLayout,
  rows: Value[],
): void {
  const { rank, keptRank, laneType, inputs, outputs, rowOutputs, terms } = layout;
  const laneBytes = b.target.vectorBytes / b.lanes(laneType);
  const buffer = (): ((at: Value) => Value) => {
    const address = b.reserve(LONGEST_SEGMENT * laneBytes);
    return (at) => b.advance(address, at, laneBytes);
  };
  const sums = new Map(
    terms.filter((term) => term.kind === 'reduce').map((term) => [term, { block: buffer(), total: buffer() }]),
  );
  const load = (term: ReduceTerm, which: 'block' | 'total', at: Value): Value =>
    b.load(sums.get(term)![which](at), valueType(term.format));
  const totals = new Map<Term, (at: Value) => Lanes>(
    [...sums.keys()].map((term) => [term, (at: Value) => ({ format: term.format, value: load(term, 'total', at) })]),
  );
  const buffered = rank > keptRank || [...inputs, ...outputs].some(isStaged);
  const shorten = (indices: Value[], count: Value): Value =>
    outputs.reduce(
      (sofar, port) => segments.alignedCount(port, indices, sofar),
      buffered ? b.min(count, LONGEST_SEGMENT) : count,
    );

  foldRuns(b, frame, { first: 0, end: keptRank, shorten }, rows, [], (rowIndices, count) => {
    if (rank === keptRank) return segments.run({ indices: rowIndices, count, outputs });
    const varying = new Map(totals);
    const eachRow = { indices: rowIndices, count, varying };

    /** Works terms out once for each row, ahead of the loop that would for each element. */
    function keep(wanted: readonly Term[]): void {
      if (wanted.length === 0) return;
      const slots = wanted.map(buffer);
      const step = (known: Map<Term, Lanes>, at: Value): Value[] => {
        wanted.forEach((term, which) => b.store(slots[which](at), evaluate(b, term, known).value));
        return [];
      };
      segments.run({ ...eachRow, outputs: [], wanted, rare: true, step });
      wanted.forEach((term, which) =>
        varying.set(term, (at) => ({ format: term.format, value: b.load(slots[which](at), valueType(term.format)) })),
      );
    }

    for (const pass of passesOf(layout)) {
      const { reductions, outputs: written, condition } = pass;
      const assign = (which: 'block' | 'total', value: (term: ReduceTerm, at: Value) => Value): void =>
        b.loop(0, count, b.lanes(laneType), (at) =>
          reductions.forEach((term) => b.store(sums.get(term)![which](at), value(term, at))),
        );
      keep(rowTermsUnder([...rootsOf(pass), ...(condition ? [condition] : [])]).filter((term) => !varying.has(term)));
      const whole = frame.scalar(ROW_LENGTH);
      const length = condition ? b.mul(whole, holdsForAny(b, segments, condition, eachRow)) : whole;
      assign('total', (term) => identityOf(b, term));
      b.loop(0, length, BLOCK_TERMS, (first) => {
        assign('block', (term) => identityOf(b, term));
        b.loop(first, b.min(b.add(first, BLOCK_TERMS), length), 1, (position) =>
          segments.run({
            indices: [...rowIndices, ...frame.unravel(position, rank, keptRank)],
            count,
            outputs: written,
            wanted: reductions.map(({ args }) => args[0]),
            varying,
            rare: condition !== undefined,
            step(known, at) {
              for (const term of reductions)
                b.store(sums.get(term)!.block(at), accumulate(b, term, load(term, 'block', at), known));
              return [];
            },
          }),
        );
        assign('total', (term, at) =>
          combine(b, term.name, term.format, load(term, 'total', at), load(term, 'block', at)),
        );
      });
    }
    return rowOutputs.length > 0 ? segments.run({ ...eachRow, outputs: rowOutputs }) : [];
  });
}
