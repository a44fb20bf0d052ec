/** Which values share a computed scale, and reductions over them. */
import { roundUp } from '../core/numbers.js';
import { composite } from './composite.js';
import { blockIndices, type Blocks } from './sides.js';
import { valueOf, type Tensor } from './tensor.js';

/** With nothing stated, each row has a scale. */
export interface Sharing extends Partial<Blocks> {
  /** Whether the tensor has a single one. */
  readonly isWhole?: boolean;
}

/** Runs `body` as one compiled operation. `settings` holds whatever else it depends on. */
export function fused(
  operation: string,
  settings: unknown[],
  inputs: Tensor[],
  body: (...inputs: Tensor[]) => Tensor,
): Tensor {
  return composite({ operation, inputs: inputs.map((input) => valueOf(operation, 'an input', input)), settings }, body);
}

/** Splits an axis into blocks and their members. Zeros fill the last block. */
function split(x: Tensor, axis: number, blockSize: number): Tensor {
  const length = x.shape[axis];
  const size = Math.min(blockSize, length);
  const whole = roundUp(length, size);
  const padded = whole === length ? x : x.pad(x.shape.map((_, each) => [0, each === axis ? whole - length : 0]));
  return padded.reshape(x.shape.toSpliced(axis, 1, whole / size, size));
}

/** As `[...rows, blocks, values]`. It must not be empty. */
export function inBlocks(x: Tensor, { blockSize = Infinity }: Sharing): Tensor {
  return split(x, x.shape.length - 1, blockSize);
}

/** From a number for each row's block, none negative, to that of all the rows that share its scale, in the shape of a side. */
export function acrossRows(numbers: Tensor, reduction: 'max' | 'sum', { rows = [], isWhole }: Sharing): Tensor {
  if (isWhole) return numbers[reduction]().reshape([1]);
  return rows.reduce((each, height, axis) => {
    if (height === 1) return each;
    const tiles = split(each, axis, height)[reduction]({ axis: axis + 1 });
    return tiles.take(blockIndices(each.shape[axis], height), { axis });
  }, numbers);
}
