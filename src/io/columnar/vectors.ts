/** A table's vectors as a tensor, which is decoded as it is read. */
import { option } from '../../core/audience.js';
import { sum } from '../../core/numbers.js';
import { FLOAT16, formatOf } from '../../formats/dtypes.js';
import { byteLengthOf } from '../../formats/format.js';
import { tensor } from '../../tensor/creation.js';
import { isAbsent, NUMBER_ARRAYS } from '../columns/types.js';
import type { ReadContext, StoredTensor } from '../format.js';
import { fileError, quote } from '../messages.js';
import { checkStoredShape } from '../stored/entries.js';
import { readerOfParts } from '../stored/parts.js';
import type { VectorColumns } from './choosing.js';
import { rowsOf, valuesOf, type StoredTable } from './table.js';

const CHUNK_VALUES = 1 << 18;

type Vector = ArrayLike<unknown> | null;

const isEmpty = (vector: Vector): boolean => !vector?.length;
const lacksValues = (vector: Vector): boolean => isEmpty(vector) || (Array.isArray(vector) && vector.some(isAbsent));

export class Vectors {
  readonly #table: StoredTable;
  readonly #chosen: VectorColumns;
  readonly #context: ReadContext;
  /** For each group, the places in it of the rows that are left out. */
  readonly skipped: Set<number>[];

  constructor(table: StoredTable, chosen: VectorColumns, context: ReadContext) {
    this.#table = table;
    this.#chosen = chosen;
    this.#context = context;
    this.skipped = table.groups.map(() => new Set());
  }

  /** Reads up to the first vector, for its length. To skip rows it reads them all, since the shape depends on it. */
  async open(): Promise<StoredTensor> {
    const [{ file, groups }, { name, dtype }] = [this.#table, this.#chosen];
    const width = await this.#survey();
    const counts = groups.map((count, group) => count - this.skipped[group].size);
    const shape = [sum(counts), width];
    checkStoredShape(file, name, shape);
    const rowBytes = byteLengthOf(formatOf(file, dtype), width);
    const readInto = readerOfParts(
      counts.map((count) => count * rowBytes),
      (group) => this.#chunksOf(group, width),
    );
    return { name, dtype, shape, byteLength: shape[0] * rowBytes, readInto };
  }

  #batchesOf(group: number): AsyncGenerator<readonly Vector[]> {
    const { columns } = this.#chosen;
    return columns.length > 1
      ? rowsOf(this.#table, columns, group)
      : (valuesOf(this.#table, columns[0], group) as AsyncGenerator<Vector[]>);
  }

  async #survey(): Promise<number> {
    const [{ file, groups }, { name, columns }] = [this.#table, this.#chosen];
    const skips = this.#context.options.missing === 'skip';
    let width = columns.length > 1 ? columns.length : undefined;
    for (let group = 0; group < groups.length && (skips || !width); group++) {
      let place = 0;
      for await (const batch of this.#batchesOf(group)) {
        this.#context.signal?.throwIfAborted();
        for (const vector of batch) {
          width ||= vector?.length;
          if (width && !skips) return width;
          if (skips && lacksValues(vector)) this.skipped[group].add(place);
          place++;
        }
      }
    }
    if (width || groups.every((count) => count === 0)) return width || (columns[0].length ?? 0);
    throw fileError('INVALID_FILE', file, `column ${quote(name)} has only nulls and empty lists`);
  }

  async *#chunksOf(group: number, width: number): AsyncGenerator<Uint8Array> {
    const { name, dtype } = this.#chosen;
    const step = Math.ceil(CHUNK_VALUES / width);
    let place = 0;
    const fail = (problem: string): Error => {
      const row = this.#table.groups.slice(0, group).reduce((total, count) => total + count, place);
      return fileError('INVALID_FILE', this.#table.file, `row ${row} of ${quote(name)} ${problem}`);
    };
    for await (const batch of this.#batchesOf(group)) {
      for (let first = 0; first < batch.length; first += step) {
        const some = batch.slice(first, first + step);
        const values = new NUMBER_ARRAYS[dtype](some.length * width) as Float64Array;
        let filled = 0;
        for (const vector of some) {
          if (!this.skipped[group].has(place)) values.set(this.#checked(vector, width, fail), width * filled++);
          place++;
        }
        const kept = values.subarray(0, filled * width);
        yield dtype === FLOAT16.name
          ? tensor(kept, { dtype }).toBytes()
          : new Uint8Array(kept.buffer, 0, kept.byteLength);
      }
    }
  }

  #checked(vector: Vector, width: number, fail: (problem: string) => Error): ArrayLike<number> {
    if (!isEmpty(vector) && vector!.length !== width)
      throw fail(`has ${vector!.length} values, but the first vector has ${width}`);
    if (!lacksValues(vector)) return vector as ArrayLike<number>;
    const hasNaN = this.#chosen.dtype.startsWith('float');
    if (hasNaN && this.#context.options.missing === 'nan')
      return Array.from({ length: width }, (_, at) => (vector?.[at] as number) ?? NaN);
    const problem = !vector ? 'is null' : isEmpty(vector) ? 'is an empty list' : 'has a null in it';
    const advice = hasNaN ? `, and ${option('missing', 'nan')} reads NaN` : '';
    throw fail(`${problem}; ${option('missing', 'skip')} leaves such rows out${advice}`);
  }
}
