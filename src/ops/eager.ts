import { checkLive, needValues } from '../backends/launch.js';
import { withTemporaries } from '../backends/memory.js';
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { inputTerm } from '../kernels/fused/terms.js';
import type { View } from '../kernels/view.js';
import type { Interpreter } from './op.js';
import { allocate, scalarView, temporary } from './buffers.js';
import { CPU, runOnCpu } from './cpu/device.js';
import { contiguousCopy, copyInto, runFused, SMALL, write } from './execute.js';
import { mayOverwrite, type Op, type ViewOp } from './op.js';
import type { Spec } from './shapes.js';
import { coincides, mayOverlap } from './overlap.js';
import { RecurringWork } from './recurring.js';
import { invalidShape, sameShape } from './shapes.js';

export function asView(operation: string, value: Spec): View {
  if ('storage' in value) return value as View;
  throw new DemitensorError(
    'TRACED_VALUE',
    `${operation}: this tensor was made inside a compiled function and has no values outside it; return it from that function`,
  );
}

export function checkOut(operation: string, value: Spec, result: Spec): View {
  const out = asView(operation, value);
  if (out.format !== result.format) {
    throw new DemitensorError(
      'INVALID_DTYPE',
      `${operation}: out must have dtype ${result.format.name}, not ${out.format.name}`,
    );
  }
  if (!sameShape(out.shape, result.shape)) {
    throw invalidShape(operation, `out must have shape ${show(result.shape)}, not ${show(out.shape)}`);
  }
  if (out.strides.some((stride, axis) => stride === 0 && out.shape[axis] > 1) && !out.shape.includes(0)) {
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `${operation}: out must not be a broadcast view, whose elements share memory`,
    );
  }
  return out;
}

/** Fills an output that overlaps no input, or that coincides with those of an elementwise operation. */
export function compute<Attrs>(
  op: Exclude<Op<Attrs>, ViewOp<Attrs>>,
  inputs: readonly View[],
  attrs: Attrs,
  output: View,
): View {
  if ((op.kind === 'kernel' || op.kind === 'product') && !op.onlyLaunches) needValues();
  if (output.shape.includes(0)) {
    if (op.kind === 'kernel') withTemporaries(() => op.check?.(CPU, inputs, attrs));
    return output;
  }
  if (op.kind === 'map') return write(op.name, output, op.term(inputs.map(inputTerm), output, attrs));
  if (op.kind !== 'reduce') {
    withTemporaries(() => runOnCpu(op, inputs, output, attrs));
  } else if (inputs[0].shape.includes(0)) {
    // Only a sum can be of nothing.
    copyInto(op.name, output, scalarView(0, output.format));
  } else {
    const term = op.term(inputs.map(inputTerm), output, attrs);
    runFused(op.name, { shape: inputs[0].shape, axes: op.axes(attrs), outputs: [{ term, view: output }] });
  }
  return output;
}

const recurring = new WeakMap<object, RecurringWork>();

/** As `compute`. Products and small elementwise operations are planned once they recur. */
function computeNow<Attrs>(
  op: Exclude<Op<Attrs>, ViewOp<Attrs>>,
  inputs: readonly View[],
  attrs: Attrs,
  output: View,
): View {
  if (op.kind === 'map' ? product(output.shape) > SMALL : op.kind !== 'product')
    return compute(op, inputs, attrs, output);
  let own = recurring.get(op);
  if (!own) recurring.set(op, (own = new RecurringWork(op.name)));
  own.run([...inputs, output], attrs, (views) => compute(op, views.slice(0, -1), attrs, views.at(-1)!));
  return output;
}

/** Runs each operation as it is applied. Its values are views. */
export const eager: Interpreter = {
  apply<Attrs>(op: Op<Attrs>, values: readonly Spec[], attrs: Attrs, out?: Spec): View {
    const inputs = values.map((value) => asView(op.name, value));
    const result = op.infer(inputs, attrs);
    if (op.kind === 'view')
      return op.view(inputs[0], result, attrs) ?? op.view(contiguousCopy(op.name, inputs[0]), result, attrs)!;
    if (!out) return computeNow(op, inputs, attrs, allocate(op.name, result));

    const output = checkOut(op.name, out, result);
    const clobbered = inputs.some(
      (input, at) => mayOverlap(input, output) && !(mayOverwrite(op, at) && coincides(input, output)),
    );
    if (!clobbered) return computeNow(op, inputs, attrs, output);
    return withTemporaries(() => copyInto(op.name, output, compute(op, inputs, attrs, temporary(op.name, result))));
  },

  read(operation, value) {
    const view = asView(operation, value);
    checkLive(operation, view.storage);
    return view;
  },
};
