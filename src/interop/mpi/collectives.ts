/** Tensors over a library that moves bytes. */
import type { ByteSpan } from '../../core/buffers.js';
import { DemitensorError } from '../../core/errors.js';
import { isContiguous, spanOfContiguous } from '../../kernels/view.js';
import { viewOf, type Tensor } from '../../tensor/tensor.js';
import type { Library } from './library.js';

const LONGEST_MESSAGE = 1 << 30;

export function spanOf(operation: string, tensor: Tensor): ByteSpan {
  const view = viewOf(operation, tensor);
  if (isContiguous(view)) return spanOfContiguous(view);
  throw new DemitensorError(
    'NOT_CONTIGUOUS',
    `${operation}: a strided view cannot be overwritten in place; use contiguous()`,
  );
}

export function broadcast(library: Library, tensors: readonly Tensor[]): void {
  for (const { buffer, byteOffset, byteLength } of tensors.map((tensor) => spanOf('broadcast', tensor))) {
    for (let start = 0; start < byteLength; start += LONGEST_MESSAGE)
      library.broadcast(new Uint8Array(buffer, byteOffset + start, Math.min(byteLength - start, LONGEST_MESSAGE)));
  }
}
