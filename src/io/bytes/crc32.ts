import crc from 'crc-32';
import { nodeProcess } from '../../core/host.js';

/** The CRC-32 of zip, gzip and Parquet, unsigned. It goes on from `sum`. Node's own is several times as fast. */
export function crc32(bytes: Uint8Array, sum = 0): number {
  // zlib starts again when it is given no bytes.
  if (bytes.length === 0) return sum;
  const zlib = nodeProcess?.getBuiltinModule('node:zlib');
  return zlib?.crc32 ? zlib.crc32(bytes, sum) : crc.buf(bytes, sum) >>> 0;
}
