/**
 * Searches for the block of least weighted error. There is one for each shape of layout: a scale, or a scale and a min,
 * each either a half or a half times a small integer for each group.
 */
import { powerOfTwo, times } from '../../core/numbers.js';
import { FLOAT16, FLOAT32 } from '../../formats/dtypes.js';
import type { Layout, Stored } from '../../formats/layouts.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { convert } from '../codecs/convert.js';
import { decode } from '../codecs/decode.js';
import { Elements, type Halves } from './elements.js';
import type { FieldWriter } from './fields.js';
import { clamped, gridOf, rangeOf, type Grid } from './grid.js';
import { errorsOf, linesOf, quotient, stepsOf, type Group } from './least-squares.js';

/** Evenly spaced candidates. */
type Sweep = readonly [first: number, count: number, stride: number];

export interface Search {
  /**
   * With a min: how many steps a group's range spans. With a lone half: the level that the extreme value lands on. With
   * small integers: how far they lie from the one that puts the extreme on the lowest level, and then on the highest.
   */
  readonly sweeps: readonly Sweep[];
  /** With small integers and no min: those that the widest group may start from. */
  readonly widest?: Sweep;
  /** With no importance given, a value counts by its size. With this, by its square. */
  readonly weighsSquares?: boolean;
}

/** What a column of no importance still counts for: beside the most important of its group, and of all. */
const [GROUP_FLOOR, FLOOR] = [powerOfTwo(-16), powerOfTwo(-50)];
/** How often the best line so far is rounded to and fitted again. */
const REFINEMENTS = 2;
const SMALLEST_HALF = powerOfTwo(FLOAT16.minExponent - FLOAT16.mantissaBits);

/** A block that is being fitted. */
interface Block {
  readonly b: Builder;
  readonly layout: Layout;
  readonly grid: Grid;
  readonly groups: number;
  group(index: Value): Group;
}

/** The halves, and for each group the small integers that multiply them. */
interface Fitted extends Halves {
  readonly multiples?: readonly Elements[];
}

const floatOf = (b: Builder, count: Value): Value => b.op('toFloat', b.splat(count, 'i32'));

function candidate(b: Builder, [first, , stride]: Sweep, index: Value): Value {
  return b.add(b.mul(floatOf(b, index), stride), first);
}

/** Each try gives its error and then what to keep. This gives the first with the least error, or else `sofar`. */
function bestOf(
  b: Builder,
  count: number,
  sofar: readonly Value[],
  attempt: (index: Value, best: Value[]) => Value[],
): Value[] {
  return b.fold(0, count, 1, sofar, (index, best) => {
    const tried = attempt(index, best);
    const better = b.lt(tried[0], best[0]);
    return tried.map((value, at) => b.select(better, value, best[at]));
  });
}

const untried = (b: Builder, ...fallback: Value[]): Value[] => [b.constant('f32', Infinity), ...fallback];

/** The nearest half. Subnormal halves are coarse, so those are rounded away from zero, and still hold the block. */
function asHalf(b: Builder, value: Value): Value {
  const [nearest, above] = (['nearest-even', 'up'] as const).map(
    (rounding) => convert(b, { format: FLOAT32, value: b.abs(value) }, FLOAT16, { rounding, saturate: false }).codes,
  );
  const codes = b.select(b.lt(b.abs(value), powerOfTwo(FLOAT16.minExponent)), above, nearest);
  return b.add(b.flipSign(decode(b, FLOAT16, codes).value, value), 0);
}

/** A search's result as a half. It overflows only if the plain choice that it began with does. */
function heldAsHalf(b: Builder, found: Value, plain: Value): Value {
  const most = Number(FLOAT16.max);
  return asHalf(b, b.select(b.lt(most, b.abs(plain)), plain, clamped(b, found, -most, most)));
}

function fitScale(block: Block, { sweeps }: Search): Fitted {
  const { b, grid } = block;
  const group = block.group(b.constant('int', 0));
  const [extreme, attempt] = [group.values.extreme(), stepsOf(b, group)];
  const plain = b.div(extreme, grid.lowest);
  const [, step] = sweeps.reduce(
    (sofar, sweep) => bestOf(b, sweep[1], sofar, (index) => attempt(b.div(extreme, candidate(b, sweep, index)))),
    untried(b, plain),
  );
  // A grid may lack 0, and would then make such values larger.
  return { scale: b.select(b.lt(b.abs(extreme), SMALLEST_HALF), 0, heldAsHalf(b, step, plain)) };
}

/** A group's step and min if they could be any numbers, and the plain ones that just hold its range. */
function freeLine(b: Builder, group: Group, [sweep]: Search['sweeps'], allowsPositiveMin: boolean): Value[][] {
  const [lowest, highest] = group.values.range();
  const low = allowsPositiveMin ? lowest : b.min(lowest, 0);
  const [width, top] = [b.sub(highest, low), group.grid.highest];
  const [plain, attempt] = [[b.div(width, top), low], linesOf(b, group, lowest, allowsPositiveMin)];
  const swept = bestOf(b, sweep[1], untried(b, ...plain), (index) => {
    const span = candidate(b, sweep, index);
    const step = b.div(width, span);
    // The lowest value lies on the lowest level, then the highest on the highest, in turn.
    const overhang = b.mul(b.sub(span, top), floatOf(b, b.and(index, 1)));
    return attempt(step, b.add(low, b.mul(overhang, step)));
  });
  const [, ...best] = bestOf(b, REFINEMENTS, swept, (_, [, step, min]) => attempt(step, min));
  return [best, plain];
}

function fitScaleAndMin(block: Block, { sweeps }: Search): Fitted {
  const { b } = block;
  const [best, plain] = freeLine(b, block.group(b.constant('int', 0)), sweeps, true);
  const [scale, min] = best.map((found, at) => heldAsHalf(b, found, plain[at]));
  return { scale, min };
}

/** Each candidate is judged by the error that it really gives. */
function fitScaleMultiples(block: Block, { sweeps, widest: starts }: Search): Fitted {
  const { b, layout, grid, groups } = block;
  const zero = b.constant('f32', 0);
  const [least, most] = rangeOf(layout.scale!(0)[1] as Stored);
  const [extremes, tried, chosen] = times(3, () => Elements.reserve(b, groups));
  b.loop(0, groups, 1, (index) => extremes.set(index, block.group(index).values.extreme()));
  const widest = b.div(extremes.extreme(), grid.lowest);
  const unitOf = (index: Value): Value => asHalf(b, b.div(widest, candidate(b, starts!, index)));

  const [, scale] = b.fold(0, starts![1], 1, untried(b, unitOf(b.constant('int', 0))), (start, [lowest, best]) => {
    const unit = unitOf(start);
    const [error] = b.fold(0, groups, 1, [zero], (index, [total]) => {
      const errorOf = errorsOf(b, block.group(index));
      const [own, multiple] = sweeps.reduce(
        (sofar, sweep, side) => {
          const step = b.div(extremes.get(index), side === 0 ? grid.lowest : grid.highest);
          const centre = quotient(b, step, unit);
          return bestOf(b, sweep[1], sofar, (turn) => {
            const size = b.max(b.add(b.op('nearest', b.abs(centre)), candidate(b, sweep, turn)), 0);
            const signed = clamped(b, b.flipSign(size, centre), least, most);
            return [errorOf(b.mul(signed, unit)), signed];
          });
        },
        untried(b, zero),
      );
      tried.set(index, multiple);
      return [b.add(total, own)];
    });
    const better = b.lt(error, lowest);
    b.loop(0, groups, 1, (index) => chosen.set(index, b.select(better, tried.get(index), chosen.get(index))));
    return [b.select(better, error, lowest), b.select(better, unit, best)];
  });
  return { scale, multiples: [chosen] };
}

/** Fits each group freely, and then tries the integers around that. The mins are subtracted. */
function fitLineMultiples(block: Block, { sweeps }: Search): Fitted {
  const { b, layout, groups } = block;
  const zero = b.constant('f32', 0);
  const [, most] = rangeOf(layout.scale!(0)[1] as Stored);
  /** The steps and mins: first as they would be best, and then as multiples of the block's halves. */
  const multiples = times(2, () => Elements.reserve(b, groups));
  const largest = b.fold(0, groups, 1, [zero, zero], (index, sofar) =>
    freeLine(b, block.group(index), sweeps, false)[0].map((value, which) => {
      multiples[which].set(index, b.abs(value));
      return b.max(b.abs(value), sofar[which]);
    }),
  );
  const [scale, min] = largest.map((value) => asHalf(b, b.div(value, most)));

  b.loop(0, groups, 1, (index) => {
    const errorOf = errorsOf(b, block.group(index));
    const centres = [scale, min].map((unit, which) => b.op('nearest', quotient(b, multiples[which].get(index), unit)));
    const [, ...best] = bestOf(b, 9, untried(b, zero, zero), (turn) => {
      // Each goes 0, 1, -1, so that the centre wins a tie.
      const both = b
        .divRem(turn, 3)
        .map((own, which) => clamped(b, b.add(centres[which], floatOf(b, b.select(b.eq(own, 2), -1, own))), 0, most));
      return [errorOf(b.mul(both[0], scale), b.flipSign(b.mul(both[1], min), -1)), ...both];
    });
    best.forEach((multiple, which) => multiples[which].set(index, multiple));
  });
  return { scale, min, multiples };
}

/** How much each value's error counts. */
function weightsOf(
  b: Builder,
  layout: Layout,
  { weighsSquares }: Search,
  values: Elements,
  importance?: Elements,
): Elements {
  const weights = Elements.reserve(b, layout.size);
  b.loop(0, layout.size / layout.group, 1, (index) => {
    const [own, given, into] = [values, importance, weights].map((each) => each?.part(index, layout.group));
    if (given) {
      const floor = b.add(b.mul(given.magnitude(), GROUP_FLOOR), FLOOR);
      return b.loop(0, layout.group, 1, (at) => into!.set(at, b.add(given.get(at), floor)));
    }
    const [squares] = own!.sums((value) => [b.mul(value, value)]);
    const inverse = quotient(b, 1, b.op('sqrt', b.div(squares, layout.group)));
    b.loop(0, layout.group, 1, (at) => {
      const size = b.mul(b.abs(own!.get(at)), inverse);
      into!.set(at, b.add(weighsSquares ? b.mul(size, size) : size, 1));
    });
  });
  return weights;
}

/** Rounds each value against the scales as they are stored, and writes the codes and small integers. */
function putBlock(block: Block, { scale, min, multiples = [] }: Fitted, writer: FieldWriter): void {
  const { b, layout, grid, groups } = block;
  const codes = Elements.reserve(b, layout.size);
  b.loop(0, groups, 1, (index) => {
    const [{ values }, into] = [block.group(index), codes.part(index, layout.group)];
    const inverse = quotient(b, 1, multiples[0] ? b.mul(scale, multiples[0].get(index)) : scale);
    const base = multiples[1] ? b.flipSign(b.mul(min!, multiples[1].get(index)), -1) : min;
    b.loop(0, layout.group, 1, (at) =>
      into.set(at, grid.code(b.mul(base ? b.sub(values.get(at), base) : values.get(at), inverse))),
    );
  });
  for (let at = 0; at < layout.size; at++) writer.put(layout.code(at), b.bitsOf(codes.at(at)));
  multiples.forEach((each, which) =>
    times(groups, (index) => {
      const stored = (which === 0 ? layout.scale! : layout.min!)(index)[1] as Stored;
      writer.put(stored, b.add(b.op('truncate', each.at(index)), stored.zero ?? 0));
    }),
  );
}

/** `importance` is from 0 to 1. */
export function searchBlock(
  b: Builder,
  layout: Layout,
  search: Search,
  { values, importance }: { values: Elements; importance?: Elements },
  writer: FieldWriter,
): Halves {
  const [grid, weights] = [gridOf(b, layout.code(0)), weightsOf(b, layout, search, values, importance)];
  const group = (index: Value): Group => ({
    grid,
    values: values.part(index, layout.group),
    weights: weights.part(index, layout.group),
  });
  const block = { b, layout, grid, groups: layout.size / layout.group, group };
  const [single, grouped] = layout.min ? [fitScaleAndMin, fitLineMultiples] : [fitScale, fitScaleMultiples];
  const fitted = (block.groups === 1 ? single : grouped)(block, search);
  putBlock(block, fitted, writer);
  return fitted;
}
