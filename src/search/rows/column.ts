/** Some bytes for each row, in memory or in a file: the finer copy, or the rows' data. A search reads few of them. */
import { BufferRing } from '../../io/chunks.js';
import type { StoredTensor } from '../../io/format.js';
import { paced } from '../../core/pacing.js';
import { startIn } from './texts.js';

export interface Column {
  readonly byteLength: number;
  readonly content: Uint8Array | Pick<StoredTensor, 'readInto'>;
  /** The length of every row, or where each one ends. */
  readonly layout: number | Uint32Array;
}

/** A column that has yet to be put in memory or in a file. */
export interface ColumnStream extends Omit<Column, 'content'> {
  chunks(): AsyncIterable<Uint8Array>;
}

/** Rising rows of a column. */
export interface ColumnRows {
  readonly column: Column;
  readonly rows: Int32Array;
}

/** Reading past so much that is not wanted costs less than another read. */
const LONGEST_GAP = 1 << 13;
const [BATCH_BYTES, BATCH_ROWS] = [1 << 20, 1 << 11];

export const columnOver = (bytes: Uint8Array, layout: Column['layout']): Column => ({
  byteLength: bytes.length,
  content: bytes,
  layout,
});

const startOf = ({ layout }: Column, row: number): number =>
  typeof layout === 'number' ? row * layout : startIn(layout, row);

export function byteLengthOfRows(column: Column, rows: Int32Array): number {
  return rows.reduce((sum, row) => sum + startOf(column, row + 1) - startOf(column, row), 0);
}

/** Copies rows out of bytes that start at `origin` in the column. Neighbours go together. */
function copyRows(column: Column, rows: Int32Array, bytes: Uint8Array, origin: number, target: Uint8Array): void {
  for (let first = 0, last = 0, filled = 0; first < rows.length; first = ++last) {
    while (last + 1 < rows.length && rows[last + 1] === rows[last] + 1) last++;
    const run = bytes.subarray(startOf(column, rows[first]) - origin, startOf(column, rows[last] + 1) - origin);
    target.set(run, filled);
    filled += run.length;
  }
}

/** Rising rows, cut wherever `isApart` says that a row does not go with those from `first` on. */
function* cut(rows: Int32Array, isApart: (at: number, first: number) => boolean): Generator<Int32Array> {
  for (let first = 0, at = 1; at <= rows.length; at++) {
    if (at === rows.length || isApart(at, first)) yield rows.subarray(first, (first = at));
  }
}

/** Fills `target` with the bytes of rising rows, one after another. */
export async function readRows(
  column: Column,
  rows: Int32Array,
  target: Uint8Array = new Uint8Array(byteLengthOfRows(column, rows)),
): Promise<Uint8Array> {
  const { content } = column;
  if (content instanceof Uint8Array) return (copyRows(column, rows, content, 0, target), target);
  let filled = 0;
  const spans = cut(rows, (at) => startOf(column, rows[at]) - startOf(column, rows[at - 1] + 1) > LONGEST_GAP);
  const reads = Array.from(spans, async (span) => {
    const [start, end] = [startOf(column, span[0]), startOf(column, span.at(-1)! + 1)];
    const own = target.subarray(filled, (filled += byteLengthOfRows(column, span)));
    if (own.length === 0) return;
    const bytes = own.length === end - start ? own : new Uint8Array(end - start);
    await content.readInto(bytes, start);
    if (bytes !== own) copyRows(column, span, bytes, start, own);
  });
  await Promise.all(reads);
  return target;
}

/** Rising rows, in batches that take little time and memory to read. */
export function inBatches(column: Column, rows: Int32Array): Iterable<Int32Array> {
  const isLong = (at: number, first: number): boolean =>
    startOf(column, rows[at]) - startOf(column, rows[first]) >= BATCH_BYTES;
  return cut(rows, (at, first) => at - first >= BATCH_ROWS || isLong(at, first));
}

/** Some rows of each of several columns, as one. */
export function joinedColumn(
  picks: readonly ColumnRows[],
  layout: Column['layout'],
  signal?: AbortSignal,
): ColumnStream {
  async function* chunks(): AsyncGenerator<Uint8Array> {
    // One chunk is being written while the next is read.
    const ring = new BufferRing(2);
    for (const { column, rows } of picks) {
      if (column.byteLength === 0) continue;
      for (const batch of inBatches(column, rows))
        yield await paced(signal, () => readRows(column, batch, ring.next(byteLengthOfRows(column, batch))));
    }
  }
  const byteLength = picks.reduce((sum, { column, rows }) => sum + byteLengthOfRows(column, rows), 0);
  return { byteLength, layout, chunks };
}

export async function inMemory(stream: ColumnStream): Promise<Column> {
  const bytes = new Uint8Array(stream.byteLength);
  let filled = 0;
  for await (const chunk of stream.chunks()) {
    bytes.set(chunk, filled);
    filled += chunk.length;
  }
  return columnOver(bytes, stream.layout);
}
