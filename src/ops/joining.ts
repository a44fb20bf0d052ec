/** Operations that place tensors inside a larger one. */
import { show } from '../core/errors.js';
import type { Slice } from '../kernels/view.js';
import { apply } from './apply.js';
import { commonFormat } from './lanewise.js';
import type { KernelOp } from './op.js';
import type { Spec } from './shapes.js';
import { invalidShape, sameShape } from './shapes.js';
import { slice } from './slicing.js';

export interface ConcatAttrs {
  /** Where each input goes, all along one axis. */
  readonly parts: readonly Slice[];
}

export function concatAttrs(inputs: readonly Spec[], axis: number): ConcatAttrs {
  let end = 0;
  return {
    parts: inputs.map(({ shape }) => ({
      axis,
      count: shape[axis],
      start: (end += shape[axis]) - shape[axis],
      step: 1,
    })),
  };
}

export const concat: KernelOp<ConcatAttrs> = {
  kind: 'kernel',
  name: 'concat',
  onlyLaunches: true,
  infer(inputs, { parts }) {
    const { name } = this;
    const { axis, start, count } = parts.at(-1)!;
    const [first] = inputs;
    const misfit = inputs.find(
      ({ shape }) => shape.length !== first.shape.length || !sameShape(shape.with(axis, 0), first.shape.with(axis, 0)),
    );
    if (misfit)
      throw invalidShape(name, `shapes ${show(first.shape)} and ${show(misfit.shape)} may differ only on axis ${axis}`);
    return {
      format: commonFormat(name, inputs),
      shape: first.shape.with(axis, start + count),
    };
  },
  lower(device, inputs, output, { parts }) {
    device.assemble(
      this.name,
      inputs.map((input, at) => [input, [parts[at]]]),
      output,
    );
  },
  gradient: ({ gradient, attrs: { parts } }, at) => apply(slice, [gradient], parts[at]),
};
