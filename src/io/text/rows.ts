/** Text is parsed once, when it is opened. Its rows are kept as bytes, which can then be read like any tensor's. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import { FLOAT32, formatOf } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { sameShape } from '../../ops/shapes.js';
import { tensor } from '../../tensor/creation.js';
import { readBytes } from '../bytes/source.js';
import { Spool } from '../bytes/spool.js';
import { leftOutNote, type RowColumns } from '../columns/types.js';
import type { Contents, ReadContext, RowIds } from '../format.js';
import type { RowId } from '../options.js';
import { fileError } from '../messages.js';
import type { ReaderOptions } from '../options.js';
import { checkStoredShape } from '../stored/entries.js';
import { ColumnSpool } from './column-spool.js';
import { misfitIn } from './numbers.js';

/** The name of vectors that have none in the file. */
export const USUAL_NAME = 'embedding';
const BATCH_VALUES = 1 << 16;
const BATCH_ID_CHARACTERS = 1 << 15;

function describeRow(shape: readonly number[]): string {
  if (shape.length === 1) return `${shape[0]} value${shape[0] === 1 ? '' : 's'}`;
  return shape.length === 0 ? 'a single number' : `shape ${show(shape)}`;
}

export function skippedNote(skipped: number, kept: number): string {
  return `${skipped} of ${kept + skipped} rows lack values, and were left out`;
}

export class Rows {
  /** The rows' other columns. */
  readonly others: ColumnSpool;
  count = 0;
  /** Rows with no vector that were left out. */
  skipped = 0;
  readonly #missing: ReaderOptions['missing'];
  /** Rows of NaN that wait for a row to show how long they are. */
  #waiting = 0;
  readonly #file: string;
  readonly #format: Format;
  readonly #misfit: (value: number) => string | undefined;
  readonly #fail: (problem: string) => Error;
  readonly #spools: { values: Spool; ids: Spool };
  #rowShape?: readonly number[];
  #values = new Float64Array(1 << 10);
  #filled = 0;
  #ids: RowId[] = [];
  #idCharacters = 0;
  /** Of each batch of ids, which is spooled as a JSON array. */
  readonly #idBatches: { start: number; length: number }[] = [];
  #idCount = 0;

  /** `fail` makes an error that names the line being read. */
  constructor(file: string, { options, textDtype, own }: ReadContext, fail: (problem: string) => Error) {
    this.#file = file;
    this.#format = formatOf(file, options.dtype ?? textDtype ?? options.base64Dtype ?? FLOAT32.name);
    this.#missing = options.missing;
    this.#misfit = misfitIn(this.#format);
    this.#fail = fail;
    this.others = new ColumnSpool(own(new Spool(file)));
    this.#spools = { values: own(new Spool(file)), ids: own(new Spool(file)) };
  }

  addValue(value: number): void {
    const problem = this.#misfit(value);
    if (problem) throw this.#fail(`${problem}; choose another with ${option('dtype')}`);
    if (this.#filled === this.#values.length) {
      const larger = new Float64Array(2 * this.#filled);
      larger.set(this.#values);
      this.#values = larger;
    }
    this.#values[this.#filled++] = value;
  }

  addId(id: RowId): void {
    this.#ids.push(id);
    this.#idCharacters += typeof id === 'string' ? id.length + 1 : 8;
    this.#idCount++;
  }

  endRow(shape: readonly number[]): void {
    if (!this.#rowShape && this.#waiting > 0) {
      const own = this.#values.slice(0, this.#filled);
      this.#filled = 0;
      this.#addNaNs(this.#waiting * own.length);
      for (const value of own) this.addValue(value);
    }
    if (!sameShape((this.#rowShape ??= shape), shape)) {
      throw this.#fail(`has ${describeRow(shape)}, but the rows before it have ${describeRow(this.#rowShape)}`);
    }
    this.count++;
  }

  /** A row that has no vector, as the option `missing` has it. */
  addMissing(id: RowId | undefined): void {
    if (this.#missing !== 'nan') return void this.skipped++;
    if (id !== undefined) this.addId(id);
    if (this.#rowShape) this.#addNaNs(product(this.#rowShape));
    else this.#waiting++;
    this.count++;
  }

  #addNaNs(count: number): void {
    for (let at = 0; at < count; at++) this.addValue(NaN);
  }

  /** Whether it is time to call `flush`. */
  get full(): boolean {
    return this.#filled >= BATCH_VALUES || this.#idCharacters >= BATCH_ID_CHARACTERS || this.others.full;
  }

  async flush(last = false): Promise<void> {
    // Eight elements of any dtype fill whole bytes.
    const taken = last ? this.#filled : this.#filled - (this.#filled % 8);
    await this.#spools.values.append(tensor(this.#values.subarray(0, taken), { dtype: this.#format.name }).toBytes());
    this.#values.copyWithin(0, taken, this.#filled);
    this.#filled -= taken;
    await this.others.flush();
    if (this.#ids.length === 0) return;
    const bytes = new TextEncoder().encode(JSON.stringify(this.#ids));
    this.#idBatches.push({ start: this.#spools.ids.byteLength, length: bytes.length });
    [this.#ids, this.#idCharacters] = [[], 0];
    await this.#spools.ids.append(bytes);
  }

  /** `amend` makes the file's columns of those that came with its rows. */
  async finish(
    names: { tensor?: string; ids?: string },
    notes: string[] = [],
    amend: (own: RowColumns | undefined, taken: readonly unknown[]) => RowColumns | undefined = (own) => own,
  ): Promise<Contents> {
    const { tensor: name = USUAL_NAME, ids: idName } = names;
    if (!this.#rowShape) throw fileError('INVALID_FILE', this.#file, 'has no rows of numbers');
    if (idName !== undefined && this.#idCount !== this.count) {
      throw fileError('INVALID_FILE', this.#file, `has ${this.#idCount} ids for ${this.count} rows`);
    }
    const shape = [this.count, ...this.#rowShape];
    checkStoredShape(this.#file, name, shape);
    await this.flush(true);
    const { values } = this.#spools;
    const readInto = values.readInto.bind(values);
    const columns = amend(this.others.finish(this.count, [name, idName]), [name, idName]);
    return {
      tensors: [{ name, dtype: this.#format.name, shape, byteLength: values.byteLength, readInto }],
      metadata: {},
      isText: true,
      ids: idName === undefined ? undefined : this.#rowIds(idName),
      columns,
      notes: [
        ...notes,
        ...(this.skipped > 0 ? [skippedNote(this.skipped, this.count)] : []),
        ...(columns?.unread ? [leftOutNote(columns.unread)] : []),
      ],
    };
  }

  #rowIds(name: string): RowIds {
    const [spool, batches] = [this.#spools.ids, this.#idBatches];
    return {
      name,
      count: this.#idCount,
      async *batches() {
        for (const { start, length } of batches) {
          yield JSON.parse(new TextDecoder().decode(await readBytes(spool, start, length))) as RowId[];
        }
      },
    };
  }
}
