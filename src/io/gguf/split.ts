/** A split model is several whole GGUF files with numbered names. The first has the metadata. */
import { partSuffix } from '../stored/splitting.js';

export const PART_KEY = 'split.no';
export const PART_COUNT_KEY = 'split.count';
export const TENSOR_COUNT_KEY = 'split.tensors.count';
export const SPLIT_KEYS = [PART_KEY, PART_COUNT_KEY, TENSOR_COUNT_KEY];

const PART_SUFFIX = /-\d{5}-of-\d{5}\.gguf$/i;

export function isPartName(name: string): boolean {
  return PART_SUFFIX.test(name);
}

/** From the name of the whole model or of any part. `index` counts from 0. */
export function partName(name: string, index: number, count: number): string {
  const stem = name.replace(isPartName(name) ? PART_SUFFIX : /\.gguf$/i, '');
  return `${stem}${partSuffix(index, count)}.gguf`;
}
