import type { ByteSpan } from '../core/buffers.js';
import { times } from '../core/numbers.js';
import type { Builder } from '../ir/builder.js';

/** Bytes that belong to a tensor and its views. */
export interface Storage extends ByteSpan {
  /** Where the bytes are part of a backend's own memory, they are used again once nothing refers to this. */
  readonly lease?: object;
}

/** Which element an operand has at each point of a job's index space. Offsets and strides count elements. */
export interface Region {
  /** Absent for an operand that is only a count, such as the logical index that noise is drawn for. */
  readonly storage?: Storage;
  readonly bits: number;
  readonly offset: number;
  readonly strides: readonly number[];
  /** A region that is `updated` is read too, or not written in full. */
  readonly use: 'read' | 'written' | 'updated';
}

export interface Chunking {
  readonly chunks: number;
  readonly scalars: readonly number[];
}

/** A kernel applied to operands. It may touch their regions and nothing else. */
export interface Job {
  /** Equal names mean equal code, so it holds dtypes and layout classes but no sizes or values. */
  readonly name: string;
  build(b: Builder): void;
  readonly shape: readonly number[];
  readonly regions: readonly Region[];
  /** Whether its time depends on its operands' values, as on a length among them, and not on its shape alone. */
  readonly timeVaries?: boolean;
  /** Divides the job, or a box cut from it, into chunks that threads take in any order. */
  plan(shape: readonly number[], threads: number): Chunking;
  /**
   * For a backend that copies operands: how many bytes to copy at once, and the multiple to cut each axis at. A job
   * is `shared` if threads speed it up even when one of them must copy all of its operands.
   */
  readonly cut: { readonly bytes: number; readonly shared?: boolean; multiple(axis: number): number };
}

/** The first and last element that a non-empty view reaches. */
export function reach(
  shape: readonly number[],
  { offset, strides }: Pick<Region, 'offset' | 'strides'>,
): [number, number] {
  let [first, last] = [offset, offset];
  for (let axis = 0; axis < shape.length; axis++) {
    const distance = (shape[axis] - 1) * strides[axis];
    if (distance < 0) first += distance;
    else last += distance;
  }
  return [first, last];
}

/** The bytes that hold elements `first` to `last`, as a half-open range. */
export function byteRange(bits: number, first: number, last: number): [number, number] {
  return [Math.floor((first / 8) * bits), Math.ceil(((last + 1) / 8) * bits)];
}

/** Drops axes of size 1, and merges neighbours that every region walks as one. The last `kept` axes stay as they are. */
export function mergeAxes(
  shape: readonly number[],
  regions: readonly Region[],
  kept = 0,
): { shape: number[]; regions: Region[] } {
  const sizes: number[] = [];
  const axes: number[] = [];
  shape.forEach((size, axis) => {
    const free = axis < shape.length - kept;
    if (free && size === 1) return;
    const outer = axes.at(-1);
    if (free && outer !== undefined && regions.every(({ strides }) => strides[outer] === strides[axis] * size)) {
      size *= sizes.pop()!;
      axes.pop();
    }
    sizes.push(size);
    axes.push(axis);
  });
  return {
    shape: sizes,
    regions: regions.map((region) => ({ ...region, strides: times(axes.length, (at) => region.strides[axes[at]]) })),
  };
}
