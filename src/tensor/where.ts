/** The choice between two tensors, which many other operations are written with. */
import { readOptions } from '../core/arguments.js';
import { FLOAT32 } from '../formats/dtypes.js';
import * as comparisons from '../ops/comparisons.js';
import { applyOp, operandsOf, valueOf } from './handles.js';
import type { OutOptions } from './options.js';
import type { Operand, Tensor } from './tensor.js';

/**
 * `ifTrue` where the bool `condition` is true and `ifFalse` elsewhere. All three broadcast.
 * @example
 * ```ts
 * const x = tensor([-1, 2]);
 * where(x.gt(0), x, 0).toArray(); // => [0, 2]
 * ```
 */
export function where(condition: Tensor, ifTrue: Operand, ifFalse: Operand, options?: OutOptions): Tensor {
  const { out } = readOptions('where', options, ['out']);
  const inputs = [valueOf('where', 'the condition', condition), ...operandsOf('where', [ifTrue, ifFalse], FLOAT32)];
  return applyOp(comparisons.where, inputs, undefined, out);
}
