/** The innermost loop of the general product: a tile of sums that stays in registers along the whole depth of a block. */
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import { times } from '../../support/numbers.js';
import { codeBytes } from '../fused/row.js';
import type { Source } from './context.js';
import type { WordContext } from './words.js';

/** So many rows by so many vectors. */
export interface Tile {
  readonly rows: number;
  readonly vectors: number;
}

export function chooseTile({ vectorRegisters, fusedMulAdd }: Target, vectorsWide: number): Tile {
  if (vectorsWide === 1) return { rows: vectorRegisters === 32 ? 12 : 8, vectors: 1 };
  if (vectorRegisters === 32) return vectorsWide === 2 ? { rows: 12, vectors: 2 } : { rows: 6, vectors: 4 };
  return { rows: fusedMulAdd && vectorRegisters >= 16 ? 6 : 4, vectors: 2 };
}

export interface TileOperands {
  /** Lines of words, `leftPitch` bytes apart. */
  readonly left: Value;
  readonly leftPitch: Value | number;
  /** The bytes from one word of a line to its next, where they are not neighbours. */
  readonly leftStep?: number;
  /** A panel: a row of vectors for each word. */
  readonly right: Value;
  readonly rightPitch: number;
  readonly words: Value;
  /** The lines that the next strip will read, to prefetch. */
  readonly next?: Source;
}

/** An address can add its pitch once or twice, so one register serves so many lines. */
const LINES_PER_POINTER = 3;
/** Wasm engines check for interrupts in each turn of a loop, and unroll only small ones themselves. */
const UNROLLED = { fromSums: 12, steps: 4 };

/** Adds the products to the sums, which come and go in row-major order. */
export function multiplyTile(
  c: WordContext,
  { rows, vectors }: Tile,
  operands: TileOperands,
  initial: readonly Value[],
): Value[] {
  const { b, wordBytes, wordType } = c;
  const { leftPitch, leftStep = wordBytes, rightPitch, words, next } = operands;
  const { multiplyAdd, group } = c.arithmetic;
  const linesPerPointer = typeof leftPitch === 'number' ? rows : LINES_PER_POINTER;
  const pointerCount = Math.ceil(rows / linesPerPointer);
  const lineFrom = (pointer: Value, line: number): Value =>
    line === 0
      ? pointer
      : typeof leftPitch === 'number'
        ? b.add(pointer, line * leftPitch)
        : b.advance(pointer, leftPitch, line);

  /** Takes one word of each line. The state is the lines' pointers, then the sums. */
  const step = (right: Value, state: readonly Value[]): Value[] => {
    const [pointers, sums] = [state.slice(0, pointerCount), state.slice(pointerCount)];
    const rightWords = times(vectors, (v) => b.load(b.add(right, v * b.target.vectorBytes), wordType));
    const updated = times(rows, (row) => {
      const leftWord = b.loadSplat(
        lineFrom(pointers[Math.floor(row / linesPerPointer)], row % linesPerPointer),
        wordType,
      );
      return rightWords.map((rightWord, v) => multiplyAdd(b, sums[row * vectors + v], leftWord, rightWord));
    });
    return [...pointers.map((pointer) => b.add(pointer, leftStep)), ...updated.flat()];
  };
  /** Goes through the panel up to `end`, so many steps at a time. */
  const advance = (from: Value, end: Value, state: readonly Value[], steps = 1): Value[] =>
    b.fold(from, end, steps * rightPitch, state, (right, sofar) =>
      times(steps, (at) => b.add(right, at * rightPitch)).reduce((before, at) => step(at, before), sofar),
    );

  const start = [...times(pointerCount, (at) => lineFrom(operands.left, at * linesPerPointer)), ...initial];
  const end = b.advance(operands.right, words, rightPitch);
  if (!b.target.controlsCache && rows * vectors >= UNROLLED.fromSums) {
    const middle = b.advance(operands.right, b.roundDown(words, UNROLLED.steps), rightPitch);
    return advance(middle, end, advance(operands.right, middle, start, UNROLLED.steps)).slice(pointerCount);
  }
  if (!next || !b.target.controlsCache) return advance(operands.right, end, start).slice(pointerCount);

  // Spread over the tile, prefetches never wait for a free buffer.
  const wordsPerLine = CACHE_LINE / (group * codeBytes(next.format));
  const [, ...finished] = b.fold(
    operands.right,
    end,
    wordsPerLine * rightPitch,
    [next.address, ...start],
    (right, [ahead, ...state]) => {
      for (let row = 0, line = ahead; row < rows; row++, line = b.add(line, next.pitch)) b.prefetch(line);
      return [b.add(ahead, CACHE_LINE), ...advance(right, b.min(b.add(right, wordsPerLine * rightPitch), end), state)];
    },
  );
  return finished.slice(pointerCount);
}

/** Builds `body` for each of the rising `sizes`, and runs it for the first that covers `needed`, or the last. */
export function withSize(
  b: Builder,
  [size, ...larger]: readonly number[],
  needed: Value,
  body: (size: number) => void,
): void {
  if (larger.length === 0) return body(size);
  b.when(
    b.lt(needed, size + 1),
    () => body(size),
    () => withSize(b, larger, needed, body),
  );
}
