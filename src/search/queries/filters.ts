/** From a filter to the rows that it keeps. */
import { invalidArgument, isPlainObject } from '../../core/arguments.js';
import { isInstance } from '../../core/realms.js';
import { quote } from '../../io/messages.js';
import { inBackground, unlessAborted } from '../../io/waiting.js';
import { packingSteps, readIdList } from '../inputs.js';
import type { IndexRow } from '../options.js';
import { paced } from '../../core/pacing.js';
import { inBatches } from '../rows/column.js';
import { indexRows, liveRows, readData, rowsWithIds, type Part } from '../rows/segment.js';
import { packTexts, type Texts } from '../rows/texts.js';
import { fieldTable, isFieldValue, LONGEST_VALUE, rowsWithValues } from './fields.js';

export interface Filter {
  /** The rising live rows that it keeps of each part. */
  select(parts: readonly Part[], signal?: AbortSignal): Promise<Int32Array[]>;
  /** For a function, of which nothing is known without calling it. */
  readonly accepts?: (row: IndexRow) => boolean;
}

const OPERATION = 'search';

function union(lists: readonly ArrayLike<number>[]): Int32Array {
  const all = new Int32Array(lists.reduce((count, { length }) => count + length, 0));
  let filled = 0;
  for (const list of lists) all.set(list, (filled += list.length) - list.length);
  return all.sort().filter((row, at) => at === 0 || row !== all[at - 1]);
}

function includes(rising: Int32Array, row: number): boolean {
  let [low, high] = [0, rising.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (rising[middle] < row) low = middle + 1;
    else high = middle;
  }
  return rising[low] === row;
}

function byIds(ids: readonly unknown[]): Filter {
  return {
    async select(parts, signal) {
      const steps: number[][][] = [];
      for (const pack of packingSteps(OPERATION, ids))
        steps.push(await paced(signal, () => rowsWithIds(parts, pack())));
      const chosen: Int32Array[] = [];
      for (const at of parts.keys()) chosen.push(await paced(signal, () => union(steps.map((found) => found[at]))));
      return chosen;
    },
  };
}

function readValues(field: string, given: unknown): Texts {
  const values: unknown[] = Array.isArray(given) ? Array.from(given) : [given];
  if (values.every(isFieldValue)) return packTexts(values.map((value) => JSON.stringify(value)));
  const accepted = `a string of up to ${LONGEST_VALUE} characters, a finite number, a boolean, null or a list of those (a function can test anything else)`;
  throw invalidArgument(OPERATION, `the filter's ${quote(field)}`, accepted, given);
}

/** Each field has lists of rows, of which a row must be in one. The field with the fewest rows leads. */
function intersection(fields: readonly Int32Array[][], live?: Uint8Array): Int32Array {
  const countOf = (lists: Int32Array[]): number => lists.reduce((count, { length }) => count + length, 0);
  const [fewest, ...others] = fields.toSorted((a, b) => countOf(a) - countOf(b));
  const rows = fewest.length === 1 ? fewest[0] : union(fewest);
  if (!live && others.length === 0) return rows;
  return rows.filter(
    (row) => (!live || live[row]) && others.every((lists) => lists.some((list) => includes(list, row))),
  );
}

function byFields(fields: readonly (readonly [string, Texts])[]): Filter {
  return {
    async select(parts, signal) {
      const chosen: Int32Array[] = [];
      for (const { segment, live } of parts) {
        const lists: Int32Array[][] = [];
        for (const [field, wanted] of fields)
          lists.push(rowsWithValues(await unlessAborted(fieldTable(segment, field), signal), wanted));
        chosen.push(await paced(signal, () => intersection(lists, live)));
      }
      return chosen;
    },
  };
}

function byFunction(given: (row: IndexRow) => unknown): Filter {
  function accepts(row: IndexRow): boolean {
    const verdict = given(row);
    if (typeof (verdict as PromiseLike<unknown> | undefined)?.then !== 'function') return Boolean(verdict);
    // A promise would count as true.
    void inBackground(Promise.resolve(verdict));
    throw invalidArgument(OPERATION, "the filter's result", 'true or false', verdict);
  }
  async function select(parts: readonly Part[], signal?: AbortSignal): Promise<Int32Array[]> {
    const chosen: Int32Array[] = [];
    for (const part of parts) {
      const [{ segment }, kept] = [part, [] as number[]];
      for (const rows of inBatches(segment.data, liveRows(part))) {
        const data = await readData({ segment, rows });
        await paced(signal, () =>
          indexRows({ segment, rows }, data).forEach((row, at) => accepts(row) && kept.push(rows[at])),
        );
      }
      chosen.push(new Int32Array(kept));
    }
    return chosen;
  }
  return { select, accepts };
}

/** `undefined` keeps every row. */
export function readFilter(filter: unknown): Filter | undefined {
  if (filter === undefined) return undefined;
  if (typeof filter === 'function') return byFunction(filter as (row: IndexRow) => unknown);
  if (Array.isArray(filter) || isInstance(filter, Set)) return byIds(readIdList(OPERATION, filter));
  if (!isPlainObject(filter))
    throw invalidArgument(OPERATION, 'filter', "a list of ids, an object of fields' values, or a function", filter);
  const fields = Object.entries(filter).map(([field, values]) => [field, readValues(field, values)] as const);
  return fields.length > 0 ? byFields(fields) : undefined;
}
