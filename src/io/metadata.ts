/** A file's metadata is a plain object. What its values cannot say of a GGUF header travels with it under a symbol. */
import { show } from '../core/errors.js';
import { toJson } from './json.js';
import { fileError, quote } from './messages.js';

/** A list of numbers in GGUF's metadata, in the type that the file has for them. */
export type NumberArray =
  | Uint8Array
  | Int8Array
  | Uint16Array
  | Int16Array
  | Uint32Array
  | Int32Array
  | BigUint64Array
  | BigInt64Array
  | Float32Array
  | Float64Array;

/** safetensors has only strings. In GGUF, 64-bit integers are bigints and lists of numbers are typed arrays. */
export type MetadataValue = string | number | bigint | boolean | NumberArray | readonly MetadataValue[];

/** Facts about a whole file, such as `{ format: 'pt' }` or `{ 'llama.block_count': 32 }`. */
export type Metadata = Record<string, MetadataValue>;

export interface Origin {
  readonly version: number;
  /** Every key in the file's order. That of a number has an array of one element, with its type and its bits. */
  readonly numbers: ReadonlyMap<string, NumberArray | undefined>;
  /** Whether the file was a header with no padding after it, as llama.cpp's vocabularies are. */
  readonly bare: boolean;
}

/** Enumerable, so that `{ ...metadata }` keeps it. It holds a function, so that printing the metadata stays short. */
const ORIGIN = Symbol('types');

export function originOf(metadata: object | undefined): Origin | undefined {
  return (metadata as { [ORIGIN]?: () => Origin } | undefined)?.[ORIGIN]?.();
}

export function withOrigin(metadata: Metadata, origin: Origin | undefined): Metadata {
  return origin ? { ...metadata, [ORIGIN]: () => origin } : metadata;
}

/** In the order of the file that it came from, which an object would not keep for keys such as "2". */
export function metadataEntries(metadata: Metadata): [string, MetadataValue][] {
  const keys = new Set([...(originOf(metadata)?.numbers.keys() ?? []), ...Object.keys(metadata)]);
  return [...keys].filter((key) => Object.hasOwn(metadata, key)).map((key) => [key, metadata[key]]);
}

/** For a format that holds only text. The other values of a GGUF file become JSON. */
export function textMetadata(file: string, metadata: Metadata): [string, string][] {
  return metadataEntries(metadata).map(([key, value]) => {
    const invalid = (problem: string): Error =>
      fileError('INVALID_ARGUMENT', file, `metadata ${quote(key)} ${problem}`);
    if (!key.isWellFormed()) throw invalid('is not valid Unicode');
    if (typeof value === 'string' && value.isWellFormed()) return [key, value];
    if (originOf(metadata)?.numbers.has(key) && value !== undefined) return [key, toJson(value)];
    throw invalid(typeof value === 'string' ? 'is not valid Unicode' : `must be a string, not ${show(value)}`);
  });
}
