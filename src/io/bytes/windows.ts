import type { ByteSpan } from '../../core/buffers.js';

/** Node 20 cannot read 2 GiB in one call, nor view more than 4 GiB as one array. Far less keeps aborts prompt. */
const WINDOW_BYTES = 1 << 26;

/** A span of any length as arrays of a size that every API takes, each with its distance from the start. */
export function* windowsOf({ buffer, byteOffset, byteLength }: ByteSpan): Generator<[Uint8Array, number]> {
  for (let start = 0; start < byteLength; start += WINDOW_BYTES) {
    yield [new Uint8Array(buffer, byteOffset + start, Math.min(WINDOW_BYTES, byteLength - start)), start];
  }
}
