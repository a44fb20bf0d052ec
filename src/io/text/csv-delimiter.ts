/** Works out from a table's first rows what separates its cells. */
import { option } from '../../core/audience.js';
import { lineError, quote } from '../messages.js';
import { DELIMITERS, type ReaderOptions } from '../options.js';
import { hasFraction, holdsNumbers, isVector, numberIn, SPACES, splitRows, type Row } from './csv-cells.js';
import type { Columns } from './csv-order.js';

/** From the strongest to the weakest. */
const FOUND = ['\t', ';', '|', ','];

/** The one that leaves the fewest characters outside numbers. Other things equal, the usual one for the file's name. */
export function findDelimiter(sample: string, usual: string, { delimiter: asked, decimal }: ReaderOptions): string {
  if (asked) return DELIMITERS[asked];
  const isNumeric = (cell: string): boolean => numberIn(cell) !== undefined || isVector(cell);
  const rowsBy = (delimiter: string): Row[] => splitRows(sample, delimiter, 1, true)[0];
  const possible = [...new Set([usual, ...FOUND.filter((each) => sample.includes(each))])].filter(
    (each) => each !== ',' || decimal !== 'comma',
  );
  let best = { delimiter: possible[0] ?? ';', strays: Infinity, split: Infinity };
  for (const delimiter of possible) {
    const rows = rowsBy(delimiter);
    // A whole line of numbers is no cell, but the sign of another delimiter.
    const others = rows.flatMap(({ cells, width }) =>
      cells.filter((cell) => !(width > 1 && delimiter !== SPACES ? holdsNumbers : isNumeric)(cell)),
    );
    const strays = others.reduce((total, cell) => total + cell.trim().length, 0);
    const count = rows.reduce((total, { cells }) => total + cells.length, 0);
    // In `1,5;2,5` commas leave no text either, but they split what the semicolon has set apart.
    const stronger = FOUND.slice(0, Math.max(FOUND.indexOf(delimiter), 0));
    const split = rows.filter(({ cells }) =>
      cells.some((cell) => stronger.some((each) => cell.trim().includes(each))),
    ).length;
    if (others.length < count && (strays - best.strays || split - best.split) < 0) best = { delimiter, strays, split };
  }
  // Words hold spaces too, so spaces separate only if they turn most of the text into numbers and nothing else does.
  const half = sample.length / 2;
  if (best.strays < half) return best.delimiter;
  const words = rowsBy(SPACES).flatMap(({ cells }) =>
    cells.filter((cell) => (decimal !== 'comma' && cell.includes(',')) || !isNumeric(cell)),
  );
  return words.join('').length < Math.min(best.strays / 4, half) ? SPACES : best.delimiter;
}

const ENDS_IN_NUMBER = /[\s;|:,=[({]([+-]?(?:\d*\.)?\d+(?:e[+-]?\d+)?)$/i;

/** Where an id is set off by another mark than the values are, the first value would pass for the end of the id. */
export function checkIdsAlone(file: string, data: readonly Row[], { id, values, vectors, names }: Columns): void {
  if (id === undefined || vectors || values[0] !== id + 1 || /^\w*$/.test(names?.[id] ?? ' ')) return;
  const ends = data.map(({ cells }) => ENDS_IN_NUMBER.exec((cells[id] ?? '').trim().slice(-64))?.[1]);
  if (ends.includes(undefined)) return;
  if (!ends.some((end) => hasFraction(end!)) && data.some(({ cells }) => hasFraction(cells[values[0]] ?? ''))) return;
  const problem = `${quote(data[0].cells[id])} could be an id, or an id and the first value`;
  throw lineError(file, data[0].line, `${problem}; name what follows the id with ${option('delimiter')}`);
}
