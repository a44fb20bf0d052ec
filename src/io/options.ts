/** Every option of a reader or writer, and its check. `registry.ts` says which format takes which. */
import { checkChoice, checkFlag, checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { formatOf, type DType } from '../formats/dtypes.js';
import { parseType, VESPA_FORMATS, type VespaFormat } from '../interop/vespa/type.js';
import { readShape } from '../ops/shapes.js';
import type { Tensor } from '../tensor/tensor.js';
import { isRecord } from './json.js';
import type { MetadataValue } from './metadata.js';

/** A tensor in a file that does not describe its own. */
export interface LayoutEntry {
  /** `value0`, `value1` and so on by default. */
  readonly name?: string;
  /** Of its elements, which are little-endian. */
  readonly dtype: DType;
  /** A size of -1 is found from the file. */
  readonly shape: readonly number[];
}

/** What may separate a table's cells. A space stands for any run of spaces and tabs. */
export const DELIMITERS = { tab: '\t', semicolon: ';', bar: '|', comma: ',', colon: ':', space: ' ' } as const;
export const DECIMAL_MARKS = ['point', 'comma'] as const;
export const MISSING_RULES = ['nan', 'skip'] as const;

/** For `open` and `load`. An option that the file's format has no use for is an error. */
export interface OpenOptions {
  /** By default, what the first bytes or the name show. */
  format?: FormatName;
  /** The dtype that the file does not state: of text, of NumPy's void types, or of headerless data. */
  dtype?: DType;
  /** The same by name, for an npz file with void arrays of several dtypes. */
  dtypes?: Readonly<Record<string, DType>>;
  /** With `dtype`, headerless data of one tensor. One size may be -1. */
  shape?: readonly number[];
  /** The tensors of headerless data or a binary cereal archive, in order. */
  layout?: readonly LayoutEntry[];
  /** In JSON, the vectors' key or dotted path. In a table, their column, how their columns' names start, or '2-5'. */
  field?: string;
  /** The key, column or npz array that holds the rows' ids. A column may be given by its number, from '1'. */
  id?: string;
  /** Whether CSV has a row of column names. By default, what its first rows show. */
  header?: boolean;
  /** What separates a table's cells. By default, what its first rows show. */
  delimiter?: 'tab' | 'semicolon' | 'bar' | 'comma' | 'colon' | 'space';
  /** A table's decimal mark, where its numbers do not show it. */
  decimal?: 'point' | 'comma';
  /** Reads empty cells, nulls and records with no vector as NaN, or skips their rows. By default they are an error. */
  missing?: 'nan' | 'skip';
  /** What JSON's vectors in base64 hold. float32 by default. */
  base64Dtype?: DType;
  /** The type of Vespa's tensors in JSON that does not state it, such as `tensor<int8>(x[48])`. */
  vespaType?: string;
  /** Which of LBANN's half types a cereal archive holds. `cpu` by default. */
  variant?: 'cpu' | 'gpu';
  /** The rows and columns of codes that share a scale in another tool's checkpoint, if no `config.json` beside it says. */
  fromBlock?: readonly [rows: number, columns: number];
  /** Gives another tool's codes and scales as the plain tensors that are stored, and not as a `QuantizedTensor`. */
  separateScales?: boolean;
  /** The milliseconds for which a web server may be silent. 30,000 by default. */
  timeout?: number;
  /** Sent to a URL's own origin, and not on to another that it redirects to. */
  headers?: HeadersInit;
  /** Makes the requests for a URL, in place of the global `fetch`. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /** Stops the work, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** For `save`. An option that the format has no use for is an error. */
export interface SaveOptions {
  /**
   * Only what is given here is written. To keep a file's, pass the `metadata` that `load` or `open` gave.
   * In GGUF, a scalar Tensor is a number of exactly its dtype.
   */
  metadata?: Readonly<Record<string, MetadataValue | Tensor>>;
  /** An id for each row, in a format that has a place for them. */
  ids?: readonly RowId[];
  /** Further values for each row, such as its text, by their columns' names. They too need a format with room for them. */
  columns?: Readonly<Record<string, readonly ColumnValue[]>>;
  /** By default, what the name's extension promises, or safetensors if it has none. */
  format?: FormatName;
  /** Splits a GGUF or safetensors model into numbered files, each with at most so many bytes of tensors, or else one tensor. */
  splitSize?: number;
  /** Deflates the arrays of an npz file. */
  compress?: boolean;
  /** Writes each JSON vector as float32 in base64. */
  base64?: boolean;
  /** Which of LBANN's half types a cereal archive holds. `cpu` by default. */
  variant?: 'cpu' | 'gpu';
  /** The width of an LBANN matrix's height and width. 4 by default. */
  intBytes?: 4 | 8;
  /** The type of a .tbf file's tensor, or of a Vespa feed's field, such as `tensor<bfloat16>(x[384])`. */
  vespaType?: string;
  /** The name of that field. With it, JSON and JSON Lines are written as a feed. */
  vespaField?: string;
  /** The start of each document's id, such as `id:shop:product::`. The row's id follows it, or replaces `{id}`. */
  vespaId?: string;
  /** How a feed writes its tensors. `hex` by default. */
  vespaFormat?: VespaFormat;
  /** Makes a feed update only the documents that exist. By default it creates the others. */
  vespaUpdate?: boolean;
  /** Makes a feed replace whole documents, which erases their other fields. */
  vespaPut?: boolean;
  /** Stops the work, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** Those that the command has flags for. */
export type ReaderOptions = Omit<OpenOptions, 'signal'>;
export type WriterOptions = Omit<SaveOptions, 'metadata' | 'ids' | 'columns' | 'splitSize' | 'signal'>;

type Check<T> = (operation: string, name: string, value: unknown) => T;
type Checks<Options> = { readonly [Name in keyof Options]-?: Check<Options[Name]> };

const text: Check<string> = (operation, name, value) => {
  if (typeof value === 'string' && value !== '') return value;
  throw invalidArgument(operation, name, 'a string that is not empty', value);
};

/** Whether it names a format that can be read, or written, is found when one is chosen. */
const format = text as Check<FormatName>;

const dtype: Check<DType> = (operation, _name, value) => formatOf(operation, value).name;

const shape: Check<number[]> = (operation, _name, value) => {
  if (!Array.isArray(value)) return readShape(operation, value);
  const known = value.map((size: unknown) => (size === -1 ? 1 : size));
  return readShape(operation, known).map((size, axis) => (value[axis] === -1 ? -1 : size));
};

const layout: Check<LayoutEntry[]> = (operation, name, value) => {
  if (!Array.isArray(value)) throw invalidArgument(operation, name, 'an array of { name, dtype, shape }', value);
  return Array.from(value, (entry: LayoutEntry, at) => {
    const subject = `${operation}: ${name}[${at}]`;
    const fields = readOptions(subject, entry, ['name', 'dtype', 'shape']);
    return {
      name: fields.name === undefined ? undefined : text(subject, 'name', fields.name),
      dtype: dtype(subject, 'dtype', fields.dtype),
      shape: shape(subject, 'shape', fields.shape),
    };
  });
};

const variant: Check<'cpu' | 'gpu'> = (operation, name, value) => checkChoice(operation, name, value, ['cpu', 'gpu']);

const vespaType: Check<string> = (operation, _name, value) => parseType(operation, value).text;

export const READER_OPTIONS: Checks<ReaderOptions> = {
  format,
  dtype,
  dtypes(operation, name, value) {
    if (!isRecord(value)) throw invalidArgument(operation, name, 'an object of dtypes by name', value);
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, dtype(operation, key, each)]));
  },
  shape,
  layout,
  field: text,
  id: text,
  header: checkFlag,
  delimiter: (operation, name, value) =>
    checkChoice(operation, name, value, Object.keys(DELIMITERS) as (keyof typeof DELIMITERS)[]),
  decimal: (operation, name, value) => checkChoice(operation, name, value, DECIMAL_MARKS),
  missing: (operation, name, value) => checkChoice(operation, name, value, MISSING_RULES),
  base64Dtype: dtype,
  vespaType,
  variant,
  fromBlock(operation, name, value) {
    if (!Array.isArray(value) || value.length !== 2) throw invalidArgument(operation, name, '[rows, columns]', value);
    return [checkInteger(operation, name, value[0], 1), checkInteger(operation, name, value[1], 1)];
  },
  separateScales: checkFlag,
  timeout: (operation, name, value) => checkInteger(operation, name, value, 1, 2 ** 31 - 1),
  headers(operation, name, value) {
    try {
      return new Headers(value as HeadersInit);
    } catch {
      // The value is not shown, since it may hold a token.
      throw new DemitensorError('INVALID_ARGUMENT', `${operation}: ${name} must be valid names and values of headers`);
    }
  },
  fetch(operation, name, value) {
    if (typeof value === 'function') return value as OpenOptions['fetch'];
    throw invalidArgument(operation, name, 'a function', value);
  },
};

export const WRITER_OPTIONS: Checks<WriterOptions> = {
  format,
  compress: checkFlag,
  base64: checkFlag,
  variant,
  intBytes(operation, name, value) {
    if (value === 4 || value === 8) return value;
    throw invalidArgument(operation, name, '4 or 8', value);
  },
  vespaType,
  vespaField: text,
  vespaId: text,
  vespaFormat: (operation, name, value) => checkChoice(operation, name, value, VESPA_FORMATS),
  vespaUpdate: checkFlag,
  vespaPut: checkFlag,
};

export function namesOf<Options>(checks: Checks<Options>): (keyof Options & string)[] {
  return Object.keys(checks) as (keyof Options & string)[];
}

/** Those of `given` that the table lists and that are set, checked. */
export function checkOptions<Options>(operation: string, checks: Checks<Options>, given: NoInfer<Options>): Options {
  const set = namesOf(checks).filter((name) => given[name] !== undefined);
  return Object.fromEntries(set.map((name) => [name, checks[name](operation, name, given[name])])) as Options;
}

/** What the option `format` takes. `gguf-v2` and `pgvector` are only written; `safetensors-index` and `word2vec` only read. */
export type FormatName =
  | 'safetensors'
  | 'safetensors-index'
  | 'gguf'
  | 'gguf-v2'
  | 'npy'
  | 'npz'
  | 'json'
  | 'jsonl'
  | 'csv'
  | 'tsv'
  | 'txt'
  | 'parquet'
  | 'arrow'
  | 'arrow-stream'
  | 'pgvector'
  | 'fvecs'
  | 'ivecs'
  | 'bvecs'
  | 'word2vec'
  | 'raw'
  | 'cereal'
  | 'cereal-portable'
  | 'cereal-xml'
  | 'cereal-json'
  | 'lbann'
  | 'tbf';

/** What tells a row from the others, such as a document's key. An integer past 2^53 is a string. */
export type RowId = string | number;

/** One row's value in a column. An integer past 2^53 is a bigint, and a date or a time is text in ISO 8601. */
export type ColumnValue =
  | string
  | number
  | bigint
  | boolean
  | null
  | Uint8Array
  | readonly ColumnValue[]
  | { readonly [key: string]: ColumnValue };
