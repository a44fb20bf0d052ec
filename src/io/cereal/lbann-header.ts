/** Apart from the reader, since the registry needs it to recognise a file. */
import { times } from '../../core/numbers.js';

interface Matrix {
  readonly shape: [height: number, width: number];
  /** The bytes of an element. */
  readonly width: number;
  readonly dataStart: number;
}

/** The reading of a file's first bytes that fits its size, if there is one. */
export function findMatrix(head: Uint8Array, byteLength: number): Matrix | undefined {
  const data = new DataView(head.buffer, head.byteOffset, head.length);
  for (const intBytes of [8, 4]) {
    for (const count of [4, 2]) {
      const dataStart = count * intBytes;
      if (dataStart > head.length) continue;
      const sizes = times(count, (at) =>
        intBytes === 4 ? data.getInt32(4 * at, true) : Number(data.getBigInt64(8 * at, true)),
      );
      if (!sizes.every((size, at) => Number.isSafeInteger(size) && size >= 0 && size === sizes[at % 2])) continue;
      const width = [4, 2, 8].find((each) => dataStart + sizes[0] * sizes[1] * each === byteLength);
      if (width) return { shape: [sizes[0], sizes[1]], width, dataStart };
    }
  }
  return undefined;
}
