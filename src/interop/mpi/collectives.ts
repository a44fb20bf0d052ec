/** Tensors over a library that moves bytes. */
import { bytesIn, type ByteSpan } from '../../core/buffers.js';
import { DemitensorError } from '../../core/errors.js';
import { isContiguous, spanOfContiguous } from '../../kernels/view.js';
import { zeros } from '../../tensor/creation.js';
import { viewOf, type Tensor } from '../../tensor/tensor.js';
import type { Library } from './library.js';

/** Small tensors share a message, and a large one is cut into several. */
const BUCKET_ELEMENTS = 1 << 20;
const LONGEST_MESSAGE = 1 << 30;

function spanOf(operation: string, tensor: Tensor): ByteSpan {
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

/** Flat parts of the tensors, in lists that each fill a bucket. */
function bucketsOf(tensors: readonly Tensor[]): Tensor[][] {
  const buckets: Tensor[][] = [];
  let room = 0;
  for (const tensor of tensors) {
    for (let start = 0; start < tensor.size;) {
      if (room === 0) [room, buckets[buckets.length]] = [BUCKET_ELEMENTS, []];
      const count = Math.min(room, tensor.size - start);
      buckets.at(-1)!.push(tensor.reshape([-1]).slice(start, start + count));
      [start, room] = [start + count, room - count];
    }
  }
  return buckets;
}

/**
 * Each rank gets one share of a bucket from all the others, takes its mean in float32, and hands that to all. This
 * moves no more bytes than MPI's own sum, which has no bfloat16, would round at each hop, and has no fixed order.
 */
export function averager(library: Library): (tensors: readonly Tensor[], dtype: string) => void {
  const buffers = new Map<string, Tensor[]>();
  const bytesOf = (tensor: Tensor): Uint8Array => bytesIn(spanOf('average', tensor));
  return (tensors, dtype) => {
    for (const tensor of tensors) {
      spanOf('average', tensor);
      if (viewOf('average', tensor).format.kind !== 'float')
        throw new DemitensorError('INVALID_DTYPE', `average: tensors must be floating, not ${tensor.dtype}`);
    }
    if (library.size === 1) return;
    const share = Math.ceil(BUCKET_ELEMENTS / library.size);
    if (!buffers.has(dtype))
      buffers.set(
        dtype,
        [library.size, library.size, 1].map((shares) => zeros([shares * share], { dtype })),
      );
    for (const parts of bucketsOf(tensors)) {
      let end = 0;
      const places = parts.map(({ size }) => buffers.get(dtype)![0].slice(end, (end += size)));
      const used = Math.ceil(end / library.size);
      const [bucket, shares, mean] = buffers.get(dtype)!.map((buffer) => buffer.slice(0, (buffer.size / share) * used));
      places.forEach((place, at) => place.fill(parts[at]));
      library.allToAll(bytesOf(bucket), bytesOf(shares));
      library.allGather(bytesOf(shares.reshape([library.size, -1]).mean({ axis: 0, out: mean })), bytesOf(bucket));
      parts.forEach((part, at) => part.fill(places[at]));
    }
  };
}
