import { product } from '../src/core/numbers.js';

/** Any tensor as rows along its last axis. */
export function matrixOf(shape: readonly number[]): { rows: number; columns: number } {
  return { rows: product(shape.slice(0, -1)), columns: shape.at(-1) ?? 1 };
}
