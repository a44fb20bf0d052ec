/** A Vespa tensor as users hold it, and as the writers need it. */
import { invalidArgument } from '../../core/arguments.js';
import type { ByteSpan } from '../../core/buffers.js';
import { show } from '../../core/errors.js';
import { isContiguous, spanOfContiguous } from '../../kernels/view.js';
import { contiguousCopy } from '../../ops/execute.js';
import { invalidShape, sameShape } from '../../ops/shapes.js';
import type { ConvertOptions } from '../../tensor/options.js';
import { partsIn } from '../../tensor/parts.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import { valueIn, valueOf, viewOf, type Tensor } from '../../tensor/tensor.js';
import { asCells, packedBits, ROUNDING_OPTIONS } from './cells.js';
import { readLabels } from './labels.js';
import { malformed } from './limits.js';
import { bound, fitsShape, makeType, parseType, shapeOf, type TensorType } from './type.js';

/** What the readers give. */
export interface VespaTensor {
  /** Such as `tensor<bfloat16>(category{},x[3])`. The labels and the axes follow the order of its dimensions. */
  type: string;
  /** For each block, a label for each mapped dimension. Empty if there is no such dimension. */
  labels: string[][];
  /** An axis for the blocks if there is a mapped dimension, and then one for each indexed dimension. */
  values: Tensor;
}

/**
 * What the writers take: a Vespa tensor, or the values of a dense one, for which the options then give the type.
 * A `binary` QuantizedTensor stands for its packed bits: an int8 cell for every 8 of the last axis.
 */
export type VespaInput =
  | Tensor
  | QuantizedTensor
  | {
      readonly type: string;
      readonly labels?: readonly (readonly string[])[];
      readonly values: Tensor | QuantizedTensor;
    };

/**
 * The type, and how values become its float or bfloat16 cells, as in `to`. With `toward-zero`, bfloat16 gets the bits
 * that Vespa would give it. int8 cells take only the values that they hold.
 */
export interface VespaOptions extends Pick<ConvertOptions, 'rounding' | 'overflow' | 'seed' | 'offset'> {
  /** The tensor's type, as its schema declares it. */
  type?: string;
}

export const TYPE_OPTIONS = ['type', ...ROUNDING_OPTIONS] as const;

/** Its values have exactly the type's shape and cell type. */
export interface Checked extends Omit<VespaTensor, 'type'> {
  readonly type: TensorType;
}

export function inSortedOrder(tensor: Checked): Checked {
  const { type, labels, values } = tensor;
  const { sorted } = type;
  if (sorted === type) return tensor;
  const places = sorted.mapped.map((name) => type.mapped.indexOf(name));
  const blockAxis = places.length > 0 ? [0] : [];
  const axes = [...blockAxis, ...sorted.indexed.map((name) => blockAxis.length + type.indexed.indexOf(name))];
  return {
    type: sorted,
    labels: labels.map((block) => places.map((place) => block[place])),
    values: values.transpose(axes).contiguous(),
  };
}

/** Whether values hold so many blocks, in the type's shape or each of them flat. */
function holdsBlocks({ shape }: Tensor, type: TensorType, blocks: number): boolean {
  if (fitsShape(shape, shapeOf(type, blocks))) return true;
  return type.mapped.length > 0 && shape[0] === blocks && fitsShape(shape.slice(1), type.shape);
}

/** A tensor's own type with the cells of the one that was asked for, which must have the same dimensions. */
function retyped(operation: string, own: TensorType, asked: TensorType): TensorType {
  const type = makeType(operation, asked.cell, own.dimensions);
  if (type.sorted.text === asked.sorted.text) return type;
  throw malformed(operation, `the tensor is a ${own.text}, so it cannot become a ${asked.text}`);
}

/** What a writer was given, in Vespa's order and cell type. */
export function readInput(operation: string, input: unknown, options: VespaOptions): Checked {
  if (typeof input !== 'object' || input === null || Array.isArray(input) || ArrayBuffer.isView(input)) {
    throw invalidArgument(operation, 'the input', 'a Tensor, or { type, labels, values }', input);
  }
  const isBare = valueIn(input) || partsIn(input);
  const { type: own, labels: given, values: source } = (isBare ? { values: input } : input) as VespaTensor;
  let type = parseType(operation, own ?? options.type);
  if (own !== undefined && options.type !== undefined)
    type = retyped(operation, type, parseType(operation, options.type));
  const labels = readLabels(operation, type, given);

  let values = partsIn(source) ? packedBits(operation, source as unknown as QuantizedTensor, type.cell) : source;
  valueOf(operation, 'values', values);
  type = bound(operation, type, values.shape);
  const shape = shapeOf(type, labels.length);
  if (!sameShape(values.shape, shape)) {
    if (!holdsBlocks(values, type, labels.length)) {
      const count = type.mapped.length > 0 ? ` with ${labels.length} blocks` : '';
      throw invalidShape(
        operation,
        `${type.text}${count} takes values of shape ${show(shape)}, not ${show(values.shape)}`,
      );
    }
    values = values.reshape(shape);
  }
  return inSortedOrder({ type, labels, values: asCells(operation, values, type.cell, options) });
}

/** The little-endian bytes of the cells, in row-major order. */
export function bytesOfCells(operation: string, values: Tensor): ByteSpan {
  const view = viewOf(operation, values);
  return spanOfContiguous(isContiguous(view) ? view : contiguousCopy(operation, view));
}
