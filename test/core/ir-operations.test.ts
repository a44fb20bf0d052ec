/** Every operation of the IR, for every type that it takes, against a scalar definition. A new backend starts here. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { launch } from '../../src/backends/launch.js';
import { FLOAT16 } from '../../src/formats/dtypes.js';
import { decode, encode, round } from '../../src/formats/reference.js';
import { defaultRule } from '../../src/formats/rounding.js';
import type { Builder } from '../../src/ir/builder.js';
import { isMask, resolveSlot, SIGNATURES, type Op, type Type, type Value } from '../../src/ir/nodes.js';
import type { Target } from '../../src/ir/target.js';
import { Frame } from '../../src/kernels/frame.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, SEED, type Random } from '../support/random.js';

const TRIALS = 64;
const ARRAYS = {
  int: BigInt64Array,
  i64: BigInt64Array,
  mask64: BigInt64Array,
  i32: Int32Array,
  mask32: Int32Array,
  f32: Float32Array,
  f64: Float64Array,
  bytes: Uint8Array,
};
const EDGES = [0, -0, 1, -1, 0.5, -0.5, 1.5, 2.5, Infinity, -Infinity, NaN, 1e-40, 65520, 2 ** 24 + 1, 3e38];

interface Context {
  readonly type: Type;
  readonly result: Type;
  readonly bits: number;
  readonly literals: readonly number[];
  readonly target: Target;
}

interface Definition {
  /** One lane, from the operands' lanes: integers as bigints. */
  lane?(operands, context: Context): unknown;
  /** Or the leading lanes of the result, from whole operands. */
  whole?(operands, context: Context): ArrayLike<unknown>;
  /** Each is tried. */
  literals?(context: Context): number[][];
  /** Replaces a random operand's lane that is outside the operation's domain. */
  domain?(value, operand: number, context: Context): unknown;
  has?(target: Target, type: Type): boolean;
  /** The type that the bytes of the first operand are drawn in. */
  drawn?: Type;
}

const unsigned = (x: bigint, bits: number) => BigInt.asUintN(bits, x);
const below = (x: bigint, end: number) => unsigned(x, 64) % BigInt(end);
const parts = (x: bigint, bits: number, signed: boolean, count = 32 / bits) =>
  Array.from({ length: count }, (_, at) => (signed ? BigInt.asIntN : BigInt.asUintN)(bits, x >> BigInt(at * bits)));
const joined = (values: bigint[], bits: number) =>
  values.reduce((word, x, at) => word | (unsigned(x, bits) << BigInt(at * bits)), 0n);
const dot = (left: bigint[], right: bigint[]) => left.reduce((sum, x, at) => sum + x * right[at], 0n);
const shifts = ({ bits }: Context) => [[1], [7], [bits - 1]];
const narrower = (bits: number) => [1, 2, 4].filter((bytes) => 8 * bytes < bits).map((bytes) => [bytes]);
const toEven = (x: number) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));
const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
const hasDot = (op: string) => (target: Target) => target.dots.includes(op as never);
const zip =
  (half: number) =>
  ([a, b]) => {
    const inBlock = 16 / a.BYTES_PER_ELEMENT;
    return a.map((_, at) => [a, b][at % 2][at - (at % inBlock) + (half * inBlock) / 2 + ((at % inBlock) >> 1)]);
  };
const blocks =
  (parity: number) =>
  ([a, b]) =>
    [...a, ...b].filter((_, at) => Math.floor((at * a.BYTES_PER_ELEMENT) / 16) % 2 === parity);
/** Small whole numbers, whose products and sums no order of rounding changes. */
const small = (x: number) => Math.round(x % 100) || 1;
const bfloat16Of = (x: number) => BigInt(new Uint32Array(Float32Array.of(x).buffer)[0] >>> 16);
const floatOf = (code: bigint) => new Float32Array(Uint32Array.of(Number(code) << 16).buffer)[0];

const DEFINITIONS: Record<Op, Definition> = {
  add: { lane: ([a, b]) => a + b },
  sub: { lane: ([a, b]) => a - b },
  mul: { lane: ([a, b]) => a * b },
  div: {
    lane: ([a, b]) => a / b,
    domain: (x, at, { type }) => (type === 'int' ? unsigned(x, at ? 20 : 63) + BigInt(at) : x),
  },
  min: { lane: ([a, b]) => (a < b ? a : b) },
  max: { lane: ([a, b]) => (a > b ? a : b) },
  mulAdd: { lane: ([a, b, c]) => a * b + c, domain: small },
  scale: { lane: ([a, b]) => a * 2 ** b, domain: (x, at) => (at ? small(x) : x), has: (target) => target.scale },
  sqrt: { lane: ([a]) => Math.sqrt(a) },
  floor: { lane: ([a]) => Math.floor(a) },
  nearest: { lane: ([a]) => toEven(a) },
  and: { lane: ([a, b]) => a & b },
  or: { lane: ([a, b]) => a | b },
  xor: { lane: ([a, b]) => a ^ b },
  andXor: { lane: ([a, b, c]) => (a & b) ^ c },
  not: { lane: ([a]) => !a },
  shl: { lane: ([a], { literals: [by] }) => a << BigInt(by), literals: shifts },
  shr: { lane: ([a], { literals: [by], bits }) => unsigned(a, bits) >> BigInt(by), literals: shifts },
  rotl: {
    lane: ([a], { literals: [by] }) => (a << BigInt(by)) | (unsigned(a, 32) >> BigInt(32 - by)),
    literals: shifts,
    has: (target) => target.rotate,
  },
  countBits: { lane: ([a]) => unsigned(a, 32).toString(2).replaceAll('0', '').length },
  shlBy: { lane: ([a, b]) => a << b, domain: (x, at, { bits }) => (at ? below(x, bits) : x) },
  shrBy: {
    lane: ([a, b]) => unsigned(a, 64) >> b,
    domain: (x, at) => (at ? below(x, 64) : x),
    has: (_, type) => type === 'int',
  },
  lt: { lane: ([a, b]) => a < b },
  le: { lane: ([a, b]) => a <= b },
  eq: { lane: ([a, b]) => a === b },
  isNaN: { lane: ([a]) => Number.isNaN(a) },
  any: { whole: ([mask]) => [mask.some(Boolean)] },
  select: { lane: ([a, b, mask]) => (mask ? a : b), domain: (x, at) => (at === 2 ? x & 1n : x) },
  bitcast: { whole: ([a], { result }) => new ARRAYS[result](a.slice().buffer) },
  splat: { whole: ([[a]], { result, target }) => Array(target.vectorBytes / ARRAYS[result].BYTES_PER_ELEMENT).fill(a) },
  toFloat: { lane: ([a]) => Number(a) },
  truncate: { lane: ([a]) => Math.trunc(a), domain: (x) => (Math.abs(x) < 2 ** 31 ? x : -7.9) },
  widen: {
    literals: ({ result }) => narrower(8 * ARRAYS[result].BYTES_PER_ELEMENT),
    whole: ([a], { literals: [bytes], result }) =>
      new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[bytes](a.slice().buffer).slice(
        0,
        a.length / ARRAYS[result].BYTES_PER_ELEMENT,
      ),
  },
  narrow: {
    literals: ({ bits }) => narrower(bits),
    whole: ([a], { literals: [bytes] }) => bytesOf(a).filter((_, at) => at % a.BYTES_PER_ELEMENT < bytes),
  },
  halfToFloat: {
    whole: ([a]) => Array.from(new Uint16Array(a.slice(0, a.length / 2).buffer), (code) => decode(code, FLOAT16)),
    has: (target) => target.halfConversion,
  },
  floatToHalf: {
    whole: ([a]) =>
      bytesOf(
        Uint16Array.from(a, (x: number) => Number(encode(round(x, FLOAT16, defaultRule(FLOAT16)).value, FLOAT16))),
      ),
    domain: (x) => x || 0,
    has: (target) => target.halfConversion,
  },
  floatToDouble: { whole: ([a]) => new Float32Array(a.slice(0, a.length / 2).buffer), drawn: 'f32' },
  doubleToFloat: { whole: ([a]) => bytesOf(Float32Array.from(a)), domain: (x) => x || 0 },
  lookup: {
    literals: () => [[0x03020100, 0xfffefdfc, 0x80402010, 0x7f00ff01]],
    lane: ([a], { literals }) =>
      joined(
        parts(a, 8, false).map((at) => BigInt(bytesOf(Uint32Array.from(literals))[Number(at)])),
        8,
      ),
    domain: (x) => x & 0x0f0f0f0fn,
  },
  dotBf16: {
    lane: ([sum, a, b]) =>
      parts(a, 16, false).reduce((total, x, at) => total + floatOf(x) * floatOf(parts(b, 16, false)[at]), sum),
    domain: (x, at) =>
      at
        ? joined(
            parts(x, 16, true).map((half) => bfloat16Of(small(Number(half)))),
            16,
          )
        : small(x) + 0.5,
    has: hasDot('dotBf16'),
  },
  dotI16: { lane: ([sum, a, b]) => sum + dot(parts(a, 16, true), parts(b, 16, true)) },
  dotU8I8: { lane: ([sum, a, b]) => sum + dot(parts(a, 8, false), parts(b, 8, true)), has: hasDot('dotU8I8') },
  dotI8I8: { lane: ([sum, a, b]) => sum + dot(parts(a, 8, true), parts(b, 8, true)), has: hasDot('dotI8I8') },
  halfDotsU8I8: {
    lane: ([sum, a, b]) =>
      joined(
        [0n, 16n].map((by) => (sum >> by) + dot(parts(a >> by, 8, false, 2), parts(b >> by, 8, true, 2))),
        16,
      ),
    domain: (x, at) => x & [0x0fff0fffn, 0x3f3f3f3fn, -1n][at],
    has: hasDot('halfDotsU8I8'),
  },
  zipLow: { whole: zip(0) },
  zipHigh: { whole: zip(1) },
  evenBlocks: { whole: blocks(0), has: (target) => target.vectorBytes > 16 },
  oddBlocks: { whole: blocks(1), has: (target) => target.vectorBytes > 16 },
};

const isInteger = (type: Type) => !type.startsWith('f');

function lanesOf(type: Type, values: ArrayLike<unknown>) {
  const stored = (x) =>
    !isInteger(type) ? x : ARRAYS[type] === BigInt64Array ? BigInt(x) : Number(BigInt.asIntN(32, BigInt(x)));
  return (ARRAYS[type] as typeof Int32Array).from(Array.from(values, stored));
}

function draw(random: Random, type: Type, sparse: boolean) {
  if (isMask(type)) return BigInt(!sparse && random.integer(0, 1));
  const bits = BigInt.asIntN(type === 'i32' ? 32 : 64, (BigInt(random.uint32()) << 32n) | BigInt(random.uint32()));
  if (isInteger(type)) return random.pick([bits, bits, bits % 3n, -1n << (type === 'i32' ? 31n : 63n)]);
  const value = random.pick([random.pick(EDGES), Number(bits) * 2 ** random.integer(-80, -40)]);
  return type === 'f32' ? Math.fround(value) : value;
}

function load(b: Builder, address: Value, type: Type): Value {
  if (isMask(type)) return b.eq(b.load(address, type === 'mask32' ? 'i32' : 'i64'), 1);
  return type === 'int' ? b.loadInt(address) : b.load(address, type);
}

function store(b: Builder, address: Value, value: Value): void {
  if (value.type === 'int') b.storeInt(address, value);
  else b.store(address, isMask(value.type) ? b.select(value, 1, 0) : value);
}

function check(op: Op, context: Context) {
  const { lane, whole, domain, drawn } = DEFINITIONS[op];
  const {
    type,
    result,
    literals,
    target: { vectorBytes },
  } = context;
  const types = [
    type,
    ...SIGNATURES[op].rest.filter((slot) => slot !== 'literal').map((slot) => resolveSlot(slot, type)),
  ];
  const name = `${op}(${[...types, ...literals]}) to ${result}`;
  const [random, pitch] = [seeded(SEED), 4 * vectorBytes];
  const memory = new Uint8Array(TRIALS * pitch);
  const count = (each: Type) => (each === 'int' ? 1 : vectorBytes / ARRAYS[each].BYTES_PER_ELEMENT);
  const at = (trial: number, slot: number, each: Type) =>
    new ARRAYS[each](memory.buffer, trial * pitch + slot * vectorBytes, count(each));
  for (let trial = 0; trial < TRIALS; trial++) {
    types.forEach((each, slot) => {
      const own = drawn ?? each;
      const values = Array.from({ length: count(own) }, (_, index) =>
        draw(random, own, trial % 2 === 0 && index !== trial / 2),
      );
      at(trial, slot, own).set(
        lanesOf(
          own,
          values.map((x) => domain?.(x, slot, context) ?? x),
        ) as never,
      );
    });
  }
  const build = (b: Builder) => {
    const start = new Frame(b, 1, 1).address(0);
    b.loop(start, b.add(start, memory.length), pitch, (address) => {
      const [first, ...rest] = types.map((each, slot) => load(b, b.add(address, slot * vectorBytes), each));
      const chosen = {
        bitcast: () => b.bitcast(first, result),
        splat: () => b.splat(first, result as 'i32'),
        widen: () => b.widen(first, literals[0], result as 'i32'),
      };
      store(b, b.add(address, 3 * vectorBytes), chosen[op]?.() ?? b.op(op, first, ...rest, ...literals));
    });
  };
  const regions = [{ storage: memory, bits: 8, offset: 0, strides: [1], use: 'updated' as const }];
  launch('test', {
    name,
    build,
    shape: [memory.length],
    regions,
    plan: () => ({ chunks: 1, scalars: [] }),
    cut: { bytes: Infinity, multiple: () => Infinity },
  });
  for (let trial = 0; trial < TRIALS; trial++) {
    const operands = types.map((each, slot) => at(trial, slot, each));
    const laneAt = (index: number) =>
      operands.map((each, slot) => (isInteger(types[slot]) ? BigInt(each[index]) : each[index]));
    const expected = lanesOf(
      result,
      whole?.(operands, context) ?? Array.from(operands[0], (_, index) => lane(laneAt(index), context)),
    );
    assert.deepEqual(
      [...at(trial, 3, result)].slice(0, expected.length),
      [...expected],
      `${name} of ${operands.join(' and ')}`,
    );
  }
}

onEachBackend(
  'operations of the IR',
  ({ target }) => {
    for (const [op, { first, result }] of Object.entries(SIGNATURES)) {
      const { has = () => true, literals = () => [[]] } = DEFINITIONS[op as Op];
      const types = first.filter((type) => has(target, type));
      it(op, { skip: types.length === 0 && 'the target lacks it' }, () => {
        for (const type of types) {
          for (const own of typeof result === 'string' ? [resolveSlot(result, type)] : result) {
            const context = { type, result: own, bits: 8 * ARRAYS[type].BYTES_PER_ELEMENT, literals: [], target };
            for (const each of literals(context)) check(op as Op, { ...context, literals: each });
          }
        }
      });
    }
  },
  { reducedFeatures: true },
);
