/** Checks of values that a traced function cannot read, which are made each time that it runs. */
import { DemitensorError, type ErrorCode } from '../core/errors.js';
import { INT32 } from '../formats/dtypes.js';
import { termAs } from '../kernels/fused/conversion.js';
import { inputTerm, mapTerm, type MapTerm, type Term } from '../kernels/fused/terms.js';
import type { View } from '../kernels/view.js';
import { apply } from './apply.js';
import { isNever } from './cpu/bounds.js';
import { copyInto } from './execute.js';
import type { KernelOp, MapOp } from './op.js';
import type { Spec } from './shapes.js';

export interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
  /** An error that names the bad value, for an executor that has the values at hand. */
  explain?(values: View, good: View): DemitensorError;
}

/** Its first argument, once the second is found to be true. Only a shader can run it, since that can set a status. */
export interface GuardTerm extends MapTerm {
  readonly refusal: Refusal;
}

export function guardTerm(values: Term, good: Term, refusal: Refusal): GuardTerm {
  const lanes: MapTerm['lanes'] = (_, [{ value, codes }]) => (codes ? { codes } : value);
  return { kind: 'map', name: 'guard', format: values.format, args: [values, good], refusal, lanes };
}

const guard: MapOp<Refusal> = {
  kind: 'map',
  name: 'check',
  infer: ([{ format, shape }]) => ({ format, shape }),
  term: ([values, good], _, refusal) => guardTerm(values, good, refusal),
  isCheap: () => true,
};

/** Its inputs are the values, which it passes on, and bools that broadcast to them and must all be true. */
export const requireAll: KernelOp<Refusal> = {
  kind: 'kernel',
  name: 'check',
  onlyLaunches: true,
  infer: guard.infer,
  expand: (inputs, refusal) => apply(guard, inputs, refusal),
  run([values, good], output, { code, message, explain }) {
    const fails = mapTerm('fails', INT32, [termAs(inputTerm(good), INT32)], (b, [value]) => b.xor(value, 1));
    if (!isNever('check', good.shape, fails)) throw explain?.(values, good) ?? new DemitensorError(code, message);
    copyInto('check', output, values);
  },
};

export function required(values: Spec, good: Spec, refusal: Refusal): Spec {
  return apply(requireAll, [values, good], refusal);
}
