/** Reverse-mode differentiation. It records on top of whichever interpreter is current, so it nests and compiles. */
import { BFLOAT16, FLOAT16 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { computeFormat, floatingFormat } from '../formats/promotion.js';
import { expanded } from '../kernels/view.js';
import { apply, currentInterpreter, withInterpreter } from '../ops/apply.js';
import type { Interpreter } from '../ops/op.js';
import { add } from '../ops/arithmetic.js';
import { scalarView } from '../ops/buffers.js';
import { convert, converted, copy, widened } from '../ops/convert.js';
import { map } from '../ops/lanewise.js';
import type { Op } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { unbroadcast } from '../ops/reductions.js';
import { alias } from '../ops/views.js';
import { refuseOut } from './trace.js';

interface Application {
  readonly op: Op<unknown>;
  readonly inputs: readonly Spec[];
  readonly attrs: unknown;
  readonly output: Spec;
}

/** Adds a term to what a value's consumers gave it so far, in its compute format. A lone term needs no widening. */
function accumulate(sum: Spec | undefined, term: Spec, { format }: Spec): Spec {
  const wide = computeFormat(floatingFormat(format));
  return sum ? map(add, widened(sum, wide), widened(term, wide)) : term;
}

/**
 * The format that an intermediate's gradient is rounded to, if any. Conversions and views pass gradients straight
 * through, and formats under 16 bits would lose them.
 */
function roundedFormat({ op, output: { format } }: Application): Format | undefined {
  if (op.kind === 'view' || op.gradient === convert.gradient) return undefined;
  return format === FLOAT16 || format === BFLOAT16 ? format : computeFormat(floatingFormat(format));
}

/** Runs `body` on the inputs, and gives the gradient of the scalar that it returns for each floating one. */
export function differentiate(inputs: readonly Spec[], body: (inputs: Spec[]) => Spec): (Spec | undefined)[] {
  const outer = currentInterpreter();
  const leaves = inputs.map((input) => apply(alias, [input], undefined));
  /** The values that depend on a leaf, with the gradient that each has received so far. */
  const sums = new Map<Spec, Spec | undefined>();
  for (const leaf of leaves) if (leaf.format.kind === 'float') sums.set(leaf, undefined);
  const tape: Application[] = [];
  const recorder: Interpreter = {
    outer,
    apply(op, values, attrs, out) {
      if (out) throw refuseOut(op.name);
      const output = outer.apply(op, values, attrs);
      if (op.gradient && output.format.kind !== 'bool' && values.some((value) => sums.has(value))) {
        tape.push({ op: op as Op<unknown>, inputs: values, attrs, output });
        sums.set(output, undefined);
      }
      return output;
    },
    read: (operation, value) => outer.read(operation, value),
  };
  const loss = withInterpreter(recorder, () => body(leaves));
  if (sums.has(loss)) sums.set(loss, expanded(scalarView(1, computeFormat(loss.format)), loss.shape));

  // Taking applications off the tape lets their values be collected as the pass goes on.
  for (let application = tape.pop(); application; application = tape.pop()) {
    const { op, output } = application;
    const sum = sums.get(output);
    sums.delete(output);
    if (!sum) continue;
    const backward = { ...application, gradient: converted(sum, roundedFormat(application) ?? sum.format) };
    application.inputs.forEach((input, at) => {
      const term = sums.has(input) ? op.gradient!(backward, at) : undefined;
      if (term) sums.set(input, accumulate(sums.get(input), unbroadcast(term, input.shape), input));
    });
  }

  // A gradient may be a view, even a broadcast one, or another leaf's too. Each leaf gets memory of its own.
  return leaves.map((leaf) => {
    if (!sums.has(leaf)) return undefined;
    const sum = sums.get(leaf) ?? scalarView(0, leaf.format);
    return sum.format === leaf.format ? apply(copy, [sum], { shape: leaf.shape }) : converted(sum, leaf.format);
  });
}
