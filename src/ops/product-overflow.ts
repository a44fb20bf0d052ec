/** The kernels' integer sums wrap. This refuses the products in which one would. */
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { BOOL, FLOAT32, FLOAT64 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { inputTerm } from '../kernels/fused/terms.js';
import type { View } from '../kernels/view.js';
import { apply, isTracing, withInterpreter } from './apply.js';
import { abs, sub } from './arithmetic.js';
import { scalarView } from './buffers.js';
import { required } from './checks.js';
import { less } from './comparisons.js';
import { converted } from './convert.js';
import { eager } from './eager.js';
import { copyInto } from './execute.js';
import type { KernelOp, Op } from './op.js';
import type { Spec } from './shapes.js';
import { boundOfSums, workingFormat, type ProductAttrs } from './products.js';
import { reduced } from './reductions.js';
import { totalsOf } from './totals.js';
import { withShape } from './views.js';

interface Planned<Attrs extends ProductAttrs> {
  readonly op: Op<Attrs>;
  readonly attrs: Attrs;
  /** How many terms each sum has. */
  readonly depth: number;
}

type Checked = Planned<ProductAttrs> & { readonly sum: Format };

/** Whether the sums are too small to wrap, going by the largest value of each input. */
function areSmall({ op, depth, sum }: Checked, inputs: readonly View[]): boolean {
  const [left, right, bias = 0] = inputs.map((input) => {
    const term = inputTerm(input);
    const [lowest, highest] = totalsOf(op.name, input.shape, [
      ['min', term],
      ['max', term],
    ]);
    return Math.max(0, -lowest, highest);
  });
  return depth * left * right + bias < Number(sum.max);
}

/** A sum that wrapped is off by a multiple of 2^bits, which the same product in floats shows despite its rounding. */
function areUnwrapped({ op, attrs, sum }: Checked, inputs: readonly Spec[], float: Format): Spec {
  const wrapped = apply(op, inputs, { ...attrs, format: sum });
  const rounded = apply(
    op,
    inputs.map((input) => converted(input, float)),
    { ...attrs, format: float },
  );
  const distance = apply(abs, [apply(sub, [converted(wrapped, float), rounded], undefined)], undefined);
  return apply(less, [distance, scalarView(2 ** (sum.bits - 1), float)], undefined);
}

function allFit(checked: Checked, inputs: readonly View[]): boolean {
  if (areSmall(checked, inputs)) return true;
  const good = withInterpreter(eager, () => areUnwrapped(checked, inputs, FLOAT64)) as View;
  return totalsOf(checked.op.name, good.shape, [['min', inputTerm(good)]])[0] !== 0;
}

/** One bool, for a trace. */
const sumsFit: KernelOp<Checked> = {
  kind: 'kernel',
  name: 'sumsFit',
  infer: () => ({ format: BOOL, shape: [] }),
  run: (inputs, output, checked) => copyInto('sumsFit', output, scalarView(Number(allFit(checked, inputs)), BOOL)),
  expand(inputs, checked) {
    const good = areUnwrapped(checked, inputs, FLOAT32);
    return withShape(reduced('min', good, [...good.shape.keys()]), []);
  },
};

/** The inputs to give the product. In a trace, one of them throws `OVERFLOW` when it runs. */
export function withSumsChecked<Attrs extends ProductAttrs>(
  planned: Planned<Attrs>,
  inputs: readonly Spec[],
): readonly Spec[] {
  const { op, attrs, depth } = planned;
  if (inputs[0].format.kind === 'float' || inputs[1].format.kind === 'float') return inputs;
  const result = op.infer(inputs, attrs);
  const integers = inputs.filter(({ format }) => format.kind !== 'float');
  const sum = workingFormat(op.name, integers, result.format, depth);
  if (sum.kind === 'float' || boundOfSums(integers, depth) <= Number(sum.max) || product(result.shape) === 0)
    return inputs;

  const checked = { ...planned, sum } as Checked;
  const wider = sum.bits === 32 ? "pass dtype: 'int64'" : 'convert the operands to float64';
  const message = `${op.name}: a sum is past what ${sum.name} holds; ${wider}`;
  if (!isTracing()) {
    if (allFit(checked, integers as View[])) return inputs;
    throw new DemitensorError('OVERFLOW', message);
  }
  // The check copies what it passes on.
  const smaller = product(inputs[0].shape) <= product(inputs[1].shape) ? 0 : 1;
  return inputs.with(
    smaller,
    required(inputs[smaller], apply(sumsFit, integers, checked), { code: 'OVERFLOW', message }),
  );
}
