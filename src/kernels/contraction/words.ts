/** Reads a factor as words, and packs it into scratch memory in the order that a kernel wants. */
import { times } from '../../core/numbers.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { IntegerLanes, Value } from '../../ir/nodes.js';
import { codeType } from '../codecs/lanes.js';
import { codeBytes, loadCodes } from '../fused/row.js';
import { loadTransposed } from '../transpose.js';
import type { Factor, Source } from './context.js';
import type { WordMicrokernel } from './microkernels.js';

/** A kernel that is being built, and the words that its microkernel takes. */
export interface WordContext {
  readonly b: Builder;
  readonly microkernel: WordMicrokernel;
  readonly wordType: IntegerLanes;
  readonly wordBytes: number;
  readonly lanes: number;
}

export function wordContext(b: Builder, microkernel: WordMicrokernel): WordContext {
  const wordType = codeType(microkernel.sum);
  return { b, microkernel, wordType, wordBytes: microkernel.sum.bits / 8, lanes: b.lanes(wordType) };
}

/** How many runs ahead of the one being packed to prefetch. Hardware prefetchers do not cross to the next run. */
const RUNS_AHEAD = 4;

function joinFields({ b, microkernel }: WordContext, fields: readonly Value[]): Value {
  return fields
    .map((field, at) => b.shl(field, (at * 32) / microkernel.stepSize))
    .reduce((word, field) => b.or(word, field));
}

/** Whether a factor's lines are runs of words as they are stored. */
export function isStoredAsWords({ microkernel, wordBytes }: WordContext, { format, runs }: Source): boolean {
  return (
    runs === 'along' &&
    (microkernel.stepSize === 1 ? format === microkernel.sum : microkernel.stepSize * codeBytes(format) === wordBytes)
  );
}

/** A vector of consecutive words of one line. `left` counts elements, and those past it are zero. */
export function loadWordsAlong(c: WordContext, { format }: Factor, address: Value, left?: Value): Value {
  const { b, wordType } = c;
  const { stepSize, field } = c.microkernel;
  const bytes = codeBytes(format);
  const stored = b.widen(
    b.loadBytes(address, c.lanes * stepSize * bytes, left && b.mul(left, bytes)),
    stepSize * bytes,
    wordType,
  );
  if (stepSize === 1) return field(b, format, stored);
  if (stepSize * bytes === c.wordBytes) return stored;
  return joinFields(c, [field(b, format, b.and(stored, 0xff)), field(b, format, b.shr(stored, 8))]);
}

export interface Placement {
  /** Where the vector that starts at this word of this line goes. */
  at(line: Value, word: Value): Value;
  /** Xored into each word. */
  readonly offset?: number;
  /** For `packAcross`: how many neighbouring vectors lie side by side at the destination. */
  readonly vectors?: number;
  /** Whether to prefetch as many lines again, which are packed next. */
  readonly prefetch?: boolean;
}

function place({ b }: WordContext, to: Placement, address: Value, words: Value): void {
  b.store(address, to.offset === undefined ? words : b.xor(words, to.offset));
}

/** Packs `count` lines that run along the depth, in vectors of words. Lines past the `available` repeat the last. */
export function packAlong(
  c: WordContext,
  source: Source,
  count: Value | number,
  available: Value,
  depth: Value,
  to: Placement,
): void {
  const { b } = c;
  const { stepSize } = c.microkernel;
  // Without prefetches, a plain copy waits less for memory if it reads all its lines side by side.
  const together = typeof count === 'number' && b.target.tuning.costlyLoops && isStoredAsWords(c, source) ? count : 1;
  b.loop(0, count, together, (first) => {
    const lines = times(together, (at) => {
      const line = b.add(first, at);
      const run = b.advance(source.address, b.min(line, b.add(available, -1)), source.pitch);
      return { line, run, ahead: b.advance(run, source.pitch, count) };
    });
    b.loopSteps(depth, c.lanes * stepSize, (element, left) => {
      const offset = b.mul(element, codeBytes(source.format));
      for (const { line, run, ahead } of lines) {
        if (to.prefetch) b.prefetch(b.add(ahead, offset));
        place(c, to, to.at(line, b.div(element, stepSize)), loadWordsAlong(c, source, b.add(run, offset), left));
      }
    });
  });
}

/** Packs `count` lines that run across the depth, in vectors that hold one word of each of several lines. */
export function packAcross(c: WordContext, source: Source, count: Value, depth: Value, to: Placement): void {
  const { b, wordType } = c;
  const { stepSize, field } = c.microkernel;
  const bytes = codeBytes(source.format);
  const ahead = b.mul(source.pitch, RUNS_AHEAD * stepSize);
  const packWord = (element: Value, depthLeft?: Value): void => {
    const runs = times(stepSize, (at) =>
      b.advance(source.address, b.min(b.add(element, at), b.add(depth, -1)), source.pitch),
    );
    // The last word may reach past the depth. It rereads the last run, and those fields are cleared.
    const kept =
      depthLeft && b.splat(b.add(b.op('shlBy', b.constant('int', 1), b.mul(depthLeft, 32 / stepSize)), -1), wordType);
    const packVectors = (line: Value, vectors: number, left?: Value): void => {
      const [destination, starts] = [
        to.at(line, b.div(element, stepSize)),
        runs.map((run) => b.advance(run, line, bytes)),
      ];
      for (let v = 0, offset = 0; v < vectors; v++, offset += c.lanes * bytes) {
        if (offset % CACHE_LINE === 0) for (const each of starts) b.prefetch(b.add(b.add(each, ahead), offset));
        const words = joinFields(
          c,
          starts.map((each) => field(b, source.format, loadCodes(b, b.add(each, offset), bytes, wordType, left))),
        );
        place(c, to, b.add(destination, v * b.target.vectorBytes), kept ? b.and(words, kept) : words);
      }
    };
    const vectors = depthLeft ? 1 : (to.vectors ?? 1);
    const whole = vectors > 1 ? b.roundDown(count, vectors * c.lanes) : 0;
    if (vectors > 1) b.loop(0, whole, vectors * c.lanes, (line) => packVectors(line, vectors));
    b.loopSteps(count, c.lanes, (line, left) => packVectors(line, 1, left), whole);
  };
  if (stepSize === 1) b.loop(0, depth, 1, (element) => packWord(element));
  else b.loopSteps(depth, stepSize, packWord);
}

/** Copies a square of words, as many each way as a vector has lanes, swapping rows and columns. */
export function copyTransposed(
  { b, wordType }: Pick<WordContext, 'b' | 'wordType'>,
  from: Value,
  fromPitch: number,
  to: Value,
  toPitch: number,
): void {
  loadTransposed(b, from, fromPitch, wordType).forEach((vector, row) => b.store(b.add(to, row * toPitch), vector));
}
