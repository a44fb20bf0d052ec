/** Takes a job through Wasm memory a box at a time. With helpers, one box is copied while others are worked on. */
import { roundUp, times } from '../../core/numbers.js';
import { CACHE_LINE } from '../../ir/builder.js';
import { FRAME_BYTES, writeFrame } from '../../kernels/frame.js';
import type { Chunking, Job, Region, Storage } from '../../kernels/job.js';
import type { Heap, Kernel } from './heap.js';
import { boxShape, copyStaged, stage, type Staged } from './staging.js';

interface Box extends Chunking {
  readonly shape: readonly number[];
  readonly regions: readonly Region[];
  /** Absent for a region that is used where it is. */
  readonly staged: readonly (Staged | undefined)[];
}

/** A job, cut up. It depends on which regions are staged, but not on where their memory is. */
export interface Boxes {
  /** In row-major order. */
  readonly all: readonly Box[];
  /** The most that one needs: its argument block and its staged regions. */
  readonly bytes: number;
  /** Whether no two write to the same byte, so that several can be under way at once. */
  readonly independent: boolean;
}

export function cutIntoBoxes(job: Job, isStaged: readonly boolean[], threads: number): Boxes {
  const box = boxShape(
    job,
    job.regions.filter((_, at) => isStaged[at]),
  );
  const all: Box[] = [];
  let bytes = 0;
  const walk = (axis: number, shape: readonly number[], regions: readonly Region[]): void => {
    if (axis === box.length) {
      const staged = regions.map((region, at) => (isStaged[at] ? stage(shape, region) : undefined));
      bytes = Math.max(
        bytes,
        staged.reduce((total, each) => total + (each?.byteLength ?? 0), 0),
      );
      all.push({ shape, regions, staged, ...job.plan(shape, threads) });
      return;
    }
    for (let start = 0; start < job.shape[axis]; start += box[axis]) {
      const moved =
        start === 0 ? regions : regions.map((each) => ({ ...each, offset: each.offset + start * each.strides[axis] }));
      walk(axis + 1, [...shape, Math.min(box[axis], job.shape[axis] - start)], moved);
    }
  };
  walk(0, [], job.regions);
  const isOwn = ({ use, bits, strides }: Region): boolean =>
    use === 'read' || (bits >= 8 && box.every((size, axis) => size === job.shape[axis] || strides[axis] !== 0));
  return { all, bytes: FRAME_BYTES + roundUp(bytes, CACHE_LINE), independent: job.regions.every(isOwn) };
}

/** The threads that run one job's chunks. */
export interface Crew {
  readonly heap: Heap;
  /** The addresses of the places that hold a box each. */
  readonly slots: readonly number[];
  /** Offers the chunks of the box whose argument block starts the slot. */
  post(slot: number, chunks: number): void;
  /** Returns when all of that box's chunks are done. */
  finish(slot: number): void;
}

/** The calling thread on its own. */
export function alone(heap: Heap, kernel: Kernel, boxes: Boxes): Crew {
  const scratch = heap.workArea(kernel.scratchBytes + boxes.bytes);
  const frame = scratch + kernel.scratchBytes;
  return {
    heap,
    slots: [frame],
    post(_slot, chunks) {
      // One call a chunk, since the engine switches to optimised code only between calls.
      for (let chunk = 0; chunk < chunks; chunk++) kernel.run(frame, chunk, scratch);
    },
    finish() {},
  };
}

/** `storages` has the memory of each region. */
export function runBoxes({ all }: Boxes, storages: readonly (Storage | undefined)[], crew: Crew): void {
  const { slots } = crew;
  const { bytes: memory, shared } = crew.heap;
  /** The box that each slot last held, and where its regions were. */
  const held = times(slots.length, (): { box: Box; addresses: number[] } | undefined => undefined);

  function copy(direction: 'in' | 'out', { shape, regions, staged }: Box, at: number, address: number): void {
    copyStaged(direction, shape, regions[at], staged[at]!, { storage: storages[at]!, memory, shared, address });
  }

  function empty(slot: number): void {
    if (!held[slot]) return;
    const { box, addresses } = held[slot];
    crew.finish(slot);
    box.regions.forEach(({ use }, at) => box.staged[at] && use !== 'read' && copy('out', box, at, addresses[at]));
  }

  all.forEach((box, turn) => {
    const slot = turn % slots.length;
    const { shape, regions, staged, scalars } = box;
    const last = held[slot];
    empty(slot);
    let end = slots[slot] + FRAME_BYTES;
    const addresses = staged.map((each, at) =>
      each ? (end += each.byteLength) - each.byteLength : (storages[at]?.byteOffset ?? 0),
    );
    // An operand that several boxes share is copied once.
    const isThere = ({ offset, strides }: Region, at: number): boolean =>
      last?.addresses[at] === addresses[at] &&
      last.box.regions[at].offset === offset &&
      shape.every((size, axis) => strides[axis] === 0 || size === last.box.shape[axis]);
    regions.forEach((region, at) => {
      // A packed output shares its first and last bytes, and any gaps, with other elements.
      if (staged[at] && (region.use === 'written' ? region.bits < 8 : !isThere(region, at)))
        copy('in', box, at, addresses[at]);
    });
    const frame = new Int32Array(memory.buffer, slots[slot], FRAME_BYTES / 4);
    writeFrame(frame, { shape, regions: staged.map((each, at) => each ?? regions[at]), addresses, scalars });
    crew.post(slot, box.chunks);
    held[slot] = { box, addresses };
  });
  for (let turn = 0; turn < slots.length; turn++) empty((all.length + turn) % slots.length);
}
