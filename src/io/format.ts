/** What a file format provides. `registry.ts` lists the formats. */
import type { DemitensorError } from '../core/errors.js';
import { findFormat, type DType } from '../formats/dtypes.js';
import type { BitOrder } from '../formats/layouts.js';
import type { ByteSource } from './bytes/byte-source.js';
import type { ColumnType, RowColumns } from './columns/types.js';
import type { StoredStrings } from './gguf/stored-strings.js';
import type { Metadata } from './metadata.js';
import type { ReaderOptions, WriterOptions } from './options.js';
import type { FormatName, RowId } from './options.js';

/** What a file's header says of a tensor. */
export interface TensorEntry {
  /** What `read` takes. */
  readonly name: string;
  /**
   * Where no dtype matches, the file's own name for the type, such as `C64`. Such a tensor can be copied.
   * It cannot be read, unless it is one of ggml's or another tool's packed weight, which are read as float32.
   */
  readonly dtype: DType;
  /** Row-major, however the file stores it. */
  readonly shape: readonly number[];
  /** As the tensor that is read will have it. Another tool's codes and scales, and a type that no dtype matches, count as they are stored. */
  readonly byteLength: number;
  /** Present if it is read as a `QuantizedTensor`. Its `byteLength` then includes its scales. */
  readonly quantized?: true;
}

/** The tensors that may go with a quantised one's codes, in the order that they are written: the narrowest first. */
export const ROLES = [
  'signs',
  'zeroPoints',
  'scales',
  'residualNorms',
  'projections',
  'outerScales',
  'centre',
] as const;
export type Role = (typeof ROLES)[number];

export interface Quantization<Companion> {
  readonly blockSize?: number;
  readonly bitOrder?: BitOrder;
  /** Each has the shape `[...rows, groups]`, or `[groups]` if all rows share it. */
  readonly companions: ReadonlyMap<Role, Companion>;
}

/** A tensor as formats see it. The bytes and `byteLength` of a quantised one are those of its packed rows alone. */
export interface Entry extends Omit<TensorEntry, 'quantized'> {
  readonly quantization?: Quantization<this>;
  /** For a type that no dtype matches: the one format that can hold it. */
  readonly onlyIn?: string;
  /** For another tool's codes and scales, which are read as one: the tensors that a copy of it writes. */
  readonly members?: readonly this[];
  /** Tensors that tell that tool of the scales. They are written once, if any of their owners is copied. */
  readonly markers?: readonly this[];
}

export interface StoredTensor extends Entry {
  /** Fills `target` with the tensor's bytes from `offset` on: little-endian and row-major, however they are stored. */
  readInto(target: Uint8Array, offset: number): Promise<void>;
  /** For a type that no dtype matches but that can be decoded: given this tensor, one of its float32 values. */
  readonly widen?: (stored: StoredTensor) => StoredTensor;
  /** For a tensor that has no values to read: why, and what to do. `readInto` rejects with it if it has no bytes either. */
  readonly refusal?: DemitensorError;
  /** For a part of another tool's quantisation that is not decoded, and so must not change: "the MLX", "an unknown". */
  readonly foreign?: string;
  /** For what such a tool added and a model can do without: a scale of activations, or a bias of zeros. */
  readonly isIdle?: boolean;
  /** For one that is worked out as it is read, such as a weight with an adapter added: what the file itself has. */
  readonly origin?: Entry;
}

export interface Chunked {
  /**
   * Each chunk is written while the next is made, so it must stay as it is until the one after the next is asked for,
   * even from another tensor.
   */
  chunks(): AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

/** Its chunks are exactly `byteLength` bytes. */
export interface OutgoingTensor extends Entry, Chunked {
  /**
   * safetensors places it as if its elements had so many bytes, which must divide its length. That keeps it before later tensors
   * of that width or less, whose values are known only once it has been made.
   */
  readonly alignment?: number;
}

/** An id for each row of the tensors whose first axis has `count` of them. */
export interface RowIds {
  /** Of their key or column. */
  readonly name: string;
  readonly count: number;
  /** Of the column that they came from, if it states one. */
  readonly type?: ColumnType;
  /** In order, from the first at each call. There may be too many to hold at once. */
  batches(): AsyncIterable<readonly RowId[]> | Iterable<readonly RowId[]>;
}

/** The object that holds a JSON file's rows. */
export interface Envelope {
  /** All but the rows, their ids and their columns. */
  readonly members: Readonly<Record<string, unknown>>;
  /** The keys that lead to the rows. */
  readonly path: readonly string[];
}

export interface Contents {
  readonly tensors: readonly StoredTensor[];
  readonly metadata: Metadata;
  /** The same metadata as a JSON file had it, with its types and its nesting. */
  readonly envelope?: Envelope;
  /** Under `leavesStrings`, the lists of strings that `metadata` then lacks. */
  readonly storedStrings?: ReadonlyMap<string, StoredStrings>;
  /** The files that hold a model's tensors, if they are not just those that `openPart` gave. */
  readonly shards?: readonly string[];
  readonly ids?: RowIds;
  readonly columns?: RowColumns;
  /** Whether it is rows of text. They are one tensor, whose name is only that of a key or column. */
  readonly isText?: boolean;
  /** The names of a table's columns of values, as they were read. */
  readonly columnNames?: readonly string[];
  /** What the user should know of how the file was read. */
  readonly notes?: readonly string[];
}

export interface ReadContext {
  readonly options: ReaderOptions;
  /** Options that serve another file too, so that it is no fault if this one has no use for them. */
  readonly shared?: readonly string[];
  /** What text is read as if the options have no dtype; float32 by default. */
  readonly textDtype?: DType;
  /** Where JSON has its vectors if the options have no field. By default they are looked for. */
  readonly jsonField?: string;
  /** The `columnNames` of a table that this one goes with. Columns of the same names are read in that order. */
  readonly columnOrder?: readonly string[];
  /** Leaves the lists of strings in GGUF's metadata as they are stored. */
  readonly leavesStrings?: boolean;
  readonly signal?: AbortSignal;
  /** For a reader that has to go through the whole file: so many more bytes are done. */
  onProgress?(bytes: number, totalBytes: number): void;
  /** Opens another file of the same model. */
  openPart(name: string): Promise<ByteSource>;
  /** Has the resource closed with the file. */
  own<T extends { close?(): Promise<void> }>(resource: T): T;
}

export interface FormatReader {
  /** Reads and checks headers, and no more than it takes to know the tensors' shapes. */
  read(source: ByteSource, context: ReadContext): Promise<Contents>;
}

/** A file from start to end: bytes, and tensors or anything else that comes in chunks. Companions follow their owner. */
export type Layout<T = Chunked> = (Uint8Array | T)[];

export interface WriteContext {
  readonly options: WriterOptions;
  readonly metadata: Metadata;
  /** Where that metadata is a JSON file's, unchanged. */
  readonly envelope?: Envelope;
  /** They are as many as some tensor has rows. */
  readonly ids?: RowIds;
  /** So are these. */
  readonly columns?: RowColumns;
  /** Tells the user something of the file. */
  note(text: string): void;
  /** Tells the user that these columns are not written, or throws if they must be. */
  leaveOut(names: readonly string[], reason: string): void;
}

export interface FormatWriter {
  /** Throws if the format cannot hold the tensors or the metadata. */
  layOut(file: string, tensors: readonly OutgoingTensor[], context: WriteContext): Layout;
  /** For a format whose split files are opened through an index: its path, which is among those that `split` gives. */
  indexOf?(file: string): string;
  /** As `layOut`, over several files, by their paths, each with at most `size` bytes of tensors or else a single tensor. */
  split?(file: string, tensors: readonly OutgoingTensor[], context: WriteContext, size: number): Map<string, Layout>;
}

export interface Clues {
  readonly name: string;
  readonly byteLength: number;
  /** The first bytes, of which a short file gives fewer, and the same as a character for each. */
  readonly head: Uint8Array;
  readonly start: string;
}

export interface FileFormat {
  readonly name: FormatName;
  /** What messages call it, if not by its name: the format of which it is a version or a part. */
  readonly family?: string;
  /** Matches the names that promise this format. */
  readonly extension?: RegExp;
  /** Evidence that counts for more than any extension. */
  recognizes?(clues: Clues): boolean;
  /** Evidence that counts for less. */
  resembles?(clues: Clues): boolean;
  readonly readerOptions?: readonly (keyof ReaderOptions)[];
  readonly writerOptions?: readonly (keyof WriterOptions)[];
  /** What its writer takes beside plain tensors. Other quantised tensors are refused, and the rest is left out. */
  readonly holds?: readonly ('quantized' | 'metadata' | 'ids' | 'columns')[];
  /** Whether it holds metadata only by taking another shape, which it does for metadata that must not be left out. */
  readonly hasEnvelope?: boolean;
  /** Whether other tools keep quantised checkpoints in it, as codes and scales side by side. */
  readonly hasCheckpoints?: boolean;
  /** The one key of the metadata that it keeps, though it holds no other. */
  readonly metadataKey?: string;
  /** What it becomes when any of that format's own options is given. */
  readonly specialization?: Writable;
  reader?(): Promise<FormatReader>;
  writer?(): Promise<FormatWriter>;
}

export type Readable = FileFormat & Required<Pick<FileFormat, 'reader'>>;
export type Writable = FileFormat & Required<Pick<FileFormat, 'writer'>>;

export function describeEntry({ name, dtype, shape, byteLength, quantization, members }: Entry): TensorEntry {
  const parts = members ?? [{ byteLength }, ...(quantization?.companions.values() ?? [])];
  const total = parts.reduce((sum, each) => sum + each.byteLength, 0);
  return { name, dtype, shape, byteLength: total, ...(quantization && { quantized: true }) };
}

/** Tells codes with scales from the plain dtype of the same name. */
export function dtypeLabel({ dtype, quantized }: Pick<TensorEntry, 'dtype' | 'quantized'>): string {
  return quantized && findFormat(dtype) ? `scaled ${dtype}` : dtype;
}
