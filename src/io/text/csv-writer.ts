import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import type { FormatWriter, RowIds } from '../format.js';
import { quote, tensorError } from '../messages.js';
import { FEWEST_SAMPLE_LINES, isText, SAMPLE_LINES, SPACES, textCell } from './csv-cells.js';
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

/** Only rows with ids get a header, so that a plain matrix is plain numbers. */
export function csvWriter(delimiter: string): FormatWriter {
  return {
    layOut(file, tensors, { ids }) {
      const { tensor, format, name, rowShape, rows } = tableOf(file, tensors, ids);
      const [width = 1] = rowShape;
      if (rowShape.length > 1 || width === 0) {
        const problem = `has shape ${show(tensor.shape)}, but a table has rows of one or more numbers; write JSON`;
        throw tensorError('INVALID_SHAPE', file, tensor.name, problem);
      }
      const headed = ids && delimiter !== SPACES;
      const cellOf = (text: string): string => {
        if (delimiter !== SPACES) return textCell(text, delimiter);
        if (/^\S+$/.test(text)) return text;
        throw tensorError('INVALID_ARGUMENT', file, name, `has the id ${quote(text)}, which needs CSV's quotes`);
      };
      const nesting = { separator: delimiter, open: () => '', close: () => '\n' };
      async function* text(): AsyncGenerator<string> {
        if (headed)
          yield `${[ids.name, ...times(width, (column) => `${name}_${column}`)].map(cellOf).join(delimiter)}\n`;
        else if (ids && !(await passForWords(ids))) {
          if (width === 1)
            throw tensorError('INVALID_ARGUMENT', file, name, 'has ids that would pass for a second value; write CSV');
          // word2vec's line of sizes tells the ids from the values.
          yield `${ids.count} ${width}\n`;
        }
        const cells = cellsOf(tensor, format);
        for await (const id of rows()) {
          if (id !== undefined)
            yield (Number.isInteger(id) && Math.abs(id as number) < 1e11 ? id : cellOf(String(id))) + delimiter;
          yield* nestedText(cells, [width], nesting);
        }
        await cells.finish();
      }
      return [asUtf8(text)];
    },
  };
}
