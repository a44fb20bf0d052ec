/** Which typed array stands for which format. */
import { typedArrayName } from '../core/buffers.js';
import { DemitensorError } from '../core/errors.js';
import { findFormat } from '../formats/dtypes.js';
import { byteLengthOf, type Format } from '../formats/format.js';
import { spanOfContiguous, type View } from '../kernels/view.js';

/** What `Tensor.data` gives. */
export type TypedArray =
  | Float64Array
  | Float32Array
  | BigInt64Array
  | BigUint64Array
  | Int32Array
  | Uint32Array
  | Int16Array
  | Uint16Array
  | Int8Array
  | Uint8Array;

interface TypedArrayClass {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray;
  readonly BYTES_PER_ELEMENT: number;
}

const VALUE_ARRAYS: Record<string, TypedArrayClass> = {
  float64: Float64Array,
  float32: Float32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int8: Int8Array,
  uint8: Uint8Array,
};

/** The format of a typed array's values; `undefined` for anything else. */
export function formatOfArray(value: unknown): Format | undefined {
  return findFormat(
    typedArrayName(value as object)
      ?.replace(/Big|Clamped|Array/g, '')
      .toLowerCase(),
  );
}

/** Refuses a typed array that users would as likely mean as the bits of `format`. */
export function checkHoldsValues(array: object, format: Format): void {
  const own = formatOfArray(array)!;
  const isBuffer = globalThis.Buffer?.isBuffer(array);
  const likeBits =
    format.kind === 'float' && !(format.name in VALUE_ARRAYS) && own.bits === 8 * byteLengthOf(format, 1);
  if (own === format || !(isBuffer || (likeBits && own.kind === 'integer' && (!own.signed || own.bits === 16)))) return;
  throw new DemitensorError(
    'INVALID_ARGUMENT',
    `tensor: a ${isBuffer ? 'Buffer' : typedArrayName(array)} could hold the values or the bits of ${format.name}; ` +
      `use tensor(data).to('${format.name}') for values, or fromBytes(data, { dtype: '${format.name}' }) for bits`,
  );
}

/** The elements of a contiguous view: values where JavaScript has an array for them, and bits elsewhere. */
export function typedArrayOver(operation: string, view: View): TypedArray {
  const { format } = view;
  const { buffer, byteOffset, byteLength } = spanOfContiguous(view);
  const arrayClass = VALUE_ARRAYS[format.name] ?? VALUE_ARRAYS[`uint${8 * byteLengthOf(format, 1)}`];
  const length = byteLength / arrayClass.BYTES_PER_ELEMENT;
  try {
    return length === 0 ? new arrayClass(new ArrayBuffer(0), 0, 0) : new arrayClass(buffer, byteOffset, length);
  } catch (cause) {
    throw new DemitensorError(
      'TOO_LARGE',
      `${operation}: this engine has no typed array of ${length} elements; slice the tensor first`,
      { cause },
    );
  }
}
