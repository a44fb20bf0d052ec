/** Reads the table of opcodes, and chooses the encoding that fits an instruction's operands. */
import type { Bank, MachineOperand } from '../instruction.js';
import { OPCODES } from './opcodes.js';

/** What one operand may be, and where it goes. */
export interface Slot {
  readonly place: 'r' | 'm' | 'M' | 'R' | 'v' | 'o' | 's' | 'i' | 'j';
  readonly bank?: Bank;
  /** As memory or an immediate. A vector register has 16 at least. */
  readonly bytes: number;
}

export interface Encoding {
  readonly scheme: 'legacy' | 'VEX' | 'EVEX';
  /** The W bit. */
  readonly w: number;
  /** 0, 1 or 2, for vectors of 16, 32 or 64 bytes. */
  readonly length: number;
  /** Indices into `PREFIXES` and `MAPS`, which is how VEX and EVEX hold them. */
  readonly prefix: number;
  readonly map: number;
  readonly opcode: readonly number[];
  readonly digit?: number;
  readonly slots: readonly Slot[];
}

export const PREFIXES = ['', '66', 'F3', 'F2'];
export const MAPS = ['', '0F', '0F38', '0F3A'];
const SHARES: Record<string, number> = { V: 1, H: 2, Q: 4, E: 8 };

/** `size` is the bytes of a `V` or a `G`. */
function slotOf(text: string, size: number): Slot {
  const [place, kind, bytes] = [text[0] as Slot['place'], text[1], Number(text.slice(2)) || size];
  if (place === 'j') return { place, bytes: 4 };
  if (place === 'i') return { place, bytes: Number(kind) || size };
  if (kind === 'K') return { place, bank: 'mask', bytes: 8 };
  return { place, bank: kind === 'G' ? 'general' : 'vector', bytes: bytes / (SHARES[kind] ?? 1) };
}

function parse(line: string): Encoding[] {
  const [words, operands] = line.split(':').map((part) => part.split(' ').filter(Boolean));
  const schemes = words.filter((word) => word.includes('VEX'));
  const digit = words.at(-1)![0] === '/' ? Number(words.pop()![1]) : undefined;
  const rest = words.filter((word) => !schemes.includes(word) && word !== 'wide');
  const take = (choices: string[]): number => (choices.includes(rest[0]) ? choices.indexOf(rest.shift()!) : 0);
  const common = { prefix: take(PREFIXES), map: take(MAPS), opcode: rest.map((byte) => parseInt(byte, 16)), digit };
  const slots = (size: number): Slot[] => operands.map((operand) => slotOf(operand, size));
  const has = (kind: string): boolean => operands.some((operand) => operand.slice(1) === kind);
  if (schemes.length === 0) {
    return (has('G') ? [0, 1] : [0]).map((w) => ({ ...common, scheme: 'legacy', w, length: 0, slots: slots(4 << w) }));
  }
  const shortest = Number(words.includes('wide'));
  return schemes.flatMap((text) => {
    const [scheme, w] = text.split('.W') as ['VEX' | 'EVEX', string];
    const longest = !has('V') ? shortest : scheme === 'VEX' ? 1 : 2;
    const lengths = [0, 1, 2].slice(shortest, longest + 1);
    return lengths.map((length) => ({ ...common, scheme, w: Number(w), length, slots: slots(16 << length) }));
  });
}

export function encodingsOf(mnemonic: string): Encoding[] {
  return (OPCODES[mnemonic] ?? []).flatMap(parse);
}

const isInt32 = (value: bigint): boolean => BigInt.asIntN(32, value) === value;

function fits({ place, bank, bytes }: Slot, operand: MachineOperand): boolean {
  switch (operand.kind) {
    case 'label':
      return place === 'j';
    case 'immediate':
      return place === 'i' && (bytes === 8 || isInt32(operand.value));
    case 'memory':
      return (place === 'm' || place === 'M') && (operand.bytes ?? bytes) === bytes;
    case 'register':
      if (place === 'M' || operand.register.bank !== bank) return false;
      return bank === 'mask' || operand.bytes === (bank === 'vector' ? Math.max(bytes, 16) : bytes);
  }
}

/** All that `fits` looks at. */
function classOf(operand: MachineOperand): string {
  if (operand.kind === 'register') return operand.register.bank + operand.bytes;
  if (operand.kind === 'memory') return `memory${operand.bytes ?? ''}`;
  return operand.kind === 'immediate' && !isInt32(operand.value) ? 'immediate8' : operand.kind;
}

const chosen = new Map<string, Encoding>();

/** With `evex`, an EVEX encoding if there is one, since only those reach registers 16 to 31. Without it, never one. */
export function encodingFor(mnemonic: string, operands: readonly MachineOperand[], evex: boolean): Encoding {
  let key = evex ? `EVEX ${mnemonic}` : mnemonic;
  for (const operand of operands) key += ` ${classOf(operand)}`;
  let found = chosen.get(key);
  if (found) return found;
  const fitting = encodingsOf(mnemonic).filter(
    ({ slots }) => slots.length === operands.length && slots.every((slot, at) => fits(slot, operands[at])),
  );
  found = fitting.find(({ scheme }) => evex && scheme === 'EVEX') ?? fitting.find(({ scheme }) => scheme !== 'EVEX');
  if (!found) throw new Error(`no x86 encoding for ${key}`);
  chosen.set(key, found);
  return found;
}
