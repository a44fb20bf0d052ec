import { DemitensorError } from '../core/errors.js';
import { BFLOAT16, BUILT_IN_FORMATS, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT64 } from './dtypes.js';
import { holds, type Format, type IntegerFormat } from './format.js';

const MIXING_FLOATS: readonly Format[] = [FLOAT64, FLOAT32, FLOAT16, BFLOAT16];

const INTEGERS_NARROWEST_FIRST = BUILT_IN_FORMATS.filter(
  (format): format is IntegerFormat => format.kind === 'integer',
).sort((left, right) => left.bits - right.bits);

/** Floats of 8 bits or fewer, and custom ones: no promotion of them is obviously what the user meant. */
function refusesToMix(format: Format): boolean {
  return format.kind === 'float' && !MIXING_FLOATS.includes(format);
}

/** The dtype of an elementwise result. */
export function promote(operation: string, left: Format, right: Format): Format {
  if (left === right) return left;
  const refuse = (why: string): DemitensorError =>
    new DemitensorError(
      'INVALID_DTYPE',
      `${operation}: cannot mix ${left.name} with ${right.name}, since ${why}; convert one of them with to()`,
    );
  if (refusesToMix(left) || refusesToMix(right))
    throw refuse('floats of 8 bits or fewer and custom floats never promote');
  if (left.kind === 'float') {
    if (right.kind !== 'float') return left;
    return left === FLOAT64 || right === FLOAT64 ? FLOAT64 : FLOAT32;
  }
  if (right.kind === 'float') return right;
  const smallest = INTEGERS_NARROWEST_FIRST.find((format) => holds(format, left) && holds(format, right));
  if (!smallest) throw refuse('no integer dtype holds both');
  return smallest;
}

/** The dtype of a matrix product. Sums need room, so narrow operands give a wide result. */
export function promoteProduct(operation: string, left: Format, right: Format): Format {
  if (refusesToMix(left) || refusesToMix(right)) return FLOAT32;
  const format = promote(operation, left, right);
  const bits = Math.max(left.bits, right.bits);
  if (format.kind === 'float' || bits >= 32) return format;
  return bits <= 8 ? INT32 : INT64;
}

/** The format that arithmetic on `format` is done in. */
export function computeFormat(format: Format): Format {
  if (format.kind === 'float') return format.bits === 64 ? FLOAT64 : FLOAT32;
  return format.bits < 32 ? INT32 : format;
}

/** What `div`, `mean` and the transcendental functions give. */
export function floatingFormat(format: Format): Format {
  return format.kind === 'float' ? format : FLOAT32;
}

/** What `sum` gives. */
export function sumFormat(format: Format): Format {
  if (format.kind === 'float') return format;
  return format.signed || format.kind === 'bool' ? INT64 : UINT64;
}
