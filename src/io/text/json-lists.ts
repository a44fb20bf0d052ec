/** The lists that an object has beside its rows, as Chroma's `documents` are. One with an item for each record is a column. */
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import type { Spool } from '../bytes/spool.js';
import {
  emptyRows,
  MOST_COLUMNS,
  onlyUnread,
  tooMany,
  withDistinctNames,
  type ColumnRow,
  type RowColumns,
} from '../columns/types.js';
import { isRecord } from '../json.js';
import { Cursor } from '../stored/cursor.js';
import { ColumnSpool } from './column-spool.js';

/** Under these, NumPy's, pandas' and Chroma's users describe the array, whatever its number of rows. */
const DESCRIBING_KEY = /(^|\.)(shape|columns|included)$/;
/** These say how the rows are stored or were sent. */
const ENVELOPE_KEY = /^(object|usage|d?type|dims?|dimensions?)$/i;
const BATCH_ROWS = 1 << 8;

export class List {
  readonly name: string;
  readonly items: ColumnSpool;
  length = 0;
  /** Whether each item is its own place, as in pandas' default index. */
  isCounting = true;
  /** Whether it is also in the record that holds it, should that prove to be a row. */
  isInRecord = false;

  constructor(name: string, spool: Spool) {
    this.name = name;
    this.items = new ColumnSpool(spool);
  }

  async add(item: unknown): Promise<void> {
    this.isCounting &&= item === this.length;
    this.items.add(this.length++, [[this.name, item]]);
    if (this.items.full) await this.items.flush();
  }
}

export class SideLists {
  readonly #spool: Spool;
  readonly #lists: List[] = [];
  /** How many records the list of rows has, if there is one. */
  #records?: number;
  /** By record, the number of its rows, where that is not 1. */
  readonly #rowCounts = new Map<number, number>();
  #outside: string[] = [];

  constructor(spool: Spool) {
    this.#spool = spool;
  }

  /** It gives nothing for a list that cannot be a column. Of too many, one more than the limit is kept. */
  start(name: string): List | undefined {
    if (DESCRIBING_KEY.test(name) || this.#lists.length > MOST_COLUMNS) return undefined;
    this.#lists.push(new List(name, this.#spool));
    return this.#lists.at(-1);
  }

  /** The next record of the list of rows gave so many. */
  addRecord(rows: number): void {
    this.#records ??= 0;
    if (rows !== 1) this.#rowCounts.set(this.#records, rows);
    this.#records++;
  }

  /** Takes what the object has beside its rows. All but its lists belongs to no row. */
  noteOutside(members: unknown): void {
    const says = (value: unknown): boolean =>
      isRecord(value) ? Object.values(value).some(says) : value !== null && !Array.isArray(value);
    this.#outside = Object.entries(members as object).flatMap(([key, value]) =>
      says(value) && !ENVELOPE_KEY.test(key) ? key : [],
    );
  }

  get notes(): string[] {
    const others = this.#lists.filter(({ length }) => length > 0 && length !== (this.#records ?? length));
    const leftOut = (what: string, names: string[]): string[] =>
      names.length > 0 ? [`${what} were left out: ${show(names)}`] : [];
    return [
      ...leftOut(
        'lists that do not have an item for each row',
        others.map(({ name }) => name),
      ),
      ...leftOut('members that belong to no row', this.#outside),
    ];
  }

  /** The records' own columns, and then the lists. `taken` are the names of the vectors and the ids. */
  joinedTo(own: RowColumns | undefined, count: number, taken: readonly unknown[]): RowColumns | undefined {
    const records = this.#records;
    if (own?.unread) return own;
    if (records === undefined) {
      const names = this.#lists.filter(({ isInRecord }) => !isInRecord).map(({ name }) => name);
      const unread = { names, reason: 'they are lists too long for one record' };
      return names.length === 0 ? own : own ? { ...own, unread } : onlyUnread(unread, count);
    }
    const lists = this.#lists
      .filter(({ name, length, isCounting }) => length === records && !(isCounting && name === 'index'))
      .map(({ items }) => items.finish(records, [])!);
    const fields = [own ?? [], lists].flat().flatMap((each) => each.fields);
    if (Math.max(fields.length, this.#lists.length) > MOST_COLUMNS)
      return onlyUnread(tooMany([...(own?.fields ?? []), ...this.#lists].map(({ name }) => name)), count);
    if (lists.length === 0) return own;
    const rowCounts = this.#rowCounts;
    async function* batches(): AsyncGenerator<ColumnRow[]> {
      const [rows, cursors] = [
        new Cursor(own?.batches() ?? emptyRows(count)),
        lists.map((list) => new Cursor(list.batches())),
      ];
      for (let first = 0; first < records!; first += BATCH_ROWS) {
        const length = Math.min(BATCH_ROWS, records! - first);
        const items: ColumnRow[][] = [];
        for (const cursor of cursors) items.push(await cursor.takeAll(length));
        const places = times(length, (at) => times(rowCounts.get(first + at) ?? 1, () => at)).flat();
        const starts = await rows.takeAll(places.length);
        yield places.map((at, row) => [
          ...times(fields.length - lists.length, (column) => starts[row][column]),
          ...items.map((list) => list[at][0]),
        ]);
      }
    }
    return { fields: withDistinctNames(fields, taken), count, batches };
  }
}
