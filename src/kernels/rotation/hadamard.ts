/**
 * A random rotation for any width, which leaves a vector's values looking normal whatever they were. A round flips signs and
 * takes a Walsh-Hadamard transform of the longest power of two that fits, at each end of the row in turn. Unless that was all
 * of it, it then mixes the row's two halves. docs/files.md fixes these steps, since stored codes depend on them.
 */
import { powerOfTwo, times } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Row } from './row-map.js';

/** Each column has a bit of `signs` for each. */
export const ROUNDS = 4;
/** So many values stay in registers through several stages. It changes no bit. */
const RADIX = 8;

type Change = (value: Value, column: Value) => Value;
const unchanged: Change = (value) => value;

/** Without its factor of 1/√size. */
function transform(b: Builder, row: Row, start: Value, size: number, before: Change, after: Change): void {
  for (let stride = 1; stride < Math.max(size, 2); stride *= RADIX) {
    const count = Math.min(RADIX, size / stride);
    const [enter, leave] = [stride === 1 ? before : unchanged, stride * count === size ? after : unchanged];
    const butterflies = (first: Value): void => {
      const columns = times(count, (at) => b.add(first, at * stride));
      let values = columns.map((column) => enter(row.get(column), column));
      for (let gap = 1; gap < count; gap *= 2)
        values = values.map((value, at, all) => (at & gap ? b.sub(all[at - gap], value) : b.add(value, all[at + gap])));
      columns.forEach((column, at) => row.set(column, leave(values[at], column)));
    };
    b.loop(start, b.add(start, size), stride * count, (block) =>
      stride === 1 ? butterflies(block) : b.loop(block, b.add(block, stride), 1, butterflies),
    );
  }
}

/** It undoes itself. The middle of an odd width stays. */
function mixHalves(b: Builder, row: Row, columns: number): void {
  b.loop(0, columns >> 1, 1, (first) => {
    const second = b.add(first, Math.ceil(columns / 2));
    const [left, right] = [first, second].map(row.get);
    row.set(first, b.mul(b.add(left, right), Math.SQRT1_2));
    row.set(second, b.mul(b.sub(left, right), Math.SQRT1_2));
  });
}

export function rotate(b: Builder, row: Row, columns: number, backwards = false): void {
  const size = powerOfTwo(31 - Math.clz32(columns));
  const factor = 1 / Math.sqrt(size);
  b.loop(0, ROUNDS, 1, (step) => {
    const round = backwards ? b.sub(ROUNDS - 1, step) : step;
    const start = b.mul(b.and(round, 1), columns - size);
    const bit = b.splat(b.op('shlBy', b.constant('int', 1), round), 'i32');
    const flip: Change = (value, column) =>
      b.mul(value, b.select(b.eq(b.and(row.signs(column), bit), 0), b.constant('f32', factor), -factor));
    if (backwards && size < columns) mixHalves(b, row, columns);
    transform(b, row, start, size, backwards ? unchanged : flip, backwards ? flip : unchanged);
    if (!backwards && size < columns) mixHalves(b, row, columns);
  });
}
