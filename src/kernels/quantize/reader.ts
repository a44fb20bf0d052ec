/** Decodes the rows of a quantised matrix inside a kernel, one row to a lane and a span of columns at a time. */
import { greatestCommonDivisor, times } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import type { Layout } from '../../formats/layouts.js';
import { rowBytesOf, type Side } from '../../formats/schemes.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { valuesAs } from '../codecs/convert.js';
import { decode } from '../codecs/decode.js';
import type { Frame } from '../frame.js';
import { codeBytes, loadCodes } from '../fused/row.js';
import type { Region } from '../job.js';
import { regionOf, type View } from '../view.js';
import { FieldReader } from './fields.js';
import { loadWords, PREFETCH_BYTES, prefetchScattered } from './rows.js';

/** A matrix as kernels read it. */
export interface PackedMatrix {
  readonly layout: Layout;
  readonly columns: number;
  /** `[rows, bytes]`, consecutive along a row. */
  readonly bytes: View;
  /** Each `[rows, blocks]`, in whole bytes. An outer scale, one to a row, multiplies the scales. */
  readonly sides: readonly { readonly side: Side; readonly view: View }[];
  /** How many columns share a scale that is kept apart, if not all. */
  readonly blockSize?: number;
  /**
   * The bytes were prepared: each run of a row is padded to whole words, and every `INTERLEAVED_ROWS` rows take turns a
   * word at a time, as `loadWords` would leave them. The view's rows are then no more than where each such set starts.
   */
  readonly interleaved?: boolean;
}

/** Their words fill a cache line, and a whole number of vectors on every target. */
export const INTERLEAVED_ROWS = 16;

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
  quad(elements: readonly number[], signed?: boolean): Value;
}

/** Where a job has a matrix: its first region, the axis of its rows, and the first of two more for its bytes and blocks. */
export interface MatrixPlace {
  readonly region: number;
  readonly rowAxis: number;
  readonly byteAxis: number;
}

/** The sizes of those two axes. */
export function matrixAxes({ bytes, sides, interleaved }: PackedMatrix): number[] {
  return [bytes.shape[1] * (interleaved ? INTERLEAVED_ROWS : 1), sides[0]?.view.shape[1] ?? 1];
}

/** The two axes are the job's last. */
export function matrixRegions({ bytes, sides }: PackedMatrix, { rowAxis, byteAxis }: MatrixPlace): Region[] {
  const before = ({ strides }: View): number[] => times(byteAxis, (axis) => (axis === rowAxis ? strides[0] : 0));
  return [
    regionOf(bytes, [...before(bytes), 1, 0], 'read'),
    ...sides.map(({ view }) => regionOf(view, [...before(view), 0, view.shape[1] > 1 ? view.strides[1] : 0], 'read')),
  ];
}

export function matrixName({ layout, sides, blockSize, interleaved }: PackedMatrix): string {
  return [
    layout.name,
    layout.size,
    ...sides.map(({ side, view }) => `${side}:${view.format.name}`),
    blockSize ?? '',
    interleaved ? 'interleaved' : '',
  ].join('.');
}

export function groupSizeOf({ layout, blockSize }: Pick<PackedMatrix, 'layout' | 'blockSize'>): number {
  return greatestCommonDivisor(layout.group, blockSize ?? 0);
}

/** How many elements one turn of a loop decodes: enough to end on a word, unless that would make too much code. */
export function runSizeOf({ layout: { size, bytes } }: Pick<PackedMatrix, 'layout'>): number {
  return size > 32 ? size : (4 * size) / greatestCommonDivisor(bytes, 4);
}

/** The wanted span, or one run if runs do not end on a word. It orders the sums, so a prepared matrix has the same. */
export function spanOf(matrix: PackedMatrix, wanted: number): number {
  return rowBytesOf(matrix, runSizeOf(matrix)) % 4 === 0 ? wanted : runSizeOf(matrix);
}

const INTERLEAVED_AHEAD = 4096;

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
    private readonly place: MatrixPlace,
    private readonly span: number,
  ) {
    const { region, rowAxis, byteAxis } = place;
    this.#origin = b.add(frame.address(region), frame.element(region, []));
    this.#pitch = frame.stride(region, rowAxis);
    const lastRow = b.max(b.mul(b.add(frame.size(rowAxis), -1), this.#pitch), 0);
    this.#end = b.add(b.add(this.#origin, lastRow), frame.size(byteAxis));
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
    const [groupSize, runSize] = [groupSizeOf(matrix), runSizeOf(matrix)];
    const runWords = Math.ceil(rowBytesOf(matrix, runSize) / 4);
    const wordPitch = matrix.interleaved ? 4 * INTERLEAVED_ROWS : b.target.vectorBytes;
    const runBytes = runWords * b.target.vectorBytes;
    const sideAt = this.#loadSides(window);
    // The next rows are fetched a little with each group, so that memory is never idle.
    const { words, soon } = matrix.interleaved
      ? this.#interleavedWords(window, runWords)
      : this.#transposedWords(window);

    const [, , ...results] = b.fold(
      0,
      window.columns,
      runSize,
      [words, soon, ...initial],
      (run, [address, next, ...sofar]) => {
        const word = (index: number): Value => b.load(b.add(address, index * wordPitch), 'i32');
        let [values, fetched]: [readonly Value[], number] = [sofar, 0];
        for (let block = 0; block < runSize / layout.size; block++) {
          const reader = (): FieldReader => new FieldReader(b, word, 8 * block * layout.bytes);
          const scales = reader();
          for (let first = 0; first < layout.size; first += groupSize) {
            const offset = block * layout.size + first;
            for (; fetched < (runBytes * (offset + groupSize)) / runSize; fetched += CACHE_LINE)
              if (matrix.interleaved) b.prefetch(b.add(next, fetched));
              else prefetchScattered(b, b.add(next, fetched));
            // A reader for each group keeps few words in registers.
            values = visit(this.#group(reader(), scales, first, sideAt(b.add(run, offset))), run, offset, values);
          }
        }
        return [b.add(address, runWords * wordPitch), b.add(next, runBytes), ...values];
      },
    );
    return results;
  }

  #transposedWords(window: Window): { words: Value; soon: Value } {
    const { b } = this;
    const [lanes, spanBytes, rowBytes] = [
      b.lanes('i32'),
      rowBytesOf(this.matrix, this.span),
      this.frame.size(this.place.byteAxis),
    ];
    const corner = b.advance(this.#origin, window.row, this.#pitch);
    const start = b.mul(b.div(window.column, this.span), spanBytes);
    const rows = {
      address: b.add(corner, start),
      pitch: this.#pitch,
      count: window.rows,
      bytes: b.min(b.sub(rowBytes, start), spanBytes),
      end: this.#end,
      ahead: b.select(b.lt(b.add(start, spanBytes), rowBytes), spanBytes, b.sub(b.mul(this.#pitch, lanes), start)),
    };
    const soon = b.advance(b.add(corner, b.max(b.mul(this.#pitch, lanes), PREFETCH_BYTES)), start, lanes);
    return { words: loadWords(b, rows, spanBytes), soon };
  }

  #interleavedWords({ row, column }: Window, runWords: number): { words: Value; soon: Value } {
    const { b } = this;
    const start = b.mul(b.div(column, runSizeOf(this.matrix)), 4 * runWords);
    const within = b.and(row, INTERLEAVED_ROWS - 1);
    const set = b.advance(this.#origin, b.sub(row, within), this.#pitch);
    // Narrower vectors go over a set several times, and each time fetch their share of the next.
    const ahead = b.lanes('i32') === INTERLEAVED_ROWS ? INTERLEAVED_AHEAD : b.mul(this.#pitch, INTERLEAVED_ROWS);
    return {
      words: b.advance(b.advance(set, start, INTERLEAVED_ROWS), within, 4),
      soon: b.advance(b.add(b.advance(this.#origin, row, this.#pitch), ahead), start, b.lanes('i32')),
    };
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
      quad: (four, signed) =>
        codes.quad(
          four.map((each) => layout.code(first + each)),
          signed,
        ),
    };
  }

  /** Copies the window's sides to scratch memory, a vector to a block, and gives the way to read those of a column. */
  #loadSides({ row, rows, column, columns }: Window): (offset: Value) => Partial<Record<Side, Value>> {
    const { b, frame, matrix } = this;
    const { vectorBytes } = b.target;
    const readers = matrix.sides.map(({ side, view: { format } }, at) => {
      const [region, bytes] = [this.place.region + 1 + at, codeBytes(format)];
      const blockSize = side === 'outerScales' ? undefined : matrix.blockSize;
      const blockOf = (position: Value): Value => (blockSize ? b.div(position, blockSize) : b.constant('int', 0));
      const [first, last] = [column, b.add(b.add(column, columns), -1)].map(blockOf);
      const copies = b.reserve((Math.ceil(this.span / (blockSize ?? Infinity)) + 1) * vectorBytes);
      const [rowPitch, blockPitch] = [this.place.rowAxis, this.place.byteAxis + 1].map((axis) =>
        b.mul(frame.stride(region, axis), bytes),
      );
      const corner = b.advance(b.advance(frame.address(region), frame.element(region, []), bytes), row, rowPitch);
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
