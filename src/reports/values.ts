/** The values that a stored tensor stands for, in batches, with quantised ones widened. */
import { product, roundUp } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import { CHUNK_ELEMENTS, ChunkReader } from '../io/chunks.js';
import type { StoredTensor } from '../io/format.js';
import type { Advance } from '../io/progress.js';
import { readQuantizedRows } from '../io/reading.js';
import { fromBytes } from '../tensor/assembling.js';
import type { Tensor } from '../tensor/tensor.js';

/** Rows of 4- and 6-bit floats end on a byte once there are so many. */
const ROWS_TO_A_BYTE = 4;

/** Progress is still counted in the bytes that are stored. */
function asFloats(stored: StoredTensor, advance: Advance): [StoredTensor, Advance] {
  if (stored.refusal) throw stored.refusal;
  const floats = stored.widen!(stored);
  return [floats, (bytes) => advance((bytes * stored.byteLength) / floats.byteLength)];
}

export class ValueReader {
  readonly bytes = new ChunkReader();
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
  }

  /** Vectors, in row-major order. Each is valid until the next is asked for. */
  async *elementsOf(stored: StoredTensor, advance: Advance): AsyncGenerator<Tensor> {
    if (stored.widen) return yield* this.elementsOf(...asFloats(stored, advance));
    if (stored.quantization) {
      for await (const rows of this.rowsOf(stored, advance)) yield rows.reshape([rows.size]);
      return;
    }
    for await (const chunk of this.bytes.chunksOf(stored)) {
      advance(chunk.length);
      yield fromBytes(chunk, { dtype: stored.dtype });
    }
  }

  /** The same as matrices of whole rows along the last axis. An empty tensor gives none. All but the last have a multiple of `height`. */
  async *rowsOf(stored: StoredTensor, advance: Advance, height = 1): AsyncGenerator<Tensor> {
    if (product(stored.shape) === 0) return;
    if (stored.widen) return yield* this.rowsOf(...asFloats(stored, advance), height);
    const columns = stored.shape.at(-1) ?? 1;
    const rows = product(stored.shape) / columns;
    const step = roundUp(
      Math.ceil(CHUNK_ELEMENTS / columns),
      Math.min(height, rows) * (columns % ROWS_TO_A_BYTE === 0 ? 1 : ROWS_TO_A_BYTE),
    );
    if (stored.quantization) {
      for (let first = 0; first < rows; first += step) {
        const count = Math.min(step, rows - first);
        advance((stored.byteLength / rows) * count);
        yield (await readQuantizedRows(this.#file, stored, { first, leading: [count] })).to(FLOAT32.name);
      }
      return;
    }
    for await (const chunk of this.bytes.chunksOf(stored, step * columns)) {
      advance(chunk.length);
      yield fromBytes(chunk, { dtype: stored.dtype, shape: [-1, columns] });
    }
  }
}
