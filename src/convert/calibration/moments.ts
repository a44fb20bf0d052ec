/** Second moments of a product's inputs. XᵀX is symmetric, so only strips of it from the diagonal on are summed. */
import { roundUp, times } from '../../core/numbers.js';
import { arange } from '../../tensor/creation.js';
import { concat } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import { where } from '../../tensor/where.js';

/** Moments need no more, and some processors multiply it faster. */
export const MOMENTS_DTYPE = 'bfloat16';
/** Whole register tiles on every target, and enough of them to pay for packing the other operand. */
const STRIP_STEP = 192;
const MOST_STRIPS = 8;

export const asRows = (x: Tensor): Tensor => x.reshape([-1, x.shape.at(-1)!]);
export const momentsOf = (left: Tensor, right: Tensor): Tensor => left.transpose().matmul(right, { dtype: 'float32' });

export function stripsOf(rows: Tensor): Tensor[] {
  const [, columns] = rows.shape;
  const height = roundUp(columns / MOST_STRIPS, STRIP_STEP);
  return times(Math.ceil(columns / height), (at) => {
    const rest = rows.slice(at * height, undefined, { axis: 1 });
    return momentsOf(rest.slice(0, height, { axis: 1 }), rest);
  });
}

export function wholeOf(strips: readonly Tensor[]): Tensor {
  const [, columns] = strips[0].shape;
  const upper = concat(
    strips.map((strip) =>
      strip.pad([
        [0, 0],
        [columns - strip.shape[1], 0],
      ]),
    ),
  );
  const places = arange(columns);
  return where(places.reshape([-1, 1]).le(places), upper, upper.transpose());
}
