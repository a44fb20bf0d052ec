/** Puts a nested column's rows together. Each of its leaves has pages of its own, which may end inside a row. */
import type { DecodedArray, SchemaTree } from 'hyparquet';
import { assembleColumn } from 'hyparquet/src/assemble.js';
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from 'hyparquet/src/schema.js';
import { MOST_NUMBERS, PARSERS, type Page } from './pages.js';

/** As Parquet has them: a pair of levels for each value or null, and then the values alone. */
interface Levels {
  readonly values: DecodedArray;
  readonly definitionLevels: Uint8Array;
  readonly repetitionLevels: Uint8Array;
}

function joined<T extends DecodedArray>(first: DecodedArray, second: T): T {
  if (first.length === 0) return second;
  if (Array.isArray(second)) return [...first, ...second] as T;
  const both = new (second.constructor as Float64ArrayConstructor)(first.length + second.length);
  both.set(first as Float64Array);
  both.set(second as Float64Array, first.length);
  return both as unknown as T;
}

const part = (values: DecodedArray, start: number, end?: number): DecodedArray =>
  Array.isArray(values) ? values.slice(start, end) : values.subarray(start, end);

export class Leaf {
  readonly path: string;
  readonly #depth: number;
  readonly #defined: number;
  readonly #pages: AsyncIterator<Page>;
  #held: Levels = { values: [], definitionLevels: new Uint8Array(0), repetitionLevels: new Uint8Array(0) };
  /** Where among the held levels each whole row ends. */
  #ends: number[] = [];
  #taken = { rows: 0, levels: 0, values: 0 };

  constructor(schemaPath: SchemaTree[], pages: AsyncIterator<Page>) {
    this.path = schemaPath.at(-1)!.path.join('.');
    this.#depth = getMaxRepetitionLevel(schemaPath);
    this.#defined = getMaxDefinitionLevel(schemaPath);
    this.#pages = pages;
  }

  /** Reads on until it has a whole row, and says how many it has: 0 at the end. */
  async fill(): Promise<number> {
    for (let done = false; this.#taken.rows === this.#ends.length && !done;) {
      const step = await this.#pages.next();
      const [page, held, taken] = [step.value as Required<Page> | undefined, this.#held, this.#taken];
      done = step.done === true;
      const rest = (levels: Uint8Array, more: unknown = new Uint8Array(0)): Uint8Array =>
        joined(levels.subarray(taken.levels), more as Uint8Array);
      const { values, definitionLevels, repetitionLevels } = (this.#held = {
        values: page?.data.length
          ? joined(part(held.values, taken.values), page.data)
          : part(held.values, taken.values),
        definitionLevels: rest(held.definitionLevels, page?.definitionLevels),
        repetitionLevels: rest(held.repetitionLevels, page?.repetitionLevels),
      });
      const length = this.#defined > 0 ? definitionLevels.length : values.length;
      if (length > 2 * MOST_NUMBERS) throw new Error('a row does not end');
      [this.#ends, this.#taken] = [[], { rows: 0, levels: 0, values: 0 }];
      if (this.#depth === 0) for (let end = 1; end <= length; end++) this.#ends.push(end);
      // A level of 0 starts a row, so the last row is known to be whole only at the end.
      else for (let end = 0; (end = repetitionLevels.indexOf(0, end + 1)) > 0;) this.#ends.push(end);
      if (this.#depth > 0 && done && length > 0) this.#ends.push(length);
    }
    return this.#ends.length - this.#taken.rows;
  }

  take(rows: number): Levels & { readonly ends: number[] } {
    const { values, definitionLevels, repetitionLevels } = this.#held;
    const from = this.#taken;
    const ends = this.#ends.slice(from.rows, from.rows + rows);
    const end = ends.at(-1)!;
    let count = end - from.levels;
    if (values.length < definitionLevels.length)
      for (let at = from.levels; at < end; at++) if (definitionLevels[at] !== this.#defined) count--;
    this.#taken = { rows: from.rows + rows, levels: end, values: from.values + count };
    return {
      values: part(values, from.values, from.values + count),
      definitionLevels: definitionLevels.subarray(from.levels, end),
      repetitionLevels: repetitionLevels.subarray(from.levels, end),
      ends: ends.map((each) => each - from.levels),
    };
  }
}

const BATCH_ROWS = 1 << 8;

/** `isList` says that the column is a list of its one leaf's values. */
export async function* nestedRows(
  column: SchemaTree,
  leaves: readonly Leaf[],
  isList: boolean,
): AsyncGenerator<unknown[]> {
  for (;;) {
    let rows = BATCH_ROWS;
    for (const leaf of leaves) rows = Math.min(rows, await leaf.fill());
    if (rows === 0) return;
    const taken = leaves.map((leaf) => leaf.take(rows));
    const [{ values, ends }] = taken;
    // Vectors with no nulls need not be gone through value by value.
    if (isList && values.length === ends.at(-1)) {
      yield ends.map((end, row) => part(values, ends[row - 1] ?? 0, end));
    } else {
      const pages = new Map(taken.map((each, at) => [leaves[at].path, { ...each, skipped: 0, data: [each.values] }]));
      yield assembleColumn(column, pages, PARSERS, 0, rows);
    }
  }
}
