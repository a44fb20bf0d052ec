/** Tensors that are worked out from stored ones as they are read. */
import { product } from '../../../core/numbers.js';
import { findFormat } from '../../../formats/dtypes.js';
import { byteLengthOf } from '../../../formats/format.js';
import { BoundedCache } from '../../../runtime/cache.js';
import { fromBytes } from '../../../tensor/assembling.js';
import type { Tensor } from '../../../tensor/tensor.js';
import { windowsOf } from '../../bytes/windows.js';
import type { StoredTensor } from '../../format.js';

/** Bytes in row-major order. */
export type Source = Pick<StoredTensor, 'dtype' | 'shape' | 'byteLength' | 'readInto'>;

export async function bytesIn(source: Source, start = 0, length = source.byteLength - start): Promise<Uint8Array> {
  const bytes = new Uint8Array(length);
  for (const [window, offset] of windowsOf(bytes)) await source.readInto(window, start + offset);
  return bytes;
}

/** Rows along the last axis, counted over all the others. */
export function rowsIn(source: Source, first: number, count: number): Promise<Uint8Array> {
  const rowBytes = source.byteLength / product(source.shape.slice(0, -1));
  return bytesIn(source, first * rowBytes, count * rowBytes);
}

export async function tensorIn(source: Source): Promise<Tensor> {
  return fromBytes(await bytesIn(source), { dtype: source.dtype, shape: source.shape }) as Tensor;
}

export const floatsOf = (bytes: Uint8Array, dtype: string): Float32Array =>
  (fromBytes(bytes, { dtype }) as Tensor).toFloat32Array();

/** `make` gives some consecutive units, by default rows. The tensor may end inside the last. */
export function madeInUnits(
  dtype: string,
  shape: readonly number[],
  make: (first: number, count: number) => Promise<ArrayBufferView>,
  unit = shape.at(-1)!,
): Source {
  const [unitBytes, byteLength] = [unit, product(shape)].map((count) => byteLengthOf(findFormat(dtype)!, count));
  async function readInto(target: Uint8Array, offset: number): Promise<void> {
    if (target.length === 0) return;
    const first = Math.floor(offset / unitBytes);
    const made = await make(first, Math.ceil((offset + target.length) / unitBytes) - first);
    target.set(new Uint8Array(made.buffer, made.byteOffset + (offset % unitBytes), target.length));
  }
  return { dtype, shape, byteLength, readInto };
}

/** A layer has so many parts at most, and the part that was used longest ago is let go. */
const MOST_HELD = 4;

/** No row of a tensor that is stored by columns can be had without reading all of it. So a file holds the last few. */
export class Held {
  readonly #recent = new BoundedCache<{ bytes?: Promise<Uint8Array> }>(MOST_HELD);
  #count = 0;

  /** A tensor that `make` gives whole. */
  whole(dtype: string, shape: readonly number[], make: () => Promise<Uint8Array>): Source {
    const key = String(this.#count++);
    const all = (): Promise<Uint8Array> => {
      const slot = this.#recent.get(key, () => ({}));
      return (slot.bytes ??= make().catch((error: unknown) => {
        slot.bytes = undefined;
        throw error;
      }));
    };
    return madeInUnits(dtype, shape, all, product(shape));
  }

  transposed(matrix: Source): Source {
    return this.whole(matrix.dtype, matrix.shape.toReversed(), async () =>
      (await tensorIn(matrix)).transpose().toBytes(),
    );
  }
}
