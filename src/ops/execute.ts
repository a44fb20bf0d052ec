/** Runs terms: the step that eager operations and compiled graphs are both made of. */
import { areClear, launch } from '../backends/launch.js';
import { withTemporaries } from '../backends/memory.js';
import { product, times } from '../core/numbers.js';
import { UINT8 } from '../formats/dtypes.js';
import { isPacked, type Format } from '../formats/format.js';
import { termAs } from '../kernels/fused/conversion.js';
import { fusedJob, longestRow, type Fused } from '../kernels/fused/job.js';
import { inputTerm, withViews, type Term } from '../kernels/fused/terms.js';
import { transposingCopyJob } from '../kernels/movement/transposing-copy.js';
import { permuted, reshaped, type View } from '../kernels/view.js';
import { allocate, temporary } from './buffers.js';
import { reduceLongRows } from './long-rows.js';
import { sameShape } from './shapes.js';

/** Up to this many elements, no rearrangement of the work can pay. */
export const SMALL = 1 << 12;
const SHORTEST_TRANSPOSED_SIDE = 16;

/** The order of axes in which `transposingCopyJob` takes a pair of views, if they are consecutive on different ones. */
function transposingOrder(source: View, output: View): number[] | undefined {
  if (source.counts || isPacked(source.format) || !sameShape(source.shape, output.shape)) return undefined;
  const [from, to] = [source, output].map(({ shape, strides }) =>
    strides.findIndex((stride, axis) => stride === 1 && shape[axis] >= SHORTEST_TRANSPOSED_SIDE),
  );
  if (from < 0 || to < 0 || from === to || source.strides[to] === 0) return undefined;
  return [...times(source.shape.length, (axis) => axis).filter((axis) => axis !== from && axis !== to), from, to];
}

/** Gathering across a large input misses the cache at each element, so such an input is transposed first. */
function runMap(operation: string, { shape, outputs }: Fused): void {
  const [{ term, view: output }] = outputs;
  if (term.kind === 'input' && term.format === output.format) {
    const order = transposingOrder(term.view, output);
    if (order) return launch(operation, transposingCopyJob(permuted(term.view, order), permuted(output, order)));
  }
  const straightened = withViews(
    outputs.map((each) => each.term),
    (view) => (output.strides.at(-1) === 1 && transposingOrder(view, output) ? temporaryCopy(operation, view) : view),
  );
  launch(operation, fusedJob({ shape, outputs: outputs.map(({ view }, at) => ({ view, term: straightened[at] })) }));
}

function runReduction(operation: string, fused: Fused): void {
  const { shape, axes = [] } = fused;
  const longest = longestRow(fused);
  if (product(axes.map((axis) => shape[axis])) <= longest) return launch(operation, fusedJob(fused));
  const run = (part: Fused): void => runFused(operation, part);
  const neverHolds = (condition: Term, rows: readonly number[]): boolean => {
    const { storage } = write(
      operation,
      temporary(operation, { format: UINT8, shape: rows }),
      termAs(condition, UINT8),
    );
    return areClear(storage);
  };
  reduceLongRows({ temporary: (spec) => temporary(operation, spec), run, neverHolds }, fused, longest);
}

export function runFused(operation: string, fused: Fused): void {
  const size = product(fused.shape);
  if (size > SMALL) withTemporaries(() => (fused.axes ? runReduction : runMap)(operation, fused));
  else if (size > 0) launch(operation, fusedJob(fused));
}

/** Fills a view with a term that holds no reduction. */
export function write(operation: string, view: View, term: Term): View {
  runFused(operation, { shape: view.shape, outputs: [{ term, view }] });
  return view;
}

/** Copies bits between views of one format, and converts by the default rule between others. The input broadcasts. */
export function copyInto(operation: string, output: View, input: View): View {
  return write(operation, output, termAs(inputTerm(input), output.format));
}

export function contiguousCopy(operation: string, input: View, format: Format = input.format): View {
  return copyInto(operation, allocate(operation, { format, shape: input.shape }), input);
}

export function temporaryCopy(operation: string, input: View, format: Format = input.format): View {
  return copyInto(operation, temporary(operation, { format, shape: input.shape }), input);
}

/** The view in another shape, through a temporary copy where its strides do not allow that. */
export function reshapedOrCopied(operation: string, view: View, shape: readonly number[]): View {
  return reshaped(view, shape) ?? reshaped(temporaryCopy(operation, view), shape)!;
}
