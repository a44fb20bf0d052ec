/** Builds GGUF files by the specification, without the code under test. */
import { bytesOf } from './files.js';

export const [F32, F16, Q4_0, Q8_0, I8, UNKNOWN] = [0, 1, 2, 8, 24, 99];

/** A value's type, and its bytes. */
export type Value = [type: number, bytes: Uint8Array];
export type Key = [key: string | Uint8Array, value: Value];
/** The shape is ours, with the last axis last. Without an offset, it follows the tensor before it. */
export type Raw = [name: string, type: number, shape: (number | bigint)[], data: ArrayBufferView, offset?: number];

export const u32 = (value: number) => bytesOf(Uint32Array.of(value));
export const u64 = (value: number | bigint) => bytesOf(BigUint64Array.of(BigInt(value)));

function counted(text: string | Uint8Array) {
  const bytes = Buffer.from(text);
  return Buffer.concat([u64(bytes.length), bytes]);
}

const ARRAYS = 'Uint8 Int8 Uint16 Int16 Uint32 Int32 Float32 - - - BigUint64 BigInt64 Float64'.split(' ');

/** The one number in a typed array. */
export const number = (array: ArrayBufferView): Value => [
  ARRAYS.indexOf(array.constructor.name.replace('Array', '')),
  bytesOf(array),
];
export const uint32 = (value: number) => number(Uint32Array.of(value));
export const bool = (byte: number): Value => [7, Uint8Array.of(byte)];
export const string = (text: string | Uint8Array): Value => [8, counted(text)];
export const list = (type: number, items: Value[], count: number | bigint = items.length): Value => [
  9,
  Buffer.concat([u32(type), u64(count), ...items.map(([, bytes]) => bytes)]),
];

export function buildGguf(keys: Key[], tensors: Raw[] = [], { version = 3, alignment = 32 } = {}) {
  const padded = (bytes: Buffer) => Buffer.concat([bytes], Math.ceil(bytes.length / alignment) * alignment);
  const data = tensors.map((raw) => padded(bytesOf(raw[3])));
  let end = 0;
  const header = [
    Buffer.from('GGUF'),
    u32(version),
    u64(tensors.length),
    u64(keys.length),
    ...keys.flatMap(([key, [type, bytes]]) => [counted(key), u32(type), bytes]),
    ...tensors.flatMap(([name, type, shape, , offset], at) => {
      const start = (end += data[at].length) - data[at].length;
      return [counted(name), u32(shape.length), ...shape.toReversed().map(u64), u32(type), u64(offset ?? start)];
    }),
  ];
  return Buffer.concat([padded(Buffer.concat(header)), ...data]);
}

export const splitKeys = (index: number, count: number, tensors: number): Key[] => [
  ['split.no', number(Uint16Array.of(index))],
  ['split.count', number(Uint16Array.of(count))],
  ['split.tensors.count', number(Int32Array.of(tensors))],
];

/** A q8_0 block with the scale 0.5, whose codes count up from `first`. */
export const q8Block = (first: number) =>
  Buffer.concat([bytesOf(Uint16Array.of(0x3800)), bytesOf(Int8Array.from({ length: 32 }, (_, at) => first + at))]);
export const q8Values = (first: number) => Array.from({ length: 32 }, (_, at) => (first + at) / 2);

const signalling: Value = [6, u32(0x7fa00001)];

/** Every type of value, and all that JavaScript would lose of them. */
export const AWKWARD_KEYS: Key[] = [
  ['name', string('\ufeffnaïve 😀 \ufffd')],
  ['2', uint32(1)],
  ['one', number(Float32Array.of(1))],
  ['__proto__', bool(1)],
  ['u8', number(Uint8Array.of(255))],
  ['i8', number(Int8Array.of(-128))],
  ['u16', number(Uint16Array.of(65535))],
  ['i16', number(Int16Array.of(-2))],
  ['i32', number(Int32Array.of(7))],
  ['u64', number(BigUint64Array.of(2n ** 64n - 1n))],
  ['i64', number(BigInt64Array.of(5n))],
  ['f64', number(Float64Array.of(-0))],
  ['nan', signalling],
  ['nan64', [12, u64(0xfff0000000000123n)]],
  ['scores', list(6, [signalling, number(Float32Array.of(2))])],
  ['tokens', list(8, [string('\ufeff'), string(''), string(Uint8Array.of(0xe2, 0x96, 0x41, 0xff))])],
  ['flags', list(7, [bool(0), bool(1)])],
  ['none', list(7, [])],
  ['nested', list(9, [list(9, []), list(4, [uint32(3)]), list(8, [string('a')]), list(3, [])])],
  [Uint8Array.of(0x6b, 0x80), string('')],
];
