/** Turns JSON records into rows. The first record shows where the vector and the id are. */
import { show } from '../../support/errors.js';
import { MOST_AXES, sameShape } from '../../ops/shapes.js';
import type { ReadContext } from '../format.js';
import { chooseIdName, isRowId } from '../ids.js';
import { isRecord, parseWithLongIntegers } from '../json.js';
import { quote } from '../messages.js';
import { option } from '../../support/audience.js';
import { isVespaField, operationKey, vespaValues } from '../vespa/documents.js';
import type { JsonCursor } from './json-cursor.js';
import { parseNumber } from './numbers.js';
import { Rows } from './rows.js';

type Path = readonly string[];

/** Keys that say that they hold the vector. */
export const VECTOR_KEY = /^(embeddings?|vectors?|emb|vec|values)$/i;

function at(record: unknown, path: Path): unknown {
  let value = record;
  for (const key of path) {
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, key)) return undefined;
    value = (value as Record<string, unknown>)[key];
  }
  return value;
}

/** A key that has dots in it comes before a path. */
const pathOf = (record: unknown, name: string): Path => (at(record, [name]) === undefined ? name.split('.') : [name]);

export function isNumbers(value: unknown): value is unknown[] {
  if (!Array.isArray(value)) return false;
  const [first] = value as unknown[];
  return (
    typeof first === 'number' || isNumbers(first) || (typeof first === 'string' && /^(NaN|-?Infinity)$/.test(first))
  );
}

/** Where a record has arrays of numbers, or anything like a vector under a key that promises one. */
export function vectorsIn(record: unknown, path: Path = []): Path[] {
  const single = Array.isArray(record) && record.length === 1 && isRecord(record[0]);
  if (isRecord(record) || single)
    return Object.entries(record).flatMap(([key, each]) => vectorsIn(each, [...path, key]));
  const promised = VECTOR_KEY.test(path.at(-1) ?? '') && (typeof record === 'string' || Array.isArray(record));
  return promised || isNumbers(record) ? [path] : [];
}

export function hasField(record: unknown, field: string): boolean {
  return at(record, pathOf(record, field)) !== undefined;
}

/** Hex would decode as base64 too. The base64 of zeros is all letters. */
const isHex = (text: string): boolean =>
  text.length >= 16 && /^[\da-f]+$/i.test(text) && 4 * text.replace(/\D/g, '').length >= text.length;

function float32sIn(base64: string): Float32Array | undefined {
  let text: string;
  try {
    text = atob(base64);
  } catch {
    return undefined;
  }
  if (text.length === 0 || text.length % 4 !== 0) return undefined;
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Float32Array(bytes.buffer);
}

export class Records {
  readonly rows: Rows;
  readonly names: { tensor?: string; ids?: string } = {};
  readonly #cursor: JsonCursor;
  #places?: { vector: Path; id?: Path };

  constructor(file: string, cursor: JsonCursor, context: ReadContext) {
    this.#cursor = cursor;
    this.rows = new Rows(file, context, (problem) => cursor.fail(problem));
  }

  /** `field` and `id` are the user's names for those parts of a record. */
  add(record: unknown, { field, id }: { field?: string; id?: string }): void {
    const places = (this.#places ??= this.#findPlaces(record, field, id));
    const vector = at(record, places.vector);
    if (vector === undefined) throw this.#cursor.fail(`has no ${quote(places.vector.join('.'))}, as earlier rows do`);
    if (field === undefined) this.#checkAlone(record, places.vector);
    const fail = (problem: string): Error => this.#cursor.fail(problem);
    const holder = at(record, places.vector.slice(0, -1));
    this.addVector(isVespaField(places.vector, holder) ? vespaValues(holder, vector, fail) : vector);
    if (places.id) this.addId(record, places.id);
  }

  addVector(vector: unknown): void {
    const packed = typeof vector === 'string' && parseNumber(vector) === undefined;
    if (packed && this.rows.count === 0 && isHex(vector)) {
      throw this.#cursor.fail(`${show(vector)} looks like hex, whose type is not stated, and not like base64`);
    }
    const values = packed ? float32sIn(vector) : undefined;
    if (packed && !values) throw this.#cursor.fail(`${show(vector)} is neither numbers nor float32 in base64`);
    if (values) for (const value of values) this.rows.addValue(value);
    this.rows.endRow(values ? [values.length] : this.#addNested(vector, 1));
  }

  addId(record: unknown, path: Path): void {
    let id = at(record, path);
    // A double would lose the last digits of a 64-bit id.
    if (Number.isInteger(id) && !Number.isSafeInteger(id)) id = at(parseWithLongIntegers(this.#cursor.source), path);
    if (isRowId(id)) return this.rows.addId(id);
    const name = quote(this.names.ids!);
    throw this.#cursor.fail(id === undefined ? `has no ${name}` : `${name} is ${show(id)}, not a string or a number`);
  }

  /** The way to the vector may lead through a list of one, as in an API's answer. A longer list would lose rows. */
  #checkAlone(record: unknown, path: Path): void {
    for (let depth = 0; depth < path.length; depth++) {
      const list = at(record, path.slice(0, depth));
      if (!Array.isArray(list) || list.length === 1) continue;
      throw this.#cursor.fail(`has a list of ${list.length} records, but the lines before it have one each`);
    }
  }

  /** Gives the shape. */
  #addNested(value: unknown, axes: number): number[] {
    if (!Array.isArray(value)) {
      const number = typeof value === 'string' ? parseNumber(value) : value;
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
    if (!isRecord(record) && field === undefined && id === undefined) return { vector: [] };
    const found = vectorsIn(record).filter((path) => path.length > 0);
    const listed = show(found.map((path) => path.join('.')));
    if (field !== undefined && !hasField(record, field)) {
      const choices = found.length > 0 ? `; it has vectors in ${listed}` : '';
      throw this.#cursor.fail(`has no ${quote(field)}${choices}`, 'INVALID_ARGUMENT');
    }
    const promised = found.filter((path) => VECTOR_KEY.test(path.at(-1)!));
    const choices = field !== undefined ? [pathOf(record, field)] : promised.length > 0 ? promised : found;
    if (choices.length !== 1 && isRecord(record)) {
      const problem = choices.length > 0 ? `has several vectors, ${listed}` : 'has no array of numbers';
      throw this.#cursor.fail(`${problem}; name the one to read with ${option('field')}`);
    }
    const [vector = []] = choices;
    const scalars = Object.keys(Object(record)).filter((key) => key !== vector[0] && isRowId(at(record, [key])));
    this.names.tensor ??= field ?? vector.at(-1);
    const idName = id ?? operationKey(record) ?? chooseIdName(scalars);
    this.names.ids ??= idName;
    return { vector, id: idName === undefined ? undefined : pathOf(record, idName) };
  }
}
