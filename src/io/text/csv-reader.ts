/** Rows as CSV, TSV, or numbers between spaces. */
import { show } from '../../support/errors.js';
import type { FormatReader, ReadContext } from '../format.js';
import { lineError, quote } from '../messages.js';
import { option } from '../../support/audience.js';
import { itemsIn, numberIn, SPACES, splitRows, THOUSANDS, unguarded, type Row } from './csv-cells.js';
import { findColumns, findDelimiter, type Columns } from './csv-columns.js';
import { inOrderOf, valueNames } from './csv-order.js';
import { parseNumber } from './numbers.js';
import { Rows } from './rows.js';
import { countLines, MOST_RECORD_CHARACTERS, TextWindow } from './window.js';

/** The first rows are so many, or fewer if they are long. */
const SAMPLE_LINES = 64;
const SAMPLE_CHARACTERS = 1 << 20;
const FEWEST_SAMPLE_LINES = 4;

const TOTAL = /^((grand )?totals?|sum):?$/i;

async function sampleOf(window: TextWindow): Promise<string> {
  for (;;) {
    const { text, done } = window;
    const lines = countLines(text.trimStart());
    const enough = lines >= (text.length < SAMPLE_CHARACTERS ? SAMPLE_LINES : FEWEST_SAMPLE_LINES);
    if (done || enough || (lines > 0 && text.length > MOST_RECORD_CHARACTERS)) return text;
    await window.advance(0);
  }
}

const columnName = ({ names }: Columns, column: number): string =>
  `column ${names?.[column] ? quote(names[column]) : column + 1}`;

function notesOn(columns: Columns): string[] {
  const { names = [], id, values, suspect } = columns;
  const left = names.filter(
    (name, column) => column !== id && name !== '' && (column < values[0] || column > values.at(-1)!),
  );
  const notes: string[] = [];
  if (left.length > 0) notes.push(`columns that hold neither the ids nor the values were left out: ${show(left)}`);
  if (suspect !== undefined) {
    const advice = `if they are ids or labels, use ${option('id')} or ${option('field')}`;
    notes.push(`the whole numbers in ${columnName(columns, suspect)} were read as values; ${advice}`);
  }
  return notes;
}

/** Adds a table's rows, or says what is wrong with one. */
class RowAdder {
  readonly rows: Rows;
  readonly #file: string;
  readonly #columns: Columns;
  readonly #delimiter: string;
  #line = 0;
  #decimalMark?: string;
  /** The fault of the first comma, for as long as none has had to be decimal. */
  #doubt?: Error;
  #firstColumnSum = 0;

  constructor(file: string, columns: Columns, delimiter: string, context: ReadContext) {
    this.rows = new Rows(file, context, (problem) => this.#fail(problem));
    this.#file = file;
    this.#columns = columns;
    this.#delimiter = delimiter;
  }

  add({ line, cells, width: filled, malformed, comment }: Row): void {
    const { id, values, vectors, width, line: firstLine, dataLine } = this.#columns;
    this.#line = line;
    if (comment && id === undefined && !malformed) return;
    if (malformed) throw this.#fail('has a quote that is not closed, or text straight after one');
    if (line < dataLine) return;
    if (filled > width || cells.length < width) {
      throw this.#fail(`has ${filled} field${filled === 1 ? '' : 's'}, but line ${firstLine} has ${width}`);
    }
    if (id !== undefined) {
      const text = this.#delimiter === SPACES ? cells[id] : unguarded(cells[id]);
      this.#addId(text, numberIn(cells[values[0]]) ?? NaN);
    }
    if (vectors) return this.#addVector(cells[values[0]], values[0]);
    for (const column of values) this.#addNumber(cells[column], column);
    this.rows.endRow([values.length]);
  }

  finish(): void {
    if (this.#doubt) throw this.#doubt;
  }

  #addId(id: string, firstValue: number): void {
    const isSum = Math.abs(firstValue - this.#firstColumnSum) <= 1e-3 * Math.abs(firstValue);
    if (isSum && this.rows.count > 0 && TOTAL.test(id)) throw this.#fail('is a row of totals, not a vector; remove it');
    this.#firstColumnSum += firstValue;
    this.rows.addId(id);
  }

  #addVector(cell: string, column: number): void {
    const items = itemsIn(cell);
    if (!items) throw this.#fail(`${show(cell)} is not a vector in brackets`);
    for (const item of items) this.rows.addValue(parseNumber(item) ?? this.#refuse(item, column));
    this.rows.endRow([items.length]);
  }

  #addNumber(cell: string, column: number): void {
    this.rows.addValue(numberIn(cell) ?? this.#refuse(cell, column));
    const mark = cell.includes('.') ? '.' : cell.includes(',') ? ',' : undefined;
    if (mark === undefined) return;
    const first = this.#decimalMark === undefined;
    if (mark !== (this.#decimalMark ??= mark)) {
      throw this.#fail(`${show(cell)} has "${mark}", but the decimal mark before it is "${this.#decimalMark}"`);
    }
    // With semicolons, a comma is always decimal.
    if (mark === '.' || this.#delimiter === ';' || !(first || this.#doubt)) return;
    const lone = this.#columns.width === 1;
    if (!lone && !THOUSANDS.test(cell)) this.#doubt = undefined;
    else if (first) {
      const other = lone ? 'two numbers, if the format is csv' : 'thousands';
      const advice = 'save the numbers with a decimal point and no separators';
      this.#doubt = this.#fail(`the comma in ${quote(cell)} could be decimal or separate ${other}; ${advice}`);
    }
  }

  #refuse(cell: string, column: number): never {
    const place = columnName(this.#columns, column);
    const problem = cell.trim() === '' ? `${place} is empty` : `${show(cell)} in ${place} is not a number`;
    const advice =
      this.#line === this.#columns.line ? `; if this line names the columns, give ${option('header')}` : '';
    throw this.#fail(problem + advice);
  }

  #fail(problem: string): Error {
    return lineError(this.#file, this.#line, problem);
  }
}

/** `usual` is the delimiter that the file's name promises. Any other is found too. */
export function csvReader(usual: string): FormatReader {
  return {
    async read(source, context) {
      const file = source.name;
      const window = new TextWindow(source, context);
      const text = await sampleOf(window);
      const delimiter = findDelimiter(text.trimStart().split('\n', SAMPLE_LINES).join('\n'), usual);
      const sample = splitRows(text, delimiter, 1, window.done)[0].slice(0, SAMPLE_LINES);
      const found = findColumns(file, sample, context.options);
      const { columns, notes } = inOrderOf(found, context.columnOrder);
      const adder = new RowAdder(file, columns, delimiter, context);
      const { rows } = adder;
      for (;;) {
        const [batch, end] = splitRows(window.text, delimiter, window.lineAt(0), window.done);
        for (const row of batch) adder.add(row);
        if (window.done) break;
        if (rows.full) await rows.flush();
        await window.advance(end);
      }
      adder.finish();
      const { names, id, values } = columns;
      // Columns such as weight_0, weight_1 give the tensor their name.
      const stem = columns.vectors ? names?.[values[0]] : /^(.+)_0$/s.exec(names?.[values[0]] ?? '')?.[1];
      const contents = await rows.finish(
        { tensor: stem || undefined, ids: id === undefined ? undefined : names?.[id] || 'id' },
        [...notes, ...notesOn(found)],
      );
      return { ...contents, columnNames: valueNames(columns) };
    },
  };
}
