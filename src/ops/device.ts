import type { Format } from '../formats/format.js';
import type { ProductOperands } from '../kernels/contraction/job.js';
import type { Fused } from '../kernels/fused/job.js';
import type { Term } from '../kernels/fused/terms.js';
import type { RowMap } from '../kernels/rotation/row-map.js';
import type { Slice, View } from '../kernels/view.js';
import type { Coding } from './scoring.js';

/** Values, and the slices that lead to their place in a larger tensor. */
export type Placed = readonly [values: View, slices: readonly Slice[]];

/** `[..., in]` values times the transpose of a quantised weight. */
export interface PackedProduct {
  readonly input: View;
  readonly weight: readonly View[];
  readonly coding: Coding;
  readonly int8: boolean;
  /** Where the input is already quantised: the format that the values had. */
  readonly quantizedFrom?: Format;
  /** What to write, as a function of the float32 sums. */
  readonly result: Term;
  readonly output: View;
}

/** The kernels that the CPU and a GPU both have. A record's `lower` is written in these, once for both. */
export interface Device {
  runFused(operation: string, fused: Fused): void;
  /** Copies each part into the output in turn. Together they cover it. */
  assemble(operation: string, parts: readonly Placed[], output: View): void;
  multiply(operation: string, operands: ProductOperands): void;
  multiplyPacked(product: PackedProduct): void;
  dequantize(weight: readonly View[], output: View, coding: Coding): void;
  mapRows(operation: string, map: RowMap, inputs: readonly View[], output: View): void;
  /** These take the inputs of the operation of the same name. */
  take(inputs: readonly View[], output: View, axis: number): void;
  scatterAdd(inputs: readonly View[], output: View, axis: number): void;
  update(inputs: readonly View[], output: View, axis: number): void;
  topIndices(input: View, output: View, axis: number, largest: boolean): void;
  /** Fails unless the second input holds indices into that axis of the first. */
  checkIndices(operation: string, inputs: readonly View[], axis: number): void;
  /** Fails unless `at` is from 0 to `most`. */
  checkPosition(operation: string, at: View, most: number): void;
}
