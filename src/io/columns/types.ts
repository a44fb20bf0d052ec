/** The columns that go with the rows beside their vectors and ids, such as the text that was embedded. */
import { quote } from '../messages.js';

/** The dtypes that Parquet and Arrow have. */
export const NUMBER_ARRAYS = {
  // JavaScript has no array of halves, and this holds each exactly.
  float16: Float32Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
} as const;
export type NumberDType = keyof typeof NUMBER_ARRAYS;

export type TimeUnit = 'ms' | 'us' | 'ns';

/**
 * A date's value is its days since 1970. A timestamp's is its units since then, a time's those since midnight, and a duration's
 * their number. These three are bigints, but for a time in milliseconds.
 */
export type ScalarType =
  | { readonly kind: 'string' | 'boolean' | 'binary' | 'date' | 'json' }
  | { readonly kind: 'number'; readonly dtype: NumberDType }
  | { readonly kind: 'timestamp'; readonly unit: TimeUnit; readonly timezone?: string }
  | { readonly kind: 'time'; readonly unit: TimeUnit; readonly isUtc?: boolean }
  | { readonly kind: 'duration'; readonly unit: TimeUnit | 's' };

/** Any value may be null, or `undefined` where a JSON record lacks the key. A list may be a typed array. */
export type ColumnType =
  | ScalarType
  | { readonly kind: 'list'; readonly item: ColumnType }
  | { readonly kind: 'struct'; readonly fields: readonly Field[] };

export interface Field {
  readonly name: string;
  readonly type: ColumnType;
}

/** A value for each field. */
export type ColumnRow = readonly unknown[];

/** Columns that a file has, and that its reader cannot give. */
export interface UnreadColumns {
  /** Only the first, if there are too many. */
  readonly names: readonly string[];
  readonly reason: string;
}

/** Values for each row of the tensor whose first axis has `count` of them. */
export interface RowColumns {
  /** There may be none, if some are unread. */
  readonly fields: readonly Field[];
  /** Whoever must carry every column fails on these. */
  readonly unread?: UnreadColumns;
  readonly count: number;
  /** In order, from the first at each call. There may be too many to hold at once. */
  batches(): AsyncIterable<readonly ColumnRow[]> | Iterable<readonly ColumnRow[]>;
}

/** With more than this, they are a matrix or a dictionary, and every row would have to hold them all. */
export const MOST_COLUMNS = 1000;

export const tooMany = (names: readonly string[]): UnreadColumns => ({
  names,
  reason: `there are more than the limit of ${MOST_COLUMNS}`,
});

const NAMED_COLUMNS = 20;

export function describeColumns(names: readonly string[]): string {
  const some = names.slice(0, NAMED_COLUMNS).map(quote).join(', ');
  return `the columns [${some}]${names.length > NAMED_COLUMNS ? ' and others' : ''}`;
}

export const leftOutNote = ({ names, reason }: UnreadColumns): string =>
  `${describeColumns(names)} were left out, since ${reason}`;

/** Rows of which no column is read. */
export function onlyUnread(unread: UnreadColumns, count: number): RowColumns {
  return { fields: [], unread, count, batches: () => emptyRows(count) };
}

const BATCH_ROWS = 1 << 10;

export function* emptyRows(count: number): Generator<ColumnRow[]> {
  for (let left = count; left > 0; left -= BATCH_ROWS) yield new Array<ColumnRow>(Math.min(BATCH_ROWS, left)).fill([]);
}

export const isAbsent = (value: unknown): value is null | undefined => value === null || value === undefined;

export const isLong = (type: ColumnType): boolean => type.kind === 'number' && type.dtype.endsWith('int64');

/** The same lists and structs, with each scalar changed. */
export function mapScalars(
  type: ColumnType,
  value: unknown,
  change: (type: ScalarType, value: unknown) => unknown,
): unknown {
  if (isAbsent(value)) return null;
  if (type.kind === 'list') return Array.from(value as unknown[], (item) => mapScalars(type.item, item, change));
  if (type.kind !== 'struct') return change(type, value);
  const members = value as Record<string, unknown>;
  return Object.fromEntries(type.fields.map(({ name, type }) => [name, mapScalars(type, members[name], change)]));
}

/** A name that is taken, by the vectors, the ids or an earlier column, gets a number. */
export function withDistinctNames<T extends { name: string }>(fields: readonly T[], taken: readonly unknown[]): T[] {
  const used = new Set(taken);
  return fields.map((field) => {
    let { name } = field;
    for (let number = 2; used.has(name); number++) name = `${field.name}_${number}`;
    used.add(name);
    return { ...field, name };
  });
}
