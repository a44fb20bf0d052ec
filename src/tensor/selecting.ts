/** Operations that choose elements: by a condition, by index or by rank. */
import { FLOAT32, INT32, INT64 } from '../formats/dtypes.js';
import { rowMajorStrides } from '../kernels/view.js';
import { positionViews } from '../ops/buffers.js';
import * as comparisons from '../ops/comparisons.js';
import { positionIn } from '../ops/convert.js';
import type { Spec } from '../ops/op.js';
import { topIndices } from '../ops/scans.js';
import { readAxis } from '../ops/shapes.js';
import { checkFlag, checkInteger, invalidArgument, readOptions } from '../support/arguments.js';
import { viewOfNested } from './nested.js';
import type { AxisOptions, OutOptions } from './options.js';
import { as, checkIndexable } from './reductions.js';
import { applyOp, operandsOf, valueIn, valueOf, wrap, type Operand, type Tensor } from './tensor.js';
import { formatOfArray } from './typed-arrays.js';

/** An integer tensor, or whole numbers. Negative ones count from the end. */
export type Indices = Tensor | number | ArrayLike<number | bigint>;

/** For `topk`. */
export interface TopKOptions extends AxisOptions {
  /** False for the smallest. */
  largest?: boolean;
}

/**
 * `ifTrue` where the bool `condition` is true and `ifFalse` elsewhere. All three broadcast.
 * @example
 * ```ts
 * const x = tensor([-1, 2]);
 * where(x.gt(0), x, 0).toArray(); // => [0, 2]
 * ```
 */
export function where(condition: Tensor, ifTrue: Operand, ifFalse: Operand, options?: OutOptions): Tensor {
  const { out } = readOptions('where', options, ['out']);
  const inputs = [valueOf('where', 'the condition', condition), ...operandsOf('where', [ifTrue, ifFalse], FLOAT32)];
  return applyOp(comparisons.where, inputs, undefined, out);
}

export function readIndices(operation: string, indices: unknown): Spec {
  const value = valueIn(indices);
  if (value) return value;
  const list = Array.isArray(indices) || formatOfArray(indices) ? Array.from(indices as ArrayLike<unknown>) : undefined;
  for (const index of list ?? [indices]) {
    if (!Number.isSafeInteger(typeof index === 'bigint' ? Number(index) : index))
      throw invalidArgument(operation, 'indices', 'an integer tensor, or a flat list of safe integers', index);
  }
  const narrow = (list ?? [indices]).every((index) => Math.abs(Number(index)) <= INT32.max);
  return viewOfNested(list ?? indices, narrow ? INT32 : INT64);
}

export function topk(x: Tensor, k: unknown, asked?: TopKOptions): { values: Tensor; indices: Tensor } {
  const { axis: askedAxis = -1, largest = true } = readOptions('topk', asked, ['axis', 'largest']);
  const input = valueOf('topk', 'the input', x);
  const axis = readAxis('topk', askedAxis, input.shape.length);
  checkIndexable('topk', input.shape[axis]);
  const attrs = {
    axis,
    k: checkInteger('topk', 'k', k, 0, input.shape[axis]),
    largest: checkFlag('topk', 'largest', largest),
  };
  const indices = applyOp(topIndices, [input], attrs);
  // The values are taken from the flattened input, which also gives them their gradient.
  const strides = rowMajorStrides(input.shape);
  const format = x.size <= INT32.max ? INT32 : INT64;
  const rowStarts = wrap(positionIn(format, positionViews(indices.shape, 0, strides.with(axis, 0))));
  return { values: x.reshape([x.size]).take(as(indices, format).mulAdd(x.size && strides[axis], rowStarts)), indices };
}
