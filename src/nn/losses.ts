/** Losses. They are worked out and given in float32, or in float64 from float64. */
import { checkChoice, checkInteger, checkNumber, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { FLOAT64, INT32 } from '../formats/dtypes.js';
import { required } from '../ops/checks.js';
import { widened } from '../ops/convert.js';
import { copyInto, temporaryCopy } from '../ops/execute.js';
import type { KernelOp } from '../ops/op.js';
import { invalidShape, sameShape } from '../ops/shapes.js';
import { composite } from '../tensor/composite.js';
import { arange } from '../tensor/creation.js';
import { applyOp, valueOf, wrap, type Tensor } from '../tensor/tensor.js';
import { typedArrayOver } from '../tensor/typed-arrays.js';
import { where } from '../tensor/where.js';

/** The options that losses share. */
export interface LossOptions {
  /** `mean` by default. `none` gives each term. */
  reduction?: 'mean' | 'sum' | 'none';
}

/** The options of `crossEntropy`. */
export interface CrossEntropyOptions extends LossOptions {
  /** The share of each target that is spread over all classes. 0 by default. */
  smoothing?: number;
  /** A label that adds nothing to the loss, and does not count in the mean. */
  ignoreLabel?: number;
}

const IGNORED = -1;

/** A label that matched no class would silently add nothing. */
const checkLabels: KernelOp<{ operation: string; classes: number; ignored?: number }> = {
  kind: 'kernel',
  name: 'labels',
  infer: ([{ shape }]) => ({ format: INT32, shape }),
  run([labels], output, { operation, classes, ignored }) {
    const copy = temporaryCopy(operation, labels, FLOAT64);
    const values = typedArrayOver(operation, copy) as Float64Array;
    for (let at = 0; at < values.length; at++) {
      const label = values[at];
      if (label === ignored) values[at] = IGNORED;
      else if (!Number.isInteger(label) || label < 0 || label >= classes)
        throw new DemitensorError(
          'INDEX_OUT_OF_RANGE',
          `${operation}: label ${label} is not one of the ${classes} classes, 0 to ${classes - 1}`,
        );
    }
    copyInto(operation, output, copy);
  },
  expand([labels], { operation, classes, ignored }) {
    const values = wrap(labels).to('float32');
    const skipped = values.eq(ignored ?? NaN);
    const good = skipped.or(
      values
        .floor()
        .clamp(0, classes - 1)
        .eq(values),
    );
    const [checked, all] = [where(skipped, IGNORED, wrap(labels).to('int32')), good].map((each) =>
      valueOf(operation, 'the labels', each),
    );
    const message = `${operation}: a label is not one of the ${classes} classes, 0 to ${classes - 1}`;
    return required(checked, all, { code: 'INDEX_OUT_OF_RANGE', message });
  },
};

/** Bools with a last axis for the classes, which say where each label is; and bools for the labels that count. */
export function oneHot(
  operation: string,
  labels: Tensor,
  classes: number,
  ignored?: number,
): { hot: Tensor; counted: Tensor } {
  const checked = applyOp(checkLabels, [valueOf(operation, 'the labels', labels)], { operation, classes, ignored });
  return {
    hot: checked.reshape([...labels.shape, 1]).eq(arange(classes, { dtype: 'int32' })),
    counted: checked.ne(IGNORED),
  };
}

const wide = (x: Tensor): Tensor => wrap(widened(valueOf('loss', 'the input', x)));

export function readReduction(operation: string, reduction: unknown = 'mean'): NonNullable<LossOptions['reduction']> {
  return checkChoice(operation, 'reduction', reduction, ['mean', 'sum', 'none']);
}

/** A mean is over the terms that are `counted`, or else over all. */
export function reduced(terms: Tensor, reduction: LossOptions['reduction'], counted?: Tensor): Tensor {
  if (reduction !== 'mean') return reduction === 'sum' ? terms.sum() : terms;
  return terms.sum().div(counted ? counted.to(terms.dtype).sum().maximum(1) : terms.size || 1);
}

/**
 * The negative log-likelihood of a softmax over the last axis. Targets are labels, which lack that axis, or
 * probabilities of the logits' shape. The mean of no terms is 0.
 * @example
 * ```ts
 * const loss = crossEntropy(tensor([[0, 0], [9, 9]]), tensor([1, 0], { dtype: 'int32' }));
 * allClose(loss, tensor(Math.LN2)); // => true
 * ```
 */
export function crossEntropy(logits: Tensor, targets: Tensor, options?: CrossEntropyOptions): Tensor {
  const operation = 'crossEntropy';
  const asked = readOptions(operation, options, ['reduction', 'smoothing', 'ignoreLabel']);
  const reduction = readReduction(operation, asked.reduction);
  const smoothing = checkNumber(operation, 'smoothing', asked.smoothing ?? 0, 0, 1);
  const ignored =
    asked.ignoreLabel === undefined ? undefined : checkInteger(operation, 'ignoreLabel', asked.ignoreLabel, -(2 ** 31));
  const inputs = [valueOf(operation, 'the logits', logits), valueOf(operation, 'the targets', targets)];
  const classes = logits.shape.at(-1) ?? 0;
  const labelled = sameShape(targets.shape, logits.shape.slice(0, -1));
  const soft = sameShape(targets.shape, logits.shape) && inputs[1].format.kind === 'float' && ignored === undefined;
  if (classes === 0 || !(labelled || soft)) {
    throw invalidShape(
      operation,
      `logits ${show(logits.shape)} need classes on their last axis, and either labels without that axis or, with no ignoreLabel, floating probabilities of their shape; not ${targets.dtype} ${show(targets.shape)}`,
    );
  }
  return composite({ operation, inputs, settings: [reduction, smoothing, ignored] }, (x, y) => {
    const logs = wide(x).logSoftmax();
    const labels = labelled ? oneHot(operation, y, classes, ignored) : undefined;
    // A class that is ruled out has a logarithm of -Inf, which must not meet a factor of 0.
    const chosen = labels ? where(labels.hot, logs, 0) : where(y.eq(0).and(logs.eq(-Infinity)), 0, logs).mul(wide(y));
    let terms = chosen.sum({ axis: -1 }).mul(smoothing - 1);
    if (smoothing > 0) terms = logs.mean({ axis: -1 }).mulAdd(-smoothing, terms);
    const counted = ignored === undefined ? undefined : labels?.counted;
    if (counted) terms = where(counted, terms, 0);
    return reduced(terms, reduction, counted);
  });
}

/**
 * The mean of the squared differences. The shapes must be equal, since a broadcast here is nearly always a mistake.
 * @example
 * ```ts
 * meanSquaredError(tensor([1, 2]), tensor([1, 6])).item(); // => 8
 * ```
 */
export function meanSquaredError(predictions: Tensor, targets: Tensor, options?: LossOptions): Tensor {
  const operation = 'meanSquaredError';
  const reduction = readReduction(operation, readOptions(operation, options, ['reduction']).reduction);
  const inputs = [valueOf(operation, 'the predictions', predictions), valueOf(operation, 'the targets', targets)];
  if (!sameShape(predictions.shape, targets.shape))
    throw invalidShape(
      operation,
      `the targets must have the predictions' shape, ${show(predictions.shape)}, not ${show(targets.shape)}`,
    );
  return composite({ operation, inputs, settings: [reduction] }, (x, y) => {
    const error = wide(x).sub(wide(y));
    return reduced(error.mul(error), reduction);
  });
}
