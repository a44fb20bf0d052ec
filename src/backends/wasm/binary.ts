/** The WebAssembly binary format, as far as kernels need it. */

export const [I32, I64, V128] = [0x7f, 0x7e, 0x7b];

export const WASM_PAGE = 1 << 16;
export const MOST_PAGES = 1 << 16;

export function unsigned(value: number): number[] {
  return value < 0x80 ? [value] : [0x80 | (value % 0x80), ...unsigned(Math.floor(value / 0x80))];
}

export function signed(value: bigint): number[] {
  const low = Number(value & 0x7fn);
  return value >= -64n && value < 64n ? [low] : [0x80 | low, ...signed(value >> 7n)];
}

/** The opcodes of the vector instructions, by their names in the specification. */
const VECTOR_OPCODES: Record<string, number> = {
  'v128.load': 0x00,
  'v128.load16_splat': 0x08,
  'v128.load32_splat': 0x09,
  'v128.load64_splat': 0x0a,
  'v128.store': 0x0b,
  'v128.const': 0x0c,
  'i8x16.shuffle': 0x0d,
  'i8x16.swizzle': 0x0e,
  'i32x4.splat': 0x11,
  'i64x2.splat': 0x12,
  'i64x2.extract_lane': 0x1d,
  'i64x2.replace_lane': 0x1e,
  'i32x4.eq': 0x37,
  'i32x4.lt': 0x39,
  'f32x4.eq': 0x41,
  'f32x4.ne': 0x42,
  'f32x4.lt': 0x43,
  'f32x4.le': 0x45,
  'f64x2.eq': 0x47,
  'f64x2.ne': 0x48,
  'f64x2.lt': 0x49,
  'f64x2.le': 0x4b,
  'v128.not': 0x4d,
  'v128.and': 0x4e,
  'v128.or': 0x50,
  'v128.xor': 0x51,
  'v128.bitselect': 0x52,
  'v128.any_true': 0x53,
  'v128.store16_lane': 0x59,
  'v128.store32_lane': 0x5a,
  'v128.store64_lane': 0x5b,
  'v128.load32_zero': 0x5c,
  'v128.load64_zero': 0x5d,
  'f32x4.demote_f64x2_zero': 0x5e,
  'f64x2.promote_low_f32x4': 0x5f,
  'i8x16.popcnt': 0x62,
  'f32x4.floor': 0x68,
  'f32x4.nearest': 0x6a,
  'f64x2.floor': 0x75,
  'i16x8.extadd_pairwise_i8x16_u': 0x7d,
  'i32x4.extadd_pairwise_i16x8_s': 0x7e,
  'i32x4.extadd_pairwise_i16x8_u': 0x7f,
  'i16x8.extend_low_i8x16_u': 0x89,
  'i16x8.add': 0x8e,
  'f64x2.nearest': 0x94,
  'i32x4.extend_low_i16x8_u': 0xa9,
  'i32x4.shl': 0xab,
  'i32x4.shr': 0xad,
  'i32x4.add': 0xae,
  'i32x4.sub': 0xb1,
  'i32x4.mul': 0xb5,
  'i32x4.min': 0xb6,
  'i32x4.max': 0xb8,
  'i32x4.dot_i16x8_s': 0xba,
  'i64x2.extend_low_i32x4_u': 0xc9,
  'i64x2.shl': 0xcb,
  'i64x2.shr': 0xcd,
  'i64x2.add': 0xce,
  'i64x2.sub': 0xd1,
  'i64x2.mul': 0xd5,
  'i64x2.eq': 0xd6,
  'i64x2.lt': 0xd8,
  'f32x4.sqrt': 0xe3,
  'f32x4.add': 0xe4,
  'f32x4.sub': 0xe5,
  'f32x4.mul': 0xe6,
  'f32x4.div': 0xe7,
  'f32x4.pmin': 0xea,
  'f32x4.pmax': 0xeb,
  'f64x2.sqrt': 0xef,
  'f64x2.add': 0xf0,
  'f64x2.sub': 0xf1,
  'f64x2.mul': 0xf2,
  'f64x2.div': 0xf3,
  'f64x2.pmin': 0xf6,
  'f64x2.pmax': 0xf7,
  'i32x4.trunc_sat_f32x4_s': 0xf8,
  'f32x4.convert_i32x4_s': 0xfa,
  'f32x4.relaxed_madd': 0x105,
  'f64x2.relaxed_madd': 0x107,
  'i16x8.relaxed_dot_i8x16_i7x16_s': 0x112,
  'i32x4.relaxed_dot_i8x16_i7x16_add_s': 0x113,
};

const SCALAR_OPCODES: Record<string, number> = {
  loop: 0x03,
  if: 0x04,
  else: 0x05,
  end: 0x0b,
  br_if: 0x0d,
  select: 0x1b,
  'local.get': 0x20,
  'local.set': 0x21,
  'i64.load64': 0x29,
  'i64.load8': 0x31,
  'i64.load16': 0x33,
  'i64.load32': 0x35,
  'i64.store64': 0x37,
  'i64.store8': 0x3c,
  'i64.store16': 0x3d,
  'i64.store32': 0x3e,
  'i32.const': 0x41,
  'i64.const': 0x42,
  'i64.eq': 0x51,
  'i64.ne': 0x52,
  'i64.lt': 0x53,
  'i32.add': 0x6a,
  'i32.shl': 0x74,
  'i64.add': 0x7c,
  'i64.sub': 0x7d,
  'i64.mul': 0x7e,
  'i64.div': 0x80,
  'i64.and': 0x83,
  'i64.or': 0x84,
  'i64.xor': 0x85,
  'i64.shl': 0x86,
  'i64.shr': 0x88,
  'i32.wrap_i64': 0xa7,
  'i64.extend_i32_u': 0xad,
};

/** Names leave off the signedness where the IR has only one: compares are signed; shifts, loads and division are not. */
export function opcode(name: string): number[] {
  if (name in SCALAR_OPCODES) return [SCALAR_OPCODES[name]];
  if (name in VECTOR_OPCODES) return [0xfd, ...unsigned(VECTOR_OPCODES[name])];
  throw new Error(`wasm: no instruction ${name}`);
}

function sized(bytes: readonly number[]): number[] {
  return unsigned(bytes.length).concat(bytes);
}

type Bytes = number | readonly number[];

/** On a large function, `flat` and spreading take as long as generating it. */
const joined = (...parts: Bytes[]): number[] => ([] as number[]).concat(...parts);

const text = (name: string): number[] => sized([...new TextEncoder().encode(name)]);

/** A module that imports `env.memory` and exports one function, `run`, of three i32s. */
export function encodeModule(
  name: string,
  locals: readonly number[],
  code: readonly number[],
  sharedMemory: boolean,
): Uint8Array<ArrayBuffer> {
  const section = (id: number, ...contents: Bytes[]): number[] => [id].concat(sized(joined(...contents)));
  const body = joined(
    unsigned(locals.length),
    locals.flatMap((type) => [1, type]),
    code,
    opcode('end'),
  );
  return new Uint8Array(
    joined(
      [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
      section(1, 1, 0x60, sized([I32, I32, I32]), 0),
      section(2, 1, text('env'), text('memory'), 0x02, sharedMemory ? [0x03, 0, ...unsigned(MOST_PAGES)] : [0x00, 0]),
      section(3, 1, 0),
      section(7, 1, text('run'), 0x00, 0),
      section(10, 1, sized(body)),
      // The function's name, for profilers.
      section(0, text('name'), section(1, 1, 0, text(name))),
    ),
  );
}
