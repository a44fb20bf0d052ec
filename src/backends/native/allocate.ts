/** Linear scan over lifetimes with holes. What does not fit lives in memory, and takes a register only at each use. */
import { roundUp, times } from '../../core/numbers.js';
import {
  fixed,
  memory,
  sized,
  type Bank,
  type Instruction,
  type Line,
  type Memory,
  type Register,
  type RegisterOperand,
} from './instruction.js';
import type { Isa } from './isa.js';
import { lifetimesOf, overlap, type Lifetime } from './liveness.js';

/** Lifetimes shorter than this many positions count as about equally short. */
const SHORT_LIFE = 32;

/** A hardware register, and who holds it at each position. */
interface Physical {
  readonly register: Register;
  readonly holders: Int32Array;
  /** Where each position's holder next lets go, and from where on the register is free for good. */
  readonly until: Int32Array;
  freeFrom: number;
}

interface Placement {
  readonly assigned: Map<Lifetime, Physical>;
  /** For each spilled lifetime, the one-line lifetimes that stand in for it, by line. */
  readonly reloads: Map<Lifetime, Map<number, Lifetime>>;
}

function copied(line: Line): Register[] | undefined {
  const isCopy = line.kind === 'instruction' && line.mnemonic === 'copy';
  return isCopy ? line.operands.map((operand) => (operand as RegisterOperand).register) : undefined;
}

function startOf({ ranges }: Lifetime): number {
  return ranges.reduce((earliest, range) => Math.min(earliest, range[0]), Infinity);
}

function lengthOf({ ranges }: Lifetime): number {
  return ranges.reduce((length, range) => length + range[1] - range[0], SHORT_LIFE);
}

/** How much use a lifetime makes of a register: a long one that is seldom read should yield to short, busy ones. */
function spillWeightOf(lifetime: Lifetime): number {
  return (lifetime.weight + 1) / lengthOf(lifetime);
}

/**
 * Whether one is a short loop's counter, and the other the long-lived value that it starts from. As one lifetime they would
 * seem seldom used, and the counter might be kept in memory. A move between general registers costs next to nothing.
 */
function dilutes(first: Lifetime, second: Lifetime): boolean {
  const [busy, idle] = first.weight > second.weight ? [first, second] : [second, first];
  return busy.registers[0].bank === 'general' && busy.weight > 8 * idle.weight && lengthOf(idle) > 2 * lengthOf(busy);
}

/** Gives both ends of a copy one lifetime where they never clash, the most deeply nested copies first. */
function coalesce(lines: readonly Line[], depths: readonly number[], lifetimes: Map<Register, Lifetime>): void {
  const copies = times(lines.length, (at) => at).filter((at) => copied(lines[at]));
  for (const at of copies.sort((left, right) => depths[right] - depths[left])) {
    const [kept, merged] = copied(lines[at])!.map((register) => lifetimes.get(register)!);
    if (kept === merged || dilutes(kept, merged) || overlap(kept, merged)) continue;
    kept.ranges.push(...merged.ranges);
    kept.uses.push(...merged.uses);
    kept.registers.push(...merged.registers);
    kept.weight += merged.weight;
    for (const register of merged.registers) lifetimes.set(register, kept);
  }
}

function scan(lifetimes: readonly Lifetime[], banks: Record<Bank, Physical[]>): Placement {
  const placement: Placement = { assigned: new Map(), reloads: new Map() };
  /** By the numbers that the physical registers hold. Entry 0 stands for nobody. */
  const [holders, weights, countedIn] = [[lifetimes[0]], [0], [0]];
  let search = 0;

  function occupy(physical: Physical, holder: number, by: number): void {
    for (const range of holders[holder].ranges) {
      for (let position = range[0]; position < range[1]; position++) {
        physical.holders[position] = by;
        physical.until[position] = by && range[1];
      }
      physical.freeFrom = Math.max(physical.freeFrom, range[1]);
    }
  }

  /** The spill weights of those who hold the register during a lifetime, who are added to `interfering`. It stops at `limit`. */
  function evictionCost(physical: Physical, { ranges }: Lifetime, limit: number, interfering?: number[]): number {
    let cost = 0;
    countedIn[0] = ++search;
    for (const range of ranges) {
      const end = Math.min(range[1], physical.freeFrom);
      for (let position = range[0]; position < end; position = physical.until[position] || position + 1) {
        const holder = physical.holders[position];
        if (countedIn[holder] === search) continue;
        countedIn[holder] = search;
        interfering?.push(holder);
        if ((cost += weights[holder]) >= limit) return cost;
      }
    }
    return cost;
  }

  function spill(lifetime: Lifetime): void {
    if (lifetime.weight === Infinity) throw new Error('an instruction needs more registers than there are');
    const reloads = new Map<number, Lifetime>();
    placement.reloads.set(lifetime, reloads);
    for (const position of lifetime.uses) {
      const reload = reloads.get(position >> 1) ?? {
        registers: lifetime.registers,
        ranges: [],
        uses: [],
        weight: Infinity,
      };
      reload.ranges.push([position, position + 1]);
      reload.uses.push(position);
      reloads.set(position >> 1, reload);
    }
    reloads.forEach(place);
  }

  /** Takes a free register, or else that of whatever is cheapest to keep in memory, if that is cheaper than itself. */
  function place(lifetime: Lifetime): void {
    const spillWeight = spillWeightOf(lifetime);
    let best: Physical | undefined;
    let lowest = spillWeight;
    for (const physical of banks[lifetime.registers[0].bank]) {
      const cost = evictionCost(physical, lifetime, lowest);
      if (cost < lowest) [best, lowest] = [physical, cost];
      if (cost === 0) break;
    }
    if (!best) return spill(lifetime);
    const interfering: number[] = [];
    if (lowest > 0) evictionCost(best, lifetime, Infinity, interfering);
    for (const other of interfering) occupy(best, other, 0);
    const own = holders.push(lifetime) - 1;
    weights.push(spillWeight);
    countedIn.push(0);
    occupy(best, own, own);
    placement.assigned.set(lifetime, best);
    for (const other of interfering) spill(holders[other]);
  }

  lifetimes.forEach(place);
  return placement;
}

/** Maps virtual registers to the hardware's. The stack is used from `reservedBytes` up to `frameBytes`. */
export function allocate(
  lines: readonly Line[],
  isa: Isa,
  reservedBytes: number,
): { lines: Line[]; frameBytes: number } {
  const { lifetimes, depths } = lifetimesOf(lines);
  coalesce(lines, depths, lifetimes);
  const physicalsOf = (bank: Bank): Physical[] =>
    isa.registers[bank].map((number) => ({
      register: { bank, number },
      holders: new Int32Array(2 * lines.length),
      until: new Int32Array(2 * lines.length),
      freeFrom: 0,
    }));
  const inOrder = Array.from(new Set(lifetimes.values()), (lifetime) => ({ lifetime, start: startOf(lifetime) }))
    .sort((left, right) => left.start - right.start)
    .map(({ lifetime }) => lifetime);
  const { assigned, reloads } = scan(inOrder, {
    general: physicalsOf('general'),
    mask: physicalsOf('mask'),
    vector: physicalsOf('vector'),
  });

  const whole = (register: Register): RegisterOperand =>
    sized(register, register.bank === 'vector' ? isa.target.vectorBytes : 8);
  const stackSlots = new Map<Lifetime, Memory>();
  let frameBytes = reservedBytes;
  for (const lifetime of reloads.keys()) {
    const definition = lines[startOf(lifetime) >> 1] as Instruction;
    const { bytes } = whole(lifetime.registers[0]);
    const repeatable = definition.repeatable && lifetime.registers.length === 1;
    if (!repeatable) frameBytes = roundUp(frameBytes, bytes) + bytes;
    stackSlots.set(
      lifetime,
      repeatable ? (definition.operands[1] as Memory) : memory(isa.stackPointer, frameBytes - bytes),
    );
  }

  /** The line being rewritten, and the moves that its spilled operands need. */
  let at = 0;
  const [before, after]: Line[][] = [[], []];
  const moved: Lifetime[] = [];

  function hardware(register: Register): Register {
    const lifetime = lifetimes.get(register);
    const reload = lifetime && reloads.get(lifetime)?.get(at);
    if (!reload) return lifetime ? assigned.get(lifetime)!.register : register;
    const own = assigned.get(reload)!.register;
    if (!moved.includes(reload)) {
      const [move, stackSlot] = [isa.moves[register.bank], stackSlots.get(lifetime)!];
      if (reload.uses.includes(2 * at)) before.push(fixed(move, whole(own), stackSlot));
      if (reload.uses.includes(2 * at + 1)) after.push(fixed(move, stackSlot, whole(own)));
      moved.push(reload);
    }
    return own;
  }

  /** The stack slot of a spilled vector, for an instruction that can read it from there. */
  const inMemory = (register: Register): Memory | undefined =>
    register.bank === 'vector' ? stackSlots.get(lifetimes.get(register)!) : undefined;

  function rewrittenCopy([to, from]: Register[]): Line | undefined {
    if (lifetimes.get(to) === lifetimes.get(from)) return undefined;
    if (inMemory(from)) return fixed(isa.moves.vector, whole(hardware(to)), inMemory(from)!);
    const [target, source] = [hardware(to), hardware(from)];
    return target === source ? undefined : fixed(isa.moves[to.bank], whole(target), whole(source));
  }

  function rewritten(line: Instruction): Line {
    const operands = line.operands.map((operand, place) => {
      if (operand.kind === 'register') {
        const stackSlot = place === 2 ? inMemory(operand.register) : undefined;
        return stackSlot && isa.readsMemory(line.mnemonic)
          ? stackSlot
          : sized(hardware(operand.register), operand.bytes);
      }
      if (operand.kind !== 'memory' || !operand.base) return operand;
      return { ...operand, base: hardware(operand.base), index: operand.index && hardware(operand.index) };
    });
    const { mnemonic, first, mask, zeroing, lock } = line;
    return { kind: 'instruction', mnemonic, operands, first, mask: mask && hardware(mask), zeroing, lock };
  }

  const finished: Line[] = [];
  for (; at < lines.length; at++) {
    const line = lines[at];
    if (line.kind === 'label') {
      finished.push(line);
      continue;
    }
    const ends = copied(line);
    const placed = ends ? rewrittenCopy(ends) : rewritten(line);
    // A value that stays where it came from needs no first load.
    if (!(line.repeatable && (after[0] as Instruction | undefined)?.operands[0] === line.operands[1])) {
      for (const move of before) finished.push(move);
      if (placed) finished.push(placed);
      for (const move of after) finished.push(move);
    }
    if (moved.length > 0) before.length = after.length = moved.length = 0;
  }
  return { lines: finished, frameBytes };
}
