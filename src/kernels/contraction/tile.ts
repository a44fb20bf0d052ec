/** The innermost loop of every tiled kernel: a tile of sums that stays in registers along the whole depth of a block. */
import { times } from '../../core/numbers.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Target, Tile } from '../../ir/target.js';
import { codeType } from '../codecs/lanes.js';
import { codeBytes } from '../fused/row.js';
import type { Source } from './context.js';
import type { Microkernel, StepWords } from './microkernels.js';

export function chooseTile({ tuning: { tiles } }: Target, vectorsWide: number): Tile {
  return tiles.find(({ vectors }) => vectors >= vectorsWide) ?? tiles.at(-1)!;
}

export interface TileOperands {
  /** Lines of words, `leftPitch` bytes apart. */
  readonly left: Value;
  readonly leftPitch: Value | number;
  /** The bytes from one step of a line to its next, where they are not neighbours. */
  readonly leftStep?: number;
  /** A panel: a row of vectors for each word. */
  readonly right: Value;
  readonly rightPitch: number;
  readonly steps: Value;
  /** The lines that the next strip will read, to prefetch. */
  readonly next?: Source;
}

/** An address can add its pitch once or twice, so one register serves so many lines. */
const LINES_PER_POINTER = 3;
/** Wasm engines check for interrupts in each turn of a loop, and unroll only small ones themselves. */
const UNROLLED = { fromSums: 12, steps: 4 };

/** Adds the products to the sums, which come and go in row-major order. */
export function multiplyTile(
  { b, microkernel }: { readonly b: Builder; readonly microkernel: Microkernel },
  { rows, vectors }: Tile,
  operands: TileOperands,
  initial: readonly Value[],
): Value[] {
  const [wordBytes, wordType] = [microkernel.sum.bits / 8, codeType(microkernel.sum)];
  const { leftPitch, leftStep = microkernel.leftWords * wordBytes, rightPitch, next } = operands;
  const rightStep = microkernel.rightWords * rightPitch;
  const linesPerPointer = typeof leftPitch === 'number' ? rows : LINES_PER_POINTER;
  const pointerCount = Math.ceil(rows / linesPerPointer);
  const lineFrom = (pointer: Value, line: number): Value =>
    line === 0
      ? pointer
      : typeof leftPitch === 'number'
        ? b.add(pointer, line * leftPitch)
        : b.advance(pointer, leftPitch, line);

  /** The state is the lines' pointers, then the sums. */
  const step = (right: Value, state: readonly Value[]): Value[] => {
    const [pointers, sums] = [state.slice(0, pointerCount), state.slice(pointerCount)];
    const words: StepWords = {
      left: (row, word) =>
        b.loadSplat(
          b.add(lineFrom(pointers[Math.floor(row / linesPerPointer)], row % linesPerPointer), word * wordBytes),
          wordType,
        ),
      right: (vector, word) => b.load(b.add(right, word * rightPitch + vector * b.target.vectorBytes), wordType),
    };
    const updated = microkernel.add(
      b,
      words,
      times(rows, (row) => sums.slice(row * vectors, (row + 1) * vectors)),
    );
    return [...pointers.map((pointer) => b.add(pointer, leftStep)), ...updated.flat()];
  };
  /** Goes through the panel up to `end`, taking `steps` in each turn. */
  const advance = (from: Value, end: Value, state: readonly Value[], steps = 1): Value[] =>
    b.fold(from, end, steps * rightStep, state, (right, sofar) =>
      times(steps, (at) => b.add(right, at * rightStep)).reduce((before, at) => step(at, before), sofar),
    );

  const start = [...times(pointerCount, (at) => lineFrom(operands.left, at * linesPerPointer)), ...initial];
  const end = b.advance(operands.right, operands.steps, rightStep);
  if (b.target.tuning.costlyLoops && rows * vectors >= UNROLLED.fromSums) {
    const middle = b.advance(operands.right, b.roundDown(operands.steps, UNROLLED.steps), rightStep);
    return advance(middle, end, advance(operands.right, middle, start, UNROLLED.steps)).slice(pointerCount);
  }
  if (!next || !b.target.controlsCache) return advance(operands.right, end, start).slice(pointerCount);

  // Spread over the tile, prefetches never wait for a free buffer.
  const wordsPerLine = CACHE_LINE / (microkernel.stepSize * codeBytes(next.format));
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
