import { DemitensorError, show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import type { ColumnRow } from '../columns/types.js';
import type { FormatWriter, RowIds } from '../format.js';
import { fileError, quote, tensorError } from '../messages.js';
import type { RowId } from '../options.js';
import { FEWEST_SAMPLE_LINES, isText, SAMPLE_LINES, SPACES, textCell } from './csv-cells.js';
import { otherCell } from './csv-others.js';
import { layoutOf } from './csv-reader.js';
import { tableOf } from './table.js';
import { asUtf8, cellsOf, nestedText } from './writing.js';

/** Whether a reader will see from the first rows that they start with ids. */
async function passForWords(ids: RowIds): Promise<boolean> {
  for await (const batch of ids.batches()) {
    const first = batch.slice(0, FEWEST_SAMPLE_LINES);
    if (first.length > 0)
      return [first, batch.slice(0, SAMPLE_LINES)].every((some) =>
        isText(
          some.map((id) => ({ cells: [String(id)] })),
          0,
        ),
      );
  }
  return true;
}

/** Whether a reader finds the ids and the vectors in a table that starts so, with no option to help it. */
function readsBack(text: string, delimiter: string, hasIds: boolean, width: number): boolean {
  try {
    const { delimiter: seen, found } = layoutOf({ file: '', text, done: true }, delimiter, {});
    const { id, values, vectors, names } = found;
    const isWhole = values.length === width && values.every((column, at) => column === Number(hasIds) + at);
    return seen === delimiter && names !== undefined && id === (hasIds ? 0 : undefined) && isWhole && !vectors;
  } catch (error) {
    if (error instanceof DemitensorError) return false;
    throw error;
  }
}

/** Only rows with ids or other columns get a header, so that a plain matrix is plain numbers. */
export function csvWriter(delimiter: string): FormatWriter {
  return {
    layOut(file, tensors, context) {
      const { ids, columns: { fields = [] } = {} } = context;
      const { tensor, format, name, rowShape, rows } = tableOf(file, tensors, context);
      const [width = 1] = rowShape;
      if (rowShape.length > 1 || width === 0) {
        const problem = `has shape ${show(tensor.shape)}, but a table has rows of one or more numbers; write JSON`;
        throw tensorError('INVALID_SHAPE', file, tensor.name, problem);
      }
      const cellOf = (text: string): string => {
        if (!text.isWellFormed()) throw fileError('INVALID_ARGUMENT', file, `${quote(text)} is not valid Unicode`);
        if (delimiter !== SPACES) return textCell(text, delimiter);
        if (/^\S+$/.test(text)) return text;
        throw tensorError('INVALID_ARGUMENT', file, name, `has the id ${quote(text)}, which needs CSV's quotes`);
      };
      const nesting = { separator: delimiter, open: () => '', close: () => '' };
      const headerOf = (kept: readonly number[]): string => {
        const values = times(width, (column) => `${name}_${column}`);
        const names = [...(ids ? [ids.name] : []), ...values, ...kept.map((at) => fields[at].name)];
        return `${names.map(cellOf).join(delimiter)}\n`;
      };
      const startOf = (id: RowId | undefined): string =>
        id === undefined
          ? ''
          : (Number.isInteger(id) && Math.abs(id as number) < 1e11 ? id : cellOf(String(id))) + delimiter;
      const endOf = (others: ColumnRow, kept: readonly number[]): string => {
        const cells = kept.map((at) => delimiter + otherCell(fields[at].type, others[at], delimiter));
        const bad = cells.findIndex((cell) => !cell.isWellFormed());
        if (bad < 0) return `${cells.join('')}\n`;
        throw fileError('INVALID_ARGUMENT', file, `the column ${quote(fields[kept[bad]].name)} is not valid Unicode`);
      };

      /** The columns that could not be taken for the ids or for a part of the vectors, as the first rows show. */
      async function keptColumns(): Promise<number[]> {
        const sample: { id?: RowId; others: ColumnRow }[] = [];
        for await (const row of rows()) if (sample.push(row) === SAMPLE_LINES) break;
        const vector = times(width, () => (format.kind === 'float' ? '0.5' : '1')).join(delimiter);
        const isClear = (kept: readonly number[]): boolean => {
          const lines = sample.map(({ id, others }) => startOf(id) + vector + endOf(others, kept));
          return readsBack(headerOf(kept) + lines.join(''), delimiter, ids !== undefined, width);
        };
        const all = [...fields.keys()];
        if (sample.length === 0 || isClear(all)) return all;
        const kept: number[] = [];
        for (const at of all) if (isClear([...kept, at])) kept.push(at);
        const left = fields.filter((_, at) => !kept.includes(at)).map((field) => field.name);
        context.leaveOut(left, 'a reader of the table could take them for ids or for values');
        return kept;
      }

      async function* text(): AsyncGenerator<string> {
        const kept = fields.length > 0 ? await keptColumns() : [];
        if (kept.length > 0 || (ids && delimiter !== SPACES)) yield headerOf(kept);
        else if (ids && !(await passForWords(ids))) {
          if (width === 1)
            throw tensorError('INVALID_ARGUMENT', file, name, 'has ids that would pass for a second value; write CSV');
          // word2vec's line of sizes tells the ids from the values.
          yield `${ids.count} ${width}\n`;
        }
        const cells = cellsOf(tensor, format);
        for await (const { id, others } of rows()) {
          yield startOf(id);
          yield* nestedText(cells, [width], nesting);
          yield endOf(others, kept);
        }
        await cells.finish();
      }
      return [asUtf8(text)];
    },
  };
}
