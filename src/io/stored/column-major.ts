/** Reads a tensor that is stored with its first axis innermost, as Fortran and LBANN store them. */
import type { ByteSpan } from '../../core/buffers.js';
import { product } from '../../core/numbers.js';
import { formatOf } from '../../formats/dtypes.js';
import { rowMajorStrides } from '../../kernels/view.js';
import { allocate } from '../../ops/buffers.js';
import { contiguousCopy } from '../../ops/execute.js';
import { windowsOf } from '../bytes/windows.js';
import type { ReadInto } from './elements.js';

/** A band of rows takes one read in each column. It is about this large, unless those reads would be too short. */
const BAND_BYTES = 1 << 24;
const SHORTEST_READ = 1 << 12;

/** `inOrder` makes the whole tensor one band, for a source in which going back is costly. */
export function rowMajor(
  file: string,
  readInto: ReadInto,
  { shape, width, inOrder = false }: { shape: readonly number[]; width: number; inOrder?: boolean },
): ReadInto {
  if (shape.filter((size) => size > 1).length < 2) return readInto;
  const format = formatOf(file, `uint${8 * width}`);
  const [rows, ...rest] = shape.filter((size) => size !== 1);
  const rowBytes = product(rest) * width;
  const bandRows = inOrder ? rows : Math.max(Math.floor(BAND_BYTES / rowBytes), SHORTEST_READ / width);

  async function readBand(firstRow: number): Promise<ByteSpan> {
    const band = [Math.min(bandRows, rows - firstRow), ...rest];
    const view = allocate(file, { format, shape: band });
    const run = band[0] === rows ? view.storage.byteLength : band[0] * width;
    for (let column = 0; column * run < view.storage.byteLength; column++) {
      const span = { buffer: view.storage.buffer, byteOffset: view.storage.byteOffset + column * run, byteLength: run };
      for (const [window, at] of windowsOf(span)) await readInto(window, (column * rows + firstRow) * width + at);
    }
    return contiguousCopy(file, { ...view, strides: rowMajorStrides(band.toReversed()).reverse() }).storage;
  }

  let kept: { index: number; band: Promise<ByteSpan> } | undefined;
  return async (target, offset) => {
    for (let done = 0; done < target.length;) {
      const index = Math.floor((offset + done) / (bandRows * rowBytes));
      if (kept?.index !== index) kept = { index, band: readBand(index * bandRows) };
      const { buffer, byteOffset, byteLength } = await kept.band.catch((error: unknown) => {
        kept = undefined;
        throw error;
      });
      const start = offset + done - index * bandRows * rowBytes;
      const length = Math.min(byteLength - start, target.length - done);
      target.set(new Uint8Array(buffer, byteOffset + start, length), done);
      done += length;
      // Otherwise a file would hold a band of each tensor that has been read.
      if (start + length === byteLength) kept = undefined;
    }
  };
}
