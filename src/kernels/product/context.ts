import type { Format } from '../../formats/format.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { IntegerLanes, Type, Value } from '../../ir/nodes.js';
import { decode } from '../codecs/decode.js';
import { codeType, valueType, type Lanes } from '../codecs/lanes.js';
import { Frame } from '../frame.js';
import { codeBytes, rowReader, writeRow } from '../fused/row.js';
import { codesOf, termsUnder, type InputTerm, type Term } from '../fused/terms.js';
import { foldVectors } from '../vector-loop.js';
import type { Arithmetic } from './arithmetic.js';

/** An operand's elements are consecutive either along the summed axis or across it. */
export interface Factor {
  readonly format: Format;
  readonly runs: 'along' | 'across';
}

/** A product's index space is `[...batch, rows, columns, depth]`, and its regions are these, in order. */
export interface ProductLayout {
  readonly batchRank: number;
  readonly left: Factor;
  readonly right: Factor;
  readonly output: Format;
  /** What becomes of the sums, and its inputs, which are consecutive or repeat along a row. */
  readonly result: Term;
  readonly extras: readonly { readonly term: InputTerm; readonly repeats: boolean }[];
  readonly arithmetic: Arithmetic;
}

/** The plan's scalars: the size of the block that a chunk computes, and how much depth it sums at a time. */
export interface Blocks {
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
}

export function blockScalars({ rows, columns, depth }: Blocks): number[] {
  return [rows, columns, depth];
}

/** Part of a factor in memory. A line is a row of the left one or a column of the right one. */
export interface Source extends Factor {
  readonly address: Value;
  /** The bytes between runs. */
  readonly pitch: Value;
}

const [LEFT, RIGHT, OUTPUT, FIRST_EXTRA] = [0, 1, 2, 3];

/** What all product kernels share: which block this chunk has, where its operands are, and how results leave. */
export class ProductContext {
  readonly arithmetic: Arithmetic;
  readonly wordType: IntegerLanes;
  readonly sumType: Type;
  readonly wordBytes: number;
  readonly lanes: number;
  /** The size of this chunk's block. */
  readonly rows: Value;
  readonly columns: Value;
  readonly #frame: Frame;
  readonly #corners: Value[];
  readonly #unitBytes: number[];

  constructor(
    readonly b: Builder,
    readonly layout: ProductLayout,
  ) {
    const { batchRank, arithmetic, extras } = layout;
    this.arithmetic = arithmetic;
    this.wordType = codeType(arithmetic.sum);
    this.sumType = valueType(arithmetic.sum);
    this.wordBytes = arithmetic.sum.bits / 8;
    this.lanes = b.lanes(this.wordType);

    const operands = [layout.left, layout.right, { format: layout.output }, ...extras.map(({ term }) => term.view)];
    this.#unitBytes = operands.map((operand) =>
      'counts' in operand && operand.counts ? 1 : codeBytes(operand.format),
    );
    const frame = (this.#frame = new Frame(b, batchRank + 3, operands.length));
    const { indices, counts } = frame.block(b.chunk, [frame.scalar(0), frame.scalar(1)], batchRank + 2);
    [this.rows, this.columns] = counts;
    this.#corners = this.#unitBytes.map((bytes, region) =>
      b.advance(frame.address(region), frame.element(region, indices), bytes),
    );
  }

  zero(): Value {
    return this.b.constant(this.sumType, 0);
  }

  /** Visits the summed axis a block at a time, which also keeps long sums accurate. */
  forDepthBlocks(body: (start: Value, depth: Value, is: { first: Value; last: Value }) => void): void {
    const { b } = this;
    const size = this.#frame.size(this.layout.batchRank + 2);
    const block = this.#frame.scalar(2);
    b.loop(0, size, block, (start) => {
      const left = b.sub(size, start);
      body(start, b.min(left, block), { first: b.eq(start, 0), last: b.lt(left, b.add(block, 1)) });
    });
  }

  /** A factor, from one of the block's lines and a depth on. */
  source(side: 'left' | 'right', line: Value | number, start: Value): Source {
    const { b } = this;
    const factor = this.layout[side];
    const region = side === 'left' ? LEFT : RIGHT;
    const [linePitch, depthPitch] = [region, 2].map((axis) => this.#pitch(region, axis));
    const address = b.advance(b.advance(this.#corners[region], linePitch, line), start, depthPitch);
    return { ...factor, address, pitch: factor.runs === 'along' ? linePitch : depthPitch };
  }

  /** Prefetches the output where so many rows and columns of the block, from the given ones on, will go. */
  prefetchOutput(row: Value, rows: Value, column: Value, columns: number): void {
    const { b } = this;
    const [bytes, pitch] = [this.#unitBytes[OUTPUT], this.#pitch(OUTPUT, 0)];
    const first = b.advance(b.advance(this.#corners[OUTPUT], row, pitch), column, bytes);
    b.fold(0, rows, 1, [first], (_, [run]) => {
      for (let offset = 0; offset < columns * bytes; offset += CACHE_LINE) b.prefetch(b.add(run, offset));
      return [b.add(run, pitch)];
    });
  }

  /** Takes `count` rows of finished sums through the result's terms, to the output from row `first` of the block on. */
  finishRows(first: Value | number, count: Value, sums: Value, pitch: Value | number): void {
    const { b } = this;
    const { output, result, extras, arithmetic } = this.layout;
    const terms = termsUnder([result]);
    const laneType = codeType(...terms.map(({ format }) => format));
    b.loop(0, count, 1, (offset) => {
      const rowOf = (region: number): Value =>
        b.advance(this.#corners[region], b.add(offset, first), this.#pitch(region, 0));
      const readSums = rowReader(b, { format: arithmetic.sum, address: b.advance(sums, offset, pitch) }, laneType);
      const readers = extras.map(({ term, repeats }, at) =>
        rowReader(b, { ...term.view, repeats, address: rowOf(FIRST_EXTRA + at) }, laneType),
      );
      const destination = { format: output, address: rowOf(OUTPUT) };
      foldVectors(b, { count: this.columns, lanes: b.lanes(laneType) }, (column, _, left) => {
        const known = new Map<Term, Lanes>(
          extras.map(({ term }, at) => [term, decode(b, term.format, readers[at](column, left))]),
        );
        // Rows of sums are padded to whole vectors. Their codes are left out, since a NaN among them is not yet ours.
        const { format, value } = decode(b, arithmetic.sum, readSums(column));
        known.set(
          terms.find(({ kind }) => kind === 'sums')!,
          { format, value },
        );
        writeRow(b, destination, laneType, column, codesOf(b, result, known), left);
        return [];
      });
    });
  }

  #pitch(region: number, axis: number): Value {
    return this.b.mul(this.#frame.stride(region, this.layout.batchRank + axis), this.#unitBytes[region]);
  }
}
