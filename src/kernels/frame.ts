/**
 * The argument block, in 64-bit slots: the shape, then each region's address, offset and
 * strides, then the plan's scalars. `writeFrame` fills it and `Frame` reads it.
 */
import { times } from '../core/numbers.js';
import type { Builder } from '../ir/builder.js';
import type { Value } from '../ir/nodes.js';
import type { Region } from './job.js';

/** Enough for the most axes and the largest fused kernel. */
export const FRAME_BYTES = 1 << 16;

export interface FrameContents {
  readonly shape: readonly number[];
  readonly regions: readonly Pick<Region, 'offset' | 'strides'>[];
  /** 0 for a region without storage. */
  readonly addresses: readonly number[];
  readonly scalars: readonly number[];
}

/** Writes a slot as two words, since a bigint would have to be allocated, and gives the next slot's place. */
export function putSlot(words: Int32Array, at: number, value: number): number {
  words[at] = value;
  words[at + 1] = Math.floor(value / 0x100000000);
  return at + 2;
}

/** The word at which a region's address is. */
export function addressWord(rank: number, region: number): number {
  return 2 * (rank + region * (2 + rank));
}

/** Gives how many words it wrote. */
export function writeFrame(words: Int32Array, { shape, regions, addresses, scalars }: FrameContents): number {
  let at = 0;
  for (const size of shape) at = putSlot(words, at, size);
  for (let index = 0; index < regions.length; index++) {
    at = putSlot(words, putSlot(words, at, addresses[index]), regions[index].offset);
    for (const stride of regions[index].strides) at = putSlot(words, at, stride);
  }
  for (const scalar of scalars) at = putSlot(words, at, scalar);
  if (at > words.length) throw new Error('the argument block is full');
  return at;
}

/** Each call loads afresh, so that a value takes a register only where it is used. */
export class Frame {
  constructor(
    private readonly b: Builder,
    readonly rank: number,
    private readonly regionCount: number,
  ) {}

  size(axis: number): Value {
    return this.#slot(axis);
  }

  address(region: number): Value {
    return this.#regionSlot(region, 0);
  }

  stride(region: number, axis: number): Value {
    return this.#regionSlot(region, 2 + axis);
  }

  scalar(index: number): Value {
    return this.#regionSlot(this.regionCount, index);
  }

  /** Splits a row-major position over the axes from `first` up to `end` into its indices. */
  unravel(position: Value, end: number, first = 0): Value[] {
    let rest = position;
    const indices = times(end - first, (fromEnd) => {
      const axis = end - 1 - fromEnd;
      if (axis === first) return rest;
      const [quotient, index] = this.b.divRem(rest, this.size(axis));
      rest = quotient;
      return index;
    });
    return indices.reverse();
  }

  /**
   * Which block a chunk is, when the last axes before `end` are cut into blocks of the given sizes and the axes ahead
   * of them into single indices: where it starts, and how long it is on each axis that was cut.
   */
  block(chunk: Value, sizes: readonly (Value | number)[], end = this.rank): { indices: Value[]; counts: Value[] } {
    const { b } = this;
    let rest = chunk;
    const cuts = sizes
      .toReversed()
      .map((block, fromEnd) => {
        const size = this.size(end - 1 - fromEnd);
        const [quotient, index] = b.divRem(rest, b.ceilDiv(size, block));
        rest = quotient;
        const first = b.mul(index, block);
        return { first, count: b.min(b.sub(size, first), block) };
      })
      .reverse();
    return {
      indices: [...this.unravel(rest, end - sizes.length), ...cuts.map(({ first }) => first)],
      counts: cuts.map(({ count }) => count),
    };
  }

  /** The region's element at the given leading indices. */
  element(region: number, indices: readonly Value[]): Value {
    const offset = this.#regionSlot(region, 1);
    return indices.reduce((sum, index, axis) => this.b.advance(sum, index, this.stride(region, axis)), offset);
  }

  #regionSlot(region: number, index: number): Value {
    return this.#slot(this.rank + region * (2 + this.rank) + index);
  }

  #slot(index: number): Value {
    return this.b.loadInt(this.b.add(this.b.frame, 8 * index));
  }
}
