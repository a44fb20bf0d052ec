/** How the sums of rotated codes with a query's whole numbers become estimates of each metric. */
import { powerOfTwo } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import type { Expressions } from '../ir/expressions.js';
import type { Value } from '../ir/nodes.js';
import { termAs } from '../kernels/fused/conversion.js';
import { inputTerm, mapTerm, type Term } from '../kernels/fused/terms.js';
import { QUERY_NUMBERS, unitOf } from '../kernels/rotation/codes.js';
import { sliced, type View } from '../kernels/view.js';

/** Queries as `queryEncoder` gives them: their whole numbers, and their `QUERY_NUMBERS`. */
export function splitQueries(queries: View): [codes: View, numbers: View] {
  const columns = queries.shape[1] - QUERY_NUMBERS.length;
  const part = (start: number, count: number): View => sliced(queries, { axis: 1, start, count, step: 1 });
  return [part(0, columns), part(columns, QUERY_NUMBERS.length)];
}

export function queryNumber(numbers: View, name: (typeof QUERY_NUMBERS)[number]): View {
  return sliced(numbers, { axis: 1, start: QUERY_NUMBERS.indexOf(name), count: 1, step: 1 });
}

const [SIGN_BIT, LEAST_NORMAL_BITS] = [1 << 31, 1 << 23];

/** `value` times a power of two. A GPU may take a subnormal for zero, so there one is read from its bits. */
function scaled(b: Expressions, value: Value, power: Value): Value {
  if (!b.target.looseFloats) return b.mul(value, power);
  const [size, sign] = [~SIGN_BIT, SIGN_BIT].map((mask) => b.and(b.bitsOf(value), mask));
  // Its bits count units of 2^-149, which no normal number is.
  const small = b.mul(b.mul(b.op('toFloat', size), powerOfTwo(-126)), b.mul(power, powerOfTwo(-23)));
  return b.select(b.lt(size, LEAST_NORMAL_BITS), b.bitcast(b.or(b.bitsOf(small), sign), 'f32'), b.mul(value, power));
}

/** From views of the `ROW_NUMBERS`, those that a metric needs. For a cosine they are of the row at a length of 1. */
export function rowTermsOf(metric: string, numbers: readonly View[]): Term[] {
  const stored = numbers.map((view) => termAs(inputTerm(view), FLOAT32));
  if (metric !== 'cosine') return metric === 'dot' ? stored.slice(0, 2) : stored;
  const inverse = mapTerm(
    'inverseUnit',
    FLOAT32,
    stored.slice(1),
    (b, [along, across]) => unitOf(b, b.max(b.abs(along), across))[1],
  );
  const [scale, projection, norm] = stored.map((term) =>
    mapTerm('inUnits', FLOAT32, [term, inverse], (b, [value, power]) => scaled(b, value, power)),
  );
  const length = mapTerm('hypotenuse', FLOAT32, [projection, norm], (b, [along, across]) =>
    b.op('sqrt', b.add(b.mul(along, along), b.mul(across, across))),
  );
  // A GPU need not make 0/0 a NaN.
  return [scale, projection].map((term) =>
    mapTerm('byLength', FLOAT32, [term, length], (b, [value, by]) => b.select(b.lt(0, by), b.div(value, by), NaN)),
  );
}

/** `sums` are of the levels, in float32. */
export function estimatesOf(
  metric: string,
  sums: Term,
  rowTerms: readonly Term[],
  query: (name: (typeof QUERY_NUMBERS)[number]) => Term,
): Term {
  if (metric !== 'euclidean') {
    const own =
      metric === 'dot' ? [query('scale'), query('projection')] : [query('unitScale'), query('unitProjection')];
    return mapTerm('estimate', FLOAT32, [sums, ...own, ...rowTerms], (b, [sum, step, along, scale, projection]) =>
      b.add(b.mul(b.mul(sum, step), scale), b.mul(along, projection)),
    );
  }
  const own = [query('scale'), query('projection'), query('residualNorm')];
  return mapTerm('distance', FLOAT32, [sums, ...own, ...rowTerms], (b, [sum, step, along, across, ...ofRow]) => {
    const [scale, projection, norm] = ofRow;
    // The projections' difference comes first, so a long mean cancels nothing.
    const sides = [b.abs(b.sub(along, projection)), across, norm];
    const [unit, inverse] = unitOf(b, b.max(b.max(sides[0], across), norm));
    const squares = sides.map((side) => b.mul(side, inverse)).map((side) => b.mul(side, side));
    const shared = b.mul(b.mul(sum, b.mul(step, inverse)), b.mul(scale, inverse));
    const total = b.sub(b.add(b.add(squares[0], squares[1]), squares[2]), b.add(shared, shared));
    return b.mul(b.op('sqrt', b.max(b.constant('f32', 0), total)), unit);
  });
}
