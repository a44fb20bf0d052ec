import { powerOfTwo } from '../../core/numbers.js';
import { FLOAT16, FLOAT32 } from '../../formats/dtypes.js';
import type { FloatFormat, Format } from '../../formats/format.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { codeType, type Lanes } from './lanes.js';

function decodeFloat(b: Expressions, format: FloatFormat, codes: Value): Value {
  const { bits, mantissaBits, minExponent, specials, maxCode, nanCode } = format;
  const shift = FLOAT32.mantissaBits - mantissaBits;
  if (bits === 64) return b.bitcast(codes, 'f64');
  if (format === FLOAT16 && b.target.halfConversion) return b.op('halfToFloat', b.narrow(codes, 2));
  if (specials === 'ieee' && format.exponentBits === FLOAT32.exponentBits) return b.bitcast(b.shl(codes, shift), 'f32');
  if (specials === 'fnu') {
    // Code 0 is 2^-127, a float32 subnormal.
    const power = b.max(b.shl(codes, shift), 1 << (shift - 1));
    return b.bitcast(b.select(b.eq(codes, nanCode), FLOAT32.nanCode, power), 'f32');
  }

  const magnitude = b.and(codes, (1 << (bits - 1)) - 1);
  const aligned = b.shl(magnitude, shift);
  const normal = b.add(aligned, (FLOAT32.bias - format.bias) << FLOAT32.mantissaBits);
  const subnormal = b.mul(b.op('toFloat', magnitude), powerOfTwo(minExponent - mantissaBits));
  let result = b.select(b.lt(magnitude, 1 << mantissaBits), b.bitsOf(subnormal), normal);
  // An all-ones exponent over the same mantissa keeps Inf and NaN apart.
  if (specials === 'ieee' || specials === 'fn')
    result = b.select(b.lt(maxCode, magnitude), b.or(aligned, FLOAT32.maxCode + 1n), result);
  if (specials === 'fnuz') result = b.select(b.eq(codes, nanCode), FLOAT32.nanCode, result);
  return b.bitcast(b.or(result, b.and(b.shl(codes, 32 - bits), 0x80000000)), 'f32');
}

/** The values of codes that were zero-extended from storage. */
export function decode(b: Expressions, format: Format, stored: Value): Lanes {
  const codes = b.resize(stored, codeType(format));
  if (format.kind === 'float') return { format, value: decodeFloat(b, format, codes), codes };
  if (format.kind === 'bool') return { format, value: b.min(codes, 1), codes };
  return { format, value: format.signed ? b.signExtend(codes, format.bits) : codes, codes };
}

/** The values of codes that an encoder or wrapping arithmetic gave, whose upper bits may be set. */
export function decodeLowBits(b: Expressions, format: Format, codes: Value): Lanes {
  const clean = format.kind !== 'integer' || format.bits >= 32;
  const lanes = decode(b, format, clean ? codes : b.and(codes, (1 << format.bits) - 1));
  return { ...lanes, codes };
}
