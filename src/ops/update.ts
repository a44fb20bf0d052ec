/** Writes values into a tensor from a position that need not be known until the operation runs. */
import { INT32 } from '../formats/dtypes.js';
import { expanded } from '../kernels/view.js';
import { apply } from './apply.js';
import { add, maximum, minimum, sub } from './arithmetic.js';
import { positionViews, scalarView } from './buffers.js';
import { required } from './checks.js';
import { and, equal, less, where } from './comparisons.js';
import { converted, positionIn } from './convert.js';
import { take, type AxisAttrs } from './indexing.js';
import { outsideRange } from './indices.js';
import { map } from './lanewise.js';
import type { KernelOp } from './op.js';
import type { Spec } from './shapes.js';
import { withShape } from './views.js';

/** The same check as operations that any executor has. It gives int32. */
export function requiredPosition(operation: string, name: string, position: Spec, most: number): Spec {
  const value = converted(position, INT32);
  const good = map(and, map(less, scalarView(-1, INT32), value), map(less, value, scalarView(most + 1, INT32)));
  return required(value, good, outsideRange(operation, name, most));
}

const NAME = 'update';

/** 0, 1, 2 and so on. */
export const countTo = (count: number): Spec => positionIn(INT32, positionViews([count]));

/** Its inputs are the tensor, the values, of its dtype and of its shape but on the axis, and an integer scalar. */
export const update: KernelOp<AxisAttrs> = {
  kind: 'kernel',
  name: NAME,
  onlyLaunches: true,
  updatesFirst: true,
  infer: ([{ format, shape }]) => ({ format, shape }),
  check: (device, inputs, { axis }) =>
    device.checkPosition(NAME, inputs[2], inputs[0].shape[axis] - inputs[1].shape[axis]),
  lower: (device, inputs, output, { axis }) => device.update(inputs, output, axis),
  expand([source, values, at], { axis }) {
    const [size, count] = [source.shape[axis], values.shape[axis]];
    if (count === 0) return source;
    const places = map(sub, countTo(size), requiredPosition(NAME, 'at', at, size - count));
    const nearest = map(minimum, map(maximum, places, scalarView(0, INT32)), scalarView(count - 1, INT32));
    const isInside = withShape(
      map(equal, places, nearest),
      source.shape.map((length, each) => (each === axis ? length : 1)),
    );
    return map(where, isInside, apply(take, [values, nearest], { axis }), source);
  },
  gradient({ gradient, inputs: [, { shape }, at], attrs }, input) {
    if (input === 0) return apply(update, [gradient, expanded(scalarView(0, gradient.format), shape), at], attrs);
    return input === 1
      ? apply(take, [gradient, map(add, countTo(shape[attrs.axis]), converted(at, INT32))], attrs)
      : undefined;
  },
};
