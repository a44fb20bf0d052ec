/** A Parquet or Arrow table as a tensor, its ids and its other columns. */
import { show } from '../../core/errors.js';
import type { ByteSource } from '../bytes/byte-source.js';
import {
  leftOutNote,
  MOST_COLUMNS,
  onlyUnread,
  tooMany,
  withDistinctNames,
  type RowColumns,
  type UnreadColumns,
} from '../columns/types.js';
import type { Contents, FormatReader, ReadContext, RowIds } from '../format.js';
import { isRowId } from '../ids.js';
import { fileError, quote } from '../messages.js';
import type { RowId } from '../options.js';
import { skippedNote } from '../text/rows.js';
import { chooseIds, chooseVectors } from './choosing.js';
import { ownMetadata } from './metadata.js';
import { damaged, rowsOf, valuesOf, type ReadableColumn, type StoredColumn, type StoredTable } from './table.js';
import { Vectors } from './vectors.js';

function unreadAmong(others: readonly StoredColumn[]): UnreadColumns | undefined {
  if (others.length > MOST_COLUMNS) return tooMany(others.map(({ name }) => name));
  const names = others.filter(({ decoding }) => !decoding).map(({ name }) => name);
  return names.length > 0 ? { names, reason: 'their types are not read' } : undefined;
}

async function contentsOfTable(table: StoredTable, context: ReadContext): Promise<Contents> {
  const { file, groups } = table;
  const chosen = chooseVectors(table, context.options.field);
  const rest = table.columns.filter((column) => !chosen.columns.includes(column as ReadableColumn));
  const readable = rest.filter((column): column is ReadableColumn => column.decoding !== undefined);
  const idColumn = chooseIds(file, readable, context.options.id);
  const unread = unreadAmong(rest.filter((column) => column !== idColumn));
  const others = (unread?.names.length ?? 0) > MOST_COLUMNS ? [] : readable.filter((column) => column !== idColumn);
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
    unread,
    count,
    batches: () =>
      kept(
        (group) => rowsOf(table, others, group),
        (row) => row,
      ),
  };
  const skipped = vectors.skipped.reduce((total, { size }) => total + size, 0);
  return {
    tensors: [stored],
    metadata: ownMetadata(table.metadata),
    ids,
    columns: others.length > 0 ? columns : unread && onlyUnread(unread, count),
    notes: [...(skipped > 0 ? [skippedNote(skipped, count)] : []), ...(unread ? [leftOutNote(unread)] : [])],
  };
}

/** `tableIn` reads the schema. */
export function tableReader(tableIn: (source: ByteSource) => Promise<StoredTable>): FormatReader {
  return {
    async read(source, context) {
      const table = await tableIn(source).catch((cause: unknown) => Promise.reject(damaged(source.name, cause)));
      return contentsOfTable(table, context);
    },
  };
}
