/** Where a JSON record has its vectors. */
import { isRecord } from '../json.js';

/** In a list of records, as an API's answer has, the step `0` stands for each of them. */
export type Path = readonly string[];

/** Keys that say that they hold the vector. */
export const VECTOR_KEY = /^(embeddings?|vectors?|emb|vec|values)$/i;

export function at(record: unknown, path: Path): unknown {
  let value = record;
  for (const key of path) {
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, key)) return undefined;
    value = (value as Record<string, unknown>)[key];
  }
  return value;
}

export const isRecordList = (value: unknown): value is Record<string, unknown>[] =>
  Array.isArray(value) && isRecord(value[0]) && !isIndexed(value[0]);

/** A key that has dots in it comes before a path. The step into a list of records may be left out. */
export function pathOf(record: unknown, name: string): Path {
  if (at(record, [name]) !== undefined) return [name];
  const path: string[] = [];
  for (const key of name.split('.')) {
    if (isRecordList(at(record, path)) && !/^\d+$/.test(key)) path.push('0');
    path.push(key);
  }
  return path;
}

/** What `JSON.stringify` makes of a typed array: `{"0": 0.5, "1": 2}`. */
export function isIndexed(value: unknown): value is Record<string, unknown> {
  if (!isRecord(value) || (typeof value[0] !== 'number' && value[0] !== null)) return false;
  return Object.keys(value).every((key, place) => key === String(place));
}

export function isNumbers(value: unknown): value is unknown[] {
  if (!Array.isArray(value)) return false;
  const first: unknown = value.find((item) => item !== null);
  return (
    typeof first === 'number' ||
    isNumbers(first) ||
    isIndexed(first) ||
    (typeof first === 'string' && /^(NaN|-?Infinity)$/.test(first))
  );
}

/** Where a record has arrays of numbers, or anything like a vector under a key that promises one. */
export function vectorsIn(record: unknown, path: Path = []): Path[] {
  if (isIndexed(record)) return [path];
  if (isRecordList(record)) return vectorsIn(record[0], [...path, '0']);
  if (isRecord(record)) return Object.entries(record).flatMap(([key, each]) => vectorsIn(each, [...path, key]));
  const promised = VECTOR_KEY.test(path.at(-1) ?? '') && (typeof record === 'string' || Array.isArray(record));
  return promised || isNumbers(record) ? [path] : [];
}

export function hasField(record: unknown, field: string): boolean {
  return at(record, pathOf(record, field)) !== undefined;
}

/** Of several, those under a key that promises a vector, and then those outside any list. */
export function likeliest(found: readonly Path[]): readonly Path[] {
  const narrowed = (paths: readonly Path[], test: (path: Path) => boolean): readonly Path[] =>
    paths.some(test) ? paths.filter(test) : paths;
  return narrowed(
    narrowed(found, (path) => VECTOR_KEY.test(path.at(-1)!)),
    (path) => !path.includes('0'),
  );
}

/** Whether it tells of a request that failed, or has null where a vector belongs. */
export function showsFailure(record: unknown): boolean {
  if (!isRecord(record)) return record === null;
  const isNull = ([key, value]: [string, unknown]): boolean =>
    VECTOR_KEY.test(key) && (value === null || (Array.isArray(value) && value.length === 0));
  return (
    Boolean(record.error) ||
    Number(at(record, ['response', 'status_code'])) >= 400 ||
    Object.entries(record).some(isNull)
  );
}
