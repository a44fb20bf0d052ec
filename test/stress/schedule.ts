/** Which scenario each round runs. The seed changes only what a scenario draws. */

/** Each has a round once in so many. They are primes, so that these rounds seldom meet. */
const RARE = { hugePasses: 1499, shapes: 149, workers: 53, indexing: 47 };
/** The other rounds take these in turn. */
const COMMON = [
  'operations',
  'exactPrograms',
  'products',
  'buffers',
  'quantizing',
  'operations',
  'floatPrograms',
  'conversions',
  'searching',
  'operations',
  'exactPrograms',
  'quantizedProducts',
  'buffers',
  'farRows',
  'packedPrograms',
  'attending',
  'donating',
];

export const SCENARIOS = [...new Set(COMMON), ...Object.keys(RARE)];

export function scenarioOf(round: number) {
  const [rare] = Object.entries(RARE).find(([, period]) => (round + 1) % period === 0) ?? [];
  return rare ?? COMMON[round % COMMON.length];
}
