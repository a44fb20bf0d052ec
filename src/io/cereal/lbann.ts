/**
 * One of LBANN's weight matrices: its height and width, then its elements by columns. Nothing says how wide the two
 * integers or the elements are, but only one choice fits the file's size. A distributed matrix has its sizes twice.
 */
import { show } from '../../core/errors.js';
import { formatOf } from '../../formats/dtypes.js';
import { byteLengthOf } from '../../formats/format.js';
import { Spool } from '../bytes/spool.js';
import { ChunkReader } from '../chunks.js';
import type { FormatReader, FormatWriter } from '../format.js';
import { readHead } from '../lookalikes.js';
import { fileError, tensorError } from '../messages.js';
import { rowMajor } from '../stored/column-major.js';
import { checkStoredShape, SOLE_NAME, soleTensor } from '../stored/entries.js';
import { findMatrix } from './lbann-header.js';

const DTYPES = ['float16', 'float32', 'float64'];
const LARGEST_INT32 = 2 ** 31 - 1;

export const reader: FormatReader = {
  async read(source, { options }) {
    const file = source.name;
    const matrix = findMatrix(await readHead(source), source.byteLength);
    if (!matrix) {
      const problem = 'its size is not that of a height, a width and so many floats of 2, 4 or 8 bytes';
      throw fileError('INVALID_FILE', file, `is not a whole LBANN matrix: ${problem}`);
    }
    const { shape, width, dataStart } = matrix;
    checkStoredShape(file, SOLE_NAME, shape);
    const { dtype = `float${8 * width}` } = options;
    if (formatOf(file, dtype).storageBits !== 8 * width) {
      throw fileError('INVALID_DTYPE', file, `has elements of ${width} bytes, so it cannot be ${dtype}`);
    }
    const readInto = rowMajor(file, (target, offset) => source.readInto(target, dataStart + offset), { shape, width });
    const byteLength = source.byteLength - dataStart;
    return { tensors: [{ name: SOLE_NAME, dtype, shape, byteLength, readInto }], metadata: {} };
  },
};

export const writer: FormatWriter = {
  layOut(file, tensors, { options: { intBytes = 4 } }) {
    const tensor = soleTensor(file, tensors);
    const { name, dtype, shape } = tensor;
    if (!DTYPES.includes(dtype)) {
      throw tensorError('UNSUPPORTED_DTYPE', file, name, `is ${dtype}; an LBANN matrix is one of ${DTYPES.join(', ')}`);
    }
    const [height = 1, columns = 1] = shape;
    if (shape.length > 2 || (intBytes === 4 && Math.max(height, columns) > LARGEST_INT32)) {
      const problem = `has shape ${show(shape)}, but an LBANN matrix has two sizes of ${intBytes} bytes`;
      throw tensorError('INVALID_SHAPE', file, name, problem);
    }
    const sizes = intBytes === 4 ? Int32Array.of(height, columns) : BigInt64Array.from([height, columns], BigInt);
    async function* chunks(): AsyncGenerator<Uint8Array> {
      const rows = await Spool.of(file, tensor.chunks());
      try {
        // The rows of a matrix are the columns of its transpose.
        const transpose = { shape: [columns, height], width: byteLengthOf(formatOf(file, dtype), 1) };
        const readInto = rowMajor(file, (target, offset) => rows.readInto(target, offset), transpose);
        yield* new ChunkReader().chunksOf({ name, dtype, shape, byteLength: tensor.byteLength, readInto });
      } finally {
        await rows.close();
      }
    }
    return [new Uint8Array(sizes.buffer), { chunks }];
  },
};
