/** Rows as CSV, TSV, or numbers between spaces. */
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import type { FormatReader } from '../format.js';
import { lineError } from '../messages.js';
import type { ReaderOptions } from '../options.js';
import { FEWEST_SAMPLE_LINES, SAMPLE_LINES, SPACES, splitRows, type Row } from './csv-cells.js';
import { findColumns } from './csv-columns.js';
import type { Columns } from './csv-order.js';
import { checkIdsAlone, findDelimiter } from './csv-delimiter.js';
import { inOrderOf, inOrderOfNumbers, valueNames } from './csv-order.js';
import { otherColumns, withMeanings } from './csv-others.js';
import { OPEN_QUOTE, RowAdder } from './csv-rows.js';
import { countLines, MOST_RECORD_CHARACTERS, TextWindow } from './window.js';

const SAMPLE_CHARACTERS = 1 << 20;

async function readSample(window: TextWindow): Promise<void> {
  for (;;) {
    const { text, done } = window;
    const lines = countLines(text.trimStart());
    const enough = lines >= (text.length < SAMPLE_CHARACTERS ? SAMPLE_LINES : FEWEST_SAMPLE_LINES);
    if (done || enough || (lines > 0 && text.length > MOST_RECORD_CHARACTERS)) return;
    await window.advance(0);
  }
}

function notesOn(columns: Columns, fillers: ReadonlySet<number>): string[] {
  const left = otherColumns(columns).flatMap((column, at) =>
    fillers.has(at) ? [] : columns.names?.[column] || column + 1,
  );
  return left.length > 0 ? [`the vectors were read with these columns left out: ${show(left)}`] : [];
}

/** The first lines, cut short, since a long row shows its delimiter early. */
function startOf(text: string): string {
  const lines = text.trimStart().split('\n', SAMPLE_LINES);
  return lines
    .map((line) =>
      line.length > SAMPLE_CHARACTERS && !/["[{]/.test(line) ? line.slice(0, SAMPLE_CHARACTERS >> 4) : line,
    )
    .join('\n');
}

/** Of longer rows with no header, the first so many cells show what the rest are. */
const SAMPLE_COLUMNS = 1 << 16;

function columnsIn(
  file: string,
  rows: Row[],
  delimiter: string,
  options: ReaderOptions,
): ReturnType<typeof findColumns> {
  if (
    rows.length > 0 &&
    rows.every(({ width }) => width > SAMPLE_COLUMNS) &&
    (options.field ?? options.id) === undefined
  ) {
    const starts = rows.map((row) => ({ ...row, cells: row.cells.slice(0, SAMPLE_COLUMNS), width: SAMPLE_COLUMNS }));
    const found = findColumns(file, starts, delimiter, options);
    if (!found.names && !found.vectors) {
      const [first, width] = [found.values[0], found.width + rows[0].width - SAMPLE_COLUMNS];
      return { ...found, width, values: times(width - first, (at) => first + at) };
    }
  }
  return findColumns(file, rows, delimiter, options);
}

export function layoutOf(
  { file, text, done }: Pick<TextWindow, 'file' | 'text' | 'done'>,
  usual: string,
  options: ReaderOptions,
): { delimiter: string; found: Columns } {
  const delimiter = findDelimiter(startOf(text), usual, options);
  const rowsBy = (each: string): Row[] =>
    splitRows(text, each, 1, done)[0]
      .filter(({ width, malformed }) => width > 0 || malformed)
      .slice(0, SAMPLE_LINES);
  try {
    const { data, ...found } = columnsIn(file, rowsBy(delimiter), delimiter, options);
    if (options.delimiter === undefined && options.id === undefined && delimiter !== SPACES)
      checkIdsAlone(file, data, found);
    return { delimiter, found: inOrderOfNumbers(found) };
  } catch (error) {
    // A quote that swallows the rows after it is the cause of whatever else is wrong.
    const open = rowsBy(delimiter === SPACES ? usual : delimiter).find(({ malformed }) => malformed);
    throw open ? lineError(file, open.line, OPEN_QUOTE) : error;
  }
}

/** `usual` is the delimiter that the file's name promises. Any other is found too. */
export function csvReader(usual: string): FormatReader {
  return {
    async read(source, context) {
      const file = source.name;
      const window = new TextWindow(source, context, { keepsLineEnds: true });
      await readSample(window);
      const { delimiter, found } = layoutOf(window, usual, context.options);
      const { columns, notes } = inOrderOf(found, context.columnOrder);
      const adder = new RowAdder(file, columns, delimiter, context);
      const { rows } = adder;
      for (;;) {
        // In a table of one column, pandas writes NaN as two quotes. They become a row of empty cells.
        const text = columns.width === 1 ? window.text.replace(/^""$/gm, delimiter.repeat(2)) : window.text;
        const [batch, end] = splitRows(text, delimiter, window.lineAt(0), window.done, window.endOfLine);
        const last = window.done && !text.endsWith('\n') ? batch.at(-1) : undefined;
        for (const row of batch) adder.add(row, row === last);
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
        [...notes, ...notesOn(found, adder.fillers)],
        (own) => own && withMeanings(own, adder.fillers),
      );
      return {
        ...contents,
        columnNames: valueNames(columns),
      };
    },
  };
}
