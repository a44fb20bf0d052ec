/** Unsigned integers of up to 8 bits with a scale for each group, which is what most tools' layouts come to. */
import { findFormat, FLOAT32, INT8, UINT8 } from '../../../formats/dtypes.js';
import { integerFormat } from '../../../formats/format.js';
import { SCALE_DTYPES, type ScaleDType } from '../../../formats/schemes.js';
import type { Role, StoredTensor } from '../../format.js';
import { unpack } from '../../stored/elements.js';
import type { Layer, Weight } from './layer.js';
import { floatsOf, madeInUnits, rowsIn, tensorIn, type Source } from './reading.js';

export interface Integers {
  readonly shape: readonly number[];
  readonly bits: number;
  /** Each row is packed from the low bits up, and may be padded. */
  readonly codes: Source;
  /** Floats, `[...rows, groups]`, or `[groups]` if all rows share them. */
  readonly scales: Source;
  /** int8, shaped like the scales. They are taken off the codes, as is half of the codes' range. */
  readonly zeroPoints?: Source;
  /** Floats, shaped like the scales. A value is then code × scale + bias. */
  readonly biases?: Source;
  readonly groups: Groups;
}

/** The size of a group of neighbours, or else the group of each column. */
export type Groups = number | Source;

/** Each in a byte of its own. */
export function unpackRows(bytes: Uint8Array, rows: number, columns: number, bits: number): Uint8Array {
  const [format, rowBytes] = [integerFormat(`uint${bits}`, bits, false), bytes.length / rows];
  // Places are counted in bits, which must fit 31.
  if (columns * bits === 8 * rowBytes && bytes.length < 2 ** 27) return unpack(bytes, format, rows * columns);
  const codes = new Uint8Array(rows * columns);
  for (let row = 0; row < rows; row++)
    codes.set(unpack(bytes.subarray(row * rowBytes), format, columns), row * columns);
  return codes;
}

/** What a tensor of each column's group comes to. Nothing if it names a group that there is not. */
export async function readGroups(indices: StoredTensor, count: number): Promise<Groups | undefined> {
  const groups = (await tensorIn(indices)).toFloat64Array();
  if (groups.some((group) => group < 0 || group >= count)) return undefined;
  const size = count === 1 ? groups.length : groups.indexOf(1);
  const isRegular =
    Math.ceil(groups.length / size) === count && groups.every((group, at) => group === Math.floor(at / size));
  return isRegular ? size : indices;
}

const sidesIn = async (side: Source, first: number, count: number): Promise<Float32Array> =>
  floatsOf(await (side.shape.length > 1 ? rowsIn(side, first, count) : rowsIn(side, 0, 1)), side.dtype);

function asFloats({ shape, bits, codes, scales, zeroPoints, biases, groups }: Integers): Weight {
  const [columns, half] = [shape.at(-1)!, biases ? 0 : 2 ** (bits - 1)];
  const pitch = scales.shape.length > 1 ? scales.shape.at(-1)! : 0;
  return madeInUnits(FLOAT32.name, shape, async (first, count) => {
    const groupOf =
      typeof groups === 'number'
        ? Int32Array.from({ length: columns }, (_, column) => column / groups)
        : new Int32Array((await tensorIn(groups)).toFloat64Array());
    const levels = unpackRows(await rowsIn(codes, first, count), count, columns, bits);
    const factors = await sidesIn(scales, first, count);
    const none = new Float32Array(factors.length);
    const points = zeroPoints ? await sidesIn(zeroPoints, first, count) : none;
    const offsets = biases ? await sidesIn(biases, first, count) : none;
    const values = new Float32Array(levels.length);
    for (let row = 0, at = 0; row < count; row++) {
      for (let column = 0; column < columns; column++, at++) {
        const group = row * pitch + groupOf[column];
        values[at] = (levels[at] - half - points[group]) * factors[group] + offsets[group];
      }
    }
    return values;
  });
}

/** As int4 or int8. */
function signedRows({ shape, bits, codes }: Integers, width: number): Source {
  const [columns, half] = [shape.at(-1)!, 2 ** (bits - 1)];
  const rowBytes = Math.ceil((columns * width) / 8);
  return madeInUnits(UINT8.name, shape.with(-1, rowBytes), async (first, count) => {
    const stored = await rowsIn(codes, first, count);
    if (bits === width && 8 * stored.length === count * columns * bits) return withSignsFlipped(stored, bits, stored);
    const [levels, bytes] = [unpackRows(stored, count, columns, bits), new Uint8Array(count * rowBytes)];
    const mask = (1 << width) - 1;
    for (let row = 0, at = 0; row < count; row++) {
      for (let bit = 0; bit < columns * width; bit += width)
        bytes[row * rowBytes + (bit >>> 3)] |= ((levels[at++] - half) & mask) << (bit & 7);
    }
    return bytes;
  });
}

/** Adds half their range to codes of 4 or 8 bits, which turns signed ones into unsigned ones and back. */
export function withSignsFlipped(bytes: Uint8Array, bits: number, result: Uint8Array): Uint8Array {
  const signs = bits === 4 ? 0x88 : 0x80;
  for (let at = 0; at < bytes.length; at++) result[at] = bytes[at] ^ signs;
  return result;
}

export function weightOfIntegers({ name, isTransposed, held }: Layer, integers: Integers): Weight {
  const { shape, bits, scales, zeroPoints, biases, groups } = integers;
  if (isTransposed) return held.transposed(asFloats(integers));
  const isOurs = !biases && typeof groups === 'number' && SCALE_DTYPES.includes(scales.dtype as ScaleDType);
  if (!isOurs) return asFloats(integers);
  const { name: dtype, bits: width } = findFormat(bits <= 4 ? 'int4' : INT8.name)!;
  const companions = new Map<Role, StoredTensor>([['scales', { ...scales, name }]]);
  if (zeroPoints) companions.set('zeroPoints', { ...zeroPoints, name });
  const blockSize = scales.shape.at(-1)! > 1 ? groups : undefined;
  return { ...signedRows(integers, width), dtype, shape, quantization: { blockSize, companions } };
}
