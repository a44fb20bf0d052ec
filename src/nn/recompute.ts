import { checkFlag, readOptions } from '../core/arguments.js';
import { inRegion } from '../runtime/trace.js';
import { checkFunction } from '../tensor/transforms.js';

/** The options of `recompute`. */
export interface RecomputeOptions {
  /** With false, the results of products, convolutions and attention are kept. The rest costs little to work out again. */
  products?: boolean;
}

/**
 * The same function, whose inner values a compiled backward pass works out again in place of keeping them. That trades time for
 * memory, and changes no bit and no noise. Outside `compile` and a `Trainer`, it does nothing.
 * @example
 * ```ts
 * const block = recompute((x: Tensor, weight: Tensor) => linear(linear(x, weight).relu(), weight));
 * const step = compile(valueAndGrad((weight: Tensor, x: Tensor) => block(block(x, weight), weight).sum()));
 * step(tensor([[2]]), tensor([1]))[1].item(); // => 32
 * ```
 */
export function recompute<Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  options?: RecomputeOptions,
): (...args: Args) => Result {
  checkFunction('recompute', fn);
  const { products = true } = readOptions('recompute', options, ['products']);
  const keepsProducts = !checkFlag('recompute', 'products', products);
  return (...args) => inRegion({ keepsProducts }, () => fn(...args));
}
