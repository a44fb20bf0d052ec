/** Reduces any product of matrices to the cases that the kernels take. */
import { launch } from '../../backends/launch.js';
import { currentRuntime } from '../../backends/runtime.js';
import { product, times } from '../../core/numbers.js';
import { FLOAT32, FLOAT8_E4M3FN, INT8 } from '../../formats/dtypes.js';
import { isPacked, unpacked, type Format } from '../../formats/format.js';
import type { Target } from '../../ir/target.js';
import { MOST_GEMV_ROWS } from '../../kernels/contraction/gemv.js';
import {
  contractionJob,
  hasGemvKernel,
  isUnit,
  type PackedOperands,
  type ProductOperands,
} from '../../kernels/contraction/job.js';
import { inputTerm, withViews, type Term } from '../../kernels/fused/terms.js';
import { expanded, permuted, reshaped, sliced, type View } from '../../kernels/view.js';
import { scalarView, temporary } from '../buffers.js';
import { runFused, temporaryCopy, write } from '../execute.js';
import { addTerm, mulTerm } from '../lanewise-terms.js';
import { asOneMatrix, transposed, withOutputViews, withSums } from '../product-operands.js';

/** Longer sums are done in slabs, which bounds what Wasm must hold at once. */
const DEEPEST_SLAB = 1 << 17;
const [LARGEST_SPLIT_OUTPUT, SHALLOWEST_PART, MOST_PARTS] = [1 << 14, 2048, 16];
const MOST_MIRRORED_ROWS = 64;

/** A format that kernels read and that holds the same values; for 64-bit integers in a float32 sum, the nearest. */
export function readableFormat(format: Format, sum: Format): Format {
  if (isPacked(format)) return format.kind === 'float' ? FLOAT8_E4M3FN : INT8;
  // Kernels pad with zero bytes, and e8m0 has no zero.
  if (format.kind === 'float' && format.specials === 'fnu') return FLOAT32;
  return format.storageBits > sum.bits ? sum : format;
}

function readableFactor(operation: string, view: View, format: Format, laidOut: boolean): View {
  if (format === view.format && laidOut) return view;
  // Copying in memory order is the faster way, and kernels take either order.
  const byColumns = laidOut && !isUnit(view, -1) && isUnit(view, -2);
  return byColumns
    ? transposed(temporaryCopy(operation, transposed(view), format))
    : temporaryCopy(operation, view, format);
}

/** An input of the result's terms, copied if it is packed or neither runs nor repeats along a row. */
function readableExtra(operation: string, view: View): View {
  if (!isPacked(view.format) && (isUnit(view, -1) || view.strides.at(-1) === 0)) return view;
  const distinct = { ...view, shape: view.shape.map((size, axis) => (view.strides[axis] === 0 ? 1 : size)) };
  const copy = temporary(operation, { format: unpacked(view.format), shape: distinct.shape });
  return expanded(write(operation, copy, inputTerm(distinct)), view.shape);
}

/**
 * Whether to work out the result's transpose. Only a left factor can be a GEMV's, and only a left one is read in place:
 * for a few rows against weights, transposing the result costs less than packing the weights.
 */
function isBetterMirrored(target: Target, { left, right, output }: ProductOperands): boolean {
  const [rows, columns] = output.shape.slice(-2);
  if (Math.min(rows, columns) <= MOST_GEMV_ROWS) return columns < rows;
  if (columns < rows ? hasGemvKernel(target, columns, transposed(left)) : hasGemvKernel(target, rows, right))
    return columns < rows;
  return isUnit(right, -2) && rows <= MOST_MIRRORED_ROWS && Math.min(columns, right.shape.at(-2)!) >= 8 * rows;
}

/** Launches a contraction whose two operands are ready. The output and the epilogue's inputs may be in any layout. */
export function contract(operation: string, operands: ProductOperands | PackedOperands): void {
  const { output } = operands;
  const direct = !isPacked(output.format) && isUnit(output, -1);
  const destination = direct ? output : temporary(operation, { format: unpacked(output.format), shape: output.shape });
  const [result] = withViews([operands.result], (view) => readableExtra(operation, view));
  launch(operation, contractionJob(currentRuntime().backend.target, { ...operands, output: destination, result }));
  if (!direct) write(operation, output, inputTerm(destination));
}

function multiplyOnce(operation: string, operands: ProductOperands): void {
  const { left, right, output, sum, result } = operands;
  const rows = output.shape.at(-2)!;
  const { target } = currentRuntime().backend;
  if (isBetterMirrored(target, operands)) {
    return multiplyOnce(operation, {
      ...withOutputViews(operands, transposed),
      left: transposed(right),
      right: transposed(left),
    });
  }
  const readableRight = readableFactor(
    operation,
    right,
    readableFormat(right.format, sum),
    isUnit(right, -1) || isUnit(right, -2),
  );
  contract(operation, {
    left: readableFactor(
      operation,
      left,
      readableFormat(left.format, sum),
      isUnit(left, -1) || (!hasGemvKernel(target, rows, readableRight) && isUnit(left, -2)),
    ),
    right: readableRight,
    output,
    sum,
    result,
  });
}

/** The sums of a term over one axis, without that axis. */
function summed(operation: string, addends: Term, shape: readonly number[], axis: number): View {
  const { format } = addends;
  const view = temporary(operation, { format, shape: shape.with(axis, 1) });
  const term: Term = { kind: 'reduce', name: 'add', format, args: [addends] };
  runFused(operation, { shape, axes: [axis], outputs: [{ term, view }] });
  return reshaped(view, shape.toSpliced(axis, 1))!;
}

/** As `multiply`, for a stack of small matrices whose elements lie side by side. Vectors run across the stack. */
export function multiplyAcrossStack(operation: string, { left, right, output, sum, result }: ProductOperands): void {
  const [stack, rows, columns] = output.shape;
  const shape = [rows, left.shape[2], columns, stack];
  const factors = [
    reshaped(permuted(left, [1, 2, 0]), shape.with(2, 1))!,
    reshaped(permuted(right, [1, 2, 0]), shape.with(0, 1))!,
  ].map((view) => inputTerm(expanded(view, shape)));
  const products = mulTerm(factors, { format: sum, shape });
  const sums = summed(operation, products, shape, 1);
  write(operation, output, withSums(result, inputTerm(permuted(sums, [2, 0, 1]))));
}

/** Threads share only the output, so a small one with long sums is worked out as a stack of partial sums. */
function partsOfDepth({ left, output }: ProductOperands): number {
  const depth = left.shape.at(-1)!;
  if (product(output.shape) > LARGEST_SPLIT_OUTPUT || Math.min(...output.shape.slice(-2)) <= MOST_GEMV_ROWS) return 1;
  const most = Math.min(Math.floor(depth / SHALLOWEST_PART), MOST_PARTS);
  return times(most, (at) => at + 1).findLast((parts) => depth % parts === 0 && depth / parts <= DEEPEST_SLAB) ?? 1;
}

function multiplyInParts(
  operation: string,
  { left, right, output, sum, result }: ProductOperands,
  parts: number,
): void {
  const split = (view: View, fromEnd: number): View => {
    const [size, step] = [view.shape.at(fromEnd)! / parts, view.strides.at(fromEnd)!];
    const whole = expanded(view, [...output.shape.slice(0, -2), ...view.shape.slice(-2)]);
    return { ...whole, shape: [parts, ...whole.shape.with(fromEnd, size)], strides: [size * step, ...whole.strides] };
  };
  const partial = temporary(operation, { format: sum, shape: [parts, ...output.shape] });
  const sums: Term = { kind: 'sums', format: sum };
  multiplyOnce(operation, { left: split(left, -1), right: split(right, -2), output: partial, sum, result: sums });
  write(operation, output, withSums(result, inputTerm(summed(operation, inputTerm(partial), partial.shape, 0))));
}

/** Writes the result's terms of `left × right`, for views of rank 2 or more in any format and layout. */
export function multiply(operation: string, operands: ProductOperands): void {
  const depth = operands.left.shape.at(-1)!;
  if (depth === 0) {
    write(operation, operands.output, withSums(operands.result, inputTerm(scalarView(0, operands.sum))));
    return;
  }
  const whole = asOneMatrix(operands);
  const parts = partsOfDepth(whole);
  if (parts > 1) return multiplyInParts(operation, whole, parts);
  const { left, right, output, sum, result } = whole;
  const partial =
    depth > DEEPEST_SLAB ? times(2, () => temporary(operation, { format: sum, shape: output.shape })) : [];
  for (let slab = 0, start = 0; start < depth; slab++, start += DEEPEST_SLAB) {
    const count = Math.min(depth - start, DEEPEST_SLAB);
    const cut = (view: View, fromEnd: number): View =>
      sliced(view, { axis: view.shape.length + fromEnd, start, count, step: 1 });
    const own: Term = { kind: 'sums', format: sum };
    const sofar = slab === 0 ? own : addTerm([own, inputTerm(partial[(slab - 1) % 2])], partial[0]);
    const last = start + count === depth;
    multiplyOnce(operation, {
      left: cut(left, -1),
      right: cut(right, -2),
      sum,
      output: last ? output : partial[slab % 2],
      result: !last ? sofar : slab === 0 ? result : withSums(result, sofar),
    });
  }
}
