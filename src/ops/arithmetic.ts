import type { Rounding } from '../formats/rounding.js';
import { isFloat } from '../ir/nodes.js';
import { roundToWhole } from '../kernels/codecs/round.js';
import { combine } from '../kernels/fused/reducers.js';
import { equal, greater, less, where } from './comparisons.js';
import { lanewise, map, passes, type Derivative } from './lanewise.js';
import { ADD, MUL } from './lanewise-terms.js';
import type { MapOp } from './op.js';

export const add = lanewise('add', { ...ADD, derivatives: [passes, passes] });

export const sub: MapOp<undefined> = lanewise('sub', {
  noBools: true,
  lanes: (b, [x, y]) => b.sub(x, y),
  derivatives: [passes, (g) => map(neg, g)],
});

export const mul: MapOp<undefined> = lanewise('mul', {
  ...MUL,
  derivatives: [(g, [, y]) => map(mul, g, y), (g, [x]) => map(mul, g, x)],
});

export const div: MapOp<undefined> = lanewise('div', {
  gives: 'float',
  lanes: (b, [x, y]) => b.div(x, y),
  derivatives: [(g, [, y]) => map(div, g, y), (g, [x, y]) => map(mul, map(neg, g), map(div, map(div, x, y), y))],
});

/** Never fused, so that every backend gives the same bits. */
export const mulAdd = lanewise('mulAdd', {
  lanes: (b, [x, y, z]) => b.add(b.mul(x, y), z),
  derivatives: [(g, [, y]) => map(mul, g, y), (g, [x]) => map(mul, g, x), passes],
});

export const neg: MapOp<undefined> = lanewise('neg', {
  noBools: true,
  lanes: (b, [x]) => (isFloat(x.type) ? b.flipSign(x, -1) : b.sub(0, x)),
  derivatives: [(g) => map(neg, g)],
});

export const abs = lanewise('abs', {
  lanes: (b, [x], { signed }) => (isFloat(x.type) ? b.abs(x) : signed ? b.max(x, b.sub(0, x)) : x),
  derivatives: [(g, [x]) => map(mul, g, map(sign, x))],
});

/** Zeros and NaN stay as they are. */
export const sign = lanewise('sign', {
  lanes: (b, [x], { signed }) =>
    signed ? b.select(b.lt(0, x), 1, b.select(b.lt(x, 0), -1, x)) : b.select(b.eq(x, 0), x, 1),
});

/** Equal operands share the gradient. */
function extreme(name: string, reducer: 'min' | 'max'): MapOp<undefined> {
  const share =
    (own: number): Derivative =>
    (g, inputs) => {
      const [mine, other] = [inputs[own], inputs[1 - own]];
      const loses = map(reducer === 'max' ? less : greater, mine, other);
      return map(where, loses, 0, map(where, map(equal, mine, other), map(mul, g, 0.5), g));
    };
  return lanewise(name, {
    lanes: (b, [x, y], format) => combine(b, reducer, format, x, y),
    derivatives: [share(0), share(1)],
  });
}

export const minimum = extreme('minimum', 'min');
export const maximum = extreme('maximum', 'max');

/** Its inputs are the values and the two bounds. A value at a bound keeps its gradient. */
export const clamp = lanewise('clamp', {
  lanes: (b, [x, low, high], format) => combine(b, 'min', format, combine(b, 'max', format, x, low), high),
  derivatives: [
    (g, [x, low, high]) => map(where, map(less, x, low), 0, map(where, map(greater, x, high), 0, g)),
    (g, [x, low, high]) => map(where, map(less, x, low), map(where, map(greater, low, high), 0, g), 0),
    (g, [x, low, high]) => map(where, map(greater, map(maximum, x, low), high), g, 0),
  ],
});

export const relu: MapOp<undefined> = {
  ...lanewise('relu', {
    lanes: (b, [x], { signed }) => (isFloat(x.type) ? b.select(b.le(x, 0), 0, x) : signed ? b.max(x, 0) : x),
  }),
  // The next layer keeps the output anyway, so this way the input need never be stored.
  gradient: ({ gradient, output }) => map(where, map(greater, output, 0), gradient, 0),
};

function toWhole(name: string, rounding: Rounding): MapOp<undefined> {
  return lanewise(name, {
    lanes: (b, [x]) =>
      isFloat(x.type) ? b.flipSign(roundToWhole(b, b.abs(x), b.lt(x, 0), { rounding, saturate: false }), x) : x,
  });
}

export const floor = toWhole('floor', 'down');
export const ceil = toWhole('ceil', 'up');
export const trunc = toWhole('trunc', 'toward-zero');
export const round = toWhole('round', 'nearest-even');
