/** Tells a table's titles, comments and header from its data. */
import { option } from '../../core/audience.js';
import { lineError } from '../messages.js';
import type { ReaderOptions } from '../options.js';
import {
  bareItemsIn,
  hasFraction,
  holdsNumbers,
  isMissing,
  isText,
  numberIn,
  SPACES,
  unguarded,
  type Row,
} from './csv-cells.js';

/** pandas names columns 0, 1, 2 and so on. From this many, that is no coincidence. */
const SURE_COUNT = 8;
/** With one of these before them, fewer will do. */
const ROW_NAME = /^(name|word|token|key|index|file(name)?|text|title)$/i;

export const hasNumbers = ({ cells }: Row): boolean => cells.some(holdsNumbers);
export const namesIn = ({ cells, width }: Row): string[] =>
  cells.slice(0, width).map((cell) => unguarded(cell).replace(/^#\s*/, '').trim());

/** Between spaces an id may have several words, as `new york` has. */
export function withWordsJoined(row: Row): Row {
  const first = row.cells.findIndex((cell, column) => column > 0 && holdsNumbers(cell));
  const words = row.cells.slice(0, first);
  if (first < 2 || words.slice(1).some(isMissing)) return row;
  return { ...row, cells: [words.join(SPACES), ...row.cells.slice(first)], width: row.width - first + 1 };
}

/** word2vec and its kin start with the counts of rows and values. Ids follow if a row has one more cell than that. */
export function sizesIn(
  [first, ...rest]: readonly Row[],
  delimiter: string,
): { rows: number; hasIds: boolean } | undefined {
  const [, rows, columns] =
    /^\s*(\d+)\s+(\d+)\s*$/.exec(first.cells.slice(0, first.width).join(SPACES))?.map(Number) ?? [];
  // Such a line has a space or a tab in it, whatever separates the values.
  if (rows === undefined || rest.length === 0 || (first.width > 1 && delimiter.trim() !== '')) return undefined;
  const { cells, width } = delimiter === SPACES ? withWordsJoined(rest[0]) : rest[0];
  const length = width === 2 && numberIn(cells[1]) === undefined ? bareItemsIn(cells[1])?.length : undefined;
  const hasIds = (length ?? width - 1) === columns;
  // Two numbers above rows of two numbers are a row themselves.
  const standsOut = width > 2 || length !== undefined || isText(rest, 0);
  return standsOut && (hasIds || (width === columns && !isText(rest, 0))) ? { rows, hasIds } : undefined;
}

/** Without the comments of a plain matrix. */
export function withoutComments(rows: readonly Row[], { id }: ReaderOptions): readonly Row[] {
  const data = rows.filter((row) => !row.comment && hasNumbers(row));
  if (id !== undefined || data.length === 0 || isText(data, 0)) return rows;
  return rows.filter((row) => !row.comment || (row.line < data[0].line && !hasNumbers(row)));
}

function commonestWidth(rows: readonly Row[]): number {
  const count = (width: number): number => rows.filter((row) => row.width === width).length;
  return rows.map(({ width }) => width).reduce((best, width) => (count(width) >= count(best) ? width : best));
}

/** For a first row that has numbers in it. Gives `undefined` if it could be either. */
function isHeader(first: Row, rest: readonly Row[], id: string | undefined): boolean | undefined {
  const names = namesIn(first);
  const numbers = names.filter(holdsNumbers);
  if (names.some((name) => !holdsNumbers(name) && (/^_?ids?$/i.test(name) || name === id))) {
    return numbers.some(hasFraction) ? undefined : true;
  }
  const counted = (start: number): string[] => numbers.map((_, at) => String(start + at));
  // Names may have been sorted as text: 0, 1, 10, 2.
  if (numbers.length > 0 && !/^[01]$/.test(numbers[0])) return false;
  if (numbers.length > 1 && !/^(1|2|10)$/.test(numbers[1])) return false;
  const from = [0, 1].find((start) =>
    [counted(start), counted(start).sort()].some((list) => list.every((name, at) => name === numbers[at])),
  );
  if (from === undefined) return false;
  if (names[0] === '' && (from === 0 || numbers.length > 2)) return true;
  const numbered = names.map(holdsNumbers);
  const below = rest.flatMap(({ cells }) => cells.filter((_, column) => numbered[column]));
  const [long, fractions] = [numbers.length >= SURE_COUNT, below.some(hasFraction)];
  if (from === 1) return long && fractions ? undefined : false;
  if (fractions && (long || ROW_NAME.test(names[0]))) return true;
  return long || (fractions && (numbers.length > 2 || below.every(hasFraction))) ? undefined : false;
}

/** Rows above the header are titles. Without a header, only rows that have no numbers are. */
export function findHeader(file: string, rows: readonly Row[], { header, id }: ReaderOptions): Row | undefined {
  if (header === false) return undefined;
  const width = commonestWidth(rows.filter(hasNumbers));
  const first = rows.findIndex((row) => row.width >= width && hasNumbers(row));
  const above = rows[first - 1] as Row | undefined;
  const exact = rows.slice(0, first).find((row) => row.width === width);
  if (exact) return exact;
  const adjoins = above && above.width > 1 && above.line + 1 === rows[first].line;
  if (above && !hasNumbers(above) && !above.comment && (above.width > width || adjoins)) return above;
  const headed = header ?? isHeader(rows[first], rows.slice(first + 1), id);
  if (headed !== undefined) return headed ? rows[first] : undefined;
  const advice = `say which with ${option('header', true)} or ${option('header', false)}`;
  throw lineError(file, rows[first].line, `its numbers could be column names or values; ${advice}`);
}
