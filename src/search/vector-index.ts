import { checkFlag, readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import type { Destination } from '../io/bytes/sink.js';
import type { RowId } from '../io/options.js';
import type { TaskOptions } from '../io/progress.js';
import type { Metric } from '../ops/search.js';
import { invalidShape } from '../ops/shapes.js';
import type { Tensor } from '../tensor/tensor.js';
import { readBatch } from './batch.js';
import { exportRows } from './exporting.js';
import { idText, readIdList, readVectorRows } from './inputs.js';
import { openState } from './opening.js';
import {
  readTaskOptions,
  type CloseIndexOptions,
  type ExportIndexOptions,
  type Hit,
  type IndexOptions,
  type IndexRow,
  type IndexSearchOptions,
  type OpenIndexOptions,
  type SaveIndexOptions,
  type UpsertOptions,
  type Vector,
  type Vectors,
} from './options.js';
import { findHits } from './queries/finding.js';
import { readVectors } from './rows/finer.js';
import { idAt, indexRows, liveRows, readData, rowsWithIds, sizeOf, type Part, type Picked } from './rows/segment.js';
import { packTexts } from './rows/texts.js';
import { readSettings, SETTING_NAMES } from './settings.js';
import { State, type Change } from './state.js';
import { deleted, tidied, upserted } from './updating.js';

function saving(compact: boolean): Change {
  return async (update, parts) =>
    update.writer!.save(await tidied(update, parts, compact ? 'compacting' : 'saving'), update);
}

function rowWithId(operation: string, parts: readonly Part[], id: unknown): Picked | undefined {
  const found = rowsWithIds(parts, packTexts([idText(operation, id)]));
  const at = found.findIndex(({ length }) => length > 0);
  return at < 0 ? undefined : { segment: parts[at].segment, rows: new Int32Array(found[at]) };
}

/**
 * Vectors by id, each with a small JSON value, in a folder or in memory. A search scans their codes, and scores the best again
 * by a finer copy. Writes take effect in the order of their calls, each wholly or not at all.
 * @example
 * ```ts
 * const index = await VectorIndex.open('animals', { dimensions: 2 });
 * await index.upsert(['cat', 'eel'], [[1, 0], [0, 1]], { data: [{ legs: 4 }, { legs: 0 }] });
 * await index.search([2, 0], { k: 1 }); // => [{ id: 'cat', score: 1, data: { legs: 4 } }]
 * await index.close();
 * ```
 */
export class VectorIndex<Data = unknown> {
  readonly #state: State;

  private constructor(state: unknown) {
    if (!(state instanceof State))
      throw new DemitensorError(
        'INVALID_ARGUMENT',
        'VectorIndex: use VectorIndex.open() or VectorIndex.inMemory() to make one',
      );
    this.#state = state;
  }

  /**
   * Opens the index in a folder, or makes one there if `dimensions` is given. A folder has one writer at a time, and any
   * number of readers. An http(s) URL of a folder opens read-only, also in a browser.
   * @example
   * ```ts
   * const writer = await VectorIndex.open('passages', { dimensions: 384, model: 'all-MiniLM-L6-v2' });
   * const reader = await VectorIndex.open('passages', { readOnly: true });
   * reader.dimensions; // => 384
   * await Promise.all([writer.close(), reader.close()]);
   * ```
   */
  static async open<Data = unknown>(place: string | URL, options?: OpenIndexOptions): Promise<VectorIndex<Data>> {
    return new VectorIndex(await openState(place, options));
  }

  /**
   * An empty index that has no files.
   * @example
   * ```ts
   * VectorIndex.inMemory({ dimensions: 384, dtype: 'rq2' }).size; // => 0
   * ```
   */
  static inMemory<Data = unknown>(options: IndexOptions & { dimensions: number }): VectorIndex<Data> {
    const operation = 'VectorIndex.inMemory';
    return new VectorIndex(new State(readSettings(operation, readOptions(operation, options, SETTING_NAMES)), []));
  }

  /** The number of rows. */
  get size(): number {
    return this.#state.size;
  }

  /** The length of each vector. */
  get dimensions(): number {
    return this.#state.settings.dimensions;
  }

  /** What the codes are. */
  get dtype(): string {
    return this.#state.settings.dtype;
  }

  /** What a score is. */
  get metric(): Metric {
    return this.#state.settings.metric;
  }

  /** The dtype of the finer copy, if there is one. */
  get rescore(): 'float16' | 'float32' | false {
    return this.#state.settings.rescore;
  }

  /** The model that made the vectors, if the index has been told. */
  get model(): string | undefined {
    return this.#state.settings.model;
  }

  /**
   * Adds rows, and replaces those that have the same ids, data included. The vectors and data must not change until it ends.
   * @example
   * ```ts
   * const index = VectorIndex.inMemory({ dimensions: 8 });
   * await index.upsert([1, 2, '2'], randn([3, 8], { seed: 1 }));
   * await index.upsert([2], randn([1, 8], { seed: 2 }), { data: ['newer'] });
   * index.size; // => 3
   * ```
   */
  async upsert(ids: readonly RowId[], vectors: Vectors, options?: UpsertOptions<Data>): Promise<void> {
    this.#checkWritable('upsert');
    const asked = readTaskOptions('upsert', options, ['data']);
    const batch = readBatch(this.#state.settings, ids, vectors, asked.data);
    await this.#state.write('upsert', asked, (update, parts) => upserted(update, parts, batch));
  }

  /**
   * Removes the rows with these ids, and says how many there were.
   * @example
   * ```ts
   * const index = VectorIndex.inMemory({ dimensions: 2 });
   * await index.upsert(['a', 'b'], [[1, 0], [0, 1]]);
   * await index.delete(['b', 'c']); // => 1
   * ```
   */
  async delete(ids: readonly RowId[] | ReadonlySet<RowId>, options?: TaskOptions): Promise<number> {
    this.#checkWritable('delete');
    const list = readIdList('delete', ids);
    let count = 0;
    await this.#state.write('delete', readTaskOptions('delete', options), async (update, parts) => {
      const rest = await deleted(update, parts, list);
      count = sizeOf(parts) - sizeOf(rest);
      return rest;
    });
    return count;
  }

  /**
   * Whether a row has the id.
   * @example
   * ```ts
   * const index = VectorIndex.inMemory({ dimensions: 2 });
   * await index.upsert([1], [[1, 0]]);
   * [index.has(1), index.has('1')]; // => [true, false]
   * ```
   */
  has(id: RowId): boolean {
    return rowWithId('has', this.#state.parts('has'), id) !== undefined;
  }

  /**
   * The row with the id, if there is one. Its vector is float32, and as near to what was given as the index keeps it.
   * @example
   * ```ts
   * const index = VectorIndex.inMemory({ dimensions: 2 });
   * await index.upsert(['a'], [[3, 4]]);
   * (await index.get('a'))?.vector.toArray(); // => [3, 4]
   * ```
   */
  async get(id: RowId): Promise<(IndexRow<Data> & { readonly vector: Tensor }) | undefined> {
    return this.#state.read('get', async (parts) => {
      const picked = rowWithId('get', parts, id);
      if (!picked) return undefined;
      const [row] = indexRows(picked, await readData(picked)) as IndexRow<Data>[];
      return { ...row, vector: (await readVectors(this.#state.settings, picked)).reshape([this.dimensions]) };
    });
  }

  /**
   * The ids that the index has now, in no set order. Writes while they are gone through do not show.
   * @example
   * ```ts
   * const index = VectorIndex.inMemory({ dimensions: 2 });
   * await index.upsert(['a', 7], [[1, 0], [0, 1]]);
   * new Set(index.ids()); // => new Set(['a', 7])
   * ```
   */
  ids(): IterableIterator<RowId> {
    function* idsIn(parts: readonly Part[]): Generator<RowId> {
      for (const part of parts) for (const row of liveRows(part)) yield idAt(part.segment, row);
    }
    return idsIn(this.#state.parts('ids'));
  }

  /**
   * The best `k` rows for a query, best first. It sees the writes that had ended when it was called, and no others.
   * @example
   * ```ts
   * const index = VectorIndex.inMemory<{ year: number }>({ dimensions: 2, metric: 'dot' });
   * await index.upsert(['a', 'b'], [[2, 0], [1, 0]], { data: [{ year: 1999 }, { year: 2024 }] });
   * await index.search([1, 0], { filter: { year: 2024 } }); // => [{ id: 'b', score: 1, data: { year: 2024 } }]
   * (await index.search([1, 0], { filter: ({ data }) => data.year < 2000 }))[0].id; // => 'a'
   * ```
   */
  async search(query: Vector, options?: IndexSearchOptions<Data>): Promise<Hit<Data>[]> {
    const { settings } = this.#state;
    const rows = readVectorRows('search', query, settings);
    if (rows.count !== 1) {
      const problem = `the query must be one vector of ${settings.dimensions} dimensions, not ${rows.count}`;
      throw invalidShape('search', `${problem}; searchMany takes several`);
    }
    return (await this.#state.read('search', (parts) => findHits(settings, parts, rows, options)))[0] as Hit<Data>[];
  }

  /**
   * What `search` gives for each of several queries, in less time. They must not change until it ends.
   * @example
   * ```ts
   * const index = VectorIndex.inMemory({ dimensions: 2 });
   * await index.upsert(['x', 'y'], [[1, 0], [0, 1]]);
   * (await index.searchMany([[0, 3], [3, 1]])).map(([best]) => best.id); // => ['y', 'x']
   * ```
   */
  async searchMany(queries: Vectors, options?: IndexSearchOptions<Data>): Promise<Hit<Data>[][]> {
    const { settings } = this.#state;
    const rows = readVectorRows('searchMany', queries, settings);
    return (await this.#state.read('searchMany', (parts) => findHits(settings, parts, rows, options))) as Hit<Data>[][];
  }

  /**
   * Writes what has changed, and syncs it. If it fails, the folder has the save before, and the index all that it had.
   * @example
   * ```ts
   * const index = await VectorIndex.open('notes', { dimensions: 2 });
   * await index.upsert(['a'], [[1, 0]]);
   * await index.save();
   * await index.close();
   * ```
   */
  async save(options?: SaveIndexOptions): Promise<void> {
    this.#checkWritable('save');
    const asked = readTaskOptions('save', options, ['compact']);
    if (!this.#state.writer)
      throw new DemitensorError(
        'UNSUPPORTED_OPERATION',
        'save: an index in memory has no folder; make one with VectorIndex.open',
      );
    await this.#state.write('save', asked, saving(checkFlag('save', 'compact', asked.compact)));
  }

  /**
   * Brings a read-only index up to its writer's last save, reading only the new files. Any other is up to date already.
   * @example
   * ```ts
   * const writer = await VectorIndex.open('shared', { dimensions: 2 });
   * const reader = await VectorIndex.open('shared', { readOnly: true });
   * await writer.upsert(['a'], [[1, 0]]);
   * await writer.close();
   * await reader.refresh();
   * reader.size; // => 1
   * await reader.close();
   * ```
   */
  async refresh(options?: TaskOptions): Promise<void> {
    const { reader, writer, settings } = this.#state;
    const asked = readTaskOptions('refresh', options);
    await this.#state.write('refresh', asked, async (_, parts) =>
      reader && !writer ? (await reader.load({ ...settings, ...asked }, parts)).parts : parts,
    );
  }

  /**
   * Streams the rows to a file of any format that `save` of `demitensor/io` writes, such as a feed for Vespa or pgvector's
   * `COPY` text. It gives notes on the file, such as the columns that `COPY` needs.
   * @example
   * ```ts
   * const index = VectorIndex.inMemory({ dimensions: 2 });
   * await index.upsert(['a', 'b'], [[1, 0], [0, 1]]);
   * await index.export('rows.jsonl');
   * (await load('rows.jsonl')).ids; // => ['a', 'b']
   * ```
   */
  async export(destination: Destination, options?: ExportIndexOptions): Promise<string[]> {
    return this.#state.read('export', (parts) => exportRows(this.#state.settings, parts, destination, options));
  }

  /**
   * Waits for the calls under way, saves, and lets go of the folder. If saving fails, the index stays open.
   * @example
   * ```ts
   * const index = await VectorIndex.open('draft', { dimensions: 2 });
   * await index.upsert(['a'], [[1, 0]]);
   * await index.close({ save: false });
   * (await VectorIndex.open('draft', { readOnly: true })).size; // => 0
   * ```
   */
  async close(options?: CloseIndexOptions): Promise<void> {
    const asked = readTaskOptions('close', options, ['save']);
    const saves = checkFlag('close', 'save', asked.save ?? true) && this.#state.writer;
    await this.#state.close(asked, saves ? saving(false) : undefined);
  }

  #checkWritable(operation: string): void {
    const { reader, writer } = this.#state;
    if (reader && !writer)
      throw new DemitensorError(
        'READ_ONLY',
        `${operation}: the index is read-only; only one that is opened from a folder on disk, without readOnly, can be changed`,
      );
  }
}
