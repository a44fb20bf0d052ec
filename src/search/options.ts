/** What the methods of `VectorIndex` take and give. */
import { readOptions } from '../core/arguments.js';
import type { DType } from '../formats/dtypes.js';
import type { QuantizedDType } from '../formats/schemes.js';
import type { OpenOptions, RowId, SaveOptions } from '../io/options.js';
import { checkTask, TASK_OPTIONS, type TaskOptions } from '../io/progress.js';
import type { Metric } from '../ops/search.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import type { Tensor } from '../tensor/tensor.js';

/** One vector: `[dimensions]` or `[1, dimensions]`. */
export type Vector = Tensor | QuantizedTensor | ArrayLike<number>;

/** `[rows, dimensions]`, a list of rows, or a typed array of one row after another. */
export type Vectors = Vector | readonly ArrayLike<number>[];

/** What an index is made with. One that exists keeps its own, and any that are given must agree with those. */
export interface IndexOptions {
  /** The length of each vector. */
  dimensions?: number;
  /** What is kept in memory and scanned: a scheme of `quantize`, or a plain dtype. `rq4` by default. */
  dtype?: QuantizedDType | DType;
  /** `cosine` by default. `hamming` is for the dtype `binary`. */
  metric?: Metric;
  /** The dtype of a finer copy, by which the best rows are scored again. By default `float16` for a scheme, or else none. */
  rescore?: 'float16' | 'float32' | false;
  /** Names the model that makes the vectors. An index that has recorded another is refused. */
  model?: string;
}

/** For `VectorIndex.open`. */
export interface OpenIndexOptions
  extends IndexOptions, TaskOptions, Pick<OpenOptions, 'timeout' | 'headers' | 'fetch'> {
  /** Takes no lock and writes nothing, so it may share the folder with a writer. An http(s) URL implies it. */
  readOnly?: boolean;
}

/** For `upsert`. */
export interface UpsertOptions<Data = unknown> extends TaskOptions {
  /** A JSON value for each row, which comes back with its hits. */
  data?: readonly Data[];
}

/** A row, without its vector. */
export interface IndexRow<Data = unknown> {
  /** As it was given: a string or a number. */
  readonly id: RowId;
  /** A copy of what it was given with, or `undefined`. */
  readonly data: Data;
}

/** A row that a search found. */
export interface Hit<Data = unknown> extends IndexRow<Data> {
  /** A similarity for `cosine` and `dot`, and a distance for `euclidean` and `hamming`. */
  readonly score: number;
}

/** What a filter can ask a field to be. */
export type FieldValue = string | number | boolean | null;

/**
 * The rows that a search may find: those with one of some ids, those whose data has these values in all these fields (a
 * list means any of its values), or those that a function accepts.
 */
export type IndexFilter<Data = unknown> =
  | readonly RowId[]
  | ReadonlySet<RowId>
  | { readonly [field: string]: FieldValue | readonly FieldValue[] }
  | ((row: IndexRow<Data>) => boolean);

/** For an index's `search` and `searchMany`. */
export interface IndexSearchOptions<Data = unknown> extends TaskOptions {
  /** How many rows to find: 10 by default, and no more than there are. */
  k?: number;
  /** All rows by default. */
  filter?: IndexFilter<Data>;
  /** The most rows to score again by the finer copy, from `k` up. */
  shortlist?: number;
}

/** For an index's `save`. */
export interface SaveIndexOptions extends TaskOptions {
  /** Rewrites every segment that holds a deleted row, so that none stays in the folder. */
  compact?: boolean;
}

/** For an index's `close`. */
export interface CloseIndexOptions extends TaskOptions {
  /** With false, what has changed since the last save is given up. */
  save?: boolean;
}

/** For an index's `export`: how the file is written, as `save` of `demitensor/io` takes it. */
export interface ExportIndexOptions
  extends TaskOptions, Omit<SaveOptions, 'metadata' | 'ids' | 'columns' | 'splitSize' | 'signal'> {
  /** Leaves the rows' data out, as a format with no room for it needs. */
  dropData?: boolean;
}

/** `own` are the call's further options, which the caller checks. */
export function readTaskOptions<T extends TaskOptions>(
  operation: string,
  given: T | undefined,
  own: readonly (keyof T & string)[] = [],
): Partial<T> {
  const options = readOptions(operation, given, [...own, ...TASK_OPTIONS]);
  checkTask(operation, options);
  return options;
}
