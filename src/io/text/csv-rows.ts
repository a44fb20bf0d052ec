/** Checks each row of a table against its columns, and adds it. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { MOST_COLUMNS, withDistinctNames } from '../columns/types.js';
import type { ReadContext } from '../format.js';
import { fileError, lineError, quote } from '../messages.js';
import type { ReaderOptions } from '../options.js';
import { bareItemsIn, isMissing, itemsIn, numberIn, SPACES, THOUSANDS, unguarded, type Row } from './csv-cells.js';
import { columnName } from './csv-columns.js';
import type { Columns } from './csv-order.js';
import { isFiller, meaningOf, otherColumns } from './csv-others.js';
import { withWordsJoined } from './csv-header.js';
import { parseNumber } from './numbers.js';
import { Rows } from './rows.js';

const TOTAL = /^((grand )?totals?|sum):?$/i;
export const OPEN_QUOTE = 'has a quote that is not closed, or text straight after one';

export class RowAdder {
  readonly rows: Rows;
  /** The places among the other columns of those with an empty header, which have so far said nothing. */
  readonly fillers: Set<number>;
  readonly #file: string;
  readonly #columns: Columns;
  readonly #delimiter: string;
  readonly #options: ReaderOptions;
  /** The columns that are carried along, with names that differ. */
  readonly #others: [name: string, column: number][];
  #line = 0;
  /** The first row of empty cells since the last with values. */
  #blankLine?: number;
  #decimalMark?: string;
  /** The fault of the first comma, for as long as none has had to be decimal. */
  #doubt?: Error;
  #firstColumnSum = 0;

  constructor(file: string, columns: Columns, delimiter: string, context: ReadContext) {
    this.rows = new Rows(file, context, (problem) => this.#fail(problem));
    this.#file = file;
    this.#columns = columns;
    const others = otherColumns(columns).slice(0, MOST_COLUMNS + 1);
    const named = others.map((column) => ({ name: columns.names?.[column] || `column_${column + 1}` }));
    this.#others = withDistinctNames(named, []).map(({ name }, at) => [name, others[at]]);
    this.fillers = new Set([...others.keys()].filter((at) => columns.names?.[others[at]] === ''));
    this.#delimiter = delimiter;
    this.#options = context.options;
    this.#decimalMark = context.options.decimal && { point: '.', comma: ',' }[context.options.decimal];
  }

  /** `isUnended` is for a last row that no line end follows. */
  add(row: Row, isUnended: boolean): void {
    const { id, names, values, vectors, width, line: firstLine, dataLine } = this.#columns;
    const hasWords = this.#delimiter === SPACES && id === 0 && !names;
    const { line, cells, width: filled, malformed, comment } = hasWords ? withWordsJoined(row) : row;
    const cut = isUnended ? '; the file ends there, so it may have been cut short' : '';
    this.#line = line;
    if (comment && id === undefined && !malformed) return;
    if (malformed) throw this.#fail(OPEN_QUOTE + cut);
    if (filled === 0)
      return id === undefined && line > firstLine && cells.length >= width ? this.#addBlank() : undefined;
    if (line < dataLine) return;
    if (this.#blankLine !== undefined) {
      const advice = `${option('missing', 'nan')} reads it as NaN, and ${option('missing', 'skip')} passes over it`;
      throw lineError(
        this.#file,
        this.#blankLine,
        `has only empty cells, so it could be an empty row or a vector of NaN; ${advice}`,
      );
    }
    if (
      filled > width ||
      cells.length < width ||
      (isUnended && cells.length === width && filled < width && !this.#options.missing && values.includes(filled))
    ) {
      throw this.#fail(
        `has ${filled} field${filled === 1 ? '' : 's'}, but line ${firstLine} has ${width}${filled < width ? cut : ''}`,
      );
    }
    const ownId = id === undefined ? undefined : this.#delimiter === SPACES ? cells[id] : unguarded(cells[id]);
    const { missing } = this.#options;
    const lacksValues = missing && (vectors || missing === 'skip') && values.some((column) => isMissing(cells[column]));
    if (!lacksValues || missing === 'nan') {
      const others = this.#others.map(([name, column]): [string, string | null] => [
        name,
        cells[column] || (row.emptyTexts?.has(column) ? '' : null),
      ]);
      this.rows.others.add(this.rows.count, others, meaningOf);
      for (const at of this.fillers) if (!isFiller(others[at][1] ?? '', this.#others[at][1])) this.fillers.delete(at);
    }
    if (lacksValues) return this.rows.addMissing(ownId);
    if (ownId !== undefined) this.#addId(ownId, numberIn(cells[values[0]]) ?? NaN);
    if (vectors) return this.#addVector(cells[values[0]], values[0], cut);
    for (const column of values) this.#addNumber(cells[column], column);
    this.rows.endRow([values.length]);
  }

  finish(): void {
    if (this.#doubt) throw this.#doubt;
    const [{ statedRows }, found] = [this.#columns, this.rows.count + this.rows.skipped];
    if (statedRows !== undefined && statedRows !== found)
      throw fileError('INVALID_FILE', this.#file, `has ${found} rows, but its first line states ${statedRows}`);
  }

  /** pandas writes a row of NaN just as a spreadsheet writes an empty one. Without ids, passing over it shifts the rest. */
  #addBlank(): void {
    if (this.#options.missing) this.rows.addMissing(undefined);
    else this.#blankLine ??= this.#line;
  }

  #addId(id: string, firstValue: number): void {
    const isSum = Math.abs(firstValue - this.#firstColumnSum) <= 1e-3 * Math.abs(firstValue);
    if (isSum && this.rows.count > 0 && TOTAL.test(id)) throw this.#fail('is a row of totals, not a vector; remove it');
    this.#firstColumnSum += firstValue;
    this.rows.addId(id);
  }

  #addVector(cell: string, column: number, cut: string): void {
    const items = itemsIn(cell) ?? bareItemsIn(cell);
    if (!items && isMissing(cell)) this.#unreadable(cell, column);
    if (!items) throw this.#fail(`${show(cell)} is not a vector${cut}`);
    for (const item of items) this.rows.addValue(parseNumber(item) ?? this.#unreadable(item, column));
    this.rows.endRow([items.length]);
  }

  #addNumber(cell: string, column: number): void {
    this.rows.addValue(numberIn(cell) ?? this.#unreadable(cell, column));
    const mark = cell.includes('.') ? '.' : cell.includes(',') ? ',' : undefined;
    if (mark === undefined) return;
    const first = this.#decimalMark === undefined;
    if (mark !== (this.#decimalMark ??= mark)) {
      throw this.#fail(`${show(cell)} has "${mark}", but the decimal mark is "${this.#decimalMark}"`);
    }
    // With semicolons, a comma is always decimal.
    if (mark === '.' || this.#delimiter === ';' || !(first || this.#doubt)) return;
    const lone = this.#columns.values.length === 1;
    if (!lone && !THOUSANDS.test(cell)) this.#doubt = undefined;
    else if (first) {
      const other = lone ? 'two numbers' : 'thousands';
      const advice = `${option('decimal', 'comma')} says that it is decimal${lone ? `, and ${option('decimal', 'point')} that it is not` : ''}`;
      this.#doubt = this.#fail(`the comma in ${quote(cell)} could be decimal or separate ${other}; ${advice}`);
    }
  }

  #unreadable(cell: string, column: number): number {
    if (isMissing(cell) && this.#options.missing === 'nan') return NaN;
    const place = columnName(this.#columns.names, column);
    const problem = cell.trim() === '' ? `${place} is empty` : `${show(cell)} in ${place} is not a number`;
    const advice = [
      ...(isMissing(cell) ? [`${option('missing', 'nan')} reads it as NaN`] : []),
      ...(this.#line === this.#columns.line ? [`if this line names the columns, give ${option('header')}`] : []),
    ];
    throw this.#fail([problem, ...advice].join('; '));
  }

  #fail(problem: string): Error {
    return lineError(this.#file, this.#line, problem);
  }
}
