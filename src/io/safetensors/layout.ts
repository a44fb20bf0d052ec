/**
 * A safetensors file is the header's length as 8 little-endian bytes, the header, and the tensors' bytes with no gaps.
 * The header is a JSON object of `name: { dtype, shape, data_offsets: [start, end] }`, counted from its own end.
 */
import { findFormat, type DType } from '../../formats/dtypes.js';

export const FORMAT_NAME = 'safetensors';
export const LENGTH_BYTES = 8;
/** The reference implementation's limit. */
export const MOST_HEADER_BYTES = 100_000_000;
export const METADATA_KEY = '__metadata__';

/** There is no magic number: only a length under 2^32, and then the start of a JSON object. */
export function looksLikeSafetensors(start: string): boolean {
  return /^[^]{4}\0{4}[{ \t\r\n]/.test(start);
}

export const DTYPES_BY_TAG: ReadonlyMap<string, DType> = new Map([
  ['F64', 'float64'],
  ['F32', 'float32'],
  ['F16', 'float16'],
  ['BF16', 'bfloat16'],
  ['F8_E4M3', 'float8_e4m3fn'],
  ['F8_E5M2', 'float8_e5m2'],
  ['F8_E4M3FNUZ', 'float8_e4m3fnuz'],
  ['F8_E5M2FNUZ', 'float8_e5m2fnuz'],
  ['F8_E8M0', 'float8_e8m0fnu'],
  ['F6_E2M3', 'float6_e2m3fn'],
  ['F6_E3M2', 'float6_e3m2fn'],
  ['F4', 'float4_e2m1fn'],
  ['I64', 'int64'],
  ['I32', 'int32'],
  ['I16', 'int16'],
  ['I8', 'int8'],
  ['U64', 'uint64'],
  ['U32', 'uint32'],
  ['U16', 'uint16'],
  ['U8', 'uint8'],
  ['BOOL', 'bool'],
]);

/** The width of an element, which is unknown for a tag that is newer than this list. */
export function bitsOf(dtype: string): number | undefined {
  return dtype === 'C64' ? 64 : findFormat(dtype)?.storageBits;
}

/** A shard's path in one spelling, unless some system could take it to lead out of the folder. */
export function pathInside(shard: string): string | undefined {
  const steps = shard.split(/[/\\]/);
  if (steps[0] === '' || steps.includes('..') || /[:\0]/.test(shard)) return undefined;
  return steps.filter((step) => step !== '.' && step !== '').join('/') || undefined;
}
