/** Checks of values that a traced function cannot read, which are made each time that it runs. */
import { inputTerm } from '../kernels/fused/terms.js';
import type { View } from '../kernels/view.js';
import { DemitensorError, type ErrorCode } from '../support/errors.js';
import { apply } from './apply.js';
import { copyInto } from './execute.js';
import type { KernelOp, Spec } from './op.js';
import { totalsOf } from './totals.js';

export interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
  /** An error that names the bad value, for an executor that has the values at hand. */
  explain?(values: View, good: View): DemitensorError;
}

/** Its inputs are the values, which it passes on, and bools that broadcast to them and must all be true. */
export const requireAll: KernelOp<Refusal> = {
  kind: 'kernel',
  name: 'check',
  infer: ([{ format, shape }]) => ({ format, shape }),
  run([values, good], output, { code, message, explain }) {
    if (totalsOf('check', good.shape, [['min', inputTerm(good)]])[0] === 0)
      throw explain?.(values, good) ?? new DemitensorError(code, message);
    copyInto('check', output, values);
  },
};

export function required(values: Spec, good: Spec, refusal: Refusal): Spec {
  return apply(requireAll, [values, good], refusal);
}
