/** Operations that move no elements, unless the strides leave no other way. */
import { show } from '../core/errors.js';
import { byteLengthOf, type Format } from '../formats/format.js';
import { expanded, isContiguous, permuted, reshaped, spanOfContiguous } from '../kernels/view.js';
import { apply } from './apply.js';
import { viewOver } from './buffers.js';
import type { ViewOp } from './op.js';
import type { Spec } from './shapes.js';
import { checkBroadcastsTo, checkSize, invalidShape, sameShape } from './shapes.js';

export const reshape: ViewOp<{ shape: readonly number[] }> = {
  kind: 'view',
  name: 'reshape',
  mayCopy: true,
  infer: ([{ format }], { shape }) => ({ format, shape }),
  view: (input, { shape }) => reshaped(input, shape),
  gradient: ({ gradient, inputs: [{ shape }] }) => withShape(gradient, shape),
};

export function withShape(value: Spec, shape: readonly number[]): Spec {
  return sameShape(value.shape, shape) ? value : apply(reshape, [value], { shape });
}

export const transpose: ViewOp<{ axes: readonly number[] }> = {
  kind: 'view',
  name: 'transpose',
  infer: ([{ format, shape }], { axes }) => ({ format, shape: axes.map((axis) => shape[axis]) }),
  view: (input, _, { axes }) => permuted(input, axes),
  gradient: ({ gradient, attrs: { axes } }) =>
    apply(transpose, [gradient], { axes: axes.map((_, axis) => axes.indexOf(axis)) }),
};

export const broadcastTo: ViewOp<{ shape: readonly number[] }> = {
  kind: 'view',
  name: 'broadcastTo',
  infer([input], { shape }) {
    checkBroadcastsTo('broadcastTo', 'the tensor', input.shape, shape);
    return { format: input.format, shape };
  },
  view: (input, { shape }) => expanded(input, shape),
  gradient: ({ gradient }) => gradient,
};

export const contiguous: ViewOp<undefined> = {
  kind: 'view',
  name: 'contiguous',
  mayCopy: true,
  infer: ([{ format, shape }]) => ({ format, shape }),
  view: (input) => (isContiguous(input) ? { ...input } : undefined),
  gradient: ({ gradient }) => gradient,
};

/** The same elements as a value of its own, through which no gradient passes. */
export const stopGradient: ViewOp<undefined> = {
  kind: 'view',
  name: 'stopGradient',
  identity: true,
  infer: contiguous.infer,
  view: (input) => ({ ...input }),
};

/** The same elements as a value of its own, whose gradient is kept apart from other uses of them. */
export const alias: ViewOp<undefined> = { ...stopGradient, name: 'alias', gradient: contiguous.gradient };

/** Between widths, the last axis grows or shrinks. */
export const bitcast: ViewOp<{ format: Format }> = {
  kind: 'view',
  name: 'bitcast',
  mayCopy: true,
  infer([input], { format }) {
    if (format.storageBits === input.format.storageBits) return { format, shape: input.shape };
    const last = (input.shape.at(-1)! * input.format.storageBits) / format.storageBits;
    if (!Number.isInteger(last)) {
      const have = `${input.format.name} of shape ${show(input.shape)}`;
      throw invalidShape(
        'bitcast',
        `${have} needs a last axis that is a whole number of ${format.storageBits}-bit elements to become ${format.name}`,
      );
    }
    const shape = input.shape.with(-1, last);
    checkSize('bitcast', shape);
    return { format, shape };
  },
  view(input, result, { format }) {
    if (format.storageBits === input.format.storageBits) return { ...input, format };
    const span = isContiguous(input) ? spanOfContiguous(input) : undefined;
    return span && span.byteOffset % byteLengthOf(format, 1) === 0 ? viewOver(span, result) : undefined;
  },
};
