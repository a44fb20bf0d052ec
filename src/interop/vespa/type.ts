/** Vespa's tensor types, such as `tensor<bfloat16>(category{},x[3])`. */
import { invalidArgument } from '../../core/arguments.js';
import { DemitensorError, show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import { BFLOAT16, FLOAT32, FLOAT64, INT8 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { checkSize, invalidShape, sameShape } from '../../ops/shapes.js';
import { checkLimit, malformed } from './limits.js';

export interface CellType {
  readonly name: 'double' | 'float' | 'bfloat16' | 'int8';
  readonly format: Format;
  readonly bytes: number;
}

/** In the order of their ids in the binary format. */
export const CELL_TYPES: readonly CellType[] = [
  { name: 'double', format: FLOAT64, bytes: 8 },
  { name: 'float', format: FLOAT32, bytes: 4 },
  { name: 'bfloat16', format: BFLOAT16, bytes: 2 },
  { name: 'int8', format: INT8, bytes: 1 },
];
export const DOUBLE = CELL_TYPES[0];

/** As in Vespa's `format.tensors`: `short` has lists, `hex` has bits, and `long` has every cell's address. */
export type VespaFormat = 'short' | 'long' | 'hex';
export const VESPA_FORMATS: readonly VespaFormat[] = ['short', 'long', 'hex'];

const LARGEST_SIZE = 0x7fffffff;

export interface Dimension {
  readonly name: string;
  /** `mapped` for `x{}`, and `unbound` for `x[]`, which takes its size from the values. */
  readonly size: number | 'mapped' | 'unbound';
}

/** Every list is in the order that the dimensions were written in. */
export interface TensorType {
  readonly cell: CellType;
  readonly dimensions: readonly Dimension[];
  readonly mapped: readonly string[];
  readonly indexed: readonly string[];
  /** Of a block: the cells that share their labels. An unbound size is NaN. */
  readonly shape: readonly number[];
  readonly text: string;
  /** The type as Vespa keeps it, with its dimensions sorted by name. It may be this one. */
  readonly sorted: TensorType;
}

/** `found` is a name, or an id of the binary format. */
export function cellTypeOf(operation: string, found: unknown): CellType {
  const cell = CELL_TYPES.find(({ name }, id) => found === name || found === id);
  if (cell) return cell;
  const legal = CELL_TYPES.map(({ name }, id) => (typeof found === 'number' ? `${name} (${id})` : name));
  throw new DemitensorError(
    'INVALID_DTYPE',
    `${operation}: Vespa has no cell type ${show(found)}; the legal ones are ${legal.join(', ')}`,
  );
}

function dimensionText({ name, size }: Dimension): string {
  return size === 'mapped' ? `${name}{}` : `${name}[${size === 'unbound' ? '' : size}]`;
}

export function isSorted(names: readonly string[]): boolean {
  return names.every((name, at) => at === 0 || names[at - 1] < name);
}

export function makeType(operation: string, cell: CellType, dimensions: readonly Dimension[]): TensorType {
  checkLimit(operation, 'dimensions', dimensions.length);
  const [names, mapped, indexed]: string[][] = [[], [], []];
  const shape: number[] = [];
  for (const { name, size } of dimensions) {
    if (!/^\w+$/.test(name))
      throw invalidArgument(operation, "a dimension's name", 'ASCII letters, digits and _', name);
    if (names.includes(name)) throw malformed(operation, `the type has the dimension ${show(name)} twice`);
    if (typeof size === 'number' && !(size >= 1 && size <= LARGEST_SIZE)) {
      throw invalidShape(operation, `dimension ${show(name)} must have a size from 1 to ${LARGEST_SIZE}, not ${size}`);
    }
    names.push(name);
    (size === 'mapped' ? mapped : indexed).push(name);
    if (size !== 'mapped') shape.push(size === 'unbound' ? NaN : size);
  }
  checkSize(operation, shape);
  const text = `tensor${cell === DOUBLE ? '' : `<${cell.name}>`}(${dimensions.map(dimensionText).join()})`;
  checkLimit(operation, 'characters in a type', text.length);
  if (mapped.length > 0 && shape.includes(NaN)) {
    throw invalidShape(operation, `${text} has mapped dimensions, so each indexed one needs a size`);
  }
  const type = { cell, dimensions, mapped, indexed, shape, text, sorted: undefined as unknown as TensorType };
  const byName = (left: Dimension, right: Dimension): number => (left.name < right.name ? -1 : 1);
  type.sorted = isSorted(names) ? type : makeType(operation, cell, dimensions.toSorted(byName));
  return type;
}

/** Programs pass the same type with every document. */
let last: { spec: string; type: TensorType } | undefined;

export function parseType(operation: string, spec: unknown): TensorType {
  if (last && spec === last.spec) return last.type;
  const refusal = (): Error =>
    invalidArgument(operation, 'the type', "a Vespa tensor type, such as 'tensor<float>(category{},x[384])'", spec);
  if (typeof spec !== 'string') throw refusal();
  checkLimit(operation, 'characters in a type', spec.length);
  const compact = spec
    .trim()
    .replace(/\s+/g, ' ')
    .replace(/ ?([^\w ]) ?/g, '$1');
  const match = /^tensor(?:<([^<>]*)>)?\((.*)\)$/.exec(compact === 'double' ? 'tensor()' : compact);
  if (!match) throw refusal();
  const [, cellName = DOUBLE.name, list] = match;
  const cell = cellTypeOf(operation, cellName);
  const dimensions = (list === '' ? [] : list.split(',')).map((text): Dimension => {
    const [, name, digits] = /^([^[{]*)(?:\{\}|\[(\d*)\])$/.exec(text) ?? [];
    if (name === undefined) throw refusal();
    return { name, size: digits === undefined ? 'mapped' : digits === '' ? 'unbound' : Number(digits) };
  });
  last = { spec, type: makeType(operation, cell, dimensions) };
  return last.type;
}

/** The type with the sizes of a shape in the place of its unbound ones. */
export function bound(operation: string, type: TensorType, shape: readonly number[]): TensorType {
  if (!type.shape.includes(NaN)) return type;
  if (shape.length !== type.shape.length) {
    throw invalidShape(operation, `${type.text} cannot take its sizes from values of shape ${show(shape)}`);
  }
  const dimensions = type.dimensions.map(({ name, size }, axis) => ({
    name,
    size: size === 'unbound' ? shape[axis] : size,
  }));
  return makeType(operation, type.cell, dimensions);
}

/** The shape of the values of so many blocks. */
export function shapeOf({ mapped, shape }: TensorType, blocks: number): readonly number[] {
  return mapped.length > 0 ? [blocks, ...shape] : shape;
}

/** Whether values of one shape can mean only one thing in another: axes of size 1 aside, it is the same, or flat. */
export function fitsShape(found: readonly number[], wanted: readonly number[]): boolean {
  const [own, others] = [found, wanted].map((shape) => shape.filter((size) => size !== 1));
  return sameShape(own, others) || (own.length === 1 && own[0] === product(others));
}
