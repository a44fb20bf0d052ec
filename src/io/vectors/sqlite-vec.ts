/** Vectors as the BLOBs that sqlite-vec stores and searches. */
import { checkChoice, invalidArgument, readOptions } from '../../core/arguments.js';
import { DemitensorError, show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { FLOAT32, INT8, UINT8 } from '../../formats/dtypes.js';
import { invalidShape } from '../../ops/shapes.js';
import { packedRows } from '../../tensor/parts.js';
import { quantize } from '../../tensor/quantize.js';
import { QuantizedTensor } from '../../tensor/quantized.js';
import { checkEach } from '../../tensor/sides.js';
import { Tensor } from '../../tensor/tensor.js';

const OPERATION = 'toSqliteVec';
const TYPES = ['float', 'int8', 'bit'] as const;

/** For `toSqliteVec`. */
export interface SqliteVecOptions {
  /** The column's type. By default it is `bit` for binary, `int8` for int8, and otherwise `float`. */
  type?: 'float' | 'int8' | 'bit';
  /** What one step of `int8` is worth. For queries and later rows, pass the `scale` that the first rows got. */
  scale?: number;
}

/** What `toSqliteVec` gives. */
export interface SqliteVectors {
  /** As `vec0` declares such a column: `int8[384]`. */
  readonly columnType: string;
  /** One for each row, to bind to `vec_f32(?)`, `vec_int8(?)` or `vec_bit(?)`. */
  readonly blobs: Uint8Array[];
  /** For `int8`: what one step is worth in every row. A distance by L2 times this is that between the vectors. */
  readonly scale?: number;
}

type Vectors = Tensor | QuantizedTensor;

function finiteValues(vectors: Vectors): Tensor {
  const values = vectors.to(FLOAT32.name);
  return checkEach(OPERATION, 'the vectors', 'finite in float32', values, values.isFinite());
}

/** The column has no scales, so rows that each had their own would be at wrong distances. */
function int8Codes(vectors: Vectors, scale: number | undefined): { bytes: Uint8Array; scale: number } {
  if (vectors instanceof Tensor && vectors.dtype === INT8.name) return { bytes: vectors.toBytes(), scale: scale ?? 1 };
  const hasOne = vectors instanceof QuantizedTensor && vectors.dtype === INT8.name && !vectors.zeroPoints;
  const own = hasOne && vectors.scales?.size === 1 ? (vectors.scales.item() as number) : undefined;
  const codes = quantize(finiteValues(vectors), 'int8', { scale: scale ?? (own || 'tensor') });
  // Zeros get a scale of 0, by which no query could be divided.
  return { bytes: packedRows(codes).toBytes(), scale: codes.scales!.toFloat64Array()[0] || 1 };
}

function bitsOf(vectors: Vectors): Uint8Array {
  if (vectors.shape.at(-1)! % 8 !== 0)
    throw invalidShape(OPERATION, `bit needs a last axis that is a multiple of 8, not shape ${show(vectors.shape)}`);
  if (vectors instanceof Tensor && vectors.dtype === UINT8.name) {
    const advice = "if they are packed bits, read them with fromBytes(bytes, { dtype: 'binary', shape, bitOrder })";
    throw new DemitensorError('INVALID_DTYPE', `${OPERATION}: uint8 values have no signs; ${advice}`);
  }
  return quantize(finiteValues(vectors), 'binary', { bitOrder: 'little' }).toBytes();
}

/**
 * Gives each row of a matrix, or one vector, as the bytes of a sqlite-vec column. Bits are in its order, as
 * `vec_quantize_binary` packs them, and int8 has one scale for all rows.
 * @example
 * ```ts
 * const { columnType, blobs, scale } = toSqliteVec(tensor([[127, -64], [2, 0]]), { type: 'int8' });
 * columnType; // => 'int8[2]'
 * [...blobs[1]]; // => [2, 0]
 * [...toSqliteVec(tensor([3, 1]), { type: 'int8', scale }).blobs[0]]; // => [3, 1]
 * ```
 */
export function toSqliteVec(vectors: Tensor | QuantizedTensor, options?: SqliteVecOptions): SqliteVectors {
  const { type: asked, scale } = readOptions(OPERATION, options, ['type', 'scale']);
  if (!(vectors instanceof Tensor || vectors instanceof QuantizedTensor))
    throw invalidArgument(OPERATION, 'the vectors', 'a Tensor or a QuantizedTensor', vectors);
  const { dtype, shape } = vectors;
  const [rows, width] = shape.length === 1 ? [1, shape[0]] : shape;
  if (shape.length > 2 || !width)
    throw invalidShape(OPERATION, `takes a vector or a matrix with one or more columns, not shape ${show(shape)}`);
  const usual = dtype === 'binary' ? 'bit' : dtype === INT8.name ? 'int8' : 'float';
  const type = checkChoice(OPERATION, 'type', asked ?? usual, TYPES);
  if (scale !== undefined && !(type === 'int8' && typeof scale === 'number' && scale > 0 && scale < Infinity))
    throw invalidArgument(
      OPERATION,
      'scale',
      type === 'int8' ? 'a number above 0' : "absent unless type is 'int8'",
      scale,
    );
  const { bytes, ...scaling } =
    type === 'int8'
      ? int8Codes(vectors, scale)
      : { bytes: type === 'bit' ? bitsOf(vectors) : finiteValues(vectors).toBytes() };
  const rowBytes = bytes.length / rows;
  // Copies, since some drivers bind the whole buffer behind a view.
  const blobs = times(rows, (row) => bytes.slice(row * rowBytes, (row + 1) * rowBytes));
  return { columnType: `${type}[${width}]`, blobs, ...scaling };
}
