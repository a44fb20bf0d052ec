/** The arguments of an `upsert`, in pieces that each take a few milliseconds. */
import { invalidArgument } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { clamp, times } from '../core/numbers.js';
import { invalidShape } from '../ops/shapes.js';
import type { Tensor } from '../tensor/tensor.js';
import { dataText, idText, readIdList, readVectorRows, rowRange } from './inputs.js';
import type { Population } from './rows/centre.js';
import { leastToEncode } from './rows/encoding.js';
import { packTexts, type Texts } from './rows/texts.js';
import type { Settings } from './settings.js';

export interface Piece {
  readonly firstRow: number;
  readonly ids: Texts;
  readonly data: Texts;
  readonly values: Tensor;
}

export interface Batch extends Population {
  /** Each checks and copies its rows. They are called once, in order. */
  readonly pieces: readonly (() => Piece)[];
}

const OPERATION = 'upsert';
const [PIECE_VALUES, MOST_PIECE_ROWS] = [1 << 20, 1 << 11];
/** The most that a Set holds. */
const MOST_ROWS = 1 << 24;

export function readBatch(settings: Settings, givenIds: unknown, vectors: unknown, givenData: unknown): Batch {
  const ids = readIdList(OPERATION, givenIds);
  const { count, valuesAt } = readVectorRows(OPERATION, vectors, settings);
  if (count !== ids.length) throw invalidShape(OPERATION, `there are ${ids.length} ids and ${count} vectors`);
  if (count > MOST_ROWS)
    throw new DemitensorError(
      'TOO_LARGE',
      `${OPERATION}: ${count} rows are over the limit of ${MOST_ROWS} for one call`,
    );
  if (givenData !== undefined && !(Array.isArray(givenData) && givenData.length === count))
    throw invalidArgument(OPERATION, 'data', `an array with a value for each of ${count} rows`, givenData);
  const data: unknown[] = Array.from(givenData ?? []);

  const seen = new Set<unknown>();
  function newIdText(row: number): string {
    const text = idText(OPERATION, ids[row]);
    if (seen.add(ids[row]).size > row) return text;
    const problem = `rows ${ids.indexOf(ids[row])} and ${row} have the same id, ${show(ids[row])}`;
    throw new DemitensorError('INVALID_ARGUMENT', `${OPERATION}: ${problem}; give each id once`);
  }
  const step = clamp(Math.ceil(PIECE_VALUES / settings.dimensions), leastToEncode(settings), MOST_PIECE_ROWS);
  const pieces = times(Math.ceil(count / step), (at) => (): Piece => {
    const rows = rowRange(at * step, Math.min((at + 1) * step, count));
    return {
      firstRow: rows[0],
      ids: packTexts(Array.from(rows, newIdText)),
      data: packTexts(Array.from(rows, (row) => dataText(data[row], row))),
      values: valuesAt(rows),
    };
  });
  if (pieces.length !== 1) return { count, valuesAt, pieces };
  // A small batch is copied before it waits for its turn, so that its caller may reuse the arrays at once.
  const piece = pieces[0]();
  return { ...readVectorRows(OPERATION, piece.values, settings), pieces: [() => piece] };
}
