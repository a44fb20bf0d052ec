import { launch } from '../../backends/launch.js';
import { currentRuntime } from '../../backends/runtime.js';
import { product } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import { isPacked } from '../../formats/format.js';
import { computeFormat } from '../../formats/promotion.js';
import { LONGEST_ROW } from '../../kernels/attention/context.js';
import { attentionJob, backwardRuns, type AttentionOperands } from '../../kernels/attention/job.js';
import { sliced, type View } from '../../kernels/view.js';
import { apply } from '../apply.js';
import { temporary } from '../buffers.js';
import { copyInto, temporaryCopy } from '../execute.js';
import type { Backward, KernelOp } from '../op.js';
import type { Spec } from '../shapes.js';
import { checkedPosition, positionsIn } from '../cpu/bounds.js';
import { withSeveralResults } from '../several.js';
import { attendByProducts, gradientsByProducts } from './by-products.js';
import { operandsOf, resultShape, type AttentionAttrs } from './operands.js';

const NAME = 'attention';

function hasPlainRows({ format, shape, strides, counts }: View): boolean {
  return !counts && !isPacked(format) && format.bits <= 32 && (shape.at(-1) === 1 || strides.at(-1) === 1);
}

function readable(view: View): View {
  return hasPlainRows(view)
    ? view
    : temporaryCopy(NAME, view, isPacked(view.format) || view.format.bits > 32 ? FLOAT32 : view.format);
}

function checkedLength(inputs: readonly View[], attrs: AttentionAttrs): View | undefined {
  const { key, length } = operandsOf(inputs, attrs);
  return length && checkedPosition(NAME, 'length', length, key.shape.at(-2)!);
}

function settingsOf({
  keyCoding,
  valueCoding,
  causal,
  scale,
}: AttentionAttrs): Pick<AttentionOperands, 'keyBlocks' | 'valueBlocks' | 'causal' | 'scale'> {
  return { keyBlocks: keyCoding?.layout, valueBlocks: valueCoding?.layout, causal, scale };
}

/** From the result's gradient and the `Operands`: those of the query, the key and the value, still broadcast. */
const gradientsInTiles = withSeveralResults<AttentionAttrs>({
  name: NAME,
  onlyLaunches: true,
  infer([{ shape }, query, key]) {
    const [batch, [queries, width]] = [shape.slice(0, -2), shape.slice(-2)];
    const [keys, depth, { runs }] = [key.shape.at(-2)!, query.shape.at(-1)!, backwardRuns(product(batch), queries)];
    const shapes = [[...batch, queries, depth], ...[depth, width].map((columns) => [runs, ...batch, keys, columns])];
    return shapes.map((own) => ({ format: FLOAT32, shape: own }));
  },
  lower(_, [gradient, ...inputs], [output, ofKey, ofValue], attrs) {
    const { query, key, value, mask } = operandsOf(inputs, attrs);
    const operands = {
      ...{ query: readable(query), key: readable(key), value: readable(value), mask: mask && readable(mask) },
      length: checkedLength(inputs, attrs),
      output,
      backward: { gradient: readable(gradient), ofKey, ofValue },
    };
    launch(NAME, attentionJob(currentRuntime().backend.target, { ...operands, ...settingsOf(attrs) }));
  },
  expand: ([gradient, ...inputs], attrs) => gradientsByProducts(gradient, inputs, attrs),
});

/** All of an application's gradients come from one pass. That of a mask is as large as the scores, and rarely wanted. */
const gradients = new WeakMap<Backward<AttentionAttrs>, Spec[]>();

function gradientOf(backward: Backward<AttentionAttrs>, input: number): Spec {
  const { gradient, inputs, attrs } = backward;
  if (!gradients.get(backward)?.[input]) {
    const inTiles = input < 3 && !gradient.shape.includes(0);
    gradients.set(
      backward,
      inTiles ? gradientsInTiles([gradient, ...inputs], attrs) : gradientsByProducts(gradient, inputs, attrs),
    );
  }
  return gradients.get(backward)![input];
}

/** Its inputs are the `Operands`, in their order. */
const attendInTiles: KernelOp<AttentionAttrs> = {
  kind: 'kernel',
  name: NAME,
  onlyLaunches: true,
  infer: (inputs, attrs) => ({ format: attrs.format, shape: resultShape(inputs, attrs) }),
  check: (_, inputs, attrs) => checkedLength(inputs, attrs),
  run(inputs, output, attrs) {
    const { query, key, value, mask } = operandsOf(inputs, attrs);
    const { backend } = currentRuntime();
    const length = checkedLength(inputs, attrs);
    // A backend that copies operands would copy all of a cache, however little of it is filled.
    const count =
      length && backend.copiesOperands
        ? positionsIn(length).reduce((most, own) => Math.max(most, Number(own)), 1)
        : Infinity;
    const used = (view: View, fromEnd: number): View => {
      const axis = view.shape.length + fromEnd;
      return readable(sliced(view, { axis, start: 0, count: Math.min(count, view.shape[axis]), step: 1 }));
    };
    const written = hasPlainRows(output) ? output : temporary(NAME, { format: FLOAT32, shape: output.shape });
    const operands = {
      query: readable(query),
      key: used(key, -2),
      value: used(value, -2),
      mask: mask && used(mask, -1),
      length,
      output: written,
    };
    launch(NAME, attentionJob(backend.target, { ...operands, ...settingsOf(attrs) }));
    if (written !== output) copyInto(NAME, output, written);
  },
  expand: attendByProducts,
  gradient(backward, input) {
    const { keyCoding, valueCoding } = backward.attrs;
    return [false, keyCoding, valueCoding][input] ? undefined : gradientOf(backward, input);
  },
};

export function attend(inputs: readonly Spec[], attrs: AttentionAttrs): Spec {
  const rows = [inputs[0].shape.at(-1)!, resultShape(inputs, attrs).at(-1)!];
  const fits =
    computeFormat(attrs.format) === FLOAT32 &&
    inputs[1].shape.at(-2)! > 0 &&
    rows.every((size) => size > 0 && size <= LONGEST_ROW);
  return fits ? apply(attendInTiles, inputs, attrs) : attendByProducts(inputs, attrs);
}
