/** How the sums of a contraction become each metric's scores. */
import { powerOfTwo } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import type { Expressions } from '../ir/expressions.js';
import type { Value } from '../ir/nodes.js';
import { mapTerm, type Term } from '../kernels/fused/terms.js';

/** Between these, what squares and products lose to underflow does not count, and none overflows. */
export const LEAST_NORM: number = powerOfTwo(-35);
const MOST_NORM = powerOfTwo(62);

/** NaN where the squares left float32's range, since dividing by such a norm could give any score. */
export function trusted(b: Expressions, norm: Value): Value {
  return b.select(b.and(b.le(LEAST_NORM, norm), b.le(norm, MOST_NORM)), norm, NaN);
}

export function rootOf(squares: Term): Term {
  return mapTerm('root', FLOAT32, [squares], (b, [value]) => b.op('sqrt', value));
}

/** The queries' norms are already `trusted`. */
export function cosineOf(sums: Term, queryNorms: Term): Term {
  const rowNorms: Term = { kind: 'sums', format: FLOAT32, rowNorms: true };
  return mapTerm('cosine', FLOAT32, [sums, rowNorms, queryNorms], (b, [sum, ...norms]) =>
    b.div(sum, b.mul(trusted(b, norms[0]), norms[1])),
  );
}
