/** Random choices that several scenarios make. */
import { times } from '../../src/core/numbers.js';
import { ROUNDINGS } from '../../src/formats/rounding.js';
import { defineFloat } from '../../src/index.js';
import { FORMATS, named } from '../support/codes.js';
import type { Random } from '../support/random.js';

export const sometimes = (random: Random, oneIn = 2) => random.integer(1, oneIn) === 1;

/** From 1 to `most`. Each order of size is as likely, and many lie beside a power of two, where blocks end. */
export function someSize(random: Random, most: number) {
  const power = 2 ** random.integer(0, Math.ceil(Math.log2(most)));
  const size = sometimes(random, 3) ? power + random.integer(-1, 1) : random.integer(Math.ceil(power / 2), power);
  return Math.max(1, Math.min(size, Math.floor(most)));
}

/** So many sizes, whose product is at most `most`. */
export function someSizes(random: Random, count: number, most: number) {
  const sizes: number[] = [];
  for (let room = most; sizes.length < count;) {
    const size = sizes.length === count - 1 ? Math.ceil(room / random.integer(1, 4)) : someSize(random, room);
    sizes.splice(random.integer(0, sizes.length), 0, Math.min(size, Math.floor(room)));
    room /= Math.min(size, Math.floor(room));
  }
  return sizes;
}

/** Mostly small and now and then empty, but sometimes near `most` elements, which threads share. */
export function someShape(random: Random, most: number) {
  const rank = random.pick([0, 1, 1, 2, 2, 2, 3, 3, 4]);
  const shape = someSizes(random, rank, sometimes(random, 6) ? most : someSize(random, Math.min(most, 4096)));
  return times(rank, (axis) => (sometimes(random, 40) ? 0 : shape[axis]));
}

export function someFormat(random: Random) {
  if (sometimes(random, 3)) return named(random.pick(['float32', 'bfloat16', 'float16', 'int8']));
  if (!sometimes(random, 12)) return random.pick(FORMATS);
  return named(defineFloat({ exponentBits: random.integer(2, 8), mantissaBits: random.integer(1, 22) }));
}

/** The options of a rounding mode. Noise is drawn on both sides of index 2^32. */
export function someRounding(random: Random) {
  const rounding = random.pick(ROUNDINGS);
  if (rounding !== 'stochastic') return { rounding };
  return { rounding, seed: random.uint32(), offset: random.pick([0, 5, 2 ** 32 - 9]) };
}
