/** Linear scan over lifetimes with holes. What does not fit lives in memory, and takes a register only at each use. */
import { roundUp, times } from '../../../core/numbers.js';
import {
  fixed,
  memory,
  moveMnemonic,
  rsp,
  sized,
  type Bank,
  type Instruction,
  type Line,
  type Memory,
  type Register,
  type RegisterOperand,
} from './instruction.js';
import { lifetimesOf, overlap, type Lifetime } from './liveness.js';

export interface RegisterFile {
  readonly vectorBytes: number;
  readonly vectorRegisters: number;
}

/** Not rax and rdx, which division and scratch moves take, nor rsp and rbp. Mask 0 cannot mask a write. */
const GENERAL_REGISTERS = [1, 6, 7, 8, 9, 10, 11, 3, 12, 13, 14, 15];
const MASK_REGISTERS = [1, 2, 3, 4, 5, 6, 7];

/** Lifetimes shorter than this many positions count as about equally short. */
const SHORT_LIFE = 32;

/** Instructions whose third operand may be a whole vector in memory. */
const READS_MEMORY_THIRD = /^v(p?(add|sub|mul|min|max|cmp|blendm)|div|fmadd|pand|por|pxor)/;

/** A hardware register, and who holds it at each position. */
interface Seat {
  readonly register: Register;
  readonly holders: Int32Array;
  /** Where each position's holder next lets go, and from where on the seat is free for good. */
  readonly until: Int32Array;
  freeFrom: number;
}

interface Placement {
  readonly seats: Map<Lifetime, Seat>;
  /** For each spilled lifetime, the one-line lifetimes that stand in for it, by line. */
  readonly standIns: Map<Lifetime, Map<number, Lifetime>>;
}

function copied(line: Line): Register[] | undefined {
  const isCopy = line.kind === 'instruction' && line.mnemonic === 'copy';
  return isCopy ? line.operands.map((operand) => (operand as RegisterOperand).register) : undefined;
}

function startOf({ ranges }: Lifetime): number {
  return ranges.reduce((earliest, range) => Math.min(earliest, range[0]), Infinity);
}

/** How much use a lifetime makes of a register: a long one that is seldom read should yield to short, busy ones. */
function claimOf(lifetime: Lifetime): number {
  return (lifetime.weight + 1) / lifetime.ranges.reduce((length, range) => length + range[1] - range[0], SHORT_LIFE);
}

/** Gives both ends of a copy one lifetime where they never clash, the most deeply nested copies first. */
function coalesce(lines: readonly Line[], depths: readonly number[], lifetimes: Map<Register, Lifetime>): void {
  const copies = times(lines.length, (at) => at).filter((at) => copied(lines[at]));
  for (const at of copies.sort((left, right) => depths[right] - depths[left])) {
    const [kept, merged] = copied(lines[at])!.map((register) => lifetimes.get(register)!);
    if (kept === merged || overlap(kept, merged)) continue;
    kept.ranges.push(...merged.ranges);
    kept.uses.push(...merged.uses);
    kept.registers.push(...merged.registers);
    kept.weight += merged.weight;
    for (const register of merged.registers) lifetimes.set(register, kept);
  }
}

function scan(lifetimes: readonly Lifetime[], banks: Record<Bank, Seat[]>): Placement {
  const placement: Placement = { seats: new Map(), standIns: new Map() };
  /** By the numbers that seats hold. Entry 0 stands for nobody. */
  const [holders, claims, countedIn] = [[lifetimes[0]], [0], [0]];
  let search = 0;

  function occupy(seat: Seat, holder: number, by: number): void {
    for (const range of holders[holder].ranges) {
      for (let position = range[0]; position < range[1]; position++) {
        seat.holders[position] = by;
        seat.until[position] = by && range[1];
      }
      seat.freeFrom = Math.max(seat.freeFrom, range[1]);
    }
  }

  /** The claims of those who hold the seat during a lifetime, who are added to `rivals`. It stops at `limit`. */
  function priceOf(seat: Seat, { ranges }: Lifetime, limit: number, rivals?: number[]): number {
    let price = 0;
    countedIn[0] = ++search;
    for (const range of ranges) {
      const end = Math.min(range[1], seat.freeFrom);
      for (let position = range[0]; position < end; position = seat.until[position] || position + 1) {
        const holder = seat.holders[position];
        if (countedIn[holder] === search) continue;
        countedIn[holder] = search;
        rivals?.push(holder);
        if ((price += claims[holder]) >= limit) return price;
      }
    }
    return price;
  }

  function spill(lifetime: Lifetime): void {
    if (lifetime.weight === Infinity) throw new Error('an instruction needs more registers than there are');
    const standIns = new Map<number, Lifetime>();
    placement.standIns.set(lifetime, standIns);
    for (const position of lifetime.uses) {
      const standIn = standIns.get(position >> 1) ?? {
        registers: lifetime.registers,
        ranges: [],
        uses: [],
        weight: Infinity,
      };
      standIn.ranges.push([position, position + 1]);
      standIn.uses.push(position);
      standIns.set(position >> 1, standIn);
    }
    standIns.forEach(place);
  }

  /** Takes a free seat, or else that of whatever is cheapest to keep in memory, if that is cheaper than itself. */
  function place(lifetime: Lifetime): void {
    const claim = claimOf(lifetime);
    let best: Seat | undefined;
    let lowest = claim;
    for (const seat of banks[lifetime.registers[0].bank]) {
      const price = priceOf(seat, lifetime, lowest);
      if (price < lowest) [best, lowest] = [seat, price];
      if (price === 0) break;
    }
    if (!best) return spill(lifetime);
    const rivals: number[] = [];
    if (lowest > 0) priceOf(best, lifetime, Infinity, rivals);
    for (const rival of rivals) occupy(best, rival, 0);
    const own = holders.push(lifetime) - 1;
    claims.push(claim);
    countedIn.push(0);
    occupy(best, own, own);
    placement.seats.set(lifetime, best);
    for (const rival of rivals) spill(holders[rival]);
  }

  lifetimes.forEach(place);
  return placement;
}

/** Maps virtual registers to the hardware's. The stack above rsp is used from `reservedBytes` up to `frameBytes`. */
export function allocate(
  lines: readonly Line[],
  file: RegisterFile,
  reservedBytes: number,
): { lines: Line[]; frameBytes: number } {
  const { lifetimes, depths } = lifetimesOf(lines);
  coalesce(lines, depths, lifetimes);
  const seatsOf = (bank: Bank, numbers: readonly number[]): Seat[] =>
    numbers.map((number) => ({
      register: { bank, number },
      holders: new Int32Array(2 * lines.length),
      until: new Int32Array(2 * lines.length),
      freeFrom: 0,
    }));
  const inOrder = Array.from(new Set(lifetimes.values()), (lifetime) => ({ lifetime, start: startOf(lifetime) }))
    .sort((left, right) => left.start - right.start)
    .map(({ lifetime }) => lifetime);
  const { seats, standIns } = scan(inOrder, {
    general: seatsOf('general', GENERAL_REGISTERS),
    mask: seatsOf('mask', MASK_REGISTERS),
    vector: seatsOf(
      'vector',
      times(file.vectorRegisters, (number) => number),
    ),
  });

  const whole = (register: Register): RegisterOperand =>
    sized(register, register.bank === 'vector' ? file.vectorBytes : 8);
  const homes = new Map<Lifetime, Memory>();
  let frameBytes = reservedBytes;
  for (const lifetime of standIns.keys()) {
    const definition = lines[startOf(lifetime) >> 1] as Instruction;
    const { bytes } = whole(lifetime.registers[0]);
    const repeatable = definition.repeatable && lifetime.registers.length === 1;
    if (!repeatable) frameBytes = roundUp(frameBytes, bytes) + bytes;
    homes.set(lifetime, repeatable ? (definition.operands[1] as Memory) : memory(rsp, frameBytes - bytes));
  }

  /** The line being rewritten, and the moves that its spilled operands need. */
  let at = 0;
  const [before, after]: Line[][] = [[], []];
  const moved: Lifetime[] = [];

  function hardware(register: Register): Register {
    const lifetime = lifetimes.get(register);
    const standIn = lifetime && standIns.get(lifetime)?.get(at);
    if (!standIn) return lifetime ? seats.get(lifetime)!.register : register;
    const seated = seats.get(standIn)!.register;
    if (!moved.includes(standIn)) {
      const [move, home] = [moveMnemonic(register.bank), homes.get(lifetime)!];
      if (standIn.uses.includes(2 * at)) before.push(fixed(move, whole(seated), home));
      if (standIn.uses.includes(2 * at + 1)) after.push(fixed(move, home, whole(seated)));
      moved.push(standIn);
    }
    return seated;
  }

  /** The home of a spilled vector, for an instruction that can read it from there. */
  const inMemory = (register: Register): Memory | undefined =>
    register.bank === 'vector' ? homes.get(lifetimes.get(register)!) : undefined;

  function rewrittenCopy([to, from]: Register[]): Line | undefined {
    if (lifetimes.get(to) === lifetimes.get(from)) return undefined;
    if (inMemory(from)) return fixed('vmovups', whole(hardware(to)), inMemory(from)!);
    const [target, source] = [hardware(to), hardware(from)];
    return target === source ? undefined : fixed(moveMnemonic(to.bank), whole(target), whole(source));
  }

  function rewritten(line: Instruction): Line {
    const operands = line.operands.map((operand, place) => {
      if (operand.kind === 'register') {
        const home = place === 2 ? inMemory(operand.register) : undefined;
        return home && READS_MEMORY_THIRD.test(line.mnemonic) ? home : sized(hardware(operand.register), operand.bytes);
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
