/**
 * The weighted error of one group of values on a grid, and the scale that makes it least. Sums are of what rounding
 * leaves over, which stay accurate however fine the grid or uneven the weights. Nothing is fused, so every backend agrees.
 */
import { powerOfTwo } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Operand } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import type { Elements } from './elements.js';
import type { Grid } from './grid.js';

/** How strongly a fitted step is drawn to the one that was tried. That settles it where all codes are equal. */
const DAMPING = powerOfTwo(-12);
/** An error, in steps squared, that every line is charged. Of lines that all fit exactly, the finest wins in each group. */
const LEAST_ERROR = powerOfTwo(-14);

export interface Group {
  readonly grid: Grid;
  readonly values: Elements;
  readonly weights: Elements;
}

export function quotient(b: Builder, dividend: Operand, divisor: Value): Value {
  return b.select(b.eq(divisor, 0), 0, b.div(b.operand('f32', dividend), divisor));
}

/** The weighted sums of 1, of the values less `origin`, and of their squares. */
function momentsOf(b: Builder, { values, weights }: Group, origin?: Value): Value[] {
  return values.sums((value, weight) => {
    const height = origin ? b.sub(value, origin) : value;
    const weighted = b.mul(weight, height);
    return [weight, weighted, b.mul(weighted, height)];
  }, weights);
}

/** With r for what rounding `h · inverse - overhang` leaves over, and h for a value less `origin`: of r², r·h and r. */
function residualsOf(b: Builder, group: Group, inverse: Value, origin?: Value, overhang?: Value): Value[] {
  return group.values.sums((value, weight) => {
    const height = origin ? b.sub(value, origin) : value;
    const scaled = overhang ? b.sub(b.mul(height, inverse), overhang) : b.mul(height, inverse);
    const rest = b.sub(scaled, group.grid.level(scaled));
    const weighted = b.mul(weight, rest);
    return [b.mul(weighted, rest), b.mul(weighted, height), weighted];
  }, group.weights);
}

/** Gives the way to find the error of the levels `code · step + min`. */
export function errorsOf(b: Builder, group: Group): (step: Value, min?: Value) => Value {
  const [total, sum, squares] = momentsOf(b, group);
  return (step, min) => {
    const [rests] = residualsOf(b, group, quotient(b, 1, step), min);
    const flat = min ? b.add(squares, b.mul(min, b.sub(b.mul(min, total), b.add(sum, sum)))) : squares;
    return b.select(b.eq(step, 0), flat, b.mul(rests, b.mul(step, step)));
  };
}

/** The line through the codes that `trial` gave, from the sums of h², r² and r·h. `spread` is that of the codes' squares. */
function regress(
  b: Builder,
  [trial, inverse]: Value[],
  [squares, rests, cross]: Value[],
  total: Value,
): { error: Value; step: Value; spread: Value } {
  const damping = b.mul(total, DAMPING);
  const products = b.sub(b.mul(inverse, squares), cross);
  const spread = b.add(b.add(b.mul(inverse, b.sub(products, cross)), rests), damping);
  const step = b.div(b.add(products, b.mul(damping, trial)), spread);
  const lost = b.sub(1, b.mul(step, inverse));
  const mixed = b.mul(step, cross);
  const error = b.add(b.mul(lost, b.add(b.mul(lost, squares), b.add(mixed, mixed))), b.mul(b.mul(step, step), rests));
  return { error, step, spread };
}

/** Gives the way to round with a trial step, and then find the least error and the step for those codes. */
export function stepsOf(b: Builder, group: Group): (trial: Value) => [error: Value, step: Value] {
  const [total, , squares] = momentsOf(b, group);
  return (trial) => {
    const inverse = quotient(b, 1, trial);
    const [rests, cross] = residualsOf(b, group, inverse);
    const { error, step } = regress(b, [trial, inverse], [squares, rests, cross], total);
    return [error, step];
  };
}

/** The same with a min. Sums are taken from the group's `lowest` value, so that equal values have no variance at all. */
export function linesOf(
  b: Builder,
  group: Group,
  lowest: Value,
  allowsPositiveMin: boolean,
): (trial: Value, trialMin: Value) => [error: Value, step: Value, min: Value] {
  const [total, sum, squares] = momentsOf(b, group, lowest);
  const mean = b.div(sum, total);
  const variance = b.sub(squares, b.mul(mean, sum));
  return (trial, trialMin) => {
    const inverse = quotient(b, 1, trial);
    const overhang = b.mul(b.sub(trialMin, lowest), inverse);
    const [rests, cross, rest] = residualsOf(b, group, inverse, lowest, overhang);
    const meanRest = b.div(rest, total);
    const centred = [variance, b.sub(rests, b.mul(meanRest, rest)), b.sub(cross, b.mul(mean, rest))];
    const { error: own, step, spread } = regress(b, [trial, inverse], centred, total);
    const error = b.add(own, b.mul(b.mul(total, LEAST_ERROR), b.mul(trial, trial)));
    const meanCode = b.sub(b.sub(b.mul(mean, inverse), overhang), meanRest);
    const min = b.add(b.sub(mean, b.mul(step, meanCode)), lowest);
    if (allowsPositiveMin) return [error, step, min];
    // The best line that starts no higher than zero.
    const codes = b.mul(total, meanCode);
    const turn = b.div(b.max(min, 0), b.add(spread, b.mul(codes, meanCode)));
    return [
      b.add(error, b.mul(b.mul(turn, min), b.mul(spread, total))),
      b.add(step, b.mul(turn, codes)),
      b.min(min, 0),
    ];
  };
}
