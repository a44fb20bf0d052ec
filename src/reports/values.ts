/** The values that a stored tensor stands for, in batches: quantised ones widened, and fp8 ones times their scales. */
import { FLOAT32, INT32 } from '../formats/dtypes.js';
import { CHUNK_ELEMENTS, ChunkReader } from '../io/chunks.js';
import type { StoredTensor } from '../io/format.js';
import { blaming } from '../io/messages.js';
import { readQuantizedRows, readTensor } from '../io/reading.js';
import { product, roundUp, times } from '../support/numbers.js';
import { assemble } from '../tensor/assembling.js';
import { fromBytes, tensor } from '../tensor/creation.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Scaling } from './planning/scales.js';

/** Counts bytes as they are read. A task that learns its total late gives it here. */
export type Advance = (bytes: number, totalBytes?: number) => void;

export interface Valued {
  readonly stored: StoredTensor;
  readonly scaling?: Scaling;
}

/** Rows of 4- and 6-bit floats end on a byte once there are so many. */
const ROWS_TO_A_BYTE = 4;

export class ValueReader {
  readonly bytes = new ChunkReader();
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
  }

  /** Vectors, in row-major order. Each is valid until the next is asked for. */
  async *elementsOf(valued: Valued, advance: Advance): AsyncGenerator<Tensor> {
    const { stored, scaling } = valued;
    if (stored.quantization || scaling) {
      for await (const rows of this.rowsOf(valued, advance)) yield rows.reshape([rows.size]);
      return;
    }
    for await (const chunk of this.bytes.chunksOf(stored)) {
      advance(chunk.length);
      yield fromBytes(chunk, { dtype: stored.dtype });
    }
  }

  /** The same as matrices of whole rows along the last axis. An empty tensor gives none. */
  async *rowsOf({ stored, scaling }: Valued, advance: Advance): AsyncGenerator<Tensor> {
    if (product(stored.shape) === 0) return;
    const columns = stored.shape.at(-1) ?? 1;
    const rows = product(stored.shape) / columns;
    const step = roundUp(Math.ceil(CHUNK_ELEMENTS / columns), columns % ROWS_TO_A_BYTE === 0 ? 1 : ROWS_TO_A_BYTE);
    if (stored.quantization) {
      for (let first = 0; first < rows; first += step) {
        const count = Math.min(step, rows - first);
        advance((stored.byteLength / rows) * count);
        yield (await readQuantizedRows(this.#file, stored, { first, leading: [count] })).to(FLOAT32.name);
      }
      return;
    }
    const apply = scaling && (await this.#scaler(stored, scaling));
    let first = 0;
    for await (const chunk of this.bytes.chunksOf(stored, step * columns)) {
      advance(chunk.length);
      const codes = fromBytes(chunk, { dtype: stored.dtype, shape: [-1, columns] });
      yield apply ? apply(codes, first) : codes;
      first += codes.shape[0];
    }
  }

  async #scaler({ name }: StoredTensor, scaling: Scaling): Promise<(codes: Tensor, firstRow: number) => Tensor> {
    const { scale, blockSize, rowOfScales } = scaling;
    const table = (await readTensor(this.#file, scale))
      .to(FLOAT32.name)
      .reshape([-1, blockSize ? scale.shape.at(-1)! : 1]);
    return (codes, firstRow) => {
      const indices = tensor(
        times(codes.shape[0], (row) => rowOfScales(firstRow + row)),
        { dtype: INT32.name },
      );
      const scales = table.take(indices, { axis: 0 });
      return blaming(this.#file, name, 'INVALID_FILE', () =>
        assemble('fromCodes', codes, { scales, blockSize }).to(FLOAT32.name),
      );
    };
  }
}
