/** Products of plain matrices. */
import { inputTerm, type Term } from '../../kernels/fused/terms.js';
import type { ProductOperands } from '../../kernels/contraction/job.js';
import type { View } from '../../kernels/view.js';
import { mul } from '../../ops/arithmetic.js';
import { asOneMatrix, transposed, withOutputViews, withSums } from '../../ops/product-operands.js';
import type { ShaderPlan } from '../plan.js';
import { refuse64Bits } from '../wgsl/lanes.js';
import { constantOf } from '../wgsl/memory.js';
import { write } from './elementwise.js';
import { INTEGER_PRODUCTS, PRODUCTS } from './pairing.js';
import { runFused } from './reduction.js';
import { multiplyInTiles } from './tiled.js';
import { plainFactor } from './tiles.js';

/** With so few rows or columns, most of a tile would be wasted. */
export const MOST_THIN_ROWS = 4;

const withAxis = (view: View, at: number): View => ({
  ...view,
  shape: view.shape.toSpliced(at, 0, 1),
  strides: view.strides.toSpliced(at, 0, 0),
});

/** As a reduction over `[..., rows, columns, depth]`. */
function multiplyThin(plan: ShaderPlan, operands: ProductOperands): void {
  const { left, right, sum, result, output } = withOutputViews(operands, (view) => withAxis(view, view.shape.length));
  const shape = output.shape.with(-1, left.shape.at(-1)!);
  const factors = [withAxis(left, -1), withAxis(transposed(right), -2)].map(inputTerm);
  const total: Term = {
    kind: 'reduce',
    name: 'add',
    format: sum,
    args: [mul.term(factors, { format: sum, shape }, undefined)],
  };
  runFused(plan, { shape, axes: [shape.length - 1], outputs: [{ term: withSums(result, total), view: output }] });
}

export function multiply(plan: ShaderPlan, given: ProductOperands): void {
  const operands = asOneMatrix(given);
  const { left, right, sum, result, output } = operands;
  if (sum.bits === 64) throw refuse64Bits(`this product sums in ${sum.name}`);
  const depth = left.shape.at(-1)!;
  if (depth === 0) return void write(plan, output, withSums(result, inputTerm(constantOf(0, sum))));
  if (Math.min(...output.shape.slice(-2)) <= MOST_THIN_ROWS) return multiplyThin(plan, operands);
  const factors = [plainFactor(left, sum), plainFactor(transposed(right), sum)] as const;
  multiplyInTiles(plan, {
    factors,
    depth,
    pairing: sum.kind === 'float' ? PRODUCTS : INTEGER_PRODUCTS,
    sum,
    result,
    output,
  });
}
