/** Turns instructions over hardware registers into bytes, as chapter 2 of volume 2 of Intel's manual lays them out. */
import type { Instruction, Label, Line, Memory } from '../instruction.js';
import { encodingFor, MAPS, PREFIXES, type Encoding } from './encodings.js';

/** The numbers of an instruction's registers, by their place in the encoding. */
interface Fields {
  reg: number;
  vvvv: number;
  /** A register, or the base of `memory`. */
  rm: number;
  index: number;
  memory?: Memory;
  /** EVEX counts a one-byte displacement in units of the memory that is accessed. */
  unit: number;
  hasModRm: boolean;
  inOpcode: boolean;
  /** Without a REX prefix, the low bytes of rsp, rbp, rsi and rdi would be ah, ch, dh and bh. */
  needsRex: boolean;
  /** An immediate, or what stands in its place. */
  tail: number[];
}

function littleEndian(value: number | bigint, bytes: number): number[] {
  const result: number[] = [];
  for (let at = 0; at < bytes; at++)
    result.push(typeof value === 'number' ? (value >> (8 * at)) & 0xff : Number((value >> BigInt(8 * at)) & 0xffn));
  return result;
}

function fieldsOf({ operands }: Instruction, { scheme, digit, slots }: Encoding): Fields {
  const fields: Fields = {
    reg: digit ?? 0,
    vvvv: 0,
    rm: 0,
    index: 0,
    memory: undefined,
    unit: 1,
    hasModRm: false,
    inOpcode: false,
    needsRex: false,
    tail: [],
  };
  operands.forEach((operand, at) => {
    const { place, bytes } = slots[at];
    fields.hasModRm ||= 'mMR'.includes(place);
    if (operand.kind === 'memory') {
      fields.memory = operand;
      fields.rm = operand.base?.number ?? 0;
      fields.index = operand.index?.number ?? 0;
      if (scheme === 'EVEX') fields.unit = bytes;
    } else if (operand.kind === 'register') {
      const number = operand.register.number!;
      if (number > 15 && scheme !== 'EVEX') throw new Error(`only EVEX can name register ${number}`);
      fields.needsRex ||= operand.bytes === 1 && number > 3;
      fields.inOpcode ||= place === 'o';
      if (place === 's') fields.tail = [number << 4];
      else fields[place === 'r' ? 'reg' : place === 'v' ? 'vvvv' : 'rm'] = number;
    } else {
      fields.tail = littleEndian(operand.kind === 'immediate' ? operand.value : 0, bytes);
    }
  });
  return fields;
}

const bit = (value: number, position: number): number => (value >> position) & 1;
const bytesOf = (hex: string): number[] => hex.match(/../g)?.map((byte) => parseInt(byte, 16)) ?? [];
const [PREFIX_BYTES, MAP_BYTES] = [PREFIXES.map(bytesOf), MAPS.map(bytesOf)];

/** All that precedes the opcode. VEX and EVEX hold the registers' high bits inverted. */
function pushPrefixes(code: number[], { mask, zeroing, lock }: Instruction, encoding: Encoding, fields: Fields): void {
  const { scheme, w, length, prefix, map } = encoding;
  const { reg, vvvv, rm, index, memory, needsRex } = fields;
  const rxb = (bit(reg, 3) << 2) | ((memory ? bit(index, 3) : bit(rm, 4)) << 1) | bit(rm, 3);
  const source = ((~vvvv & 15) << 3) | prefix;
  if (scheme === 'EVEX') {
    const last = (zeroing ? 0x80 : 0) | (length << 5) | (bit(~vvvv, 4) << 3) | (mask?.number ?? 0);
    code.push(0x62, ((~rxb & 7) << 5) | (bit(~reg, 4) << 4) | map, (w << 7) | source | 4, last);
  } else if (mask) {
    throw new Error('only EVEX has a write mask');
  } else if (scheme === 'legacy') {
    if (lock) code.push(0xf0);
    code.push(...PREFIX_BYTES[prefix]);
    if (w || rxb || needsRex) code.push(0x40 | (w << 3) | rxb);
    code.push(...MAP_BYTES[map]);
  } else if (map === 1 && w === 0 && (rxb & 3) === 0) {
    code.push(0xc5, (bit(~reg, 3) << 7) | source | (length << 2));
  } else {
    code.push(0xc4, ((~rxb & 7) << 5) | map, (w << 7) | source | (length << 2));
  }
}

/** In ModRM's r/m field, the numbers of rsp and rbp stand for these. */
const [WITH_SIB, RELATIVE] = [4, 5];

/** ModRM, and any SIB byte and displacement. `origin` is where the code starts, counted from its constants' start. */
function pushAddress(code: number[], { reg, rm, index, memory, unit, tail }: Fields, origin: number): void {
  const modRm = (mod: number, low: number): number => (mod << 6) | ((reg & 7) << 3) | (low & 7);
  if (!memory) return void code.push(modRm(3, rm));
  const { base, offset, scale = 1 } = memory;
  if ((offset | 0) !== offset) throw new Error(`a displacement of ${offset} is past 32 bits`);
  if (!base) {
    const end = origin + code.length + 5 + tail.length;
    return void code.push(modRm(0, RELATIVE), ...littleEndian(offset - end, 4));
  }
  const units = offset / unit;
  const mod = offset === 0 && (rm & 7) !== RELATIVE ? 0 : (units << 24) >> 24 === units ? 1 : 2;
  if (memory.index) code.push(modRm(mod, WITH_SIB), (Math.log2(scale) << 6) | ((index & 7) << 3) | (rm & 7));
  else if ((rm & 7) === WITH_SIB) code.push(modRm(mod, WITH_SIB), (WITH_SIB << 3) | WITH_SIB);
  else code.push(modRm(mod, rm));
  if (mod === 1) code.push(units & 0xff);
  else if (mod === 2) code.push(...littleEndian(offset, 4));
}

/** The code runs at any address, provided that its constants end where it starts. */
export function assemble(
  lines: readonly Line[],
  usesEvex: (mnemonic: string) => boolean,
  constantBytes = 0,
): Uint8Array {
  const bytes: number[] = [];
  const labels = new Map<Label, number>();
  const jumps: [end: number, target: Label][] = [];
  for (const line of lines) {
    if (line.kind === 'label') {
      labels.set(line, bytes.length);
      continue;
    }
    const encoding = encodingFor(line.mnemonic, line.operands, usesEvex(line.mnemonic));
    const fields = fieldsOf(line, encoding);
    pushPrefixes(bytes, line, encoding, fields);
    bytes.push(...encoding.opcode);
    if (fields.inOpcode) bytes[bytes.length - 1] |= fields.rm & 7;
    if (fields.hasModRm) pushAddress(bytes, fields, constantBytes);
    bytes.push(...fields.tail);
    if (line.operands[0]?.kind === 'label') jumps.push([bytes.length, line.operands[0]]);
  }
  const code = Uint8Array.from(bytes);
  const view = new DataView(code.buffer);
  for (const [end, target] of jumps) view.setInt32(end - 4, labels.get(target)! - end, true);
  return code;
}
