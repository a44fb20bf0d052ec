import { times } from '../../core/numbers.js';
import { floatBits } from '../../ir/expressions.js';
import {
  isFloat,
  laneBytes,
  literalOf,
  tableIn,
  type Constant,
  type Operation,
  type Type,
  type Value,
} from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import type { Writer } from './writer.js';

const SHAPES: Partial<Record<Type, string>> = { i32: 'i32x4', i64: 'i64x2', f32: 'f32x4', f64: 'f64x2' };
const CONVERSIONS = {
  toFloat: 'f32x4.convert_i32x4_s',
  truncate: 'i32x4.trunc_sat_f32x4_s',
  floatToDouble: 'f64x2.promote_low_f32x4',
  doubleToFloat: 'f32x4.demote_f64x2_zero',
};
const EXTENSIONS: Record<number, string> = {
  1: 'i16x8.extend_low_i8x16_u',
  2: 'i32x4.extend_low_i16x8_u',
  4: 'i64x2.extend_low_i32x4_u',
};
const ZERO: Constant = { kind: 'constant', type: 'i32', bits: 0n, step: 0n };
const MINUS_ONE: Constant = { ...ZERO, type: 'f32', bits: floatBits('f32', -1) };

const isEverywhere = (value: Value, bits: bigint): boolean =>
  value.kind === 'constant' && value.bits === bits && value.step === 0n;

/** Leaves the result of an operation on `int`s on the stack. */
export function writeScalar(w: Writer, { op, operands: [a, b, mask] }: Operation): Writer {
  switch (op) {
    case 'min':
      return w.get(a, b, a, b).emit('i64.lt').emit('select');
    case 'max':
      return w.get(a, b, b, a).emit('i64.lt').emit('select');
    case 'select':
      return w.get(a, b).truth(mask).emit('select');
    case 'lt':
    case 'eq':
      return w.get(a, b).emit(`i64.${op}`).emit('i64.extend_i32_u');
    default:
      return w.get(a, b).emit(`i64.${op.replace('By', '')}`);
  }
}

/** Leaves the result of an operation on vectors on the stack. */
export function writeVector(w: Writer, { op, type, operands }: Operation, target: Target): Writer {
  const [a, b, c] = operands;
  const shape = SHAPES[a.type];
  const width = laneBytes(a.type);
  const literal = b && literalOf(b);
  switch (op) {
    case 'bitcast':
      return w.get(a);
    case 'and':
    case 'or':
    case 'xor':
    case 'not':
      return w.get(...operands).emit(`v128.${op}`);
    case 'andXor':
      return w.get(c, a, b).emit('v128.and').emit('v128.xor');
    case 'select':
      return w.get(a, b, c).emit('v128.bitselect');
    case 'any':
      return w.get(a).emit('v128.any_true').emit('i64.extend_i32_u');
    case 'min':
    case 'max':
      // The pseudo-minimum gives its first operand for NaN.
      return w.get(b, a).emit(`${shape}.${isFloat(type) ? 'p' : ''}${op}`);
    case 'mulAdd':
      if (target.fusedMulAdd) return w.get(a, b, c).emit(`${shape}.relaxed_madd`);
      return w.get(c, a, b).emit(`${shape}.mul`).emit(`${shape}.add`);
    case 'isNaN':
      return w.get(a, a).emit(`${shape}.ne`);
    case 'shl':
    case 'shr':
      return w.get(a).i32(literal!).emit(`${shape}.${op}`);
    case 'shlBy':
      if (type === 'i64') {
        w.get(a);
        for (const lane of [0, 1]) {
          w.get(a).emit('i64x2.extract_lane', lane).get(b).emit('i64x2.extract_lane', lane);
          w.emit('i64.shl').emit('i64x2.replace_lane', lane);
        }
        return w;
      }
      // Times 2^count, made as a float. It is negative, since only -2^31 fits.
      w.get(ZERO, a, b).i32(23).emit('i32x4.shl');
      w.get(MINUS_ONE).emit('i32x4.add').emit(CONVERSIONS.truncate);
      return w.emit('i32x4.mul').emit('i32x4.sub');
    case 'splat':
      return type === 'i32' ? w.get(a).emit('i32.wrap_i64').emit('i32x4.splat') : w.get(a).emit('i64x2.splat');
    case 'widen':
      w.get(a);
      for (let bytes = literal!; bytes < laneBytes(type); bytes *= 2) w.emit(EXTENSIONS[bytes]);
      return w;
    case 'narrow': {
      const pattern = times(16, (byte) => (Math.floor(byte / literal!) * width + (byte % literal!)) % 16);
      return w
        .get(a)
        .emit('v128.const', ...pattern)
        .emit('i8x16.swizzle');
    }
    case 'toFloat':
    case 'truncate':
    case 'floatToDouble':
    case 'doubleToFloat':
      return w.get(a).emit(CONVERSIONS[op]);
    case 'countBits':
      return w.get(a).emit('i8x16.popcnt').emit('i16x8.extadd_pairwise_i8x16_u').emit('i32x4.extadd_pairwise_i16x8_u');
    case 'lookup':
      return w
        .emit('v128.const', ...tableIn(operands))
        .get(a)
        .emit('i8x16.swizzle');
    case 'dotI16':
      // V8 would build the constant anew at each use, in three instructions.
      if (isEverywhere(c, 0x00010001n)) return w.get(a, b).emit('i32x4.extadd_pairwise_i16x8_s').emit('i32x4.add');
      return w.get(a, b, c).emit('i32x4.dot_i16x8_s').emit('i32x4.add');
    case 'dotU8I8':
    case 'dotI8I8':
      return w.get(c, b, a).emit('i32x4.relaxed_dot_i8x16_i7x16_add_s');
    case 'halfDotsU8I8':
      w.get(c, b).emit('i16x8.relaxed_dot_i8x16_i7x16_s');
      return isEverywhere(a, 0n) ? w : w.get(a).emit('i16x8.add');
    case 'zipLow':
    case 'zipHigh': {
      const source = (lane: number): number => (lane % 2) * 16 + (op === 'zipHigh' ? 8 : 0) + (lane >> 1) * width;
      return w
        .get(a, b)
        .emit('i8x16.shuffle', ...times(16, (byte) => source(Math.floor(byte / width)) + (byte % width)));
    }
    default:
      return w.get(...operands).emit(`${shape}.${op}`);
  }
}
