import { launch, needValues } from '../backends/launch.js';
import { currentRuntime } from '../backends/runtime.js';
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { INT64 } from '../formats/dtypes.js';
import { unpacked } from '../formats/format.js';
import { computeFormat, promote } from '../formats/promotion.js';
import { resultAs } from '../kernels/fused/conversion.js';
import { inputTerm } from '../kernels/fused/terms.js';
import { indexedJob } from '../kernels/movement/indexed.js';
import { expanded, reshaped, sliced, type View } from '../kernels/view.js';
import { apply } from './apply.js';
import { aroundAxis, inPlace, readableAs } from './axis.js';
import { bytesOf, scalarView, temporary } from './buffers.js';
import { areWithin } from './checks.js';
import { widened } from './convert.js';
import { copyInto, temporaryCopy, write } from './execute.js';
import type { KernelOp, Spec } from './op.js';
import { checkBroadcastsTo } from './shapes.js';
import { elementAt } from './totals.js';
import { broadcastTo } from './views.js';

export interface AxisAttrs {
  readonly axis: number;
}

/** Starting a job costs about as much as copying so many bytes. */
const JOB_COST_BYTES = 1 << 16;

export function takenShape(operation: string, [table, indices]: readonly Spec[], axis: number): number[] {
  if (indices.format.kind !== 'integer') {
    throw new DemitensorError(
      'INVALID_DTYPE',
      `${operation}: indices must have an integer dtype, not ${indices.format.name}`,
    );
  }
  return table.shape.toSpliced(axis, 1, ...indices.shape);
}

/** The error for an index that is not from `lowest` to under `size`. */
export function outsideAxis(
  operation: string,
  index: unknown,
  axis: number,
  [lowest, size]: readonly number[],
): DemitensorError {
  const accepted = size === 0 ? 'is empty' : `takes ${lowest} to ${size - 1}`;
  const padding =
    lowest === 0 && Number(index) < 0
      ? '; indices in a tensor do not count from the end, and -1 from search stands for no row'
      : '';
  return new DemitensorError(
    'INDEX_OUT_OF_RANGE',
    `${operation}: index ${String(index)} is outside axis ${axis}, which ${accepted}${padding}`,
  );
}

function elementsOf({ storage, shape }: View): BigInt64Array {
  return new BigInt64Array(storage.buffer, storage.byteOffset, shape[0]);
}

/** A flat, private copy. The copy is what is checked, since the original may be shared. */
export function checkedIndices(operation: string, [table, indices]: readonly View[], axis: number): View {
  const size = table.shape[axis];
  // A plan assumes that the indices are good, which none can be.
  if (size === 0) needValues();
  const flat = reshaped(temporaryCopy(operation, indices, INT64), [product(indices.shape)])!;
  if (!areWithin(operation, flat, size - 1)) {
    // The copy saturates, so the message quotes the original.
    const first = elementsOf(flat).findIndex((index) => index < 0 || index >= size);
    throw outsideAxis(operation, elementAt(operation, indices, first).value, axis, [0, size]);
  }
  return flat;
}

export function takeSlices(inputs: readonly View[], output: View, axis: number): void {
  const [source] = inputs;
  const around = aroundAxis(source.shape, axis);
  const indices = checkedIndices('take', inputs, axis);
  const [count] = indices.shape;
  const slicesShape = around.with(1, count);
  const direct = inPlace(output, slicesShape);
  const slices = direct ?? temporary('take', { format: unpacked(output.format), shape: slicesShape });

  const copiesTable = currentRuntime().backend.copiesOperands || !inPlace(source, around);
  if (copiesTable && count * JOB_COST_BYTES < bytesOf('take', source)) {
    // A few slices of a large table cost less one by one than a copy of the table would.
    needValues();
    const parts = reshaped(slices, source.shape.with(axis, count))!;
    elementsOf(indices).forEach((index, at) => {
      const one = (view: View, start: number): View => sliced(view, { axis, start, count: 1, step: 1 });
      write('take', one(parts, at), inputTerm(one(source, Number(index))));
    });
  } else {
    launch('take', indexedJob({ action: 'take', table: readableAs('take', source, around), slices, indices }));
  }
  if (!direct) write('take', output, inputTerm(reshaped(slices, output.shape)!));
}

/** Its inputs are the table and the indices. */
export const take: KernelOp<AxisAttrs> = {
  kind: 'kernel',
  name: 'take',
  onlyLaunches: true,
  infer: (inputs, { axis }) => ({ format: inputs[0].format, shape: takenShape('take', inputs, axis) }),
  check: (device, inputs, { axis }) => device.checkIndices('take', inputs, axis),
  lower: (device, inputs, output, { axis }) => device.take(inputs, output, axis),
  gradient({ gradient, inputs: [{ shape }, indices], attrs }, at) {
    if (at > 0) return undefined;
    const wide = widened(gradient);
    return apply(scatterAdd, [apply(broadcastTo, [scalarView(0, wide.format)], { shape }), indices, wide], attrs);
  },
};

export function addSlices(inputs: readonly View[], output: View, axis: number): void {
  const [source, , updates] = inputs;
  const format = computeFormat(output.format);
  const around = aroundAxis(source.shape, axis);
  const indices = checkedIndices('scatterAdd', inputs, axis);
  const direct = format === output.format && inPlace(output, around);
  const sums = copyInto(
    'scatterAdd',
    direct ? output : temporary('scatterAdd', { format, shape: source.shape }),
    source,
  );
  if (indices.shape[0] > 0) {
    const slices = readableAs(
      'scatterAdd',
      expanded(updates, takenShape('scatterAdd', inputs, axis)),
      around.with(1, indices.shape[0]),
      format,
    );
    launch('scatterAdd', indexedJob({ action: 'add', table: reshaped(sums, around)!, slices, indices }));
  }
  if (!direct) write('scatterAdd', output, resultAs(inputTerm(sums), output.format));
}

/** Its inputs are the table, the indices and the slices, which broadcast to what `take` would give. */
export const scatterAdd: KernelOp<AxisAttrs> = {
  kind: 'kernel',
  name: 'scatterAdd',
  onlyLaunches: true,
  infer(inputs, { axis }) {
    const [table, , updates] = inputs;
    checkBroadcastsTo('scatterAdd', 'the updates', updates.shape, takenShape('scatterAdd', inputs, axis));
    return {
      format: updates.weak ? table.format : promote('scatterAdd', table.format, updates.format),
      shape: table.shape,
    };
  },
  check: (device, inputs, { axis }) => device.checkIndices('scatterAdd', inputs, axis),
  lower: (device, inputs, output, { axis }) => device.scatterAdd(inputs, output, axis),
  gradient: ({ gradient, inputs: [, indices], attrs }, at) =>
    at === 0 ? gradient : at === 2 ? apply(take, [gradient, indices], attrs) : undefined,
};
