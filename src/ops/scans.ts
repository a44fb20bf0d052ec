/** Operations that go along one axis in order. */
import { launch } from '../backends/launch.js';
import { FLOAT32, FLOAT64, INT32 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { computeFormat, floatingFormat, sumFormat } from '../formats/promotion.js';
import { runningSumJob } from '../kernels/running-sum.js';
import { reshaped, sliced } from '../kernels/view.js';
import { apply } from './apply.js';
import { add } from './arithmetic.js';
import { aroundAxis } from './axis.js';
import { scalarView } from './buffers.js';
import { converted } from './convert.js';
import { copyInto, temporaryCopy } from './execute.js';
import { map } from './lanewise.js';
import type { KernelOp } from './op.js';
import type { Spec } from './shapes.js';
import { embed, part, slice } from './slicing.js';

/** A longer axis is done in slabs, which bounds what Wasm must hold at once. */
const LONGEST_SLAB = 1 << 16;

/** It sums in 64 bits, one element after another, so it does not stall and every backend gives the same bits. */
export const cumsum: KernelOp<{ axis: number; format: Format }> = {
  kind: 'kernel',
  name: 'cumsum',
  infer: ([{ shape }], { format }) => ({ format, shape }),
  run([input], output, { axis }) {
    const sums = temporaryCopy('cumsum', input, input.format.kind === 'float' ? FLOAT64 : sumFormat(input.format));
    const around = reshaped(sums, aroundAxis(input.shape, axis))!;
    // Each slab starts on the last element of the one before, which is finished.
    for (let start = 0; start < input.shape[axis] - 1; start += LONGEST_SLAB) {
      const count = Math.min(input.shape[axis] - start, LONGEST_SLAB + 1);
      launch('cumsum', runningSumJob(sliced(around, { axis: 1, start, count, step: 1 })));
    }
    copyInto('cumsum', output, sums);
  },
  /** Each round adds the sums from twice as far back, so errors grow only with the logarithm of the length. */
  expand([input], { axis, format }) {
    const { shape } = input;
    // Integers are summed in 64 bits, which a GPU refuses.
    let sums = converted(input, input.format.kind === 'float' ? FLOAT32 : sumFormat(input.format));
    for (let back = 1; back < shape[axis]; back *= 2) {
      const count = shape[axis] - back;
      const slices = [{ axis, start: back, count, step: 1 }];
      sums = map(add, sums, apply(embed, [part(sums, axis, 0, count), scalarView(-0, sums.format)], { shape, slices }));
    }
    return converted(sums, format);
  },
  gradient({ gradient, attrs: { axis } }) {
    const count = gradient.shape[axis];
    const reversed = (value: Spec): Spec => apply(slice, [value], { axis, start: count - 1, count, step: -1 });
    return reversed(
      apply(cumsum, [reversed(gradient)], { axis, format: computeFormat(floatingFormat(gradient.format)) }),
    );
  },
};

/** The indices of the best `k` along an axis, best first, with ties to the lower index. */
export const topIndices: KernelOp<{ axis: number; k: number; largest: boolean }> = {
  kind: 'kernel',
  name: 'topk',
  infer: ([{ shape }], { axis, k }) => ({ format: INT32, shape: shape.with(axis, k) }),
  lower: (device, [input], output, { axis, largest }) => device.topIndices(input, output, axis, largest),
};
