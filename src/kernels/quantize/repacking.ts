/**
 * Takes ggml's blocks apart and puts them together, for a caller that chooses their numbers itself. A group's scale is a factor
 * of its own times a unit, which its block shares or which is 1, and so is its min. A block's factors go as four runs of float32
 * with a value for each group: the scales' units, their own factors, and the same for the mins.
 */
import { times } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import type { Factor, Layout, Stored } from '../../formats/layouts.js';
import { convert } from '../codecs/convert.js';
import { Elements } from './elements.js';
import type { Encoder } from './encode.js';
import { FieldReader } from './fields.js';
import { gridOf } from './grid.js';

export interface Factors {
  readonly unit?: Stored;
  readonly own?: Stored;
  /** What their product is multiplied by. */
  readonly constant: number;
}

export function splitFactors(factors: readonly Factor[] = []): Factors {
  const stored = factors.filter((factor) => typeof factor !== 'number');
  const constant = factors.reduce<number>(
    (product, factor) => (typeof factor === 'number' ? product * factor : product),
    1,
  );
  return { unit: stored.at(-2), own: stored.at(-1), constant };
}

function fieldsOf(layout: Layout): (Stored | undefined)[] {
  return (['scale', 'min'] as const).flatMap((kind) => {
    const groups = times(layout.size / layout.group, (group) => splitFactors(layout[kind]?.(group)));
    return [...groups.map(({ unit }) => unit), ...groups.map(({ own }) => own)];
  });
}

/** From a block's bytes, which are padded to `size` words, to its factors. One that it lacks is 1. */
export function factorReader(layout: Layout): Encoder {
  const fields = fieldsOf(layout);
  const size = 2 ** Math.ceil(Math.log2(layout.bytes / 4));
  return {
    name: `${layout.name}.readFactors`,
    size,
    bytes: 4 * fields.length,
    fit(b, values, block) {
      const words = new Elements(b, values, size);
      const reader = new FieldReader(b, (index) => b.bitsOf(words.at(index)), 0);
      fields.forEach((field, at) => (block.words[at] = b.bitsOf(field ? reader.value(field) : b.constant('f32', 1))));
      return undefined;
    },
  };
}

/** From factors that their fields hold exactly, to a block whose other bits are 0. */
export function factorWriter(layout: Layout): Encoder {
  const fields = fieldsOf(layout);
  return {
    name: `${layout.name}.writeFactors`,
    size: fields.length,
    bytes: layout.bytes,
    fit(b, values, block) {
      const factors = new Elements(b, values, fields.length);
      fields.forEach((field, at) => {
        if (!field) return;
        const [{ format, zero = 0 }, value] = [field, factors.at(at)];
        const isFloat = format.kind === 'float';
        block.put(
          field,
          isFloat ? convert(b, { format: FLOAT32, value }, format).codes : b.add(b.op('truncate', value), zero),
        );
      });
      return undefined;
    },
  };
}

/** The same from the levels that its codes stand for. */
export function levelWriter(layout: Layout): Encoder {
  return {
    name: `${layout.name}.writeLevels`,
    size: layout.size,
    bytes: layout.bytes,
    fit(b, values, block) {
      const [levels, grid] = [new Elements(b, values, layout.size), gridOf(b, layout.code(0))];
      for (let at = 0; at < layout.size; at++) block.put(layout.code(at), grid.code(levels.at(at)));
      return undefined;
    },
  };
}
