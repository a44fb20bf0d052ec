/** Labels a GGUF model by the types that its tensors really have. */
import { product, sum } from '../../core/numbers.js';
import { findScheme } from '../../formats/schemes.js';
import type { TensorEntry } from '../../io/format.js';
import type { Metadata } from '../../io/metadata.js';
import { isFreeWeight, isModel } from './llama.js';
import { findMixture, fittingType, MIXTURES, mixtureTypes, type Mixture } from './mixtures.js';

type Typed = Pick<TensorEntry, 'name' | 'shape' | 'dtype'>;

const FILE_TYPE_KEY = 'general.file_type';
export const QUANTIZATION_VERSION = 2;

/** The labels that say "mostly this type". llama.cpp has none for q3_k, q4_k and q5_k but the names of their mixtures. */
const MOSTLY = new Map([
  ['float32', 0],
  ['float16', 1],
  ['bfloat16', 32],
  ...MIXTURES.filter(({ name, base }) => name === base).map(({ name, label }) => [name, label] as const),
]);

function labelOf(metadata: Metadata, tensors: readonly Typed[], asked?: string): number | undefined {
  const free = tensors.filter((tensor) =>
    isModel(metadata) ? isFreeWeight(metadata, tensor) : tensor.shape.length > 1,
  );
  const isMixture = (mixture: Mixture): boolean =>
    [false, true].some((hasImportance) =>
      [...mixtureTypes(mixture, { metadata, tensors }, hasImportance)].every(
        ([tensor, type]) => tensor.dtype === fittingType(type, tensor),
      ),
    );
  if (isModel(metadata) && free.some(({ dtype }) => findScheme(dtype))) {
    const mixture = [findMixture(asked ?? '') ?? [], MIXTURES].flat().find(isMixture);
    if (mixture) return mixture.label;
  }
  const sizeOf = (some: readonly Typed[]): number => sum(some.map(({ shape }) => product(shape)));
  return [...MOSTLY].find(([type]) => 2 * sizeOf(free.filter(({ dtype }) => dtype === type)) > sizeOf(free))?.[1];
}

/**
 * The label is a mixture's if every tensor is as in that mixture, and else that of the type which most of the weights have.
 * Where neither is so there is none, and llama.cpp marks its own as a guess. `asked` decides between mixtures that coincide.
 */
export function withFileType(metadata: Metadata, tensors: readonly Typed[], asked?: string): Metadata {
  const [result, label] = [{ ...metadata }, labelOf(metadata, tensors, asked)];
  if (label === undefined) delete result[FILE_TYPE_KEY];
  else result[FILE_TYPE_KEY] = label;
  if (tensors.some(({ dtype }) => findScheme(dtype)?.family === 'ggml'))
    result['general.quantization_version'] = QUANTIZATION_VERSION;
  return result;
}
