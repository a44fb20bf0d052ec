import assert from 'node:assert/strict';
import { openSystem, presentPlatform } from '../../src/backends/native/platforms.js';
import { requirePackage } from '../../src/core/host.js';

function hasPlatform() {
  try {
    return Boolean(presentPlatform());
  } catch (error) {
    console.log(`# Guard pages are off: ${error.message}.`);
    return false;
  }
}

const HAS_NATIVE_CODE = hasPlatform();

export const SLOT_BYTES = 1 << 26;
export const slotAddresses: number[] = [];

function mapSlots(count: number) {
  // Without native code there is nothing for a guard page to catch. With it, a failure here must show.
  if (!HAS_NATIVE_CODE) return undefined;
  const system = openSystem();
  const koffi = requirePackage('koffi') as typeof import('koffi');
  return Array.from({ length: count }, () => {
    const address = system.reserve(SLOT_BYTES + 2 * system.pageBytes) + system.pageBytes;
    system.protect(address, SLOT_BYTES, 'writable');
    slotAddresses.push(address);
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
