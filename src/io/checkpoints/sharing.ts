/** Which codes of another tool's checkpoint share a scale, and those scales as a quantised tensor has them. */
import { product, times } from '../../core/numbers.js';
import { findFormat, FLOAT32, FLOAT8_E8M0FNU, INT32, UINT8 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { sameShape } from '../../ops/shapes.js';
import { fromBytes } from '../../tensor/assembling.js';
import { tensor } from '../../tensor/creation.js';
import type { StoredTensor } from '../format.js';
import type { Block } from './config.js';

type Shape = readonly number[];

/** The stored scales are taken as a matrix of `groups` columns. */
export interface Sharing {
  readonly groups: number;
  /** Along a row. Without it a row has one scale. */
  readonly blockSize?: number;
  /** For a row of the codes, counting over all leading axes. It never falls from one row to the next. */
  rowOfScales(row: number): number;
}

/** One scale for the tensor, for each row, or for each index of its first axes, such as each expert. */
function byRows(codes: Shape, scales: Shape): Sharing | undefined {
  const axes = scales.findLastIndex((size) => size !== 1) + 1;
  const leading = codes.slice(0, -1);
  if (!sameShape(scales.slice(0, axes), leading.slice(0, axes))) return undefined;
  const rowsToAScale = product(leading.slice(axes));
  return { groups: 1, rowOfScales: (row) => Math.floor(row / rowsToAScale) };
}

function byBlocks(codes: Shape, scales: Shape, [height, width]: Block): Sharing | undefined {
  const [rows, columns] = codes.slice(-2);
  const [bands, groups] = [Math.ceil(rows / height), Math.ceil(columns / width)];
  const stack = codes.slice(0, -2);
  if (
    ![
      [bands, groups],
      [bands, 1, groups, 1],
    ].some((own) => sameShape(scales, [...stack, ...own]))
  )
    return undefined;
  const rowOfScales = (row: number): number => Math.floor(row / rows) * bands + Math.floor((row % rows) / height);
  return { groups, blockSize: Math.min(width, columns), rowOfScales };
}

/** The blocks that the shape of the scales spells out, since it broadcasts to the codes or to a view of them. */
function blocksShown(codes: Shape, scales: Shape): Block[] {
  const [rows, columns] = codes.slice(-2);
  if (scales.length === codes.length)
    return [
      [rows, 1],
      [1, 1],
    ];
  const block = [rows / scales.at(-4)!, columns / scales.at(-2)!] as const;
  return scales.length === codes.length + 2 && block.every((size) => Number.isInteger(Math.log2(size)) && size >= 1)
    ? [block]
    : [];
}

/** Nothing, unless exactly one way fits. 1,000 rows with 8 rows of scales could be blocks of 125 or of 128. */
export function sharingOf(codes: Shape, scales: Shape, stated: readonly Block[]): Sharing | undefined {
  const whole = byRows(codes, scales);
  if (whole || codes.length < 2) return whole;
  const fitting = (blocks: readonly Block[]): Block[] => blocks.filter((block) => byBlocks(codes, scales, block));
  const fits = fitting(stated.length > 0 ? stated : blocksShown(codes, scales));
  const distinct = new Set(fits.map((block) => block.map((size, axis) => Math.min(size, codes.at(axis - 2)!)).join()));
  return distinct.size === 1 ? byBlocks(codes, scales, fits[0]) : undefined;
}

/** A row of `side` for each row of the codes, made when it is read, in `target`. */
export function spreadOver(
  codes: Pick<StoredTensor, 'shape'>,
  side: StoredTensor,
  { groups, rowOfScales }: Sharing,
  target: Format,
): StoredTensor {
  // A byte that scales floats is an exponent: 2^(byte − 127).
  const format = side.dtype === UINT8.name && target === FLOAT32 ? FLOAT8_E8M0FNU : findFormat(side.dtype)!;
  const shape = product(side.shape) === groups ? [groups] : [...codes.shape.slice(0, -1), groups];
  const [rowBytes, storedRowBytes] = [target, format].map(({ storageBits }) => (groups * storageBits) / 8);
  async function readInto(bytes: Uint8Array, offset: number): Promise<void> {
    if (bytes.length === 0) return;
    const first = Math.floor(offset / rowBytes);
    const rows = times(Math.ceil((offset + bytes.length) / rowBytes) - first, (row) => rowOfScales(first + row));
    const stored = new Uint8Array((rows.at(-1)! - rows[0] + 1) * storedRowBytes);
    await side.readInto(stored, rows[0] * storedRowBytes);
    const table = fromBytes(stored, { dtype: format.name, shape: [-1, groups] }).to(target.name);
    const spread = table
      .take(
        tensor(
          rows.map((row) => row - rows[0]),
          { dtype: INT32.name },
        ),
      )
      .toBytes();
    bytes.set(spread.subarray(offset % rowBytes).subarray(0, bytes.length));
  }
  return {
    name: side.name,
    dtype: target.name,
    shape,
    byteLength: (product(shape) * target.storageBits) / 8,
    readInto,
  };
}
