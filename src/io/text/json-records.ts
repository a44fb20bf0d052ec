/** Turns JSON records into rows. The first record shows where the vector and the id are. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { findFormat, FLOAT32 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { MOST_AXES, sameShape } from '../../ops/shapes.js';
import { fromBytes } from '../../tensor/assembling.js';
import { Spool } from '../bytes/spool.js';
import { withDistinctNames } from '../columns/types.js';
import type { Contents, ReadContext } from '../format.js';
import type { RowId } from '../options.js';
import { chooseIdName, isRowId } from '../ids.js';
import { hasLongInteger, isRecord, parseWithLongIntegers, withLongIntegers } from '../json.js';
import { quote } from '../messages.js';
import type { ReaderOptions } from '../options.js';
import { isVespaField, operationKey, vespaValues } from '../vespa/documents.js';
import type { JsonCursor } from './json-cursor.js';
import { SideLists } from './json-lists.js';
import { membersBeside, type Member } from './json-others.js';
import {
  at,
  hasField,
  isIndexed,
  isNumbers,
  isRecordList,
  likeliest,
  pathOf,
  showsFailure,
  VECTOR_KEY,
  vectorsIn,
  type Path,
} from './json-paths.js';
import { parseNumber } from './numbers.js';
import { RowOrder } from './row-order.js';
import { Rows } from './rows.js';

/** Hex would decode as base64 too. The base64 of zeros is all letters. */
const isHex = (text: string): boolean =>
  text.length >= 16 && /^[\da-f]+$/i.test(text) && 4 * text.replace(/\D/g, '').length >= text.length;

function decoded(base64: string, format: Format): Float64Array | undefined {
  let text: string;
  try {
    text = atob(base64);
  } catch {
    return undefined;
  }
  if (text.length === 0 || (8 * text.length) % format.storageBits !== 0) return undefined;
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return format === FLOAT32
    ? Float64Array.from(new Float32Array(bytes.buffer))
    : fromBytes(bytes, { dtype: format.name }).toFloat64Array();
}

const holdsNull = (value: unknown): boolean =>
  value === null || (typeof value === 'object' && Object.values(value).some(holdsNull));
const indexOf = (record: unknown): number | undefined =>
  isRecord(record) && Number.isInteger(record.index) ? (record.index as number) : undefined;

type Names = { readonly field?: string; readonly id?: string };

/** How far a walk from a record to its vector has come, and the members that it has passed. */
interface Walk {
  readonly path: Path;
  readonly passed: readonly Member[];
}

export class Records {
  readonly lists: SideLists;
  readonly rows: Rows;
  readonly names: { tensor?: string; ids?: string } = {};
  readonly #cursor: JsonCursor;
  readonly #options: ReaderOptions;
  readonly #order = new RowOrder();
  #places?: { vector: Path; id?: Path };
  #isHex?: boolean;
  #lacking?: { count: number; fail(problem: string): Error };

  constructor(file: string, cursor: JsonCursor, context: ReadContext) {
    this.#cursor = cursor;
    this.#options = context.options;
    this.lists = new SideLists(context.own(new Spool(file)));
    this.rows = new Rows(file, context, (problem) => cursor.fail(problem));
  }

  /** Whether no record has been seen, with a vector or without. */
  get isEmpty(): boolean {
    return this.rows.count + this.rows.skipped === 0;
  }

  /** `field` and `id` are the user's names for those parts of a record. `key` is its id, if it stands under one. */
  add(record: unknown, { field, id }: Names, key?: string): void {
    const isUsable = (): boolean =>
      field === undefined
        ? vectorsIn(record).some((path) => isNumbers(at(record, path)) || !Array.isArray(at(record, path)))
        : Boolean(at(record, pathOf(record, field)));
    if (!this.#places && showsFailure(record) && !isUsable()) {
      const name = id ?? chooseIdName(Object.keys(Object(record)));
      const idPath = name === undefined ? undefined : pathOf(record, name);
      const vector = field ?? Object.keys(Object(record)).find((each) => VECTOR_KEY.test(each));
      return this.#withOthers(
        membersBeside(record, [], vector === undefined ? [] : pathOf(record, vector), idPath),
        () => this.#addMissing(key ?? (idPath && this.#idAt(record, idPath))),
      );
    }
    const places = (this.#places ??= this.#findPlaces(record, field, id));
    const ownId = places.id ? this.#idAt(record, places.id) : key;
    if (key !== undefined) this.names.ids ??= 'id';
    if (ownId === undefined) this.#order.note(indexOf(record), this.rows.count);
    // A record with an id of its own may stand under another name.
    const passed = key === undefined || key === String(ownId) ? [] : [{ name: 'key', path: [], value: key }];
    this.#addAlong(record, { path: [], passed }, ownId);
  }

  addVector(vector: unknown, id?: RowId): void {
    const { missing } = this.#options;
    if (vector === undefined || vector === null || (missing === 'skip' && holdsNull(vector)))
      return this.#addMissing(id);
    const values = typeof vector === 'string' && parseNumber(vector) === undefined ? this.#unpacked(vector) : undefined;
    if (values) for (const value of values) this.rows.addValue(value);
    this.rows.endRow(values ? [values.length] : this.#addNested(vector, 1));
    if (id !== undefined) this.rows.addId(id);
  }

  async finish(file: string): Promise<Contents> {
    if (this.#lacking) {
      const { count, fail } = this.#lacking;
      const problem = `has no ${this.#places?.vector.length ? quote(this.#places.vector.join('.')) : 'vector'}`;
      const advice = `${option('missing', 'skip')} leaves them out, and ${option('missing', 'nan')} reads NaN`;
      throw fail(`${problem}; ${count} of ${count + this.rows.count} records are failed or null: ${advice}`);
    }
    const { rows, lists } = this;
    const contents = await rows.finish(this.names, [], (own, taken) => lists.joinedTo(own, rows.count, taken));
    return this.#order.apply(file, contents);
  }

  /** The members are kept if `addRow` does not skip its row. */
  #withOthers(members: readonly Member[], addRow: () => void): void {
    const row = this.rows.count;
    addRow();
    if (this.rows.count === row) return;
    const spelled = members.some(({ value }) => hasLongInteger(value)) && parseWithLongIntegers(this.#cursor.source);
    // Only the keys of one object are sure to differ.
    const named = members.every(({ path }) => path.length === 1) ? members : withDistinctNames(members, []);
    this.rows.others.add(
      row,
      named.map(({ name, path, value }) => [name, spelled ? withLongIntegers(value, at(spelled, path)) : value]),
    );
  }

  /** Goes on to the vector. A list of records on the way gives a row for each. */
  #addAlong(value: unknown, walk: Walk, id: RowId | undefined): void {
    const [path, depth] = [this.#places!.vector, walk.path.length];
    if (depth === path.length) return this.#withOthers(walk.passed, () => this.addVector(value, id));
    const passed = [...walk.passed, ...membersBeside(value, walk.path, path, this.#places!.id)];
    const through = (step: string | number): Walk => ({ path: [...walk.path, String(step)], passed });
    if (path[depth] === '0' && isRecordList(value)) {
      const items = value
        .map((item, place) => ({ item, place, index: indexOf(item) ?? place }))
        .sort((a, b) => a.index - b.index);
      for (const { item, place, index } of items)
        this.#addAlong(item, through(place), id !== undefined && items.length > 1 ? `${id}:${index}` : id);
      return;
    }
    const next = at(value, [path[depth]]);
    if (depth + 1 < path.length || next === undefined || next === null || !isVespaField(path, value))
      return this.#addAlong(next, through(path[depth]), id);
    const values = vespaValues(value, next, this.#options.vespaType, (problem) => this.#cursor.fail(problem));
    this.#withOthers(passed, () => this.addVector(values, id));
  }

  #addMissing(id: RowId | undefined): void {
    this.rows.addMissing(id);
    if (this.#options.missing) return;
    this.#lacking ??= { count: 0, fail: this.#cursor.failureHere() };
    this.#lacking.count++;
  }

  #unpacked(text: string): ArrayLike<number> & Iterable<number> {
    const { base64Dtype, dtype = FLOAT32.name, vespaType } = this.#options;
    const fail = (problem: string): Error => this.#cursor.fail(problem);
    if ((this.#isHex ??= !base64Dtype && isHex(text)))
      return (vespaValues({}, text, vespaType, fail) as unknown[]).flat(Infinity).map(Number);
    if (!base64Dtype && dtype !== FLOAT32.name) {
      throw fail(
        `has base64, which could hold ${dtype} or float32 to be rounded to that; say which with ${option('base64Dtype')}`,
      );
    }
    const format = findFormat(base64Dtype ?? FLOAT32.name)!;
    const values = decoded(text, format);
    if (values) return values;
    throw fail(
      `${show(text)} is neither numbers nor ${format.name} in base64; ${option('base64Dtype')} names another type`,
    );
  }

  addId(id: unknown): void {
    this.rows.addId(this.#idAt(id, []));
  }

  #idAt(record: unknown, path: Path): RowId {
    let id = at(record, path);
    // A double would lose the last digits of a 64-bit id.
    if (Number.isInteger(id) && !Number.isSafeInteger(id)) id = at(parseWithLongIntegers(this.#cursor.source), path);
    if (isRowId(id)) return id;
    const name = quote(this.names.ids ?? path.join('.'));
    throw this.#cursor.fail(id === undefined ? `has no ${name}` : `${name} is ${show(id)}, not a string or a number`);
  }

  /** Gives the shape. */
  #addNested(value: unknown, axes: number): number[] {
    if (isIndexed(value)) return this.#addNested(Object.values(value), axes);
    if (!Array.isArray(value)) {
      // JSON.stringify and pandas write NaN as null.
      if (value === null && this.#options.missing !== 'nan')
        throw this.#cursor.fail(`null is not a number; ${option('missing', 'nan')} reads it as NaN`);
      const number = typeof value === 'string' ? parseNumber(value) : (value ?? NaN);
      if (typeof number !== 'number') throw this.#cursor.fail(`${show(value)} is not a number`);
      this.rows.addValue(number);
      return [];
    }
    if (axes === MOST_AXES) throw this.#cursor.fail(`has more than the limit of ${MOST_AXES} axes`, 'TOO_LARGE');
    const inner = value.length > 0 ? this.#addNested(value[0], axes + 1) : [];
    for (let index = 1; index < value.length; index++) {
      const item: unknown = value[index];
      if (typeof item === 'number' && inner.length === 0) this.rows.addValue(item);
      else if (!sameShape(inner, this.#addNested(item, axes + 1))) throw this.#cursor.fail('has ragged arrays');
    }
    return [value.length, ...inner];
  }

  #findPlaces(record: unknown, field: string | undefined, id: string | undefined): { vector: Path; id?: Path } {
    if ((!isRecord(record) || isIndexed(record)) && field === undefined && id === undefined) return { vector: [] };
    const found = vectorsIn(record).filter((path) => path.length > 0);
    const listed = show(found.map((path) => path.join('.')));
    if (field !== undefined && !hasField(record, field)) {
      const choices = found.length > 0 ? `; it has vectors in ${listed}` : '';
      throw this.#cursor.fail(`has no ${quote(field)}${choices}`, 'INVALID_ARGUMENT');
    }
    const choices = field !== undefined ? [pathOf(record, field)] : likeliest(found);
    if (choices.length !== 1 && isRecord(record)) {
      const several = `has several vectors, ${listed}; name the one to read with ${option('field')}`;
      throw this.#cursor.fail(
        choices.length > 0
          ? several
          : `has no array of numbers; ${option('field')} names a key that has base64 or a single number`,
      );
    }
    const [vector = []] = choices;
    const scalars = Object.keys(Object(record)).filter((key) => key !== vector[0] && isRowId(at(record, [key])));
    this.names.tensor ??= field ?? vector.at(-1);
    const idName = id ?? operationKey(record) ?? chooseIdName(scalars);
    this.names.ids ??= idName;
    return { vector, id: idName === undefined ? undefined : pathOf(record, idName) };
  }
}
