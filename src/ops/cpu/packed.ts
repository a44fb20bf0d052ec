/** Widens quantised weights, and multiplies by them. */
import { launch } from '../../backends/launch.js';
import { withTemporaries } from '../../backends/memory.js';
import { clamp, product, roundUp, times } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { inputTerm, withViews, type Term } from '../../kernels/fused/terms.js';
import { dequantizeJob } from '../../kernels/quantize/dequantize.js';
import { rowMapJob, type RowMap } from '../../kernels/rotation/row-map.js';
import { expanded, reshaped, sliced, spanOfContiguous, type View } from '../../kernels/view.js';
import { inPlace, readableAs } from '../axis.js';
import { scalarView, temporary, viewOver } from '../buffers.js';
import type { PackedProduct } from '../device.js';
import { copyInto, reshapedOrCopied, write } from '../execute.js';
import { addTerm } from '../lanewise-terms.js';
import { withSums } from '../product-operands.js';
import { contract, multiply } from './multiply.js';
import {
  int8MicrokernelFor,
  matrixRows,
  packedMatrix,
  productInputs,
  rowsOf,
  wordsOf,
  type Coding,
  type Inputs,
} from '../scoring.js';

export function asMatrix(operation: string, view: View): View {
  return reshapedOrCopied(operation, view, [product(view.shape.slice(0, -1)), view.shape.at(-1)!]);
}

/** Lets `fill` write a matrix with consecutive rows, which is the output itself where that can be. */
function fillRows(operation: string, output: View, fill: (matrix: View) => void): void {
  const shape = [product(output.shape.slice(0, -1)), output.shape.at(-1)!];
  const direct = inPlace(output, shape);
  const matrix = direct ?? temporary(operation, { format: output.format, shape });
  fill(matrix);
  if (!direct) copyInto(operation, output, reshaped(matrix, output.shape)!);
}

export function dequantizeInto(weight: readonly View[], output: View, coding: Coding): void {
  fillRows('to', output, (rows) => launch('to', dequantizeJob(packedMatrix('to', coding, weight), rows)));
}

/** How many values are converted at a time, where a map cannot read them in place. */
const SLAB_ELEMENTS = 1 << 20;

export function mapRowsInto(operation: string, map: RowMap, [input, ...sides]: readonly View[], output: View): void {
  const shared = sides.map((view) => readableAs(operation, view, view.shape));
  const [[rows], isReadable] = [input.shape, input.format === map.input && inPlace(input, input.shape)];
  const step = isReadable ? rows : Math.ceil(SLAB_ELEMENTS / map.inputWords);
  for (let first = 0; first < rows; first += step) {
    const [from, to] = [input, output].map((view) => rowsOf(view, first, Math.min(rows - first, step)));
    withTemporaries(() => {
      const views = [readableAs(operation, from, from.shape, map.input), ...shared];
      fillRows(operation, to, (matrix) => launch(operation, rowMapJob(map, views, matrix)));
    });
  }
}

function sharedInputs(input: View, coding: Coding): Inputs {
  const { microkernel, inputs } = int8MicrokernelFor(coding);
  return { microkernel, left: viewOver(spanOfContiguous(input), wordsOf(inputs, [input.shape[0], coding.columns])) };
}

export function multiplyPacked({
  input,
  weight,
  coding,
  int8,
  quantizedFrom,
  result: whole,
  output,
}: PackedProduct): void {
  if (coding.columns === 0) return void write('linear', output, withSums(whole, inputTerm(scalarView(0, FLOAT32))));
  const right = packedMatrix('linear', coding, weight);
  const [result] = withViews([whole], (view) => asMatrix('linear', expanded(view, output.shape)));
  const left = quantizedFrom
    ? sharedInputs(input, coding)
    : productInputs('linear', right, asMatrix('linear', input), int8);
  fillRows('linear', output, (rows) => contract('linear', { ...left, right, output: rows, result }));
}

/** How many weights are widened at a time: what suits a cache, or more where that saves passes over many rows of sums. */
const [FEWEST_WIDENED, WIDENED_PER_ROW, MOST_WIDENED] = [1 << 18, 1 << 13, 1 << 21];

/** The input times the weight itself, and not its transpose, so the sums run across the blocks. */
export function multiplyByWidened(
  { input, weight, coding, result: whole, output }: Omit<PackedProduct, 'int8' | 'quantizedFrom'>,
  format: Format,
): void {
  const [left, matrix] = [asMatrix('linear', input), packedMatrix('linear', coding, weight)];
  const [rows, depth] = left.shape;
  if (depth === 0) return void write('linear', output, withSums(whole, inputTerm(scalarView(0, FLOAT32))));
  const [result] = withViews([whole], (view) => asMatrix('linear', expanded(view, output.shape)));
  const step = roundUp(clamp(rows * WIDENED_PER_ROW, FEWEST_WIDENED, MOST_WIDENED) / coding.columns, 2);
  const spec = { format: FLOAT32, shape: [rows, coding.columns] };
  const partial = depth > step ? times(2, () => temporary('linear', spec)) : [];
  fillRows('linear', output, (final) => {
    for (let slab = 0, start = 0; start < depth; slab++, start += step) {
      const count = Math.min(depth - start, step);
      const own: Term = { kind: 'sums', format: FLOAT32 };
      const sofar = slab === 0 ? own : addTerm([own, inputTerm(partial[(slab - 1) % 2])], spec);
      const isLast = start + count === depth;
      withTemporaries(() => {
        const right = temporary('linear', { format, shape: [count, coding.columns] });
        launch('linear', dequantizeJob(matrixRows(matrix, start, count), right));
        multiply('linear', {
          left: sliced(left, { axis: 1, start, count, step: 1 }),
          right,
          output: isLast ? final : partial[slab % 2],
          sum: FLOAT32,
          result: isLast ? withSums(result, sofar) : sofar,
        });
      });
    }
  });
}
