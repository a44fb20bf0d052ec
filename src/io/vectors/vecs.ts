/** The fvecs, ivecs and bvecs files of nearest-neighbour benchmarks: each row is its length, an int32, and its values. */
import { show } from '../../core/errors.js';
import type { Format } from '../../formats/format.js';
import { readBytes } from '../bytes/source.js';
import type { FormatReader, FormatWriter } from '../format.js';
import { fileError, tensorError } from '../messages.js';
import { recut } from '../stored/elements.js';
import { SOLE_NAME, soleTensor } from '../stored/entries.js';

const LENGTH_BYTES = 4;
const CHUNK_BYTES = 1 << 20;

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export function vecsReader({ name: dtype, storageBits }: Format): FormatReader {
  return {
    async read(source) {
      const { name: file, byteLength } = source;
      const columns =
        byteLength < LENGTH_BYTES ? 0 : viewOf(await readBytes(source, 0, LENGTH_BYTES)).getInt32(0, true);
      const rowBytes = (columns * storageBits) / 8;
      const pitch = LENGTH_BYTES + rowBytes;
      if (columns <= 0 || byteLength % pitch !== 0)
        throw fileError(
          'INVALID_FILE',
          file,
          `has ${byteLength} bytes, which are not whole rows of ${columns} ${dtype} values; it may have been cut short`,
        );
      async function readInto(target: Uint8Array, offset: number): Promise<void> {
        for (let done = 0; done < target.length;) {
          const first = Math.floor((offset + done) / rowBytes);
          const end = Math.min(Math.ceil((offset + target.length) / rowBytes), first + Math.ceil(CHUNK_BYTES / pitch));
          const bytes = await readBytes(source, first * pitch, (end - first) * pitch);
          const view = viewOf(bytes);
          for (let at = 0; at < bytes.length; at += pitch) {
            const length = view.getInt32(at, true);
            if (length !== columns)
              throw fileError(
                'INVALID_FILE',
                file,
                `row ${first + at / pitch} has ${length} values, but the first has ${columns}`,
              );
            const values = bytes
              .subarray(at + LENGTH_BYTES + ((offset + done) % rowBytes), at + pitch)
              .subarray(0, target.length - done);
            target.set(values, done);
            done += values.length;
          }
        }
      }
      const rows = byteLength / pitch;
      return {
        tensors: [{ name: SOLE_NAME, dtype, shape: [rows, columns], byteLength: rows * rowBytes, readInto }],
        metadata: {},
      };
    },
  };
}

export function vecsWriter({ name: dtype, storageBits }: Format): FormatWriter {
  return {
    layOut(file, tensors) {
      const tensor = soleTensor(file, tensors);
      const { name, shape } = tensor;
      if (tensor.dtype !== dtype)
        throw tensorError('UNSUPPORTED_DTYPE', file, name, `is ${tensor.dtype}, but this format holds ${dtype}`);
      if (shape.length !== 2 || shape.includes(0))
        throw tensorError(
          'INVALID_SHAPE',
          file,
          name,
          `has shape ${show(shape)}, but this format holds a matrix that is not empty`,
        );
      const rowBytes = (shape[1] * storageBits) / 8;
      async function* chunks(): AsyncGenerator<Uint8Array> {
        for await (const rows of recut(tensor.chunks(), Math.ceil(CHUNK_BYTES / rowBytes) * rowBytes)) {
          const bytes = new Uint8Array((rows.length / rowBytes) * (LENGTH_BYTES + rowBytes));
          const view = viewOf(bytes);
          for (let from = 0, to = 0; from < rows.length; from += rowBytes, to += LENGTH_BYTES + rowBytes) {
            view.setInt32(to, shape[1], true);
            bytes.set(rows.subarray(from, from + rowBytes), to + LENGTH_BYTES);
          }
          yield bytes;
        }
      }
      return [{ chunks }];
    },
  };
}
