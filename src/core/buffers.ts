/** Facts about buffers and views, from the engine's own getters: a subclass or another realm cannot bend them. */

function intrinsic<T>(prototype: object, key: PropertyKey): (target: object) => T {
  const getter = Object.getOwnPropertyDescriptor(prototype, key)!.get!;
  return (target) => getter.call(target);
}

const TYPED_ARRAY = Object.getPrototypeOf(Uint8Array.prototype) as object;
const plainLength = intrinsic<number>(ArrayBuffer.prototype, 'byteLength');
const sharedLength = globalThis.SharedArrayBuffer && intrinsic<number>(SharedArrayBuffer.prototype, 'byteLength');

/** `'Float32Array'` and so on; `undefined` for anything but a typed array. */
export const typedArrayName = intrinsic<string | undefined>(TYPED_ARRAY, Symbol.toStringTag);

function passes(getter: ((target: object) => number) | undefined, value: object): boolean {
  try {
    return getter?.(value) !== undefined;
  } catch {
    return false;
  }
}

/** For a value that is known to be a buffer. A shared one that passes for plain fails at its next use, harmlessly. */
export function isShared(buffer: ArrayBufferLike): boolean {
  return !(buffer instanceof ArrayBuffer) && !passes(plainLength, buffer);
}

export function liveByteLength(buffer: ArrayBufferLike): number {
  // A page that is not isolated has no `SharedArrayBuffer`, though a Wasm memory may be one.
  return isShared(buffer) ? (sharedLength?.(buffer) ?? buffer.byteLength) : plainLength(buffer);
}

export interface ByteSpan {
  readonly buffer: ArrayBufferLike;
  readonly byteOffset: number;
  readonly byteLength: number;
}

function spanReader(prototype: object): (view: object) => ByteSpan {
  const buffer = intrinsic<ArrayBufferLike>(prototype, 'buffer');
  const byteOffset = intrinsic<number>(prototype, 'byteOffset');
  const byteLength = intrinsic<number>(prototype, 'byteLength');
  return (view) => ({ buffer: buffer(view), byteOffset: byteOffset(view), byteLength: byteLength(view) });
}

const [typedArraySpan, dataViewSpan] = [TYPED_ARRAY, DataView.prototype].map(spanReader);

/** The bytes of a buffer or of any view; `undefined` for anything else. */
export function spanOf(value: unknown): ByteSpan | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  if (ArrayBuffer.isView(value)) return typedArrayName(value) ? typedArraySpan(value) : dataViewSpan(value);
  if (!passes(plainLength, value) && !passes(sharedLength, value)) return undefined;
  const buffer = value as ArrayBufferLike;
  return { buffer, byteOffset: 0, byteLength: liveByteLength(buffer) };
}

/** An empty span's buffer may have been detached. */
export function bytesIn({ buffer, byteOffset, byteLength }: ByteSpan): Uint8Array {
  return byteLength === 0 ? new Uint8Array(0) : new Uint8Array(buffer, byteOffset, byteLength);
}
