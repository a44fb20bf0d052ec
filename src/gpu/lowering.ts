/** Turns a traced graph into shaders. */
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { inputTerm, type Term } from '../kernels/fused/terms.js';
import type { Storage } from '../kernels/job.js';
import type { View } from '../kernels/view.js';
import type { KernelOp, ViewOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { update } from '../ops/update.js';
import { planDonation } from '../runtime/donation.js';
import { fuse, isBulky, termsOfStep, type Step } from '../runtime/fuse.js';
import { isNode, type Graph, type Node } from '../runtime/trace.js';
import { deviceOf } from './kernels/device.js';
import { contiguousCopy, copyInto, fillsSlot, write } from './kernels/elementwise.js';
import { runFused } from './kernels/reduction.js';
import { checkCount, ShaderPlan } from './plan.js';
import { refuse64Bits } from './wgsl/lanes.js';
import { constantOf, isOnDevice, type HostScalar } from './wgsl/memory.js';
import type { Abilities } from './wgsl/shader.js';
import { exactTerm } from './wgsl/terms.js';

export interface Program {
  readonly plan: ShaderPlan;
  readonly parameters: readonly Storage[];
  /** The host's tensors that the function captured, which are uploaded at each call. */
  readonly captured: ReadonlyMap<Storage, View>;
  /** The slots that are updated in place, which must be a call's own. */
  readonly overwritten: ReadonlySet<Storage>;
  /** Each fills its slot. */
  readonly results: readonly View[];
}

/** A shader binds its output, its status and, for packed weights, a rearranged copy of its inputs. */
const OTHER_BUFFERS = 3;
/** And over long rows, the totals of a bulky operation's earlier passes. */
const BULKY_BUFFERS = 2;

const isScalar = ({ shape, format }: Spec): boolean =>
  product(shape) === 1 && format.storageBits >= 8 && format.bits < 64;
const needsBuffer = (value: Spec): boolean => !('storage' in value && ((value as View).counts || isScalar(value)));

function applyView(plan: ShaderPlan, node: Node, input: View): View {
  const op = node.op as ViewOp<unknown>;
  const shown = op.view(input, node, node.attrs);
  // A view of another width counts from a byte of its own, and a shader from the start of the slot.
  const skipped = shown && (8 * (shown.storage.byteOffset - input.storage.byteOffset)) / node.format.storageBits;
  if (shown && Number.isInteger(skipped) && (isOnDevice(input) || node.format.storageBits === input.format.storageBits))
    return { ...shown, storage: input.storage, offset: shown.offset + skipped! };
  return applyView(plan, node, contiguousCopy(plan, input));
}

function compute(
  plan: ShaderPlan,
  step: Step,
  viewOf: (value: Spec) => View,
  exact: ReadonlySet<Spec>,
  given?: View,
): View {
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
  const record = op as KernelOp<unknown>;
  if (!record.lower)
    throw new DemitensorError(
      'UNSUPPORTED_OPERATION',
      `gpu: ${op.name} has no shader; run it on the CPU, and pass its result in`,
    );
  if (product(root.shape) > 0) record.lower(deviceOf(plan), inputs.map(viewOf), output, attrs, then);
  else record.check?.(deviceOf(plan), inputs.map(viewOf), attrs);
  return output;
}

export function lower(
  graph: Graph,
  exact: ReadonlySet<Spec>,
  abilities: Abilities,
  donated: readonly number[],
): Program {
  const plan = new ShaderPlan(abilities);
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
