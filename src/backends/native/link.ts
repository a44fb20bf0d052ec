/** Lays commands out as the list that the routine `runList` reads, so that they all run in one foreign call. */
import { times } from '../../core/numbers.js';
import { addressWord, putSlot, writeFrame } from '../../kernels/frame.js';
import type { Job, Storage } from '../../kernels/job.js';
import { isJob, type Bindings, type Command, type Slots } from '../commands.js';
import { Pool } from './pool.js';
import { ENTRY } from './routines.js';

/** A word of the list that holds an address within a slot. */
interface Relocation {
  readonly word: number;
  readonly byteOffset: number;
}

/** Of buffers that have come twice in a row. Remembering each new result's would cost more than asking for it. */
const addresses = new WeakMap<ArrayBufferLike, number>();

/** An entry's kernel and chunks. */
const HEAD_WORDS = ENTRY.next / 4;

export interface List {
  readonly mostChunks: number;
  /** What it gives makes the list stop at `end`, and gives the address of the entry of `first`. */
  bind(bindings: Bindings): (first: number, end: number) => number;
}

/** The addresses of buffers that are no slot are fixed here. A buffer does not move while it is live. */
export function linkList(
  pool: Pool,
  entryOf: (job: Job) => number,
  commands: readonly Command[],
  slots: Slots,
  threads: number,
): List {
  const { system, frame } = pool;
  const words: number[] = [];
  const starts: number[] = [];
  const relocations = times(slots.size, (): Relocation[] => []);
  let mostChunks = 1;

  function addressOf(storage: Storage | undefined, wordInFrame: number): number {
    if (!storage) return 0;
    const { buffer, byteOffset } = storage;
    const slot = slots.get(buffer);
    if (slot === undefined) return system.addressOf(buffer) + byteOffset;
    relocations[slot].push({ word: words.length + ENTRY.frame / 4 + wordInFrame, byteOffset });
    return 0;
  }

  function addEntry(kernel: number, chunks: number, frameWords: number): void {
    const head = new Int32Array(ENTRY.frame / 4);
    putSlot(head, ENTRY.kernel / 4, kernel);
    putSlot(head, ENTRY.chunks / 4, chunks);
    head[ENTRY.next / 4] = ENTRY.frame + 4 * frameWords;
    head[ENTRY.index / 4] = starts.length;
    starts.push(4 * words.length);
    words.push(...head, ...frame.subarray(0, frameWords));
  }

  for (const command of [...commands, {}]) {
    if (isJob(command)) {
      const { shape, regions } = command;
      const { chunks, scalars } = command.plan(shape, threads);
      const own = regions.map(({ storage }, at) => addressOf(storage, addressWord(shape.length, at)));
      mostChunks = Math.max(mostChunks, chunks);
      addEntry(entryOf(command), chunks, writeFrame(frame, { shape, regions, addresses: own, scalars }));
    } else {
      addEntry(0, command.flags?.byteLength ?? 0, putSlot(frame, 0, addressOf(command.flags, 0)));
    }
  }

  const list = new Int32Array(new ArrayBuffer(4 * words.length));
  list.set(words);
  const listAddress = system.addressOf(list.buffer);
  const bases = new Float64Array(slots.size).fill(NaN);
  let stop = commands.length;
  const addressFor = (first: number, end: number): number => {
    // An entry with no kernel and no flags is an exit, so the one at `end` is made one, until another is.
    // Every call does it all, so that one which is interrupted leaves nothing behind.
    for (let word = starts[stop] / 4; word < starts[stop] / 4 + HEAD_WORDS; word++) list[word] = words[word];
    stop = end;
    for (let word = starts[stop] / 4; word < starts[stop] / 4 + HEAD_WORDS; word++) list[word] = 0;
    return listAddress + starts[first];
  };
  const bind: List['bind'] = (bindings) => {
    for (let slot = 0; slot < bases.length; slot++) {
      const own = relocations[slot];
      if (own.length === 0) continue;
      const { buffer, byteOffset: start } = bindings[slot];
      const known = addresses.get(buffer);
      const base = (known ?? system.addressOf(buffer)) + start;
      if (base === bases[slot]) {
        if (known === undefined) addresses.set(buffer, base - start);
        continue;
      }
      // A time-out may interrupt this, and the slot must then be written again.
      bases[slot] = NaN;
      for (const { word, byteOffset } of own) putSlot(list, word, base + byteOffset);
      bases[slot] = base;
    }
    return addressFor;
  };
  return { mostChunks, bind };
}
