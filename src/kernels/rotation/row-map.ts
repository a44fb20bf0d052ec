/**
 * A function from one row of words to another, written as plain scalar steps. Each lane, or each thread of a GPU, has a row of
 * its own, so every sum has one order and all devices give the same bits.
 */
import { roundUp } from '../../core/numbers.js';
import type { Format } from '../../formats/format.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { Frame } from '../frame.js';
import { storeCodes } from '../fused/row.js';
import type { Job } from '../job.js';
import { loadWords } from '../quantize/rows.js';
import { loadTransposed } from '../transpose.js';
import { regionOf, type View } from '../view.js';

/** The memory in which a row becomes its result, and what all rows share. */
export interface Row {
  /** As a float32. */
  get(index: Value): Value;
  set(index: Value, word: Value): void;
  centre(column: Value): Value;
  signs(column: Value): Value;
}

export interface RowMap {
  readonly name: string;
  /** The width of the vectors, and so of the centre. */
  readonly columns: number;
  /** What the given rows are converted to. */
  readonly input: Format;
  readonly inputWords: number;
  readonly outputWords: number;
  build(b: Builder, row: Row): void;
}

/** A row for each lane must fit a thread's scratch memory. */
export const MOST_MAPPED_COLUMNS = 1 << 15;

const [INPUT, OUTPUT, CENTRE, SIGNS] = [0, 1, 2, 3];
const PIECE_BYTES = 1024;
const CHUNK_ELEMENTS = 1 << 15;

/** There is room for whole words of codes. */
export function wordsInRow({ columns, inputWords, outputWords }: RowMap): number {
  return Math.max(inputWords, outputWords, roundUp(columns, 32));
}

function build(b: Builder, map: RowMap): void {
  const frame = new Frame(b, 4, 4);
  const [lanes, { vectorBytes }] = [b.lanes('f32'), b.target];
  const [memory, square] = [roundUp(wordsInRow(map), lanes), lanes].map((words) => b.reserve(words * vectorBytes));
  const wordAt = (index: Value): Value => b.advance(memory, index, vectorBytes);
  const startOf = (region: number, bytes: number, ...indices: Value[]): Value =>
    b.advance(frame.address(region), frame.element(region, indices), bytes);
  const [centre, signs] = [startOf(CENTRE, 4), startOf(SIGNS, 1)];
  const row: Row = {
    get: (index) => b.load(wordAt(index), 'f32'),
    set: (index, word) => b.store(wordAt(index), word),
    centre: (column) => b.loadSplat(b.advance(centre, column, 4), 'f32'),
    signs: (column) => b.splat(b.loadInt(b.add(signs, column), 1), 'i32'),
  };

  function read(first: Value, count: Value): void {
    const [pitch, bytes] = [b.mul(frame.stride(INPUT, 0), 4), 4 * map.inputWords];
    const lastRow = b.max(b.mul(b.add(frame.size(0), -1), pitch), 0);
    const rows = { pitch, count, end: b.add(b.add(startOf(INPUT, 4), lastRow), bytes), ahead: b.mul(pitch, lanes) };
    b.loop(0, bytes, PIECE_BYTES, (offset) => {
      const piece = {
        address: b.add(startOf(INPUT, 4, first), offset),
        bytes: b.min(b.sub(bytes, offset), PIECE_BYTES),
      };
      loadWords(b, { ...rows, ...piece }, PIECE_BYTES, b.advance(memory, offset, lanes));
    });
    // Subnormals that were left in an idle lane would slow the others.
    b.when(b.lt(count, lanes), () => {
      const present = b.lt(b.constant('i32', 0, 1n), b.splat(count, 'i32'));
      b.loop(0, map.inputWords, 1, (index) => row.set(index, b.select(present, row.get(index), 0)));
    });
  }

  function write(first: Value, count: Value): void {
    const pitch = b.mul(frame.stride(OUTPUT, 0), 4);
    b.loopSteps(frame.size(2), lanes, (word, left) => {
      loadTransposed(b, wordAt(word), vectorBytes, 'i32').forEach((vector, lane) =>
        b.store(b.add(square, lane * vectorBytes), vector),
      );
      const corner = b.advance(startOf(OUTPUT, 4, first), word, 4);
      b.fold(square, b.advance(square, count, vectorBytes), vectorBytes, [corner], (from, [to]) => {
        storeCodes(b, to, 4, b.load(from, 'i32'), left);
        return [b.add(to, pitch)];
      });
    });
  }

  const { indices, counts } = frame.block(b.chunk, [frame.scalar(0)], 1);
  const end = b.add(indices[0], counts[0]);
  b.loop(indices[0], end, lanes, (first) => {
    const count = b.min(b.sub(end, first), lanes);
    read(first, count);
    map.build(b, row);
    write(first, count);
  });
}

/** All four are consecutive along their last axis. */
export function rowMapJob(map: RowMap, [input, centre, signs]: readonly View[], output: View): Job {
  const block = roundUp(CHUNK_ELEMENTS / map.columns, 16);
  return {
    name: `rows.${map.name}.${map.columns}`,
    build: (b) => build(b, map),
    shape: [input.shape[0], map.inputWords, map.outputWords, map.columns],
    regions: [
      regionOf(input, [input.strides[0], 1, 0, 0], 'read'),
      regionOf(output, [output.strides[0], 0, 1, 0], 'written'),
      ...[centre, signs].map((view) => regionOf(view, [0, 0, 0, 1], 'read')),
    ],
    plan: ([rows]) => ({ chunks: Math.ceil(rows / block), scalars: [block] }),
    cut: { bytes: 1 << 20, shared: true, multiple: (axis) => (axis === 0 ? 4 : Infinity) },
  };
}
