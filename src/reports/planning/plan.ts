/** Decides, from headers alone, what becomes of each tensor. */
import { option } from '../../core/audience.js';
import { product } from '../../core/numbers.js';
import { findFormat } from '../../formats/dtypes.js';
import type { StoredTensor } from '../../io/format.js';
import { fileError } from '../../io/messages.js';
import type { OpenContents } from '../../io/reading.js';
import type { Reason } from '../figures.js';
import { isFreeWeight } from './llama.js';
import { findMixture, fittingType, mixtureTypes } from './mixtures.js';
import { targetOf, type Target } from './target.js';

export interface Step {
  readonly stored: StoredTensor;
  /** How many elements the tensors before it have, which is where its stochastic noise starts. */
  readonly firstIndex: number;
  /** Absent if it is converted. */
  readonly kept?: Reason;
  /** What it becomes, unless it is kept. */
  readonly target?: Target;
  /** The type that it would have had, if its rows had filled that type's blocks. */
  readonly insteadOf?: string;
}

export interface Request {
  readonly target?: Target;
  /** Targets for single tensors, which go before the other. */
  readonly overrides?: ReadonlyMap<StoredTensor, Target>;
  /** Whether the encoders will know how much each column matters, which changes some mixtures. */
  readonly hasImportance?: boolean;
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

/** Throws if the target can only be a mixture. `reason` says why the output is no GGUF model. */
export function checkUnmixed(file: string, target: Target | undefined, reason: string): void {
  if (!target?.mixture || target.mixture === target.name) return;
  const problem = `${target.mixture} is one of llama.cpp's mixtures, which are for a GGUF model, but ${reason}`;
  throw fileError('INVALID_ARGUMENT', file, `${problem}; ${option('to', target.name)} gives each matrix the one type`);
}

/** A step for each tensor that is written. */
export function planConversion(file: OpenContents, request: Request): Step[] {
  const { target, overrides, chosen = file.tensors, keep, runnable, hasImportance = false } = request;
  if (!runnable) checkUnmixed(file.name, target, 'this is none');
  const asked = new Set(keep);
  const mixed =
    runnable && target?.mixture ? mixtureTypes(findMixture(target.mixture)!, file, hasImportance) : undefined;

  function outcomeOf(stored: StoredTensor): Pick<Step, 'kept' | 'target' | 'insteadOf'> {
    const given = overrides?.get(stored) ?? target;
    if (!given) return { kept: 'same-dtype' };
    const isFree = runnable && isFreeWeight(file.metadata, stored);
    const wanted = (!overrides?.has(stored) && mixed?.get(stored)) || given.name;
    const type = isFree ? fittingType(wanted, stored) : wanted;
    const own = type === given.name ? given : targetOf({ to: type, pure: true })!;
    const fallback = type !== wanted && !asked.has(stored) && { insteadOf: wanted };
    if (isAlready(stored, own)) return { kept: 'same-dtype', ...fallback };
    const format = findFormat(stored.dtype);
    if (!stored.quantization && !stored.widen && format?.kind !== 'float')
      return { kept: format ? 'not-floating' : 'unknown-dtype' };
    if (asked.has(stored)) return { kept: 'keep' };
    if (stored.foreign && !stored.refusal) return { kept: 'scale' };
    const kept = runnable && !isFree ? 'model' : misfit(stored, own);
    return kept ? { kept } : { target: own, ...fallback };
  }

  let elements = 0;
  const wanted = new Set(chosen);
  const steps = file.tensors
    .map((stored): Step => {
      const firstIndex = elements;
      elements += product(stored.shape);
      return { stored, firstIndex, ...outcomeOf(stored) };
    })
    .filter(({ stored }) => wanted.has(stored));
  const refusal = steps.find(({ kept, stored }) => !kept && stored.refusal)?.stored.refusal;
  if (refusal) throw refusal;
  return steps;
}
