import { readOptions } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { invalidShape, sameShape } from '../ops/shapes.js';
import { concat } from '../tensor/joining.js';
import { linear } from '../tensor/linear.js';
import type { ActivationOptions } from '../tensor/options.js';
import type { PreparedWeight } from '../tensor/prepared.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { valueOf, type Tensor } from '../tensor/tensor.js';
import { crossEntropy, readReduction, reduced, type CrossEntropyOptions } from './losses.js';
import { recompute } from './recompute.js';

/** The options of `linearCrossEntropy`. */
export interface LinearCrossEntropyOptions extends CrossEntropyOptions, ActivationOptions {
  /** Is added to the logits. */
  bias?: Tensor;
}

/** A slice has about so many logits, unless that leaves its products too few rows to be fast. */
const [SLICE_LOGITS, FEWEST_ROWS] = [1 << 24, 64];

/** Each row's term of the loss, for `[rows, in]` values and `[rows]` labels. */
export function termsInSlices(
  x: Tensor,
  labels: Tensor,
  classes: number,
  termsOf: (x: Tensor, labels: Tensor) => Tensor,
): Tensor {
  // By halves, since the gradient of each part is padded to the size of what it was cut from.
  const inParts = (values: Tensor, targets: Tensor, count: number): Tensor => {
    if (count <= 1) return recompute(termsOf)(values, targets);
    const [rows, half] = [values.shape[0], count >> 1];
    const middle = Math.floor((rows * half) / count);
    return concat([
      inParts(values.slice(0, middle), targets.slice(0, middle), half),
      inParts(values.slice(middle, rows), targets.slice(middle, rows), count - half),
    ]);
  };
  return inParts(x, labels, Math.ceil(x.shape[0] / Math.max(SLICE_LOGITS / classes, FEWEST_ROWS)));
}

/**
 * `crossEntropy(linear(input, weight), labels)`, for many classes. It takes some rows at a time, so that under `compile` or in a
 * `Trainer` the logits of all are never in memory at once.
 * @example
 * ```ts
 * const loss = linearCrossEntropy(ones([3, 8]), zeros([2, 8]), tensor([1, 0, 1], { dtype: 'int32' }));
 * allClose(loss, tensor(Math.LN2)); // => true
 * ```
 */
export function linearCrossEntropy(
  input: Tensor,
  weight: Tensor | QuantizedTensor | PreparedWeight,
  labels: Tensor,
  options?: LinearCrossEntropyOptions,
): Tensor {
  const operation = 'linearCrossEntropy';
  const asked = readOptions(operation, options, ['bias', 'activations', 'reduction', 'smoothing', 'ignoreLabel']);
  const { bias, activations, smoothing, ignoreLabel } = asked;
  const reduction = readReduction(operation, asked.reduction);
  const [{ shape }, { shape: rows }] = [
    valueOf(operation, 'the input', input),
    valueOf(operation, 'the labels', labels),
  ];
  if (shape.length === 0 || !sameShape(rows, shape.slice(0, -1)))
    throw invalidShape(operation, `the input ${show(shape)} needs a label for each row, not labels ${show(rows)}`);
  const [x, flat] = [input.reshape([labels.size, shape.at(-1)!]), labels.reshape([labels.size])];
  const terms = termsInSlices(x, flat, weight?.shape?.[0] ?? 1, (own, targets) =>
    crossEntropy(linear(own, weight, { bias, activations }), targets, { reduction: 'none', smoothing, ignoreLabel }),
  );
  const counted = ignoreLabel === undefined ? undefined : labels.to('float32').ne(ignoreLabel);
  return reduced(terms.reshape(rows), reduction, counted);
}
