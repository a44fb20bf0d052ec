/** The allocator and the collector, and what the process holds. It needs `--expose-gc`. */
import { existsSync, readFileSync } from 'node:fs';
import { openSystem } from '../../src/backends/native/platforms.js';
import { SLOT_BYTES, slotAddresses } from '../support/guard.js';

const M_PERTURB = -6;
const MADV_DONTNEED = 4;
const SCRIBBLE = 0xa5;

const system = process.platform === 'linux' ? openSystem() : undefined;
const mallopt = system?.functionAt(system.symbol('mallopt'), 2);
const madvise = system?.functionAt(system.symbol('madvise'), 3);

/** Makes glibc fill fresh and freed memory, so that reading either gives wrong values. */
export const scribbleOnUnusedMemory = () => mallopt?.(M_PERTURB, SCRIBBLE);

/** Only the pages of it that are touched become resident. */
export function untouchedBuffer(bytes: number) {
  mallopt?.(M_PERTURB, 0);
  try {
    return new ArrayBuffer(bytes);
  } finally {
    scribbleOnUnusedMemory();
  }
}

export const collectYoung = () => gc!({ type: 'minor' });

export function collectAll() {
  // The second waits for the first one's buffers to be swept.
  gc!();
  gc!();
}

/** The megabytes of executable memory that is resident and is no file's: our kernels, and what V8 has compiled. */
function residentCode() {
  const maps = process.platform === 'linux' ? readFileSync('/proc/self/smaps', 'latin1') : '';
  const sizes = maps.matchAll(/^\S+ r.x. \S+ 00:00 0 *\n(?:.*\n)*?Rss: +(\d+)/gm);
  return [...sizes].reduce((total, [, kilobytes]) => total + Number(kilobytes), 0) / 2 ** 10;
}

/** In megabytes: live objects and buffers, all resident memory, and how much of that is generated code. */
export function memoryHeld() {
  // The slots between guard pages are the tests' own, and would add up to 1.5 GB. This empties them.
  for (const address of slotAddresses) madvise?.(address, SLOT_BYTES, MADV_DONTNEED);
  collectAll();
  const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
  return { live: (heapUsed + arrayBuffers) / 2 ** 20, resident: rss / 2 ** 20, code: residentCode() };
}

/** A number from Linux's account of this process, such as `Threads`. It is 0 elsewhere. */
export function processStatus(field: string) {
  const path = '/proc/self/status';
  return existsSync(path) ? Number(readFileSync(path, 'utf8').match(`${field}:\\s*(\\d+)`)![1]) : 0;
}
