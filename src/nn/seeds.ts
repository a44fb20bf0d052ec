/** Derives seeds. A run's bits depend on this, so it never changes. */

const FNV_PRIME = 0x100000001b3n;
const FNV_BASIS = 0xcbf29ce484222325n;

/** A seed or an offset for each list of parts. It has 52 bits, so that an index can be added to it. */
export function seedFrom(...parts: readonly (string | number)[]): number {
  let hash = FNV_BASIS;
  for (const byte of new TextEncoder().encode(JSON.stringify(parts)))
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * FNV_PRIME);
  return Number(BigInt.asUintN(52, hash ^ (hash >> 52n)));
}
