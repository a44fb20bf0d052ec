/** Wasm code sees only its own memory, so other operands are staged: copied in and out, a box of the job at a time. */
import { roundUp, times } from '../../core/numbers.js';
import { CACHE_LINE } from '../../ir/builder.js';
import { byteRange, reach, type Job, type Region, type Storage } from '../../kernels/job.js';

/** Copying a gap this long costs less than starting another copy after it. */
const CHEAP_GAP_BYTES = 512;

/** How a region of a box is laid out in Wasm memory: runs that are copied whole, packed side by side. */
export interface Staged {
  readonly offset: number;
  readonly strides: readonly number[];
  readonly byteLength: number;
  /** The axes that step from run to run. */
  readonly outerAxes: readonly number[];
  /** The first run, relative to the region's offset. */
  readonly run: readonly [first: number, last: number];
}

export function stage(shape: readonly number[], region: Region): Staged {
  const { bits, use } = region;
  // Gaps in an output belong to others, who may be writing to them. Packed elements share bytes, so they stay in one run.
  const gap = use === 'read' ? (8 * CHEAP_GAP_BYTES) / bits : bits < 8 ? Infinity : 0;
  const axes = times(shape.length, (axis) => axis)
    .filter((axis) => shape[axis] > 1 && region.strides[axis] !== 0)
    .sort((left, right) => Math.abs(region.strides[left]) - Math.abs(region.strides[right]));
  let span = 1;
  while (axes.length > 0 && Math.abs(region.strides[axes[0]]) <= span + gap) {
    const axis = axes.shift()!;
    span += (shape[axis] - 1) * Math.abs(region.strides[axis]);
  }
  const run = reach(
    shape.map((size, axis) => (axes.includes(axis) ? 1 : size)),
    { offset: 0, strides: region.strides },
  );

  // A packed element must keep its place within a byte, so its position stays the same modulo 8.
  const phase = (position: number): number => (bits < 8 ? ((position % 8) + 8) % 8 : 0);
  const strides = [...region.strides];
  for (const axis of axes) {
    strides[axis] = bits < 8 ? roundUp(span + 8, 8) + phase(strides[axis]) : span;
    span = strides[axis] * shape[axis];
  }
  const byteLength = roundUp(((span + 8) * bits) / 8, CACHE_LINE);
  return { offset: phase(region.offset + run[0]) - run[0], strides, byteLength, outerAxes: axes, run };
}

/** V8 copies shared memory a byte at a time, unless both sides are aligned alike to this. */
const SHARED_WORD = 8;
const DETOUR_BYTES = 1 << 14;
let detour: Uint8Array | undefined;

function copyRealigned(to: Uint8Array, from: Uint8Array, direction: 'in' | 'out'): void {
  const phase = (direction === 'in' ? to : from).byteOffset % SHARED_WORD;
  detour ??= new Uint8Array(DETOUR_BYTES + SHARED_WORD);
  for (let at = 0; at < from.length; at += DETOUR_BYTES) {
    const piece = from.subarray(at, at + DETOUR_BYTES);
    detour.set(piece, phase);
    to.set(detour.subarray(phase, phase + piece.length), at);
  }
}

/** Copies a region of a box into Wasm memory at `address`, or back out of it. */
export function copyStaged(
  direction: 'in' | 'out',
  shape: readonly number[],
  region: Region,
  staged: Staged,
  { storage, memory, shared, address }: { storage: Storage; memory: Uint8Array; shared: boolean; address: number },
): void {
  const { bits } = region;
  const { outerAxes, run } = staged;
  const copy = (level: number, outside: number, inside: number): void => {
    if (level >= 0) {
      const axis = outerAxes[level];
      for (let at = 0; at < shape[axis]; at++)
        copy(level - 1, outside + at * region.strides[axis], inside + at * staged.strides[axis]);
      return;
    }
    const [start, end] = byteRange(bits, outside + run[0], outside + run[1]);
    const bytes = new Uint8Array(storage.buffer, storage.byteOffset + start, end - start);
    const at = address + Math.floor(((inside + run[0]) * bits) / 8);
    if (shared && (at - bytes.byteOffset) % SHARED_WORD !== 0 && bytes.length > CHEAP_GAP_BYTES) {
      const inMemory = memory.subarray(at, at + bytes.length);
      if (direction === 'in') copyRealigned(inMemory, bytes, direction);
      else copyRealigned(bytes, inMemory, direction);
    } else if (direction === 'in') memory.set(bytes, at);
    else bytes.set(memory.subarray(at, at + bytes.length));
  };
  copy(outerAxes.length - 1, region.offset, staged.offset);
}

/** Halves whichever axis saves the most, until the staged regions of a box fit the job's budget or nothing can be cut. */
export function boxShape({ shape, cut }: Job, staged: readonly Region[]): readonly number[] {
  const bytesOf = (box: readonly number[]): number =>
    staged.reduce((total, region) => total + stage(box, region).byteLength, 0);
  const canCut = (size: number, axis: number): boolean =>
    size > cut.multiple(axis) && staged.some(({ strides }) => strides[axis] !== 0);
  let best = { box: shape, bytes: bytesOf(shape) };
  while (best.bytes > cut.bytes) {
    const halves = best.box
      .flatMap((size, axis) => (canCut(size, axis) ? [best.box.with(axis, roundUp(size / 2, cut.multiple(axis)))] : []))
      .map((box) => ({ box, bytes: bytesOf(box) }));
    if (halves.length === 0) break;
    best = halves.reduce((smallest, half) => (half.bytes < smallest.bytes ? half : smallest));
  }
  return best.box;
}
