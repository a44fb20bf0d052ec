import { launch } from '../../backends/launch.js';
import { currentRuntime } from '../../backends/runtime.js';
import { FLOAT64, INT32, INT64 } from '../../formats/dtypes.js';
import { isPacked } from '../../formats/format.js';
import { computeFormat, floatingFormat } from '../../formats/promotion.js';
import { codeType } from '../../kernels/codecs/lanes.js';
import { poolJob } from '../../kernels/pooling.js';
import type { View } from '../../kernels/view.js';
import { apply } from '../apply.js';
import { readableAs } from '../axis.js';
import { temporary } from '../buffers.js';
import { copyInto } from '../execute.js';
import type { KernelOp } from '../op.js';
import type { Spec } from '../shapes.js';
import { linksOf, withExtent, type Window } from './window.js';
import { pooling } from './expansions.js';
import type { PoolAttrs } from './window.js';

export function runPool(operation: string, [input, taps]: readonly View[], output: View, attrs: PoolAttrs): void {
  const { window, gives, to } = attrs;
  const wide = computeFormat(gives === 'choice' ? input.format : output.format);
  const readable = !isPacked(input.format) && codeType(input.format) === codeType(wide);
  const destination = isPacked(output.format) ? temporary(operation, { format: wide, shape: output.shape }) : output;
  const job = poolJob(currentRuntime().backend.target.vectorBytes, {
    gives,
    source: readableAs(operation, input, input.shape, readable ? input.format : wide),
    output: destination,
    links: [linksOf(window[0], to), linksOf(window[1], to)],
    tapColumns: window[1].taps,
    only: taps && { taps, like: to === 'windows' ? 'output' : 'source' },
  });
  launch(operation, job);
  if (destination !== output) copyInto(operation, output, destination);
}

function chosenTaps(images: Spec, window: Window): Spec {
  const format = images.format.bits === 64 ? INT64 : INT32;
  return apply(choose, [images], { window, gives: 'choice', to: 'windows', format });
}

/** Its inputs are the source and, to hold a sum to one tap of each window, what `choose` gave. */
export const pool: KernelOp<PoolAttrs> = {
  kind: 'kernel',
  name: 'pool',
  onlyLaunches: true,
  infer: ([{ shape }], { window, to, format }) => ({ format, shape: withExtent(shape, window, to) }),
  expand: pooling,
  run: (inputs, output, attrs) => runPool('pool', inputs, output, attrs),
  gradient({ gradient, inputs, attrs: { window, gives, to } }, at) {
    if (at > 0) return undefined;
    const taps = gives === 'max' ? [chosenTaps(inputs[0], window)] : inputs.slice(1);
    // Values and taps share lanes, so they must be as wide.
    const format = taps[0]?.format === INT64 ? FLOAT64 : computeFormat(floatingFormat(inputs[0].format));
    return apply(pool, [gradient, ...taps], {
      window,
      gives: 'sum',
      to: to === 'windows' ? 'pixels' : 'windows',
      format,
    });
  },
};

const choose: KernelOp<PoolAttrs> = { ...pool, gradient: undefined };
