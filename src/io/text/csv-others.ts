/** A table's columns that hold neither the ids nor the values. */
import { times } from '../../core/numbers.js';
import { isNested, valueText } from '../columns/plain.js';
import { isAbsent, type ColumnRow, type ColumnType, type RowColumns } from '../columns/types.js';
import { textCell, unguarded } from './csv-cells.js';
import type { Columns } from './csv-order.js';
import { floatText } from './numbers.js';

export function otherColumns({ width, id, values }: Columns): number[] {
  if (values.length + Number(id !== undefined) === width) return [];
  const read = new Set([id, ...values]);
  return times(width, (column) => column).filter((column) => !read.has(column));
}

/** Whether a cell under an empty header says nothing: it is empty, or pandas' number for its row. */
export const isFiller = (cell: string, column: number): boolean => (column === 0 ? /^\s*\d*\s*$/ : /^\s*$/).test(cell);

/** A cell is a number only if it would be written the same again, so 007 and 1.10 stay text. */
export function meaningOf(cell: unknown): unknown {
  const text = ((cell as string | null) ?? '').trim();
  if (text === '') return null;
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  const number = Number(text);
  if (/^-?[1-9]\d{15,19}$/.test(text) && !Number.isSafeInteger(number)) return BigInt(text);
  return Number.isFinite(number) && [String(number), floatText(number)].includes(text) ? number : text;
}

/** From cells as they were spooled, less the `fillers`. A column that is not all numbers or all truth values is text. */
export function withMeanings(spooled: RowColumns, fillers: ReadonlySet<number>): RowColumns | undefined {
  const { fields, count, batches } = spooled;
  if (spooled.unread) return spooled;
  const kept = [...fields.keys()].filter((at) => !fillers.has(at));
  if (kept.length === 0) return undefined;
  const isTyped = fields.map(({ type: { kind } }) => kind === 'number' || kind === 'boolean');
  return {
    fields: kept.map((at) => (isTyped[at] ? fields[at] : { name: fields[at].name, type: { kind: 'string' } })),
    count,
    async *batches(): AsyncGenerator<ColumnRow[]> {
      for await (const batch of batches())
        yield batch.map((row) =>
          kept.map((at) => (isTyped[at] ? meaningOf(row[at]) : row[at] && unguarded(row[at] as string))),
        );
    },
  };
}

/** A spreadsheet should take numbers and dates for what they are, and nothing else. */
export function otherCell(type: ColumnType, value: unknown, delimiter: string): string {
  if (isAbsent(value)) return '';
  const text = valueText(type, value);
  return type.kind === 'string' || type.kind === 'binary' || isNested(type) ? textCell(text, delimiter) : text;
}
