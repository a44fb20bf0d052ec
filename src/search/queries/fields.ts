/** The rows of a segment by the value of a field of their data. A field's table is made when a filter first names it. */
import { isRecord } from '../../io/json.js';
import { inBackground } from '../../io/waiting.js';
import { isJsonScalar } from '../inputs.js';
import { paced } from '../../core/pacing.js';
import { inBatches } from '../rows/column.js';
import { keysOf, lookUp, type Keys } from '../rows/keys.js';
import { liveRows, readData, wholePart, type Segment } from '../rows/segment.js';
import { packTexts, startIn, valueAt, type Texts } from '../rows/texts.js';

export interface FieldTable {
  /** As JSON. */
  readonly values: Keys;
  /** The rising rows of one value after those of another, and where each value's end. */
  readonly rows: Int32Array;
  readonly ends: Uint32Array;
}

const MOST_TABLES = 16;
/** Longer texts are left out of tables, which would otherwise be as large as the data. */
export const LONGEST_VALUE = 1 << 10;

export const isFieldValue = (value: unknown): boolean =>
  typeof value === 'string' ? value.length <= LONGEST_VALUE : isJsonScalar(value);

/** By a segment's ids, which it keeps when it moves to a file. The table that was used last comes last. */
const tables = new WeakMap<Keys, Map<string, Promise<FieldTable>>>();

/** A list has each of its items. */
function valuesIn(data: unknown, field: string): unknown[] {
  const value = isRecord(data) && Object.hasOwn(data, field) ? data[field] : [];
  return (Array.isArray(value) ? [...new Set(value)] : [value]).filter(isFieldValue);
}

async function makeTable(segment: Segment, field: string): Promise<FieldTable> {
  const byValue = new Map<unknown, number[]>();
  for (const rows of inBatches(segment.data, liveRows(wholePart(segment)))) {
    const data = await readData({ segment, rows });
    await paced(undefined, () =>
      rows.forEach((row, at) => {
        for (const value of valuesIn(valueAt(data, at), field))
          (byValue.get(value) ?? byValue.set(value, []).get(value)!).push(row);
      }),
    );
  }
  const values = await paced(undefined, () =>
    keysOf(packTexts(Array.from(byValue.keys(), (value) => JSON.stringify(value)))),
  );
  return paced(undefined, () => {
    const lists = [...byValue.values()];
    let end = 0;
    const ends = new Uint32Array(lists.map(({ length }) => (end += length)));
    const rows = new Int32Array(end);
    lists.forEach((list, at) => rows.set(list, startIn(ends, at)));
    return { values, rows, ends };
  });
}

/** Searches share the making of a table, so no one's signal stops it. */
export function fieldTable(segment: Segment, field: string): Promise<FieldTable> {
  const own = tables.get(segment.ids) ?? new Map<string, Promise<FieldTable>>();
  tables.set(segment.ids, own);
  const table =
    own.get(field) ??
    inBackground(makeTable(segment, field).catch((error) => (own.delete(field), Promise.reject(error))));
  own.delete(field);
  own.set(field, table);
  if (own.size > MOST_TABLES) own.delete(own.keys().next().value!);
  return table;
}

/** For each of the wanted values that any row has, those rows. */
export function rowsWithValues({ values, rows, ends }: FieldTable, wanted: Texts): Int32Array[] {
  return lookUp(values, wanted).map((value) => rows.subarray(startIn(ends, value), ends[value]));
}
