/** Values that come from elsewhere: another realm (an iframe, a `vm` context, Jest), or another copy of this package. */

/** `instanceof` for a built-in class such as Map or URL, of which each realm has its own. */
export function isInstance<T>(value: unknown, type: abstract new (...args: never[]) => T): value is T {
  if (typeof value !== 'object') return false;
  if (value instanceof type) return true;
  for (let link = value; link !== null; link = Object.getPrototypeOf(link) as object | null) {
    if ((link as { [Symbol.toStringTag]?: string })[Symbol.toStringTag] === type.name) return true;
  }
  return false;
}

const ownClasses = new WeakSet<object>();

/** Each class of tensor calls this, so that `isForeignTensor` can tell its instances from their doubles. */
export function claimTensorClass(prototype: object): void {
  ownClasses.add(prototype);
}

/** It goes by `asPlain`, which the tensors of every version have, and which a minifier does not rename. */
export function isForeignTensor(value: object): boolean {
  const prototype = Object.getPrototypeOf(value) as object | null;
  return prototype !== null && Object.hasOwn(prototype, 'asPlain') && !ownClasses.has(prototype);
}
