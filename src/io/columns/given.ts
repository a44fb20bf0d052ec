/** Columns from a program's own values. */
import { invalidArgument } from '../../core/arguments.js';
import { DemitensorError } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { isRecord, MOST_LEVELS } from '../json.js';
import { quote } from '../messages.js';
import { TypeFinder } from './inferring.js';
import { isAbsent, type ColumnRow, type RowColumns } from './types.js';

const BATCH_ROWS = 1 << 10;

/** Goes through the rows once, to count them and to find each column's type. */
export async function inferredColumns(names: readonly string[], batches: RowColumns['batches']): Promise<RowColumns> {
  const finders = names.map(() => new TypeFinder());
  let count = 0;
  for await (const batch of batches()) {
    for (const row of batch) finders.forEach((finder, at) => finder.add(row[at]));
    count += batch.length;
  }
  return { fields: names.map((name, at) => ({ name, type: finders[at].type })), count, batches };
}

function isColumnValue(value: unknown, levels = 0): boolean {
  if (Array.isArray(value) || isRecord(value))
    return levels < MOST_LEVELS && Object.values(value).every((each) => isColumnValue(each, levels + 1));
  return (
    isAbsent(value) || value instanceof Uint8Array || ['string', 'number', 'bigint', 'boolean'].includes(typeof value)
  );
}

/** Checks the option `columns`. */
export async function readColumns(operation: string, given: unknown): Promise<RowColumns | undefined> {
  if (given === undefined) return undefined;
  if (!isRecord(given)) throw invalidArgument(operation, 'columns', 'an object of arrays', given);
  const names = Object.keys(given);
  const lists = names.map((name): unknown[] => {
    const [list, subject] = [given[name], `column ${quote(name)}`];
    if (!Array.isArray(list)) throw invalidArgument(operation, subject, 'an array', list);
    const row = list.findIndex((value) => !isColumnValue(value));
    if (row < 0) return list;
    throw invalidArgument(operation, `row ${row} of ${subject}`, 'a JSON value, a bigint or a Uint8Array', list[row]);
  });
  if (lists.length === 0) return undefined;
  const count = lists[0].length;
  const odd = lists.findIndex(({ length }) => length !== count);
  if (odd >= 0) {
    const problem = `column ${quote(names[odd])} has ${lists[odd].length} values, but ${quote(names[0])} has ${count}`;
    throw new DemitensorError('INVALID_SHAPE', `${operation}: ${problem}`);
  }
  function* batches(): Generator<ColumnRow[]> {
    for (let first = 0; first < count; first += BATCH_ROWS)
      yield times(Math.min(BATCH_ROWS, count - first), (row) => lists.map((list) => list[first + row]));
  }
  return inferredColumns(names, batches);
}
