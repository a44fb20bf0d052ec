/** Takes a tensor apart for the writers of literals and JSON. */
import { checkChoice } from '../../core/arguments.js';
import { rowMajorStrides } from '../../kernels/view.js';
import { readNested, type NestedArray } from '../../tensor/reading.js';
import { viewOf } from '../../tensor/tensor.js';
import type { Address } from './collector.js';
import { toHex } from './hex.js';
import { lengthOf } from './labels.js';
import { checkLimit } from './limits.js';
import { TYPE_OPTIONS, type Checked, type VespaOptions } from './tensor.js';
import { VESPA_FORMATS, type VespaFormat } from './type.js';

export const TEXT_OPTIONS = [...TYPE_OPTIONS, 'format'] as const;

/** For `toJson` and `toLiteral`. */
export interface VespaTextOptions extends VespaOptions {
  /** `short` by default. */
  format?: VespaFormat;
}

export function readFormat(operation: string, { format = 'short' }: VespaTextOptions): VespaFormat {
  return checkChoice(operation, 'format', format, VESPA_FORMATS);
}

/** Each block as hex, as nested lists, or as one number if the type has no indexed dimension. */
export function listBlocks(
  operation: string,
  { type, labels, values }: Checked,
  hex: boolean,
): (NestedArray | string)[] {
  const dense = type.mapped.length === 0;
  if (hex) return toHex(operation, values, type.cell, dense ? 1 : labels.length);
  checkLimit(operation, 'cells written as numbers', values.size);
  const nested = readNested(operation, viewOf(operation, values));
  return dense ? [nested] : (nested as NestedArray[]);
}

export function listCells<T>(operation: string, tensor: Checked, write: (address: Address, value: number) => T): T[] {
  const { type, labels, values } = tensor;
  checkLimit(operation, 'labels', values.size * type.dimensions.length);
  const [blockSize, ...strides] = rowMajorStrides([1, ...type.shape]);
  checkLimit(
    operation,
    'characters of labels',
    lengthOf(labels.flat()) * blockSize + lengthOf([...type.mapped, ...type.indexed]) * values.size,
  );
  const labelAt = (name: string, position: number): string => {
    const axis = type.indexed.indexOf(name);
    if (axis < 0) return labels[Math.floor(position / blockSize)][type.mapped.indexOf(name)];
    return String(Math.floor(position / strides[axis]) % type.shape[axis]);
  };
  return Array.from(values.toFloat64Array(), (value, position) =>
    write(
      type.dimensions.map(({ name }) => [name, labelAt(name, position)]),
      value,
    ),
  );
}
