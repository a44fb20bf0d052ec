import type { Builder } from '../ir/builder.js';
import type { Value } from '../ir/nodes.js';

export interface VectorLoop {
  readonly count: Value;
  readonly lanes: number;
  /** A multiple of the lanes. */
  readonly start?: Value;
  /** At least so many vectors must go side by side in the main loop. */
  readonly fewestCopies?: number;
  /** Whether it does so little of a kernel's work that short code matters more than speed. */
  readonly rare?: boolean;
  /** Totals that each vector adds to. They start from identities, so that several can run side by side and be merged. */
  readonly carried?: { readonly identities: readonly Value[]; merge(left: Value, right: Value, which: number): Value };
}

/** Shorter bodies wait on memory, and longer ones hold enough independent work of their own. */
const [SHORTEST_UNROLLED, LONGEST_UNROLLED] = [16, 200];

/** Runs `body` over `count` elements, a vector at a time. `left` counts the elements of a last, partial one. */
export function foldVectors(
  b: Builder,
  { count, lanes, start, carried, rare, fewestCopies = 0 }: VectorLoop,
  body: (index: Value, totals: Value[], left?: Value, inMainLoop?: boolean) => readonly Value[],
): Value[] {
  const identities = [...(carried?.identities ?? [])];
  if (rare) return b.foldSteps(count, lanes, identities, body, start);
  const size = b.sizeOf(() => body(count, identities));
  // A long chain of dependent steps fills the processor's queues before the next vector's can start.
  const worthwhile =
    size <= LONGEST_UNROLLED && (size >= SHORTEST_UNROLLED || identities.length > 0 || b.target.tuning.costlyLoops);
  if (!worthwhile && fewestCopies === 0) return b.foldSteps(count, lanes, identities, body, start);

  const copies = Math.max(!worthwhile ? 1 : identities.length < 4 ? b.target.tuning.interleaving : 2, fewestCopies);
  const part = (totals: Value[], copy: number): Value[] =>
    totals.slice(copy * identities.length, (copy + 1) * identities.length);
  const end = start
    ? b.add(start, b.roundDown(b.sub(count, start), copies * lanes))
    : b.roundDown(count, copies * lanes);
  const totals = b.fold(
    start ?? 0,
    end,
    copies * lanes,
    new Array<Value[]>(copies).fill(identities).flat(),
    (index, sofar) =>
      b.interleaved(copies, (copy) => body(b.add(index, copy * lanes), part(sofar, copy), undefined, true)).flat(),
  );
  let merged = part(totals, 0);
  for (let copy = 1; copy < copies; copy++)
    merged = part(totals, copy).map((total, which) => carried!.merge(merged[which], total, which));
  return b.foldSteps(count, lanes, merged, body, end);
}
