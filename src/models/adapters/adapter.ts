/** A low-rank adapter (LoRA) adds `scale · b · a` to some of a model's matrices. */
import { show } from '../../core/errors.js';
import type { StoredTensor } from '../../io/format.js';
import { fileError, quote, tensorError } from '../../io/messages.js';
import { readTensor } from '../../io/reading.js';
import { sameShape } from '../../ops/shapes.js';
import { concat } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Hyperparameters } from '../architectures/architecture.js';
import type { Weight } from '../architectures/layers.js';
import type { Description } from '../architectures/registry.js';
import { listWeights, type WeightEntry } from '../architectures/weight-list.js';

/** In float32: `a` is `[rank, in]`, and `b` is `[out, rank]` with its rows in transformers' order. */
export interface Factors {
  readonly a: Tensor;
  readonly b: Tensor;
  readonly scale: number;
}

/** Both go by the names that GGUF gives the model's weights. */
export interface Adapter {
  readonly factors: ReadonlyMap<string, Factors>;
  /** Small weights that were trained whole, such as a classifier's. They take the place of the model's. */
  readonly replaced: ReadonlyMap<string, Tensor>;
}

export const isAdaptable = ({ use, layer }: WeightEntry): boolean => use === 'matrix' && layer !== undefined;

export function adaptableIn(description: Description, isGguf: boolean): WeightEntry[] {
  return listWeights(description, isGguf, false).filter(isAdaptable);
}

/** A size of -1 may be any. */
export async function readPart(file: string, stored: StoredTensor, shape: readonly number[]): Promise<Tensor> {
  const wanted = shape.map((size, axis) => (size === -1 ? Math.max(stored.shape[axis] ?? 1, 1) : size));
  if (!sameShape(stored.shape, wanted))
    throw tensorError(
      'INVALID_SHAPE',
      file,
      stored.name,
      `has shape ${show(stored.shape)}, but this model calls for ${show(wanted)}; the adapter may be for another`,
    );
  return (await readTensor(file, stored)).to('float32');
}

/** Takes a matrix's two factors out of `tensors`, if they are there. */
export async function takeFactors(
  file: string,
  tensors: Map<string, StoredTensor>,
  names: readonly [a: string, b: string],
  [rows, columns]: readonly number[],
): Promise<Omit<Factors, 'scale'> | undefined> {
  const missing = names.filter((name) => !tensors.has(name));
  if (missing.length === names.length) return undefined;
  if (missing.length > 0)
    throw fileError('TENSOR_NOT_FOUND', file, `has one factor of a pair, and lacks ${quote(missing[0])}`);
  const a = await readPart(file, tensors.get(names[0])!, [-1, columns]);
  const b = await readPart(file, tensors.get(names[1])!, [rows, a.shape[0]]);
  for (const name of names) tensors.delete(name);
  return { a, b };
}

export function checkNoneLeft(file: string, [left]: Iterable<StoredTensor>): void {
  if (!left) return;
  const problem =
    "adapts no matrix of this model's layers; the adapter is for another model, or for its embeddings or output";
  throw tensorError('UNSUPPORTED_MODEL', file, left.name, problem);
}

/** A layer's weights with the factors beside them, as `Modules` reads them. */
export function withFactors<T extends Weight>(
  weights: Readonly<Record<string, T>>,
  { heads, keyHeads, headSize }: Hyperparameters,
  factorsOf: (name: string) => Factors | undefined,
): Record<string, T | Tensor> {
  const all: Record<string, T | Tensor> = { ...weights };
  const [queries, keys] = [heads * headSize, keyHeads * headSize];
  for (const [name, { shape }] of Object.entries(weights)) {
    // Projections that were joined as they were loaded each have their own rows of the result.
    const joined = { 'attn_q.weight': 0, 'attn_k.weight': queries, 'attn_v.weight': queries + keys };
    const parts = Object.entries({ [name]: 0, ...(name === 'attn_qkv.weight' && joined) }).flatMap(([own, first]) => {
      const factors = factorsOf(own);
      if (!factors) return [];
      const [b, rest] = [factors.b.mul(factors.scale), shape[0] - first - factors.b.shape[0]];
      return {
        a: factors.a,
        b:
          first + rest > 0
            ? b.pad([
                [first, rest],
                [0, 0],
              ])
            : b,
      };
    });
    if (parts.length === 0) continue;
    const join = (own: Tensor[], axis: number): Tensor => (own.length > 1 ? concat(own, { axis }) : own[0]);
    all[name.replace(/weight$/, 'lora_a')] = join(
      parts.map(({ a }) => a),
      0,
    );
    all[name.replace(/weight$/, 'lora_b')] = join(
      parts.map(({ b }) => b),
      1,
    );
  }
  return all;
}
