/** The columns that go with the rows beside their vectors and ids, such as the text that was embedded. */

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

/** A date's value is its days since 1970, and a timestamp's is its units since then, as a bigint. */
export type ScalarType =
  | { readonly kind: 'string' | 'boolean' | 'binary' | 'date' | 'json' }
  | { readonly kind: 'number'; readonly dtype: NumberDType }
  | { readonly kind: 'timestamp'; readonly unit: TimeUnit; readonly timezone?: string };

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

/** Values for each row of the tensor whose first axis has `count` of them. */
export interface RowColumns {
  readonly fields: readonly Field[];
  readonly count: number;
  /** In order, from the first at each call. There may be too many to hold at once. */
  batches(): AsyncIterable<readonly ColumnRow[]> | Iterable<readonly ColumnRow[]>;
}

/** With more than this, they are a matrix or a dictionary, and every row would have to hold them all. */
export const MOST_COLUMNS = 1000;
export const TOO_MANY_COLUMNS = `its other columns were left out, since there are more than the limit of ${MOST_COLUMNS}`;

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
