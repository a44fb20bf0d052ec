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

/** Types that no dtype matches, and that are read as float32: each one's number, and the values and bytes of its blocks. */
export const WIDENED = {
  Q8_1: [9, 32, 36],
  Q8_K: [15, 256, 292],
  IQ2_XXS: [16, 256, 66],
  IQ2_XS: [17, 256, 74],
  IQ3_XXS: [18, 256, 98],
  IQ1_S: [19, 256, 50],
  IQ3_S: [21, 256, 110],
  IQ2_S: [22, 256, 82],
  IQ1_M: [29, 256, 56],
  TQ1_0: [34, 256, 54],
  TQ2_0: [35, 256, 66],
  NVFP4: [40, 64, 36],
  Q1_0: [41, 128, 18],
  Q2_0: [42, 64, 18],
  F8_E4M3: [43, 1, 1],
} as const;
export type WidenedType = keyof typeof WIDENED;

export const isWidened = (dtype: string): dtype is WidenedType => Object.hasOwn(WIDENED, dtype);

const NAMES = new Map<number, string>([
  ...Object.entries(DTYPES).map(([code, dtype]) => [Number(code), dtype] as const),
  ...Object.entries(WIDENED).map(([name, [code]]) => [code, name] as const),
]);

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
  const dtype = NAMES.get(code);
  if (dtype === undefined) return { dtype: UNKNOWN_PREFIX + code, kind: 'opaque' };
  if (isWidened(dtype))
    return { dtype, kind: 'opaque', block: { length: WIDENED[dtype][1], bytes: WIDENED[dtype][2] } };
  const format = findFormat(dtype);
  if (format) return { dtype, kind: 'plain', block: { length: 1, bytes: byteLengthOf(format, 1) } };
  return { dtype, kind: 'quantized', block: blockOf(findScheme(dtype)!) };
}

const CODES = new Map(Array.from(NAMES, ([code, dtype]) => [dtype, code]));

export function codeOfTensorType(dtype: string): number | undefined {
  return dtype.startsWith(UNKNOWN_PREFIX) ? Number(dtype.slice(UNKNOWN_PREFIX.length)) : CODES.get(dtype);
}
