/**
 * Means and spreads of rows, for any finite values. A row is first summed plainly. Only where that overflows, underflows
 * or cancels is it passed over again: scaled by a power of two, and measured from one of its own values.
 */
import { powerOfTwo } from '../../core/numbers.js';
import type { FloatFormat } from '../../formats/format.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { mapTerm, rowTerm, type Reducer, type Term } from './terms.js';

/** A row's values are `(centre + rest + deviation) / scale`. The mean takes two floats, since one is too coarse. */
export interface Moments {
  readonly scale: Term;
  /** Absent where deviations are measured from zero. */
  readonly mean?: { readonly centre: Term; readonly rest: Term };
  /** The sum of the squared deviations. */
  readonly squares: Term;
}

function total(name: Reducer, term: Term, onlyIf?: Term): Term {
  return { kind: 'reduce', name, format: term.format, args: onlyIf ? [term, onlyIf] : [term] };
}

const square = (term: Term): Term => mapTerm('square', term.format, [term], (b, [x]) => b.mul(x, x));
const perElement = (sum: Term, count: Term): Term => rowTerm('div', [sum, count], (b, [x, n]) => b.div(x, n));
const isFinite = (b: Expressions, x: Value): Value => b.lt(b.abs(x), Infinity);
const flag = (b: Expressions, fine: Value, { type }: Value): Value => b.select(fine, b.constant(type, 0), 1);

function choose(rare: Term, careful: Term, plain: Term): Term {
  return rowTerm('choose', [rare, careful, plain], (b, [is, x, y]) => b.select(b.lt(0, is), x, y));
}

export function meanTerm(values: Term, count: Term): Term {
  // No row has 2^64 values.
  const shrink = powerOfTwo(-64);
  const sum = total('add', values);
  const rare = rowTerm('overflowed', [sum], (b, [x]) => flag(b, isFinite(b, x), x));
  const shrunk = mapTerm('shrink', values.format, [values], (b, [x]) => b.mul(x, shrink));
  const careful = rowTerm('restore', [perElement(total('add', shrunk, rare), count)], (b, [x]) => b.mul(x, 1 / shrink));
  return choose(rare, careful, perElement(sum, count));
}

/** Whether a sum of squares is finite, and what its terms lost to underflow is nothing beside it or beside `least`. */
export function isSound(b: Expressions, { minExponent }: FloatFormat, squares: Value, least?: Value): Value {
  const large = (x: Value): Value => b.le(powerOfTwo(minExponent + 56), x);
  return b.and(b.lt(squares, Infinity), least ? b.or(large(squares), large(least)) : large(squares));
}

/** The power of two that brings a magnitude near 1. It and its inverse are normal numbers. Zero gives 1. */
export function scaleFor(b: Expressions, { minExponent, mantissaBits, bias }: FloatFormat, reach: Value): Value {
  const within = b.min(b.max(reach, powerOfTwo(minExponent)), powerOfTwo(-minExponent));
  const exponent = b.shl(b.shr(b.bitsOf(within), mantissaBits), mantissaBits);
  const inverse = b.bitcast(b.sub(BigInt(2 * bias) << BigInt(mantissaBits), exponent), reach.type);
  return b.select(b.lt(0, reach), inverse, 1);
}

/** A row is scaled up no further than `least` can follow. */
function scaleTerm(rare: Term, reach: Term, least: Term): Term {
  return rowTerm('scale', [rare, reach, least], (b, [is, far, floor]) => {
    const larger = (): Value => b.select(b.lt(0, far), b.max(far, b.op('sqrt', floor)), far);
    return b.selectRare(b.lt(0, is), () => scaleFor(b, reach.format as FloatFormat, larger()), b.constant(far.type, 1));
  });
}

/** `x·scale` is exact, so fusing it changes no bit. */
export function deviationTerm(values: Term, { scale, mean }: Pick<Moments, 'scale' | 'mean'>): Term {
  if (!mean) return mapTerm('mul', values.format, [values, scale], (b, [x, by]) => b.mul(x, by));
  return mapTerm('deviation', values.format, [values, scale, mean.centre, mean.rest], (b, [x, by, centre, rest]) =>
    b.sub(b.mulAdd(x, by, b.flipSign(centre, -1)), rest),
  );
}

/** Moments about zero. Beside `least`, such as an epsilon, a smaller sum of squares does not matter. */
export function rawMoments(values: Term, least: Term): Moments {
  const format = values.format as FloatFormat;
  const plain = total('add', square(values));
  const rare = rowTerm('unsound', [plain, least], (b, [sum, floor]) => flag(b, isSound(b, format, sum, floor), sum));
  const magnitudes = mapTerm('abs', format, [values], (b, [x]) => b.abs(x));
  const scale = scaleTerm(rare, total('max', magnitudes, rare), least);
  return { scale, squares: choose(rare, total('add', square(deviationTerm(values, { scale })), rare), plain) };
}

/** One pass about a rounded mean finds what that missed, and takes the miss's share off the squares. */
function about(centre: Term, values: Term, count: Term, onlyIf?: Term): Record<'rest' | 'squares' | 'raw', Term> {
  const offsets = mapTerm('sub', values.format, [values, centre], (b, [x, from]) => b.sub(x, from));
  const [residue, raw] = [offsets, square(offsets)].map((term) => total('add', term, onlyIf));
  const rest = perElement(residue, count);
  return {
    rest,
    raw,
    squares: rowTerm('corrected', [raw, residue, rest], (b, [sum, x, y]) => b.sub(sum, b.mul(x, y))),
  };
}

/** Moments about the mean. */
export function centralMoments(values: Term, count: Term, least: Term): Moments {
  const format = values.format as FloatFormat;
  const rounded = perElement(total('add', values), count);
  const plain = about(rounded, values, count);
  // The correction must cancel one bit at most.
  const rare = rowTerm('cancels', [plain.raw, plain.squares, least], (b, [raw, left, floor]) =>
    flag(b, b.and(isSound(b, format, raw, floor), b.le(raw, b.add(left, left))), raw),
  );

  const [low, high] = [total('min', values, rare), total('max', values, rare)];
  const range = rowTerm('sub', [high, low], (b, [x, y]) => b.sub(x, y));
  const scale = scaleTerm(rare, range, least);
  const scaled = deviationTerm(values, { scale });
  // Differences from a value of the row sum with little error, however far from zero they all are.
  const pivot = rowTerm('pivot', [high, scale], (b, [x, by]) => b.select(isFinite(b, x), b.mul(x, by), 0));
  const fromPivot = mapTerm('sub', format, [scaled, pivot], (b, [x, from]) => b.sub(x, from));
  const nearest = rowTerm('add', [pivot, perElement(total('add', fromPivot, rare), count)], (b, [x, y]) => b.add(x, y));
  const careful = about(nearest, scaled, count, rare);
  // An infinite mean misses nothing.
  const rest = rowTerm('orZero', [careful.rest], (b, [x]) => b.select(isFinite(b, x), x, 0));
  return {
    scale,
    mean: { centre: choose(rare, nearest, rounded), rest: choose(rare, rest, plain.rest) },
    squares: choose(rare, careful.squares, plain.squares),
  };
}
