/** A small seeded generator for test data, apart from the library's own. */
export function seeded(seed: number) {
  let state = seed >>> 0;
  const uint32 = () => {
    state = (state + 0x9e3779b9) >>> 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return (mixed ^ (mixed >>> 16)) >>> 0;
  };
  /** From `low` to `high`, both included. */
  const integer = (low: number, high: number) => low + (uint32() % (high - low + 1));
  return {
    uint32,
    integer,
    pick: <T>(items: readonly T[]) => items[integer(0, items.length - 1)],
    bytes: (length: number) => new Uint8Array(length).map(uint32),
  };
}

export type Random = ReturnType<typeof seeded>;

/** What tests that sample their cases draw by. `npm test` takes it from the commit, and prints it. */
export const SEED = Number(process.env.DEMITENSOR_TEST_SEED ?? 1);
