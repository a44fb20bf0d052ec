/** Reads, adds to and replaces the slices of a tensor along one axis. */
import { launch } from '../../backends/launch.js';
import { currentRuntime } from '../../backends/runtime.js';
import { INT64 } from '../../formats/dtypes.js';
import { unpacked } from '../../formats/format.js';
import { computeFormat } from '../../formats/promotion.js';
import { resultAs, termAs } from '../../kernels/fused/conversion.js';
import { inputTerm } from '../../kernels/fused/terms.js';
import { indexedJob } from '../../kernels/movement/indexed.js';
import { expanded, reshaped, sliced, type View } from '../../kernels/view.js';
import { aroundAxis, inPlace, readableAs } from '../axis.js';
import { bytesOf, positionViews, temporary } from '../buffers.js';
import { copyInto, write } from '../execute.js';
import { takenShape } from '../indices.js';
import { addTerm } from '../lanewise-terms.js';
import { coincides } from '../overlap.js';
import { checkedIndices, checkedPosition, positionsIn } from './bounds.js';

/** Starting a job costs about as much as copying so many bytes. */
const JOB_COST_BYTES = 1 << 16;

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
    const parts = reshaped(slices, source.shape.with(axis, count))!;
    Array.from(positionsIn(indices), Number).forEach((index, at) => {
      const one = (view: View, start: number): View => sliced(view, { axis, start, count: 1, step: 1 });
      write('take', one(parts, at), inputTerm(one(source, index)));
    });
  } else {
    launch('take', indexedJob({ action: 'take', table: readableAs('take', source, around), slices, indices }));
  }
  if (!direct) write('take', output, inputTerm(reshaped(slices, output.shape)!));
}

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

export function updateSlices([source, values, at]: readonly View[], output: View, axis: number): void {
  const count = values.shape[axis];
  const start = checkedPosition('update', 'at', at, source.shape[axis] - count);
  if (!(source.storage.buffer === output.storage.buffer && coincides(source, output)))
    copyInto('update', output, source);
  if (count === 0) return;
  const around = aroundAxis(source.shape, axis);
  const table = inPlace(output, around);
  // A backend that copies operands would copy all of the tensor for a job that may touch any of it.
  if (!table || currentRuntime().backend.copiesOperands) {
    copyInto('update', sliced(output, { axis, start: Number(positionsIn(start)[0]), count, step: 1 }), values);
    return;
  }
  const spec = { format: INT64, shape: [count] };
  const places = addTerm([inputTerm(start), termAs(inputTerm(positionViews([count])[0]), INT64)], spec);
  const indices = count === 1 ? reshaped(start, [1])! : write('update', temporary('update', spec), places);
  launch(
    'update',
    indexedJob({ action: 'put', table, slices: readableAs('update', values, around.with(1, count)), indices }),
  );
}
