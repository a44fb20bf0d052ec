/**
 * Searches for the q4_k and q6_k blocks of least squared error. Candidates for the small integer scales are judged by
 * the error that they really give. Nothing is fused, so every backend picks the same bytes.
 */
import { powerOfTwo, times } from '../../core/numbers.js';
import { FLOAT16, FLOAT32 } from '../../formats/dtypes.js';
import type { Layout, Stored } from '../../formats/layouts.js';
import type { Builder } from '../../ir/builder.js';
import type { Operand } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { convert } from '../codecs/convert.js';
import { decode } from '../codecs/decode.js';
import type { Elements } from './elements.js';
import type { FieldWriter } from './fields.js';
import type { Fit } from './elements.js';

/** How many ways to spread a q4_k group over its 16 codes are tried, from the narrowest on. */
const SPREADS = { count: 12, first: 14, step: 0.2 };
/** How many q6_k scales are tried for a group, from so many under the one that just holds it. */
const SCALES = { count: 12, under: 2 };
/** What the largest q6_k scale may start at: the end of its range, or with room to grow. */
const LARGEST_SCALES = { count: 2, first: -128, step: 9 };

const floatOf = (b: Builder, count: Value): Value => b.op('toFloat', b.splat(count, 'i32'));

/** NaN gives `low`. */
const clamped = (b: Builder, value: Value, low: number, high: number): Value => b.min(b.max(value, low), high);

function quotient(b: Builder, dividend: Operand, divisor: Value): Value {
  return b.select(b.eq(divisor, 0), 0, b.div(b.operand('f32', dividend), divisor));
}

/** Of `count` tries, each of which gives its error and then what to keep, the first with the least error. */
function bestOf(b: Builder, count: number, fallback: readonly Value[], attempt: (index: Value) => Value[]): Value[] {
  return b.fold(0, count, 1, [b.constant('f32', Infinity), ...fallback], (index, best) => {
    const tried = attempt(index);
    const better = b.lt(tried[0], best[0]);
    return tried.map((value, at) => b.select(better, value, best[at]));
  });
}

/** The nearest half. Subnormal halves are coarse, so those are rounded away from zero, and still hold the block. */
function asHalf(b: Builder, value: Value): Value {
  const [nearest, above] = (['nearest-even', 'up'] as const).map(
    (rounding) => convert(b, { format: FLOAT32, value: b.abs(value) }, FLOAT16, { rounding, saturate: false }).codes,
  );
  const codes = b.select(b.lt(b.abs(value), powerOfTwo(FLOAT16.minExponent)), above, nearest);
  return b.flipSign(decode(b, FLOAT16, codes).value, value);
}

/** A vector for each group, in scratch memory. */
function perGroup(b: Builder, groups: number): { get(group: Operand): Value; set(group: Value, value: Value): void } {
  const { vectorBytes } = b.target;
  const address = b.reserve(groups * vectorBytes);
  const at = (group: Operand): Value =>
    typeof group === 'object' ? b.advance(address, group, vectorBytes) : b.add(address, Number(group) * vectorBytes);
  return { get: (group) => b.load(at(group), 'f32'), set: (group, value) => b.store(at(group), value) };
}

interface Grid {
  code(value: Value): Value;
  /** The sum of squares. */
  error(group: Elements): Value;
}

/** The levels `code · step - drop`, for the codes of a layout. */
function grid(b: Builder, layout: Layout, step: Value, drop?: Value): Grid {
  const { format, zero = 0 } = layout.code(0);
  const inverse = quotient(b, 1, step);
  const lifted = (value: Value): Value => (drop ? b.add(value, drop) : value);
  const nearest = (value: Value): Value =>
    b.op('nearest', clamped(b, b.mul(value, inverse), -zero, (1 << format.bits) - 1 - zero));
  return {
    code: (value) => b.add(b.op('truncate', nearest(lifted(value))), zero),
    error: (group) =>
      group.sums((value) => {
        const target = lifted(value);
        const miss = b.sub(b.mul(nearest(target), step), target);
        return [b.mul(miss, miss)];
      })[0],
  };
}

function putGroup(
  b: Builder,
  layout: Layout,
  elements: Elements,
  block: FieldWriter,
  group: number,
  code: (value: Value) => Value,
): void {
  const codeAt = elements.part(b.constant('int', group), layout.group).codes(code);
  for (let at = 0; at < layout.group; at++) block.put(layout.code(group * layout.group + at), codeAt(at));
}

/** The step and drop of a q4_k group if they could be any numbers: least squares over the codes of each spread. */
function freeFit(b: Builder, group: Elements): Value[] {
  const [lowest, highest] = group.range();
  const low = b.min(lowest, 0);
  const width = b.sub(highest, low);
  const [total] = group.sums((value) => [b.sub(value, low)]);
  const [, ...best] = bestOf(b, SPREADS.count, [b.div(width, 15), b.sub(0, low)], (index) => {
    const spread = b.add(b.mul(floatOf(b, index), SPREADS.step), SPREADS.first);
    const [inverse, overhang] = [quotient(b, spread, width), b.mul(b.max(b.sub(spread, 15), 0), 0.5)];
    const [codes, squares, products] = group.sums((value) => {
      const height = b.sub(value, low);
      const code = b.op('nearest', clamped(b, b.sub(b.mul(height, inverse), overhang), 0, 15));
      return [code, b.mul(code, code), b.mul(code, height)];
    });
    const slope = quotient(
      b,
      b.sub(b.mul(products, group.count), b.mul(codes, total)),
      b.sub(b.mul(squares, group.count), b.mul(codes, codes)),
    );
    // The lowest level cannot lie above zero.
    const base = b.min(b.div(b.sub(total, b.mul(slope, codes)), group.count), b.sub(0, low));
    const rest = b.sub(products, b.mul(base, codes));
    const step = quotient(b, rest, squares);
    const error = b.sub(b.mul(base, b.sub(b.mul(base, group.count), b.add(total, total))), b.mul(step, rest));
    return [error, step, b.sub(0, b.add(base, low))];
  });
  return best;
}

export const fitQ4K: Fit = (b, layout, elements, block) => {
  const groups = layout.size / layout.group;
  const zero = b.constant('f32', 0);
  /** The steps and the drops: first as they would be best, and then as multiples of the block's halves. */
  const fitted = times(2, () => perGroup(b, groups));
  const largest = b.fold(0, groups, 1, [zero, zero], (group, sofar) =>
    freeFit(b, elements.part(group, layout.group)).map((value, which) => {
      fitted[which].set(group, value);
      return b.max(value, sofar[which]);
    }),
  );
  const units = largest.map((value) => asHalf(b, b.div(value, 63)));
  const gridOf = ([step, drop]: Value[]): Grid => grid(b, layout, b.mul(step, units[0]), b.mul(drop, units[1]));

  b.loop(0, groups, 1, (group) => {
    const centres = fitted.map(({ get }, which) => b.op('nearest', quotient(b, get(group), units[which])));
    const [, ...best] = bestOf(b, 9, [zero, zero], (index) => {
      // Each goes 0, 1, -1, so that the centre wins a tie.
      const multiples = b.divRem(index, 3).map((turn, which) => {
        const shift = floatOf(b, b.select(b.eq(turn, 2), -1, turn));
        return clamped(b, b.add(centres[which], shift), 0, 63);
      });
      return [gridOf(multiples).error(elements.part(group, layout.group)), ...multiples];
    });
    best.forEach((multiple, which) => fitted[which].set(group, multiple));
  });
  for (let group = 0; group < groups; group++) {
    const multiples = fitted.map(({ get }) => get(group));
    block.put(layout.scale!(group)[1] as Stored, b.op('truncate', multiples[0]));
    block.put(layout.min!(group)[1] as Stored, b.op('truncate', multiples[1]));
    putGroup(b, layout, elements, block, group, gridOf(multiples).code);
  }
  return { scale: units[0], min: units[1] };
};

export const fitQ6K: Fit = (b, layout, elements, block) => {
  const groups = layout.size / layout.group;
  const zero = b.constant('f32', 0);
  const [steps, tried, chosen] = times(3, () => perGroup(b, groups));
  // Each group's extreme starts on the code -32, the one that has no opposite.
  const [widest] = b.fold(0, groups, 1, [zero], (group, [sofar]) => {
    const step = b.div(elements.part(group, layout.group).extreme(), -32);
    steps.set(group, step);
    return [b.select(b.lt(b.abs(sofar), b.abs(step)), step, sofar)];
  });
  const unitOf = (index: Value): Value => {
    const largest = b.add(b.mul(floatOf(b, index), LARGEST_SCALES.step), LARGEST_SCALES.first);
    return b.add(asHalf(b, b.div(widest, largest)), 0);
  };

  const start = [b.constant('f32', Infinity), unitOf(b.constant('int', 0))];
  const [, unit] = b.fold(0, LARGEST_SCALES.count, 1, start, (index, [least, best]) => {
    const candidate = unitOf(index);
    const [error] = b.fold(0, groups, 1, [zero], (group, [total]) => {
      const centre = b.op('nearest', quotient(b, steps.get(group), candidate));
      const [own, multiple] = bestOf(b, SCALES.count, [zero], (turn) => {
        const size = b.max(b.add(b.abs(centre), b.sub(floatOf(b, turn), SCALES.under)), 0);
        const signed = clamped(b, b.flipSign(size, centre), -128, 127);
        return [grid(b, layout, b.mul(signed, candidate)).error(elements.part(group, layout.group)), signed];
      });
      tried.set(group, multiple);
      return [b.add(total, own)];
    });
    const better = b.lt(error, least);
    b.loop(0, groups, 1, (group) => chosen.set(group, b.select(better, tried.get(group), chosen.get(group))));
    return [b.select(better, error, least), b.select(better, candidate, best)];
  });
  for (let group = 0; group < groups; group++) {
    const multiple = chosen.get(group);
    block.put(layout.scale!(group)[1] as Stored, b.op('truncate', multiple));
    putGroup(b, layout, elements, block, group, grid(b, layout, b.mul(multiple, unit)).code);
  }
  return { scale: unit };
};
