/** From an index to a file of vectors, in memory that does not grow with the rows. */
import { checkFlag } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { outputFor } from '../io/bytes/sink.js';
import { familyOf, formatToWrite } from '../io/choosing.js';
import { inferredColumns } from '../io/columns/given.js';
import { MOST_COLUMNS, withDistinctNames, type ColumnRow, type RowColumns } from '../io/columns/types.js';
import { isRecord } from '../io/json.js';
import { fileError } from '../io/messages.js';
import { checkOptions, namesOf, WRITER_OPTIONS, type RowId } from '../io/options.js';
import { USUAL_NAME } from '../io/text/rows.js';
import { flattenTree } from '../io/tree.js';
import { writeFile } from '../io/writing.js';
import type { Tensor } from '../tensor/tensor.js';
import { readTaskOptions, type ExportIndexOptions } from './options.js';
import { paced } from '../core/pacing.js';
import { inBatches } from './rows/column.js';
import { readVectors } from './rows/finer.js';
import { idAt, liveRows, readData, rowsWithIds, sizeOf, type Part, type Picked } from './rows/segment.js';
import { packTexts, valueAt } from './rows/texts.js';
import type { Settings } from './settings.js';

const OPERATION = 'export';
const ID_NAME = 'id';
const VALUES_AT_A_TIME = 1 << 18;
/** In the others, all ids are text if one is. */
const KEEP_KINDS_OF_IDS = ['safetensors', 'gguf', 'json', 'jsonl'];

function* batchesOf(parts: readonly Part[], most = Infinity): Generator<Picked> {
  for (const part of parts) {
    for (const rows of inBatches(part.segment.data, liveRows(part)))
      for (let at = 0; at < rows.length; at += most)
        yield { segment: part.segment, rows: rows.subarray(at, at + most) };
  }
}

async function* idsOf(parts: readonly Part[], signal?: AbortSignal): AsyncGenerator<RowId[]> {
  for (const { segment, rows } of batchesOf(parts))
    yield await paced(signal, () => Array.from(rows, (row) => idAt(segment, row)));
}

async function* dataOf(parts: readonly Part[], signal?: AbortSignal): AsyncGenerator<unknown[]> {
  for (const picked of batchesOf(parts)) {
    const data = await readData(picked);
    yield await paced(signal, () => Array.from(picked.rows, (_, at) => valueAt(data, at)));
  }
}

async function checkDistinctAsText(file: string, parts: readonly Part[], signal?: AbortSignal): Promise<void> {
  for await (const ids of idsOf(parts, signal)) {
    const twins = rowsWithIds(parts, packTexts(ids.flatMap((id) => (typeof id === 'number' ? `"${id}"` : []))));
    const at = twins.findIndex(({ length }) => length > 0);
    if (at < 0) continue;
    const text = idAt(parts[at].segment, twins[at][0]);
    throw fileError(
      'INVALID_ARGUMENT',
      file,
      `cannot tell the id ${text} from ${show(text)}; JSON Lines and safetensors can`,
    );
  }
}

/** A column for each field if all the data is objects, and otherwise the one column `data`. */
async function columnsOf(parts: readonly Part[], signal?: AbortSignal): Promise<RowColumns | undefined> {
  const fields = new Set<string>();
  let isTable = true;
  for await (const batch of dataOf(parts, signal)) {
    for (const data of batch) {
      if (isRecord(data)) for (const field of Object.keys(data)) fields.add(field);
      else if (data !== undefined) isTable = false;
    }
    if (!(isTable &&= fields.size <= MOST_COLUMNS)) break;
  }
  const names = isTable ? [...fields] : ['data'];
  const cellsOf = (data: unknown): ColumnRow =>
    isTable ? names.map((name) => (isRecord(data) && Object.hasOwn(data, name) ? data[name] : undefined)) : [data];
  async function* batches(): AsyncGenerator<ColumnRow[]> {
    for await (const batch of dataOf(parts, signal)) yield batch.map(cellsOf);
  }
  if (names.length === 0) return undefined;
  const columns = await inferredColumns(names, batches);
  return { ...columns, fields: withDistinctNames(columns.fields, [USUAL_NAME, ID_NAME]) };
}

/** Gives the writer's notes. */
export async function exportRows(
  settings: Settings,
  parts: readonly Part[],
  destination: unknown,
  given: ExportIndexOptions | undefined,
): Promise<string[]> {
  const asked = readTaskOptions(OPERATION, given, ['dropData', ...namesOf(WRITER_OPTIONS)]);
  const { signal, onProgress } = asked;
  const dropData = checkFlag(OPERATION, 'dropData', asked.dropData);
  const output = outputFor(OPERATION, destination, { replace: true });
  const options = checkOptions(OPERATION, WRITER_OPTIONS, asked);
  const format = formatToWrite(OPERATION, output.name, options);
  if (!KEEP_KINDS_OF_IDS.includes(familyOf(format))) await checkDistinctAsText(output.name, parts, signal);
  const columns = dropData ? undefined : await columnsOf(parts, signal);
  if (columns && !format.holds?.includes('columns'))
    throw fileError(
      'INVALID_ARGUMENT',
      output.name,
      `${familyOf(format)} has no room for the rows' data; { dropData: true } leaves it out`,
    );

  const total = sizeOf(parts);
  async function* read(): AsyncGenerator<Tensor> {
    let done = 0;
    for (const picked of batchesOf(parts, Math.ceil(VALUES_AT_A_TIME / settings.dimensions))) {
      yield await paced(signal, () => readVectors(settings, picked));
      onProgress?.({ stage: 'rows', done: (done += picked.rows.length), total });
    }
  }
  const tensors = flattenTree({ [USUAL_NAME]: { dtype: 'float32', shape: [total, settings.dimensions], read } });
  const ids = { name: ID_NAME, count: total, batches: () => idsOf(parts, signal) };
  const { notes } = await writeFile(output, tensors, {
    format,
    options,
    metadata: {},
    ids,
    columns,
    required: ['ids', 'columns'],
    dropsColumns: 'dropData',
    signal,
  });
  return [...notes];
}
