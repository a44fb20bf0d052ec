/** A traced graph, fused and with its buffers planned, which is lowered to a plan for each layout of its arguments. */
import { withWorkspace } from '../backends/resident.js';
import { inputTerm, type Term } from '../kernels/fused/terms.js';
import type { Storage } from '../kernels/job.js';
import { reshaped, type View } from '../kernels/view.js';
import { temporary } from '../ops/buffers.js';
import { runOnCpu } from '../ops/cpu/device.js';
import { compute } from '../ops/eager.js';
import { copyInto, runFused, temporaryCopy } from '../ops/execute.js';
import type { MapOp, ProductOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { mayOverlap } from '../ops/overlap.js';
import { Plan, RecentPlans } from '../ops/plan.js';
import { reshape } from '../ops/views.js';
import { planBuffers, type BufferPlan } from './buffers.js';
import { planDonation } from './donation.js';
import { fuse, operandsOfStep, termsOfStep, type Step } from './fuse.js';
import { recomputing } from './recomputing.js';
import { shareInputs } from './sharing.js';
import { isNode, type Graph, type Node } from './trace.js';

interface Lowered {
  readonly plan: Plan;
  readonly results: readonly View[];
}

/** A stage whose views are the step's operands and then its outputs. */
function computingStep(operation: string, step: Step, operands: readonly Spec[]): (views: readonly View[]) => void {
  const { root, space, product } = step;
  return (views) => {
    const viewOf = (value: Spec): View => views[operands.indexOf(value)];
    const output = views.at(-1)!;
    if (step.members.size === 1)
      return void compute(root.op as MapOp<unknown>, root.inputs.map(viewOf), root.attrs, output);
    const terms = (result?: Term): Term[] =>
      termsOfStep(step, (value) => (value === product ? result! : inputTerm(viewOf(value))));
    if (product)
      return runOnCpu(
        product.op as ProductOp<unknown>,
        product.inputs.map(viewOf),
        output,
        product.attrs,
        (result) => terms(result)[0],
      );
    runFused(operation, {
      shape: root.shape,
      ...space,
      outputs: terms().map((term, at) => ({ term, view: views[operands.length + at] })),
    });
  };
}

export class Executable {
  readonly graph: Omit<Graph, 'nodes'>;
  readonly #steps: readonly Step[];
  readonly #inPlace: ReadonlyMap<Spec, Spec>;
  readonly #buffers: BufferPlan;
  readonly #plans = new RecentPlans<Lowered>();

  constructor(
    private readonly operation: string,
    traced: Graph,
    /** The parameters whose memory may be overwritten, by their places. */
    private readonly donated: readonly number[] = [],
  ) {
    const shared = shareInputs(traced);
    const fused = fuse(shared, { joinsResults: donated.length > 0 });
    const { steps, results } = recomputing({ steps: fused, results: shared.results });
    const graph = (this.graph = { parameters: shared.parameters, results });
    this.#steps = steps;
    this.#inPlace = planDonation(
      this.#steps,
      graph.results,
      donated.map((at) => graph.parameters[at]),
    );
    this.#buffers = planBuffers(this.#steps, graph.results, this.#inPlace);
  }

  /** `workspaceOf` gives memory for the intermediates, if the backend has none of its own. */
  run(inputs: readonly View[], workspaceOf: (bytes: number) => Storage): View[] {
    return this.#run(inputs, workspaceOf);
  }

  runAsync(inputs: readonly View[], workspaceOf: (bytes: number) => Storage): Promise<View[]> {
    const { plan, results } = this.#loweredFor(inputs);
    return plan.runAsync(inputs, workspaceOf(plan.workspaceBytes), results, this.donated);
  }

  /** Adds a run to a larger plan, whose views the inputs and the results are. */
  includeIn(outer: Plan, inputs: readonly View[]): View[] {
    const { plan, results } = this.#loweredFor(inputs);
    return outer.include(plan, inputs, results);
  }

  /** Runs a graph of one result that captures no user's tensor, straight into `out` where that is safe. */
  runInto(inputs: readonly View[], workspaceOf: (bytes: number) => Storage, out: View): void {
    let [last] = this.graph.results;
    while (isNode(last) && last.op === (reshape as unknown)) [last] = last.inputs;
    if (!isNode(last) || last.op.kind === 'view') {
      copyInto(this.operation, out, temporaryCopy(this.operation, this.#run(inputs, workspaceOf)[0]));
      return;
    }
    const direct = inputs.some((input) => mayOverlap(input, out)) ? undefined : reshaped(out, last.shape);
    const written = direct ?? temporary(this.operation, last);
    this.#run([...inputs, written], workspaceOf, last);
    if (!direct) copyInto(this.operation, out, reshaped(written, out.shape)!);
  }

  /** With `given`, the last operand is the memory for that node. */
  #run(operands: readonly View[], workspaceOf: (bytes: number) => Storage, given?: Spec): View[] {
    const { plan, results } = this.#loweredFor(operands, given);
    return withWorkspace(plan.workspaceBytes, workspaceOf, (workspace) => plan.run(operands, workspace, results));
  }

  #loweredFor(operands: readonly View[], given?: Spec): Lowered {
    return this.#plans.find(operands) ?? this.#plans.add(this.#lower(operands, given));
  }

  #lower(operands: readonly View[], given?: Spec): Lowered {
    const { operation, graph } = this;
    const plan = new Plan(operation, operands, this.#buffers.byteLength);
    const views = new Map<Spec, View>(graph.parameters.map((parameter, at) => [parameter, plan.operands[at]]));
    const viewOf = (value: Spec): View => views.get(value) ?? (value as View);
    const memoryFor = (node: Node, spec: Spec): View => {
      if (node === given) return plan.operands.at(-1)!;
      if (this.#inPlace.has(node)) return viewOf(this.#inPlace.get(node)!);
      const offset = this.#buffers.offsets.get(node);
      return offset === undefined ? plan.result(spec) : plan.inWorkspace(spec, offset);
    };
    const resultOf = (step: Step): View => {
      const { root } = step;
      if (root.op.kind !== 'view') {
        const reads = operandsOfStep(step);
        for (const output of step.outputs) views.set(output, memoryFor(output, output));
        plan.addStage([...reads, ...step.outputs].map(viewOf), computingStep(operation, step, reads));
        return viewOf(root);
      }
      const input = viewOf(root.inputs[0]);
      const shown = root.op.view(input, root, root.attrs);
      if (shown) return shown;
      const copy = memoryFor(root, input);
      plan.addStage([copy, input], ([to, from]) => copyInto(operation, to, from));
      return root.op.view(copy, root, root.attrs)!;
    };
    for (const step of this.#steps) {
      if (given && views.has(given)) break;
      views.set(step.root, resultOf(step));
    }
    return { plan, results: given ? [] : graph.results.map(viewOf) };
  }
}
