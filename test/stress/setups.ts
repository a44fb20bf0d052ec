/** The conditions under which a round's work runs: a backend, a thread count, guard pages and garbage collection. */
import assert from 'node:assert/strict';
import type { Backend } from '../../src/backends/backend.js';
import { useBackend } from '../../src/backends/runtime.js';
import type { Job } from '../../src/kernels/job.js';
import { configure, runtimeInfo } from '../../src/index.js';
import { FACTORIES } from '../support/backends.js';
import { seeded, type Random } from '../support/random.js';
import { runFenced } from './fencing.js';
import { collectYoung } from './memory.js';

export const BACKENDS = Object.entries(FACTORIES).flatMap(([title, create]) => {
  try {
    return [{ title, backend: create() as Backend }];
  } catch {
    return [];
  }
});
export type Titled = (typeof BACKENDS)[number];

/** One of each name. */
export function someBackends(random: Random) {
  const names = new Set(BACKENDS.map(({ backend }) => backend.name));
  return [...names].map((name) => random.pick(BACKENDS.filter(({ backend }) => backend.name === name)));
}

export const someThreads = (random: Random) => random.pick([2, 2, 3, 4, 7]);

/** The same backend, but that some jobs follow a collection, and some run between guard pages. */
function harassed(backend: Backend, random: Random): Backend {
  const run = (job: Job, threads: number) => {
    if (random.integer(0, 15) === 0) collectYoung();
    // Wasm has no guard pages, and checks its own bounds.
    const side = backend.copiesOperands ? undefined : random.pick([undefined, 'start', 'end', 'end'] as const);
    if (side) runFenced(job, side, (fenced) => backend.run(fenced, threads));
    else backend.run(job, threads);
  };
  const bound = (member) => (typeof member === 'function' ? member.bind(backend) : member);
  return new Proxy(backend, { get: (own, key) => (key === 'run' ? run : bound(own[key])) });
}

/** Gives what `work` gives. Its errors say where they happened. */
export function using<T>(random: Random, { title, backend }: Titled, threads: number, work: () => T) {
  useBackend(harassed(backend, seeded(random.uint32())));
  configure({ threads });
  try {
    const result = work();
    // A Wasm helper that cannot compile a kernel is dropped in silence.
    assert.equal(runtimeInfo().whyFewerThreads, undefined);
    return result;
  } catch (cause) {
    throw new Error(`on ${title} with ${threads} threads`, { cause });
  }
}

export const usingAny = <T>(random: Random, work: () => T) =>
  using(random, random.pick(BACKENDS), random.pick([1, someThreads(random)]), work);

/** What `work` gives on each backend. It runs on one thread and on several, which must give the same bits. */
export function onEverySetup<T>(random: Random, work: () => T, assertSame: (actual: T, expected: T) => void) {
  return someBackends(random).map((titled) => {
    const alone = using(random, titled, 1, work);
    using(random, titled, someThreads(random), () => assertSame(work(), alone));
    return { title: titled.title, result: alone };
  });
}
