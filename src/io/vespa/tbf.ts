/** A `.tbf` file is one tensor in Vespa's binary format. Its type travels as metadata, and its labels as the rows' ids. */
import { option } from '../../core/audience.js';
import { product } from '../../core/numbers.js';
import { INT8 } from '../../formats/dtypes.js';
import { checkEnd, Cursor, decodeBytes, encodeBytes, readHeader } from '../../interop/vespa/binary.js';
import { checkLimit } from '../../interop/vespa/limits.js';
import {
  CELL_TYPES,
  makeType,
  parseType,
  type CellType,
  type Dimension,
  type TensorType,
} from '../../interop/vespa/type.js';
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import type { Contents, Entry, FormatReader, FormatWriter, RowIds, WriteContext } from '../format.js';
import { allIds, listedIds } from '../ids.js';
import { fileError, quote, tensorError } from '../messages.js';
import { swapped } from '../stored/elements.js';
import { SOLE_NAME, soleTensor } from '../stored/entries.js';
import { TYPE_KEY } from './type-key.js';
import { aboutFile, numbered, valuesOf } from './values.js';

/** More than the longest type takes. */
const HEADER_BYTES = 1 << 15;

/** Labels lie between the blocks, so such a file is read whole. */
async function readWhole(source: ByteSource, { mapped }: TensorType): Promise<Omit<Contents, 'metadata'>> {
  const file = source.name;
  aboutFile('read', () => checkLimit(file, 'bytes in the binary format', source.byteLength));
  const bytes = await readBytes(source, 0, source.byteLength);
  const { labels, values } = aboutFile('read', () => decodeBytes(file, bytes));
  const { dtype, shape, byteLength, data } = values;
  const cells = new Uint8Array(data.buffer, data.byteOffset, byteLength);
  const readInto = async (target: Uint8Array, offset: number): Promise<void> =>
    target.set(cells.subarray(offset, offset + target.length));
  const ids = labels.map((block) => (block.length === 1 ? block[0] : JSON.stringify(block)));
  return {
    tensors: [{ name: SOLE_NAME, dtype, shape, byteLength, readInto }],
    ids: mapped.length > 0 ? listedIds(mapped.join(), ids) : undefined,
  };
}

export const reader: FormatReader = {
  async read(source) {
    const file = source.name;
    const cursor = new Cursor(file, await readBytes(source, 0, Math.min(HEADER_BYTES, source.byteLength)));
    const { type } = aboutFile('read', () => readHeader(cursor));
    const { cell, shape, mapped, text } = type;
    const metadata = { [TYPE_KEY]: text };
    if (mapped.length > 0 || shape.length === 0) return { ...(await readWhole(source, type)), metadata };
    const byteLength = product(shape) * cell.bytes;
    aboutFile('read', () => checkEnd(file, type, cursor.position + byteLength, source.byteLength));
    const readInto = swapped((target, offset) => source.readInto(target, cursor.position + offset), cell.bytes);
    return { tensors: [{ name: SOLE_NAME, dtype: cell.format.name, shape, byteLength, readInto }], metadata };
  },
};

function cellFor(file: string, { name, dtype }: Entry): CellType {
  const cell = CELL_TYPES.find(({ format }) => format.name === (dtype === 'binary' ? INT8.name : dtype));
  if (cell) return cell;
  const legal = CELL_TYPES.map((each) => each.name).join(', ');
  const problem = `is ${dtype}, and Vespa's cell types are ${legal}; choose one with ${option('vespaType')}`;
  throw tensorError('UNSUPPORTED_DTYPE', file, name, problem);
}

/** Vespa's own names for nameless dimensions, d0, d1 and so on, padded where they would sort in another order. */
function usualDimensions({ dtype, shape }: Entry, ids: RowIds | undefined): Dimension[] {
  const digits = String(Math.max(shape.length - 1, 0)).length;
  return shape.map((size, axis) => ({
    name: `d${String(axis).padStart(digits, '0')}`,
    size: axis === 0 && ids ? 'mapped' : dtype === 'binary' && axis === shape.length - 1 ? Math.ceil(size / 8) : size,
  }));
}

function typeFor(file: string, tensor: Entry, { options, metadata, ids }: WriteContext): TensorType {
  if (options.vespaType !== undefined) return parseType(file, options.vespaType);
  const inherited = tensor.dtype === 'binary' ? undefined : metadata[TYPE_KEY];
  const dimensions = inherited === undefined ? usualDimensions(tensor, ids) : parseType(file, inherited).dimensions;
  return makeType(file, cellFor(file, tensor), dimensions);
}

/** They are checked when they are encoded. */
async function labelsFor(file: string, type: TensorType, rows: number, ids: RowIds | undefined): Promise<unknown[]> {
  if (type.mapped.length === 0) return [];
  if (!ids) return numbered(rows);
  return (await allIds(ids)).map(String).map((id): unknown => {
    try {
      return type.mapped.length === 1 ? [id] : JSON.parse(id);
    } catch {
      throw fileError(
        'INVALID_ARGUMENT',
        file,
        `${type.text} needs a JSON list of labels as each id, not ${quote(id)}`,
      );
    }
  });
}

export const writer: FormatWriter = {
  layOut(file, tensors, context) {
    const tensor = soleTensor(file, tensors);
    const [valuesIn, rows] = [valuesOf(file, tensor), tensor.shape[0] ?? 0];
    const type = aboutFile('write', () => {
      checkLimit(file, 'bytes in the binary format', tensor.byteLength);
      const found = typeFor(file, tensor, context);
      if (found.mapped.length > 0 && !context.ids && context.options.vespaType === undefined) {
        throw fileError('INVALID_ARGUMENT', file, `${found.text} needs its labels; pass them as ids`);
      }
      checkLimit(file, 'labels', rows * found.mapped.length);
      return found;
    });
    async function* chunks(): AsyncGenerator<Uint8Array> {
      const bytes = new Uint8Array(tensor.byteLength);
      let filled = 0;
      for await (const chunk of tensor.chunks()) {
        bytes.set(chunk, filled);
        filled += chunk.length;
      }
      const labels = await labelsFor(file, type, rows, context.ids);
      yield aboutFile('write', () =>
        encodeBytes(file, { type: type.text, labels, values: valuesIn(bytes, tensor.shape) }, {}),
      );
    }
    return [{ chunks }];
  },
};
