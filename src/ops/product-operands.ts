/** Rearranges the operands of a product, for any device. */
import { product, times } from '../core/numbers.js';
import type { ProductOperands } from '../kernels/contraction/job.js';
import { substitute, termsUnder, withViews, type Term } from '../kernels/fused/terms.js';
import { permuted, reshaped, type View } from '../kernels/view.js';

export function lastTwoSwapped(rank: number): number[] {
  return [...times(rank - 2, (axis) => axis), rank - 1, rank - 2];
}

export function transposed(view: View): View {
  return permuted(view, lastTwoSwapped(view.shape.length));
}

/** The operands with the same change to every view of the output's shape. */
export function withOutputViews(operands: ProductOperands, change: (view: View) => View): ProductOperands {
  return { ...operands, output: change(operands.output), result: withViews([operands.result], change)[0] };
}

/** One right matrix for a whole stack makes one tall product, if the other operands' rows are evenly spaced. */
export function asOneMatrix(operands: ProductOperands): ProductOperands {
  const { left, right, result, output } = operands;
  if (output.shape.length === 2 || product(right.shape.slice(0, -2)) !== 1) return operands;
  const flat = (view: View): View | undefined => reshaped(view, [product(view.shape.slice(0, -1)), view.shape.at(-1)!]);
  const extras = termsUnder([result]).flatMap((term) => (term.kind === 'input' ? [term.view] : []));
  if (![left, output, ...extras].every(flat)) return operands;
  return { ...withOutputViews(operands, (view) => flat(view)!), left: flat(left)!, right: flat(right)! };
}

export function withSums(result: Term, sums: Term): Term {
  return substitute([result], ({ kind }) => (kind === 'sums' ? sums : undefined))[0];
}
