/** Reads and writes the numbers of a block, one block to a lane. */
import { powerOfTwo, times } from '../../core/numbers.js';
import { FLOAT32, FLOAT4_E2M1FN } from '../../formats/dtypes.js';
import type { Factor, Field, Stored } from '../../formats/layouts.js';
import { decode as valueOfCode } from '../../formats/reference.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { valuesAs } from '../codecs/convert.js';
import { decode } from '../codecs/decode.js';

const EACH_BYTE = 0x01010101;
/** Moves bit i of a nibble to the lowest place of byte i. */
const SPREAD_BITS = 0x00204081;

const ones = (width: number): number => powerOfTwo(width) - 1;

/** The fields of each, joined from the lowest bits up. */
function join(b: Expressions, fields: readonly Field[], read: (field: Field, at: number) => Value): Value {
  let filled = 0;
  return fields
    .map((field, at) => b.shl(read(field, at), (filled += field[1]) - field[1]))
    .reduce((low, high) => b.or(low, high));
}

/** What an integer's code exceeds its value by, once it is read as unsigned. */
function excessOf({ format, zero = 0 }: Stored): number {
  return zero + (format.signed ? 1 << (format.bits - 1) : 0);
}

/** A number as a byte, which is what dot products take: its value is `(byte - excess) · unit`. */
export interface ByteForm {
  readonly excess: number;
  readonly unit: number;
  readonly largest: number;
  /** The byte for each code, where that is not the code itself. */
  readonly table?: readonly number[];
}

const tableOf = (levels: readonly number[]): number[] => times(16, (code) => (levels[code] ?? levels[0]) - levels[0]);

/** The level that a code stands for, as float32. The lane's other bytes are 0, and so is their entry. */
export function levelOf(b: Expressions, levels: readonly number[], code: Value): Value {
  return b.op('toFloat', b.add(b.lookup(code, tableOf(levels)), levels[0]));
}

/** With `signed`, for a product of signed bytes: those that could pass 127 are made 128 less. */
export function byteFormOf(stored: Stored, signed = false): ByteForm | undefined {
  const { format, adjusted, levels } = stored;
  if (levels) {
    const [excess, largest, table] = [-levels[0], levels.at(-1)! - levels[0], tableOf(levels)];
    if (!signed || largest <= 127) return { excess, unit: 1, largest, table };
    return { excess: excess - 128, unit: 1, largest: 127, table: table.map((byte) => byte ^ 128) };
  }
  if (format.kind === 'integer' && format.bits === 8 && signed)
    return { excess: excessOf(stored) - 128, unit: 1, largest: 127 };
  if (format.kind === 'integer' && format.bits <= 8)
    return { excess: excessOf(stored), unit: 1, largest: ones(format.bits) };
  if (format !== FLOAT4_E2M1FN) return undefined;
  // Its values are whole numbers of halves.
  const excess = 2 * Number(format.max);
  const table = times(16, (code) => 2 * Number(valueOfCode(code, format)) + excess);
  return { excess, unit: adjusted === 'doubled' ? 1 : 0.5, largest: 2 * excess, table };
}

export class FieldReader {
  readonly #known = new Map<string, Value>();

  /** `word` gives the words of a run in which this block starts at `firstBit`. */
  constructor(
    private readonly b: Expressions,
    private readonly word: (index: number) => Value,
    private readonly firstBit: number,
  ) {}

  /** A number, as float32. */
  value(stored: Stored): Value {
    const { b } = this;
    const { format, fields, zero = 0, adjusted, levels } = stored;
    if (levels) return levelOf(b, levels, this.#bits(fields[0]));
    const small = format.kind === 'integer' && format.bits <= 8 && fields.length === 1;
    if (small && this.#shiftOf(fields[0], 16) + format.bits <= 16) return this.#smallInteger(stored);
    const codes = join(b, fields, (field) => this.#bits(field));
    if (adjusted === 'halved') {
      const subnormal = b.shl(b.add(codes, 1), FLOAT32.mantissaBits - 2);
      return b.bitcast(b.select(b.lt(codes, 2), subnormal, b.shl(b.sub(codes, 1), FLOAT32.mantissaBits)), 'f32');
    }
    const lanes = decode(b, format, codes);
    if (format.kind !== 'float' && format.bits < 32)
      return b.op('toFloat', zero === 0 ? lanes.value : b.sub(lanes.value, zero));
    const value = valuesAs(b, lanes, FLOAT32);
    return adjusted === 'doubled' ? b.add(b.add(value, value), 0) : value;
  }

  product(factors: readonly Factor[]): Value {
    const { b } = this;
    return factors
      .map((factor) =>
        typeof factor === 'number'
          ? b.constant('f32', factor)
          : this.#remember(factor.fields.join(), () => this.value(factor)),
      )
      .reduce((left, right) => b.mul(left, right));
  }

  /** Four numbers as the bytes of a word, each in its `ByteForm`. */
  quad(four: readonly Stored[], signed = false): Value {
    const { b } = this;
    const [{ format, fields }, second] = four;
    const codes = join(b, fields, (field, at) => {
      const [bit, width] = field;
      if (second.fields[at][0] === bit + 1) return b.and(b.mul(this.#bits([bit, 4]), SPREAD_BITS), EACH_BYTE);
      const shift = this.#shiftOf(field, 8);
      const bytes = this.#remember(`bytes ${bit - shift}`, () => this.#bits([bit - shift, 32]));
      return width === 8 ? bytes : b.and(b.shr(bytes, shift), ones(width) * EACH_BYTE);
    });
    const { table } = byteFormOf(four[0], signed)!;
    if (table) return b.lookup(codes, table);
    const flips = format.signed !== (signed && format.bits === 8);
    return flips ? b.xor(codes, powerOfTwo(format.bits - 1) * EACH_BYTE) : codes;
  }

  /** Leaves the bits where they are, under the exponent at which they count as whole numbers. */
  #smallInteger(stored: Stored): Value {
    const { b } = this;
    const { format, fields } = stored;
    const shift = this.#shiftOf(fields[0], 16);
    const start = this.firstBit + fields[0][0] - shift;
    const halfWord = this.#remember(`half ${start}`, () => b.shr(this.#word(Math.floor(start / 32)), start % 32));
    const exponent = FLOAT32.mantissaBits - shift;
    const flipped = format.signed ? 1 << (shift + format.bits - 1) : 0;
    const bits = b.op('andXor', halfWord, ones(format.bits) << shift, ((FLOAT32.bias + exponent) << 23) | flipped);
    return b.sub(b.bitcast(bits, 'f32'), powerOfTwo(exponent) + excessOf(stored));
  }

  #bits(field: Field): Value {
    const { b } = this;
    const [index, shift, width] = [Math.floor((this.firstBit + field[0]) / 32), this.#shiftOf(field, 32), field[1]];
    let bits = b.shr(this.#word(index), shift);
    if (shift + width > 32) bits = b.or(bits, b.shl(this.#word(index + 1), 32 - shift));
    return shift + width === 32 || width === 32 ? bits : b.and(bits, ones(width));
  }

  #shiftOf([bit]: Field, within: number): number {
    return (this.firstBit + bit) % within;
  }

  #word(index: number): Value {
    return this.#remember(`word ${index}`, () => this.word(index));
  }

  #remember(key: string, make: () => Value): Value {
    if (!this.#known.has(key)) this.#known.set(key, make());
    return this.#known.get(key)!;
  }
}

/** Gathers a block's words. */
export class FieldWriter {
  readonly words: Value[] = [];

  constructor(private readonly b: Expressions) {}

  /** Bits of `codes` above the fields' are ignored. No field crosses a word. */
  put({ fields }: Pick<Stored, 'fields'>, codes: Value): void {
    const { b, words } = this;
    let done = 0;
    for (const [bit, width] of fields) {
      const [index, part] = [Math.floor(bit / 32), b.shr(codes, done)];
      const placed = b.shl((bit % 32) + width === 32 ? part : b.and(part, ones(width)), bit % 32);
      words[index] = words[index] ? b.or(words[index], placed) : placed;
      done += width;
    }
  }
}
