/** Works out from a table's first rows what separates its cells, and what each column is. */
import { show } from '../../support/errors.js';
import { times } from '../../support/numbers.js';
import { chooseIdName, IdsNotFound } from '../ids.js';
import { fileError, lineError, quote } from '../messages.js';
import { option } from '../../support/audience.js';
import { type ReaderOptions } from '../options.js';
import { hasFraction, holdsNumbers, isText, isVector, SPACES, splitRows, type Row } from './csv-cells.js';
import { findHeader, hasNumbers, namesIn, withoutRemarks } from './csv-header.js';

const DELIMITERS = ['\t', ';', ',', '|'];

/** The one that leaves the fewest characters outside numbers. The usual one for the file's name wins a tie. */
export function findDelimiter(sample: string, usual: string): string {
  const cellsBy = (delimiter: string): string[] =>
    splitRows(sample, delimiter, 1, true)[0].flatMap(({ cells }) => cells);
  let best = { delimiter: usual, strays: Infinity };
  for (const delimiter of new Set([usual, ...DELIMITERS.filter((each) => sample.includes(each))])) {
    const cells = cellsBy(delimiter);
    const others = cells.filter((cell) => !holdsNumbers(cell));
    const strays = others.reduce((total, cell) => total + cell.trim().length, 0);
    if (others.length < cells.length && strays < best.strays) best = { delimiter, strays };
  }
  // Words hold spaces too, so spaces separate only if they turn most of the text into numbers and nothing else does.
  const half = sample.length / 2;
  if (best.strays < half) return best.delimiter;
  const words = cellsBy(SPACES).filter((cell) => cell.includes(',') || !holdsNumbers(cell));
  return words.join('').length < Math.min(best.strays / 4, half) ? SPACES : best.delimiter;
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
  /** The first or last of `values`, if it looks like ids or labels. */
  readonly suspect?: number;
}

function findIdColumn(file: string, names: readonly string[] | undefined, width: number, id: string): number {
  const named = names?.findIndex((name) => name.toLowerCase() === id.toLowerCase()) ?? -1;
  if (named >= 0) return names!.includes(id) ? names!.indexOf(id) : named;
  if (/^[1-9]\d*$/.test(id) && Number(id) <= width) return Number(id) - 1;
  const choices = names ? `its columns are ${show(names)}` : `with no header, give a number from 1 to ${width}`;
  throw new IdsNotFound(file, `has no column ${quote(id)}; ${choices}`);
}

function namedColumns(file: string, names: readonly string[] | undefined, field: string): number[] {
  const matching = (test: (name: string) => boolean): number[] =>
    (names ?? []).flatMap((name, column) => (test(name.toLowerCase()) ? [column] : []));
  const exact = matching((name) => name === field.toLowerCase());
  const columns = exact.length > 0 ? exact : matching((name) => name.startsWith(field.toLowerCase()));
  if (columns.length > 0) return columns;
  const choices = names ? `its columns are ${show(names)}` : 'it has no header';
  throw fileError('INVALID_ARGUMENT', file, `has no column whose name starts with ${quote(field)}; ${choices}`);
}

/** Where pandas has numbered a matrix's columns, those with names were added to it. */
function numberedColumns(names: readonly string[] = [], candidates: readonly number[]): number[] | undefined {
  const numbered = candidates.filter((column) => /^\d+$/.test(names[column] ?? ''));
  return numbered.length > 1 && numbered.every((column, at) => names[column] === String(at)) ? numbered : undefined;
}

/** A column of whole numbers at either end, where most other cells have fractions. */
function findSuspect(data: readonly Row[], values: readonly number[]): number | undefined {
  const fractionsIn = (column: number): number => data.filter(({ cells }) => hasFraction(cells[column] ?? '')).length;
  const fractions = values.reduce((total, column) => total + fractionsIn(column), 0);
  if (data.length < 3 || fractions <= 0.9 * data.length * (values.length - 1)) return undefined;
  return [values[0], values.at(-1)!].find((column) => fractionsIn(column) === 0);
}

/** What pandas calls its row numbers. A table that it has read and saved again has several such columns. */
const INDEX_NAME = /^(index|idx|level_0|unnamed: 0(\.\d+)*)$/i;

export function findColumns(file: string, sample: readonly Row[], options: ReaderOptions): Columns {
  if (!sample.some(hasNumbers)) {
    const row = sample.at(1) ?? sample.at(0);
    const found = row ? `; line ${row.line} is ${show(row.cells)}` : '';
    throw fileError('INVALID_FILE', file, `has no rows of numbers at its start${found}`);
  }
  const rows = withoutRemarks(sample, options);
  const header = findHeader(file, rows, options);
  const data = rows.slice(header ? rows.indexOf(header) + 1 : rows.findIndex(hasNumbers));
  if (data.length === 0) throw fileError('INVALID_FILE', file, 'has no rows of numbers below its header');
  const { line, width } = header ?? data[0];
  const names = header && namesIn(header);
  const all = times(width, (column) => column);
  const texts = new Set(all.filter((column) => (names || column === 0) && isText(data, column)));
  const isIndex = (column: number): boolean =>
    names !== undefined && width > 1 && (INDEX_NAME.test(names[column]) || (column === 0 && names[0] === ''));
  const idName = names && chooseIdName(names);
  const [firstText] = texts;
  const guess = idName === undefined ? (firstText === 0 || isIndex(0) ? 0 : undefined) : names!.indexOf(idName);
  const id = options.id === undefined ? guess : findIdColumn(file, names, width, options.id);

  const isLabel = (column: number): boolean =>
    column === id || isIndex(column) || (names !== undefined && chooseIdName([names[column]]) !== undefined);
  const asked = options.field === undefined ? undefined : namedColumns(file, names, options.field);
  const candidates = asked?.filter((column) => column !== id) ?? all.filter((column) => !isLabel(column));
  const vectors = candidates.filter(
    (column) => data.some(({ cells }) => isVector(cells[column] ?? '')) && !texts.has(column),
  );
  if (vectors.length > 1) {
    const listed = show(vectors.map((column) => names?.[column] ?? column + 1));
    throw fileError('INVALID_FILE', file, `has vectors in several columns, ${listed}; choose with ${option('field')}`);
  }
  // Words between the first and last columns of numbers are faults, not notes.
  const numeric = asked
    ? candidates
    : (numberedColumns(names, candidates) ?? candidates.filter((column) => !texts.has(column)));
  const run = candidates.filter((column) => column >= numeric[0] && column <= numeric.at(-1)!);
  if (vectors.length + run.length === 0) throw lineError(file, data[0].line, 'has no column of numbers');
  return {
    line,
    width,
    names,
    dataLine: data[0].line,
    id,
    values: vectors.length > 0 ? vectors : run,
    vectors: vectors.length > 0,
    suspect: vectors.length > 0 || asked ? undefined : findSuspect(data, run),
  };
}
