import type { Builder } from '../../ir/builder.js';
import type { BlockSize, ContractionLayout } from './context.js';

/** The loops around a microkernel: one way to compute a contraction. */
export interface Driver {
  /** With the left operand and the epilogue, it identifies the code. */
  readonly name: string;
  build(b: Builder, layout: ContractionLayout): void;
  /** Blocks are cut at multiples of these. */
  readonly multiples: { readonly rows: number; readonly columns: number };
  /** How much of the operands a backend that copies them should copy at once. */
  readonly stagingBytes: number;
  /** Whether that copy, which one thread makes, is the whole cost. */
  readonly boundByCopying?: boolean;
  /** What the kernel's scratch memory holds. The depth fixes the order of summation, so only the shape may affect it. */
  largestBlock(size: BlockSize): BlockSize;
}
