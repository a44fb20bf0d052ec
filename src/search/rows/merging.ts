/** Makes one segment of the live rows of several. */
import { bytesIn } from '../../core/buffers.js';
import { spanOfContiguous } from '../../kernels/view.js';
import { allocate } from '../../ops/buffers.js';
import { partsIn, tensorsOf, withTensors } from '../../tensor/parts.js';
import { viewOf, wrap, type Tensor } from '../../tensor/tensor.js';
import { paced } from '../../core/pacing.js';
import {
  byteLengthOfRows,
  columnOver,
  inBatches,
  joinedColumn,
  readRows,
  type ColumnRows,
  type ColumnStream,
} from './column.js';
import { keysOf, type Keys } from './keys.js';
import { liveRows, sizeOf, type Part, type Picked, type Segment } from './segment.js';
import { joinedEnds } from './texts.js';

const OPERATION = 'VectorIndex';

/** Of columns that are in memory. It goes in steps, since even touching so much new memory takes long. */
async function copyAll(picks: readonly ColumnRows[], target: Uint8Array, signal?: AbortSignal): Promise<void> {
  let filled = 0;
  for (const { column, rows } of picks) {
    for (const batch of inBatches(column, rows)) {
      const own = target.subarray(filled, (filled += byteLengthOfRows(column, batch)));
      await paced(signal, () => readRows(column, batch, own));
    }
  }
}

function tensorsIn({ codes }: Segment): Tensor[] {
  const parts = partsIn(codes);
  return parts ? tensorsOf(parts) : [codes as Tensor];
}

async function joinedCodes(picks: readonly Picked[], count: number, signal?: AbortSignal): Promise<Segment['codes']> {
  const joined = tensorsIn(picks[0].segment);
  for (const [at, first] of joined.entries()) {
    // All the rows share it.
    if (first.shape.length === 1) continue;
    const view = allocate(OPERATION, { format: viewOf(OPERATION, first).format, shape: first.shape.with(0, count) });
    const columns = picks.map(({ segment, rows }) => {
      const bytes = bytesIn(spanOfContiguous(viewOf(OPERATION, tensorsIn(segment)[at].contiguous())));
      return { column: columnOver(bytes, first.byteLength / first.shape[0]), rows };
    });
    await copyAll(columns, bytesIn(view.storage), signal);
    joined[at] = wrap(view);
  }
  const parts = partsIn(picks[0].segment.codes);
  return parts ? withTensors(parts, joined) : joined[0];
}

async function joinedIds(picks: readonly Picked[], signal?: AbortSignal): Promise<Keys> {
  const ends = await paced(signal, () =>
    joinedEnds(picks.map(({ segment, rows }) => ({ ends: segment.ids.ends, rows }))),
  );
  const bytes = new Uint8Array(ends.at(-1)!);
  const columns = picks.map(({ segment: { ids }, rows }) => ({ column: columnOver(ids.bytes, ids.ends), rows }));
  await copyAll(columns, bytes, signal);
  return paced(signal, () => keysOf({ bytes, ends }));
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
  const codes = await joinedCodes(picks, sizeOf(parts), signal);
  const ids = await joinedIds(picks, signal);
  return paced(signal, () => ({
    codes,
    ids,
    data: joinedData(picks, signal),
    finer: joinedFiner(picks, codes.shape[0], signal),
  }));
}
