/** Chooses the codes of one matrix from what calibration saw of its inputs, and checks them on held-out tokens. */
import { paced } from '../../core/pacing.js';
import type { SchemeTarget } from '../../reports/planning/target.js';
import { linear } from '../../tensor/linear.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import { groupOf } from './candidates.js';
import { quantizeCompensated, quantizeWith } from './compensation.js';
import { Hessian } from './hessian.js';

/**
 * Some tokens' inputs to a product in the quantised model, and how far that model has drifted from the original there. Where
 * the product adds to the residual stream, the drift is of that sum. Elsewhere it is of the inputs.
 */
export interface Tokens {
  readonly inputs: Tensor;
  readonly drifts: Tensor;
}

export interface Observed {
  /** inputsᵀ·inputs and driftsᵀ·inputs, over the fitted tokens. */
  readonly moments: Tensor;
  readonly crossMoments: Tensor;
  readonly isOfSum: boolean;
  /** The mean square of each input in the original model. */
  readonly importance: Tensor;
  readonly heldOut: Tokens;
}

/** With error compensation; with that heavily damped; or by importance alone, where neither did better on held-out tokens. */
export type Method = 'compensated' | 'damped' | 'importance';

interface Attempt {
  readonly method: Method;
  readonly damping: number;
  /** How much of the drift the matrix is moved to take back. */
  readonly correction: number;
}

const ATTEMPTS: readonly Attempt[] = [
  { method: 'compensated', damping: Number(process.env.X_DAMP ?? 0.05), correction: Number(process.env.X_CORR ?? 1) },
  { method: 'damped', damping: 1, correction: 0 },
];
export const USUAL_DAMPING = ATTEMPTS[0].damping;
/** A table's rows are also looked up, and then errors that make up for each other only add up. */
export const TIED_DAMPING = Number(process.env.X_TIED ?? 0.3);
const MOST_CHECKED_ROWS = 2048;

export class Rounder {
  readonly #hessians = new Map<number, Hessian>();
  readonly #solved = new Map<string, Tensor>();

  /** For all the matrices that share these inputs. */
  constructor(
    private readonly observed: Observed,
    private readonly signal?: AbortSignal,
  ) {}

  /** The first attempt that beats importance alone on the held-out tokens, or else that. `weight` is float32. */
  async round(
    weight: Tensor,
    target: SchemeTarget,
    isTied: boolean,
  ): Promise<{ rounded: QuantizedTensor; method: Method }> {
    const { signal } = this;
    const plain = await paced(signal, () => quantizeWith(weight, target, this.observed.importance));
    const group = groupOf(target, weight.shape[1]);
    if (group === undefined) return { rounded: plain, method: 'importance' };
    const toBeat = await paced(signal, () => this.#heldOutError(weight, plain));
    for (const usual of ATTEMPTS) {
      const attempt = isTied ? { ...usual, damping: Math.max(usual.damping, TIED_DAMPING), correction: 0 } : usual;
      const hessian = this.#hessianFor(attempt.damping);
      const rounded = await quantizeCompensated(await this.#corrected(weight, attempt, group), target, hessian, signal);
      const error = await paced(signal, () => this.#heldOutError(weight, rounded));
      if (process.env.X_LOG) console.error(weight.shape, target.name, attempt.method, (error / toBeat).toFixed(3));
      if (error < toBeat) return { rounded, method: attempt.method };
    }
    return { rounded: plain, method: 'importance' };
  }

  #hessianFor(damping: number): Hessian {
    if (!this.#hessians.has(damping))
      this.#hessians.set(damping, new Hessian(this.observed.moments, damping, this.signal));
    return this.#hessians.get(damping)!;
  }

  /** The least-squares change that gives the original model's outputs from the quantised model's inputs. */
  async #corrected(weight: Tensor, { damping, correction }: Attempt, group: number): Promise<Tensor> {
    if (correction === 0) return weight;
    const [{ crossMoments, isOfSum }, key] = [this.observed, `${damping}`];
    if (!this.#solved.has(key)) this.#solved.set(key, await this.#hessianFor(damping).divide(crossMoments, group));
    const solved = this.#solved.get(key)!;
    return paced(this.signal, () => (isOfSum ? solved : weight.matmul(solved)).mulAdd(correction, weight));
  }

  /** How far the outputs are from the original model's. */
  #heldOutError(whole: Tensor, rounded: QuantizedTensor): number {
    const {
      isOfSum,
      heldOut: { inputs, drifts },
    } = this.observed;
    const step = Math.ceil(whole.shape[0] / MOST_CHECKED_ROWS);
    const [weight, values] = [whole.slice(0, undefined, { step }), rounded.slice(0, undefined, { step }).to('float32')];
    const times = (x: Tensor, matrix: Tensor): Tensor => linear(x, matrix.to(x.dtype), { dtype: 'float32' });
    const wanted = isOfSum ? drifts.slice(0, undefined, { axis: 1, step }) : times(drifts, weight);
    return times(inputs, values.sub(weight)).sub(wanted).norm().item() as number;
  }
}
