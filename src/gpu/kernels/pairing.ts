/** What a product's sums are made of. */
export interface Pairing {
  readonly type: 'f32' | 'u32';
  /** Adds the term of two values to a sum, in WGSL. All three are scalars, or vectors of one size. */
  add(sum: string, left: string, right: string): string;
}

export const PRODUCTS: Pairing = { type: 'f32', add: (sum, left, right) => `fma(${left}, ${right}, ${sum})` };

/** They wrap. */
export const INTEGER_PRODUCTS: Pairing = { type: 'u32', add: (sum, left, right) => `${sum} + ${left} * ${right}` };

export const SQUARED_DIFFERENCES: Pairing = {
  type: 'f32',
  add: (sum, left, right) => `fma(${left} - ${right}, ${left} - ${right}, ${sum})`,
};

export const DIFFERING_BITS: Pairing = {
  type: 'u32',
  add: (sum, left, right) => `${sum} + countOneBits(${left} ^ ${right})`,
};
