import type { Instruction, Label, Line, Register } from './instruction.js';

/** Half-open. Line i reads at position 2i and writes at 2i + 1. */
export type Range = readonly [start: number, end: number];

/** Where virtual registers that share one hardware register hold a value that is still needed. */
export interface Lifetime {
  readonly registers: Register[];
  readonly ranges: Range[];
  /** The positions at which it is read or written. */
  readonly uses: number[];
  /** Its reads, weighted by the loops around them. */
  weight: number;
}

const ROUNDS_PER_LOOP = 64;

/**
 * Finds every lifetime in one backward pass, which is enough for structured code: what is live at the top of a loop
 * is either carried, and then named by the loop's jumps, or constant and live to the loop's end.
 */
export function lifetimesOf(lines: readonly Line[]): { lifetimes: Map<Register, Lifetime>; depths: number[] } {
  const lifetimes = new Map<Register, Lifetime>();
  const depths = new Array<number>(lines.length);
  const liveUntil = new Map<Register, number>();
  const passed = new Set<Label>();
  const loops: { top: Label; end: number; carried: readonly Register[] }[] = [];

  const use = (register: Register, position: number): Lifetime => {
    let lifetime = lifetimes.get(register);
    if (!lifetime) lifetimes.set(register, (lifetime = { registers: [register], ranges: [], uses: [], weight: 0 }));
    lifetime.uses.push(position);
    return lifetime;
  };
  const keepAlive = (register: Register, at: number): void => {
    if (!liveUntil.has(register)) liveUntil.set(register, 2 * at + 1);
  };
  const read = (register: Register | undefined, at: number): void => {
    if (!register || register.number !== undefined) return;
    use(register, 2 * at).weight += ROUNDS_PER_LOOP ** loops.length;
    keepAlive(register, at);
  };
  const visit = ({ operands, first, mask, carried = [] }: Instruction, at: number): void => {
    const [target] = operands;
    if (target?.kind === 'label' && !passed.has(target)) loops.push({ top: target, end: 2 * at + 2, carried });
    if (first !== 'read' && target.kind === 'register' && target.register.number === undefined) {
      use(target.register, 2 * at + 1).ranges.push([2 * at + 1, liveUntil.get(target.register) ?? 2 * at + 2]);
      liveUntil.delete(target.register);
    }
    for (let place = 0; place < operands.length; place++) {
      const operand = operands[place];
      if (operand.kind === 'register' && (place > 0 || first !== 'written')) read(operand.register, at);
      if (operand.kind !== 'memory') continue;
      read(operand.base, at);
      read(operand.index, at);
    }
    read(mask, at);
    for (const register of carried) keepAlive(register, at);
  };

  for (let at = lines.length - 1; at >= 0; at--) {
    const line = lines[at];
    depths[at] = loops.length;
    if (line.kind === 'instruction') {
      visit(line, at);
    } else if (loops.at(-1)?.top === line) {
      const { end, carried } = loops.pop()!;
      liveUntil.forEach(
        (until, register) => until < end && !carried.includes(register) && liveUntil.set(register, end),
      );
    } else {
      passed.add(line);
    }
  }
  return { lifetimes, depths };
}

export function overlap(left: Lifetime, right: Lifetime): boolean {
  return left.ranges.some((a) => right.ranges.some((b) => a[0] < b[1] && b[0] < a[1]));
}
