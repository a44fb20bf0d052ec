/**
 * The IR: structured SSA over one scalar type and whole vector registers.
 *
 * `int` is a signed 64-bit scalar, for addresses and counts. `bytes` is a register as memory holds it. The other
 * types are lanes, as many as fit. A kernel that uses 64-bit lanes keeps each 32-bit value in the low half of one,
 * so that lane expressions of both widths line up.
 */
export type IntegerLanes = 'i32' | 'i64';
export type FloatLanes = 'f32' | 'f64';
export type Type = 'int' | 'bytes' | IntegerLanes | FloatLanes | 'mask32' | 'mask64';

/** The type of an operand or result, which may depend on the first operand's. A `literal` is a constant `int`. */
export type Slot = Type | 'same' | 'mask' | 'literal';

export interface Signature {
  readonly first: readonly Type[];
  readonly rest: readonly Slot[];
  /** A list where the builder chooses. */
  readonly result: Slot | readonly Type[];
}

const FLOATS = ['f32', 'f64'] as const;
const INTEGER_LANES = ['i32', 'i64'] as const;
const INTEGERS = ['int', ...INTEGER_LANES] as const;
const NUMBERS = [...INTEGERS, ...FLOATS] as const;
const MASKS = ['mask32', 'mask64'] as const;
const REGISTERS = ['bytes', ...INTEGER_LANES, ...FLOATS] as const;

function signature(first: readonly Type[], rest: readonly Slot[], result: Signature['result'] = 'same'): Signature {
  return { first, rest, result };
}

/** Every operation without effects. Integers wrap and compare as signed; floats round to nearest even. */
export const SIGNATURES = {
  add: signature(NUMBERS, ['same']),
  sub: signature(NUMBERS, ['same']),
  mul: signature(NUMBERS, ['same']),
  /** For `int`, of a non-negative by a positive value. */
  div: signature(['int', ...FLOATS], ['same']),
  /** `a < b ? a : b`, so NaN gives `b`. */
  min: signature(['int', 'i32', ...FLOATS], ['same']),
  /** `a > b ? a : b`, so NaN gives `b`. */
  max: signature(['int', 'i32', ...FLOATS], ['same']),
  /** a·b + c, fused or not. */
  mulAdd: signature(FLOATS, ['same', 'same']),
  /** a·2^b for a whole b, rounded once. */
  scale: signature(FLOATS, ['same']),
  sqrt: signature(FLOATS, []),
  floor: signature(FLOATS, []),
  nearest: signature(FLOATS, []),

  and: signature([...INTEGERS, ...MASKS], ['same']),
  or: signature([...INTEGERS, ...MASKS], ['same']),
  xor: signature(INTEGERS, ['same']),
  /** `(a & b) ^ c` */
  andXor: signature(['i32'], ['same', 'same']),
  not: signature(MASKS, []),
  shl: signature(INTEGERS, ['literal']),
  /** Logical. */
  shr: signature(INTEGERS, ['literal']),
  rotl: signature(['i32'], ['literal']),
  /** How many bits of each lane are set. */
  countBits: signature(['i32'], []),
  /** By a count of each lane's own, which is less than the width. */
  shlBy: signature(INTEGERS, ['same']),
  /** Of lanes, only where the target has `looseFloats`. */
  shrBy: signature(['int', 'i32'], ['same']),

  /** The mask of an `int` is an `int`: 0 or 1. NaN compares false. */
  lt: signature(NUMBERS, ['same'], 'mask'),
  le: signature(FLOATS, ['same'], 'mask'),
  eq: signature(NUMBERS, ['same'], 'mask'),
  isNaN: signature(FLOATS, [], 'mask'),
  /** 1 if any lane of the mask is set, and otherwise 0. */
  any: signature(MASKS, [], 'int'),
  /** (if true, if false, mask) */
  select: signature(NUMBERS, ['same', 'mask']),

  bitcast: signature(REGISTERS, [], REGISTERS),
  splat: signature(['int'], [], INTEGER_LANES),
  toFloat: signature(['i32'], [], 'f32'),
  /** Unspecified outside the range of int32. */
  truncate: signature(['f32'], [], 'i32'),
  /** Zero-extends consecutive elements of so many bytes to lanes. */
  widen: signature(['bytes'], ['literal'], INTEGER_LANES),
  /** Keeps so many low bytes of each lane, side by side. */
  narrow: signature(INTEGER_LANES, ['literal'], 'bytes'),
  halfToFloat: signature(['bytes'], [], 'f32'),
  floatToHalf: signature(['f32'], [], 'bytes'),
  floatToDouble: signature(['bytes'], [], 'f64'),
  doubleToFloat: signature(['f64'], [], 'bytes'),

  /** Replaces each byte, which is under 16, by that entry of a table. The table's bytes come as four words. */
  lookup: signature(['i32'], ['literal', 'literal', 'literal', 'literal']),

  /** (sum, a, b): adds the products of the 2 or 4 values that each lane of a and b holds. */
  dotBf16: signature(['f32'], ['i32', 'i32']),
  dotI16: signature(['i32'], ['same', 'same']),
  dotU8I8: signature(['i32'], ['same', 'same']),
  dotI8I8: signature(['i32'], ['same', 'same']),
  /** The same for each 16-bit half of a lane, with its 2 bytes. Those of a are under 128, and no sum leaves int16. */
  halfDotsU8I8: signature(['i32'], ['same', 'same']),

  /** Interleaves the low or the high lanes of each 16-byte block of a and b. */
  zipLow: signature(INTEGER_LANES, ['same']),
  zipHigh: signature(INTEGER_LANES, ['same']),
  /** Every other 16-byte block of a, then of b. Only for vectors of several blocks. */
  evenBlocks: signature(INTEGER_LANES, ['same']),
  oddBlocks: signature(INTEGER_LANES, ['same']),
} as const;

export type Op = keyof typeof SIGNATURES;

/** Lane i holds the bits `bits + i·step`. Constants belong to no block. */
export interface Constant {
  readonly kind: 'constant';
  readonly type: Type;
  readonly bits: bigint;
  readonly step: bigint;
}

/** A parameter of the kernel, or a loop's index or carried value. */
export interface Variable {
  readonly kind: 'variable';
  readonly type: Type;
}

export interface Operation {
  readonly kind: 'operation';
  readonly type: Type;
  readonly op: Op;
  readonly operands: readonly Value[];
}

/** `size` bytes at `base + (index << shift) + offset`; with a `count`, from 0 to `size`, only so many are touched. */
export interface Access {
  readonly base: Value;
  readonly index?: Value;
  readonly shift?: number;
  readonly offset: number;
  readonly size: number;
  readonly count?: Value;
}

/** An `int` is zero-extended; `bytes` past the count are zero; for lanes, one element goes to all of them. */
export interface Load extends Access {
  readonly kind: 'load';
  readonly type: Type;
}

export interface Store extends Access {
  readonly kind: 'store';
  /** Saves reading the cache line first. The address is a multiple of the size, which is 16 or more. */
  readonly bypassesCache?: boolean;
  readonly value: Value;
}

/** A hint, which never faults. */
export interface Prefetch extends Access {
  readonly kind: 'prefetch';
  /** Stops at the second-level cache, which can wait for more lines at once. */
  readonly distant: boolean;
}

export interface Carried {
  readonly variable: Variable;
  readonly initial: Value;
  readonly next: Value;
}

/**
 * What only the native thread pool does, on `int`s. The atomics work on 64 bits and are sequentially consistent.
 * - `atomicLoad(address)`, `atomicAdd(address, amount)`, and `compareExchange(address, expected, wanted)`, which gives what was there.
 * - `callKernel(kernel, frame, chunk, scratch)`, and `callSystem(function, ...arguments)`.
 * - `pause()`, between two turns of a spin.
 * - As a routine's last statement: `return(value)`, or `tailCall(function, ...arguments)`, which never comes back to it.
 */
export interface Effect {
  readonly kind: 'effect';
  readonly type: 'int';
  readonly effect:
    'atomicLoad' | 'atomicAdd' | 'compareExchange' | 'callKernel' | 'callSystem' | 'pause' | 'return' | 'tailCall';
  readonly operands: readonly Value[];
}

/** Runs while `index < end`. After it, the carried variables hold their last values. */
export interface Loop {
  readonly kind: 'loop';
  readonly index: Variable;
  readonly end: Value;
  /** The index is one of them. */
  readonly carried: readonly Carried[];
  /** Known to run once at most. */
  readonly once: boolean;
  readonly body: Block;
}

export interface Branch {
  readonly kind: 'branch';
  readonly condition: Value;
  readonly taken: Block;
  readonly otherwise: Block;
}

export type Value = Constant | Variable | Operation | Load | Effect;
export type Statement = Operation | Load | Store | Prefetch | Effect | Loop | Branch;
export type Block = readonly Statement[];

/** A function that does one chunk of a job. */
export interface Program {
  readonly name: string;
  /** The address of the argument block, the chunk's number, and the address of this thread's scratch memory. */
  readonly parameters: readonly [frame: Variable, chunk: Variable, scratch: Variable];
  readonly body: Block;
  readonly scratchBytes: number;
}

export function laneBytes(type: Type): 4 | 8 {
  return type === 'i32' || type === 'f32' || type === 'mask32' ? 4 : 8;
}

export function isFloat(type: Type): type is FloatLanes {
  return type === 'f32' || type === 'f64';
}

export function isMask(type: Type): boolean {
  return type === 'mask32' || type === 'mask64';
}

export function integerLanes(type: Type): IntegerLanes {
  return laneBytes(type) === 4 ? 'i32' : 'i64';
}

export function resolveSlot(slot: Slot, first: Type): Type {
  if (slot === 'same') return first;
  if (slot === 'literal') return 'int';
  if (slot !== 'mask') return slot;
  return first === 'int' ? 'int' : laneBytes(first) === 4 ? 'mask32' : 'mask64';
}

/** The number in a constant `int`. */
export function literalOf(value: Value): number | undefined {
  return value.kind === 'constant' && value.type === 'int' ? Number(BigInt.asIntN(64, value.bits)) : undefined;
}

/** The table among the operands of a `lookup`. */
export function tableIn(operands: readonly Value[]): Uint8Array {
  return new Uint8Array(Uint32Array.from(operands.slice(1), (word) => literalOf(word)!).buffer);
}

/** A vector constant as memory holds it. */
export function constantBytes({ type, bits, step }: Constant, vectorBytes: number): Uint8Array {
  const lanes = vectorBytes / laneBytes(type);
  const lane = (_: unknown, index: number): bigint => bits + BigInt(index) * step;
  const values =
    laneBytes(type) === 8
      ? BigUint64Array.from({ length: lanes }, lane)
      : Uint32Array.from({ length: lanes }, (_, index) => Number(BigInt.asUintN(32, lane(_, index))));
  return new Uint8Array(values.buffer);
}

/** The values that a statement reads, leaving out what its inner blocks read or pass to the next round. */
export function inputsOf(statement: Statement): readonly Value[] {
  switch (statement.kind) {
    case 'operation':
    case 'effect':
      return statement.operands;
    case 'loop':
      return [statement.end, ...statement.carried.map(({ initial }) => initial)];
    case 'branch':
      return [statement.condition];
    default: {
      const inputs = [statement.base, statement.index, statement.count].filter((value) => value !== undefined);
      return statement.kind === 'store' ? [...inputs, statement.value] : inputs;
    }
  }
}
