/** Rounds to the whole numbers that a layout's codes stand for. */
import { times } from '../../core/numbers.js';
import type { IntegerFormat } from '../../formats/format.js';
import type { Stored } from '../../formats/layouts.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { levelOf } from './fields.js';

export interface Grid {
  readonly lowest: number;
  readonly highest: number;
  /** The nearest level. Where levels are uneven, a value close to the middle of two may get either. */
  level(value: Value): Value;
  /** The code of the nearest level. */
  code(value: Value): Value;
}

/** NaN gives `low`. */
export const clamped = (b: Expressions, value: Value, low: number, high: number): Value =>
  b.min(b.max(value, low), high);

/** The least and greatest of what an integer field holds. */
export function rangeOf({ format, zero = 0 }: Stored): [lowest: number, highest: number] {
  const { min, max } = format as IntegerFormat;
  return [Number(min) - zero, Number(max) - zero];
}

const [BUCKETS, SLOTS] = [16, 16];

/**
 * A byte lookup has 16 entries. So the line is cut into that many buckets of 16 slots, such that no bucket has two
 * midpoints inside it. A value's slot is the whole part of `value + shift`, and adding its bucket's entry to that leaves
 * its code in the high nibble.
 */
function bucketsOf(midpoints: readonly number[]): { shift: number; table: number[] } {
  // Midpoints are whole or halves, so each lies a quarter from the slot that starts its level.
  for (let shift = Math.ceil(-midpoints[0]) + 1.25; shift + midpoints.at(-1)! < BUCKETS * SLOTS - 1; shift++) {
    const starts = midpoints.map((midpoint) => Math.round(midpoint + shift));
    const inside = times(BUCKETS, (bucket) => starts.filter((start) => start % SLOTS > 0 && start >> 4 === bucket));
    if (inside.some(({ length }) => length > 1)) continue;
    const table = inside.map(([start], bucket) => {
      const code = starts.filter((each) => each <= SLOTS * bucket).length;
      return (SLOTS * (code - bucket) + (start ? SLOTS - (start % SLOTS) : 0)) & 255;
    });
    return { shift, table };
  }
  throw new Error('the levels are too uneven for a lookup');
}

function unevenGrid(b: Expressions, levels: readonly number[]): Grid {
  const midpoints = times(levels.length - 1, (at) => (levels[at] + levels[at + 1]) / 2);
  const { shift, table } = bucketsOf(midpoints);
  return {
    lowest: levels[0],
    highest: levels.at(-1)!,
    level(value) {
      const slot = b.op('truncate', clamped(b, b.add(value, shift), 0, BUCKETS * SLOTS - 1));
      return levelOf(b, levels, b.and(b.shr(b.add(slot, b.lookup(b.shr(slot, 4), table)), 4), 15));
    },
    code: (value) =>
      midpoints.reduce<Value>(
        (code, midpoint, at) => b.select(b.lt(midpoint, value), at + 1, code),
        b.constant('i32', 0),
      ),
  };
}

export function gridOf(b: Expressions, stored: Stored): Grid {
  if (stored.levels) return unevenGrid(b, stored.levels);
  const [least, highest] = rangeOf(stored);
  // ggml's products negate bytes, so they must not meet -128.
  const lowest = Math.max(least, -127);
  const level = (value: Value): Value => b.op('nearest', clamped(b, value, lowest, highest));
  return { lowest, highest, level, code: (value) => b.add(b.op('truncate', level(value)), stored.zero ?? 0) };
}
