/** What the decoders of packed layouts are given, and what they give. */
import { findFormat } from '../../../formats/dtypes.js';
import { sameShape } from '../../../ops/shapes.js';
import type { StoredTensor } from '../../format.js';
import type { QuantizationConfig } from '../config.js';
import type { Held } from './reading.js';

export interface Layer {
  readonly name: string;
  /** By the rest of their names. */
  readonly tensors: ReadonlyMap<string, StoredTensor>;
  readonly config: QuantizationConfig;
  /** Whether its own weight is `[in, out]`. Tools pack that as if it were `[out, in]`. */
  readonly isTransposed: boolean;
  readonly held: Held;
}

export interface Decoded {
  /** What follows the layer's name in the weight's. `weight` by default; if empty, the layer's name is the weight's. */
  readonly leaf?: string;
  /** In one of our schemes where that holds the values exactly, and otherwise float32. */
  readonly weight: Weight;
  /** What to call the dtype, if it is read as float32. */
  readonly label: string;
  /** The stored tensors that it is made of. The codes come first. */
  readonly members: readonly (StoredTensor | undefined)[];
}

export type Weight = Omit<StoredTensor, 'name'>;

/** Gives nothing unless every shape, dtype and setting is as its layout has them. */
export type Decoder = (layer: Layer) => Promise<Decoded[]> | Decoded[];

/** `dtype` may be `float`, for any of 16 bits or more. */
export function fits(
  tensor: StoredTensor | undefined,
  dtype: string,
  shape: readonly number[],
): tensor is StoredTensor {
  if (!tensor || !sameShape(tensor.shape, shape) || shape.includes(0)) return false;
  const format = findFormat(tensor.dtype);
  return dtype === 'float' ? format?.kind === 'float' && format.bits >= 16 : tensor.dtype === dtype;
}

export const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) > 0;
