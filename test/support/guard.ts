import { PAGE, PROTECTION, System } from '../../src/backends/x64/system.js';
import { requirePackage } from '../../src/support/host.js';
import { roundUp } from '../../src/support/numbers.js';

export const SLOT_BYTES = 1 << 24;

function mapSlots(count: number) {
  try {
    const system = new System();
    const koffi = requirePackage('koffi') as typeof import('koffi');
    return Array.from({ length: count }, () => {
      const address = system.reserve(roundUp(SLOT_BYTES, PAGE) + 2 * PAGE) + PAGE;
      system.protect(address, SLOT_BYTES, PROTECTION.readWrite);
      return koffi.view(BigInt(address), SLOT_BYTES);
    });
  } catch {
    // Without native code there is nothing for a guard page to catch.
    return undefined;
  }
}

/** A function like `guarded`, whose copies last `count` calls. */
export function guardedCopier(count: number) {
  const slots = mapSlots(count);
  let next = 0;
  return (bytes: Uint8Array, side: 'start' | 'end' = 'end') => {
    if (!slots || bytes.length > SLOT_BYTES) return bytes.slice();
    const copy = new Uint8Array(slots[next++ % count], side === 'end' ? SLOT_BYTES - bytes.length : 0, bytes.length);
    copy.set(bytes);
    return copy;
  };
}

/**
 * A copy that touches an inaccessible page at one end, so that a stray access kills the test. It lasts eight calls.
 * One that is larger than a slot has no guard.
 */
export const guarded = guardedCopier(8);
