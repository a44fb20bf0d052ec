/** Keeps the other columns of a text file as it is parsed. Any row may bring a new one. */
import { readBytes } from '../bytes/source.js';
import type { Spool } from '../bytes/spool.js';
import { TypeFinder } from '../columns/inferring.js';
import { jsonText } from '../columns/plain.js';
import {
  emptyRows,
  MOST_COLUMNS,
  onlyUnread,
  tooMany,
  withDistinctNames,
  type ColumnRow,
  type RowColumns,
} from '../columns/types.js';
import { parseExactly } from '../json.js';

const BATCH_CHARACTERS = 1 << 16;

/** A row's number, and its values by their columns' numbers. */
type Spooled = [row: number, values: Record<number, unknown>];

export class ColumnSpool {
  readonly #spool: Spool;
  readonly #columns = new Map<string, { at: number; finder: TypeFinder }>();
  /** Of each batch, which is spooled as a JSON array. */
  readonly #batches: { start: number; length: number }[] = [];
  #waiting: string[] = [];
  #characters = 0;

  constructor(spool: Spool) {
    this.#spool = spool;
  }

  /** Rows come in order, and one that is passed over has no values. Types are found from what `meaningOf` gives. */
  add(row: number, members: readonly [name: string, value: unknown][], meaningOf = (value: unknown) => value): void {
    if (members.length === 0 || this.#overflowed) return;
    const values: Spooled[1] = {};
    for (const [name, value] of members) {
      if (!this.#columns.has(name)) this.#columns.set(name, { at: this.#columns.size, finder: new TypeFinder() });
      if (this.#overflowed) return;
      const { at, finder } = this.#columns.get(name)!;
      finder.add(meaningOf(value));
      values[at] = value;
    }
    const text = jsonText([row, values]);
    this.#waiting.push(text);
    this.#characters += text.length;
  }

  /** Whether there are too many columns, so that none is kept. */
  get #overflowed(): boolean {
    return this.#columns.size > MOST_COLUMNS;
  }

  get full(): boolean {
    return this.#characters >= BATCH_CHARACTERS;
  }

  async flush(): Promise<void> {
    if (this.#waiting.length === 0) return;
    const bytes = new TextEncoder().encode(`[${this.#waiting.join(',')}]`);
    this.#batches.push({ start: this.#spool.byteLength, length: bytes.length });
    [this.#waiting, this.#characters] = [[], 0];
    await this.#spool.append(bytes);
  }

  /** After the last `flush`. `taken` are the names of the vectors and the ids. */
  finish(count: number, taken: readonly (string | undefined)[]): RowColumns | undefined {
    if (this.#columns.size === 0) return undefined;
    if (this.#overflowed) return onlyUnread(tooMany([...this.#columns.keys()]), count);
    const found = Array.from(this.#columns, ([name, { finder }]) => ({ name, type: finder.type }));
    const [spool, places] = [this.#spool, this.#batches];
    async function* batches(): AsyncGenerator<ColumnRow[]> {
      let done = 0;
      for (const { start, length } of places) {
        let rows: ColumnRow[] = [];
        const spooled = parseExactly(new TextDecoder().decode(await readBytes(spool, start, length))) as Spooled[];
        for (const [row, values] of spooled) {
          if (row > done) {
            yield rows;
            yield* emptyRows(row - done);
            [rows, done] = [[], row];
          }
          rows.push(found.map((_, at) => values[at]));
          done++;
        }
        yield rows;
      }
      yield* emptyRows(count - done);
    }
    return { fields: withDistinctNames(found, taken), count, batches };
  }
}
