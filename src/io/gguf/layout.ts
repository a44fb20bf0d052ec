/**
 * A GGUF file is "GGUF", a 32-bit version, 64-bit counts of tensors and of keys, the keys with their typed values, and
 * each tensor's name, sizes (the last axis first), type and offset. The tensors' bytes start at the next multiple of
 * the alignment, and offsets count from there. A string is its 64-bit length and its bytes. Versions 2 and 3 differ
 * only in that 3 may be big-endian.
 */
import { show, type ErrorCode } from '../../core/errors.js';
import { fileError } from '../messages.js';
import type { NumberArray } from '../metadata.js';

export const FORMAT_NAME = 'gguf';
export const MAGIC = 'GGUF';
export const LATEST_VERSION = 3;

export const BOOL = 7;
export const STRING = 8;
export const ARRAY = 9;

export interface NumberType {
  readonly code: number;
  readonly dtype: string;
  readonly array: {
    new (buffer: ArrayBufferLike): NumberArray;
    readonly BYTES_PER_ELEMENT: number;
    readonly name: string;
  };
}

export const NUMBER_TYPES: readonly NumberType[] = [
  { code: 0, dtype: 'uint8', array: Uint8Array },
  { code: 1, dtype: 'int8', array: Int8Array },
  { code: 2, dtype: 'uint16', array: Uint16Array },
  { code: 3, dtype: 'int16', array: Int16Array },
  { code: 4, dtype: 'uint32', array: Uint32Array },
  { code: 5, dtype: 'int32', array: Int32Array },
  { code: 6, dtype: 'float32', array: Float32Array },
  { code: 10, dtype: 'uint64', array: BigUint64Array },
  { code: 11, dtype: 'int64', array: BigInt64Array },
  { code: 12, dtype: 'float64', array: Float64Array },
];

/** The element type of each empty list that was read, which the list cannot show. */
export const typesOfEmptyLists = new WeakMap<object, number>();

export const ALIGNMENT_KEY = 'general.alignment';
export const DEFAULT_ALIGNMENT = 32;
const LARGEST_ALIGNMENT = 2 ** 24;

export function checkAlignment(code: ErrorCode, file: string, value: unknown, isUint32: boolean): number {
  if (isUint32 && Number.isInteger(Math.log2(value as number)) && (value as number) <= LARGEST_ALIGNMENT) {
    return value as number;
  }
  const accepted = `a uint32 and a power of two up to ${LARGEST_ALIGNMENT}`;
  throw fileError(
    code,
    file,
    `${ALIGNMENT_KEY} must be ${accepted}, not ${show(value)}${isUint32 ? '' : ' of another type'}`,
  );
}

/** Far more could exhaust the heap, which ends the process. The largest vocabularies take under a fifth of each. */
const LIMITS = {
  bytes: 100_000_000,
  'strings and booleans in lists': 5_000_000,
  'keys, lists and tensors': 500_000,
  'levels of lists': 64,
};

/** Holds a header to the limits, whether it is being read or written. */
export class Tally {
  readonly #counts = new Map<string, number>();
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
  }

  check(what: keyof typeof LIMITS, count: number): void {
    if (count <= LIMITS[what]) return;
    throw fileError('TOO_LARGE', this.#file, `the header has more than the limit of ${LIMITS[what]} ${what}`);
  }

  add(what: keyof typeof LIMITS, count: number): void {
    const total = (this.#counts.get(what) ?? 0) + count;
    this.check(what, total);
    this.#counts.set(what, total);
  }
}
