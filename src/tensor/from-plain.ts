/** Reads the plain objects of `plain.ts`. */
import { invalidArgument } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { SIDES } from '../formats/schemes.js';
import { readShape } from '../ops/shapes.js';
import { assemble } from './assembling.js';
import { overBytes } from './over-bytes.js';
import type { PlainQuantizedTensor, PlainTensor } from './plain.js';
import type { QuantizedTensor } from './quantized.js';
import type { Tensor } from './tensor.js';

function checkVersion(plain: { version: 1 }): void {
  if (plain?.version > 1)
    throw new DemitensorError(
      'UNSUPPORTED_FORMAT',
      `fromPlain: the object is of version ${show(plain.version)}, and this demitensor reads version 1`,
    );
  if (plain?.version !== 1)
    throw invalidArgument('fromPlain', 'the version', '1, as asPlain() gives it', plain?.version);
}

function tensorFrom(plain: PlainTensor): Tensor {
  checkVersion(plain);
  return overBytes('fromPlain', plain.data, plain.dtype, readShape('fromPlain', plain.shape));
}

/**
 * The tensor that `asPlain` described, over the same memory.
 * @example
 * ```ts
 * const message = structuredClone(tensor([1, 2]).asPlain()); // as postMessage does
 * fromPlain(message).toArray(); // => [1, 2]
 * ```
 */
export function fromPlain(plain: PlainTensor): Tensor;
/** The same for a quantised tensor. */
export function fromPlain(plain: PlainQuantizedTensor): QuantizedTensor;
/** The same for either kind. */
export function fromPlain(plain: PlainTensor | PlainQuantizedTensor): Tensor | QuantizedTensor;
export function fromPlain(plain: PlainTensor | PlainQuantizedTensor): Tensor | QuantizedTensor {
  checkVersion(plain);
  if (!('codes' in plain)) return tensorFrom(plain);
  const { dtype, shape, codes, blockSize, bitOrder } = plain;
  const sides = Object.fromEntries(SIDES.map((side) => [side, plain[side] && tensorFrom(plain[side])]));
  return assemble('fromPlain', tensorFrom(codes), {
    dtype,
    shape: readShape('fromPlain', shape),
    blockSize,
    bitOrder,
    ...sides,
  });
}
