/** Works out from a table's first rows what each column is. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { chooseIdName, IdsNotFound } from '../ids.js';
import { fileError, lineError, quote } from '../messages.js';
import type { ReaderOptions } from '../options.js';
import { hasFraction, isBareVector, isText, isVector, numberIn, SPACES, type Row } from './csv-cells.js';
import { findHeader, hasNumbers, namesIn, sizesIn, withoutComments, withWordsJoined } from './csv-header.js';
import { VECTOR_KEY } from './json-paths.js';
import { numberedName } from './csv-order.js';
import type { Columns } from './csv-order.js';

function findIdColumn(file: string, names: readonly string[] | undefined, width: number, id: string): number {
  const named = names?.findIndex((name) => name.toLowerCase() === id.toLowerCase()) ?? -1;
  if (named >= 0) return names!.includes(id) ? names!.indexOf(id) : named;
  if (/^[1-9]\d*$/.test(id) && Number(id) <= width) return Number(id) - 1;
  const choices = names ? `its columns are ${show(names)}` : `with no header, give a number from 1 to ${width}`;
  throw new IdsNotFound(file, `has no column ${quote(id)}; ${choices}`);
}

function askedColumns(file: string, names: readonly string[] | undefined, width: number, field: string): number[] {
  const matching = (test: (name: string) => boolean): number[] =>
    (names ?? []).flatMap((name, column) => (test(name.toLowerCase()) ? [column] : []));
  const exact = matching((name) => name === field.toLowerCase());
  const columns = exact.length > 0 ? exact : matching((name) => name.startsWith(field.toLowerCase()));
  if (columns.length > 0) return columns;
  const [first, last = first] = /^([1-9]\d*)(?:-(\d+))?$/.test(field) ? field.split('-').map(Number) : [];
  if (first <= last && last <= width) return times(last - first + 1, (at) => first - 1 + at);
  const choices = names ? `its columns are ${show(names)}` : `with no header, give numbers such as 1-${width}`;
  throw fileError('INVALID_ARGUMENT', file, `has no column whose name starts with ${quote(field)}; ${choices}`);
}

export const columnName = (names: readonly string[] | undefined, column: number): string =>
  `column ${names?.[column] ? quote(names[column]) : column + 1}`;

/** What `field` takes for a run of columns. */
const spanOf = (columns: readonly number[]): string => option('field', `${columns[0] + 1}-${columns.at(-1)! + 1}`);

const LABEL_NAME = /^(labels?|class(es)?|targets?|category|cluster)$/i;

/** The columns that differ only by a number, such as x0, x1 and x2, if they are most of them. */
function familyAmong(names: readonly string[], columns: readonly number[]): number[] | undefined {
  const families = new Map<string, number[]>();
  for (const column of columns) {
    const stem = numberedName(names[column])?.stem;
    if (stem === undefined) continue;
    if (!families.has(stem)) families.set(stem, []);
    families.get(stem)!.push(column);
  }
  // Where pandas has numbered a matrix's columns, any with names were added to it.
  return [...families].find(([stem, own]) => own.length > 1 && (stem === '' || 2 * own.length > columns.length))?.[1];
}

/** Columns from embedding_0 on, or the like, say what they are, whatever stands beside them. */
function promisedColumns(names: readonly string[] | undefined): number[] | undefined {
  const stemOf = (name: string): string | undefined => /^(.+)_\d+$/s.exec(name)?.[1];
  const firsts = names?.filter((name) => name.endsWith('_0') && VECTOR_KEY.test(name.slice(0, -2).split('_').at(-1)!));
  if (firsts?.length !== 1) return undefined;
  const stem = stemOf(firsts[0])!;
  // One such as Embedding_2 or embedding3 leaves a doubt, which the usual rules settle.
  const isAkin = (name: string): boolean => name.toLowerCase().startsWith(stem.toLowerCase()) && /\d/.test(name);
  if (names!.some((name) => isAkin(name) && stemOf(name) !== stem)) return undefined;
  return names!.flatMap((name, column) => (stemOf(name) === stem ? [column] : []));
}

/** Among columns of numbers, those of the vectors. One that could be either is refused. */
function valuesAmong(
  file: string,
  data: readonly Row[],
  names: readonly string[] | undefined,
  numeric: readonly number[],
): readonly number[] {
  const fractionsIn = (column: number): number => data.filter(({ cells }) => hasFraction(cells[column] ?? '')).length;
  const ambiguous = (column: number, what: string): Error =>
    fileError(
      'INVALID_FILE',
      file,
      `${columnName(names, column)} ${what}, so it could be part of the vectors or not; ${option('id', String(column + 1))} takes it for ids, and ${spanOf(numeric)} for values`,
    );
  const unlabelled = numeric.filter((column) => !LABEL_NAME.test(names?.[column] ?? ''));
  const columns = unlabelled.length > 0 ? unlabelled : numeric;
  const family = names && familyAmong(names, columns);
  if (family) {
    const [members, isOfPandas] = [new Set(family), numberedName(names[family[0]])!.stem === ''];
    const areFractions = family.some((column) => fractionsIn(column) > 0);
    const alike = columns.find((column) => !members.has(column) && !(areFractions && fractionsIn(column) === 0));
    if (alike !== undefined && !isOfPandas) throw ambiguous(alike, 'is not named as the others are');
    return family;
  }
  if (data.length < 3 || columns.length < 3) return columns;
  const fractions = columns.reduce((total, column) => total + fractionsIn(column), 0);
  const varies = (column: number): boolean => data.some(({ cells }) => cells[column] !== data[0].cells[column]);
  const whole = [columns[0], columns.at(-1)!].find((column) => fractionsIn(column) === 0 && varies(column));
  if (whole !== undefined && fractions > 0.9 * data.length * (columns.length - 1))
    throw ambiguous(whole, 'has whole numbers beside fractions');
  return columns;
}

/** What pandas calls its row numbers. A table that it has read and saved again has several such columns. */
const INDEX_NAME = /^(index|idx|level_0|unnamed: 0(\.\d+)*)$/i;

/** The columns whose cells are whole vectors. Without brackets, one that could be a number with a comma is not. */
function vectorsAmong(data: readonly Row[], columns: readonly number[], { decimal }: ReaderOptions): number[] {
  const isWhole = (cell = ''): boolean =>
    numberIn(cell) === undefined ? isVector(cell) || isBareVector(cell) : decimal === 'point' && cell.includes(',');
  return columns.filter((column) => {
    const count = data.filter(({ cells }) => isWhole(cells[column])).length;
    return (
      count > 0 &&
      (2 * count >= data.length || data.some(({ cells }) => isVector(cells[column] ?? ''))) &&
      !isText(data, column)
    );
  });
}

export function findColumns(
  file: string,
  sample: readonly Row[],
  delimiter: string,
  options: ReaderOptions,
): Columns & { data: readonly Row[] } {
  if (!sample.some(hasNumbers)) {
    const row = sample.at(1) ?? sample.at(0);
    const found = row ? `; line ${row.line} is ${show(row.cells)}` : '';
    throw fileError('INVALID_FILE', file, `has no rows of numbers at its start${found}`);
  }
  const sizes = sizesIn(sample, delimiter);
  const rows = sizes ? sample.slice(1) : withoutComments(sample, options);
  const header = sizes ? undefined : findHeader(file, rows, options);
  const below = rows.slice(header ? rows.indexOf(header) + 1 : rows.findIndex(hasNumbers));
  if (below.length === 0) throw fileError('INVALID_FILE', file, 'has no rows of numbers below its header');
  const data = !header && delimiter === SPACES ? below.map(withWordsJoined) : below;
  const { line, width } = header ?? data[0];
  const names = header && namesIn(header);
  const all = times(width, (column) => column);
  const isWords = (column: number): boolean => (names !== undefined || column === 0) && isText(data, column);
  const isIndex = (column: number): boolean =>
    names !== undefined && width > 1 && (INDEX_NAME.test(names[column]) || (column === 0 && names[0] === ''));
  const asked = options.field === undefined ? promisedColumns(names) : askedColumns(file, names, width, options.field);
  const idName = names && chooseIdName(names);
  const leads = (sizes?.hasIds || isWords(0) || isIndex(0)) && asked?.[0] !== 0;
  const guess = idName === undefined ? (leads ? 0 : undefined) : names!.indexOf(idName);
  const id = options.id === undefined ? guess : findIdColumn(file, names, width, options.id);
  const found = { line, width, names, dataLine: data[0].line, id, statedRows: sizes?.rows, data };

  const isLabel = (column: number): boolean =>
    column === id || isIndex(column) || (names !== undefined && chooseIdName([names[column]]) !== undefined);
  const candidates = asked?.filter((column) => column !== id) ?? all.filter((column) => !isLabel(column));
  const vectors = vectorsAmong(data, candidates, options);
  if (vectors.length > 1) {
    const listed = show(vectors.map((column) => names?.[column] ?? column + 1));
    throw fileError('INVALID_FILE', file, `has vectors in several columns, ${listed}; choose with ${option('field')}`);
  }
  if (vectors.length === 1) {
    // With no names to go by, a second column is the ids, and a third is not accounted for.
    const others = names || asked ? [] : candidates.filter((column) => column !== vectors[0]);
    const areIds = (column: number): boolean =>
      isText(data, column) || (column < vectors[0] && !data.some(({ cells }) => hasFraction(cells[column] ?? '')));
    if (id === undefined && others.length === 1 && areIds(others[0]))
      return { ...found, id: others[0], values: vectors, vectors: true };
    const stray = others.find((column) => !isText(data, column));
    if (stray === undefined) return { ...found, values: vectors, vectors: true };
    throw lineError(
      file,
      line,
      `has a vector in ${columnName(names, vectors[0])} and a number in ${columnName(names, stray)}; choose with ${option('field', String(vectors[0] + 1))}, or name the ${option('delimiter')}`,
    );
  }
  const numeric = asked ? candidates : candidates.filter((column) => !isWords(column));
  if (numeric.length === 0) throw lineError(file, data[0].line, 'has no column of numbers');
  const values = asked || sizes ? numeric : valuesAmong(file, data, names, numeric);
  // Words between columns of numbers are faults, unless their name sets them apart.
  const stem = names && numberedName(names[values[0]])?.stem;
  const fault = candidates.find(
    (column) =>
      column > values[0] && column < values.at(-1)! && isWords(column) && numberedName(names![column])?.stem === stem,
  );
  return { ...found, values: fault === undefined ? values : [...values, fault], vectors: false };
}
