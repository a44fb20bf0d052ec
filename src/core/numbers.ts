/** Arithmetic on sizes. It uses no bit operators, since sizes pass 2^32. */

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function product(values: readonly number[]): number {
  return values.includes(0) ? 0 : values.reduce((total, value) => total * value, 1);
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}

export function greatestCommonDivisor(first: number, second: number): number {
  return second === 0 ? first : greatestCommonDivisor(second, first % second);
}

/** `[make(0), …, make(count - 1)]` */
export function times<T>(count: number, make: (index: number) => T): T[] {
  const items: T[] = [];
  for (let index = 0; index < count; index++) items.push(make(index));
  return items;
}

const POWERS_OF_TWO = new Float64Array(2098);
for (let index = 0, power = Number.MIN_VALUE; index < POWERS_OF_TWO.length; index++, power *= 2) {
  POWERS_OF_TWO[index] = power;
}

/** Exactly 2^exponent, for -1074 to 1023. The language lets `**` be inexact, and some engines' is. */
export function powerOfTwo(exponent: number): number {
  return POWERS_OF_TWO[exponent + 1074];
}
