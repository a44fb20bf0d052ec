/** Cutting a tensor out of a larger one, and placing it in one. Each is the other's gradient. */
import { sliced, type Slice } from '../kernels/view.js';
import { apply } from './apply.js';
import { scalarView } from './buffers.js';
import type { KernelOp, ViewOp } from './op.js';
import type { Spec } from './shapes.js';

export const slice: ViewOp<Slice> = {
  kind: 'view',
  name: 'slice',
  infer: ([{ format, shape }], { axis, count }) => ({ format, shape: shape.with(axis, count) }),
  view: (input, _, attrs) => sliced(input, attrs),
  gradient: ({ gradient, inputs: [{ shape }], attrs }) =>
    apply(embed, [gradient, scalarView(0, gradient.format)], { shape, slices: [attrs] }),
};

/** Its inputs are the tensor, which fills the slices of the result, and the scalar that fills the rest. */
export const embed: KernelOp<{ shape: readonly number[]; slices: readonly Slice[] }> = {
  kind: 'kernel',
  name: 'pad',
  onlyLaunches: true,
  infer: ([{ format }], { shape }) => ({ format, shape }),
  lower: (device, [input, filler], output, { slices }) =>
    device.assemble(
      'pad',
      [
        [filler, []],
        [input, slices],
      ],
      output,
    ),
  gradient: ({ gradient, attrs: { slices } }) => slices.reduce((value, each) => apply(slice, [value], each), gradient),
};

export const part = (value: Spec, axis: number, start: number, count: number): Spec =>
  apply(slice, [value], { axis, start, count, step: 1 });
