/** Codecs whose frames may have checksums, which the libraries pass over. Each unpacks to the length that is stated. */
import { decompressGzip, decompressZstd } from 'hyparquet-compressors';
import { xxhash64 } from 'hyparquet/src/xxhash.js';
import lz4 from 'lz4js';
import xxh32 from 'lz4js/xxh32.js';
import { crc32 } from '../bytes/crc32.js';

/** A negative place counts from the end. */
const wordIn = (frame: Uint8Array, at: number): number =>
  new DataView(frame.buffer, frame.byteOffset, frame.length).getUint32(at < 0 ? frame.length + at : at, true);

function checkSum(codec: string, found: number, stated: number): void {
  if (found !== stated) throw new Error(`${codec}'s checksum does not match`);
}

/** Of several members, only the last one's checksum can be found. */
export function fromGzip(frame: Uint8Array, length: number): Uint8Array {
  const bytes = decompressGzip(frame, length);
  checkSum('gzip', crc32(bytes.subarray(-wordIn(frame, -4))), wordIn(frame, -8));
  return bytes;
}

/** Both zstd and LZ4 have their flags after a signature of four bytes, and this one in common. */
const [FLAGS, HAS_CHECKSUM] = [4, 0x04];
const [HAS_SIZE, HAS_BLOCK_CHECKSUMS] = [0x08, 0x10];

export function fromZstd(frame: Uint8Array, length: number): Uint8Array {
  const bytes = decompressZstd(frame, new Uint8Array(length));
  if (frame[FLAGS] & HAS_CHECKSUM) checkSum('zstd', Number(BigInt.asUintN(32, xxhash64(bytes))), wordIn(frame, -4));
  return bytes;
}

const [LZ4_SIGNATURE, IS_STORED] = [0x184d2204, 2 ** 31];

/** Block by block, since lz4js misplaces their checksums, and would take seconds over one that runs past the frame. */
export function fromLz4Frame(frame: Uint8Array, length: number): Uint8Array {
  if (wordIn(frame, 0) !== LZ4_SIGNATURE) throw new Error('a buffer is not an LZ4 frame');
  const bytes = new Uint8Array(length);
  let [at, filled] = [frame[FLAGS] & HAS_SIZE ? 15 : 7, 0];
  function checkNextSum(summed: Uint8Array): void {
    checkSum('LZ4', xxh32.hash(0, summed, 0, summed.length), wordIn(frame, at));
    at += 4;
  }
  for (let word; (word = wordIn(frame, (at += 4) - 4)) !== 0;) {
    const block = frame.subarray(at, (at += word % IS_STORED));
    if (frame[FLAGS] & HAS_BLOCK_CHECKSUMS) checkNextSum(block);
    if (word < IS_STORED) filled = lz4.decompressBlock(block, bytes, 0, block.length, filled);
    else bytes.set(block, (filled += block.length) - block.length);
  }
  if (filled !== length) throw new Error('a buffer does not unpack to its stated size');
  if (frame[FLAGS] & HAS_CHECKSUM) checkNextSum(bytes);
  return bytes;
}
