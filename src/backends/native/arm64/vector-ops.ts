import { isFloat, laneBytes, literalOf, tableIn, type Op, type Operation, type Value } from '../../../ir/nodes.js';
import type { Emitter } from '../emitter.js';
import type { Argument, RegisterOperand } from '../instruction.js';
import { FACTORS } from './by-lane.js';

/** Operations that are one instruction with the same operands, in the arrangement of their lanes. */
const FLOAT_MNEMONICS: Partial<Record<Op, string>> = {
  add: 'fadd',
  sub: 'fsub',
  mul: 'fmul',
  div: 'fdiv',
  sqrt: 'fsqrt',
  floor: 'frintm',
  nearest: 'frintn',
  eq: 'fcmeq',
  truncate: 'fcvtzs',
};
const INTEGER_MNEMONICS: Partial<Record<Op, string>> = {
  add: 'add',
  sub: 'sub',
  mul: 'mul',
  min: 'smin',
  max: 'smax',
  shl: 'shl',
  shr: 'ushr',
  shlBy: 'ushl',
  eq: 'cmeq',
  toFloat: 'scvtf',
  zipLow: 'zip1',
  zipHigh: 'zip2',
};
/** And those that have one form. */
const SINGLE_FORMS: Partial<Record<Op, string>> = {
  and: 'and.16b',
  or: 'orr.16b',
  xor: 'eor.16b',
  not: 'mvn.16b',
  halfToFloat: 'fcvtl.4s',
  floatToDouble: 'fcvtl.2d',
  floatToHalf: 'fcvtn.4h',
  doubleToFloat: 'fcvtn.2s',
};
/** By the bytes of a lane: the arrangement of a whole vector, and of its low half. */
const WHOLE: Record<number, string> = { 2: '8h', 4: '4s', 8: '2d' };
const HALF: Record<number, string> = { 1: '8b', 2: '4h', 4: '2s' };

/** Selects NEON instructions for an operation on vectors. */
export function lowerVector(
  e: Emitter,
  { op, type, operands }: Operation,
  isOneLane: (value: Value) => boolean,
): RegisterOperand {
  const input = operands[0].type;
  const lanes = WHOLE[laneBytes(input)];
  const literal = operands[1] && literalOf(operands[1]);
  const registers = (literal === undefined ? operands : [operands[0]]).map((operand) => e.register(operand));
  const [a, b, c] = registers;
  const make = (mnemonic: string, ...args: Argument[]): RegisterOperand => e.make('bytes', mnemonic, ...args);
  const accumulate = (mnemonic: string, sum: RegisterOperand): RegisterOperand => {
    const [first, second] = FACTORS[op]!;
    if (isOneLane(operands[first])) return e.modify(`${mnemonic}.lane`, sum, registers[second], registers[first]);
    return e.modify(
      isOneLane(operands[second]) ? `${mnemonic}.lane` : mnemonic,
      sum,
      registers[first],
      registers[second],
    );
  };

  if (op === 'mul' && input === 'i64') {
    const [low, high] = ['low', 'high'].map((half) =>
      e.make('int', 'mul', ...[a, b].map((each) => e.make('int', `umov.${half}`, each))),
    );
    return e.modify('ins.high', make('dup.2d', low), high);
  }
  if (SINGLE_FORMS[op]) return make(SINGLE_FORMS[op], ...registers);
  const direct = (isFloat(input) ? FLOAT_MNEMONICS : INTEGER_MNEMONICS)[op];
  if (direct) return make(`${direct}.${lanes}`, ...registers, ...(literal === undefined ? [] : [literal]));

  switch (op) {
    case 'bitcast':
      return a;
    case 'mulAdd':
      return accumulate(`fmla.${lanes}`, c);
    case 'dotI8I8':
      return accumulate('sdot', a);
    case 'min':
    case 'max':
      // `fmin` and `fmax` would pass a NaN on from either side.
      return e.modify('bsl.16b', op === 'min' ? make(`fcmgt.${lanes}`, b, a) : make(`fcmgt.${lanes}`, a, b), a, b);
    case 'andXor':
      return make('eor.16b', make('and.16b', a, b), c);
    case 'lt':
      return make(`${isFloat(input) ? 'fcmgt' : 'cmgt'}.${lanes}`, b, a);
    case 'le':
      return make(`fcmge.${lanes}`, b, a);
    case 'isNaN':
      return make('mvn.16b', make(`fcmeq.${lanes}`, a, a));
    case 'any':
      return e.make('int', 'lsr', e.make('int', 'umov.low', make('umaxv.4s', a)), 31);
    case 'select':
      return e.modify('bsl.16b', c, a, b);
    case 'splat':
      return make(`dup.${WHOLE[laneBytes(type)]}`, a);
    case 'widen': {
      let result = a;
      for (let bytes = 2 * literal!; bytes <= laneBytes(type); bytes *= 2)
        result = make(`uxtl.${WHOLE[bytes]}`, result);
      return result;
    }
    case 'narrow': {
      let result = a;
      for (let bytes = laneBytes(input) / 2; bytes >= literal!; bytes /= 2) result = make(`xtn.${HALF[bytes]}`, result);
      return result;
    }
    case 'countBits':
      return make('uaddlp.4s', make('uaddlp.8h', make('cnt.16b', a)));
    case 'lookup':
      return make('tbl.16b', e.vectorOfBytes(tableIn(operands)), a);
    case 'dotI16':
      return make('add.4s', a, make('addp.4s', make('smull.4s', b, c), make('smull2.4s', b, c)));
    default:
      throw new Error(`arm64: no vector ${op}`);
  }
}
