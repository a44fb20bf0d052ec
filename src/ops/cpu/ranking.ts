/** Finds the best elements along an axis. */
import { launch } from '../../backends/launch.js';
import { product, times } from '../../core/numbers.js';
import { orderingTerm } from '../../kernels/select/ordering.js';
import { selectionJob } from '../../kernels/select/selection.js';
import { permuted, reshaped, type View } from '../../kernels/view.js';
import { temporary } from '../buffers.js';
import { copyInto, write } from '../execute.js';

export function selectTop(input: View, output: View, axis: number, largest: boolean): void {
  const axisLast = [...times(input.shape.length, (each) => each).toSpliced(axis, 1), axis];
  const [rows, result] = [input, output].map((view) => permuted(view, axisLast));
  const term = orderingTerm(rows, largest);
  const keys = write('topk', temporary('topk', { format: term.format, shape: rows.shape }), term);
  const best = temporary('topk', result);
  const flat = (view: View): View => reshaped(view, [product(view.shape.slice(0, -1)), view.shape.at(-1)!])!;
  launch('topk', selectionJob(flat(keys), flat(best)));
  copyInto('topk', result, best);
}
