/** The order in which a table's columns of values are read. */
import { quote } from '../messages.js';

export function valueNames({ names, values, vectors }: Columns): string[] | undefined {
  return names && !vectors ? values.map((column) => names[column]) : undefined;
}

/** Such as `emb_12`, `x[3]` or `7`. */
export function numberedName(name: string): { stem: string; number: number } | undefined {
  const digits = /(?<!\d)\d+(?=\D?$)/.exec(name);
  return digits ? { stem: name.slice(0, digits.index).toLowerCase(), number: Number(digits[0]) } : undefined;
}

/** Names get sorted as text, e_1, e_10, e_2, and their numbers say where they belong. */
export function inOrderOfNumbers<T extends Columns>(columns: T): T {
  const names = valueNames(columns)?.map(numberedName);
  if (!names?.every((name) => name && name.stem === names[0]!.stem)) return columns;
  const places = [...names.keys()].sort((a, b) => names[a]!.number - names[b]!.number);
  return { ...columns, values: places.map((at) => columns.values[at]) };
}

/** Another table's order, if it has the same names in any letter case, and otherwise the file's own. */
export function inOrderOf(columns: Columns, wanted: readonly string[] = []): { columns: Columns; notes: string[] } {
  const own = valueNames(columns) ?? [];
  const placeOf = new Map(own.map((name, at) => [name.toLowerCase(), at]));
  const places = wanted.map((name) => placeOf.get(name.toLowerCase()) ?? -1);
  const isMatch = places.length === own.length && !places.includes(-1) && new Set(places).size === own.length;
  if (isMatch && places.some((place, at) => place !== at))
    return { columns: { ...columns, values: places.map((at) => columns.values[at]) }, notes: [] };
  const notes: string[] = [];
  const moved = wanted.find((name, at) => places[at] >= 0 && name.toLowerCase() !== own[at]?.toLowerCase());
  if (moved !== undefined)
    notes.push(`the columns were taken by position, and the other file has ${quote(moved)} in another place`);
  return { columns, notes };
}

export interface Columns {
  /** The line of the header, or else of the first row, which sets `width`. */
  readonly line: number;
  readonly width: number;
  readonly names?: readonly string[];
  readonly dataLine: number;
  readonly id?: number;
  /** Columns of one number each, or else the one that holds whole vectors. */
  readonly values: readonly number[];
  readonly vectors: boolean;
  /** How many rows word2vec's line of sizes promises. */
  readonly statedRows?: number;
}
