/** Checks the ids, vectors and data that an index is given. */
import { invalidArgument, isPlainObject } from '../core/arguments.js';
import { typedArrayName } from '../core/buffers.js';
import { DemitensorError, show } from '../core/errors.js';
import { isInstance } from '../core/realms.js';
import { isRowId } from '../io/ids.js';
import { MOST_LEVELS } from '../io/json.js';
import { invalidShape } from '../ops/shapes.js';
import { tensor, type TensorData } from '../tensor/creation.js';
import { QuantizedTensor } from '../tensor/quantized.js';
import { Tensor } from '../tensor/tensor.js';
import type { Population } from './rows/centre.js';
import { peaksOf } from './rows/finer.js';
import { packTexts, utf8Length, type Texts } from './rows/texts.js';
import type { Settings } from './settings.js';

const [MOST_ID_BYTES, MOST_DATA_BYTES] = [1 << 12, 1 << 17];
const IDS_AT_A_TIME = 1 << 12;

/** A character takes at most three bytes, so most texts need no counting. */
const isLonger = (text: string, bytes: number): boolean => 3 * text.length > bytes && utf8Length(text) > bytes;

/** A copy, so that the caller may reuse its own. A lone string is refused, or its characters would pass for ids. */
export function readIdList(operation: string, ids: unknown): unknown[] {
  if (Array.isArray(ids) || isInstance(ids, Set)) return Array.from(ids as Iterable<unknown>);
  throw invalidArgument(operation, 'the ids', 'an array or a Set of strings and numbers', ids);
}

export function idText(operation: string, id: unknown): string {
  if (!isRowId(id)) throw invalidArgument(operation, 'each id', 'a string or a finite number', id);
  const text = JSON.stringify(id);
  if (!isLonger(text, MOST_ID_BYTES)) return text;
  throw new DemitensorError(
    'TOO_LARGE',
    `${operation}: the id ${show(id)} is over the limit of ${MOST_ID_BYTES} bytes`,
  );
}

/** Steps that each check and pack some of the ids. */
export function* packingSteps(operation: string, ids: readonly unknown[]): Generator<() => Texts> {
  for (let first = 0; first < ids.length; first += IDS_AT_A_TIME)
    yield () => packTexts(ids.slice(first, first + IDS_AT_A_TIME).map((id) => idText(operation, id)));
}

export const isJsonScalar = (value: unknown): boolean => isRowId(value) || typeof value === 'boolean' || value === null;

/** `JSON.stringify` would turn NaN into null, a Date into a string and a Map into nothing, without a word. */
function checkJson(value: unknown, row: number, depth: number): void {
  if (isJsonScalar(value)) return;
  if (depth === MOST_LEVELS) {
    const problem = `holds itself, or has over ${MOST_LEVELS} levels`;
    throw new DemitensorError('TOO_LARGE', `upsert: the data of row ${row} ${problem}`);
  }
  if (Array.isArray(value)) for (const item of value) checkJson(item, row, depth + 1);
  else if (isPlainObject(value)) for (const item of Object.values(value)) checkJson(item ?? null, row, depth + 1);
  else {
    const accepted = 'made of strings, finite numbers, booleans, null, arrays and plain objects';
    throw invalidArgument('upsert', `the data of row ${row}`, accepted, value);
  }
}

export function dataText(value: unknown, row: number): string {
  if (value === undefined) return '';
  checkJson(value, row, 0);
  const text = JSON.stringify(value);
  if (!isLonger(text, MOST_DATA_BYTES)) return text;
  const problem = `is over the limit of ${MOST_DATA_BYTES} bytes of JSON; keep a key to it instead`;
  throw new DemitensorError('TOO_LARGE', `upsert: the data of row ${row} ${problem}`);
}

const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && typedArrayName(value) !== undefined);

function rowsOfTensor(operation: string, given: Tensor | QuantizedTensor, dimensions: number): Population {
  const { shape } = given;
  if (shape.length > 2 || shape.at(-1) !== dimensions)
    throw invalidShape(operation, `the index has ${dimensions} dimensions, and was given the shape ${show(shape)}`);
  const matrix = shape.length === 2 ? given : given.to('float32').reshape([1, dimensions]);
  function valuesAt(rows: Int32Array): Tensor {
    const copy = matrix.take(tensor(rows));
    return copy instanceof Tensor && copy.dtype === 'float32' ? copy : copy.to('float32');
  }
  return { count: matrix.shape[0], valuesAt };
}

function rowsOfLists(operation: string, lists: readonly unknown[], dimensions: number): Population {
  const listAt = (row: number): TensorData => {
    const list = lists[row];
    if (!isList(list)) throw invalidArgument(operation, `row ${row}`, 'an array of numbers', list);
    if (list.length === dimensions) return list as TensorData;
    throw invalidShape(operation, `the index has ${dimensions} dimensions, and row ${row} has ${list.length}`);
  };
  function valuesAt(rows: Int32Array): Tensor {
    const values = tensor(Array.from(rows, listAt), { dtype: 'float32' });
    if (values.shape.length === 2) return values;
    throw invalidShape(
      operation,
      `each row must be a list of numbers, not of the shape ${show(values.shape.slice(1))}`,
    );
  }
  return { count: lists.length, valuesAt };
}

function rowsOf(operation: string, given: unknown, dimensions: number): Population {
  if (given instanceof Tensor || given instanceof QuantizedTensor) return rowsOfTensor(operation, given, dimensions);
  if (Array.isArray(given))
    return rowsOfLists(operation, typeof given[0] === 'number' ? [given] : [...given], dimensions);
  if (!isList(given)) throw invalidArgument(operation, 'the vectors', 'a tensor, or arrays of numbers', given);
  const shape = given.length % dimensions === 0 ? [given.length / dimensions, dimensions] : undefined;
  return rowsOfTensor(operation, tensor(given as TensorData, { shape }), dimensions);
}

/** Rows are copied, and their values checked, as they are asked for. */
export function readVectorRows(operation: string, given: unknown, { dimensions, metric }: Settings): Population {
  const { count, valuesAt } = rowsOf(operation, given, dimensions);
  function checkedValuesAt(rows: Int32Array): Tensor {
    const values = valuesAt(rows);
    const peaks = peaksOf(values);
    const bad = peaks.findIndex((peak) => !Number.isFinite(peak) || (peak === 0 && metric === 'cosine'));
    if (bad < 0) return values;
    const problem =
      peaks[bad] === 0 ? 'is all zeros, and so has no cosine' : 'has NaN or Inf; values must be finite in float32';
    throw new DemitensorError('INVALID_ARGUMENT', `${operation}: row ${rows[bad]} ${problem}`);
  }
  return { count, valuesAt: checkedValuesAt };
}

export const rowRange = (start: number, end: number): Int32Array =>
  new Int32Array(end - start).map((_, at) => start + at);
