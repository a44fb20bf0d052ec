/** erf and gelu, both from the normal distribution's tail. */
import { times } from '../../core/numbers.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Type, Value } from '../../ir/nodes.js';
import { exp } from './exponential.js';
import { halves } from './pairs.js';
import { factorial, polynomial } from './polynomial.js';

const CENTRE = 4;

/**
 * Φ(-u)·e^(u²/2)·(u + 4) as a polynomial in (u - 4) / (u + 4), interpolated at the Chebyshev points for u from 0 to
 * `end`, past which the tail is 0 in that format.
 */
const TAILS = {
  f32: {
    end: 15,
    coefficients: [
      0.755285139, -0.607896594, 0.387136683, -0.186523307, 0.0604061855, -0.00752540242, -0.00352097282, 0.00156688169,
      0.000188996519, -0.000125558386,
    ],
  },
  f64: {
    end: 40,
    coefficients: [
      0.7552851304157515, -0.6078966419718921, 0.38713740074221453, -0.18652185795965745, 0.06039657489093769,
      -0.007540188966719381, -0.003479692367412914, 0.0016308184574697466, 0.0001333443125592139,
      -0.00023109493413064064, -1.9082589727909575e-6, 3.514468067075562e-5, 7.166661392310459e-7,
      -5.920156161474508e-6, -6.296896838092998e-7, 1.0215205012909071e-6, 2.717809948345e-7, -1.549271323887327e-7,
      -8.536991353342608e-8, 1.32610923300199e-8, 1.9587727444446167e-8, 1.917695265350152e-9, -2.511372928694166e-9,
      -7.227674920350449e-10,
    ],
  },
} as Record<Type, { end: number; coefficients: number[] }>;

/** Φ(-u), or u times it, for u from 0 up. */
function tail(b: Expressions, distance: Value, timesDistance: boolean): Value {
  const { end, coefficients } = TAILS[distance.type];
  const u = b.min(b.constant(distance.type, end), distance);
  const inverse = b.div(b.constant(u.type, 1), b.add(u, CENTRE));
  const smooth = b.mul(
    polynomial(b, b.mul(b.sub(u, CENTRE), inverse), coefficients),
    timesDistance ? b.mul(u, inverse) : inverse,
  );
  // e^x magnifies the rounding of x, so u² is taken in an exact part and a small one.
  const [high, low] = halves(b, u);
  return exp(b, b.mul(b.mul(high, -0.5), high), { small: b.mul(b.mul(low, -0.5), b.add(u, high)), factor: smooth });
}

/** Φ(x) */
export function normalCdf(b: Expressions, x: Value): Value {
  const beyond = tail(b, b.abs(x), false);
  return b.select(b.lt(x, 0), beyond, b.sub(1, beyond));
}

/** x·Φ(x) */
export function gelu(b: Expressions, x: Value): Value {
  return b.sub(b.max(b.constant(x.type, -0), x), tail(b, b.abs(x), true));
}

export function erf(b: Expressions, x: Value): Value {
  const terms = times(
    x.type === 'f32' ? 11 : 19,
    (n) => (n % 2 === 0 ? 2 : -2) / Math.sqrt(Math.PI) / (factorial(n) * (2 * n + 1)),
  );
  const near = b.mulAdd(x, polynomial(b, b.mul(x, x), terms.with(0, terms[0] - 1)), x);
  const far = b.mulAdd(tail(b, b.mul(b.abs(x), Math.SQRT2), false), -2, 1);
  return b.select(b.lt(b.abs(x), 1), near, b.flipSign(far, x));
}
