/** Puts a tensor together from what a literal or JSON lists: whole blocks, or single cells. */
import { show } from '../../core/errors.js';
import { product, times } from '../../core/numbers.js';
import { rowMajorStrides } from '../../kernels/view.js';
import { invalidShape } from '../../ops/shapes.js';
import { tensor } from '../../tensor/creation.js';
import { concat } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import { asCells, type RoundingOptions } from './cells.js';
import { fromHex } from './hex.js';
import { Addresses } from './labels.js';
import { checkLimit, malformed } from './limits.js';
import { inSortedOrder, type VespaTensor } from './tensor.js';
import { bound, CELL_TYPES, fitsShape, shapeOf, type CellType, type TensorType } from './type.js';

/** A dimension's name, and its label or index. */
export type Address = readonly (readonly [name: string, label: string])[];

/** Checks that nested lists are regular, and finds their shape. */
export class Nesting {
  readonly shape: number[] = [];
  #numberDepth?: number;

  constructor(private readonly operation: string) {}

  open(depth: number): void {
    checkLimit(this.operation, 'dimensions', depth + 1);
    if (depth >= (this.#numberDepth ?? Infinity)) throw this.#ragged();
  }

  number(depth: number): void {
    if (depth !== (this.#numberDepth ??= depth)) throw this.#ragged();
  }

  close(depth: number, length: number): void {
    if (length === 0) throw invalidShape(this.operation, 'a list of values is empty');
    if (length !== (this.shape[depth] ??= length)) throw this.#ragged();
  }

  #ragged(): Error {
    return invalidShape(this.operation, 'the lists of values are ragged');
  }
}

export class Collector {
  readonly #addresses: Addresses;
  readonly #numbers: number[] = [];
  readonly #hex: string[] = [];
  /** Of each block that was given whole. */
  readonly #isHex: boolean[] = [];
  /** Of each cell that was given alone: its block, and then its indices. */
  readonly #places: number[] = [];
  #type: TensorType;

  /** The lists follow the order of the type's dimensions. */
  constructor(
    readonly operation: string,
    type: TensorType,
    private readonly options: RoundingOptions,
    private readonly hexCell: CellType = type.cell,
  ) {
    this.#type = type;
    this.#addresses = new Addresses(operation);
  }

  get type(): TensorType {
    return this.#type;
  }

  number(value: number): void {
    checkLimit(this.operation, 'cells written as numbers', this.#numbers.push(value));
  }

  /** Ends a block whose numbers have been given, nested in this shape. */
  numberBlock(labels: string[], shape: readonly number[]): void {
    const type = (this.#type = bound(this.operation, this.#type, shape));
    if (!fitsShape(shape, type.shape)) {
      throw invalidShape(this.operation, `${this.#name(labels)} has shape ${show(type.shape)}, not ${show(shape)}`);
    }
    this.#addresses.add(labels);
    this.#isHex.push(false);
  }

  /** Vespa guesses another cell type from another length, and so misreads a vector that is half or twice as long. */
  hexBlock(labels: string[], digits: string): void {
    const cells = product(this.#type.shape);
    if (Number.isNaN(cells)) throw invalidShape(this.operation, `hex needs every size of ${this.#type.text}`);
    const wanted = 2 * this.hexCell.bytes * cells;
    if (digits.length !== wanted) {
      const other = CELL_TYPES.find(({ bytes }) => 2 * bytes * cells === digits.length);
      const hint = other && this.operation === 'fromJson' ? `; if they are ${other.name}, say so with hexCellType` : '';
      const problem = `takes ${wanted} hex digits of ${this.hexCell.name}, not ${digits.length}`;
      throw invalidShape(this.operation, `${this.#name(labels)} ${problem}${hint}`);
    }
    this.#addresses.add(labels);
    this.#isHex.push(true);
    this.#hex.push(digits);
  }

  /** The labels for these dimensions, which must be all that the address names. */
  labelsIn(address: Address, names: readonly string[]): string[] {
    const labels = names.map((name) => address.find(([own]) => own === name)?.[1]);
    if (address.length === names.length && labels.every((label) => label !== undefined)) return labels;
    const found = address.map(([name]) => name);
    throw malformed(this.operation, `an address in ${this.#type.text} must name ${show(names)}, not ${show(found)}`);
  }

  cell(address: Address, value: number): void {
    const { mapped, indexed, shape, text } = this.#type;
    checkLimit(this.operation, 'labels', (this.#numbers.length + 1) * address.length);
    const labels = this.labelsIn(address, [...mapped, ...indexed]);
    this.#places.push(this.#addresses.blockOf(labels.slice(0, mapped.length)));
    labels.slice(mapped.length).forEach((label, axis) => {
      if (!/^\d+$/.test(label) || Number(label) >= shape[axis]) {
        throw invalidShape(this.operation, `${text} has no index ${show(label)} in ${indexed[axis]}`);
      }
      this.#places.push(Number(label));
    });
    this.number(value);
  }

  finish(): VespaTensor {
    const values = this.#isHex.length > 0 ? this.#blocks() : this.#cells();
    const labels = this.#type.mapped.length > 0 ? this.#addresses.labels : [];
    const sorted = inSortedOrder({ type: this.#type, labels, values });
    return { type: sorted.type.text, labels: sorted.labels, values: sorted.values };
  }

  #name(labels: readonly string[]): string {
    return labels.length > 0 ? `block ${show(labels)} of ${this.#type.text}` : this.#type.text;
  }

  #asCells(values: Tensor): Tensor {
    return asCells(this.operation, values, this.#type.cell, this.options);
  }

  /** Hex never passes through numbers, so a NaN keeps its bits. */
  #blocks(): Tensor {
    const [hexCount, count] = [this.#hex.length, this.#isHex.length];
    const hex = (): Tensor =>
      this.#asCells(fromHex(this.operation, this.#hex, this.hexCell, shapeOf(this.#type, hexCount)));
    const numbers = (): Tensor =>
      this.#asCells(tensor(new Float64Array(this.#numbers), { shape: shapeOf(this.#type, count - hexCount) }));
    if (hexCount === count) return hex();
    if (hexCount === 0) return numbers();
    const next = { hex: 0, numbers: hexCount };
    return concat([hex(), numbers()]).take(this.#isHex.map((isHex) => next[isHex ? 'hex' : 'numbers']++));
  }

  /** The cells of a block that are not listed are 0. */
  #cells(): Tensor {
    const [places, rank] = [this.#places, this.#type.shape.length];
    const placeOf = (cell: number): number[] => places.slice(cell * (rank + 1), (cell + 1) * (rank + 1));
    const extent = (axis: number): number =>
      this.#numbers.reduce((most, _, cell) => Math.max(most, places[cell * (rank + 1) + 1 + axis] + 1), 0);
    const type = (this.#type = bound(this.operation, this.#type, times(rank, extent)));
    const shape = shapeOf(type, this.#addresses.labels.length);
    checkLimit(this.operation, 'cells written as numbers', product(shape));

    const [values, listed] = [new Float64Array(product(shape)), new Uint8Array(product(shape))];
    const strides = rowMajorStrides([1, ...type.shape]);
    this.#numbers.forEach((value, cell) => {
      const place = placeOf(cell);
      const position = place.reduce((sum, index, axis) => sum + index * strides[axis], 0);
      if (listed[position]++) {
        const address = [...this.#addresses.labels[place[0]], ...place.slice(1)];
        throw malformed(this.operation, `the cell at ${show(address)} comes twice`);
      }
      values[position] = value;
    });
    return this.#asCells(tensor(values, { shape }));
  }
}
