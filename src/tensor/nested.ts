/** Reads nested JavaScript arrays. */
import { invalidArgument } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { BOOL, FLOAT32, FLOAT64, INT64 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { round } from '../formats/reference.js';
import { defaultRule } from '../formats/rounding.js';
import type { View } from '../kernels/view.js';
import { allocate } from '../ops/buffers.js';
import { contiguousCopy } from '../ops/execute.js';
import { checkSize, invalidShape, MOST_AXES } from '../ops/shapes.js';
import { isElement, isValueOf } from './arguments.js';
import { checkHoldsValues, formatOfArray, typedArrayOver } from './typed-arrays.js';

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && formatOfArray(value) !== undefined);
}

/** Visits the elements in row-major order, checking that the arrays have the shape. */
function forElements(
  data: unknown,
  shape: readonly number[],
  format: Format,
  visit: (value: number | bigint, where: () => string) => void,
): void {
  const path: number[] = [];
  const where = (): string => (path.length === 0 ? 'the data' : `the item at ${show(path)}`);
  const walk = (item: unknown): void => {
    const axis = path.length;
    if (axis === shape.length) {
      if (isElement(item)) return visit(typeof item === 'boolean' ? Number(item) : item, where);
      if (!isList(item))
        throw invalidArgument('tensor', where(), 'a number, bigint, boolean, array or typed array', item);
    }
    if (!isList(item) || item.length !== shape[axis]) {
      const found = isList(item) ? `has length ${item.length}` : `is ${show(item)}`;
      throw invalidShape(
        'tensor',
        `the arrays are ragged: ${where()} ${found}, though the first ones give shape ${show(shape)}`,
      );
    }
    if (!Array.isArray(item)) checkHoldsValues(item, format);
    for (path.push(0); path[axis] < shape[axis]; path[axis]++) walk(item[path[axis]]);
    path.pop();
  };
  walk(data);
}

/** By default the first element decides the format: float32 for numbers, int64 for bigints, and bool. */
export function viewOfNested(data: unknown, asked: Format | undefined): View {
  const shape: number[] = [];
  let [first, row]: unknown[] = [data];
  for (; isList(first) && shape.length <= MOST_AXES; [row, first] = [first, first[0]]) shape.push(first.length);
  checkSize('tensor', shape);
  const format =
    asked ?? formatOfArray(row) ?? (typeof first === 'bigint' ? INT64 : typeof first === 'boolean' ? BOOL : FLOAT32);

  const integers = format.kind === 'integer' && format.bits === 64;
  const wide = allocate('tensor', { format: integers ? format : FLOAT64, shape });
  const values = typedArrayOver('tensor', wide);
  const rule = defaultRule(format);
  let count = 0;
  // A double would round a bigint once too often. Rounded to the format first, it passes through unchanged.
  forElements(data, shape, format, (value, where) => {
    if (!asked && format.kind !== 'float' && !isValueOf(format, value)) {
      const accepted = `a whole number from ${format.min} to ${format.max} (the first element gives ${format.name}; dtype chooses another)`;
      throw invalidArgument('tensor', where(), accepted, value);
    }
    values[count++] = integers || typeof value === 'bigint' ? round(value, format, rule).value : value;
  });
  return contiguousCopy('tensor', wide, format);
}
