/** Finds the type of a column that states none, from its values. */
import type { RowIds } from '../format.js';
import { isAbsent, type ColumnType } from './types.js';

type Kind = 'string' | 'boolean' | 'binary' | 'list' | 'other' | NumberKind;
/** A double holds the first three. */
type NumberKind = 'natural' | 'negative' | 'fraction' | 'long' | 'negative long' | 'unsigned long';

function kindOf(value: unknown): Kind {
  if (typeof value === 'number') return !Number.isSafeInteger(value) ? 'fraction' : value < 0 ? 'negative' : 'natural';
  if (typeof value === 'bigint') {
    if (BigInt.asIntN(64, value) === value) return value < 0 ? 'negative long' : 'long';
    return BigInt.asUintN(64, value) === value ? 'unsigned long' : 'other';
  }
  if (typeof value === 'string') return 'string';
  if (typeof value === 'boolean') return 'boolean';
  return value instanceof Uint8Array ? 'binary' : Array.isArray(value) ? 'list' : 'other';
}

/** The first that holds every kind is chosen, so a column of nulls is text. */
const TYPES: readonly [holds: readonly Kind[], type: ColumnType][] = [
  [['string'], { kind: 'string' }],
  [['boolean'], { kind: 'boolean' }],
  [['binary'], { kind: 'binary' }],
  [['natural', 'negative', 'long', 'negative long'], { kind: 'number', dtype: 'int64' }],
  [['natural', 'long', 'unsigned long'], { kind: 'number', dtype: 'uint64' }],
  [['natural', 'negative', 'fraction'], { kind: 'number', dtype: 'float64' }],
];
const JSON_TYPE: ColumnType = { kind: 'json' };

export class TypeFinder {
  readonly #kinds = new Set<Kind>();
  #items?: TypeFinder;

  add(value: unknown): void {
    if (isAbsent(value)) return;
    this.#kinds.add(kindOf(value));
    if (!Array.isArray(value)) return;
    this.#items ??= new TypeFinder();
    for (const item of value) this.#items.add(item);
  }

  /** Objects and mixtures are JSON, which keeps each value as it is. */
  get type(): ColumnType {
    const kinds = [...this.#kinds];
    const item = kinds.length === 1 ? this.#items?.type : undefined;
    if (item && item !== JSON_TYPE) return { kind: 'list', item };
    return TYPES.find(([holds]) => kinds.every((kind) => holds.includes(kind)))?.[1] ?? JSON_TYPE;
  }
}

const isLongInteger = (text: string): boolean => /^-?[1-9]\d{15,}$/.test(text) && !Number.isSafeInteger(Number(text));

/** Numbers if they all are, and otherwise text. Among numbers, a string is an integer that no double holds. */
export async function typeOfIds(ids: RowIds): Promise<ColumnType> {
  if (ids.type) return ids.type;
  const finder = new TypeFinder();
  let hasNumbers = false;
  for await (const batch of ids.batches()) {
    for (const id of batch) {
      if (typeof id === 'string' && !isLongInteger(id)) return { kind: 'string' };
      hasNumbers ||= typeof id === 'number';
      finder.add(typeof id === 'string' ? BigInt(id) : id);
    }
  }
  return hasNumbers && finder.type.kind === 'number' ? finder.type : { kind: 'string' };
}
