/** Turns values into cells. Vespa would truncate or wrap them without a word, so it is done here. */
import { checkChoice } from '../../core/arguments.js';
import { DemitensorError, show } from '../../core/errors.js';
import { BFLOAT16, FLOAT32, INT8 } from '../../formats/dtypes.js';
import { ROUNDINGS } from '../../formats/rounding.js';
import { elementAt } from '../../ops/totals.js';
import type { ConvertOptions } from '../../tensor/options.js';
import { quantize } from '../../tensor/quantize.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import { viewOf, type Tensor } from '../../tensor/tensor.js';
import type { CellType } from './type.js';

export const ROUNDING_OPTIONS = ['rounding', 'overflow', 'seed', 'offset'] as const;
export type RoundingOptions = Pick<ConvertOptions, (typeof ROUNDING_OPTIONS)[number]>;

function checkFitsInt8(operation: string, values: Tensor): void {
  const numbers = values.toFloat64Array();
  let position = 0;
  while (position < numbers.length && numbers[position] === (numbers[position] << 24) >> 24) position++;
  if (position === numbers.length) return;
  const { index, value } = elementAt(operation, viewOf(operation, values), position);
  const remedy = values.dtype === 'uint8' ? "bitcast('int8') keeps packed bits" : 'quantise or round the values first';
  throw new DemitensorError(
    'OVERFLOW',
    `${operation}: ${value} at index ${show(index)} does not fit an int8 cell, a whole number from -128 to 127; ${remedy}`,
  );
}

export function asCells(operation: string, values: Tensor, { format }: CellType, options: RoundingOptions): Tensor {
  const { rounding, overflow, seed, offset } = options;
  if (rounding !== undefined) checkChoice(operation, 'rounding', rounding, ROUNDINGS);
  if (values.dtype === format.name) return values;
  if (format === INT8) {
    checkFitsInt8(operation, values);
    return values.to(INT8.name);
  }
  // Vespa truncates the nearest float32, not the value itself.
  const source = format === BFLOAT16 && rounding === 'toward-zero' ? values.to(FLOAT32.name, { overflow }) : values;
  return source.to(format.name, { rounding, overflow, seed, offset });
}

/** As Vespa's `pack_bits` gives them: the first element is the top bit, and a last byte is filled with zeros. */
export function packedBits(operation: string, values: QuantizedTensor, cell: CellType): Tensor {
  const refusal = (problem: string): Error => new DemitensorError('INVALID_DTYPE', `${operation}: ${problem}`);
  if (values.dtype !== 'binary') {
    throw refusal(`Vespa has no place for the scales of ${values.dtype}; pass its codes alone, or to('float32')`);
  }
  if (cell.format !== INT8) throw refusal(`packed bits need int8 cells, not ${cell.name}`);
  const ready = values.bitOrder === 'big' && values.shape.at(-1)! % 8 === 0;
  return (ready ? values : quantize(values.to(FLOAT32.name), 'binary', { bitOrder: 'big' })).codes.bitcast(INT8.name);
}
