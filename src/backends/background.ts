/**
 * Runs a list of jobs on another thread, while JavaScript goes on. That JavaScript may transfer or shrink any buffer that it
 * can reach, which would free memory under a kernel. So the other thread sees only buffers that no user has, and copies of the rest.
 */
import { bytesIn, isShared } from '../core/buffers.js';
import { roundUp } from '../core/numbers.js';
import { CACHE_LINE } from '../ir/builder.js';
import type { Storage } from '../kernels/job.js';
import type { Backend } from './backend.js';
import type { Bindings, Command, LinkedAsync, Slots } from './commands.js';
import { allocateStorage } from './memory.js';

/** Copying more would hold up the event loop for longer than a slice of the work itself. */
const MOST_COPIED_BYTES = 1 << 24;

const hidden = new WeakSet<ArrayBufferLike>();

/** Promises that no user will ever get this buffer. */
export function hide({ buffer }: Storage): void {
  hidden.add(buffer);
}

const mayVanish = ({ buffer, byteLength }: Storage): boolean =>
  byteLength > 0 && !hidden.has(buffer) && !isShared(buffer);

/** The bytes that a call reads through a slot. */
export interface Use {
  readonly slot: number;
  readonly storage: Storage;
}

/** The least span of each buffer that covers its storages. */
function spansOf(storages: readonly Storage[]): Storage[] {
  const ranges = new Map<ArrayBufferLike, [number, number]>();
  for (const { buffer, byteOffset, byteLength } of storages) {
    const [start, end] = ranges.get(buffer) ?? [Infinity, 0];
    ranges.set(buffer, [Math.min(start, byteOffset), Math.max(end, byteOffset + byteLength)]);
  }
  return Array.from(ranges, ([buffer, [start, end]]) => ({ buffer, byteOffset: start, byteLength: end - start }));
}

export class BackgroundList {
  readonly run: LinkedAsync;
  /** Memory that the commands name, and that a user may have. Here it gets slots too. */
  readonly #captured: readonly Use[];

  constructor(
    link: NonNullable<Backend['linkAsync']>,
    commands: readonly Command[],
    slots: Slots,
    captured: readonly Storage[],
    threads: number,
  ) {
    this.#captured = spansOf(captured.filter(mayVanish)).map((storage, at) => ({ slot: slots.size + at, storage }));
    const own = this.#captured.map(({ slot, storage }) => [storage.buffer, slot] as const);
    this.run = link(commands, new Map([...slots, ...own]), threads);
  }

  /** Bindings that are safe for `run`, from those of live buffers. Absent if that would take too much copying. */
  withCopies(bindings: Bindings, operands: readonly Use[]): Bindings | undefined {
    const uses = [...operands.filter(({ storage }) => mayVanish(storage)), ...this.#captured];
    // A copy keeps its place within a cache line, and so its alignment.
    const sizeOf = ({ byteOffset, byteLength }: Storage): number =>
      roundUp((byteOffset % CACHE_LINE) + byteLength, CACHE_LINE);
    const bytes = uses.reduce((sum, { storage }) => sum + sizeOf(storage), 0);
    if (bytes > MOST_COPIED_BYTES) return undefined;
    const [copies, safe] = [allocateStorage('compileAsync', bytes), [...bindings]];
    let next = copies.byteOffset;
    for (const { slot, storage } of uses) {
      const byteOffset = next + (storage.byteOffset % CACHE_LINE);
      new Uint8Array(copies.buffer).set(bytesIn(storage), byteOffset);
      safe[slot] = {
        buffer: copies.buffer,
        byteOffset: (bindings[slot]?.byteOffset ?? 0) + byteOffset - storage.byteOffset,
      };
      next += sizeOf(storage);
    }
    return safe;
  }
}

/** Brings what was written to an operand's copy back to the operand, whose buffer is live. */
export function copyBack({ slot, storage }: Use, bindings: Bindings, safe: Bindings): void {
  if (safe[slot] === bindings[slot]) return;
  const byteOffset = safe[slot].byteOffset + storage.byteOffset - bindings[slot].byteOffset;
  bytesIn(storage).set(bytesIn({ ...storage, buffer: safe[slot].buffer, byteOffset }));
}
