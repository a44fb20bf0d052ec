import type { Format } from './format.js';

/** Which neighbour a value between two representable ones becomes. */
export type Rounding = 'nearest-even' | 'nearest-away' | 'toward-zero' | 'up' | 'down' | 'stochastic';
/** What a value past the largest finite one becomes. */
export type Overflow = 'nonfinite' | 'saturate' | 'throw';

export const ROUNDINGS: readonly Rounding[] = [
  'nearest-even',
  'nearest-away',
  'toward-zero',
  'up',
  'down',
  'stochastic',
];
export const OVERFLOWS: readonly Overflow[] = ['nonfinite', 'saturate', 'throw'];

export interface RoundingRule {
  readonly rounding: Rounding;
  readonly overflow: Overflow;
}

export function defaultRule(target: Format): RoundingRule {
  return { rounding: 'nearest-even', overflow: target.kind === 'float' ? 'nonfinite' : 'saturate' };
}
