/** What `.tbf` files and feeds share. */
import { DemitensorError } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { fromBytes } from '../../tensor/assembling.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Entry } from '../format.js';
import { printable, tensorError } from '../messages.js';
import { elementFormat } from '../stored/entries.js';

/** Runs code of `demitensor/vespa` whose messages start with a file's name, as ours do. */
export function aboutFile<T>(use: 'read' | 'write', step: () => T): T {
  try {
    return step();
  } catch (cause) {
    if (!(cause instanceof DemitensorError)) throw cause;
    const damaged = use === 'read' && (cause.code === 'INVALID_ARGUMENT' || cause.code === 'INVALID_SHAPE');
    const code = damaged ? 'INVALID_FILE' : cause.code === 'INVALID_DTYPE' ? 'UNSUPPORTED_DTYPE' : cause.code;
    throw new DemitensorError(code, printable(cause.message), { cause });
  }
}

/** Makes tensors of some of an entry's bytes. Throws at once if Vespa cannot hold its kind. */
export function valuesOf(
  file: string,
  entry: Entry,
): (bytes: Uint8Array, shape: readonly number[]) => Tensor | QuantizedTensor {
  const { name, dtype, quantization } = entry;
  if (!quantization) {
    elementFormat(file, entry);
    return (bytes, shape) => fromBytes(bytes, { dtype, shape });
  }
  if (dtype === 'binary')
    return (bytes, shape) => fromBytes(bytes, { dtype: 'binary', shape, bitOrder: quantization.bitOrder });
  const advice = 'convert it to a float, or to binary for hamming';
  throw tensorError(
    'UNSUPPORTED_DTYPE',
    file,
    name,
    `is ${dtype} with scales, for which Vespa has no place; ${advice}`,
  );
}

/** The labels of blocks that have none of their own. */
export function numbered(blocks: number): string[][] {
  return times(blocks, (block) => [String(block)]);
}
