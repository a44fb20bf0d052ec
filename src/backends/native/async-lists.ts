/** Lists that run off the event loop take turns on a machine of their own, so that ordinary calls can go on meanwhile. */
import { nextTurn } from '../../core/host.js';
import { isJob, type Command, type LinkedAsync, type Slots } from '../commands.js';
import { Machine, type KernelIsa } from './machine.js';

let backgroundMachine: Machine | undefined;
let lastTurn: Promise<unknown> = Promise.resolve();
let unsettled = 0;
/** The list holds only addresses, which keep nothing alive. */
const pinned = new Set<unknown>();

const LONGEST_PAUSE_MS = 4;
/** Handing a list to another thread and back takes up to a tenth of this, so a briefer one stays on the event loop. */
const BRIEF_MS = 1;

export function linkAsync(isa: KernelIsa, commands: readonly Command[], slots: Slots, threads: number): LinkedAsync {
  const machine = (backgroundMachine ??= new Machine(true));
  const listNow = machine.listOf(isa, commands, slots, threads);
  let missing = commands.filter(isJob);
  const isSteady = !missing.some(({ timeVaries }) => timeVaries);
  let isBrief = false;
  const run: LinkedAsync = async (bindings, first) => {
    for (const job of missing) {
      const start = performance.now();
      machine.entryOf(job, isa);
      if (performance.now() - start > LONGEST_PAUSE_MS) await nextTurn();
    }
    missing = [];
    // While other calls wait, this thread is better spent on their JavaScript.
    const staysHere = isBrief && unsettled === 1;
    if (staysHere) await nextTurn();
    const list = listNow();
    const held = [list, commands, bindings];
    pinned.add(held);
    try {
      const call = [list.bind(bindings)(first, commands.length), list.mostChunks, threads] as const;
      const start = performance.now();
      const end = staysHere ? machine.pool.runList(...call) : await machine.pool.runListAsync(...call);
      if (first === 0 && end === commands.length) isBrief = isSteady && performance.now() - start < BRIEF_MS;
      return end;
    } finally {
      pinned.delete(held);
    }
  };
  return (bindings, first) => {
    unsettled++;
    const own = lastTurn.then(() => run(bindings, first)).finally(() => unsettled--);
    lastTurn = own.catch(() => {});
    return own;
  };
}
