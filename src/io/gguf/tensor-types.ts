/** ggml's numbers for tensor types, and how many bytes a row of each takes. */
import { findFormat } from '../../formats/dtypes.js';
import { byteLengthOf } from '../../formats/format.js';
import { findScheme, rowBytesOf, type Scheme } from '../../formats/schemes.js';

const DTYPES: Record<number, string> = {
  0: 'float32',
  1: 'float16',
  2: 'q4_0',
  3: 'q4_1',
  6: 'q5_0',
  7: 'q5_1',
  8: 'q8_0',
  10: 'q2_k',
  11: 'q3_k',
  12: 'q4_k',
  13: 'q5_k',
  14: 'q6_k',
  20: 'iq4_nl',
  23: 'iq4_xs',
  24: 'int8',
  25: 'int16',
  26: 'int32',
  27: 'int64',
  28: 'float64',
  30: 'bfloat16',
  39: 'mxfp4_ggml',
};

/** Types that can be checked and copied, but not read. */
const OPAQUE: Record<number, [name: string, blockLength: number, blockBytes: number]> = {
  15: ['Q8_K', 256, 292],
  16: ['IQ2_XXS', 256, 66],
  17: ['IQ2_XS', 256, 74],
  18: ['IQ3_XXS', 256, 98],
  19: ['IQ1_S', 256, 50],
  21: ['IQ3_S', 256, 110],
  22: ['IQ2_S', 256, 82],
  29: ['IQ1_M', 256, 56],
  34: ['TQ1_0', 256, 54],
  35: ['TQ2_0', 256, 66],
  40: ['NVFP4', 64, 36],
  41: ['Q1_0', 128, 18],
};

const UNKNOWN_PREFIX = 'GGML_TYPE_';

export interface TensorType {
  readonly dtype: string;
  readonly kind: 'plain' | 'quantized' | 'opaque';
  /** Absent for a type that is not listed here. */
  readonly block?: { readonly length: number; readonly bytes: number };
}

const blockOf = (scheme: Scheme): TensorType['block'] => ({
  length: scheme.multiple,
  bytes: rowBytesOf(scheme, scheme.multiple),
});

export function tensorTypeOf(code: number): TensorType {
  if (code in OPAQUE) {
    const [dtype, length, bytes] = OPAQUE[code];
    return { dtype, kind: 'opaque', block: { length, bytes } };
  }
  if (!(code in DTYPES)) return { dtype: UNKNOWN_PREFIX + code, kind: 'opaque' };
  const dtype = DTYPES[code];
  const format = findFormat(dtype);
  if (format) return { dtype, kind: 'plain', block: { length: 1, bytes: byteLengthOf(format, 1) } };
  return { dtype, kind: 'quantized', block: blockOf(findScheme(dtype)!) };
}

const CODES = new Map(Object.keys({ ...DTYPES, ...OPAQUE }).map((code) => [tensorTypeOf(+code).dtype, +code]));

export function codeOfTensorType(dtype: string): number | undefined {
  return dtype.startsWith(UNKNOWN_PREFIX) ? Number(dtype.slice(UNKNOWN_PREFIX.length)) : CODES.get(dtype);
}
