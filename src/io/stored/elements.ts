/** Elements that a file stores otherwise than a tensor does: in the other byte order, or one to a byte. */
import { spanOf } from '../../core/buffers.js';
import { byteLengthOf, type Format } from '../../formats/format.js';
import { swapBytes } from '../../ops/byte-order.js';
import type { StoredTensor } from '../format.js';

export type ReadInto = StoredTensor['readInto'];

/** For reads that start and end on elements of `width` bytes. */
export function swapped(readInto: ReadInto, width: number): ReadInto {
  return async (target, offset) => {
    await readInto(target, offset);
    const span = spanOf(target)!;
    swapBytes('read', span, span, width);
  };
}

/** Packs `count` elements, each of which `readInto` gives in the low bits of a byte. */
export function packed(readInto: ReadInto, { storageBits: bits }: Format, count: number): ReadInto {
  const mask = (1 << bits) - 1;
  return async (target, offset) => {
    // Eight elements fill `bits` whole bytes.
    const lead = offset % bits;
    const first = (8 * (offset - lead)) / bits;
    const codes = new Uint8Array(Math.min(Math.ceil((8 * (lead + target.length)) / bits), count - first));
    await readInto(codes, first);
    const bytes = new Uint8Array(Math.ceil((codes.length * bits) / 8) + 1);
    for (let at = 0, bit = 0; at < codes.length; at++, bit += bits) {
      const shifted = (codes[at] & mask) << (bit & 7);
      bytes[bit >>> 3] |= shifted;
      bytes[(bit >>> 3) + 1] |= shifted >> 8;
    }
    target.set(bytes.subarray(lead, lead + target.length));
  };
}

/** The first `count` elements of packed bytes, each in a byte of its own. */
export function unpack(bytes: Uint8Array, { storageBits: bits }: Format, count: number): Uint8Array {
  const codes = new Uint8Array(count);
  for (let at = 0, bit = 0; at < count; at++, bit += bits) {
    codes[at] = ((bytes[bit >>> 3] | (bytes[(bit >>> 3) + 1] << 8)) >> (bit & 7)) & ((1 << bits) - 1);
  }
  return codes;
}

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** The same bytes in chunks of `size`, but for the last. Each is in memory of its own. */
export async function* recut(chunks: Chunks, size: number): AsyncGenerator<Uint8Array> {
  let [bytes, filled] = [new Uint8Array(size), 0];
  for await (const chunk of chunks) {
    for (let done = 0; done < chunk.length;) {
      const part = chunk.subarray(done, done + size - filled);
      bytes.set(part, filled);
      done += part.length;
      if ((filled += part.length) < size) continue;
      yield bytes;
      [bytes, filled] = [new Uint8Array(size), 0];
    }
  }
  if (filled > 0) yield bytes.subarray(0, filled);
}

const BATCH_ELEMENTS = 1 << 12;

/** A tensor's `count` elements in batches that suit work on one element at a time. */
export async function* batchesOf(
  chunks: Chunks,
  format: Format,
  count: number,
): AsyncGenerator<{ bytes: Uint8Array; size: number }> {
  let left = count;
  for await (const bytes of recut(chunks, byteLengthOf(format, BATCH_ELEMENTS))) {
    yield { bytes, size: Math.min(BATCH_ELEMENTS, left) };
    left -= BATCH_ELEMENTS;
  }
}
