/** Operations that choose elements: by a condition, by index or by rank. */
import { FLOAT32, INT32, INT64 } from '../formats/dtypes.js';
import { rowMajorStrides } from '../kernels/view.js';
import { positionViews } from '../ops/buffers.js';
import * as comparisons from '../ops/comparisons.js';
import { positionIn } from '../ops/convert.js';
import { outsideAxis } from '../ops/indexing.js';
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

/** JavaScript numbers count from the end where they are negative. Those of a tensor are left for the operation to check. */
export function readIndices(operation: string, indices: unknown, shape: readonly number[], axis: number): Spec {
  const value = valueIn(indices);
  if (value) return value;
  const list = Array.isArray(indices) || formatOfArray(indices) ? Array.from(indices as ArrayLike<unknown>) : undefined;
  const size = shape[axis];
  const fromFront = (list ?? [indices]).map((given) => {
    const index = typeof given === 'bigint' ? Number(given) : (given as number);
    if (!Number.isSafeInteger(index))
      throw invalidArgument(operation, 'indices', 'an integer tensor, or a flat list of safe integers', given);
    if (index < -size || index >= size) throw outsideAxis(operation, index, axis, [-size, size]);
    return index < 0 ? index + size : index;
  });
  return viewOfNested(list ? fromFront : fromFront[0], size <= INT32.max ? INT32 : INT64);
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
