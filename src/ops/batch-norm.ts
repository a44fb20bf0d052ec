/** Batch normalisation as one primitive, so that its gradient keeps only the input, in the input's own dtype. */
import { floatingFormat } from '../formats/promotion.js';
import { div, mul, sub } from './arithmetic.js';
import { widened } from './convert.js';
import { lanewise, map } from './lanewise.js';
import { countOver, deviationsFrom } from './moments.js';
import type { Backward, MapOp } from './op.js';
import type { Spec } from './shapes.js';
import { reduced } from './reductions.js';

interface BatchNormAttrs {
  /** The axes that the statistics were taken over. */
  readonly axes: readonly number[];
}

const [VALUES, WEIGHT, BIAS] = [0, 5, 6];

const lanes = lanewise('batchNorm', {
  lanes: (b, [x, scale, centre, rest, inverse, weight, bias]) =>
    b.add(b.mul(b.sub(b.sub(b.mul(x, scale), centre), rest), b.mul(inverse, weight)), bias),
});

/** Each use has its own, so that none is stored. */
function deviationsIn({ inputs: [x, scale, centre, rest] }: Backward<BatchNormAttrs>): Spec {
  return deviationsFrom(widened(x, scale.format), { scale, centre, rest });
}

/** The bias's gradient and the weight's, of which the input's is made too. */
const knownSums = new WeakMap<object, [bias: Spec, weight: Spec]>();

function sumsOf(backward: Backward<BatchNormAttrs>): [bias: Spec, weight: Spec] {
  if (!knownSums.has(backward)) {
    const { gradient, inputs, attrs } = backward;
    const [, { format }, , , inverse] = inputs;
    const covariance = reduced('add', map(mul, widened(gradient, format), deviationsIn(backward)), attrs.axes);
    knownSums.set(backward, [reduced('add', gradient, attrs.axes, format), map(mul, covariance, inverse)]);
  }
  return knownSums.get(backward)!;
}

/**
 * Its inputs are the values and then, in their compute format: their own scale, centre and rest, the inverse of their
 * scaled deviation, the weight and the bias. The values' gradient covers what passes through the statistics.
 */
export const normalizeBatch: MapOp<BatchNormAttrs> = {
  kind: 'map',
  name: 'batchNorm',
  infer: ([{ format, shape }]) => ({ format: floatingFormat(format), shape }),
  term: (args, result) => lanes.term(args, result, undefined),
  gradient(backward, at) {
    if (![VALUES, WEIGHT, BIAS].includes(at)) return undefined;
    const [ofBias, ofWeight] = sumsOf(backward);
    if (at !== VALUES) return at === WEIGHT ? ofWeight : ofBias;
    const [x, scale, , , inverse, weight] = backward.inputs;
    const count = countOver(x.shape, backward.attrs.axes);
    const slope = map(mul, map(div, ofWeight, count), inverse);
    const centred = map(sub, widened(backward.gradient, scale.format), map(div, ofBias, count));
    const spread = map(mul, deviationsIn(backward), slope);
    return map(mul, map(sub, centred, spread), map(mul, map(mul, inverse, weight), scale));
  },
};
