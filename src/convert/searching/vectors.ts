/** The one tensor of a file that a search is about, and the ids of its rows. */
import { option } from '../../core/audience.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import type { Source } from '../../io/bytes/source.js';
import { CHUNK_ELEMENTS } from '../../io/chunks.js';
import type { StoredTensor } from '../../io/format.js';
import { selectTensors } from '../../io/globs.js';
import { fileError, quote, tensorError } from '../../io/messages.js';
import type { RowId } from '../../io/options.js';
import { advancing, type Advance, type TaskOptions } from '../../io/progress.js';
import { checkDecoded, checkReadable, readTensor, type OpenContents } from '../../io/reading.js';
import { counted, formatShape } from '../../reports/text.js';
import { ValueReader } from '../../reports/values.js';
import { zeros } from '../../tensor/creation.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import { openInput, type InputOptions } from '../input.js';
import { closeAll, openPair, readingNotes } from '../pairs.js';

export interface Vectors {
  readonly stored: StoredTensor;
  readonly file: OpenContents;
  readonly rows: number;
  readonly columns: number;
}

/** Packed rows are small, and a search has a cost for each slab. */
const PACKED_SLAB_ELEMENTS = 8 * CHUNK_ELEMENTS;
const MOST_NAMES = 3;

function chooseTensor(file: OpenContents, flag: string, glob: string | undefined): StoredTensor {
  const all = glob === undefined ? file.tensors : selectTensors(file, flag, [glob]);
  const matrices = all.length === 1 ? all : all.filter((stored) => stored.shape.length === 2);
  if (matrices.length === 1) return matrices[0];
  const names = (matrices.length > 0 ? matrices : all).map(({ name }) => quote(name));
  const listed = [...names.slice(0, MOST_NAMES), ...(names.length > MOST_NAMES ? ['…'] : [])].join(', ');
  const found = `has ${counted(matrices.length, 'matrix', 'matrices')}${glob ? ` that match ${quote(glob)}` : ''}`;
  throw fileError(
    'INVALID_ARGUMENT',
    file.name,
    all.length > 0 ? `${found}; choose with ${flag}: ${listed}` : 'is empty',
  );
}

/** A tensor of one axis is a single vector. */
function vectorsIn(file: OpenContents, chooser: 'tensor' | 'queryTensor', glob?: string): Vectors {
  const stored = chooseTensor(file, option(chooser), glob);
  const { name, shape } = stored;
  checkReadable(file.name, stored);
  if (![1, 2].includes(shape.length) || shape.includes(0)) {
    const problem = shape.includes(0) ? 'which holds no values' : 'but vectors are [rows, columns]';
    throw tensorError('INVALID_SHAPE', file.name, name, `has shape ${formatShape(shape)}, ${problem}`);
  }
  checkDecoded(file.name, stored);
  return { file, stored, rows: shape.at(-2) ?? 1, columns: shape.at(-1)! };
}

function checkColumns(corpus: Vectors, queries: Vectors): void {
  if (corpus.columns === queries.columns) return;
  const lengths = `has vectors of ${counted(queries.columns, 'value')}, but ${corpus.file.name} of ${corpus.columns}`;
  const hint =
    Math.abs(corpus.columns - queries.columns) === 1
      ? `; name a column of ids with ${option('id')} or ${option('queryId')}`
      : '';
  throw fileError('INVALID_SHAPE', queries.file.name, lengths + hint);
}

export interface Choosing extends InputOptions {
  readonly tensor?: string;
  readonly queryTensor?: string;
  readonly queryField?: string;
  readonly queryId?: string;
}

/** Runs a task on the vectors of a corpus and of any queries, with the notes on reading them, and then closes their files. */
export async function withVectors<T>(
  operation: string,
  [corpus, queries]: readonly [Source, Source?],
  options: Choosing,
  task: (corpus: Vectors, queries: Vectors | undefined, notes: string[]) => Promise<T>,
): Promise<T> {
  const { tensor, queryTensor, queryField: field, queryId: id } = options;
  const own = { ...(field !== undefined && { field }), ...(id !== undefined && { id }) };
  const files =
    queries === undefined
      ? [await openInput(operation, corpus, options)]
      : await openPair(operation, [corpus, queries], options, own);
  try {
    const first = vectorsIn(files[0], 'tensor', tensor);
    const second = files[1] && vectorsIn(files[1], 'queryTensor', queryTensor);
    if (second) checkColumns(first, second);
    return await task(first, second, readingNotes(files));
  } finally {
    await closeAll(files);
  }
}

/** Consecutive rows, still packed if they are quantised. Each slab is valid until the next is asked for. */
export async function* slabsOf(vectors: Vectors, advance: Advance): AsyncGenerator<Tensor | QuantizedTensor> {
  const { file, stored, rows, columns } = vectors;
  if (!stored.quantization || stored.shape.length === 1)
    return yield* new ValueReader(file.name).rowsOf(stored, advance);
  const step = Math.ceil(PACKED_SLAB_ELEMENTS / columns);
  for (let start = 0; start < rows; start += step) {
    const end = Math.min(start + step, rows);
    advance((stored.byteLength / rows) * (end - start));
    yield await readTensor(file.name, stored, { rows: [start, end] });
  }
}

/** All rows at once. */
export async function readVectors(vectors: Vectors, task: TaskOptions, dtype: string = FLOAT32.name): Promise<Tensor> {
  const whole = zeros([vectors.rows, vectors.columns], { dtype });
  let done = 0;
  for await (const slab of slabsOf(vectors, advancing(task, 'read', vectors.stored.byteLength)))
    slab.to(dtype, { out: whole.slice(done, (done += slab.shape[0])) });
  return whole;
}

/** Those of the wanted rows, if the file has ids for these vectors. */
export async function idsOf(
  { file: { ids }, rows }: Vectors,
  isWanted: (row: number) => boolean,
): Promise<Map<number, RowId> | undefined> {
  if (ids?.count !== rows) return undefined;
  const found = new Map<number, RowId>();
  let row = 0;
  for await (const batch of ids.batches()) {
    for (const id of batch) {
      if (isWanted(row)) found.set(row, id);
      row++;
    }
  }
  return found;
}
