/** Tells a table's titles, comments and header from its data. */
import { option } from '../../support/audience.js';
import { type ReaderOptions } from '../options.js';
import { lineError } from '../messages.js';
import { hasFraction, holdsNumbers, isText, unguarded, type Row } from './csv-cells.js';

/** pandas names columns 0, 1, 2 and so on. From this many, that is no coincidence. */
const SURE_COUNT = 8;

export const hasNumbers = ({ cells }: Row): boolean => cells.some(holdsNumbers);
export const namesIn = ({ cells, width }: Row): string[] =>
  cells.slice(0, width).map((cell) => unguarded(cell).replace(/^#\s*/, '').trim());

/** Without the rows that have numbers and yet are no data: word2vec's line of sizes, and comments in a plain matrix. */
export function withoutRemarks(rows: readonly Row[], { id }: ReaderOptions): readonly Row[] {
  const [{ cells, width }, ...rest] = rows;
  const sizes = width === 2 && /^\d+$/.test(cells[0]) && rest[0]?.width > 2 && cells[1] === String(rest[0].width - 1);
  if (sizes && isText(rest, 0)) return rest;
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
  const from = [0, 1].find((start) => numbers.every((name, at) => name === String(start + at)));
  if (from === undefined) return false;
  if (names[0] === '' && (from === 0 || numbers.length > 2)) return true;
  const numbered = names.map(holdsNumbers);
  const below = rest.flatMap(({ cells }) => cells.filter((_, column) => numbered[column]));
  const [long, fractions] = [numbers.length >= SURE_COUNT, below.some(hasFraction)];
  if (from === 1) return long && fractions ? undefined : false;
  if (long && fractions) return true;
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
