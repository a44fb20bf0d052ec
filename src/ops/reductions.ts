import type { Format } from '../formats/format.js';
import { computeFormat } from '../formats/promotion.js';
import type { Reducer } from '../kernels/fused/terms.js';
import { apply } from './apply.js';
import { div, mul } from './arithmetic.js';
import { equal } from './comparisons.js';
import { converted, widened } from './convert.js';
import { map } from './lanewise.js';
import type { ReduceOp } from './op.js';
import type { Spec } from './shapes.js';
import { reducedShape } from './shapes.js';
import { broadcastTo, withShape } from './views.js';

export interface ReduceAttrs {
  readonly reducer: Reducer;
  readonly axes: readonly number[];
  /** The compute format that it works in, and gives. */
  readonly format: Format;
}

/** Only a sum may be over no elements. Values that tie for an extreme share its gradient. */
export const reduce: ReduceOp<ReduceAttrs> = {
  kind: 'reduce',
  name: 'reduce',
  infer: ([{ shape }], { axes, format }) => ({ format, shape: reducedShape(shape, axes) }),
  axes: ({ axes }) => axes,
  term: ([input], { format }, { reducer }) => ({ kind: 'reduce', name: reducer, format, args: [input] }),
  gradient({ gradient, inputs: [input], output, attrs: { reducer, axes, format } }) {
    if (reducer === 'add') return apply(broadcastTo, [gradient], { shape: input.shape });
    const wide = widened(gradient);
    const chosen = converted(map(equal, converted(input, format), output), wide.format);
    return map(mul, chosen, map(div, wide, reduced('add', chosen, axes)));
  },
};

export function reduced(
  reducer: Reducer,
  input: Spec,
  axes: readonly number[],
  format = computeFormat(input.format),
): Spec {
  return apply(reduce, [input], { reducer, axes, format });
}

/** Adds up a gradient over the axes along which its value was broadcast. */
export function unbroadcast(gradient: Spec, shape: readonly number[]): Spec {
  const added = gradient.shape.length - shape.length;
  const axes = gradient.shape.flatMap((size, axis) => (size !== 1 && (shape[axis - added] ?? 1) === 1 ? [axis] : []));
  return withShape(axes.length > 0 ? reduced('add', gradient, axes) : gradient, shape);
}
