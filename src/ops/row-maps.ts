/** Applies a map of rotated codes to each row. The inputs are the rows, the centre and the signs, and none gets a gradient. */
import { UINT32 } from '../formats/dtypes.js';
import type { RowMap } from '../kernels/rotation/row-map.js';
import type { KernelOp } from './op.js';

export const mapRows: KernelOp<{ operation: string; map: RowMap }> = {
  kind: 'kernel',
  name: 'rotate',
  onlyLaunches: true,
  infer: ([{ shape }], { map }) => ({ format: UINT32, shape: [shape[0], map.outputWords] }),
  lower: (device, inputs, output, { operation, map }) => device.mapRows(operation, map, inputs, output),
};
