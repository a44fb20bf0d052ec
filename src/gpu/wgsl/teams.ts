/** Threads of a workgroup that share the work on one row. */
import { clamp, powerOfTwo } from '../../support/numbers.js';
import { THREADS, type Shader } from './shader.js';

/** The least power of two that holds so many threads, within a workgroup. */
export function teamSize(wanted: number): number {
  return clamp(powerOfTwo(Math.ceil(Math.log2(Math.max(wanted, 1)))), 1, THREADS);
}

export interface Team {
  readonly size: number;
  /** How far apart its threads are: 1, or the number of teams. */
  readonly spacing: number;
}

/**
 * Merges each variable over a team, in a fixed tree, and leaves the result in all its threads. `merge` must give the
 * same for either order. Every thread of the workgroup must come here.
 */
export function mergeAcross(
  shader: Shader,
  { size, spacing }: Team,
  variables: readonly string[],
  merge: (own: readonly string[], other: readonly string[]) => readonly string[],
): void {
  for (let distance = spacing; distance < size * spacing; distance *= 2) {
    let others: string[];
    if (distance < (shader.abilities.subgroupSize ?? 0)) {
      shader.enable('subgroups');
      others = variables.map((each) => shader.let(`subgroupShuffleXor(${each}, ${distance}u)`));
    } else {
      const exchange = `exchange${variables.length}`;
      shader.declare(`var<workgroup> ${exchange}: array<array<u32, ${THREADS}>, ${variables.length}>;`);
      variables.forEach((each, at) => shader.line(`${exchange}[${at}][thread] = ${each};`));
      shader.line('workgroupBarrier();');
      others = variables.map((_, at) => shader.let(`${exchange}[${at}][thread ^ ${distance}u]`));
      shader.line('workgroupBarrier();');
    }
    merge(variables, others).forEach((merged, at) => shader.line(`${variables[at]} = ${merged};`));
  }
}
