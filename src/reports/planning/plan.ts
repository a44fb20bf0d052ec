/** Decides, from headers alone, what becomes of each tensor. */
import { findFormat } from '../../formats/dtypes.js';
import type { StoredTensor } from '../../io/format.js';
import { quote, tensorError } from '../../io/messages.js';
import type { OpenContents } from '../../io/reading.js';
import { product } from '../../support/numbers.js';
import type { Reason } from '../figures.js';
import type { Valued } from '../values.js';
import { isFreeWeight } from './llama.js';
import { findScales, scalingsOf, type Block } from './scales.js';
import type { Target } from './target.js';

export interface Step extends Valued {
  /** How many elements the tensors before it have, which is where its stochastic noise starts. */
  readonly firstIndex: number;
  /** Absent if it is converted. */
  readonly kept?: Reason;
}

export interface Request {
  readonly target?: Target;
  /** The tensors to write; all by default. Scales are looked for among the others too. */
  readonly chosen?: readonly StoredTensor[];
  readonly keep: readonly StoredTensor[];
  /** Whether llama.cpp must be able to run the result. */
  readonly runnable: boolean;
  readonly fromBlock?: Block;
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

/** A step for each tensor that is written. The scales that are applied have none. */
export async function planConversion(file: OpenContents, request: Request): Promise<Step[]> {
  const { target, chosen = file.tensors, keep, runnable, fromBlock } = request;
  const asked = new Set(keep);
  const scales = findScales(file.tensors);

  function reasonToKeep(stored: StoredTensor): Reason | undefined {
    if (!target || isAlready(stored, target)) return 'same-dtype';
    const format = findFormat(stored.dtype);
    if (!stored.quantization && format?.kind !== 'float') return format ? 'not-floating' : 'unknown-dtype';
    if (asked.has(stored)) return 'keep';
    if (scales.has(stored)) return 'scale';
    return runnable && !isFreeWeight(stored) ? 'model' : misfit(stored, target);
  }

  let elements = 0;
  const wanted = new Set(chosen);
  const steps = file.tensors
    .map((stored): Step => {
      const firstIndex = elements;
      elements += product(stored.shape);
      return { stored, firstIndex, kept: reasonToKeep(stored) };
    })
    .filter(({ stored }) => wanted.has(stored));
  const converted = steps.filter(({ kept }) => !kept).map(({ stored }) => stored);
  const scalings = await scalingsOf(file, converted, fromBlock);
  const applied = new Set(Array.from(scalings.values(), ({ scale }) => scale));
  for (const [{ name }, { scale }] of scalings) {
    if (!asked.has(scale)) continue;
    const problem = `is applied to ${quote(name)}, so it cannot be kept alone; --keep that too`;
    throw tensorError('INVALID_ARGUMENT', file.name, scale.name, problem);
  }
  return steps
    .filter(({ stored }) => !applied.has(stored))
    .map((step) => ({ ...step, scaling: scalings.get(step.stored) }));
}
