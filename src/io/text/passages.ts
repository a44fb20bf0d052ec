/** Reads texts with their ids, a part at a time: from lines, from JSON Lines, or from a table with a header. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { chooseIdName, isRowId } from '../ids.js';
import { isRecord, parseWithLongIntegers } from '../json.js';
import { checkNotLookalike, readHead } from '../lookalikes.js';
import { fileError, lineError, quote } from '../messages.js';
import { DELIMITERS, type RowId } from '../options.js';
import { GZIP_EXTENSION } from '../unpacking.js';
import { SAMPLE_LINES, splitRows, unguarded, type Row } from './csv-cells.js';
import { OPEN_QUOTE } from './csv-rows.js';
import { at, pathOf } from './json-paths.js';
import { countLines, TextWindow } from './window.js';

export const PASSAGE_FORMATS = ['lines', 'jsonl', 'csv', 'tsv'] as const;

/** How a file of texts is read. */
export interface PassageOptions {
  /** By default, what its name says, or else JSON Lines if it starts as that does, or else a text on each line. */
  format?: 'lines' | 'jsonl' | 'csv' | 'tsv';
  /** The key, dotted path or column of the texts. By default it is `text`, `content`, `passage` or the like. */
  field?: string;
  /** The same for the ids. By default it is `id` or the like, if there is one. */
  id?: string;
  /** With false, a table has no header, and `field` and `id` are the numbers of columns, from '1'. */
  header?: boolean;
}

export interface Passage {
  readonly text: string;
  readonly id?: RowId;
  readonly line: number;
}

const TEXT_NAMES = [
  /^texts?$/i,
  /^(page_?)?contents?$/i,
  /^passages?$/i,
  /^body$/i,
  /^documents?$/i,
  /^(sentence|chunk)s?$/i,
];
const TABLE_DELIMITERS = [DELIMITERS.comma, DELIMITERS.tab, DELIMITERS.semicolon, DELIMITERS.bar];

/** The same letters come before another case of them. */
function named(names: readonly string[], name: string): string | undefined {
  return names.find((each) => each === name) ?? names.find((each) => each.toLowerCase() === name.toLowerCase());
}

function chooseTextName(names: readonly string[], { field, id }: PassageOptions): string | undefined {
  if (field !== undefined) return named(names, field);
  const idName = id === undefined ? chooseIdName(names) : named(names, id);
  const others = names.filter((name) => name !== idName && name !== '');
  const usual = TEXT_NAMES.flatMap((pattern) => others.filter((name) => pattern.test(name)));
  return usual[0] ?? (idName !== undefined && others.length === 1 ? others[0] : undefined);
}

/** The lines that are not blank. */
export async function* linesOf(window: TextWindow): AsyncGenerator<Passage[]> {
  for (let end = 0; ; await window.advance(end)) {
    end = window.done ? window.text.length : window.text.lastIndexOf('\n') + 1;
    const first = window.lineAt(0);
    yield window.text
      .slice(0, end)
      .split('\n')
      .map((text, index) => ({ text: text.trim(), line: first + index }))
      .filter(({ text }) => text !== '');
    if (window.done) return;
  }
}

function recordIn(text: string): unknown {
  try {
    return parseWithLongIntegers(text);
  } catch {
    return undefined;
  }
}

/** The first record says which keys all have. */
async function* recordsOf(window: TextWindow, options: PassageOptions): AsyncGenerator<Passage[]> {
  let keys: { text: string; id?: string } | undefined;
  const read = ({ text: json, line }: Passage): Passage => {
    const fail = (problem: string): Error => lineError(window.file, line, problem);
    const record = recordIn(json);
    if (!isRecord(record))
      throw fail(
        `is not a JSON object; JSON Lines has one on each line, and ${option('format', 'lines')} takes each line as a text`,
      );
    const names = Object.keys(record);
    const own = chooseTextName(names, options) ?? options.field;
    if (!keys && own === undefined)
      throw fail(`has no key such as "text"; name one of ${show(names)} with ${option('field')}`);
    keys ??= { text: own!, id: options.id ?? chooseIdName(names.filter((name) => name !== own)) };
    const valueOf = (key: string): unknown => at(record, pathOf(record, named(names, key) ?? key));
    const [text, id] = [valueOf(keys.text), keys.id === undefined ? undefined : valueOf(keys.id)];
    if (typeof text !== 'string') throw fail(`${quote(keys.text)} must be a string, not ${show(text)}`);
    if (keys.id !== undefined && !isRowId(id))
      throw fail(`${quote(keys.id)} must be a string or a number, not ${show(id)}`);
    const late = keys.id === undefined && chooseIdName(names.filter((name) => name !== own));
    if (late) throw fail(`has ${quote(late)}, but the first record has no id`);
    return { text, id: id as RowId | undefined, line };
  };
  for await (const lines of linesOf(window)) yield lines.map(read);
}

interface Table {
  readonly delimiter: string;
  /** The line of the header, or 0. */
  readonly line: number;
  readonly width: number;
  readonly text: number;
  readonly id?: number;
}

/** How plainly a row is the header: it has a column of ids and one other, it names the texts, or it names both. */
const [IMPLIED, NAMED, NAMED_WITH_IDS] = [0, 1, 2];
const MOST_TITLE_ROWS = 8;

function tableAt(
  { cells, line, width }: Row,
  delimiter: string,
  options: PassageOptions,
): (Table & { rank: number })[] {
  const isBare = options.header === false;
  const names = cells.map((cell, column) => (isBare ? String(column + 1) : cell.trim()));
  const own = chooseTextName(names, options) ?? (isBare && width === 1 ? '1' : undefined);
  const id = options.id === undefined ? chooseIdName(names.filter((name) => name !== own)) : named(names, options.id);
  if (own === undefined || (options.id !== undefined && id === undefined)) return [];
  const isNamed = options.field !== undefined || TEXT_NAMES.some((pattern) => pattern.test(own));
  const rank = !isNamed ? IMPLIED : id === undefined ? NAMED : NAMED_WITH_IDS;
  const columns = { text: names.indexOf(own), id: id === undefined ? undefined : names.indexOf(id) };
  return [{ delimiter, line: isBare ? 0 : line, width, rank, ...columns }];
}

/** Rows above the header are a title if they have one cell, or if the header leaves no doubt. */
function findTable({ file, text, done }: TextWindow, delimiters: readonly string[], options: PassageOptions): Table {
  const tables = delimiters.flatMap((delimiter) => {
    const rows = splitRows(text, delimiter, 1, done)[0].filter(({ width }) => width > 0);
    if (options.header === false) return rows.slice(0, 1).flatMap((row) => tableAt(row, delimiter, options));
    const firstWide = rows.findIndex(({ width }) => width > 1);
    return rows
      .slice(0, MOST_TITLE_ROWS)
      .flatMap((row, place) =>
        tableAt(row, delimiter, options).filter(
          ({ rank }) => place === 0 || place === firstWide || rank === NAMED_WITH_IDS,
        ),
      );
  });
  if (options.header !== false) tables.sort((left, right) => right.rank - left.rank || right.width - left.width);
  if (tables.length > 0) return tables[0];
  const wanted = [options.field ?? 'text', ...(options.id === undefined ? [] : [options.id])].map(quote).join(' and ');
  throw fileError(
    'INVALID_FILE',
    file,
    `has no header with ${wanted}; name the column of texts with ${option('field')}, or give its number with ${option('header', false)}`,
  );
}

async function* rowsOf(window: TextWindow, usual: string, options: PassageOptions): AsyncGenerator<Passage[]> {
  while (!window.done && countLines(window.text) < SAMPLE_LINES && window.text.length < 1 << 20)
    await window.advance(0);
  const table = findTable(window, [...new Set([usual, ...TABLE_DELIMITERS])], options);
  const read = ({ cells, line, width, malformed }: Row): Passage => {
    const fail = (problem: string): Error => lineError(window.file, line, problem);
    // Plain TSV has no quoting, so a quote that starts one text and another that ends a later one would join their rows.
    const joinsRows =
      table.delimiter === DELIMITERS.tab && table.width > 1 && cells.some((cell) => /[\r\n].*\t/.test(cell));
    if (malformed || joinsRows) throw fail(OPEN_QUOTE);
    if (width > table.width || cells.length < table.width)
      throw fail(
        `has ${cells.length} fields, and not ${table.width}; a text with the delimiter or a line end in it needs quotes`,
      );
    const id = table.id === undefined ? undefined : unguarded(cells[table.id].trim());
    if (id === '') throw fail('has no id');
    return { text: cells[table.text].trim(), id, line };
  };
  for (let end = 0; ; await window.advance(end)) {
    const [rows, parsed] = splitRows(window.text, table.delimiter, window.lineAt(0), window.done, window.endOfLine);
    end = parsed;
    yield rows.filter(({ line, width }) => line > table.line && width > 0).map(read);
    if (window.done) return;
  }
}

function formatNamed(file: string): PassageOptions['format'] {
  const extension = /\.(\w+)$/.exec(file.replace(GZIP_EXTENSION, ''))?.[1].toLowerCase() ?? '';
  if (['jsonl', 'ndjson', 'json'].includes(extension)) return 'jsonl';
  return extension === 'csv' || extension === 'tsv' ? extension : undefined;
}

/** It goes through the file from its start at each call. Blank lines and rows are passed over. */
export async function* readPassages(
  source: ByteSource,
  options: PassageOptions,
  signal?: AbortSignal,
): AsyncGenerator<Passage[]> {
  const head = await readHead(source);
  checkNotLookalike(head, source.name);
  const start = String.fromCharCode(...head);
  if (['PAR1\x15', 'ARROW1\0'].some((signature) => start.startsWith(signature)))
    throw fileError(
      'UNSUPPORTED_FORMAT',
      source.name,
      'is Parquet or Arrow; texts are read from lines, JSON Lines or CSV',
    );
  const promised = options.format ?? formatNamed(source.name);
  const window = new TextWindow(source, { signal }, { keepsLineEnds: promised === 'csv' || promised === 'tsv' });
  await window.advance(0);
  const format = promised ?? (/^\s*\{\s*"/.test(window.text) ? 'jsonl' : 'lines');
  if (format === 'jsonl') return yield* recordsOf(window, options);
  if (format !== 'lines') return yield* rowsOf(window, format === 'tsv' ? DELIMITERS.tab : DELIMITERS.comma, options);
  const idle = (['field', 'id', 'header'] as const).find((name) => options[name] !== undefined);
  if (idle)
    throw fileError(
      'INVALID_ARGUMENT',
      source.name,
      `is read as a text on each line, for which ${option(idle)} does nothing; ${option('format')} names another format`,
    );
  yield* linesOf(window);
}
