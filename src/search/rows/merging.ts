/** Makes one segment of the live rows of several. */
import { tensor } from '../../tensor/creation.js';
import { concat } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import { paced } from '../pacing.js';
import { columnOver, copyRows, byteLengthOfRows, joinedColumn, type ColumnStream } from './column.js';
import { keysOf } from './keys.js';
import { liveRows, rowsIn, type Part, type Picked, type Segment } from './segment.js';
import { joinedEnds, type Texts } from './texts.js';

function joinedIds(picks: readonly Picked[]): Texts {
  const ends = joinedEnds(picks.map(({ segment, rows }) => ({ ends: segment.ids.ends, rows })));
  const bytes = new Uint8Array(ends.at(-1)!);
  let filled = 0;
  for (const { segment, rows } of picks) {
    const column = columnOver(segment.ids.bytes, segment.ids.ends);
    copyRows(column, rows, segment.ids.bytes, 0, bytes.subarray(filled, (filled += byteLengthOfRows(column, rows))));
  }
  return { bytes, ends };
}

function joinedFiner(picks: readonly Picked[], count: number, signal?: AbortSignal): Segment<ColumnStream>['finer'] {
  const { finer } = picks[0].segment;
  if (!finer) return undefined;
  const scales = new Float32Array(count);
  let at = 0;
  for (const { segment, rows } of picks) for (const row of rows) scales[at++] = segment.finer!.scales[row];
  const columns = picks.map(({ segment, rows }) => ({ column: segment.finer!.values, rows }));
  return { values: joinedColumn(columns, finer.values.layout, signal), scales };
}

function joinedData(picks: readonly Picked[], signal?: AbortSignal): ColumnStream {
  const columns = picks.map(({ segment, rows }) => ({ column: segment.data, rows }));
  const ends = joinedEnds(columns.map(({ column, rows }) => ({ ends: column.layout as Uint32Array, rows })));
  return joinedColumn(columns, ends, signal);
}

/** The parts have one coding. Their finer copies and data are not read until the result is stored. */
export async function merged(parts: readonly Part[], signal?: AbortSignal): Promise<Segment<ColumnStream>> {
  const picks = parts.map((part) => ({ segment: part.segment, rows: liveRows(part) }));
  const pieces: Segment['codes'][] = [];
  for (const { segment, rows } of picks) {
    const isWhole = rows.length === rowsIn(segment);
    pieces.push(isWhole ? segment.codes : await paced(signal, () => segment.codes.take(tensor(rows))));
  }
  // `concat` has an overload for each kind of tensor, and all of these are of one kind.
  const codes = pieces.length === 1 ? pieces[0] : await paced(signal, () => concat(pieces as Tensor[]));
  const ids = await paced(signal, () => keysOf(joinedIds(picks)));
  return paced(signal, () => ({
    codes,
    ids,
    data: joinedData(picks, signal),
    finer: joinedFiner(picks, codes.shape[0], signal),
  }));
}
