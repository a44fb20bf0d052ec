import type { Builder } from '../../ir/builder.js';
import type { Arithmetic } from './arithmetic.js';
import type { Blocks, ProductLayout } from './context.js';

/** One way to compute a product. */
export interface Method {
  readonly name: string;
  readonly arithmetic: Arithmetic;
  build(b: Builder, layout: ProductLayout): void;
  /** Blocks are cut at multiples of these. */
  readonly multiples: { readonly rows: number; readonly columns: number };
  /** How much of the operands a backend that copies them should copy at once. */
  readonly stagingBytes: number;
  /** Whether that copy, which one thread makes, is the whole cost. */
  readonly boundByCopying: boolean;
  /** What the kernel's scratch memory holds. The depth fixes the order of summation, so only the shape may affect it. */
  largestBlocks(size: Blocks): Blocks;
}
