import type { Format } from '../../formats/format.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { IntegerLanes, Type, Value } from '../../ir/nodes.js';
import { decode } from '../codecs/decode.js';
import { codeType, valueType, type Lanes } from '../codecs/lanes.js';
import { Frame } from '../frame.js';
import { codeBytes, rowReader, writeRow } from '../fused/row.js';
import { codesOf, termsUnder, type InputTerm, type Term } from '../fused/terms.js';
import { MatrixReader, type MatrixPlace, type PackedMatrix } from '../quantize/reader.js';
import { foldVectors } from '../vector-loop.js';
import type { Microkernel } from './microkernels.js';

/** A plain operand. Its elements are consecutive either along the summed axis or across it. */
export interface Factor {
  readonly format: Format;
  readonly runs: 'along' | 'across';
}

/**
 * The index space is `[...batch, rows, columns, depth]`, where the depth counts what the left operand stores. Packed rows
 * add two axes of their own. The regions are the left operand, the output, the extras, and the right operand's.
 */
export interface ContractionLayout {
  readonly batchRank: number;
  readonly rank: number;
  readonly regionCount: number;
  readonly left: Factor;
  readonly output: Format;
  /** What becomes of the sums. */
  readonly epilogue: Term;
  /** The epilogue's inputs, which are consecutive or repeat along a row. */
  readonly extras: readonly { readonly term: InputTerm; readonly repeats: boolean }[];
}

/** The part of the output that a kernel computes at a time, and how many elements it sums before it adds them to the rest. */
export interface BlockSize {
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
}

/** The numbers that a kernel takes at run time. */
export const SCALARS = ['rows', 'columns', 'depth', 'wholeDepth', 'blocks', 'blocksInChunk', 'lastBits'] as const;

/** Part of a factor in memory. A line is a row of the left one or a column of the right one. */
export interface Source extends Factor {
  readonly address: Value;
  /** The bytes between runs. */
  readonly pitch: Value;
}

/** Where a driver has left finished sums, in rows that are padded to whole vectors. */
export interface FinishedSums {
  readonly sums: Value;
  readonly pitch: Value | number;
  /** A float32 for each column, if the epilogue `needsNorms`. */
  readonly norms?: Value;
}

const [LEFT, OUTPUT, FIRST_EXTRA] = [0, 1, 2];
const [ROWS, COLUMNS, DEPTH] = [0, 1, 2];
/** In statements: enough for a bias and a rounding. */
const SHORT_EPILOGUE = 24;

export function placeOfRight({ batchRank, extras }: Pick<ContractionLayout, 'batchRank' | 'extras'>): MatrixPlace {
  return { region: FIRST_EXTRA + extras.length, rowAxis: batchRank + COLUMNS, byteAxis: batchRank + DEPTH + 1 };
}

export function needsNorms({ epilogue }: ContractionLayout): boolean {
  return termsUnder([epilogue]).some((term) => term.kind === 'sums' && term.rowNorms);
}

/** What all drivers share: which block this is, where its operands are, and how its sums leave through the epilogue. */
export class ContractionContext<Kernel extends Microkernel = Microkernel> {
  readonly wordType: IntegerLanes;
  readonly sumType: Type;
  /** That of the epilogue, which may be wider. */
  readonly laneType: IntegerLanes;
  readonly wordBytes: number;
  readonly lanes: number;
  /** The size of the block, and the column at which it starts. */
  readonly rows: Value;
  readonly columns: Value;
  readonly firstColumn: Value;
  readonly #frame: Frame;
  /** Where the block starts: in the right operand's elements, and in the memory of the other regions. */
  readonly #rightCorner: Value;
  readonly #corners: Value[];
  readonly #unitBytes: number[];

  /** Builds `body` for each block of the chunk. */
  static forBlocks<Kernel extends Microkernel>(
    b: Builder,
    layout: ContractionLayout,
    microkernel: Kernel,
    body: (c: ContractionContext<Kernel>) => void,
  ): void {
    const frame = new Frame(b, layout.rank, layout.regionCount);
    const [blocks, inChunk] = (['blocks', 'blocksInChunk'] as const).map((name) => frame.scalar(SCALARS.indexOf(name)));
    const first = b.mul(b.chunk, inChunk);
    b.loop(first, b.min(b.add(first, inChunk), blocks), 1, (block) =>
      body(new ContractionContext(b, layout, microkernel, frame, block)),
    );
  }

  private constructor(
    readonly b: Builder,
    readonly layout: ContractionLayout,
    readonly microkernel: Kernel,
    frame: Frame,
    block: Value,
  ) {
    this.wordType = codeType(microkernel.sum);
    this.sumType = valueType(microkernel.sum);
    this.laneType = codeType(...termsUnder([layout.epilogue]).map(({ format }) => format));
    this.wordBytes = microkernel.sum.bits / 8;
    this.lanes = b.lanes(this.wordType);
    this.#frame = frame;

    const operands = [layout.left, { format: layout.output }, ...layout.extras.map(({ term }) => term.view)];
    this.#unitBytes = operands.map((operand) =>
      'counts' in operand && operand.counts ? 1 : codeBytes(operand.format),
    );
    const { indices, counts } = frame.block(
      block,
      [this.scalar('rows'), this.scalar('columns')],
      layout.batchRank + DEPTH,
    );
    [this.rows, this.columns] = counts;
    this.firstColumn = indices.at(-1)!;
    this.#corners = this.#unitBytes.map((bytes, region) =>
      b.advance(frame.address(region), frame.element(region, indices), bytes),
    );
    this.#rightCorner = frame.element(placeOfRight(layout).region, indices);
  }

  scalar(name: (typeof SCALARS)[number]): Value {
    return this.#frame.scalar(SCALARS.indexOf(name));
  }

  zero(): Value {
    return this.b.constant(this.sumType, 0);
  }

  /** Visits the summed axis a block at a time, which also keeps long sums accurate. */
  forDepthBlocks(body: (start: Value, depth: Value, is: { first: Value; last: Value }) => void): void {
    const { b } = this;
    const [size, block] = [this.scalar('wholeDepth'), this.scalar('depth')];
    b.loop(0, size, block, (start) => {
      const left = b.sub(size, start);
      body(start, b.min(left, block), { first: b.eq(start, 0), last: b.lt(left, b.add(block, 1)) });
    });
  }

  /** The left operand, from one of the block's rows and one of its stored elements on. */
  left(row: Value | number, start: Value): Source {
    return this.#source(this.layout.left, LEFT, this.#corners[LEFT], ROWS, row, start);
  }

  /** The same for a plain right operand, from one of the block's columns. */
  right(factor: Factor, column: Value | number, start: Value): Source {
    const { region } = placeOfRight(this.layout);
    const corner = this.b.advance(this.#frame.address(region), this.#rightCorner, codeBytes(factor.format));
    return this.#source(factor, region, corner, COLUMNS, column, start);
  }

  /** For a right operand of packed rows, each of which is a column. It counts them from the job's first. */
  reader(matrix: PackedMatrix, span: number): MatrixReader {
    return new MatrixReader(this.b, this.#frame, matrix, placeOfRight(this.layout), span);
  }

  /** Prefetches what the epilogue reads for a part of the block, such as a residual, and `withOutput` where it writes. */
  prefetchEpilogue(row: Value, rows: Value, column: Value, columns: number, withOutput: boolean): void {
    const { b } = this;
    const extras = this.layout.extras.flatMap(({ term: { view }, repeats }, at) =>
      repeats || view.counts ? [] : FIRST_EXTRA + at,
    );
    for (const region of withOutput ? [OUTPUT, ...extras] : extras) {
      const [bytes, pitch] = [this.#unitBytes[region], this.#pitch(region, ROWS)];
      const first = b.advance(b.advance(this.#corners[region], row, pitch), column, bytes);
      // A bias is the same for every row, and stays in the cache.
      b.fold(0, b.select(b.eq(pitch, 0), 0, rows), 1, [first], (_, [run]) => {
        for (let offset = 0; offset < columns * bytes; offset += CACHE_LINE) b.prefetch(b.add(run, offset));
        return [b.add(run, pitch)];
      });
    }
  }

  /** Takes `count` rows of sums through the epilogue, to the output from row `first` and column `start` of the block on. */
  finishRows(first: Value | number, count: Value, { sums, pitch, norms }: FinishedSums, start?: Value): void {
    const { b, laneType } = this;
    b.loop(0, count, 1, (offset) => {
      const readSums = rowReader(
        b,
        { format: this.microkernel.sum, address: b.advance(sums, offset, pitch) },
        laneType,
      );
      const finish = this.rowFinisher(b.add(offset, first), norms);
      foldVectors(b, { count: this.columns, lanes: b.lanes(laneType), start }, (column, _, left) => {
        finish(column, readSums(column), left);
        return [];
      });
    });
  }

  /** Gives the way to take a vector of a row's sums, as codes, through the epilogue and to the output. */
  rowFinisher(row: Value, norms?: Value): (column: Value, sums: Value, left?: Value) => void {
    const { b, laneType } = this;
    const { output, epilogue, extras } = this.layout;
    const rowOf = (region: number): Value => b.advance(this.#corners[region], row, this.#pitch(region, ROWS));
    const readers = extras.map(({ term, repeats }, at) =>
      rowReader(b, { ...term.view, repeats, address: rowOf(FIRST_EXTRA + at) }, laneType),
    );
    const destination = { format: output, address: rowOf(OUTPUT) };
    return (column, sums, left) => {
      const known = new Map<Term, Lanes>(
        extras.map(({ term }, at) => [term, decode(b, term.format, readers[at](column, left))]),
      );
      for (const term of termsUnder([epilogue])) {
        if (term.kind !== 'sums') continue;
        const { format, rowNorms } = term;
        const codes = rowNorms ? rowReader(b, { format, address: norms! }, laneType)(column) : sums;
        // The sums' codes are left out, since a NaN among them is not yet the canonical one.
        known.set(term, { format, value: decode(b, format, codes).value });
      }
      writeRow(b, destination, laneType, column, codesOf(b, epilogue, known), left);
    };
  }

  /** Whether the epilogue is short enough to repeat for each vector of a tile, and has the sums' lanes. */
  hasShortEpilogue(norms?: Value): boolean {
    const { b } = this;
    if (this.laneType !== this.wordType) return false;
    const sizeFor = (vectors: number): number =>
      b.sizeOf(() => {
        const finish = this.rowFinisher(this.rows, norms);
        for (let at = 0; at < vectors; at++) finish(this.columns, b.constant(this.wordType, 0));
        return [];
      });
    return sizeFor(2) - sizeFor(1) <= SHORT_EPILOGUE;
  }

  #source(factor: Factor, region: number, corner: Value, lineAxis: number, line: Value | number, start: Value): Source {
    const { b } = this;
    const [linePitch, depthPitch] = [lineAxis, DEPTH].map((axis) =>
      this.#pitch(region, axis, codeBytes(factor.format)),
    );
    const address = b.advance(b.advance(corner, linePitch, line), start, depthPitch);
    return { ...factor, address, pitch: factor.runs === 'along' ? linePitch : depthPitch };
  }

  #pitch(region: number, axis: number, unitBytes = this.#unitBytes[region]): Value {
    return this.b.mul(this.#frame.stride(region, this.layout.batchRank + axis), unitBytes);
  }
}
