import type { Expressions } from '../ir/expressions.js';
import type { Value } from '../ir/nodes.js';
import * as exponential from '../kernels/maths/exponential.js';
import * as gaussian from '../kernels/maths/gaussian.js';
import * as logarithm from '../kernels/maths/logarithm.js';
import * as trigonometric from '../kernels/maths/trigonometric.js';
import { div, mul, mulAdd, neg, sub } from './arithmetic.js';
import { equal, where } from './comparisons.js';
import { lanewise, map } from './lanewise.js';
import type { MapOp } from './op.js';
import type { Spec } from './shapes.js';

/** Slopes are worked out from the input, since a narrow output has lost the digits that they need. */
function unary(name: string, lanes: (b: Expressions, x: Value) => Value, slope: (x: Spec) => Spec): MapOp<undefined> {
  return lanewise(name, {
    gives: 'float',
    lanes: (b, [x]) => lanes(b, x),
    derivatives: [(g, [x]) => map(mul, g, slope(x))],
  });
}

/** e^(factor·x²) */
const bell = (x: Spec, factor: number): Spec => map(exp, map(mul, map(mul, x, x), factor));
const density = (x: Spec): Spec => map(mul, bell(x, -0.5), 1 / Math.sqrt(2 * Math.PI));
const sigmoidSlope = (x: Spec): Spec => map(mul, map(sigmoid, x), map(sigmoid, map(neg, x)));

export const sqrt: MapOp<undefined> = unary(
  'sqrt',
  (b, x) => b.op('sqrt', x),
  (x) => map(div, 0.5, map(sqrt, x)),
);
export const rsqrt: MapOp<undefined> = lanewise('rsqrt', {
  gives: 'float',
  lanes: (b, [x]) => b.div(b.constant(x.type, 1), b.op('sqrt', x)),
  // The slope alone leaves the range long before its product with the gradient does.
  derivatives: [(g, [x]) => map(div, map(mul, g, map(mul, map(rsqrt, x), -0.5)), x)],
});
export const exp: MapOp<undefined> = unary('exp', exponential.exp, (x) => map(exp, x));
export const log = unary('log', logarithm.log, (x) => map(div, 1, x));
export const sin: MapOp<undefined> = unary('sin', trigonometric.sin, (x) => map(cos, x));
export const cos: MapOp<undefined> = unary('cos', trigonometric.cos, (x) => map(neg, map(sin, x)));
export const tanh = unary('tanh', exponential.tanh, (x) => map(mul, sigmoidSlope(map(mul, x, 2)), 4));
export const sigmoid: MapOp<undefined> = unary('sigmoid', exponential.sigmoid, sigmoidSlope);
export const silu = unary('silu', exponential.silu, (x) => map(mulAdd, x, sigmoidSlope(x), map(sigmoid, x)));
export const erf = unary('erf', gaussian.erf, (x) => map(mul, bell(x, -1), 2 / Math.sqrt(Math.PI)));
const normalCdf = unary('normalCdf', gaussian.normalCdf, density);
export const gelu = unary('gelu', gaussian.gelu, (x) => map(mulAdd, x, density(x), map(normalCdf, x)));

export const pow: MapOp<undefined> = lanewise('pow', {
  gives: 'float',
  lanes: (b, [x, y]) => logarithm.pow(b, x, y),
  derivatives: [
    (g, [x, y]) => map(where, map(equal, y, 0), 0, map(mul, g, map(mul, y, map(pow, x, map(sub, y, 1))))),
    (g, [x, y]) => map(where, map(equal, x, 0), 0, map(mul, g, map(mul, map(pow, x, y), map(log, x)))),
  ],
});
