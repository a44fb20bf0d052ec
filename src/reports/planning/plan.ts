/** Decides, from headers alone, what becomes of each tensor. */
import { product } from '../../core/numbers.js';
import { findFormat } from '../../formats/dtypes.js';
import type { StoredTensor } from '../../io/format.js';
import type { OpenContents } from '../../io/reading.js';
import type { Reason } from '../figures.js';
import { isFreeWeight } from './llama.js';
import type { Target } from './target.js';

export interface Step {
  readonly stored: StoredTensor;
  /** How many elements the tensors before it have, which is where its stochastic noise starts. */
  readonly firstIndex: number;
  /** Absent if it is converted. */
  readonly kept?: Reason;
  /** What it becomes, unless it is kept. */
  readonly target?: Target;
}

export interface Request {
  readonly target?: Target;
  /** The tensors to write; all by default. */
  readonly chosen?: readonly StoredTensor[];
  readonly keep: readonly StoredTensor[];
  /** Whether llama.cpp must be able to run the result. */
  readonly runnable: boolean;
}

function isAlready({ dtype, quantization }: StoredTensor, target: Target): boolean {
  if (dtype !== target.name) return false;
  if (!target.scheme) return true;
  // Options ask for the tensor to be made anew.
  return quantization !== undefined && Object.keys(target.options).length === 0;
}

function misfit({ shape }: StoredTensor, { scheme, format }: Target): Reason | undefined {
  const columns = shape.at(-1) ?? 1;
  // PyTorch packs along the last axis, and cannot load rows that share a byte.
  if (format) return (columns * format.storageBits) % 8 === 0 ? undefined : 'partial-byte';
  if (shape.length < 2) return 'vector';
  if (shape.includes(0)) return 'empty';
  return columns % scheme.multiple === 0 ? undefined : 'partial-block';
}

/** A step for each tensor that is written. */
export function planConversion(file: OpenContents, request: Request): Step[] {
  const { target, chosen = file.tensors, keep, runnable } = request;
  const asked = new Set(keep);

  function reasonToKeep(stored: StoredTensor): Reason | undefined {
    if (!target || isAlready(stored, target)) return 'same-dtype';
    const format = findFormat(stored.dtype);
    if (!stored.quantization && !stored.widen && format?.kind !== 'float')
      return format ? 'not-floating' : 'unknown-dtype';
    if (asked.has(stored)) return 'keep';
    if (stored.foreign && !stored.refusal) return 'scale';
    return runnable && !isFreeWeight(stored) ? 'model' : misfit(stored, target);
  }

  let elements = 0;
  const wanted = new Set(chosen);
  const steps = file.tensors
    .map((stored): Step => {
      const firstIndex = elements;
      elements += product(stored.shape);
      const kept = reasonToKeep(stored);
      return kept ? { stored, firstIndex, kept } : { stored, firstIndex, target };
    })
    .filter(({ stored }) => wanted.has(stored));
  const refusal = steps.find(({ kept, stored }) => !kept && stored.refusal)?.stored.refusal;
  if (refusal) throw refusal;
  return steps;
}
