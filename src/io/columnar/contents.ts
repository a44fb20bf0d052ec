/** A Parquet or Arrow table as a tensor, its ids and its other columns. */
import { show } from '../../core/errors.js';
import { MOST_COLUMNS, TOO_MANY_COLUMNS, withDistinctNames, type RowColumns } from '../columns/types.js';
import type { Contents, ReadContext, RowIds } from '../format.js';
import { isRowId } from '../ids.js';
import { fileError, quote } from '../messages.js';
import type { RowId } from '../options.js';
import { skippedNote } from '../text/rows.js';
import { chooseIds, chooseVectors } from './choosing.js';
import { rowsOf, valuesOf, type ReadableColumn, type StoredTable } from './table.js';
import { Vectors } from './vectors.js';

/** These describe the columns as one writer stored them, and would be false of any other file. */
const SCHEMA_KEY = /^(ARROW:|pandas$|huggingface$|geo$|r$|org\.apache\.|com\.apache\.|parquet\.|writer\.|iceberg\.)/;

export async function contentsOfTable(table: StoredTable, context: ReadContext): Promise<Contents> {
  const { file, groups } = table;
  const chosen = chooseVectors(table, context.options.field);
  const rest = table.columns.filter((column) => !chosen.columns.includes(column as ReadableColumn));
  const readable = rest.filter((column): column is ReadableColumn => column.decoding !== undefined);
  const idColumn = chooseIds(file, readable, context.options.id);
  const others = readable.filter((column) => column !== idColumn);
  const vectors = new Vectors(table, chosen, context);
  const stored = await vectors.open();
  const [count] = stored.shape;

  /** `change` is also given the row's number in the file. */
  async function* kept<From, To>(
    batchesOf: (group: number) => AsyncIterable<From[]>,
    change: (value: From, row: number) => To,
  ): AsyncGenerator<To[]> {
    for (let group = 0, first = 0; group < groups.length; first += groups[group++]) {
      let place = 0;
      for await (const batch of batchesOf(group)) {
        const some: To[] = [];
        for (const value of batch) {
          if (!vectors.skipped[group].has(place)) some.push(change(value, first + place));
          place++;
        }
        yield some;
      }
    }
  }

  function idOf(value: unknown, row: number): RowId {
    if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    if (isRowId(value)) return value;
    throw fileError('INVALID_FILE', file, `row ${row} of ${quote(idColumn!.name)} is ${show(value)}, which is no id`);
  }

  const ids: RowIds | undefined = idColumn && {
    name: idColumn.name,
    count,
    type: idColumn.decoding.type,
    batches: () => kept((group) => valuesOf(table, idColumn, group), idOf),
  };
  const fields = others.map(({ name, decoding: { type } }) => ({ name, type }));
  const columns: RowColumns = {
    fields: withDistinctNames(fields, [stored.name, ids?.name]),
    count,
    batches: () =>
      kept(
        (group) => rowsOf(table, others, group),
        (row) => row,
      ),
  };
  const unread = rest.filter(({ decoding }) => !decoding).map(({ name }) => name);
  const skipped = vectors.skipped.reduce((total, { size }) => total + size, 0);
  return {
    tensors: [stored],
    metadata: Object.fromEntries([...table.metadata].filter(([key]) => !SCHEMA_KEY.test(key))),
    ids,
    columns: others.length > 0 && others.length <= MOST_COLUMNS ? columns : undefined,
    notes: [
      ...(skipped > 0 ? [skippedNote(skipped, count)] : []),
      ...(unread.length > 0 ? [`columns of types that are not read were left out: ${show(unread)}`] : []),
      ...(others.length > MOST_COLUMNS ? [TOO_MANY_COLUMNS] : []),
    ],
  };
}
