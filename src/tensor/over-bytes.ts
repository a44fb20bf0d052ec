/** Tensors over a user's memory. */
import { invalidArgument } from '../core/arguments.js';
import { spanOf, type ByteSpan } from '../core/buffers.js';
import { show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { formatOf, UINT8 } from '../formats/dtypes.js';
import { byteLengthOf } from '../formats/format.js';
import { apply } from '../ops/apply.js';
import { viewOver } from '../ops/buffers.js';
import type { Spec } from '../ops/shapes.js';
import { invalidShape, readShape } from '../ops/shapes.js';
import { bitcast, withShape } from '../ops/views.js';
import { wrap } from './handles.js';
import type { Tensor } from './tensor.js';

function aligned(operation: string, span: ByteSpan, { format, shape }: Spec): Spec {
  if (span.byteOffset % byteLengthOf(format, 1) === 0) return viewOver(span, { format, shape });
  // This bitcast copies, and a compiled function repeats it at each call.
  const bytes = viewOver(span, { format: UINT8, shape: [span.byteLength] });
  return withShape(apply({ ...bitcast, name: operation }, [bytes], { format }), shape);
}

export function overBytes(operation: string, bytes: unknown, dtype: unknown, asked: unknown): Tensor {
  const format = formatOf(operation, dtype);
  const span = spanOf(bytes);
  if (!span)
    throw invalidArgument(operation, 'the bytes', 'an ArrayBuffer, a SharedArrayBuffer or a view of one', bytes);
  const inferred = Array.isArray(asked) && asked.includes(-1);
  const shape = readShape(
    operation,
    asked,
    inferred ? Math.floor((8 * span.byteLength) / format.storageBits) : undefined,
  );
  const needed = byteLengthOf(format, product(shape));
  if (needed !== span.byteLength) {
    throw invalidShape(
      operation,
      `${format.name} of shape ${show(shape)} takes ${needed} bytes, not ${span.byteLength}`,
    );
  }
  return wrap(aligned(operation, span, { format, shape }));
}
