import { checkChoice, invalidArgument, readOptions } from '../core/arguments.js';
import { formatOf } from '../formats/dtypes.js';
import * as products from '../ops/products.js';
import { preparedLinear, quantizedLinear } from '../ops/quantized.js';
import type { ActivationOptions, ProductOptions } from './options.js';
import { codingOf, partsIn } from './parts.js';
import { preparedIn, type PreparedWeight } from './prepared.js';
import type { QuantizedTensor } from './quantized.js';
import { isRotated } from './rotated.js';
import { applyOp, applyProduct, valueOf, type Tensor } from './tensor.js';

/** Whether the option asks for int8. */
export function readActivations(operation: string, activations: unknown): boolean {
  return (
    activations !== undefined && checkChoice(operation, 'activations', activations, ['int8', 'float32']) === 'int8'
  );
}

/**
 * `input` of shape `[..., in]` times the transpose of `weight`, of shape `[out, in]`, plus a `bias` of shape `[out]`. A
 * quantised weight is read as it is packed, and the sums are float32.
 * @example
 * ```ts
 * const [x, weight] = [tensor([1, 2]), tensor([[127, 0], [1, 127]])];
 * linear(x, weight, { bias: tensor([0.5, 0]) }).toArray(); // => [127.5, 255]
 * linear(x, quantize(weight, 'int8')).toArray(); // => [127, 255]
 * ```
 */
export function linear(
  input: Tensor,
  weight: Tensor | QuantizedTensor | PreparedWeight,
  options?: ProductOptions & ActivationOptions,
): Tensor {
  const operation = 'linear';
  const { activations, ...rest } = readOptions(operation, options, ['bias', 'dtype', 'out', 'activations']);
  const prepared = preparedIn(weight);
  const stored = prepared?.stored ?? (isRotated(partsIn(weight)) ? (weight as QuantizedTensor).to('float32') : weight);
  const [values, parts] = [valueOf(operation, 'the input', input), partsIn(stored)];
  if (!parts) {
    if (readActivations(operation, activations))
      throw invalidArgument(
        operation,
        'activations',
        'absent unless the weight is quantised, and not rotated',
        activations,
      );
    return applyProduct(products.linear, values, valueOf(operation, 'the weight', stored as Tensor), rest);
  }
  const { bias, dtype, out } = rest;
  const { coding, values: packed } = codingOf(parts);
  const attrs = {
    coding: { ...coding, preparedRows: prepared?.rows },
    int8: readActivations(operation, activations),
    format: dtype === undefined ? undefined : formatOf(operation, dtype),
  };
  return applyOp(
    prepared ? preparedLinear : quantizedLinear,
    [values, ...(bias === undefined ? [] : [valueOf(operation, 'bias', bias)]), ...packed],
    attrs,
    out,
  );
}
