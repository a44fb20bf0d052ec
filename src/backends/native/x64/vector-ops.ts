import { times } from '../../../core/numbers.js';
import {
  isFloat,
  isMask,
  laneBytes,
  literalOf,
  tableIn,
  type Op,
  type Operation,
  type Type,
  type Value,
} from '../../../ir/nodes.js';
import type { Emitter } from '../emitter.js';
import { sized, type Argument, type RegisterOperand } from '../instruction.js';
import { low32, rax } from './registers.js';

/** Operations that are one instruction with the same operands. `#` stands for the letters of the lane type. */
const FLOAT_MNEMONICS: Partial<Record<Op, string>> = {
  add: 'vadd#',
  sub: 'vsub#',
  mul: 'vmul#',
  div: 'vdiv#',
  min: 'vmin#',
  max: 'vmax#',
  scale: 'vscalef#',
  sqrt: 'vsqrt#',
  truncate: 'vcvttps2dq',
};
const INTEGER_MNEMONICS: Partial<Record<Op, string>> = {
  add: 'vpadd#',
  sub: 'vpsub#',
  mul: 'vpmull#',
  min: 'vpmins#',
  max: 'vpmaxs#',
  shl: 'vpsll#',
  shr: 'vpsrl#',
  shlBy: 'vpsllv#',
  rotl: 'vprol#',
  toFloat: 'vcvtdq2ps',
};
const LANE_LETTERS: Partial<Record<Type, string>> = { f32: 'ps', f64: 'pd', i32: 'd', i64: 'q' };
const SIZE_LETTERS: Record<number, string> = { 1: 'b', 2: 'w', 4: 'd', 8: 'q' };
const FLOAT_PREDICATES = { eq: 0x00, lt: 0x11, le: 0x12, isNaN: 0x03 };
/** Rounding immediates, with the precision exception suppressed. */
const ROUNDING = { nearest: 0x08, floor: 0x09 };

const hasAvx512 = ({ target }: Emitter): boolean => target.vectorBytes === 64;

const isZero = (value: Value): boolean => value.kind === 'constant' && value.bits === 0n && value.step === 0n;

function multiply64(e: Emitter, a: RegisterOperand, b: RegisterOperand): RegisterOperand {
  const make = (mnemonic: string, ...args: Argument[]): RegisterOperand => e.make('i64', mnemonic, ...args);
  const cross = make('vpaddq', make('vpmuludq', make('vpsrlq', a, 32), b), make('vpmuludq', a, make('vpsrlq', b, 32)));
  return make('vpaddq', make('vpmuludq', a, b), make('vpsllq', cross, 32));
}

/** Each 16-byte half shuffles its bytes to their final places, and the halves are then merged. */
function narrowByShuffle(e: Emitter, lanes: RegisterOperand, from: number, to: number): RegisterOperand {
  const bytesPerHalf = (16 / from) * to;
  const pattern = new Uint8Array(32).fill(0x80);
  for (let byte = 0; byte < bytesPerHalf; byte++) {
    pattern[byte] = pattern[16 + bytesPerHalf + byte] = Math.floor(byte / to) * from + (byte % to);
  }
  const shuffled = e.make('bytes', 'vpshufb', lanes, e.constantMemory(pattern));
  return makePart(e, 16, 'vpor', e.part(shuffled, 16), e.part(makePart(e, 16, 'vextracti128', shuffled, 1), 16));
}

function tableOf(e: Emitter, entries: ArrayLike<number>): RegisterOperand {
  return e.vectorOfBytes(Uint8Array.from({ length: e.target.vectorBytes }, (_, at) => entries[at % 16]));
}

/** Looks up each nibble's count, and adds up those of each lane. */
function countBitsByTable(e: Emitter, lanes: RegisterOperand): RegisterOperand {
  const make = (mnemonic: string, ...args: Argument[]): RegisterOperand => e.make('i32', mnemonic, ...args);
  const repeated = (bits: bigint): RegisterOperand =>
    e.vectorConstant({ kind: 'constant', type: 'i32', bits, step: 0n });
  const table = tableOf(
    e,
    times(16, (nibble) => nibble.toString(2).split('1').length - 1),
  );
  const [low, high] = [lanes, make('vpsrld', lanes, 4)].map((nibbles) =>
    make('vpshufb', table, make(hasAvx512(e) ? 'vpandd' : 'vpand', nibbles, repeated(0x0f0f0f0fn))),
  );
  return make('vpmaddwd', make('vpmaddubsw', make('vpaddb', low, high), repeated(0x01010101n)), repeated(0x00010001n));
}

function makePart(e: Emitter, bytes: number, mnemonic: string, ...args: Argument[]): RegisterOperand {
  const result = e.fresh('bytes');
  e.emit(mnemonic, 'written', e.part(result, bytes), ...args);
  return result;
}

/** Selects AVX2 or AVX-512 instructions for an operation on vectors. */
export function lowerVector(e: Emitter, { op, type, operands }: Operation): RegisterOperand {
  const avx512 = hasAvx512(e);
  const { vectorBytes } = e.target;
  const input = operands[0].type;
  const letters = LANE_LETTERS[input]!;
  const literal = operands[1] && literalOf(operands[1]);
  const [a, b, c] = (literal === undefined ? operands : [operands[0]]).map((operand) => e.register(operand));
  const make = (mnemonic: string, ...args: Argument[]): RegisterOperand => e.make(type, mnemonic, ...args);

  if (op === 'mul' && input === 'i64' && !avx512) return multiply64(e, a, b);
  const direct = (isFloat(input) ? FLOAT_MNEMONICS : INTEGER_MNEMONICS)[op];
  if (direct) return make(direct.replace('#', letters), a, ...(operands[1] ? [literal ?? b] : []));

  switch (op) {
    case 'bitcast':
      return a;
    case 'mulAdd':
      // A constant addend, as in a polynomial, would have to be copied to be overwritten.
      return operands[2].kind === 'constant'
        ? e.modify(`vfmadd213${letters}`, a, b, c)
        : e.modify(`vfmadd231${letters}`, c, a, b);
    case 'floor':
    case 'nearest':
      return make(`${avx512 ? 'vrndscale' : 'vround'}${letters}`, a, ROUNDING[op]);
    case 'and':
    case 'or':
    case 'xor':
      return make(!avx512 ? `vp${op}` : isMask(input) ? `k${op}w` : `vp${op}d`, a, b);
    case 'andXor':
      return avx512 ? e.modify('vpternlogd', a, b, c, (0xf0 & 0xcc) ^ 0xaa) : make('vpxor', make('vpand', a, b), c);
    case 'not':
      return avx512 ? make('knotw', a) : make('vpxor', a, e.constantMemory(new Uint8Array(vectorBytes).fill(0xff)));
    case 'lt':
    case 'le':
    case 'eq':
    case 'isNaN':
      if (isFloat(input)) return make(`vcmp${letters}`, a, b ?? a, FLOAT_PREDICATES[op]);
      return make(`${op === 'eq' ? 'vpcmpeq' : 'vpcmpgt'}${letters}`, b, a);
    case 'any':
      // A compare of 64-bit lanes clears the mask's upper bits, but `not` sets them.
      if (avx512) e.emit(input === 'mask32' ? 'kortestw' : 'kortestb', 'read', a, a);
      else e.emit('vptest', 'read', a, a);
      e.emit('setne', 'written', sized(rax.register, 1));
      return make('movzx', sized(rax.register, 1));
    case 'select': {
      const floatLetters = laneBytes(type) === 4 ? 'ps' : 'pd';
      if (!avx512) return make(`vblendv${floatLetters}`, b, a, c);
      const result = e.fresh(type);
      const mnemonic = `${isFloat(type) ? 'vblendm' : 'vpblendm'}${letters}`;
      e.push({ kind: 'instruction', mnemonic, first: 'written', operands: [result, b, a], mask: c.register });
      return result;
    }
    case 'splat': {
      const source = avx512 ? (type === 'i32' ? low32(a) : a) : e.part(makePart(e, 16, 'vmovq', a), 16);
      return make(`vpbroadcast${LANE_LETTERS[type]}`, source);
    }
    case 'widen':
      return make(
        `vpmovzx${SIZE_LETTERS[literal!]}${LANE_LETTERS[type]}`,
        e.part(a, (vectorBytes / laneBytes(type)) * literal!),
      );
    case 'narrow':
      if (!avx512) return narrowByShuffle(e, a, laneBytes(input), literal!);
      return makePart(e, (vectorBytes / laneBytes(input)) * literal!, `vpmov${letters}${SIZE_LETTERS[literal!]}`, a);
    case 'halfToFloat':
      return make('vcvtph2ps', e.part(a, vectorBytes / 2));
    case 'floatToDouble':
      return make('vcvtps2pd', e.part(a, vectorBytes / 2));
    case 'floatToHalf':
      return makePart(e, vectorBytes / 2, 'vcvtps2ph', a, 0);
    case 'doubleToFloat':
      return makePart(e, vectorBytes / 2, 'vcvtpd2ps', a);
    case 'countBits':
      return e.target.countBits ? make('vpopcntd', a) : countBitsByTable(e, a);
    case 'lookup':
      return make('vpshufb', tableOf(e, tableIn(operands)), a);
    case 'dotBf16':
      return e.modify('vdpbf16ps', a, b, c);
    case 'dotU8I8':
      return e.modify('vpdpbusd', a, b, c);
    case 'halfDotsU8I8':
      return isZero(operands[0]) ? make('vpmaddubsw', b, c) : make('vpaddw', a, make('vpmaddubsw', b, c));
    case 'dotI16':
      return e.target.dots.includes('dotU8I8')
        ? e.modify('vpdpwssd', a, b, c)
        : make('vpaddd', a, make('vpmaddwd', b, c));
    case 'zipLow':
    case 'zipHigh':
      return make(`vpunpck${op === 'zipLow' ? 'l' : 'h'}${input === 'i32' ? 'dq' : 'qdq'}`, a, b);
    case 'evenBlocks':
      return avx512 ? make('vshufi32x4', a, b, 0x88) : make('vperm2i128', a, b, 0x20);
    case 'oddBlocks':
      return avx512 ? make('vshufi32x4', a, b, 0xdd) : make('vperm2i128', a, b, 0x31);
    default:
      throw new Error(`x64: no vector ${op}`);
  }
}
