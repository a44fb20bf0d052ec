/** Threads of a workgroup that share the work on one row. */
import { clamp, powerOfTwo, times } from '../../core/numbers.js';
import type { Shader } from './shader.js';

/** The least power of two that holds so many threads, up to `most`. */
export function teamSize(wanted: number, most: number): number {
  return clamp(powerOfTwo(Math.ceil(Math.log2(Math.max(wanted, 1)))), 1, most);
}

export interface Team {
  readonly size: number;
  /** How far apart its threads are: 1, or the number of teams. */
  readonly spacing: number;
}

/** With arrays for 1, 2, 4 and 8 variables, a shader stays within the 16 KiB of workgroup memory that WebGPU promises. */
const MOST_EXCHANGED = 8;

/** The values that the variables have in the thread at a distance. */
function exchanged(shader: Shader, variables: readonly string[], distance: number): string[] {
  const count = powerOfTwo(Math.ceil(Math.log2(variables.length)));
  const exchange = `exchange${count}`;
  shader.declare(`var<workgroup> ${exchange}: array<array<u32, ${shader.threads}>, ${count}>;`);
  variables.forEach((each, at) => shader.line(`${exchange}[${at}][thread] = ${each};`));
  shader.line('workgroupBarrier();');
  const others = variables.map((_, at) => shader.let(`${exchange}[${at}][thread ^ ${distance}u]`));
  shader.line('workgroupBarrier();');
  return others;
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
      others = times(Math.ceil(variables.length / MOST_EXCHANGED), (turn) =>
        exchanged(shader, variables.slice(turn * MOST_EXCHANGED, (turn + 1) * MOST_EXCHANGED), distance),
      ).flat();
    }
    merge(variables, others).forEach((merged, at) => shader.line(`${variables[at]} = ${merged};`));
  }
}
