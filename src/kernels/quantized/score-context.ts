import { FLOAT32 } from '../../formats/dtypes.js';
import type { Builder } from '../../ir/builder.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { powerOfTwo, times } from '../../support/numbers.js';
import { convert } from '../codecs/convert.js';
import { Frame } from '../frame.js';
import { storeCodes } from '../fused/row.js';
import type { View } from '../view.js';
import type { Pairing } from './pairing.js';
import { MATRIX_AXES, MatrixReader, ROW_AXIS, type PackedMatrix } from './reader.js';

export interface ScoreOperands {
  readonly matrix: PackedMatrix;
  readonly pairing: Pairing;
  /** `[inputs, words]`, in 32 bits and consecutive along a row, as the pairing takes them. */
  readonly inputs: View;
  /** `[inputs, rows]`, in float32 and consecutive along a row. */
  readonly output: View;
  /** Takes each sum's square root. */
  readonly root?: boolean;
  /** `[inputs]`, in float32. Each sum is divided by its input's, and by its row's own norm. */
  readonly norms?: View;
  /** The bits of a row's last word that count, where it is compared bit by bit and some do not. */
  readonly lastBits?: number;
}

/** After the matrix's axes come the inputs and their words. */
export const INPUT_AXIS = MATRIX_AXES;
/** So many sums must grow side by side to keep a core busy. */
const FEWEST_CHAINS = 4;
/** The squares of a shorter vector sum to a subnormal, which has too few digits left. */
/** Between these, what squares and products lose to underflow does not count, and none overflows. */
export const LEAST_NORM: number = powerOfTwo(-35);
const MOST_NORM = powerOfTwo(62);

/** NaN where the squares left float32's range, since dividing by such a norm could give any score. */
export function trusted(b: Expressions, norm: Value): Value {
  return b.select(b.and(b.le(LEAST_NORM, norm), b.le(norm, MOST_NORM)), norm, NaN);
}

/** What the scoring kernels share: which block this chunk has, where its operands are, and how scores leave. */
export class ScoreContext {
  readonly reader: MatrixReader;
  readonly firstRow: Value;
  readonly endRow: Value;
  readonly inputCount: Value;
  readonly #frame: Frame;
  /** Of the inputs, the output and any norms: where this chunk's first input has its part, and the next input's. */
  readonly #parts: { first: Value; pitch: Value }[];

  /** The plan's scalars are the rows and inputs of a block, the columns, and `lastBits`. */
  constructor(
    readonly b: Builder,
    readonly operands: ScoreOperands,
    readonly span: number,
  ) {
    const { matrix, norms } = operands;
    const regions = times(norms ? 3 : 2, (at) => 1 + matrix.sides.length + at);
    const frame = (this.#frame = new Frame(b, MATRIX_AXES + 2, regions.at(-1)! + 1));
    const [rowBlock, inputBlock] = b.divRem(b.chunk, b.ceilDiv(frame.size(INPUT_AXIS), frame.scalar(1)));
    const firstInput = b.mul(inputBlock, frame.scalar(1));
    this.reader = new MatrixReader(b, frame, matrix, span);
    this.firstRow = b.mul(rowBlock, frame.scalar(0));
    this.endRow = b.min(b.add(this.firstRow, frame.scalar(0)), frame.size(ROW_AXIS));
    this.inputCount = b.min(b.sub(frame.size(INPUT_AXIS), firstInput), frame.scalar(1));
    this.#parts = regions.map((region) => {
      const pitch = b.mul(frame.stride(region, INPUT_AXIS), 4);
      return {
        first: b.advance(b.advance(frame.address(region), frame.element(region, []), 4), firstInput, pitch),
        pitch,
      };
    });
  }

  columns(): Value {
    return this.#frame.scalar(2);
  }

  lastBits(): Value {
    return this.#frame.scalar(3);
  }

  zeros(count: number): Value[] {
    return times(count, () => this.b.constant(this.operands.pairing.sumType, 0));
  }

  /** How many sets of so many sums should take steps in turn. */
  setsFor(sums: number): number {
    return this.operands.pairing.hasPartials ? 1 : Math.ceil(FEWEST_CHAINS / sums);
  }

  /** Adds up the sets. */
  merged(sets: readonly Value[], sums: number): Value[] {
    return times(sums, (at) => sets.filter((_, each) => each % sums === at).reduce((x, y) => this.b.add(x, y)));
  }

  /** The words of one of the chunk's inputs, from a column on. */
  inputAt(input: Value | number, column: Value): Value {
    const { stepSize, inputWords } = this.operands.pairing;
    return this.b.advance(this.#partOf(0, input), this.b.div(column, stepSize), 4 * inputWords);
  }

  /** Writes an input's scores for a vector of rows, or the `left` that there are. `rowNorms` are for `norms`. */
  finish(input: Value | number, row: Value, sums: Value, rowNorms: Value | undefined, left: Value | undefined): void {
    const { b } = this;
    let value = sums.type === 'i32' ? b.op('toFloat', sums) : sums;
    if (this.operands.root) value = b.op('sqrt', value);
    if (rowNorms)
      value = b.div(value, b.mul(trusted(b, rowNorms), trusted(b, b.loadSplat(this.#partOf(2, input), 'f32'))));
    const codes = sums.type === 'i32' ? b.bitsOf(value) : convert(b, { format: FLOAT32, value }, FLOAT32).codes;
    storeCodes(b, b.advance(this.#partOf(1, input), row, 4), 4, codes, left);
  }

  #partOf(which: number, input: Value | number): Value {
    const { first, pitch } = this.#parts[which];
    return input === 0 ? first : this.b.advance(first, pitch, input);
  }
}
