/** Checks that the readers and writers of several formats share. */
import { advise } from '../../core/audience.js';
import { product } from '../../core/numbers.js';
import { findFormat } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { checkSize } from '../../ops/shapes.js';
import type { TensorEntry } from '../format.js';
import { blaming, fileError, quote, tensorError } from '../messages.js';

/** The name of a tensor in a format that has no names. */
export const SOLE_NAME = 'array';

export function checkStoredShape(file: string, name: string, shape: readonly number[]): void {
  blaming(file, name, undefined, () => checkSize('read', shape));
}

export function checkDistinct(file: string, tensors: readonly { name: string }[]): void {
  const seen = new Set<string>();
  for (const { name } of tensors) {
    if (seen.has(name)) throw fileError('INVALID_FILE', file, `has two tensors named ${quote(name)}`);
    seen.add(name);
  }
}

export function soleTensor<T>(file: string, tensors: readonly T[]): T {
  if (tensors.length === 1) return tensors[0];
  const advice =
    tensors.length > 1
      ? `; choose one${advise({ program: '', command: ' with --tensor' })}, or write .safetensors or .npz`
      : '';
  throw fileError('INVALID_ARGUMENT', file, `can hold one tensor, not ${tensors.length}${advice}`);
}

const MOST_EMPTY_LISTS = 1_000_000;

/** For a format of nested lists. A shape such as [10^12, 0] takes no room in others, and would fill a disk. */
export function checkNotHollow(file: string, { name, shape }: TensorEntry): void {
  if (!shape.includes(0) || product(shape.slice(0, shape.indexOf(0))) <= MOST_EMPTY_LISTS) return;
  throw tensorError('TOO_LARGE', file, name, `has more than the limit of ${MOST_EMPTY_LISTS} empty rows`);
}

/** For a format that stores elements one by one, and so has no place for blocks or unknown types. */
export function elementFormat(file: string, { name, dtype }: TensorEntry): Format {
  const format = findFormat(dtype);
  if (format) return format;
  throw tensorError(
    'UNSUPPORTED_DTYPE',
    file,
    name,
    `is ${dtype}, which this format lacks; convert it to a float first`,
  );
}
