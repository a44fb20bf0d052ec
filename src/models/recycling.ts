import { recycle } from '../backends/memory.js';
import type { View } from '../kernels/view.js';
import { flatten } from '../tensor/trees.js';
import type { Weight } from './architectures/layers.js';

const buffersOf = (tree: unknown): ArrayBufferLike[] =>
  flatten('load', tree).values.map((value) => (value as View).storage.buffer);

/** Gives `made`, which takes the place of what it was made from. Nothing else may refer to that, since its memory is used again. */
export function inPlaceOf<T extends Weight>(spent: Weight | readonly Weight[], made: T): T {
  const kept = buffersOf(made);
  for (const buffer of buffersOf(spent)) if (!kept.includes(buffer)) recycle(buffer);
  return made;
}
