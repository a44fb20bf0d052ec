import { checkInteger, invalidArgument } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { powerOfTwo, product, times } from '../core/numbers.js';
import type { Format } from '../formats/format.js';

export const MOST_AXES = 32;
/** Keeps every offset exact in a double, even counted in bits. */
const MOST_ELEMENTS = powerOfTwo(46);

export function invalidShape(operation: string, problem: string): DemitensorError {
  return new DemitensorError('INVALID_SHAPE', `${operation}: ${problem}`);
}

export function sameShape(left: readonly number[], right: readonly number[]): boolean {
  return left.length === right.length && left.every((size, axis) => size === right[axis]);
}

export function checkSize(operation: string, shape: readonly number[]): void {
  if (shape.length > MOST_AXES)
    throw new DemitensorError('TOO_LARGE', `${operation}: a tensor has at most ${MOST_AXES} axes`);
  if (shape.reduce((total, size) => total * (size || 1), 1) > MOST_ELEMENTS) {
    throw new DemitensorError('TOO_LARGE', `${operation}: shape ${show(shape)} is over the limit of 2^46 elements`);
  }
}

/** Copies a user's shape. Given how many elements there are, it must hold them, and one size may be -1. */
export function readShape(operation: string, value: unknown, elements?: number): number[] {
  if (!Array.isArray(value)) throw invalidShape(operation, `shape must be an array of sizes, not ${show(value)}`);
  const shape = times(Math.min(value.length, MOST_AXES + 1), (axis) => value[axis] as number);
  const unknown = elements === undefined ? -1 : shape.indexOf(-1);
  if (!shape.every((size, axis) => axis === unknown || (Number.isSafeInteger(size) && size >= 0))) {
    const accepted = `whole numbers from 0 up${elements === undefined ? '' : ', and at most one -1'}`;
    throw invalidShape(operation, `shape ${show(shape)} must hold ${accepted}`);
  }
  const resolved = shape.map((size, axis) => (axis === unknown ? elements! / product(shape.with(axis, 1)) : size + 0));
  if (elements !== undefined && (!resolved.every(Number.isInteger) || product(resolved) !== elements)) {
    throw invalidShape(operation, `shape ${show(shape)} does not fit ${elements} elements`);
  }
  checkSize(operation, resolved);
  return resolved;
}

/** An axis from the front. Negative ones count from the end. */
export function readAxis(operation: string, value: unknown, rank: number): number {
  if (rank === 0) throw invalidArgument(operation, 'the tensor', 'of rank 1 or more', []);
  return (checkInteger(operation, 'axis', value, -rank, rank - 1) + rank) % rank;
}

/** NumPy's rule, or `undefined` where the shapes do not broadcast. */
export function broadcastShapes(left: readonly number[], right: readonly number[]): readonly number[] | undefined {
  if (right.length === 0 || sameShape(left, right)) return left;
  const rank = Math.max(left.length, right.length);
  const shape = times(rank, (axis) => {
    const [a, b] = [left.at(axis - rank) ?? 1, right.at(axis - rank) ?? 1];
    return a === 1 ? b : b === 1 || a === b ? a : -1;
  });
  return shape.includes(-1) ? undefined : shape;
}

export function checkBroadcastsTo(
  operation: string,
  name: string,
  own: readonly number[],
  shape: readonly number[],
): void {
  if (sameShape(broadcastShapes(own, shape) ?? [-1], shape)) return;
  throw invalidShape(operation, `${name}, of shape ${show(own)}, must broadcast to ${show(shape)}`);
}

export function reducedShape(shape: readonly number[], axes: readonly number[]): number[] {
  return shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
}

/** What is known of a value without its elements. An interpreter's values carry more: eager ones are `View`s. */
export interface Spec {
  readonly format: Format;
  readonly shape: readonly number[];
  /** A JavaScript number, which has no say in the result's dtype. */
  readonly weak?: boolean;
}
