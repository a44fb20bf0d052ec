/** Where the numbers of a packed row lie. Kernels read and write every scheme from these records alone. */
import { FLOAT16, FLOAT4_E2M1FN, FLOAT8_E8M0FNU, INT8 } from './dtypes.js';
import { integerFormat, type Format } from './format.js';

/** So many bits, from a place that is counted from the start of a block. */
export type Field = readonly [bit: number, width: number];

/** A number in a block. Its fields are joined from the lowest bits up. */
export interface Stored {
  readonly format: Format;
  readonly fields: readonly Field[];
  /** Taken off an integer. */
  readonly zero?: number;
  /** ggml's MXFP4 doubles its elements, which drops -0, and halves its scale, which makes 0xFF a number. */
  readonly adjusted?: 'doubled' | 'halved';
  /** The whole number that each code stands for, where they are not evenly spaced. The first is the lowest. */
  readonly levels?: readonly number[];
}

export type Factor = Stored | number;

/** A run of blocks. An element's value is `code · scale + min`, where the last two are products of factors. */
export interface Layout {
  readonly name: string;
  /** The elements and bytes of a block. */
  readonly size: number;
  readonly bytes: number;
  /** How many elements share a scale. */
  readonly group: number;
  /** How many elements on the same bits of the next byte are. */
  readonly byteStep: number;
  code(element: number): Stored;
  scale?(group: number): Factor[];
  min?(group: number): Factor[];
}

/** Whether a byte's first element is its lowest bit or its highest. */
export type BitOrder = 'little' | 'big';
export const BIT_ORDERS: readonly BitOrder[] = ['little', 'big'];

const at = (byte: number, shift: number, width: number): Field => [8 * byte + shift, width];
const half = (byte: number): Stored => ({ format: FLOAT16, fields: [at(byte, 0, 16)] });
const signedByte = (byte: number): Stored => ({ format: INT8, fields: [at(byte, 0, 8)] });

function unsigned(fields: Field[], zero = 0): Stored {
  const bits = fields.reduce((total, [, width]) => total + width, 0);
  return { format: integerFormat(`uint${bits}`, bits, false), fields, zero };
}

/** ggml's packing: `run` elements take the lowest bits of so many bytes, the next `run` the bits above, and so on. */
function layered(byte: number, run: number, width: number, index: number): Field {
  const [layer, layers] = [Math.floor(index / run), 8 / width];
  return at(byte + Math.floor(layer / layers) * run + (index % run), (layer % layers) * width, width);
}

/** Codes side by side, as a tensor holds them. Any scales are kept apart. */
export function elementLayout(format: Format, size = 32): Layout {
  const bits = format.storageBits;
  return {
    name: format.name,
    size,
    bytes: (size * bits) / 8,
    group: size,
    byteStep: 8 / bits,
    code: (element) => ({ format, fields: [[element * bits, bits]] }),
  };
}

/** Codes side by side that stand for levels, which are given from the lowest above zero and are mirrored below it. */
export function levelsLayout(name: string, positive: readonly number[]): Layout {
  const levels = [...positive.map((level) => -level).reverse(), ...positive];
  const bits = Math.log2(levels.length);
  return {
    name,
    size: 32,
    bytes: 4 * bits,
    group: 32,
    byteStep: 8 / bits,
    code: (element) => ({ ...unsigned([[element * bits, bits]]), levels }),
  };
}

export function binaryLayout(order: BitOrder): Layout {
  return {
    name: `binary.${order}`,
    size: 32,
    bytes: 4,
    group: 32,
    byteStep: 8,
    code: (element) => unsigned([[order === 'big' ? element ^ 7 : element, 1]]),
    scale: () => [2],
    min: () => [-1],
  };
}

/** The 6-bit scales (`which` is 0) and mins (1) of q4_k and q5_k. */
function sixBits(group: number, which: 0 | 1): Stored {
  const byte = 4 + 4 * which + group;
  return unsigned(group < 4 ? [at(byte, 0, 6)] : [at(8 + group, 4 * which, 4), at(byte - 4, 6, 2)]);
}

const SMALL = { size: 32, group: 32, byteStep: 1, scale: () => [half(0)] };
const SMALL_WITH_MIN = { ...SMALL, min: () => [half(2)] };
const K_SIXTEENS = { size: 256, group: 16, byteStep: 1 };
const K_WITH_MINS = {
  size: 256,
  group: 32,
  byteStep: 1,
  scale: (group: number) => [half(0), sixBits(group, 0)],
  min: (group: number) => [half(2), sixBits(group, 1), -1],
};

const IQ4_LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const iq4 = (byte: number, index: number): Stored => ({
  ...unsigned([layered(byte, 16, 4, index)]),
  levels: IQ4_LEVELS,
});

export const GGML_LAYOUTS: readonly Layout[] = [
  { name: 'q8_0', ...SMALL, bytes: 34, code: (i) => signedByte(2 + i) },
  { name: 'q4_0', ...SMALL, bytes: 18, code: (i) => unsigned([layered(2, 16, 4, i)], 8) },
  { name: 'q4_1', ...SMALL_WITH_MIN, bytes: 20, code: (i) => unsigned([layered(4, 16, 4, i)]) },
  { name: 'q5_0', ...SMALL, bytes: 22, code: (i) => unsigned([layered(6, 16, 4, i), at(2, i, 1)], 16) },
  { name: 'q5_1', ...SMALL_WITH_MIN, bytes: 24, code: (i) => unsigned([layered(8, 16, 4, i), at(4, i, 1)]) },
  {
    name: 'q2_k',
    ...K_SIXTEENS,
    bytes: 84,
    code: (i) => unsigned([layered(16, 32, 2, i)]),
    scale: (group) => [half(80), unsigned([at(group, 0, 4)])],
    min: (group) => [half(82), unsigned([at(group, 4, 4)]), -1],
  },
  {
    name: 'q3_k',
    ...K_SIXTEENS,
    bytes: 110,
    code: (i) => unsigned([layered(32, 32, 2, i), layered(0, 32, 1, i)], 4),
    scale: (group) => [half(108), unsigned([layered(96, 8, 4, group), layered(104, 4, 2, group)], 32)],
  },
  { name: 'q4_k', ...K_WITH_MINS, bytes: 144, code: (i) => unsigned([layered(16, 32, 4, i)]) },
  { name: 'q5_k', ...K_WITH_MINS, bytes: 176, code: (i) => unsigned([layered(48, 32, 4, i), layered(16, 32, 1, i)]) },
  {
    name: 'q6_k',
    ...K_SIXTEENS,
    bytes: 210,
    code: (i) => unsigned([layered(0, 64, 4, i), layered(128, 32, 2, i)], 32),
    scale: (group) => [half(208), signedByte(192 + group)],
  },
  { name: 'iq4_nl', ...SMALL, bytes: 18, code: (i) => iq4(2, i) },
  {
    name: 'iq4_xs',
    size: 256,
    group: 32,
    byteStep: 1,
    bytes: 136,
    code: (i) => iq4(8, i),
    scale: (group) => [half(0), unsigned([at(4, 4 * group, 4), at(2, 2 * group, 2)], 32)],
  },
  {
    name: 'mxfp4_ggml',
    ...SMALL,
    bytes: 17,
    code: (i) => ({ format: FLOAT4_E2M1FN, fields: [layered(1, 16, 4, i)], adjusted: 'doubled' }),
    scale: () => [{ format: FLOAT8_E8M0FNU, fields: [at(0, 0, 8)], adjusted: 'halved' }],
  },
];
