/**
 * Gives each lane a row of its own. The rows' bytes are transposed as 32-bit words, so a codec is a lane expression
 * over one row's words, which needs no shuffle and no sum across lanes on any target.
 */
import { roundUp, times } from '../../core/numbers.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { transposeVectors } from '../transpose.js';

/** Up to a vector's worth of rows in memory. */
export interface Rows {
  readonly address: Value;
  readonly pitch: Value;
  readonly count: Value;
  /** How much of each to read. */
  readonly bytes: Value;
  /** Where the operand ends. Nothing from there on is touched. */
  readonly end: Value;
  /** How far on from each row the bytes that will be wanted soon are. Without it, the rows must be one run. */
  readonly ahead?: Value;
}

const [PAGE, STREAM_BITS] = [4096, 3];
const SCATTERED_BYTES = PAGE << STREAM_BITS;
/** How far ahead `prefetchScattered` must be for every line to arrive in time. */
export const PREFETCH_BYTES = 2 * SCATTERED_BYTES;

/** Called for each line in turn, it fetches the same lines from several pages side by side, which memory serves faster. */
export function prefetchScattered(b: Builder, address: Value): void {
  const page = b.mul(b.and(address, ((1 << STREAM_BITS) - 1) * CACHE_LINE), PAGE / CACHE_LINE);
  const line = b.and(b.shr(address, STREAM_BITS), PAGE - CACHE_LINE);
  b.prefetch(b.add(b.and(address, -SCATTERED_BYTES), b.or(page, line)), true);
}

export function copyBytes(b: Builder, to: Value, from: Value, count: Value): void {
  const { vectorBytes } = b.target;
  b.loopSteps(count, vectorBytes, (at, left) =>
    b.storeBytes(b.add(to, at), b.loadBytes(b.add(from, at), vectorBytes, left), vectorBytes, left),
  );
}

/** Gives the address of a vector for each word. Lanes and bytes past those asked for hold anything. */
export function loadWords(b: Builder, rows: Rows, mostBytes: number, into?: Value): Value {
  const [lanes, { vectorBytes }] = [b.lanes('i32'), b.target];
  const stagedPitch = roundUp(mostBytes, CACHE_LINE);
  const [staged, words] = [b.reserve(lanes * stagedPitch), into ?? b.reserve(lanes * stagedPitch)];

  // Whole vectors may run into the next row, so the operand's last rows are read from a copy.
  const lastRow = b.add(rows.address, b.max(b.mul(rows.pitch, lanes - 1), 0));
  const reach = b.advance(lastRow, b.ceilDiv(rows.bytes, vectorBytes), vectorBytes);
  const atEdge = b.or(b.lt(rows.count, lanes), b.lt(rows.end, reach));
  b.when(atEdge, () =>
    b.loop(0, rows.count, 1, (row) =>
      copyBytes(b, b.advance(staged, row, stagedPitch), b.advance(rows.address, row, rows.pitch), rows.bytes),
    ),
  );
  const [first, pitch] = [b.select(atEdge, staged, rows.address), b.select(atEdge, stagedPitch, rows.pitch)];
  b.loop(0, rows.bytes, vectorBytes, (offset) => {
    let address = b.add(first, offset);
    const vectors = times(lanes, (row) => {
      if (row > 0) address = b.add(address, pitch);
      if (rows.ahead) b.prefetch(b.add(address, rows.ahead));
      else prefetchScattered(b, b.add(address, PREFETCH_BYTES));
      return b.load(address, 'i32');
    });
    const destination = b.advance(words, offset, lanes);
    transposeVectors(b, vectors).forEach((vector, word) => b.store(b.add(destination, word * vectorBytes), vector));
  });
  return words;
}
