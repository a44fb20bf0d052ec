/** Splits delimited text into rows of cells, and says what a cell holds. */
import Papa from 'papaparse';
import { parseNumber } from './numbers.js';

/** Stands for any run of spaces, as in NumPy's `savetxt`, GloVe and LBANN. Such files have no quoting. */
export const SPACES = ' ';

/** So many rows show how a table is laid out, or fewer if they are long. */
export const SAMPLE_LINES = 64;
export const FEWEST_SAMPLE_LINES = 4;

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
  /** How many cells there are, without empty ones at the end. It is 0 for a row of delimiters alone. */
  readonly width: number;
  /** Whether its quotes are out of place. */
  readonly malformed: boolean;
  /** Whether it starts as `savetxt`'s header and footer do. It may still be a row whose id is #. */
  readonly comment: boolean;
  /** The columns of cells that are two quotes and nothing else: an empty text, where a bare cell is a null. */
  readonly emptyTexts?: ReadonlySet<number>;
}

/** `savetxt` puts a # before its header, which is no column. */
function wordsOf(split: readonly string[]): string[] {
  const words = split.filter((cell) => cell !== '');
  return words[0] === '#' && !words.some(holdsNumbers) ? words.slice(1) : words;
}

/** The parser does not say which cells had quotes, so this follows it through the text, a row at each call. */
function emptyTextFinder(text: string, delimiter: string): (cells: readonly string[]) => Set<number> {
  let at = 0;
  return (cells) => {
    const found = new Set<number>();
    cells.forEach((cell, column) => {
      const isQuoted = text[at] === '"';
      if (isQuoted && cell === '') found.add(column);
      at += cell.length + (isQuoted ? cell.split('"').length + 1 : 0);
      // Spaces may follow a closing quote.
      while (at < text.length && text[at] !== delimiter && text[at] !== '\n') at++;
      at++;
    });
    return found;
  };
}

/**
 * The lines that are not empty as rows, and where they end. Unless the text is `whole`, its last row is left for later.
 * A line end inside a cell is a part of its text, which `endOfLine` gives as the file has it.
 */
export function splitRows(
  text: string,
  delimiter: string,
  firstLine: number,
  whole: boolean,
  endOfLine: (line: number) => string = () => '\n',
): [Row[], number] {
  const quoted = delimiter !== SPACES && text.includes('"');
  const parser = new Papa.Parser({ delimiter, newline: '\n', fastMode: !quoted });
  const { data, errors, meta } = parser.parse(text, 0, !whole) as Papa.ParseResult<string[]>;
  const faulty = new Set(errors.map(({ row }) => row));
  const rows: Row[] = [];
  const emptyTextsIn = quoted && text.includes('""') ? emptyTextFinder(text, delimiter) : undefined;
  let next = firstLine;
  const withLineEnds = (cell: string): string => cell.replaceAll('\n', () => endOfLine(next++));
  data.forEach((split, index) => {
    const [line, emptyTexts] = [next, emptyTextsIn?.(split)];
    const cells = quoted ? split.map(withLineEnds) : delimiter === SPACES ? wordsOf(split) : split;
    const width = cells.findLastIndex((cell) => cell.trim() !== '') + 1;
    const comment = split[0] === '#' || split[0].startsWith('# ');
    const malformed = faulty.has(index) || (quoted && joinsRows(split, delimiter));
    if (width > 0 || malformed || cells.length > 1) rows.push({ line, cells, width, malformed, comment, emptyTexts });
    next++;
  });
  return [rows, whole ? text.length : meta.cursor];
}

/**
 * Plain TSV has no quoting, so a quote that starts one row's text and one that ends a later row's would join them.
 * Then the first line of that cell completes a row of its own.
 */
function joinsRows(cells: readonly string[], delimiter: string): boolean {
  return (
    delimiter === '\t' &&
    cells.some((cell, column) => {
      const end = cell.indexOf('\n');
      const swallowed = end < 0 ? [] : cell.slice(0, end).split(delimiter).slice(1);
      return swallowed.length === cells.length - 1 - column && swallowed.some(holdsNumbers);
    })
  );
}

/** A number whose comma could be decimal or separate thousands. */
export const THOUSANDS = /^\s*[+-]?[1-9]\d{0,2},\d{3}\s*$/;

/** With a decimal point or a decimal comma. */
export function numberIn(cell: string): number | undefined {
  return parseNumber(cell) ?? parseNumber(cell.trim().replace(',', '.'));
}

/** Since NumPy 2, this is how Python prints a list of an array's elements. */
const NUMPY_SCALAR = /^np\.(?:float|u?int)\d+\((.*)\)$/;

/** The items of a cell that is a whole vector, as pandas, NumPy and PostgreSQL print one. */
export function itemsIn(cell: string): string[] | undefined {
  const inner = /^\s*[[{]([^]*)[\]}]$/.exec(cell.trimEnd())?.[1].trim();
  const items = inner?.split(inner.includes(',') ? ',' : /\s+/).map((item) => item.trim());
  return inner?.startsWith('np.') ? items!.map((item) => item.replace(NUMPY_SCALAR, '$1')) : items;
}

/** The items of a cell that is numbers between a second delimiter, with no brackets. */
export function bareItemsIn(cell: string): string[] | undefined {
  const text = cell.trim();
  const delimiter = [/[;|]/, /,\s+/, /\s+/, /,/].find((each) => each.test(text));
  if (!delimiter || parseNumber(text.split(delimiter, 1)[0].trim()) === undefined) return undefined;
  return text.split(delimiter).map((item) => item.trim());
}

/** One number with its thousands apart, such as 1,234.5 or 1 234. */
const GROUPED = /^\s*[+-]?[1-9]\d{0,2}([,. ]\d{3})+([.,]\d+)?\s*$/;

export function isBareVector(cell: string): boolean {
  return !GROUPED.test(cell) && (bareItemsIn(cell)?.every((item) => parseNumber(item) !== undefined) ?? false);
}

export function isVector(cell: string): boolean {
  return parseNumber(itemsIn(cell)?.[0] ?? '') !== undefined;
}

export const holdsNumbers = (cell: string): boolean =>
  numberIn(cell) !== undefined || isVector(cell) || isBareVector(cell);

export const hasFraction = (cell: string): boolean => /[.,]|\de/i.test(cell);

/** Digits with signs, brackets, units or groups are numbers that cannot be read, and must not pass as words. */
const MEANT_AS_NUMBER = /^[\s(+\-−$€£]*\p{Nd}[\p{Nd}\s.,']*[)\-%€]?$/u;
/** What R, databases and spreadsheets put where a number is missing. */
const MISSING = /^(n\/?a|<na>|null|none|\\N|#(n\/a|div\/0!|value!|num!|ref!|name\?))$/i;

export const isMissing = (cell: string): boolean => cell.trim() === '' || MISSING.test(cell.trim());

/** Whether a column is mostly words. */
export function isText(data: readonly Pick<Row, 'cells'>[], column: number): boolean {
  const filled = data.flatMap(({ cells }) => cells[column]?.trim() || []);
  const present = filled.filter((cell) => !MISSING.test(cell));
  const words = present.filter((cell) => !holdsNumbers(cell) && !MEANT_AS_NUMBER.test(cell));
  return present.length > 0 ? 2 * words.length > present.length : filled.length > 0;
}

const FORMULA_OR_PADDED = /^[=+\-@\s]|\s$/;
const MONTH = '(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?';
/** What a spreadsheet would take for a number, an amount, a date, a time or a truth value. */
const RETYPED = new RegExp(
  `^([($€£]?[.,]?\\d[\\d.,:/ -]*(e[+-]?\\d+|[%)€]|[ap]m)?|true|false|${MONTH}[- /]?\\d+|\\d+[- /]?${MONTH}([- /]\\d+)?)$`,
  'i',
);
/** From twelve digits on, a spreadsheet shows and saves an exponent. */
const SURVIVES = /^(0|[1-9]\d{0,10})$/;

/** An apostrophe keeps a spreadsheet from running or retyping text, and a reader from trimming it. */
function needsGuard(text: string): boolean {
  const own = text.replace(/^'+/, '');
  return FORMULA_OR_PADDED.test(own) || (RETYPED.test(own) && !SURVIVES.test(own));
}

export function unguarded(cell: string): string {
  const text = cell.trimStart();
  return text[0] === "'" && needsGuard(text) ? text.slice(1) : text.trimEnd();
}

export function textCell(text: string, delimiter: string): string {
  return Papa.unparse([[needsGuard(text) ? `'${text}` : text]], { delimiter, quotes: /^$|[,;|\t]/.test(text) });
}
