/**
 * The operands of the tiled driver. The right one is copied into panels, in which each word has a vector for a few
 * neighbouring columns. The left one is read in strips of rows, in place where it is already words.
 */
import { INT32 } from '../../formats/dtypes.js';
import { CACHE_LINE } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { PackedMatrix } from '../quantize/reader.js';
import { needsNorms, type ContractionContext, type Factor } from './context.js';
import { plainMicrokernel, type PackedMicrokernel, type WordMicrokernel } from './microkernels.js';
import { copyTransposed, packAcross, packAlong, wordContext, type WordContext } from './words.js';

/** The most bytes of one line that are packed at a time. */
export const LINE_BYTES = 2048;
/** A spare cache line keeps neighbouring lines out of the same cache set. */
export const LINE_PITCH = LINE_BYTES + CACHE_LINE;
export const WIDEST_BLOCK = 4096;

export interface Panels {
  readonly vectors: number;
  /** The bytes from one word of a column to the next. */
  readonly pitch: number;
  at(column: Value, word: Value | number): Value;
}

/** One block of the summed axis. */
export interface DepthBlock {
  readonly start: Value;
  readonly depth: Value;
  readonly steps: Value;
  readonly is: { readonly first: Value; readonly last: Value };
}

export interface TiledOperands {
  /** How the left operand's stored elements become words, and how many it stores for a depth. */
  readonly leftWords: WordContext;
  leftElements(depth: Value): Value;
  /** How many words of each column `packRight` may write. */
  panelWords(block: DepthBlock): Value | number;
  packRight(block: DepthBlock, panels: Panels): void;
  /** Where `packRight` leaves the columns' norms. */
  readonly norms?: Value;
}

export function inLines({ b, wordBytes }: WordContext, base: Value): (line: Value, word: Value) => Value {
  return (line, word) => b.advance(b.advance(base, line, LINE_PITCH), word, wordBytes);
}

export function plainOperands(c: ContractionContext<WordMicrokernel>, right: Factor): TiledOperands {
  const { b, lanes } = c;
  return {
    leftWords: c,
    leftElements: (depth) => depth,
    panelWords: ({ steps }) => b.mul(b.ceilDiv(steps, lanes), lanes),
    packRight({ start, depth, steps }, panels) {
      if (right.runs === 'across') return packAcross(c, c.right(right, 0, start), c.columns, depth, panels);
      const lines = b.reserve(lanes * LINE_PITCH);
      b.loop(0, c.columns, lanes, (column) => {
        packAlong(c, c.right(right, column, start), lanes, b.sub(c.columns, column), depth, { at: inLines(c, lines) });
        const first = panels.at(column, 0);
        b.loop(0, steps, lanes, (word) =>
          copyTransposed(
            c,
            b.advance(lines, word, c.wordBytes),
            LINE_PITCH,
            b.advance(first, word, panels.pitch),
            panels.pitch,
          ),
        );
      });
    },
  };
}

/** `span` is the depth of a block. With `masksLastWord`, only the scalar `lastBits` of a row's last word count. */
export function packedOperands(
  c: ContractionContext<PackedMicrokernel>,
  matrix: PackedMatrix,
  span: number,
  masksLastWord: boolean,
): TiledOperands {
  const { b, lanes, microkernel } = c;
  const { stepSize, leftWords, rightWords } = microkernel;
  const reader = c.reader(matrix, span);
  const norms = needsNorms(c.layout) ? b.reserve(4 * WIDEST_BLOCK) : undefined;

  /** The total holds the squares so far, and after the last block their root. */
  function addSquares(total: Value, first: Value, pitch: number, { steps, is }: DepthBlock): void {
    const end = b.advance(first, steps, pitch);
    const add = (sum: Value, address: Value): Value => {
      const value = b.load(address, 'f32');
      return b.mulAdd(value, value, sum);
    };
    const middle = b.advance(first, b.roundDown(steps, 4), pitch);
    const four = b.fold(first, middle, 4 * pitch, [c.zero(), c.zero(), c.zero(), c.zero()], (at, sums) =>
      sums.map((sum, which) => add(sum, b.add(at, which * pitch))),
    );
    const [own] = b.fold(middle, end, pitch, [four.reduce((x, y) => b.add(x, y))], (at, [sum]) => [add(sum, at)]);
    b.when(
      is.first,
      () => b.store(total, own),
      () => b.store(total, b.add(b.load(total, 'f32'), own)),
    );
    b.when(is.last, () => b.store(total, b.op('sqrt', b.load(total, 'f32'))));
  }

  return {
    leftWords: wordContext(b, plainMicrokernel(INT32)),
    leftElements: (depth) => b.mul(b.ceilDiv(depth, stepSize), leftWords),
    panelWords: () => (span / stepSize) * rightWords,
    norms,
    packRight(block, { at, pitch }) {
      b.loop(0, c.columns, lanes, (column) => {
        const first = at(column, 0);
        const rows = { row: b.add(c.firstColumn, column), rows: b.min(b.sub(c.columns, column), lanes) };
        reader.foldGroups({ ...rows, column: block.start, columns: block.depth }, [], (group, run, offset) => {
          const to = b.add(
            b.advance(first, b.div(run, stepSize), rightWords * pitch),
            (offset / stepSize) * rightWords * pitch,
          );
          microkernel.unpack(b, group).forEach((word, which) => b.store(b.add(to, which * pitch), word()));
          return [];
        });
        if (masksLastWord) {
          const last = b.advance(first, b.add(block.steps, -1), pitch);
          b.when(block.is.last, () => b.store(last, b.and(b.load(last, 'i32'), b.splat(c.scalar('lastBits'), 'i32'))));
        }
        if (norms) addSquares(b.advance(norms, column, 4), first, pitch, block);
      });
    },
  };
}
