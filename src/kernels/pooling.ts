/**
 * Makes each pixel of a result from a few pixels of a source, with vectors along the channels. Tables say which, so
 * one kernel goes from an image to its windows and back, whatever the stride, padding and dilation.
 */
import { product, times } from '../core/numbers.js';
import { UINT32 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { computeFormat } from '../formats/promotion.js';
import type { Builder } from '../ir/builder.js';
import type { Value } from '../ir/nodes.js';
import { convert, valuesAs } from './codecs/convert.js';
import { decode } from './codecs/decode.js';
import { codeType, valueType } from './codecs/lanes.js';
import { Frame } from './frame.js';
import { combine, identityOf, lessThan } from './fused/reducers.js';
import { codeBytes, loadCodes, storeCodes } from './fused/row.js';
import type { Job } from './job.js';
import { regionOf, type View } from './view.js';

/** Along one axis, for each index of the result: the source's indices that it is made of, and the taps that join them. */
export type Links = readonly (readonly (readonly [source: number, tap: number])[])[];

/** Views are `[images, rows, columns, channels]`, with consecutive channels, in whole bytes and one width of lane. */
export interface PoolOperands {
  /** `choice` gives the row-major number of the tap at which the largest value first comes. */
  readonly gives: 'sum' | 'max' | 'choice';
  /** It may have an element for each tap: `[images, rows, columns, tap rows, tap columns, channels]`. */
  readonly source: View;
  readonly output: View;
  readonly links: readonly [rows: Links, columns: Links];
  readonly tapColumns: number;
  /** Holds a sum to the taps that `choice` gave. They lie as the source's pixels do, or as the result's. */
  readonly only?: { readonly taps: View; readonly like: 'source' | 'output' };
}

const [IMAGE, ROW, COLUMN, FROM_ROW, FROM_COLUMN, TAP_ROW, TAP_COLUMN, CHANNEL, TABLE] = times(9, (axis) => axis);
const RANK = 9;
const [SOURCE, OUTPUT, LINKS, TAPS] = [0, 1, 2, 3];
const [ROWS_PER_CHUNK, TAP_COLUMNS] = [0, 1];
const CHUNK_ELEMENTS = 1 << 14;

/** The byte offsets at which each row's links start and end, then each column's, then the links. */
function tableOf(links: PoolOperands['links']): Uint32Array {
  const lists = links.flat();
  let end = 8 * lists.length;
  const bounds = lists.flatMap(({ length }) => [end, (end += 8 * length)]);
  return Uint32Array.from(bounds.concat(lists.flat(2)));
}

/** The axes of the index space that each of an operand's own axes is. */
function axesOf({ source, only }: PoolOperands): number[][] {
  const own = {
    source: [IMAGE, FROM_ROW, FROM_COLUMN, CHANNEL],
    output: [IMAGE, ROW, COLUMN, CHANNEL],
  };
  return [
    source.shape.length === 4 ? own.source : own.source.toSpliced(3, 0, TAP_ROW, TAP_COLUMN),
    own.output,
    [TABLE],
    ...(only ? [own[only.like]] : []),
  ];
}

/** How totals start, take in one value, and become the result's codes. */
function totalling(
  b: Builder,
  { gives, output }: PoolOperands,
  format: Format,
): { initial: Value[]; step(totals: Value[], value: Value, tap: Value): Value[]; codes(totals: Value[]): Value } {
  const name = gives === 'sum' ? 'add' : 'max';
  const identity = identityOf(b, { name, format });
  if (gives !== 'choice') {
    return {
      initial: [identity],
      step: ([total], value) => [combine(b, name, format, total, value)],
      codes: ([value]) => convert(b, { format, value }, output.format).codes,
    };
  }
  return {
    initial: [identity, b.constant(codeType(format), -1)],
    step([best, choice], value, tap) {
      const wins = b.or(b.or(lessThan(b, format, best, value), b.not(b.eq(value, value))), b.lt(choice, 0));
      return [b.select(wins, value, best), b.select(wins, tap, choice)];
    },
    codes: ([, choice]) => choice,
  };
}

function build(b: Builder, operands: PoolOperands, narrow: boolean): void {
  const { source, output, only } = operands;
  const axes = axesOf(operands);
  const frame = new Frame(b, RANK, axes.length);
  const format = computeFormat(operands.gives === 'choice' ? source.format : output.format);
  const type = codeType(format);
  const lanes = b.lanes(type);
  const bytes = [codeBytes(source.format), codeBytes(output.format), 4, format.bits / 8];
  const { initial, step, codes } = totalling(b, operands, format);

  /** Every operand's element, after some more of the indices are known. */
  const moved = (elements: readonly Value[], indices: Record<number, Value>): Value[] =>
    elements.map((element, region) =>
      axes[region].reduce(
        (sum, axis) =>
          axis in indices
            ? b.add(sum, axis === CHANNEL ? indices[axis] : b.mul(indices[axis], frame.stride(region, axis)))
            : sum,
        element,
      ),
    );
  const addressOf = (elements: readonly Value[], region: number): Value =>
    b.advance(frame.address(region), elements[region], bytes[region]);
  const origins = times(axes.length, (region) => frame.element(region, []));
  const table = addressOf(origins, LINKS);
  const boundsOf = (list: Value): Value[] =>
    [0, 4].map((offset) => b.add(table, b.loadInt(b.add(b.advance(table, list, 8), offset), 4)));
  const foldLinks = (
    [start, end]: Value[],
    totals: Value[],
    body: (from: Value, tap: Value, totals: Value[]) => Value[],
  ): Value[] =>
    b.fold(start, end, 8, totals, (link, sofar) => body(b.loadInt(link, 4), b.loadInt(b.add(link, 4), 4), sofar));

  const poolVector = (pixel: Value[], rowLinks: Value[], columnLinks: Value[], left?: Value): void => {
    const totals = foldLinks(rowLinks, initial, (fromRow, tapRow, outer) => {
      const inRow = moved(pixel, { [FROM_ROW]: fromRow, [TAP_ROW]: tapRow });
      const firstTap = b.mul(tapRow, frame.scalar(TAP_COLUMNS));
      return foldLinks(columnLinks, outer, (fromColumn, tapColumn, inner) => {
        const at = moved(inRow, { [FROM_COLUMN]: fromColumn, [TAP_COLUMN]: tapColumn });
        const load = (region: number): Value => loadCodes(b, addressOf(at, region), bytes[region], type, left);
        const value = valuesAs(b, decode(b, source.format, load(SOURCE)), format);
        const tap = b.splat(b.add(firstTap, tapColumn), type);
        return step(
          inner,
          only ? b.select(b.eq(load(TAPS), tap), value, b.constant(valueType(format), 0)) : value,
          tap,
        );
      });
    });
    storeCodes(b, addressOf(pixel, OUTPUT), bytes[OUTPUT], b.bitcast(codes(totals), type), left);
  };

  const first = b.mul(b.chunk, frame.scalar(ROWS_PER_CHUNK));
  const stop = b.min(b.add(first, frame.scalar(ROWS_PER_CHUNK)), b.mul(frame.size(IMAGE), frame.size(ROW)));
  b.loop(first, stop, 1, (position) => {
    const [image, row] = frame.unravel(position, 2);
    const [inRow, rowLinks] = [moved(origins, { [IMAGE]: image, [ROW]: row }), boundsOf(row)];
    b.loop(0, frame.size(COLUMN), 1, (column) => {
      const [pixel, columnLinks] = [moved(inRow, { [COLUMN]: column }), boundsOf(b.add(frame.size(ROW), column))];
      if (narrow) return poolVector(pixel, rowLinks, columnLinks, frame.size(CHANNEL));
      // The last vector overlaps the one before it, which costs less than a partial one.
      b.loop(0, frame.size(CHANNEL), lanes, (channel) =>
        poolVector(
          moved(pixel, { [CHANNEL]: b.min(channel, b.add(frame.size(CHANNEL), -lanes)) }),
          rowLinks,
          columnLinks,
        ),
      );
    });
  });
}

export function poolJob(vectorBytes: number, operands: PoolOperands): Job {
  const { gives, source, output, links, tapColumns, only } = operands;
  const { buffer, byteLength, length } = tableOf(links);
  const table = { shape: [length], strides: [1], offset: 0, storage: { buffer, byteOffset: 0, byteLength } };
  const views = [source, output, { ...table, format: UINT32 }, ...(only ? [only.taps] : [])];
  const shape = times(RANK, () => 1);
  const regions = axesOf(operands).map((axes, region) => {
    const view = views[region];
    axes.forEach((axis, own) => (shape[axis] = view.shape[own]));
    const strides = times(RANK, (axis) => view.strides[axes.indexOf(axis)] ?? 0);
    return regionOf(view, strides, region === OUTPUT ? 'written' : 'read');
  });
  const narrow = shape[CHANNEL] * computeFormat(output.format).bits < 8 * vectorBytes;
  return {
    name: `pool.${gives}${narrow ? '.narrow' : ''},${only?.like ?? 'all'},rank${source.shape.length}:${source.format.name},${output.format.name}`,
    build: (b) => build(b, operands, narrow),
    shape,
    regions,
    plan(box) {
      const perChunk = Math.ceil(
        (CHUNK_ELEMENTS * box[ROW]) /
          Math.max(...[ROW, FROM_ROW].map((axis) => product([box[axis], box[axis + 1], box[CHANNEL]]))),
      );
      return { chunks: Math.ceil((box[IMAGE] * box[ROW]) / perChunk), scalars: [perChunk, tapColumns] };
    },
    cut: { bytes: 1 << 20, shared: true, multiple: (axis) => (axis === IMAGE ? 1 : Infinity) },
  };
}
