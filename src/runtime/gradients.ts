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
import { take, type AxisAttrs } from '../ops/indexing.js';
import { map } from '../ops/lanewise.js';
import type { Op } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { unbroadcast } from '../ops/reductions.js';
import { alias } from '../ops/views.js';
import { inRegion, refuseOut } from './trace.js';

interface Application {
  readonly op: Op<unknown>;
  readonly inputs: readonly Spec[];
  readonly attrs: unknown;
  readonly output: Spec;
}

/** Both go by the inputs' places. */
export interface Hooks {
  /** Is told of each gradient as the backward pass finishes it. */
  onGradient?(input: number, gradient: Spec): void;
  /** These inputs get no gradient. Each `take` of their rows gives its indices and its result's gradient here, and any other use nothing. */
  readonly byRows?: ReadonlyMap<number, (taken?: { indices: Spec; gradient: Spec }) => void>;
}

/** The values that depend on a leaf, with the gradient that each has received so far. */
type Sums = Map<Spec, Spec | undefined>;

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

const takesRows = ({ op, attrs }: Application): boolean => op === (take as unknown) && (attrs as AxisAttrs).axis === 0;

/** Runs `body` on the inputs, and gives the gradient of the scalar that it returns for each floating one. */
export function differentiate(
  inputs: readonly Spec[],
  body: (inputs: Spec[]) => Spec,
  hooks: Hooks = {},
): (Spec | undefined)[] {
  const outer = currentInterpreter();
  const leaves = inputs.map((input) => apply(alias, [input], undefined));
  const sums: Sums = new Map();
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

  return inRegion('backward', () => backwardPass(tape, leaves, sums, hooks));
}

function backwardPass(
  tape: Application[],
  leaves: readonly Spec[],
  sums: Sums,
  { onGradient, byRows }: Hooks,
): (Spec | undefined)[] {
  // A leaf's gradient is finished as soon as it can be, or the activations that it is made of would be held to the end.
  const firstUses = new Map<Spec, Application | undefined>(leaves.map((leaf) => [leaf, undefined]));
  for (const application of tape.toReversed())
    for (const input of application.inputs) if (firstUses.has(input)) firstUses.set(input, application);
  const places = new Map(leaves.map((leaf, at) => [leaf, at]));
  const gradients = new Map<Spec, Spec | undefined>();
  // A gradient may be a view, even a broadcast one, or another leaf's too. Each leaf gets memory of its own.
  const finished = (leaf: Spec): Spec | undefined => {
    if (sums.has(leaf) && !byRows?.has(places.get(leaf)!)) {
      const sum = sums.get(leaf) ?? scalarView(0, leaf.format);
      const own = sum.format === leaf.format ? apply(copy, [sum], { shape: leaf.shape }) : converted(sum, leaf.format);
      gradients.set(leaf, own);
      sums.delete(leaf);
      onGradient?.(places.get(leaf)!, own);
    }
    return gradients.get(leaf);
  };

  // Taking applications off the tape lets their values be collected as the pass goes on.
  for (let application = tape.pop(); application; application = tape.pop()) {
    const { op, inputs, output } = application;
    const sum = sums.get(output);
    sums.delete(output);
    if (sum) {
      const backward = { ...application, gradient: converted(sum, roundedFormat(application) ?? sum.format) };
      inputs.forEach((input, at) => {
        const tell = byRows?.get(places.get(input) ?? -1);
        if (tell) return tell(takesRows(backward) ? { indices: inputs[1], gradient: backward.gradient } : undefined);
        const term = sums.has(input) ? op.gradient!(backward, at) : undefined;
        if (term) sums.set(input, accumulate(sums.get(input), unbroadcast(term, input.shape), input));
      });
    }
    for (const input of inputs) if (firstUses.get(input) === application) finished(input);
  }
  return leaves.map(finished);
}
