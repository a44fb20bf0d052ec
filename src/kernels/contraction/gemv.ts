/** The driver for a few rows against a plain right operand (a GEMV), where reading that is the whole cost. It is read once, in place. */
import { times } from '../../core/numbers.js';
import { CACHE_LINE } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import { codeBytes, loadCodes } from '../fused/row.js';
import { foldLanes } from '../transpose.js';
import { ContractionContext, type Factor } from './context.js';
import type { Driver } from './driver.js';
import type { WordMicrokernel } from './microkernels.js';
import { loadWordsAlong, packAlong } from './words.js';

type Context = ContractionContext<WordMicrokernel>;

export const MOST_GEMV_ROWS = 4;
const ROW_BYTES = 1 << 14;
/** A spare cache line keeps neighbouring rows out of the same cache set. */
const ROW_PITCH = ROW_BYTES + CACHE_LINE;
const MOST_BANDED_ROWS = 32;
/** The sums of a band fill 24 of 32 registers. */
const [TALLEST_BAND, BAND_STREAMS] = [6, 4];
/** How far ahead `buildScaledRows` prefetches. */
const BYTES_AHEAD = 512;

/** The rows whose sums are in registers together. Where there are `several` bands, the last ones may have one fewer. */
interface Bands {
  readonly rows: number;
  readonly several: boolean;
}

/** Where a band's prefetches start, counted from its runs, and how far they move at each step. */
interface Prefetch {
  readonly start: Value;
  readonly step: Value | number;
}

const mostRowsOf = ({ rows, several }: Bands): number => (several ? MOST_BANDED_ROWS : rows);

/** Whether this driver suits a product. More rows go in bands where a tile's vectors would be too wide for them. */
export function isGemv(target: Target, rows: number, depth: number, { runs, format }: Factor): boolean {
  if (rows <= MOST_GEMV_ROWS) return true;
  // Each band decodes the right factor again, which is slow for 8-bit floats.
  const cheap = format.kind === 'integer' || format.bits >= 16;
  // Adding up lanes must cost less than tiles would waste, which is little once the rows nearly fill two vectors.
  const deep = depth >= (rows <= 24 ? 256 : 2048);
  return target.tuning.bandsRows === true && runs === 'along' && cheap && rows <= MOST_BANDED_ROWS && deep;
}

/** How many runs of the right factor to read side by side: memory serves many best, and each takes a register a row. */
function streamsFor({ vectorRegisters }: Target, rows: number, choices: readonly number[]): number {
  return choices.find((streams) => rows * (streams + 1) < vectorRegisters - 4) ?? 2;
}

/** Adds each block's sums, which `body` hands over a vector at a time, into whole rows, and finishes those. */
function sumBlocks(
  c: Context,
  mostRows: number,
  body: (
    leftLines: Value,
    start: Value,
    depth: Value,
    addSums: (row: Value | number, column: Value, sums: Value) => void,
  ) => void,
): void {
  const { b, wordBytes, sumType } = c;
  const leftLines = b.reserve(mostRows * ROW_PITCH);
  const totals = b.reserve(mostRows * ROW_PITCH);
  const totalAt = (row: Value | number, column: Value): Value =>
    b.advance(b.advance(totals, column, wordBytes), b.operand('int', row), ROW_PITCH);
  b.loop(0, c.rows, 1, (row) => b.loop(0, c.columns, c.lanes, (column) => b.store(totalAt(row, column), c.zero())));
  c.forDepthBlocks((start, depth) => {
    packAlong(c, c.left(0, start), mostRows > MOST_GEMV_ROWS ? c.rows : mostRows, c.rows, depth, {
      at: (line, word) => b.advance(b.advance(leftLines, line, ROW_PITCH), word, wordBytes),
      offset: c.microkernel.leftOffset,
    });
    body(leftLines, start, depth, (row, column, sums) =>
      b.store(totalAt(row, column), b.add(b.load(totalAt(row, column), sumType), sums)),
    );
  });
  c.finishRows(0, c.rows, { sums: totals, pitch: ROW_PITCH });
}

/** A vector whose lanes are the totals of as many vectors in memory. */
function sumLanes({ b, wordType, sumType, lanes }: Context, address: Value): Value {
  const vectors = times(lanes, (at) => b.load(b.add(address, at * b.target.vectorBytes), wordType));
  const add = (left: Value, right: Value): Value =>
    b.bitcast(b.add(b.bitcast(left, sumType), b.bitcast(right, sumType)), left.type);
  return b.bitcast(foldLanes(b, vectors, add), sumType);
}

/**
 * The right factor runs along the depth: each result is a dot product, whose lanes are added up at the end. A few of
 * its runs at a time meet each band of rows, while the next few are prefetched.
 */
function buildDots(c: Context, right: Factor, bands: Bands): void {
  const { b, lanes, wordType, wordBytes } = c;
  const { vectorBytes } = b.target;
  const { stepSize, leftOffset, multiplyAdd } = c.microkernel;
  const elementBytes = codeBytes(right.format);
  // The offset is one more row, whose sums are taken off the others'.
  const offsetRows = Number(leftOffset !== undefined);
  const choices = [8, 4].filter((each) => each <= Math.min(lanes, b.target.vectorRegisters / 4));
  const streams = bands.several ? BAND_STREAMS : streamsFor(b.target, bands.rows + offsetRows, choices);
  const unreducedPitch = lanes * vectorBytes;
  const unreduced = b.reserve(mostRowsOf(bands) * unreducedPitch);
  const bandCount = bands.several ? b.ceilDiv(c.rows, bands.rows) : b.constant('int', 1);

  function sumBand(
    rows: number,
    leftLines: Value,
    runs: Value[],
    depth: Value,
    slots: Value,
    prefetch: Prefetch,
  ): void {
    const ahead = b.target.controlsCache ? prefetch : undefined;
    const sumRows = rows + offsetRows;
    const initial = [...times(streams * sumRows, () => c.zero()), ...(ahead ? [ahead.start] : [])];
    const sums = b.foldSteps(depth, lanes * stepSize, initial, (element, sofar, left) => {
      const leftAt = b.advance(leftLines, element, wordBytes / stepSize);
      const leftWords = times(rows, (row) => b.load(b.add(leftAt, row * ROW_PITCH), wordType));
      if (leftOffset !== undefined) leftWords.push(b.constant(wordType, leftOffset));
      const offset = b.mul(element, elementBytes);
      const updated = runs.flatMap((run, stream) => {
        if (ahead) b.prefetch(b.add(run, sofar.at(-1)!), bands.several);
        const words = loadWordsAlong(c, right, b.add(run, offset), left);
        return leftWords.map((leftWord, row) => multiplyAdd(b, sofar[stream * sumRows + row], leftWord, words));
      });
      return ahead ? [...updated, b.add(sofar.at(-1)!, ahead.step)] : updated;
    });
    for (let stream = 0; stream < streams; stream++) {
      for (let row = 0; row < rows; row++) {
        const sum = sums[stream * sumRows + row];
        b.store(
          b.add(slots, row * unreducedPitch + stream * vectorBytes),
          offsetRows ? b.sub(sum, sums[stream * sumRows + rows]) : sum,
        );
      }
    }
  }

  sumBlocks(c, mostRowsOf(bands), (leftLines, start, depth, addSums) => {
    const { address, pitch } = c.right(right, 0, start);
    // Each band prefetches an equal share, so that memory is never idle and never waited for.
    const share = b.ceilDiv(b.mul(depth, elementBytes), bandCount);
    const stepBytes = lanes * stepSize * elementBytes;
    const step = bands.several ? b.ceilDiv(b.constant('int', stepBytes), bandCount) : stepBytes;
    const fullBands = b.sub(c.rows, b.mul(bandCount, bands.rows - 1));
    b.loop(0, c.columns, lanes, (firstColumn) => {
      b.loop(0, b.min(b.sub(c.columns, firstColumn), lanes), streams, (lane) => {
        const columns = times(streams, (at) => b.min(b.add(b.add(firstColumn, lane), at), b.add(c.columns, -1)));
        const runs = columns.map((column) => b.advance(address, column, pitch));
        const slots = b.advance(unreduced, lane, vectorBytes);
        // A lone band only waits for memory, and is fastest with the very next runs in the nearest cache.
        const ahead = b.mul(pitch, streams * (bands.several ? 2 : 1));
        if (!bands.several) return sumBand(bands.rows, leftLines, runs, depth, slots, { start: ahead, step });
        b.loop(0, bandCount, 1, (band) => {
          const row = b.advance(b.min(band, fullBands), band, bands.rows - 1);
          const [lines, ownSlots] = [b.advance(leftLines, row, ROW_PITCH), b.advance(slots, row, unreducedPitch)];
          const prefetch = { start: b.advance(ahead, band, share), step };
          const sumRows = (rows: number) => () => sumBand(rows, lines, runs, depth, ownSlots, prefetch);
          b.when(b.lt(band, fullBands), sumRows(bands.rows), sumRows(bands.rows - 1));
        });
      });
      b.loop(0, c.rows, 1, (row) => addSums(row, firstColumn, sumLanes(c, b.advance(unreduced, row, unreducedPitch))));
    });
  });
}

/** The right factor runs across: each of its rows is scaled and added to the rows of sums. Words hold one value. */
function buildScaledRows(c: Context, right: Factor, rows: number): void {
  const { b, lanes, wordType, wordBytes, sumType } = c;
  const { field, multiplyAdd } = c.microkernel;
  const { format } = right;
  const streams = streamsFor(
    b.target,
    rows,
    [8, 6, 4].filter((each) => 2 * each < b.target.vectorRegisters),
  );
  const blockSums = b.reserve(rows * ROW_BYTES);
  const sumAt = (row: number, column: Value): Value => b.add(b.advance(blockSums, column, wordBytes), row * ROW_BYTES);

  sumBlocks(c, rows, (leftLines, start, depth, addSums) => {
    const addRuns = (count: number) => (first: Value) => {
      const runs = times(count, (at) => c.right(right, 0, b.add(b.add(start, first), at)).address);
      const leftAt = b.advance(leftLines, first, wordBytes);
      const scales = times(rows, (row) =>
        times(count, (at) => b.loadSplat(b.add(leftAt, row * ROW_PITCH + at * wordBytes), wordType)),
      );
      b.loopSteps(c.columns, lanes, (column, left) => {
        const offset = b.mul(column, codeBytes(format));
        let sums = times(rows, (row) => b.load(sumAt(row, column), sumType));
        runs.forEach((run, at) => {
          // Narrower vectors would ask for each line many times, which is slower than leaving it to the processor.
          if (b.target.vectorBytes >= CACHE_LINE) b.prefetch(b.add(b.add(run, offset), BYTES_AHEAD));
          const words = field(b, format, loadCodes(b, b.add(run, offset), codeBytes(format), wordType, left));
          sums = sums.map((sum, row) => multiplyAdd(b, sum, scales[row][at], words));
        });
        sums.forEach((sum, row) => b.store(sumAt(row, column), sum));
      });
    };
    b.loop(0, c.columns, lanes, (column) => times(rows, (row) => b.store(sumAt(row, column), c.zero())));
    const whole = b.roundDown(depth, streams);
    b.loop(0, whole, streams, addRuns(streams));
    b.loop(whole, depth, 1, addRuns(1));
    b.loop(0, c.columns, lanes, (column) =>
      times(rows, (row) => addSums(row, column, b.load(sumAt(row, column), sumType))),
    );
  });
}

export function gemvDriver(target: Target, microkernel: WordMicrokernel, right: Factor, rows: number): Driver {
  const { runs, format } = right;
  const wordBytes = microkernel.sum.bits / 8;
  const rowWords = ROW_BYTES / wordBytes;
  const tallest = TALLEST_BAND - Number(microkernel.leftOffset !== undefined);
  const bands = { rows: Math.ceil(rows / Math.ceil(rows / tallest)), several: rows > MOST_GEMV_ROWS };
  return {
    name: `${bands.several ? 'banded' : 'gemv'}${bands.rows}.${microkernel.name}.${runs}:${format.name}`,
    build: (b, layout) =>
      ContractionContext.forBlocks(b, layout, microkernel, (c) =>
        runs === 'along' ? buildDots(c, right, bands) : buildScaledRows(c, right, rows),
      ),
    multiples: { rows, columns: runs === 'along' ? target.vectorBytes / wordBytes : 256 },
    stagingBytes: 1 << 19,
    // Copying a range of columns takes many short copies. And with one row, copying a word costs more than using it.
    boundByCopying: runs === 'across' || (rows === 1 && format.bits === microkernel.sum.bits),
    largestBlock: () => ({
      rows,
      columns: rowWords,
      depth: runs === 'along' ? (rowWords / (rows > 2 ? 2 : 1)) * microkernel.stepSize : 512,
    }),
  };
}
