import { invalidArgument, readOptions } from '../core/arguments.js';
import { show } from '../core/errors.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Source } from './bytes/source.js';
import { allColumns } from './columns/plain.js';
import { describeEntry, type StoredTensor, type TensorEntry } from './format.js';
import type { ColumnValue, RowId } from './options.js';
import { allIds } from './ids.js';
import { fileError, quote, tensorError } from './messages.js';
import type { Metadata } from './metadata.js';
import { checkOptions, namesOf, READER_OPTIONS, type OpenOptions } from './options.js';
import { storedTensors } from './origins.js';
import { checkReadable, openContents, readTensor, type Opening } from './reading.js';
import { readSignal } from './waiting.js';

/** For a file's `read`. */
export interface ReadOptions {
  /** The part of the first axis to read: from `start` up to, and without, `end`. */
  rows?: readonly [start: number, end: number];
  /** Stops the work, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** A file whose headers have been read and checked. */
export interface TensorFile {
  /** In the order that the file lists them. `save` takes them, and copies their bytes. */
  readonly entries: readonly TensorEntry[];
  /** Empty in a format that has none. */
  readonly metadata: Metadata;
  /** What to know of how the file was read, such as a column that was left out. */
  readonly notes: readonly string[];
  /**
   * Reads a tensor, or some of its rows, into memory of its own. Reads may run at the same time.
   * @example
   * ```ts
   * const file = await open(new Blob(['1,2\n3,4\n5,6\n']));
   * (await file.read('embedding', { rows: [1, 2] })).to('float32').toArray(); // => [[3, 4]]
   * await file.close();
   * ```
   */
  read(name: string, options?: ReadOptions): Promise<Tensor | QuantizedTensor>;
  /**
   * An id for each row, if the file has them.
   * @example
   * ```ts
   * const file = await open(new Blob(['id,x,y\na,1,2\nb,3,4\n']));
   * await file.readIds(); // => ['a', 'b']
   * await file.close();
   * ```
   */
  readIds(): Promise<RowId[] | undefined>;
  /**
   * The columns that hold neither the vectors nor the ids, by their names, if the file has any.
   * @example
   * ```ts
   * const file = await open(new Blob(['{"id": "a", "text": "A cat", "embedding": [1, 2]}']));
   * await file.readColumns(); // => { text: ['A cat'] }
   * await file.close();
   * ```
   */
  readColumns(): Promise<Record<string, ColumnValue[]> | undefined>;
  /**
   * Lets go of the file and of any temporary one. The tensors that have been read stay valid.
   * @example
   * ```ts
   * const file = await open(new Blob(['[[1, 2]]']));
   * const x = await file.read('embedding');
   * await file.close();
   * x.shape; // => [1, 2]
   * ```
   */
  close(): Promise<void>;
}

/** All of a file, in memory. */
export interface LoadedFile {
  /** In the order that the file lists them. */
  tensors: Map<string, Tensor | QuantizedTensor>;
  /** Empty in a format that has none. */
  metadata: Metadata;
  /** What to know of how the file was read, such as a column that was left out. */
  notes: string[];
  /** An id for each row, if the file has them. */
  ids?: RowId[];
  /** The columns that hold neither the vectors nor the ids, by their names, if the file has any. */
  columns?: Record<string, ColumnValue[]>;
}

function readOpening(operation: string, options: OpenOptions | undefined): Opening {
  const given = readOptions(operation, options, [...namesOf(READER_OPTIONS), 'signal']);
  return { options: checkOptions(operation, READER_OPTIONS, given), signal: readSignal(operation, given.signal) };
}

function readRows(
  file: string,
  { name, shape, quantization }: StoredTensor,
  rows: unknown,
): [number, number] | undefined {
  if (rows === undefined) return undefined;
  if (shape.length === 0) throw tensorError('INVALID_ARGUMENT', file, name, 'is a scalar, which has no rows');
  if (quantization && shape.length === 1) {
    throw tensorError('INVALID_ARGUMENT', file, name, 'is one quantised row, which can only be read whole');
  }
  const [start, end] = Array.isArray(rows) && rows.length === 2 ? rows : [];
  if (Number.isInteger(start) && Number.isInteger(end) && start >= 0 && start <= end && end <= shape[0]) {
    return [start + 0, end + 0];
  }
  const accepted = `rows must be [start, end] with 0 <= start <= end <= ${shape[0]}`;
  throw tensorError('INVALID_ARGUMENT', file, name, `has shape ${show(shape)}, so ${accepted}, not ${show(rows)}`);
}

function entryOf(stored: StoredTensor): TensorEntry {
  const entry = Object.freeze({ ...describeEntry(stored), shape: Object.freeze([...stored.shape]) });
  storedTensors.set(entry, stored);
  return entry;
}

/**
 * Reads the headers of a file of any format, or of a model's folder. Text is parsed whole. Tensors are read on request.
 * @example
 * ```ts
 * await save('model.safetensors', { weight: zeros([1000, 4]) });
 * const file = await open('model.safetensors');
 * file.entries; // => [{ name: 'weight', dtype: 'float32', shape: [1000, 4], byteLength: 16000 }]
 * (await file.read('weight', { rows: [0, 10] })).shape; // => [10, 4]
 * await file.close();
 * ```
 */
export async function open(source: Source, options?: OpenOptions): Promise<TensorFile> {
  const {
    name: file,
    tensors,
    metadata,
    ids,
    columns,
    notes = [],
    close,
  } = await openContents('open', source, readOpening('open', options));
  const byName = new Map(tensors.map((stored) => [stored.name, stored]));
  const entries = Object.freeze(tensors.map(entryOf));
  return {
    entries,
    metadata,
    notes,
    async read(name, readingOptions) {
      const { rows, signal } = readOptions('read', readingOptions, ['rows', 'signal']);
      if (typeof name !== 'string') throw invalidArgument('read', 'the name', 'a string', name);
      const stored = byName.get(name);
      if (!stored) throw fileError('TENSOR_NOT_FOUND', file, `has no tensor ${quote(name)}; entries lists its names`);
      return readTensor(file, stored, { rows: readRows(file, stored, rows), signal: readSignal('read', signal) });
    },
    readIds: async () => ids && allIds(ids),
    readColumns: async () => columns && allColumns(columns),
    close,
  };
}

/**
 * Reads every tensor of a file of any format, or of a model's folder.
 * @example
 * ```ts
 * const lines = new Blob(['{"id": "a", "title": [1, 2], "body": [3, 4]}']);
 * const { tensors, ids } = await load(lines, { field: 'body', dtype: 'float16' });
 * tensors.get('body')?.dtype; // => 'float16'
 * ids; // => ['a']
 * ```
 */
export async function load(source: Source, options?: OpenOptions): Promise<LoadedFile> {
  const opening = readOpening('load', options);
  const { signal } = opening;
  const file = await openContents('load', source, opening);
  try {
    for (const stored of file.tensors) checkReadable(file.name, stored);
    const tensors = new Map<string, Tensor | QuantizedTensor>();
    for (const stored of file.tensors) tensors.set(stored.name, await readTensor(file.name, stored, { signal }));
    return {
      tensors,
      metadata: file.metadata,
      notes: [...(file.notes ?? [])],
      ...(file.ids && { ids: await allIds(file.ids) }),
      ...(file.columns && { columns: await allColumns(file.columns) }),
    };
  } finally {
    await file.close();
  }
}
