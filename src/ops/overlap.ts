import { isShared } from '../core/buffers.js';
import { byteRange, reach } from '../kernels/job.js';
import { broadcastStrides, type View } from '../kernels/view.js';
import { sameShape } from './shapes.js';

export function mayOverlap(left: View, right: View): boolean {
  // Two SharedArrayBuffer objects can be the same memory, and nothing tells whether they are.
  const [first, second] = [left.storage.buffer, right.storage.buffer];
  if (first !== second && !(isShared(first) && isShared(second))) return false;
  const [a, b] = [left, right].map((view) =>
    byteRange(view.format.storageBits, ...reach(view.shape, view)).map((byte) => byte + view.storage.byteOffset),
  );
  return a[0] < b[1] && b[0] < a[1];
}

/** Whether each element of the input lies just where the output's element of the same index does. */
export function coincides(input: View, output: View): boolean {
  const rank = output.shape.length;
  const start = ({ storage, offset, format }: View): number => 8 * storage.byteOffset + offset * format.storageBits;
  return (
    input.format.storageBits === output.format.storageBits &&
    start(input) === start(output) &&
    sameShape(broadcastStrides(input, rank), broadcastStrides(output, rank))
  );
}
