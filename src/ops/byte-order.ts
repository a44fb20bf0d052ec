import { launch } from '../backends/launch.js';
import type { ByteSpan } from '../core/buffers.js';
import { byteSwapJob } from '../kernels/movement/transcoding.js';

/** Copies items of `width` bytes from one byte order into the other. The target may be the source itself. */
export function swapBytes(operation: string, source: ByteSpan, target: ByteSpan, width: number): void {
  if (source.byteLength > 0) launch(operation, byteSwapJob(source, target, width));
}
