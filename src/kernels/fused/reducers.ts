import type { Format } from '../../formats/format.js';
import type { Builder } from '../../ir/builder.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Constant, IntegerLanes, Op, Value } from '../../ir/nodes.js';
import { valueType } from '../codecs/lanes.js';
import type { Reducer, ReduceTerm } from './terms.js';

/** For values in a compute format. */
export function lessThan(b: Expressions, format: Format, left: Value, right: Value): Value {
  return format.signed ? b.lt(left, right) : b.ltUnsigned(left, right);
}

/** Combines values in a compute format. A NaN on either side gives NaN, and -0 is less than 0. */
export function combine(b: Expressions, reducer: Reducer, format: Format, total: Value, term: Value): Value {
  if (reducer === 'add') return b.add(total, term);
  if (format.kind !== 'float') {
    if (format.signed) return b[reducer](total, term);
    return b.select(
      b.ltUnsigned(total, term),
      ...(reducer === 'min' ? ([total, term] as const) : ([term, total] as const)),
    );
  }
  // The instruction gives its second operand for NaN and for equals, so the two orders differ in just those cases.
  const [first, second] = [b.op(reducer, total, term), b.op(reducer, term, total)].map((value) => b.bitsOf(value));
  const either = b.or(first, second);
  if (reducer === 'min') return b.bitcast(either, total.type);
  return b.flipSign(b.bitcast(either, total.type), b.xor(first, second));
}

export function identityValue(reducer: Reducer, format: Format): number | bigint {
  if (reducer === 'add') return 0;
  const [lowest, highest] = format.kind === 'float' ? [-Infinity, Infinity] : [format.min, format.max];
  return reducer === 'min' ? highest : lowest;
}

export function identityOf(b: Expressions, { name, format }: Pick<ReduceTerm, 'name' | 'format'>): Constant {
  return b.constant(valueType(format), identityValue(name, format));
}

/** Combines all lanes, and leaves the result in each. */
export function acrossLanes(
  b: Builder,
  { name, format }: Pick<ReduceTerm, 'name' | 'format'>,
  lanes: Value,
  laneType: IntegerLanes,
): Value {
  const zips = Math.log2(16 / (b.target.vectorBytes / b.lanes(laneType)));
  let total = lanes;
  for (let round = 0; round < Math.log2(b.lanes(laneType)); round++) {
    const bits = b.bitcast(total, laneType);
    const ops: Op[] = round < zips ? ['zipLow', 'zipHigh'] : ['evenBlocks', 'oddBlocks'];
    const [low, high] = ops.map((op) => b.bitcast(b.op(op, bits, bits), lanes.type));
    total = combine(b, name, format, low, high);
  }
  return total;
}
