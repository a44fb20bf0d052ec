/** Writes values into a tensor from a position that need not be known until the operation runs. */
import { launch, needValues } from '../backends/launch.js';
import { currentRuntime } from '../backends/runtime.js';
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { INT32, INT64 } from '../formats/dtypes.js';
import type { Scalar } from '../formats/reference.js';
import { termAs } from '../kernels/fused/conversion.js';
import { inputTerm } from '../kernels/fused/terms.js';
import { indexedJob } from '../kernels/movement/indexed.js';
import { expanded, reshaped, sliced, type View } from '../kernels/view.js';
import { apply } from './apply.js';
import { add, maximum, minimum, sub } from './arithmetic.js';
import { aroundAxis, inPlace, readableAs } from './axis.js';
import { positionViews, scalarView, temporary } from './buffers.js';
import { areWithin, required } from './checks.js';
import { and, equal, less, where } from './comparisons.js';
import { converted, positionIn } from './convert.js';
import { copyInto, temporaryCopy, write } from './execute.js';
import { take, type AxisAttrs } from './indexing.js';
import { map } from './lanewise.js';
import type { KernelOp, Spec } from './op.js';
import { coincides } from './overlap.js';
import { elementAt } from './totals.js';
import { withShape } from './views.js';

/** The position in an int64 of its own, once it is known to be from 0 to `most`. The original may be shared. */
export function checkedPosition(operation: string, name: string, position: View, most: number): View {
  const copy = temporaryCopy(operation, position, INT64);
  if (areWithin(operation, copy, most)) return copy;
  const first = positionsIn(copy).findIndex((value) => value < 0 || value > most);
  throw outsideRange(operation, name, most, elementAt(operation, position, first).value);
}

export function outsideRange(operation: string, name: string, most: number, value?: Scalar): DemitensorError {
  return new DemitensorError(
    'INDEX_OUT_OF_RANGE',
    `${operation}: ${name} must be from 0 to ${most}${value === undefined ? '' : `, not ${value}`}`,
  );
}

/** The numbers in what `checkedPosition` gave. */
export function positionsIn({ storage, shape }: View): number[] {
  needValues();
  return Array.from(new BigInt64Array(storage.buffer, storage.byteOffset, product(shape)), Number);
}

/** The same check as operations that any executor has. It gives int32. */
export function requiredPosition(operation: string, name: string, position: Spec, most: number): Spec {
  const value = converted(position, INT32);
  const good = map(and, map(less, scalarView(-1, INT32), value), map(less, value, scalarView(most + 1, INT32)));
  return required(value, good, outsideRange(operation, name, most));
}

const NAME = 'update';

/** 0, 1, 2 and so on. */
export const countTo = (count: number): Spec => positionIn(INT32, positionViews([count]));

export function updateSlices([source, values, at]: readonly View[], output: View, axis: number): void {
  const count = values.shape[axis];
  const start = checkedPosition(NAME, 'at', at, source.shape[axis] - count);
  if (!(source.storage.buffer === output.storage.buffer && coincides(source, output))) copyInto(NAME, output, source);
  if (count === 0) return;
  const around = aroundAxis(source.shape, axis);
  const table = inPlace(output, around);
  // A backend that copies operands would copy all of the tensor for a job that may touch any of it.
  if (!table || currentRuntime().backend.copiesOperands) {
    copyInto(NAME, sliced(output, { axis, start: positionsIn(start)[0], count, step: 1 }), values);
    return;
  }
  const spec = { format: INT64, shape: [count] };
  const places = add.term([inputTerm(start), termAs(inputTerm(positionViews([count])[0]), INT64)], spec, undefined);
  const indices = count === 1 ? reshaped(start, [1])! : write(NAME, temporary(NAME, spec), places);
  launch(NAME, indexedJob({ action: 'put', table, slices: readableAs(NAME, values, around.with(1, count)), indices }));
}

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
