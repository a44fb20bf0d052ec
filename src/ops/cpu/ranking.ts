/** Finds the best elements along an axis. */
import { launch } from '../../backends/launch.js';
import { product, times } from '../../core/numbers.js';
import { INT32, INT64 } from '../../formats/dtypes.js';
import { computeFormat } from '../../formats/promotion.js';
import { valuesAs } from '../../kernels/codecs/convert.js';
import { inputTerm, type Term } from '../../kernels/fused/terms.js';
import { orderedBits } from '../../kernels/select/ranking.js';
import { selectionJob } from '../../kernels/select/selection.js';
import { permuted, reshaped, type View } from '../../kernels/view.js';
import { temporary } from '../buffers.js';
import { copyInto, write } from '../execute.js';

/** Signed integers that order as the values do, or the other way. NaN is above everything, and the zeros are equal. */
export function orderingTerm(input: View, largest: boolean): Term {
  const working = computeFormat(input.format);
  return {
    kind: 'map',
    name: largest ? 'rising' : 'falling',
    format: working.bits === 64 ? INT64 : INT32,
    args: [inputTerm(input)],
    lanes(b, [lanes]) {
      const value = valuesAs(b, lanes, working);
      const highest = (1n << BigInt(working.bits - 1)) - 1n;
      let key = working.signed ? value : b.xor(value, highest + 1n);
      if (working.kind === 'float') key = b.select(b.op('isNaN', value), highest, orderedBits(b, value));
      return largest ? key : b.xor(key, -1);
    },
  };
}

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
