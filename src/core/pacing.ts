/** Shares the thread with the event loop. All callers have one clock, so many calls at once block no longer than one. */
import { nextTurn } from './host.js';

const TURN_MILLISECONDS = 4;

let turnStart = -Infinity;
let waiting: Promise<void> | undefined;

function startTurn(): void {
  waiting = undefined;
  turnStart = performance.now();
}

/** Runs a step of a few milliseconds, in this turn of the event loop if that has time left. */
export async function paced<T>(signal: AbortSignal | undefined, step: () => T): Promise<T> {
  while (performance.now() - turnStart > TURN_MILLISECONDS) await (waiting ??= nextTurn().then(startTurn));
  signal?.throwIfAborted();
  return step();
}
