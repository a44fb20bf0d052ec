/** Turns instructions over hardware registers into words, by the table in `forms.ts`. */
import type { Label, Line } from '../instruction.js';
import { FORMS } from './forms.js';

/** Where an operand goes in a word. It holds `sign · (value - origin) / unit`. */
export interface Field {
  readonly shift: number;
  readonly bits: number;
  readonly unit?: number;
  readonly origin?: number;
  readonly sign?: -1;
  /** It is a signed distance from the instruction. */
  readonly relative?: boolean;
}

const offset = (unit: number): Field => ({ shift: 10, bits: 12, unit });

/** By the names that templates use. */
export const FIELDS: Readonly<Record<string, Field>> = {
  d: { shift: 0, bits: 5 },
  n: { shift: 5, bits: 5 },
  t: { shift: 10, bits: 5 },
  m: { shift: 16, bits: 5 },
  amount: { shift: 10, bits: 6 },
  ...Object.fromEntries([1, 2, 4, 8, 16].map((unit) => [`by${unit}`, offset(unit)])),
  half: { shift: 5, bits: 16 },
  place: { shift: 21, bits: 2, unit: 16 },
  left32: { shift: 16, bits: 5 },
  left64: { shift: 16, bits: 6 },
  right32: { shift: 16, bits: 5, origin: 32, sign: -1 },
  right64: { shift: 16, bits: 6, origin: 64, sign: -1 },
  near: { shift: 5, bits: 19, unit: 4, relative: true },
  far: { shift: 0, bits: 26, unit: 4, relative: true },
};

const known = new Map<string, Field[]>();

export function fieldsOf(mnemonic: string): Field[] {
  if (!FORMS[mnemonic]) throw new Error(`no AArch64 encoding for ${mnemonic}`);
  if (!known.has(mnemonic))
    known.set(
      mnemonic,
      Array.from(FORMS[mnemonic][1].matchAll(/<(\w+)>/g), ([, name]) => FIELDS[name]),
    );
  return known.get(mnemonic)!;
}

export function encode(mnemonic: string, values: readonly number[]): number {
  return fieldsOf(mnemonic).reduce((word, { shift, bits, unit = 1, origin = 0, sign = 1, relative }, at) => {
    const held = (sign * (values[at] - origin)) / unit;
    const lowest = relative ? -(2 ** (bits - 1)) : 0;
    if (!(Number.isInteger(held) && held >= lowest && held < lowest + 2 ** bits))
      throw new Error(`${mnemonic} cannot hold ${values[at]}`);
    return (word | ((held & (2 ** bits - 1)) << shift)) >>> 0;
  }, FORMS[mnemonic][0]);
}

/** A memory operand is a place among the constants, which lie right before the code. */
export function assemble(lines: readonly Line[], constantBytes: number): Uint8Array {
  const labels = new Map<Label, number>();
  let bytes = 0;
  for (const line of lines) {
    if (line.kind === 'label') labels.set(line, bytes);
    else bytes += 4;
  }
  const words = lines
    .filter((line) => line.kind === 'instruction')
    .map(({ mnemonic, operands }, at) => {
      const values = operands.map((operand) => {
        if (operand.kind === 'register') return operand.register.number!;
        if (operand.kind === 'immediate') return Number(operand.value);
        return (operand.kind === 'label' ? labels.get(operand)! : operand.offset - constantBytes) - 4 * at;
      });
      return encode(mnemonic, values);
    });
  return new Uint8Array(Uint32Array.from(words).buffer);
}
