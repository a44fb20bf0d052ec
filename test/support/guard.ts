import assert from 'node:assert/strict';
import { PAGE, PROTECTION, System } from '../../src/backends/native/system.js';
import { requirePackage } from '../../src/core/host.js';
import { roundUp } from '../../src/core/numbers.js';

export const HAS_NATIVE_CODE = process.platform === 'linux' && process.arch === 'x64';
if (!HAS_NATIVE_CODE) console.log('# Guard pages are off: this platform runs no native code.');

export const SLOT_BYTES = 1 << 24;

function mapSlots(count: number) {
  // Without native code there is nothing for a guard page to catch. With it, a failure here must show.
  if (!HAS_NATIVE_CODE) return undefined;
  const system = new System();
  const koffi = requirePackage('koffi') as typeof import('koffi');
  return Array.from({ length: count }, () => {
    const address = system.reserve(roundUp(SLOT_BYTES, PAGE) + 2 * PAGE) + PAGE;
    system.protect(address, SLOT_BYTES, PROTECTION.readWrite);
    return koffi.view(BigInt(address), SLOT_BYTES);
  });
}

/** A function like `guarded`, whose copies last `count` calls. */
export function guardedCopier(count: number) {
  const slots = mapSlots(count);
  let next = 0;
  return (bytes: Uint8Array, side: 'start' | 'end' = 'end') => {
    if (!slots) return bytes.slice();
    assert.ok(bytes.length <= SLOT_BYTES, `${bytes.length} bytes do not fit between guard pages`);
    const copy = new Uint8Array(slots[next++ % count], side === 'end' ? SLOT_BYTES - bytes.length : 0, bytes.length);
    copy.set(bytes);
    return copy;
  };
}

/**
 * A copy that touches an inaccessible page at one end, so that a stray access kills the test. It lasts eight calls.
 */
export const guarded = guardedCopier(8);
