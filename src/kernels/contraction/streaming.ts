/**
 * The driver for one or two rows against packed rows, where reading those is the whole cost. Each lane has a packed row of
 * its own, and each group of codes goes into the sums as soon as it is decoded.
 */
import { times } from '../../core/numbers.js';
import type { Value } from '../../ir/nodes.js';
import { INTERLEAVED_ROWS, matrixName, runSizeOf, spanOf, type PackedMatrix } from '../quantize/reader.js';
import { ContractionContext, needsNorms } from './context.js';
import type { Driver } from './driver.js';
import type { PackedMicrokernel } from './microkernels.js';

const MOST_ROWS = 2;
const WIDEST_BLOCK = 1024;
/** This many sums must grow side by side to keep a core busy. */
const FEWEST_CHAINS = 4;

/** Nothing here skips the end of a run, so the packed rows must be whole runs long. */
export function canStream(matrix: PackedMatrix, rows: number): boolean {
  return rows <= MOST_ROWS && matrix.columns % runSizeOf(matrix) === 0;
}

function buildBlock(c: ContractionContext<PackedMicrokernel>, matrix: PackedMatrix, span: number, rows: number): void {
  const { b, lanes, microkernel } = c;
  const { stepSize, leftWords, rightWords } = microkernel;
  const reader = c.reader(matrix, span);
  const hasNorms = needsNorms(c.layout);
  // A packed row's own squares are summed last.
  const count = rows + Number(hasNorms);
  const chains = microkernel.hasPartials ? 1 : Math.ceil(FEWEST_CHAINS / count);
  const pitch = 4 * WIDEST_BLOCK;
  const finished = b.reserve(count * pitch);
  const zeros = (sums: number): Value[] => times(sums, () => c.zero());
  const lefts = times(rows, (row) => c.left(row, b.constant('int', 0)).address);

  const sumSpan = (column: Value, start: Value): Value[] => {
    const window = {
      row: b.add(c.firstColumn, column),
      rows: b.min(b.sub(c.columns, column), lanes),
      column: start,
      columns: b.min(b.sub(c.scalar('wholeDepth'), start), span),
    };
    const all = reader.foldGroups(window, zeros(chains * count), (group, run, offset, sofar) => {
      const words = microkernel.unpack(b, group);
      const addresses = lefts.map((left) => b.advance(left, b.div(b.add(start, run), stepSize), 4 * leftWords));
      const sums = [...sofar];
      for (let step = 0; step < group.size / stepSize; step++) {
        const made: Value[] = [];
        const first = (step % chains) * count;
        const right = (_: number, word: number): Value => (made[word] ??= words[step * rightWords + word]());
        const left = (row: number, word: number): Value =>
          b.loadSplat(b.add(addresses[row], 4 * ((offset / stepSize + step) * leftWords + word)), 'i32');
        sums.splice(
          first,
          rows,
          ...microkernel
            .add(
              b,
              { left, right },
              times(rows, (row) => [sums[first + row]]),
            )
            .flat(),
        );
        if (hasNorms) sums[first + rows] = b.mulAdd(right(0, 0), right(0, 0), sums[first + rows]);
      }
      return sums;
    });
    return times(count, (at) => all.filter((_, each) => each % count === at).reduce((x, y) => b.add(x, y)));
  };

  b.loop(0, c.columns, lanes, (column) => {
    const totals = b.fold(0, c.scalar('wholeDepth'), span, zeros(count), (start, sofar) =>
      sumSpan(column, start).map((sum, at) => b.add(sofar[at], sum)),
    );
    totals.forEach((total, at) =>
      b.store(b.add(b.advance(finished, column, 4), at * pitch), at < rows ? total : b.op('sqrt', total)),
    );
  });
  c.finishRows(0, c.rows, { sums: finished, pitch, norms: b.add(finished, rows * pitch) });
}

export function streamingDriver(microkernel: PackedMicrokernel, matrix: PackedMatrix, rows: number): Driver {
  const span = spanOf(matrix, 512);
  return {
    name: `streaming${rows}.${microkernel.name}.${matrixName(matrix)}`,
    build: (b, layout) =>
      ContractionContext.forBlocks(b, layout, microkernel, (c) => buildBlock(c, matrix, span, rows)),
    multiples: { rows, columns: INTERLEAVED_ROWS },
    stagingBytes: 1 << 19,
    largestBlock: () => ({ rows, columns: WIDEST_BLOCK, depth: span }),
  };
}
