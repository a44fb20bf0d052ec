/** The lists that an object has beside its rows, as Chroma's `documents` are. One with an item for each record is a column. */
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
import { Cursor } from '../stored/cursor.js';
import { ColumnSpool } from './column-spool.js';
import type { Path } from './json-paths.js';

/** Under these, NumPy's, pandas' and Chroma's users describe the array, whatever its number of rows. */
const DESCRIBING_KEY = /(^|\.)(shape|columns|included)$/;
const BATCH_ROWS = 1 << 8;

export class List {
  readonly path: Path;
  readonly name: string;
  readonly items: ColumnSpool;
  length = 0;
  /** Whether each item is its own place, as in pandas' default index. */
  isCounting = true;
  /** Whether it is also in the text of the object that holds it, which proves to be a row or metadata. */
  isInRecord = false;

  constructor(path: Path, spool: Spool) {
    this.path = path;
    this.name = path.join('.');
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

  constructor(spool: Spool) {
    this.#spool = spool;
  }

  /** Of too many, one more than the limit is kept. */
  start(path: Path): List | undefined {
    if (this.#lists.length > MOST_COLUMNS) return undefined;
    this.#lists.push(new List(path, this.#spool));
    return this.#lists.at(-1);
  }

  /** The next record of the list of rows gave so many. */
  addRecord(rows: number): void {
    this.#records ??= 0;
    if (rows !== 1) this.#rowCounts.set(this.#records, rows);
    this.#records++;
  }

  /** Those that have an item for each record. The others are metadata. */
  get ofRows(): List[] {
    return this.#lists.filter(({ name, length }) => length === this.#records && !DESCRIBING_KEY.test(name));
  }

  /** The records' own columns, and then the lists. `taken` are the names of the vectors and the ids. */
  joinedTo(own: RowColumns | undefined, count: number, taken: readonly unknown[]): RowColumns | undefined {
    const { ofRows } = this;
    const records = this.#records;
    if (own?.unread) return own;
    const names = this.#lists.filter((list) => !list.isInRecord && !ofRows.includes(list)).map(({ name }) => name);
    const unread = names.length > 0 ? { names, reason: 'they are lists too long for one record' } : undefined;
    const ownAlone = unread ? (own ? { ...own, unread } : onlyUnread(unread, count)) : own;
    if (records === undefined) return ownAlone;
    const lists = ofRows
      .filter(({ name, isCounting }) => !(isCounting && name === 'index'))
      .map(({ items }) => items.finish(records, [])!);
    const fields = [own ?? [], lists].flat().flatMap((each) => each.fields);
    if (Math.max(fields.length, this.#lists.length) > MOST_COLUMNS)
      return onlyUnread(tooMany([...(own?.fields ?? []), ...this.#lists].map(({ name }) => name)), count);
    if (lists.length === 0) return ownAlone;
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
    return { fields: withDistinctNames(fields, taken), unread, count, batches };
  }
}
