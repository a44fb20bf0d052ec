import {
  integerLanes,
  isFloat,
  laneBytes,
  literalOf,
  resolveSlot,
  SIGNATURES,
  type Constant,
  type IntegerLanes,
  type Op,
  type Statement,
  type Type,
  type Value,
} from './nodes.js';
import type { Target } from './target.js';

/** A plain number stands for a constant of the type that its place calls for. */
export type Operand = Value | number | bigint;

const scratchView = new DataView(new ArrayBuffer(8));

export function floatBits(type: Type, value: number): bigint {
  if (type === 'f32') {
    scratchView.setFloat32(0, value);
    return BigInt(scratchView.getUint32(0));
  }
  scratchView.setFloat64(0, value);
  return scratchView.getBigUint64(0);
}

/** Builds values: the part of the IR that has no width, no memory and no control flow. See `SIGNATURES` for meanings. */
export class Expressions {
  protected block: Statement[] = [];

  constructor(readonly target: Target) {}

  constant(type: Type, value: number | bigint, step = 0n): Constant {
    const bits = isFloat(type) ? floatBits(type, Number(value)) : BigInt.asUintN(8 * laneBytes(type), BigInt(value));
    return { kind: 'constant', type, bits, step };
  }

  operand(type: Type, operand: Operand): Value {
    return typeof operand === 'object' ? operand : this.constant(type, operand);
  }

  op(op: Op, first: Value, ...rest: Operand[]): Value {
    return this.#typedOp(op, resolveSlot(SIGNATURES[op].result as Type, first.type), first, ...rest);
  }

  add(a: Value, b: Operand): Value {
    return a.type === 'int' && b === 0 ? a : this.op('add', a, b);
  }

  sub(a: Operand, b: Operand): Value {
    return this.op('sub', ...this.#pair(a, b));
  }

  mul(a: Value, b: Operand): Value {
    if (a.type === 'int' && typeof b === 'number' && Number.isInteger(Math.log2(b))) return this.shl(a, Math.log2(b));
    return this.op('mul', a, b);
  }

  div(a: Value, b: Operand): Value {
    if (a.type === 'int' && typeof b === 'number' && Number.isInteger(Math.log2(b))) return this.shr(a, Math.log2(b));
    return this.op('div', a, b);
  }

  min(a: Value, b: Operand): Value {
    return a.type === 'i64' ? this.select(this.lt(a, b), a, b) : this.op('min', a, b);
  }

  max(a: Value, b: Operand): Value {
    return a.type === 'i64' ? this.select(this.lt(b, a), a, b) : this.op('max', a, b);
  }

  and(a: Value, b: Operand): Value {
    return this.op('and', a, b);
  }

  or(a: Value, b: Operand): Value {
    return this.op('or', a, b);
  }

  xor(a: Value, b: Operand): Value {
    return this.op('xor', a, b);
  }

  not(mask: Value): Value {
    return this.op('not', mask);
  }

  shl(a: Value, count: number): Value {
    return count === 0 ? a : this.op('shl', a, count);
  }

  shr(a: Value, count: number): Value {
    return count === 0 ? a : this.op('shr', a, count);
  }

  rotl(a: Value, count: number): Value {
    return this.target.rotate ? this.op('rotl', a, count) : this.or(this.shl(a, count), this.shr(a, 32 - count));
  }

  lt(a: Operand, b: Operand): Value {
    return this.op('lt', ...this.#pair(a, b));
  }

  ltUnsigned(a: Operand, b: Operand): Value {
    const [left, right] = this.#pair(a, b);
    const top = 1n << BigInt(8 * laneBytes(left.type) - 1);
    return this.lt(this.xor(left, top), this.xor(right, top));
  }

  le(a: Operand, b: Operand): Value {
    return this.op('le', ...this.#pair(a, b));
  }

  eq(a: Value, b: Operand): Value {
    return this.op('eq', a, b);
  }

  /** Two plain numbers become integers of the mask's width. */
  select(mask: Value, ifTrue: Operand, ifFalse: Operand): Value {
    return this.op(
      'select',
      ...this.#pair(ifTrue, ifFalse, mask.type === 'int' ? 'int' : integerLanes(mask.type)),
      mask,
    );
  }

  /** Like `select`, where the lanes that need `costly` are rare: a CPU skips it when there is none. */
  selectRare(mask: Value, costly: () => Value, usual: Value): Value {
    return this.select(mask, costly(), usual);
  }

  mulAdd(a: Value, b: Operand, c: Operand): Value {
    return this.op('mulAdd', a, b, c);
  }

  /** The sign bits of `value` are flipped where those of `sign` are set. */
  flipSign(value: Value, sign: Value | number): Value {
    const top = 1n << BigInt(8 * laneBytes(value.type) - 1);
    const flips = typeof sign === 'number' ? (sign < 0 ? top : 0n) : this.and(this.bitsOf(sign), top);
    return this.bitcast(this.xor(this.bitsOf(value), flips), value.type);
  }

  bitcast(value: Value, type: Type): Value {
    if (value.type === type) return value;
    if (value.kind === 'operation' && value.op === 'bitcast') return this.bitcast(value.operands[0], type);
    return this.#typedOp('bitcast', type, value);
  }

  bitsOf(value: Value): Value {
    return this.bitcast(value, integerLanes(value.type));
  }

  abs(value: Value): Value {
    return this.bitcast(this.and(this.bitsOf(value), (1n << BigInt(8 * laneBytes(value.type) - 1)) - 1n), value.type);
  }

  lookup(indices: Value, table: readonly number[]): Value {
    return this.op('lookup', indices, ...new Uint32Array(Uint8Array.from(table).buffer));
  }

  splat(scalar: Value, type: IntegerLanes): Value {
    return this.#typedOp('splat', type, scalar);
  }

  widen(bytes: Value, elementBytes: number, type: IntegerLanes): Value {
    return elementBytes === laneBytes(type)
      ? this.bitcast(bytes, type)
      : this.#typedOp('widen', type, bytes, elementBytes);
  }

  narrow(lanes: Value, elementBytes: number): Value {
    if (elementBytes === laneBytes(lanes.type)) return this.bitcast(lanes, 'bytes');
    const undoesWiden =
      lanes.kind === 'operation' && lanes.op === 'widen' && literalOf(lanes.operands[1]) === elementBytes;
    return undoesWiden ? lanes.operands[0] : this.op('narrow', lanes, elementBytes);
  }

  /** Integer lanes as those of another width: the low half of an i64, or an i32 extended. */
  resize(value: Value, type: IntegerLanes, signed = false): Value {
    if (value.type === type || type === 'i32') return this.bitcast(value, type);
    const extended = this.and(this.bitcast(value, 'i64'), 0xffffffff);
    return signed ? this.signExtend(extended, 32) : extended;
  }

  /** For a value whose bits above `bits` are zero. */
  signExtend(value: Value, bits: number): Value {
    if (bits === 8 * laneBytes(value.type)) return value;
    const sign = 1n << BigInt(bits - 1);
    return this.sub(this.xor(value, sign), sign);
  }

  toDouble(value: Value): Value {
    return value.type === 'f64' ? value : this.op('floatToDouble', this.narrow(this.bitcast(value, 'i64'), 4));
  }

  toSingle(value: Value): Value {
    return this.bitcast(this.widen(this.op('doubleToFloat', value), 4, 'i64'), 'f32');
  }

  protected append<T extends Statement>(statement: T): T {
    this.block.push(statement);
    return statement;
  }

  #typedOp(op: Op, type: Type, first: Value, ...rest: Operand[]): Value {
    const slots = SIGNATURES[op].rest;
    const others = rest.map((operand, position) => this.operand(resolveSlot(slots[position], first.type), operand));
    return this.append({ kind: 'operation', type, op, operands: [first, ...others] });
  }

  #pair(a: Operand, b: Operand, fallback: Type = 'int'): [Value, Value] {
    const type = typeof a === 'object' ? a.type : typeof b === 'object' ? b.type : fallback;
    return [this.operand(type, a), this.operand(type, b)];
  }
}
