/** Chooses the codes of one matrix from what calibration saw of its inputs, and checks them on held-out tokens. */
import { clamp } from '../../core/numbers.js';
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
  readonly isOfSum: boolean;
}

export interface Observed {
  /** inputsᵀ·inputs and driftsᵀ·inputs, over the fitted tokens. */
  readonly moments: Tensor;
  readonly crossMoments: Tensor;
  /** The mean square of each input in the original model. */
  readonly importance: Tensor;
  readonly heldOut: Tokens;
}

/** With error compensation; with that heavily damped; or by importance alone, where neither did better on held-out tokens. */
export type Method = 'compensated' | 'damped' | 'importance';

interface Attempt {
  readonly method: Method;
  readonly damping: number;
  /** Whether the matrix is first moved to take back the drift. */
  readonly corrects: boolean;
}

const ATTEMPTS: readonly Attempt[] = [
  { method: 'compensated', damping: 0.05, corrects: true },
  { method: 'damped', damping: 1, corrects: false },
];
export const USUAL_DAMPING = ATTEMPTS[0].damping;
/** A table's rows are also looked up, and then errors that make up for each other only add up. */
export const TIED_DAMPING = 0.3;
const MOST_CHECKED_ROWS = 512;

const outputsOf = (x: Tensor, matrix: Tensor): Tensor => linear(x, matrix.to(x.dtype), { dtype: 'float32' });

/** Holds changes of a matrix to the held-out tokens, in some of its rows. */
class HeldOut {
  readonly #step: number;
  /** The change in the outputs that would give the original model's. */
  readonly #wanted: Tensor;

  constructor(
    private readonly observed: Observed,
    private readonly weight: Tensor,
  ) {
    const { drifts } = observed.heldOut;
    this.#step = Math.ceil(weight.shape[0] / MOST_CHECKED_ROWS);
    this.#wanted = observed.heldOut.isOfSum
      ? drifts.slice(0, undefined, { axis: 1, step: this.#step })
      : outputsOf(drifts, this.#some(weight));
  }

  /** How far the outputs are from the original model's. */
  errorOf(rounded: QuantizedTensor): number {
    const change = this.#some(rounded).to('float32').sub(this.#some(this.weight));
    return outputsOf(this.observed.heldOut.inputs, change).sub(this.#wanted).norm().item() as number;
  }

  /** The share of a change that brings them closest. The rest was fitted to noise. */
  bestShareOf(change: Tensor): number {
    const effect = outputsOf(this.observed.heldOut.inputs, this.#some(change));
    const [along, whole] = [this.#wanted, effect].map((each) => effect.mul(each).sum().item() as number);
    return clamp(along / whole || 0, 0, 1);
  }

  #some<T extends Tensor | QuantizedTensor>(matrix: T): T {
    return matrix.slice(0, undefined, { step: this.#step }) as T;
  }
}

export class Rounder {
  readonly #hessians = new Map<number, Hessian>();
  #solved?: Tensor;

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
    const heldOut = await paced(signal, () => new HeldOut(this.observed, weight));
    const toBeat = await paced(signal, () => heldOut.errorOf(plain));
    for (const { method, damping, corrects } of ATTEMPTS) {
      const hessian = this.#hessianFor(Math.max(damping, isTied ? TIED_DAMPING : 0));
      const start = corrects && !isTied ? await this.#corrected(weight, hessian, group, heldOut) : weight;
      const rounded = await quantizeCompensated(start, target, hessian, signal);
      const error = await paced(signal, () => heldOut.errorOf(rounded));
      if (error < toBeat) return { rounded, method };
    }
    return { rounded: plain, method: 'importance' };
  }

  #hessianFor(damping: number): Hessian {
    if (!this.#hessians.has(damping))
      this.#hessians.set(damping, new Hessian(this.observed.moments, damping, this.signal));
    return this.#hessians.get(damping)!;
  }

  /** The least-squares change that gives the original model's outputs from the quantised model's inputs. */
  async #corrected(weight: Tensor, hessian: Hessian, group: number, heldOut: HeldOut): Promise<Tensor> {
    const solved = (this.#solved ??= await hessian.divide(this.observed.crossMoments, group));
    return paced(this.signal, () => {
      const change = this.observed.heldOut.isOfSum ? solved : weight.matmul(solved);
      return change.mulAdd(heldOut.bestShareOf(change), weight);
    });
  }
}
