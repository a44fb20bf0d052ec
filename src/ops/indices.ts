/** The shape that indices give, and the errors for those that are out of range, on any device. */
import { DemitensorError } from '../core/errors.js';
import type { Scalar } from '../formats/reference.js';
import type { Spec } from './shapes.js';

export function takenShape(operation: string, [table, indices]: readonly Spec[], axis: number): number[] {
  if (indices.format.kind !== 'integer') {
    throw new DemitensorError(
      'INVALID_DTYPE',
      `${operation}: indices must have an integer dtype, not ${indices.format.name}`,
    );
  }
  return table.shape.toSpliced(axis, 1, ...indices.shape);
}

/** The error for an index that is not from `lowest` to under `size`. */
export function outsideAxis(
  operation: string,
  index: unknown,
  axis: number,
  [lowest, size]: readonly number[],
): DemitensorError {
  const accepted = size === 0 ? 'is empty' : `takes ${lowest} to ${size - 1}`;
  const padding =
    lowest === 0 && Number(index) < 0
      ? '; indices in a tensor do not count from the end, and -1 from search stands for no row'
      : '';
  return new DemitensorError(
    'INDEX_OUT_OF_RANGE',
    `${operation}: index ${String(index)} is outside axis ${axis}, which ${accepted}${padding}`,
  );
}

export function outsideRange(operation: string, name: string, most: number, value?: Scalar): DemitensorError {
  return new DemitensorError(
    'INDEX_OUT_OF_RANGE',
    `${operation}: ${name} must be from 0 to ${most}${value === undefined ? '' : `, not ${value}`}`,
  );
}
