/** Decodes the rows of a quantised matrix inside a kernel, one row to a lane and a span of columns at a time. */
import { FLOAT32 } from '../../formats/dtypes.js';
import type { Layout } from '../../formats/layouts.js';
import { rowBytesOf } from '../../formats/schemes.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { greatestCommonDivisor, times } from '../../support/numbers.js';
import { valuesAs } from '../codecs/convert.js';
import { decode } from '../codecs/decode.js';
import type { Frame } from '../frame.js';
import { codeBytes, loadCodes } from '../fused/row.js';
import type { Region } from '../job.js';
import { regionOf, type View } from '../view.js';
import { FieldReader } from './fields.js';
import { loadWords, PREFETCH_BYTES, prefetchScattered } from './rows.js';

/** Numbers that are kept apart from the codes. An outer scale, one to a row, multiplies the scales. */
export const SIDES = ['scales', 'zeroPoints', 'outerScales'] as const;
export type Side = (typeof SIDES)[number];

/** A matrix as kernels read it. */
export interface PackedMatrix {
  readonly layout: Layout;
  readonly columns: number;
  /** `[rows, bytes]`, consecutive along a row. */
  readonly bytes: View;
  /** Each `[rows, blocks]`, in whole bytes. */
  readonly sides: readonly { readonly side: Side; readonly view: View }[];
  /** How many columns share a scale that is kept apart, if not all. */
  readonly blockSize?: number;
}

interface Scaling {
  readonly scale?: Value;
  readonly min?: Value;
  readonly zeroPoint?: Value;
}

/** From a block's own scale and min, and the sides. */
export function scalingOf(
  b: Expressions,
  own: Value | undefined,
  min: Value | undefined,
  apart: Partial<Record<Side, Value>>,
): Scaling {
  const scale = apart.outerScales ? b.mul(apart.outerScales, apart.scales!) : (apart.scales ?? own);
  return { scale, min, zeroPoint: apart.zeroPoints };
}

export function scaledValue(b: Expressions, code: Value, { scale, min, zeroPoint }: Scaling): Value {
  // Wherever there is a min the product is exact, so fusing changes no bit.
  if (min) return b.mulAdd(code, scale!, min);
  return scale ? b.mul(zeroPoint ? b.sub(code, zeroPoint) : code, scale) : code;
}

/** Elements that share a scale. */
export interface Group extends Scaling {
  readonly size: number;
  value(element: number): Value;
  /** See `FieldReader.quad`. */
  quad(elements: readonly number[]): Value;
}

/** The first axes of a job that reads a matrix. Its regions come first too. */
export const [ROW_AXIS, BYTE_AXIS, MATRIX_AXES] = [0, 1, 3];
const BLOCK_AXIS = 2;

export function matrixShape({ bytes, sides }: PackedMatrix): number[] {
  return [...bytes.shape, sides[0]?.view.shape[1] ?? 1];
}

export function matrixRegions({ bytes, sides }: PackedMatrix, otherAxes: number): Region[] {
  const others = times(otherAxes, () => 0);
  return [
    regionOf(bytes, [bytes.strides[0], 1, 0, ...others], 'read'),
    ...sides.map(({ view }) =>
      regionOf(view, [view.strides[0], 0, view.shape[1] > 1 ? view.strides[1] : 0, ...others], 'read'),
    ),
  ];
}

export function matrixName({ layout, sides, blockSize }: PackedMatrix): string {
  return [
    layout.name,
    layout.size,
    ...sides.map(({ side, view }) => `${side}:${view.format.name}`),
    blockSize ?? '',
  ].join('.');
}

export function groupSizeOf({ layout, blockSize }: PackedMatrix): number {
  return greatestCommonDivisor(layout.group, blockSize ?? 0);
}

/** How many elements one turn of a loop decodes: enough to end on a word, unless that would make too much code. */
export function runSizeOf({ layout: { size, bytes } }: PackedMatrix): number {
  return size > 32 ? size : (4 * size) / greatestCommonDivisor(bytes, 4);
}

/** The wanted span, or one run if runs do not end on a word. */
export function spanOf(matrix: PackedMatrix, wanted: number): number {
  return rowBytesOf(matrix, runSizeOf(matrix)) % 4 === 0 ? wanted : runSizeOf(matrix);
}

export interface Window {
  readonly row: Value;
  /** From 1 to the lanes. */
  readonly rows: Value;
  /** A multiple of the span. */
  readonly column: Value;
  readonly columns: Value;
}

export class MatrixReader {
  readonly #origin: Value;
  readonly #pitch: Value;
  readonly #end: Value;

  constructor(
    private readonly b: Builder,
    private readonly frame: Frame,
    private readonly matrix: PackedMatrix,
    private readonly span: number,
  ) {
    this.#origin = b.add(frame.address(0), frame.element(0, []));
    this.#pitch = frame.stride(0, ROW_AXIS);
    const lastRow = b.max(b.mul(b.add(frame.size(ROW_AXIS), -1), this.#pitch), 0);
    this.#end = b.add(b.add(this.#origin, lastRow), frame.size(BYTE_AXIS));
  }

  /**
   * Folds over a window's groups, each at `run + offset` columns into it. The last run is visited whole, so the values
   * past the window's end are arbitrary.
   */
  foldGroups(
    window: Window,
    initial: readonly Value[],
    visit: (group: Group, run: Value, offset: number, values: readonly Value[]) => readonly Value[],
  ): Value[] {
    const { b, matrix } = this;
    const { layout } = matrix;
    const [lanes, { vectorBytes }] = [b.lanes('i32'), b.target];
    const [groupSize, runSize, spanBytes] = [groupSizeOf(matrix), runSizeOf(matrix), rowBytesOf(matrix, this.span)];
    const runBytes = Math.ceil(rowBytesOf(matrix, runSize) / 4) * vectorBytes;

    const corner = b.advance(this.#origin, window.row, this.#pitch);
    const start = b.mul(b.div(window.column, this.span), spanBytes);
    const bytes = b.min(b.sub(this.frame.size(BYTE_AXIS), start), spanBytes);
    const ahead = b.select(
      b.lt(b.add(start, spanBytes), this.frame.size(BYTE_AXIS)),
      spanBytes,
      b.sub(b.mul(this.#pitch, lanes), start),
    );
    const rows = {
      address: b.add(corner, start),
      pitch: this.#pitch,
      count: window.rows,
      bytes,
      end: this.#end,
      ahead,
    };
    const sideAt = this.#loadSides(window);
    const words = loadWords(b, rows, spanBytes);
    // The next rows are fetched a little with each group, so that memory is never idle.
    const soon = b.advance(b.add(corner, b.max(b.mul(this.#pitch, lanes), PREFETCH_BYTES)), start, lanes);

    const [, , ...results] = b.fold(
      0,
      window.columns,
      runSize,
      [words, soon, ...initial],
      (run, [address, next, ...sofar]) => {
        const word = (index: number): Value => b.load(b.add(address, index * vectorBytes), 'i32');
        let [values, fetched]: [readonly Value[], number] = [sofar, 0];
        for (let block = 0; block < runSize / layout.size; block++) {
          const reader = (): FieldReader => new FieldReader(b, word, 8 * block * layout.bytes);
          const scales = reader();
          for (let first = 0; first < layout.size; first += groupSize) {
            const offset = block * layout.size + first;
            for (; fetched < (runBytes * (offset + groupSize)) / runSize; fetched += CACHE_LINE)
              prefetchScattered(b, b.add(next, fetched));
            // A reader for each group keeps few words in registers.
            values = visit(this.#group(reader(), scales, first, sideAt(b.add(run, offset))), run, offset, values);
          }
        }
        return [b.add(address, runBytes), b.add(next, runBytes), ...values];
      },
    );
    return results;
  }

  #group(codes: FieldReader, scales: FieldReader, first: number, apart: Partial<Record<Side, Value>>): Group {
    const { b, matrix } = this;
    const { layout } = matrix;
    const [own, min] = [layout.scale, layout.min].map((of) => of && scales.product(of(first / layout.group)));
    const scaling = scalingOf(b, own, min, apart);
    return {
      size: groupSizeOf(matrix),
      ...scaling,
      value: (element) => scaledValue(b, codes.value(layout.code(first + element)), scaling),
      quad: (four) => codes.quad(four.map((each) => layout.code(first + each))),
    };
  }

  /** Copies the window's sides to scratch memory, a vector to a block, and gives the way to read those of a column. */
  #loadSides({ row, rows, column, columns }: Window): (offset: Value) => Partial<Record<Side, Value>> {
    const { b, frame, matrix } = this;
    const { vectorBytes } = b.target;
    const readers = matrix.sides.map(({ side, view: { format } }, at) => {
      const [region, bytes] = [1 + at, codeBytes(format)];
      const blockSize = side === 'outerScales' ? undefined : matrix.blockSize;
      const blockOf = (position: Value): Value => (blockSize ? b.div(position, blockSize) : b.constant('int', 0));
      const [first, last] = [column, b.add(b.add(column, columns), -1)].map(blockOf);
      const copies = b.reserve((Math.ceil(this.span / (blockSize ?? Infinity)) + 1) * vectorBytes);
      const [rowPitch, blockPitch] = [ROW_AXIS, BLOCK_AXIS].map((axis) => b.mul(frame.stride(region, axis), bytes));
      const corner = b.advance(frame.address(region), frame.element(region, [row]), bytes);
      const consecutive = b.and(b.eq(rowPitch, bytes), b.eq(rows, b.lanes('i32')));
      b.loop(first, b.add(last, 1), 1, (block) => {
        const slot = b.advance(copies, b.sub(block, first), vectorBytes);
        const source = b.advance(corner, block, blockPitch);
        const gather = (): unknown =>
          b.fold(slot, b.advance(slot, rows, 4), 4, [source], (to, [from]) => {
            b.storeInt(to, b.loadInt(from, bytes), 4);
            return [b.add(from, rowPitch)];
          });
        b.when(consecutive, () => b.store(slot, loadCodes(b, source, bytes, 'i32')), gather);
      });
      const read = (slot: Value): Value => valuesAs(b, decode(b, format, b.load(slot, 'i32')), FLOAT32);
      const whole = blockSize ? undefined : read(copies);
      return (offset: Value) => [
        side,
        whole ?? read(b.advance(copies, b.sub(blockOf(b.add(column, offset)), first), vectorBytes)),
      ];
    });
    return (offset) => Object.fromEntries(readers.map((read) => read(offset)));
  }
}
