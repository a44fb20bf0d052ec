import type { Format } from '../../formats/format.js';
import type { Spec } from '../shapes.js';
import type { Coding } from '../scoring.js';
import { broadcastShapes } from '../shapes.js';

export interface AttentionAttrs {
  readonly causal: boolean;
  readonly scale: number;
  /** The result's. */
  readonly format: Format;
  readonly hasMask: boolean;
  /** Where the key or the value is packed rows. */
  readonly keyCoding?: Coding;
  readonly valueCoding?: Coding;
}

/** Stacks of matrices whose leading axes broadcast. The lengths are integers with two last axes of size 1. */
export interface Operands<T extends Spec> {
  readonly query: T;
  readonly key: T;
  readonly value: T;
  readonly mask?: T;
  readonly length?: T;
}

export function operandsOf<T extends Spec>(
  [query, key, value, ...rest]: readonly T[],
  { hasMask }: AttentionAttrs,
): Operands<T> {
  return { query, key, value, mask: hasMask ? rest[0] : undefined, length: rest[Number(hasMask)] };
}

export function resultShape(inputs: readonly Spec[], { valueCoding }: AttentionAttrs): number[] {
  const batch = inputs
    .map(({ shape }): readonly number[] => shape.slice(0, -2))
    .reduce((all, own) => broadcastShapes(all, own)!);
  return [...batch, inputs[0].shape.at(-2)!, valueCoding?.columns ?? inputs[2].shape.at(-1)!];
}
