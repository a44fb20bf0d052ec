/** A list of jobs that is worked out once and run many times, on memory that may differ from call to call. */
import type { Job, Storage } from '../kernels/job.js';

/** Leaves the list, so that JavaScript can take over. With `flags`, only if one of their bytes is set. */
export interface Exit {
  readonly flags?: Storage;
}

export type Command = Job | Exit;

export const isJob = (command: Command): command is Job => 'regions' in command;

/** Memory that is not known until a call stands in commands as an empty buffer of its own: a slot. */
export type Slots = ReadonlyMap<ArrayBufferLike, number>;

/** For each slot, the byte of a real buffer at which it starts. */
export type Bindings = readonly Pick<Storage, 'buffer' | 'byteOffset' | 'lease'>[];

/** Runs the commands from `first` up to `end`. It gives the index of an exit that it took, or else `end`. */
export type Run = (first: number, end: number) => number;

/** Binds the slots. What it gives is good until it is next called. */
export type Linked = (bindings: Bindings) => Run;

/** The same on another thread, from `first` on. Nothing may free the memory meanwhile. */
export type LinkedAsync = (bindings: Bindings, first: number) => Promise<number>;

export function boundStorage(storage: Storage, slots: Slots, bindings: Bindings): Storage {
  const slot = slots.get(storage.buffer);
  if (slot === undefined) return storage;
  const { buffer, byteOffset, lease } = bindings[slot];
  return { buffer, byteOffset: byteOffset + storage.byteOffset, byteLength: storage.byteLength, lease };
}

/** The same command over other memory. */
export function movedCommand(command: Command, move: (storage: Storage) => Storage): Command {
  if (!isJob(command)) return { flags: command.flags && move(command.flags) };
  const regions = command.regions.map((region) => ({ ...region, storage: region.storage && move(region.storage) }));
  return { ...command, regions };
}

export function isClear({ buffer, byteOffset, byteLength }: Storage): boolean {
  return new Uint8Array(buffer, byteOffset, byteLength).every((byte) => byte === 0);
}

/** For a backend that takes one job at a time. `run` gets the real memory of each of the job's regions. */
export function linkOneByOne(
  commands: readonly Command[],
  slots: Slots,
  run: (job: Job, storages: readonly (Storage | undefined)[]) => void,
): Linked {
  return (bindings) => (first, end) => {
    const bound = (storage: Storage): Storage => boundStorage(storage, slots, bindings);
    for (let at = first; at < end; at++) {
      const command = commands[at];
      if (isJob(command))
        run(
          command,
          command.regions.map(({ storage }) => storage && bound(storage)),
        );
      else if (!command.flags || !isClear(bound(command.flags))) return at;
    }
    return end;
  };
}
