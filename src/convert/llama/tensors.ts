/** A folder's weights as a GGUF file would store them. They are rearranged as they are read. */
import { product } from '../../core/numbers.js';
import { findFormat, FLOAT32, formatOf } from '../../formats/dtypes.js';
import { byteLengthOf } from '../../formats/format.js';
import type { StoredTensor } from '../../io/format.js';
import { tensorError } from '../../io/messages.js';
import { readTensor } from '../../io/reading.js';
import { PLAIN_DTYPES } from '../../models/architectures/layers.js';
import { inverseOf, type WeightEntry } from '../../models/architectures/weight-list.js';
import { tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';

/** `rowsAt` gives a range of the first axis. */
export function fromRows(
  name: string,
  dtype: string,
  shape: readonly number[],
  rowsAt: (start: number, end: number) => Promise<Tensor>,
): StoredTensor {
  const rowBytes = byteLengthOf(formatOf('convert', dtype), product(shape.slice(1)));
  return {
    name,
    dtype,
    shape,
    byteLength: shape[0] * rowBytes,
    async readInto(target, offset) {
      const [start, end] = [Math.floor(offset / rowBytes), Math.ceil((offset + target.length) / rowBytes)];
      const skipped = offset - start * rowBytes;
      target.set((await rowsAt(start, end)).toBytes().subarray(skipped, skipped + target.length));
    },
  };
}

export function storedVector(name: string, values: readonly number[]): StoredTensor {
  const whole = tensor(Float32Array.from(values));
  return fromRows(name, whole.dtype, whole.shape, async (start, end) => whole.slice(start, end));
}

export class Rearranger {
  /** Each row of a transpose needs all of the original, so the latest one is held. */
  #held?: { readonly stored: StoredTensor; readonly whole: Promise<Tensor> };

  constructor(private readonly file: string) {}

  /** `from` and `to` are the same weight in a folder and in GGUF. */
  viewOf(stored: StoredTensor, from: WeightEntry, to: WeightEntry): StoredTensor {
    const isCoded = (stored.quantization ?? stored.widen) !== undefined;
    if (!isCoded && findFormat(stored.dtype)!.kind !== 'float')
      throw tensorError(
        'UNSUPPORTED_DTYPE',
        this.file,
        stored.name,
        `is ${stored.dtype} without scales, which is no weight`,
      );
    const isPlain = !isCoded && PLAIN_DTYPES.includes(stored.dtype);
    const dtype = isPlain && from.use !== 'small' ? stored.dtype : FLOAT32.name;
    const read = async (rows?: [number, number]): Promise<Tensor> => {
      const values = await readTensor(this.file, stored, { rows });
      return isPlain && dtype === stored.dtype ? (values as Tensor) : values.to(dtype);
    };
    if (from.isTransposed) {
      return fromRows(to.stored, dtype, to.shape, async (start, end) => {
        if (this.#held?.stored !== stored) this.#held = { stored, whole: read() };
        return (await this.#held.whole).slice(start, end, { axis: 1 }).transpose().contiguous();
      });
    }
    if (to.rowOrder) {
      return fromRows(to.stored, dtype, to.shape, async (start, end) => {
        const wanted = inverseOf(to.rowOrder!()).slice(start, end);
        const [low, high] = [wanted.reduce((a, b) => Math.min(a, b)), wanted.reduce((a, b) => Math.max(a, b))];
        return (await read([low, high + 1])).take(wanted.map((row) => row - low));
      });
    }
    // RoBERTa's first positions.
    const dropped = from.shape[0] - to.shape[0];
    if (isPlain && dtype === stored.dtype && dropped === 0) return { ...stored, name: to.stored };
    const shape = stored.shape.with(0, stored.shape[0] - dropped);
    return fromRows(to.stored, dtype, shape, (start, end) => read([start + dropped, end + dropped]));
  }
}
