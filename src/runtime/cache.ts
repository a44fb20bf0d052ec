import type { Spec } from '../ops/shapes.js';
import { sameShape } from '../ops/shapes.js';

/** Keeps what was used most recently. */
export class BoundedCache<T> {
  readonly #entries = new Map<string, T>();

  constructor(private readonly capacity: number) {}

  get(key: string, make: () => T): T {
    const value = this.#entries.get(key) ?? make();
    this.#entries.delete(key);
    this.#entries.set(key, value);
    if (this.#entries.size > this.capacity) this.#entries.delete(this.#entries.keys().next().value!);
    return value;
  }
}

/** All that a trace can learn of a value. */
export function signatureOf({ format, shape, weak }: Spec): string {
  return `${weak ? '~' : ''}${format.name}[${shape.join()}]`;
}

/** Whether two values have the same signature. */
export function areAlike(left: Spec, right: Spec): boolean {
  return left.format === right.format && !left.weak === !right.weak && sameShape(left.shape, right.shape);
}
