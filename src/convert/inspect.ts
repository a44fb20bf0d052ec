/** What a file holds: its header, and on request its tensors' statistics and some of their values. */
import { checkFlag, invalidArgument, readOptions } from '../core/arguments.js';
import { option } from '../core/audience.js';
import { product, sum } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import type { Source } from '../io/bytes/source.js';
import { describeEntry, type StoredTensor, type TensorEntry } from '../io/format.js';
import { checkGlobs, selectTensors } from '../io/globs.js';
import { fileError } from '../io/messages.js';
import type { Metadata } from '../io/metadata.js';
import { advancing, type TaskOptions } from '../io/progress.js';
import { isReadable, readTensor, type OpenContents } from '../io/reading.js';
import { statisticsOf, type Statistics } from '../reports/statistics.js';
import { counted } from '../reports/text.js';
import { ValueReader } from '../reports/values.js';
import { readSlice } from '../tensor/arguments.js';
import type { Tensor } from '../tensor/tensor.js';
import { checkInput, INPUT_OPTIONS, openInput, type InputOptions } from './input.js';

/** For `inspect`. */
export interface InspectOptions extends InputOptions {
  /** Only the tensors that match these globs. */
  tensor?: string | readonly string[];
  /** Reads each tensor through, for its statistics. */
  stats?: boolean;
  /** Reads the values in these rows of the first axis. The bounds are as in `slice`. */
  rows?: readonly [start?: number, end?: number];
}

/** A tensor in `inspect`'s report. One whose values cannot be read has only its entry. */
export interface InspectedTensor extends TensorEntry {
  /** Of the whole tensor, whatever rows were asked for. */
  readonly stats?: Statistics;
  /** Those that `values` has. Absent for a scalar, whose value is given whatever rows were asked for. */
  readonly rows?: [start: number, end: number];
  /** For a quantised tensor, what its codes stand for. */
  readonly values?: Tensor;
}

/** What `inspect` found. */
export interface InspectionReport {
  /** The file that was read. */
  readonly file: string;
  /** The name of its format. */
  readonly format: string;
  /** Empty unless the model has several files. */
  readonly shards: readonly string[];
  /** As `open` gives it. */
  readonly metadata: Metadata;
  /** The key or column of the rows' ids and their number, if it has any. */
  readonly ids?: { readonly name: string; readonly count: number };
  /** The names of its other columns, if it has any. */
  readonly columns?: readonly string[];
  /** Those that were chosen, in the file's order. */
  readonly tensors: readonly InspectedTensor[];
  /** How many the file has in all. */
  readonly tensorCount: number;
  /** What the user should know. The wording may change. */
  readonly notes: readonly string[];
}

type Finding = { -readonly [Key in keyof InspectedTensor]: InspectedTensor[Key] };
type Bounds = NonNullable<InspectOptions['rows']>;

const OPERATION = 'inspect';

/** Values are held in memory and printed as text, so mistyped `rows` must not ask for a whole model. */
const MOST_VALUES = 4_000_000;
const MOST_ROWS = 100_000;

function rowsOf({ shape }: TensorEntry, [from, to]: Bounds): Finding['rows'] {
  if (shape.length === 0) return undefined;
  const { start, count } = readSlice(shape, { start: from, end: to });
  return [start, start + count];
}

async function valuesIn(file: string, stored: StoredTensor, rows: Finding['rows']): Promise<Tensor> {
  if (!stored.quantization) return (await readTensor(file, stored, { rows })) as Tensor;
  // A quantised vector is one row, which is read whole.
  if (stored.shape.length === 1) return (await readTensor(file, stored)).to(FLOAT32.name).slice(...rows!);
  return (await readTensor(file, stored, { rows })).to(FLOAT32.name);
}

async function addValues(file: OpenContents, findings: Map<StoredTensor, Finding>, bounds: Bounds): Promise<void> {
  let [values, lines] = [0, 0];
  for (const [{ shape }, finding] of findings) {
    const [start, end] = (finding.rows = rowsOf(finding, bounds)) ?? [0, 1];
    values += (end - start) * product(shape.slice(1).map((size) => size || 1));
    if (shape.length > 1) lines += end - start;
  }
  if (values > MOST_VALUES || lines > MOST_ROWS) {
    const limit = `${counted(MOST_VALUES, 'value')} or ${counted(MOST_ROWS, 'row')}`;
    throw fileError(
      'TOO_LARGE',
      file.name,
      `${option('rows')} shows at most ${limit}; ask for fewer, or choose with ${option('tensor')}`,
    );
  }
  for (const [stored, finding] of findings) finding.values = await valuesIn(file.name, stored, finding.rows);
}

async function addStatistics(
  file: OpenContents,
  findings: Map<StoredTensor, Finding>,
  task: TaskOptions,
): Promise<void> {
  const reader = new ValueReader(file.name);
  const advance = advancing(task, 'read', sum(Array.from(findings.keys(), ({ byteLength }) => byteLength)));
  for (const [stored, finding] of findings) finding.stats = await statisticsOf(stored, reader, advance);
}

function readInspection(given: InspectOptions | undefined): InspectOptions {
  const own = readOptions(OPERATION, given, ['tensor', 'stats', 'rows', ...INPUT_OPTIONS]);
  const { rows = [] } = own;
  checkInput(OPERATION, own);
  checkGlobs(OPERATION, own);
  checkFlag(OPERATION, 'stats', own.stats);
  if (!Array.isArray(rows) || rows.length > 2 || !rows.every((bound = 0) => Number.isSafeInteger(bound)))
    throw invalidArgument(OPERATION, 'rows', '[start, end], each an integer or undefined', rows);
  return own;
}

/**
 * Lists what a file or a model holds. With `stats` it reads the tensors through, in memory that does not grow with them.
 * @example
 * ```ts
 * await save('weights.safetensors', { weight: tensor([0, 4, NaN]) });
 * const { tensors } = await inspect('weights.safetensors', { stats: true });
 * tensors[0].stats; // => { min: 0, max: 4, mean: 2, std: 2, zeros: 1, nans: 1, infinities: 0 }
 * ```
 */
export async function inspect(source: Source, options?: InspectOptions): Promise<InspectionReport> {
  const own = readInspection(options);
  const file = await openInput(OPERATION, source, own);
  try {
    const readable = new Map<StoredTensor, Finding>();
    const tensors = (own.tensor ? selectTensors(file, option('tensor'), own.tensor) : file.tensors).map((stored) => {
      const finding: Finding = describeEntry(stored);
      if (isReadable(stored)) readable.set(stored, finding);
      return finding;
    });
    if (own.rows) await addValues(file, readable, own.rows);
    if (own.stats) await addStatistics(file, readable, own);
    return {
      file: file.name,
      format: file.format,
      shards: file.shards,
      metadata: file.metadata,
      ids: file.ids && { name: file.ids.name, count: file.ids.count },
      columns: file.columns?.fields.map(({ name }) => name),
      tensors,
      tensorCount: file.tensors.length,
      notes: file.notes ?? [],
    };
  } finally {
    await file.close();
  }
}
