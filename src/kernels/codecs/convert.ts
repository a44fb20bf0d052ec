import { FLOAT32 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { floatToFloat, wideIntegerToFloat } from './encode-float.js';
import { floatToInteger, integerToInteger } from './encode-integer.js';
import { carrierOf, codeType, valueType, type Encoded, type LaneRule, type Lanes } from './lanes.js';
import { integerToFloat } from './round.js';

export const NEAREST: LaneRule = { rounding: 'nearest-even', saturate: false };

/** One correct rounding, from any format to any other. `formats/reference.ts` defines the result. */
export function convert(
  b: Expressions,
  { format: source, value }: Lanes,
  target: Format,
  asked: LaneRule = NEAREST,
): Encoded {
  const type = codeType(source, target);
  // With no mantissa bit to be even, ties go up.
  const tiesUp = target.kind === 'float' && target.mantissaBits === 0 && asked.rounding === 'nearest-even';
  const rule: LaneRule = tiesUp ? { ...asked, rounding: 'nearest-away' } : asked;

  if (target.kind === 'bool') return { codes: b.select(b.eq(value, 0), 0, 1) };
  if (source.kind === 'float') {
    const float = type === 'i64' ? b.toDouble(value) : value;
    return target.kind === 'float' ? floatToFloat(b, target, float, rule) : floatToInteger(b, target, float, rule);
  }
  const integer = b.resize(value, type, source.signed);
  if (target.kind !== 'float') return integerToInteger(b, target, source, integer);
  const exactInCarrier = source.bits <= carrierOf(type).mantissaBits;
  const roundedInHardware =
    !b.target.looseFloats && source.name === 'int32' && target === FLOAT32 && rule.rounding === 'nearest-even';
  if (exactInCarrier || roundedInHardware) return floatToFloat(b, target, integerToFloat(b, integer), rule);
  return wideIntegerToFloat(b, target, integer, source.signed, rule);
}

/** Values as the lanes of a 32- or 64-bit format that arithmetic is done in. Integers wrap; NaN keeps no set form. */
export function valuesAs(b: Expressions, lanes: Lanes, compute: Format): Value {
  const { format, value } = lanes;
  const type = codeType(compute);
  if (compute.kind !== 'float') return b.resize(value, type, format.signed);
  if (format.kind === 'float' && format.bits <= compute.bits) return type === 'i64' ? b.toDouble(value) : value;
  return b.bitcast(b.resize(convert(b, lanes, compute).codes, type), valueType(compute));
}
