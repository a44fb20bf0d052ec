/** Takes a job through Wasm memory a box at a time. With helpers, one box is copied while others are worked on. */
import { times } from '../../core/numbers.js';
import { FRAME_BYTES, writeFrame } from '../../kernels/frame.js';
import type { Job, Region } from '../../kernels/job.js';
import { copyStaged, forBoxes, stage } from './staging.js';
import type { Workspace } from './workspace.js';

/** The threads that run one job's chunks. */
export interface Crew {
  readonly workspace: Workspace;
  readonly threads: number;
  /** How many boxes may be in memory at once. */
  readonly slots: number;
  /** Where the memory that is free for boxes starts. */
  readonly firstFree: number;
  /** Offers the chunks of the box whose argument block is at `frame`. */
  post(slot: number, frame: number, chunks: number): void;
  /** Returns when all of that box's chunks are done. */
  finish(slot: number): void;
}

/** The calling thread on its own. */
export function alone(workspace: Workspace, job: Job): Crew {
  const kernel = workspace.kernelOf(job);
  return {
    workspace,
    threads: 1,
    slots: 1,
    firstFree: kernel.scratchBytes,
    post(_slot, frame, chunks) {
      // One call a chunk, since the engine switches to optimised code only between calls.
      for (let chunk = 0; chunk < chunks; chunk++) kernel.run(frame, chunk, 0);
    },
    finish() {},
  };
}

/** Memory for an argument block, then the staged operands. */
interface Slot {
  start: number;
  end: number;
  /** What each region's place holds, so that an operand that several boxes share is copied once. */
  readonly resident: string[];
  /** Present while the slot holds a box. */
  copyOut?: () => void;
}

export function runBoxes(job: Job, box: readonly number[], crew: Crew): void {
  const { workspace } = crew;
  const slots = times(crew.slots, (): Slot => ({ start: 0, end: 0, resident: [] }));
  let [free, turn] = [crew.firstFree, 0];

  function emptyNextSlot(): number {
    const index = turn++ % slots.length;
    const slot = slots[index];
    if (slot.copyOut) {
      crew.finish(index);
      slot.copyOut();
      slot.copyOut = undefined;
    }
    return index;
  }

  forBoxes(job, box, (shape, regions) => {
    const index = emptyNextSlot();
    const slot = slots[index];
    const layouts = regions.map((region) => stage(shape, region));
    const needed = layouts.reduce((total, { byteLength }) => total + byteLength, FRAME_BYTES);
    if (needed > slot.end - slot.start) [slot.start, slot.end] = [free, (free += needed)];
    let end = slot.start + FRAME_BYTES;
    const addresses = layouts.map(({ byteLength }, at) => (regions[at].storage ? (end += byteLength) - byteLength : 0));
    // Only a shared memory grows while a box is in it, and views of that stay valid.
    const memory = workspace.bytes(end);
    const copy = (direction: 'in' | 'out', region: Region, at: number): void =>
      copyStaged(direction, shape, region, layouts[at], { memory, shared: workspace.shared, address: addresses[at] });

    regions.forEach((region, at) => {
      const contents = `${addresses[at]} ${region.offset} ${shape.filter((_, axis) => region.strides[axis] !== 0).join()}`;
      // A packed output shares its first and last bytes, and any gaps, with other elements.
      if (region.use === 'written' ? region.bits < 8 : contents !== slot.resident[at]) copy('in', region, at);
      slot.resident[at] = contents;
    });
    const { chunks, scalars } = job.plan(shape, crew.threads);
    writeFrame(new Int32Array(memory.buffer, slot.start, FRAME_BYTES / 4), {
      shape,
      regions: layouts,
      addresses,
      scalars,
    });
    crew.post(index, slot.start, chunks);
    slot.copyOut = () => regions.forEach((region, at) => region.use !== 'read' && copy('out', region, at));
  });
  slots.forEach(emptyNextSlot);
}
