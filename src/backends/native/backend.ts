import { isWorkerThread, nodeProcess } from '../../core/host.js';
import { roundUp } from '../../core/numbers.js';
import { writeFrame } from '../../kernels/frame.js';
import { MOST_THREADS, type Backend } from '../backend.js';
import { linkAsync } from './async-lists.js';
import type { Variant } from './isa.js';
import { Machine } from './machine.js';
import { HUGE_PAGE } from './os/system.js';

/** What the native backends of one JavaScript thread share. */
let sharedMachine: Machine | undefined;

/** Readies this thread for native code, or throws the reason why it cannot be. Unless `asked`, it risks no abort. */
function openMachine(asked: boolean): Machine {
  return (sharedMachine ??= new Machine(asked));
}

/** The fastest native backend that the processor has, or else the one that asks least of it. */
export function fastestNativeName(asked: boolean): string {
  const variants = Object.entries(openMachine(asked).variants);
  return (variants.find(([, variant]) => typeof variant !== 'string') ?? variants.at(-1)!)[0];
}

/** Throws the reason why there is none. */
export function variantOf(name: string): Variant {
  const variant = openMachine(true).variants[name] ?? `it is not for ${nodeProcess!.arch} processors`;
  if (typeof variant === 'string') throw new Error(variant);
  return variant;
}

/** Throws the reason why it cannot run. By default it uses all the optional `features` that the processor has. */
export function createNativeBackend(name: string, features = variantOf(name).features): Backend {
  const machine = openMachine(true);
  const { pool } = machine;
  const isa = variantOf(name).isaWith(features);
  return {
    name,
    target: isa.target,
    features,
    mostThreads: MOST_THREADS,
    copiesOperands: false,
    run(job, threads) {
      const entry = machine.entryOf(job, isa);
      const { shape, regions } = job;
      const { chunks, scalars } = job.plan(shape, threads);
      const addresses = regions.map(({ storage }) =>
        storage ? pool.system.addressOf(storage.buffer) + storage.byteOffset : 0,
      );
      writeFrame(pool.frame, { shape, regions, addresses, scalars });
      pool.run(entry, chunks, threads);
    },
    link(commands, slots, threads) {
      const listNow = machine.listOf(isa, commands, slots, threads);
      return (bindings) => {
        const { bind, mostChunks } = listNow();
        const addressFor = bind(bindings);
        return (first, end) => pool.runList(addressFor(first, end), mostChunks, threads);
      };
    },
    // A Worker that is terminated during such a call could abort the process.
    linkAsync: pool.hasAsyncCalls && !isWorkerThread() ? (...list) => linkAsync(isa, ...list) : undefined,
    prepareBuffer(buffer, alignment) {
      const address = pool.system.addressOf(buffer);
      if (buffer.byteLength >= 2 * HUGE_PAGE) pool.system.adviseHugePages(address, buffer.byteLength);
      return roundUp(address, alignment) - address;
    },
  };
}
