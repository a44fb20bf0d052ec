import { checkInteger, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { floatFormat, integerFormat, type FloatFormat, type Format, type IntegerFormat } from './format.js';

/** The name of an element type. `defineFloat` makes more, and later versions may add some. */
export type DType =
  | `float${64 | 32 | 16}`
  | 'bfloat16'
  | `float8_${'e4m3fn' | 'e5m2' | 'e4m3fnuz' | 'e5m2fnuz' | 'e8m0fnu'}`
  | `float6_${'e2m3fn' | 'e3m2fn'}`
  | 'float4_e2m1fn'
  | `${'int' | 'uint'}${64 | 32 | 16 | 8 | 4 | 2}`
  | 'uint1'
  | 'bool'
  | (string & {});

export const FLOAT64 = floatFormat('float64', 11, 52, 'ieee');
export const FLOAT32 = floatFormat('float32', 8, 23, 'ieee');
export const FLOAT16 = floatFormat('float16', 5, 10, 'ieee');
export const BFLOAT16 = floatFormat('bfloat16', 8, 7, 'ieee');
export const FLOAT8_E4M3FN = floatFormat('float8_e4m3fn', 4, 3, 'fn');
export const FLOAT8_E8M0FNU = floatFormat('float8_e8m0fnu', 8, 0, 'fnu');
export const FLOAT4_E2M1FN = floatFormat('float4_e2m1fn', 2, 1, 'none');
export const UINT1 = integerFormat('uint1', 1, false);
export const INT64 = integerFormat('int64', 64, true);
export const INT32 = integerFormat('int32', 32, true);
export const INT16 = integerFormat('int16', 16, true);
export const INT8 = integerFormat('int8', 8, true);
export const UINT64 = integerFormat('uint64', 64, false);
export const UINT32 = integerFormat('uint32', 32, false);
export const UINT8 = integerFormat('uint8', 8, false);
export const BOOL: IntegerFormat = { ...integerFormat('bool', 1, false), kind: 'bool', storageBits: 8 };

export const BUILT_IN_FORMATS: readonly Format[] = [
  FLOAT64,
  FLOAT32,
  FLOAT16,
  BFLOAT16,
  FLOAT8_E4M3FN,
  floatFormat('float8_e5m2', 5, 2, 'ieee'),
  floatFormat('float8_e4m3fnuz', 4, 3, 'fnuz'),
  floatFormat('float8_e5m2fnuz', 5, 2, 'fnuz'),
  FLOAT8_E8M0FNU,
  floatFormat('float6_e2m3fn', 2, 3, 'none'),
  floatFormat('float6_e3m2fn', 3, 2, 'none'),
  FLOAT4_E2M1FN,
  INT64,
  INT32,
  INT16,
  INT8,
  integerFormat('int4', 4, true),
  integerFormat('int2', 2, true),
  UINT64,
  UINT32,
  integerFormat('uint16', 16, false),
  UINT8,
  integerFormat('uint4', 4, false),
  integerFormat('uint2', 2, false),
  UINT1,
  BOOL,
];

const formatsByName = new Map(BUILT_IN_FORMATS.map((format) => [format.name, format]));

function ieeeFormat(exponentBits: number, mantissaBits: number): FloatFormat {
  for (const format of formatsByName.values()) {
    if (format.kind !== 'float' || format.specials !== 'ieee') continue;
    if (format.exponentBits === exponentBits && format.mantissaBits === mantissaBits) return format;
  }
  const bits = 1 + exponentBits + mantissaBits;
  const storageBits = bits <= 8 ? 8 : bits <= 16 ? 16 : 32;
  const name = `float${bits}_e${exponentBits}m${mantissaBits}`;
  const format = floatFormat(name, exponentBits, mantissaBits, 'ieee', storageBits);
  formatsByName.set(name, format);
  return format;
}

/** A custom format's name describes it, so the name works in any thread or process without `defineFloat`. */
function parseCustomName(name: string): Format | undefined {
  const match = /^float\d+_e([2-8])m([1-9]|1\d|2[0-3])$/.exec(name);
  const format = match ? ieeeFormat(Number(match[1]), Number(match[2])) : undefined;
  return format?.name === name ? format : undefined;
}

export function findFormat(dtype: unknown): Format | undefined {
  return typeof dtype === 'string' ? (formatsByName.get(dtype) ?? parseCustomName(dtype)) : undefined;
}

export function formatOf(operation: string, dtype: unknown): Format {
  const format = findFormat(dtype);
  if (format) return format;
  const names = BUILT_IN_FORMATS.map(({ name }) => name).join(', ');
  throw new DemitensorError(
    'INVALID_DTYPE',
    `${operation}: unknown dtype ${show(dtype)}; use one of ${names}, or a result of defineFloat`,
  );
}

/**
 * Names an IEEE-style format, with a sign, subnormals, Inf and NaN: 2 to 8 exponent bits and 1 to 23 mantissa bits.
 * @example
 * ```ts
 * const dtype = defineFloat({ exponentBits: 5, mantissaBits: 4 });
 * dtype; // => 'float10_e5m4'
 * tensor(1.1).to(dtype).item(); // => 1.125
 * ```
 */
export function defineFloat(layout: { exponentBits: number; mantissaBits: number }): DType {
  const { exponentBits, mantissaBits } = readOptions('defineFloat', layout, ['exponentBits', 'mantissaBits']);
  return ieeeFormat(
    checkInteger('defineFloat', 'exponentBits', exponentBits, 2, 8),
    checkInteger('defineFloat', 'mantissaBits', mantissaBits, 1, 23),
  ).name;
}
