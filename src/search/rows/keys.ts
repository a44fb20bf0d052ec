/** A hash table over distinct texts. It is stored as it is, so opening an index builds nothing; docs/index.md has the layout. */
import { startIn, type Texts } from './texts.js';

export interface Keys extends Texts {
  /** A power of two of them. 0 is empty. Otherwise the low bits are a text's number plus 1, and the rest its hash's. */
  readonly slots: Uint32Array;
}

/** FNV-1a, with the high half folded into the low, which chooses the slot. */
export function hashesOf({ bytes, ends }: Texts): Int32Array {
  const hashes = new Int32Array(ends.length);
  for (let text = 0, at = 0; text < ends.length; text++) {
    let hash = 0x811c9dc5 | 0;
    for (const end = ends[text]; at < end; at++) hash = Math.imul(hash ^ bytes[at], 0x01000193);
    hashes[text] = hash ^ (hash >>> 16);
  }
  return hashes;
}

/** At least half stay empty. */
export const slotsFor = (count: number): number => 1 << (32 - Math.clz32(Math.max(2 * count - 1, 1)));

export function keysOf(texts: Texts): Keys {
  const slots = new Uint32Array(slotsFor(texts.ends.length));
  const low = slots.length - 1;
  hashesOf(texts).forEach((hash, text) => {
    let slot = hash & low;
    while (slots[slot] !== 0) slot = (slot + 1) & low;
    slots[slot] = (hash & ~low) | (text + 1);
  });
  return { ...texts, slots };
}

function areEqual(left: Texts, leftAt: number, right: Texts, rightAt: number): boolean {
  const [leftStart, rightStart] = [startIn(left.ends, leftAt), startIn(right.ends, rightAt)];
  const length = left.ends[leftAt] - leftStart;
  if (length !== right.ends[rightAt] - rightStart) return false;
  for (let at = 0; at < length; at++) if (left.bytes[leftStart + at] !== right.bytes[rightStart + at]) return false;
  return true;
}

/** The numbers of those of the wanted texts that are among the keys. */
export function lookUp(keys: Keys, wanted: Texts, hashes = hashesOf(wanted)): number[] {
  const { slots } = keys;
  const low = slots.length - 1;
  const found: number[] = [];
  for (let text = 0; text < hashes.length; text++) {
    const hash = hashes[text];
    // Counting the probes ends the search even in a table from a file that left no slot empty.
    for (let probe = 0; probe <= low; probe++) {
      const entry = slots[(hash + probe) & low];
      if (entry === 0) break;
      if (((entry ^ hash) & ~low) !== 0 || !areEqual(keys, (entry & low) - 1, wanted, text)) continue;
      found.push((entry & low) - 1);
      break;
    }
  }
  return found;
}
