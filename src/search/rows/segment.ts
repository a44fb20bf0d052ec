/** An index is a list of segments, which never change. A write makes a new list, so a search keeps the one it began with. */
import type { ByteSource } from '../../io/bytes/byte-source.js';
import type { RowId } from '../../io/options.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { IndexRow } from '../options.js';
import { readRows, type Column } from './column.js';
import { hashesOf, lookUp, type Keys } from './keys.js';
import { joinedEnds, valueAt, type Texts } from './texts.js';

/** A file of the index, as the manifest lists it. */
export interface StoredFile {
  readonly name: string;
  readonly bytes: number;
  readonly crc32: number;
}

/** `Bulk` is the form of what need not be in memory. */
export interface Segment<Bulk = Column> {
  /** `[rows, dimensions]`. */
  readonly codes: Tensor | QuantizedTensor;
  /** As JSON, which tells 1 from '1'. */
  readonly ids: Keys;
  /** As JSON. Its layout is a list of ends. */
  readonly data: Bulk;
  /** A vector is its values times its scale. */
  readonly finer?: { readonly values: Bulk; readonly scales: Float32Array };
  /** Once it has been written. */
  readonly file?: StoredFile;
  /** The open file, if columns are read from it. */
  readonly source?: ByteSource;
}

/** A segment, less the rows that have since been deleted or replaced. */
export interface Part {
  readonly segment: Segment;
  readonly size: number;
  /** 1 for each row that is left. Absent if all are. */
  readonly live?: Uint8Array;
  /** The file that lists the others, once it has been written. */
  readonly deletions?: StoredFile;
}

/** Rising rows of a segment. */
export interface Picked {
  readonly segment: Segment;
  readonly rows: Int32Array;
}

export const rowsIn = ({ ids }: Segment<unknown>): number => ids.ends.length;

export const wholePart = (segment: Segment): Part => ({ segment, size: rowsIn(segment) });

export const sizeOf = (parts: readonly Part[]): number => parts.reduce((sum, { size }) => sum + size, 0);

export const bulkOf = ({ data, finer }: Segment<{ byteLength: number }>): number =>
  data.byteLength + (finer?.values.byteLength ?? 0);

export function liveRows({ segment, size, live }: Part): Int32Array {
  const rows = new Int32Array(size);
  for (let row = 0, at = 0; row < rowsIn(segment); row++) if (!live || live[row]) rows[at++] = row;
  return rows;
}

/** The rows must be live, and distinct. */
export function withoutRows(part: Part, rows: ArrayLike<number> & Iterable<number>): Part {
  if (rows.length === 0) return part;
  const { segment, size } = part;
  const live = part.live?.slice() ?? new Uint8Array(size).fill(1);
  for (const row of rows) live[row] = 0;
  return { segment, size: size - rows.length, live };
}

/** For each part, its live rows that have one of the ids. */
export function rowsWithIds(parts: readonly Part[], ids: Texts): number[][] {
  const hashes = hashesOf(ids);
  return parts.map(({ segment, live }) => lookUp(segment.ids, ids, hashes).filter((row) => !live || live[row]));
}

export function withoutIds(parts: readonly Part[], ids: Texts): Part[] {
  return rowsWithIds(parts, ids)
    .map((rows, at) => withoutRows(parts[at], [...new Set(rows)]))
    .filter(({ size }) => size > 0);
}

export const idAt = ({ ids }: Segment, row: number): RowId => valueAt(ids, row) as RowId;

/** The data as JSON, for `valueAt`. */
export async function readData({ segment: { data }, rows }: Picked): Promise<Texts> {
  return { bytes: await readRows(data, rows), ends: joinedEnds([{ ends: data.layout as Uint32Array, rows }]) };
}

export function indexRows({ segment, rows }: Picked, data: Texts): IndexRow[] {
  return Array.from(rows, (row, at) => ({ id: idAt(segment, row), data: valueAt(data, at) }));
}
