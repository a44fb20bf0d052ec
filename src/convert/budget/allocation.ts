/** Shares bytes among tensors, each of which has a few choices, for the least loss in all. */
import { sum } from '../../core/numbers.js';

export interface Choice {
  readonly bytes: number;
  readonly loss: number;
}

interface Upgrade<T> {
  readonly tensor: number;
  readonly from: T;
  readonly to: T;
}

const gainOf = ({ from, to }: Omit<Upgrade<Choice>, 'tensor'>): number =>
  (from.loss - to.loss) / (to.bytes - from.bytes);

/** From the smallest on, those that lose less than any smaller one. */
function worthwhile<T extends Choice>(choices: readonly T[]): T[] {
  const kept: T[] = [];
  for (const choice of choices.toSorted((a, b) => a.bytes - b.bytes || a.loss - b.loss))
    if (kept.length === 0 || choice.loss < kept.at(-1)!.loss) kept.push(choice);
  return kept;
}

/** Those of them on the lower convex hull, along which each byte gains less than the last. */
function hullOf<T extends Choice>(choices: readonly T[]): T[] {
  const hull: T[] = [];
  for (const to of choices) {
    while (hull.length > 1 && gainOf({ from: hull.at(-2)!, to: hull.at(-1)! }) <= gainOf({ from: hull.at(-1)!, to }))
      hull.pop();
    hull.push(to);
  }
  return hull;
}

export const leastBytes = (tensors: readonly (readonly Choice[])[]): number =>
  sum(tensors.map((choices) => Math.min(...choices.map(({ bytes }) => bytes))));

/**
 * Starts from the smallest of each, which must fit. Upgrades along the hulls, by their gain for each byte, are optimal up to the
 * first that does not fit. What is then left goes to any others that do.
 */
export function allocate<T extends Choice>(tensors: readonly (readonly T[])[], budget: number): T[] {
  const lists = tensors.map(worthwhile);
  const chosen = lists.map(([smallest]) => smallest);
  let left = budget - leastBytes(tensors);
  function spend(upgrades: Upgrade<T>[]): boolean {
    const before = left;
    for (const { tensor, from, to } of upgrades.sort((a, b) => gainOf(b) - gainOf(a))) {
      if (chosen[tensor] !== from || to.bytes - from.bytes > left) continue;
      [chosen[tensor], left] = [to, left - (to.bytes - from.bytes)];
    }
    return left < before;
  }
  spend(lists.map(hullOf).flatMap((hull, tensor) => hull.slice(1).map((to, at) => ({ tensor, from: hull[at], to }))));
  const others = (): Upgrade<T>[] =>
    chosen.flatMap((from, tensor) =>
      lists[tensor].filter(({ bytes }) => bytes > from.bytes).map((to) => ({ tensor, from, to })),
    );
  while (spend(others()));
  return chosen;
}
