/** What a Parquet or Arrow file offers, once its library has read the schema. */
import { DemitensorError, messageOf } from '../../core/errors.js';
import { plainValue } from '../columns/plain.js';
import { isAbsent, type ColumnRow, type ColumnType } from '../columns/types.js';
import { fileError, quote } from '../messages.js';
import { Cursor } from '../stored/cursor.js';

/** A column's type, and how a value that is not null gets from the library's form to ours, if they differ. */
export interface Decoding {
  readonly type: ColumnType;
  decode?(value: unknown): unknown;
}

export interface StoredColumn {
  readonly name: string;
  /** There is none for a type that is not read, such as a union. */
  readonly decoding?: Decoding;
  /** Of a list whose type states it. */
  readonly length?: number;
  /** The library's values for the rows of one group, in batches of any size. */
  batches(group: number): AsyncIterable<readonly unknown[]>;
}

export interface StoredTable {
  readonly file: string;
  readonly columns: readonly StoredColumn[];
  /** The number of rows in each row group or record batch. */
  readonly groups: readonly number[];
  readonly metadata: Iterable<[key: string, value: string]>;
}

export type ReadableColumn = StoredColumn & { readonly decoding: Decoding };

const decoded = ({ decode }: Decoding, value: unknown): unknown =>
  isAbsent(value) ? null : decode ? decode(value) : value;

export function listOf(item: Decoding | undefined): Decoding | undefined {
  if (!item) return undefined;
  const decode = (list: unknown): unknown[] => Array.from(list as unknown[], (each) => decoded(item, each));
  return { type: { kind: 'list', item: item.type }, decode: item.decode && decode };
}

export function structOf(given: readonly [name: string, member: Decoding | undefined][]): Decoding | undefined {
  if (given.length === 0 || given.some(([, member]) => !member)) return undefined;
  const members = given as [string, Decoding][];
  const decode = (struct: unknown): unknown =>
    Object.fromEntries(members.map(([name, each]) => [name, decoded(each, (struct as Record<string, unknown>)[name])]));
  const fields = members.map(([name, { type }]) => ({ name, type }));
  return { type: { kind: 'struct', fields }, decode: members.some(([, each]) => each.decode) ? decode : undefined };
}

/** A map becomes a JSON object. */
export function mapOf(
  item: Decoding | undefined,
  entriesOf: (map: unknown) => [key: unknown, value: unknown][],
): Decoding | undefined {
  if (!item) return undefined;
  const decode = (map: unknown): unknown =>
    Object.fromEntries(entriesOf(map).map(([key, each]) => [String(key), plainValue(item.type, decoded(item, each))]));
  return { type: { kind: 'json' }, decode };
}

/** A decimal becomes text, which keeps all its digits. */
export function decimalOf(scale: number, unscaled: (value: unknown) => bigint): Decoding | undefined {
  if (scale < 0 || scale > 100) return undefined;
  function decode(value: unknown): string {
    const units = unscaled(value);
    const digits = String(units < 0 ? -units : units).padStart(scale + 1, '0');
    return (units < 0 ? '-' : '') + (scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
  }
  return { type: { kind: 'string' }, decode };
}

/** Words a library's failure. */
export function damaged(file: string, cause: unknown, place?: string): Error {
  if (cause instanceof DemitensorError) return cause;
  return fileError(
    'INVALID_FILE',
    file,
    `is damaged or truncated${place ? ` in ${place}` : ''} (${messageOf(cause)})`,
    { cause },
  );
}

const decoder = new TextDecoder('utf-8', { ignoreBOM: true, fatal: true });

/** Throws where the bytes are not UTF-8. */
export const strictText = (bytes: Uint8Array): string => decoder.decode(bytes);

/** One column of a group, which must have as many rows as the file states. */
export async function* valuesOf(table: StoredTable, column: ReadableColumn, group: number): AsyncGenerator<unknown[]> {
  const stated = table.groups[group];
  let count = 0;
  try {
    for await (const batch of column.batches(group)) {
      if ((count += batch.length) > stated) break;
      yield Array.from(batch, (value) => decoded(column.decoding, value));
    }
    if (count !== stated) throw new Error(`a column does not have the ${stated} rows that are stated`);
  } catch (cause) {
    throw damaged(table.file, cause, `column ${quote(column.name)}`);
  }
}

const BATCH_ROWS = 1 << 8;

/** Several columns of a group, side by side. */
export async function* rowsOf(
  table: StoredTable,
  columns: readonly ReadableColumn[],
  group: number,
): AsyncGenerator<ColumnRow[]> {
  const cursors = columns.map((column) => new Cursor(valuesOf(table, column, group)));
  for (let left = table.groups[group]; left > 0; left -= BATCH_ROWS) {
    const lists: unknown[][] = [];
    for (const cursor of cursors) lists.push(await cursor.takeAll(Math.min(left, BATCH_ROWS)));
    yield lists[0].map((_, row) => lists.map((list) => list[row]));
  }
}
