/** Products with so few rows that reading the right factor is the whole cost. It is read once, in place. */
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import { times } from '../../support/numbers.js';
import { codeBytes, loadCodes } from '../fused/row.js';
import type { Arithmetic } from './arithmetic.js';
import { ProductContext, type Factor, type ProductLayout } from './context.js';
import type { Method } from './method.js';
import { loadTransposed } from '../transpose.js';
import { loadWordsAlong, packAlong } from './words.js';

export const MOST_THIN_ROWS = 4;
const ROW_BYTES = 1 << 14;

/** How many runs of the right factor to read side by side: memory serves many best, and each takes a register a row. */
function streamsFor({ vectorRegisters }: Target, rows: number, most: number): number {
  return [6, 4].find((streams) => streams <= most && rows * (streams + 1) < vectorRegisters - 4) ?? 2;
}

/** Adds each block's sums, which `body` hands over a vector at a time, into whole rows, and finishes those. */
function sumBlocks(
  c: ProductContext,
  rows: number,
  body: (
    leftLines: Value,
    start: Value,
    depth: Value,
    addSums: (row: number, column: Value, sums: Value) => void,
  ) => void,
): void {
  const { b, wordBytes, sumType } = c;
  const leftLines = b.reserve(rows * ROW_BYTES);
  const totals = b.reserve(rows * ROW_BYTES);
  const totalAt = (row: number, column: Value): Value => b.add(b.advance(totals, column, wordBytes), row * ROW_BYTES);
  b.loop(0, c.columns, c.lanes, (column) => times(rows, (row) => b.store(totalAt(row, column), c.zero())));
  c.forDepthBlocks((start, depth) => {
    packAlong(c, c.source('left', 0, start), rows, c.rows, depth, {
      at: (line, word) => b.advance(b.advance(leftLines, line, ROW_BYTES), word, wordBytes),
      offset: c.layout.arithmetic.leftOffset,
    });
    body(leftLines, start, depth, (row, column, sums) =>
      b.store(totalAt(row, column), b.add(b.load(totalAt(row, column), sumType), sums)),
    );
  });
  c.finishRows(0, c.rows, totals, ROW_BYTES);
}

/** The right factor runs along the depth: each result is a dot product, whose lanes are added up at the end. */
function buildDots(b: Builder, layout: ProductLayout, rows: number): void {
  const c = new ProductContext(b, layout);
  const { lanes, wordType, wordBytes, sumType } = c;
  const { vectorBytes } = b.target;
  const { group, leftOffset, multiplyAdd } = layout.arithmetic;
  // The offset is one more row, whose sums are taken off the others'.
  const sumRows = rows + Number(leftOffset !== undefined);
  const streams = streamsFor(b.target, sumRows, Math.min(lanes, 4));
  const unreduced = b.reserve(rows * lanes * vectorBytes);

  sumBlocks(c, rows, (leftLines, start, depth, addSums) => {
    b.loop(0, c.columns, lanes, (firstColumn) => {
      b.loop(0, b.min(b.sub(c.columns, firstColumn), lanes), streams, (lane) => {
        const columns = times(streams, (at) => b.min(b.add(b.add(firstColumn, lane), at), b.add(c.columns, -1)));
        const sources = columns.map((column) => c.source('right', column, start));
        const sums = b.foldSteps(
          depth,
          lanes * group,
          times(streams * sumRows, () => c.zero()),
          (element, sofar, left) => {
            const leftAt = b.advance(leftLines, element, wordBytes / group);
            const leftWords = times(rows, (row) => b.load(b.add(leftAt, row * ROW_BYTES), wordType));
            if (leftOffset !== undefined) leftWords.push(b.constant(wordType, leftOffset));
            const offset = b.mul(element, codeBytes(layout.right.format));
            return sources.flatMap((source, stream) => {
              const words = loadWordsAlong(c, source, b.add(source.address, offset), left);
              return leftWords.map((leftWord, row) => multiplyAdd(b, sofar[stream * sumRows + row], leftWord, words));
            });
          },
        );
        const slots = b.advance(unreduced, lane, vectorBytes);
        for (let stream = 0; stream < streams; stream++) {
          for (let row = 0; row < rows; row++) {
            const sum = sums[stream * sumRows + row];
            b.store(
              b.add(slots, (row * lanes + stream) * vectorBytes),
              sumRows > rows ? b.sub(sum, sums[stream * sumRows + rows]) : sum,
            );
          }
        }
      });
      for (let row = 0; row < rows; row++) {
        const terms = loadTransposed(b, b.add(unreduced, row * lanes * vectorBytes), vectorBytes, wordType);
        addSums(
          row,
          firstColumn,
          terms.map((term) => b.bitcast(term, sumType)).reduce((sum, term) => b.add(sum, term)),
        );
      }
    });
  });
}

/** The right factor runs across: each of its rows is scaled and added to the rows of sums. Words hold one value. */
function buildScaledRows(b: Builder, layout: ProductLayout, rows: number): void {
  const c = new ProductContext(b, layout);
  const { lanes, wordType, wordBytes, sumType } = c;
  const { field, multiplyAdd } = layout.arithmetic;
  const { format } = layout.right;
  const streams = streamsFor(b.target, rows, 6);
  const blockSums = b.reserve(rows * ROW_BYTES);
  const sumAt = (row: number, column: Value): Value => b.add(b.advance(blockSums, column, wordBytes), row * ROW_BYTES);

  sumBlocks(c, rows, (leftLines, start, depth, addSums) => {
    const addRuns = (count: number) => (first: Value) => {
      const runs = times(count, (at) => c.source('right', 0, b.add(b.add(start, first), at)).address);
      const leftAt = b.advance(leftLines, first, wordBytes);
      const scales = times(rows, (row) =>
        times(count, (at) => b.loadSplat(b.add(leftAt, row * ROW_BYTES + at * wordBytes), wordType)),
      );
      b.loopSteps(c.columns, lanes, (column, left) => {
        const offset = b.mul(column, codeBytes(format));
        let sums = times(rows, (row) => b.load(sumAt(row, column), sumType));
        runs.forEach((run, at) => {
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

export function thinMethod(target: Target, arithmetic: Arithmetic, rows: number, { runs, format }: Factor): Method {
  const wordBytes = arithmetic.sum.bits / 8;
  const rowWords = ROW_BYTES / wordBytes;
  return {
    name: `thin${rows}`,
    arithmetic,
    build: (b, layout) => (runs === 'along' ? buildDots : buildScaledRows)(b, layout, rows),
    multiples: { rows, columns: runs === 'along' ? target.vectorBytes / wordBytes : 256 },
    stagingBytes: 1 << 19,
    // Columns are copied in short runs, and one row does nothing to a word but use it once.
    boundByCopying: runs === 'across' || (rows === 1 && format.bits === arithmetic.sum.bits),
    largestBlocks: () => ({
      rows,
      columns: rowWords,
      depth: runs === 'along' ? (rowWords / (rows > 2 ? 2 : 1)) * arithmetic.group : 512,
    }),
  };
}
