import { promote } from '../formats/promotion.js';
import { apply } from './apply.js';
import { scalarView } from './buffers.js';
import { widened } from './convert.js';
import { takenShape } from './indices.js';
import type { KernelOp } from './op.js';
import { checkBroadcastsTo } from './shapes.js';
import { broadcastTo } from './views.js';

export interface AxisAttrs {
  readonly axis: number;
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
