/** Float64 terms whose totals say what a tensor holds, and what a conversion loses. */
import { FLOAT64, INT64 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import type { Expressions } from '../../ir/expressions.js';
import { laneBytes, type Value } from '../../ir/nodes.js';
import { valuesAs } from '../codecs/convert.js';
import type { Lanes } from '../codecs/lanes.js';
import type { MapTerm, Term } from './terms.js';

type Measure = (b: Expressions, values: Value[], lanes: readonly Lanes[]) => Value;

/** A function of its arguments as doubles. A mask counts as 1 where it is set. */
function measure(name: string, args: readonly Term[], build: Measure): MapTerm {
  return {
    kind: 'map',
    name,
    format: FLOAT64,
    args,
    lanes(b, lanes) {
      const result = build(
        b,
        lanes.map((each) => valuesAs(b, each, FLOAT64)),
        lanes,
      );
      return result.type === 'mask64' ? b.select(result, b.constant('f64', 1), 0) : result;
    },
  };
}

const finite = (b: Expressions, value: Value): Value => b.lt(b.abs(value), Infinity);

function overflowMask(b: Expressions, { overflowed }: Lanes): Value {
  if (!overflowed) return b.lt(b.constant('i64', 0), 0);
  return laneBytes(overflowed.type) === 8 ? overflowed : b.eq(b.resize(b.select(overflowed, 1, 0), 'i64'), 1);
}

/** Joins the low and high words of a position. */
export function positionTerm(words: readonly Term[]): MapTerm {
  return {
    kind: 'map',
    name: 'position',
    format: INT64,
    args: words,
    lanes: (b, [low, high]) => b.or(b.resize(low.value, 'i64'), b.shl(b.resize(high.value, 'i64'), 32)),
  };
}

/** What `overflow: 'throw'` refuses: floats that overflowed, and any Inf or NaN that the target lacks. */
export function refusedMask(b: Expressions, value: Value, overflowed: Value, target: Format): Value {
  const specials = target.kind === 'float' ? target.specials : 'none';
  const refused = specials === 'ieee' ? overflowed : b.or(overflowed, b.eq(b.abs(value), Infinity));
  return specials === 'none' ? b.or(refused, b.op('isNaN', value)) : refused;
}

/** The position of each value that `overflow: 'throw'` refuses, and Infinity for the rest. */
export function refusedAt(conversion: MapTerm, positionWords: readonly Term[]): Term {
  return measure(
    'refused',
    [conversion.args[0], conversion, positionTerm(positionWords)],
    (b, [value, , position], [, result]) =>
      b.select(refusedMask(b, value, overflowMask(b, result), conversion.format), position, Infinity),
  );
}

export const LOSS_TOTALS = {
  /** Over finite values that stayed finite. */
  squaredValues: 'add',
  squaredErrors: 'add',
  largestError: 'max',
  /** Finite values past the target's range, whatever became of them. */
  overflowed: 'add',
  becameZero: 'add',
  /** Finite values that became Inf or NaN. */
  becameNonFinite: 'add',
  /** Inf and NaN that became anything else. */
  nonFiniteChanged: 'add',
} as const;

/** Values and errors are squared as multiples of `unit`. */
export function lossTerms(conversion: MapTerm, unit = 1): Record<keyof typeof LOSS_TOTALS, Term> {
  const [before, after] = [conversion.args[0], conversion].map((term) =>
    measure('double', [term], (_, [value]) => value),
  );
  const ifBothFinite = (name: string, choose: (b: Expressions, was: Value, is: Value) => Value): Term =>
    measure(name, [before, after], (b, [was, is]) =>
      b.select(b.and(finite(b, was), finite(b, is)), choose(b, was, is), 0),
    );
  const value = ifBothFinite('finiteSize', (b, was) => b.abs(was));
  const error = ifBothFinite('finiteError', (b, was, is) => b.abs(b.sub(is, was)));
  const inUnit = (term: Term): Term =>
    unit === 1 ? term : measure(`over${Math.log2(unit)}`, [term], (b, [size]) => b.mul(size, 1 / unit));
  return {
    squaredValues: square(inUnit(value)),
    squaredErrors: square(inUnit(error)),
    largestError: error,
    overflowed: measure('overflowed', [conversion], (b, _, [result]) => overflowMask(b, result)),
    becameZero: measure('becameZero', [value, after], (b, [was, is]) => b.and(b.lt(0, was), b.eq(is, 0))),
    becameNonFinite: measure('becameNonFinite', [before, after], (b, [was, is]) =>
      b.and(finite(b, was), b.not(finite(b, is))),
    ),
    nonFiniteChanged: measure('nonFiniteChanged', [before, after], (b, [was, is]) =>
      b.not(b.or(b.or(finite(b, was), b.eq(was, is)), b.and(b.op('isNaN', was), b.op('isNaN', is)))),
    ),
  };
}

function square(term: Term): Term {
  return measure('square', [term], (b, [value]) => b.mul(value, value));
}

/** The first four are over finite values. */
export const SUMMARY_TOTALS = {
  min: 'min',
  max: 'max',
  deviations: 'add',
  squaredDeviations: 'add',
  zeros: 'add',
  nans: 'add',
  infinities: 'add',
} as const;

export function summaryTerms(input: Term, center: Term): Record<keyof typeof SUMMARY_TOTALS, Term> {
  const value = measure('double', [input], (_, [x]) => x);
  const deviation = measure('deviation', [value, center], (b, [x, from]) => b.select(finite(b, x), b.sub(x, from), 0));
  return {
    min: measure('orHighest', [value], (b, [x]) => b.select(finite(b, x), x, Infinity)),
    max: measure('orLowest', [value], (b, [x]) => b.select(finite(b, x), x, -Infinity)),
    deviations: deviation,
    squaredDeviations: square(deviation),
    zeros: measure('isZero', [value], (b, [x]) => b.eq(x, 0)),
    nans: measure('countNaN', [value], (b, [x]) => b.op('isNaN', x)),
    infinities: measure('isInfinite', [value], (b, [x]) => b.eq(b.abs(x), Infinity)),
  };
}
