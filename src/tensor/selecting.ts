/** Operations that choose elements: by a condition, by index or by rank. */
import { checkFlag, checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { INT32, INT64 } from '../formats/dtypes.js';
import { rowMajorStrides } from '../kernels/view.js';
import { positionViews, scalarView } from '../ops/buffers.js';
import { required, type Refusal } from '../ops/checks.js';
import { converted, positionIn } from '../ops/convert.js';
import { outsideAxis, outsideRange, takenShape } from '../ops/indices.js';
import type { Spec } from '../ops/shapes.js';
import { topIndices } from '../ops/scans.js';
import { broadcastShapes, invalidShape, readAxis, sameShape } from '../ops/shapes.js';
import { elementAt } from '../ops/totals.js';
import { update } from '../ops/update.js';
import { withShape } from '../ops/views.js';
import { composite } from './composite.js';
import { applyOp, valueIn, valueOf, wrap } from './handles.js';
import { viewOfNested } from './nested.js';
import type { AxisOptions, OutOptions } from './options.js';
import { as, checkIndexable } from './reductions.js';
import type { Tensor } from './tensor.js';
import { formatOfArray } from './typed-arrays.js';

/** An integer tensor, or whole numbers. Negative numbers count from the end, and are an error in a tensor. */
export type Indices = Tensor | number | ArrayLike<number | bigint>;

/** For `update`. */
export interface UpdateOptions extends AxisOptions {
  /** Where on the axis the values start: a number, which counts from the end if it is negative, or an integer tensor of one element. */
  at: number | Tensor;
}

/** For `topk`. */
export interface TopKOptions extends AxisOptions {
  /** False for the smallest. */
  largest?: boolean;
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
  return { values: elementsAt(x, indices, axis), indices };
}

/** The elements are taken from the flattened tensor, which also gives them their gradient. The indices lie within the axis. */
function elementsAt(x: Tensor, indices: Tensor, axis: number): Tensor {
  const strides = rowMajorStrides(x.shape);
  const format = x.size <= INT32.max ? INT32 : INT64;
  const rowStarts = wrap(positionIn(format, positionViews(x.shape.with(axis, 1), 0, strides.with(axis, 0))));
  return x.reshape([x.size]).take(as(indices, format).mulAdd(x.size && strides[axis], rowStarts));
}

export function gather(x: Tensor, indices: Tensor, options?: AxisOptions & OutOptions): Tensor {
  const operation = 'gather';
  const { axis: asked = -1, out } = readOptions(operation, options, ['axis', 'out']);
  const inputs = [valueOf(operation, 'the tensor', x), valueOf(operation, 'indices', indices)];
  const axis = readAxis(operation, asked, x.shape.length);
  takenShape(operation, inputs, axis);
  if (indices.shape.length !== x.shape.length || !broadcastShapes(x.shape.with(axis, 1), indices.shape)) {
    const rule = `must have the rank of ${show(x.shape)}, and broadcast with it on every axis but ${axis}`;
    throw invalidShape(operation, `indices of shape ${show(indices.shape)} ${rule}`);
  }
  const size = x.shape[axis];
  checkIndexable(operation, size);
  const refusal: Refusal = {
    code: 'INDEX_OUT_OF_RANGE',
    message: `${operation}: an index is outside axis ${axis}, of size ${size}`,
    explain: (values, good) =>
      outsideAxis(operation, elementAt(operation, values, wrap(good).argmin().item() as number).value, axis, [0, size]),
  };
  return composite({ operation, inputs, settings: [axis], out }, (table, places) => {
    const narrow = as(places, INT32);
    const [own, good] = [places, narrow.ge(0).and(narrow.lt(size))].map((each) => valueOf(operation, 'indices', each));
    return elementsAt(table, wrap(required(own, good, refusal)), axis);
  });
}

export function updated(x: Tensor, values: Tensor, options: UpdateOptions & OutOptions): Tensor {
  const operation = 'update';
  const { axis: asked = 0, at, out } = readOptions(operation, options, ['axis', 'at', 'out']);
  const [table, written] = [valueOf(operation, 'the tensor', x), valueOf(operation, 'the values', values)];
  const axis = readAxis(operation, asked, table.shape.length);
  const room = table.shape[axis] - written.shape[axis];
  if (
    written.shape.length !== table.shape.length ||
    room < 0 ||
    !sameShape(written.shape.with(axis, 0), table.shape.with(axis, 0))
  ) {
    throw invalidShape(
      operation,
      `the values must have shape ${show(table.shape)}, or be shorter on axis ${axis}, not ${show(written.shape)}`,
    );
  }
  if (written.format.kind === 'float' && table.format.kind !== 'float') {
    throw new DemitensorError(
      'INVALID_DTYPE',
      `${operation}: ${written.format.name} values would be rounded to ${table.format.name}; convert them first`,
    );
  }
  const position = readPosition(
    operation,
    'at',
    typeof at === 'number' && at < 0 && at >= -table.shape[axis] ? at + table.shape[axis] : at,
    room,
  );
  if (product(position.shape) !== 1)
    throw invalidShape(operation, `at must have one element, not shape ${show(position.shape)}`);
  return applyOp(update, [table, converted(written, table.format), withShape(position, [])], { axis }, out);
}

/** A whole number from 0 to `most`, or an integer tensor, which is left for the operation to check. */
export function readPosition(operation: string, name: string, position: unknown, most: number): Spec {
  const value = valueIn(position);
  if (value?.format.kind === 'integer') return value;
  if (value)
    throw new DemitensorError(
      'INVALID_DTYPE',
      `${operation}: ${name} must have an integer dtype, not ${value.format.name}`,
    );
  if (!Number.isSafeInteger(position))
    throw invalidArgument(operation, name, 'a whole number or an integer tensor', position);
  if ((position as number) < 0 || (position as number) > most)
    throw outsideRange(operation, name, most, position as number);
  return scalarView(position as number, most <= INT32.max ? INT32 : INT64);
}
