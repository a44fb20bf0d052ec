/** Turns a traced graph into shaders. */
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { inputTerm, type Term } from '../kernels/fused/terms.js';
import type { Storage } from '../kernels/job.js';
import { sliced, type View } from '../kernels/view.js';
import * as indexing from '../ops/indexing.js';
import { concat } from '../ops/joining.js';
import { momentsPass, stackedMoments } from '../ops/moments.js';
import { transposed } from '../ops/multiply.js';
import type { KernelOp, ProductOp, Spec, ViewOp } from '../ops/op.js';
import * as products from '../ops/products.js';
import { dequantize, quantizedLinear } from '../ops/quantized.js';
import * as scans from '../ops/scans.js';
import { embed } from '../ops/slicing.js';
import { update } from '../ops/update.js';
import { planDonation } from '../runtime/donation.js';
import { fuse, isBulky, termsOfStep, type Step } from '../runtime/fuse.js';
import { isNode, type Graph, type Node } from '../runtime/trace.js';
import { encodeBlocks, unfitValues } from '../tensor/encoding.js';
import { nearest } from '../tensor/search.js';
import { byElement, contiguousCopy, copyInto, fillsSlot, write } from './kernels/elementwise.js';
import { scatterAdd, take, update as updateSlices, withinAxis } from './kernels/indexing.js';
import { packedRows } from './kernels/packed-rows.js';
import { multiply } from './kernels/products.js';
import { decodeInto, encodeInto, linear, packedMatrix } from './kernels/quantized.js';
import { topIndices } from './kernels/ranking.js';
import { runFused } from './kernels/reduction.js';
import { search } from './kernels/search.js';
import { checkCount, Plan } from './plan.js';
import { refuse64Bits } from './wgsl/lanes.js';
import { constantOf, isOnDevice, type HostScalar } from './wgsl/memory.js';
import type { Abilities } from './wgsl/shader.js';
import { exactTerm } from './wgsl/terms.js';

export interface Program {
  readonly plan: Plan;
  readonly parameters: readonly Storage[];
  /** The host's tensors that the function captured, which are uploaded at each call. */
  readonly captured: ReadonlyMap<Storage, View>;
  /** The slots that are updated in place, which must be a call's own. */
  readonly overwritten: ReadonlySet<Storage>;
  /** Each fills its slot. */
  readonly results: readonly View[];
}

/** `then` gives the terms that follow a product. */
type Lowering<Attrs> = (
  plan: Plan,
  inputs: View[],
  output: View,
  attrs: Attrs,
  then: (result: Term) => Term,
) => unknown;

/** It stands in for the record's `run`, which records that differ only in name share. */
const lowering = <Attrs>(
  { run }: KernelOp<Attrs> | ProductOp<Attrs>,
  lower: Lowering<Attrs>,
): [unknown, Lowering<never>] => [run, lower];

const LOWERINGS = new Map([
  lowering(products.matmul, (plan, ...rest) => multiply(plan, products.asMatrices('matmul', ...rest))),
  lowering(products.linear, (plan, inputs, ...rest) =>
    multiply(plan, products.asMatrices('linear', inputs.with(1, transposed(inputs[1])), ...rest)),
  ),
  lowering(quantizedLinear, linear),
  lowering(dequantize, (plan, inputs, output, { coding }) =>
    decodeInto(plan, packedRows(packedMatrix(plan, coding, inputs), true), output),
  ),
  lowering(encodeBlocks, (plan, [values], output, attrs) =>
    encodeInto(plan, attrs.encoder, values, output, unfitValues(attrs)),
  ),
  lowering(nearest, search),
  lowering(stackedMoments, (plan, inputs, output, spread) => runFused(plan, momentsPass(inputs, output, spread))),
  lowering(indexing.take, (plan, inputs, output, { axis }) => take(plan, inputs, output, axis)),
  lowering(indexing.scatterAdd, (plan, inputs, output, { axis }) => scatterAdd(plan, inputs, output, axis)),
  lowering(update, (plan, inputs, output, { axis }) => updateSlices(plan, inputs, output, axis)),
  lowering(scans.topIndices, (plan, [input], output, { axis, largest }) =>
    topIndices(plan, input, output, axis, largest),
  ),
  lowering(embed, (plan, [input, filler], output, { slices }) =>
    byElement(plan, output, (words) => {
      copyInto(plan, words, filler, output.format);
      copyInto(plan, slices.reduce(sliced, words), input, output.format);
    }),
  ),
  lowering(concat, (plan, inputs, output, { parts }) =>
    byElement(plan, output, (words) =>
      inputs.forEach((input, at) => copyInto(plan, sliced(words, parts[at]), input, output.format)),
    ),
  ),
]);

/** A shader binds its output, its status and, for packed weights, a rearranged copy of its inputs. */
const OTHER_BUFFERS = 3;
/** And over long rows, the totals of a bulky operation's earlier passes. */
const BULKY_BUFFERS = 2;

const isScalar = ({ shape, format }: Spec): boolean =>
  product(shape) === 1 && format.storageBits >= 8 && format.bits < 64;
const needsBuffer = (value: Spec): boolean => !('storage' in value && ((value as View).counts || isScalar(value)));

function applyView(plan: Plan, node: Node, input: View): View {
  const op = node.op as ViewOp<unknown>;
  const shown = op.view(input, node, node.attrs);
  // A view of another width counts from a byte of its own, and a shader from the start of the slot.
  const skipped = shown && (8 * (shown.storage.byteOffset - input.storage.byteOffset)) / node.format.storageBits;
  if (shown && Number.isInteger(skipped) && (isOnDevice(input) || node.format.storageBits === input.format.storageBits))
    return { ...shown, storage: input.storage, offset: shown.offset + skipped! };
  return applyView(plan, node, contiguousCopy(plan, input));
}

function compute(plan: Plan, step: Step, viewOf: (value: Spec) => View, exact: ReadonlySet<Spec>, given?: View): View {
  const { root, space } = step;
  const wide = [...step.members].find(({ format }) => format.bits === 64);
  if (wide) throw refuse64Bits(`a value is ${wide.format.name}${space ? ', as sums and means of integers are' : ''}`);
  const output = given ?? plan.temporary(root);
  const then = (result?: Term): Term =>
    termsOfStep(
      step,
      (value) => (value === step.product ? result! : inputTerm(viewOf(value))),
      (term, node) => (exact.has(node) ? exactTerm(term) : term),
    )[0];
  const { op, inputs, attrs } = step.product ?? root;
  if (op.kind === 'map' || op.kind === 'reduce') {
    // Only a sum can be of nothing.
    if (op.kind === 'reduce' && inputs[0].shape.includes(0)) return copyInto(plan, output, constantOf(0, root.format));
    if (product(root.shape) === 0) return output;
    checkCount(space?.shape ?? []);
    if (space) runFused(plan, { ...space, outputs: [{ term: then(), view: output }] });
    else write(plan, output, then());
    return output;
  }
  const lower = LOWERINGS.get((op as KernelOp<unknown>).run) as Lowering<unknown> | undefined;
  if (!lower)
    throw new DemitensorError(
      'UNSUPPORTED_OPERATION',
      `gpu: ${op.name} has no shader; run it on the CPU, and pass its result in`,
    );
  if (product(root.shape) > 0) lower(plan, inputs.map(viewOf), output, attrs, then);
  else if (op === indexing.take || op === indexing.scatterAdd)
    withinAxis(plan, op.name, inputs.map(viewOf), (attrs as indexing.AxisAttrs).axis);
  return output;
}

export function lower(
  graph: Graph,
  exact: ReadonlySet<Spec>,
  abilities: Abilities,
  donated: readonly number[],
): Program {
  const plan = new Plan(abilities);
  const views = new Map<Spec, View>(graph.parameters.map((parameter) => [parameter, plan.temporary(parameter)]));
  const captured = new Map<Storage, View>();
  /** Views of captured 64-bit values, such as seeds, which may yet be seen as narrower words. */
  const onHost = new Map<Spec, View>();
  const hostView = (value: Spec): View | undefined => ('storage' in value ? (value as View) : onHost.get(value));

  const viewOf = (value: Spec): View => {
    if (!views.has(value)) {
      const host = hostView(value)!;
      const view = host.counts
        ? host
        : isScalar(host)
          ? ({ ...host, onHost: true } as HostScalar)
          : plan.temporary(host);
      if (needsBuffer(host)) captured.set(view.storage, host);
      views.set(value, view);
    }
    return views.get(value)!;
  };
  const fits = (members: readonly Spec[]): boolean => {
    const read = members.filter(isNode).flatMap(({ inputs }) => inputs.filter((input) => !members.includes(input)));
    const others = OTHER_BUFFERS + BULKY_BUFFERS * members.filter(isBulky).length;
    return new Set(read.filter(needsBuffer)).size + others <= abilities.mostBuffers;
  };

  const steps = fuse(graph, { fits });
  const inPlace = planDonation(
    steps,
    graph.results,
    donated.map((at) => graph.parameters[at]),
  );
  const overwritten = new Set<Storage>();
  for (const step of steps) {
    const { root } = step;
    if (root.op.kind !== 'view') {
      // No other shader can read and write one buffer. The pool gives their results memory at no cost.
      const given =
        (root.op as unknown) === update && inPlace.get(root) === root.inputs[0] ? viewOf(root.inputs[0]) : undefined;
      if (given) overwritten.add(given.storage);
      views.set(root, compute(plan, step, viewOf, exact, given));
      continue;
    }
    const [input] = root.inputs;
    const host = input.format.bits === 64 || onHost.has(input) ? hostView(input) : undefined;
    const shown = host && root.op.view(host, root, root.attrs);
    if (shown) onHost.set(root, shown);
    else views.set(root, applyView(plan, root, viewOf(input)));
  }
  const results = graph.results.map(viewOf).map((view) => (fillsSlot(view) ? view : contiguousCopy(plan, view)));
  return {
    plan,
    parameters: graph.parameters.map((parameter) => viewOf(parameter).storage),
    captured,
    results,
    overwritten,
  };
}
