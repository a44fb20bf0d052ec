/** The CPU as a device. Its kernels are launched at once, or recorded if a plan is being made. */
import type { Term } from '../../kernels/fused/terms.js';
import { sliced, type View } from '../../kernels/view.js';
import type { Device } from '../device.js';
import { copyInto, runFused } from '../execute.js';
import { multiply } from './multiply.js';
import type { KernelOp, ProductOp } from '../op.js';
import { checkedIndices, checkedPosition } from './bounds.js';
import { dequantizeInto, mapRowsInto, multiplyPacked } from './packed.js';
import { selectTop } from './ranking.js';
import { addSlices, takeSlices, updateSlices } from './slices.js';

export const CPU: Device = {
  runFused,
  assemble: (operation, parts, output) =>
    parts.forEach(([values, slices]) => copyInto(operation, slices.reduce(sliced, output), values)),
  multiply,
  multiplyPacked,
  dequantize: dequantizeInto,
  mapRows: mapRowsInto,
  take: takeSlices,
  scatterAdd: addSlices,
  update: updateSlices,
  topIndices: selectTop,
  checkIndices: checkedIndices,
  checkPosition: (operation, at, most) => checkedPosition(operation, 'at', at, most),
};

export function runOnCpu<Attrs>(
  op: KernelOp<Attrs> | ProductOp<Attrs>,
  inputs: readonly View[],
  output: View,
  attrs: Attrs,
  then?: (result: Term) => Term,
): void {
  if (op.lower) op.lower(CPU, inputs, output, attrs, then);
  else op.run!(inputs, output, attrs, then);
}
