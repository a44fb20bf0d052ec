import { withTemporaries } from '../backends/memory.js';
import { inputTerm, type Term } from '../kernels/fused/terms.js';
import type { Storage } from '../kernels/job.js';
import { reshaped, type View } from '../kernels/view.js';
import { allocate, bytesOf, temporary, viewOver } from '../ops/buffers.js';
import { compute } from '../ops/eager.js';
import { copyInto, runFused, temporaryCopy } from '../ops/execute.js';
import type { ProductOp, Spec } from '../ops/op.js';
import { mayOverlap } from '../ops/overlap.js';
import { Replay } from '../ops/replay.js';
import { reshape } from '../ops/views.js';
import { planBuffers, type BufferPlan } from './buffers.js';
import { fuse, termOfStep, type Step } from './fuse.js';
import { isNode, type Graph, type Node } from './trace.js';

type Lookup = (value: Spec) => View;

function runStep(operation: string, step: Step, viewOf: Lookup, output: View): void {
  const { root, space, product } = step;
  const then = (result?: Term): Term =>
    termOfStep(step, (value) => (value === product ? result! : inputTerm(viewOf(value))));
  if (!product) return runFused(operation, { shape: root.shape, ...space, outputs: [{ term: then(), view: output }] });
  withTemporaries(() =>
    (product.op as ProductOp<unknown>).run(product.inputs.map(viewOf), output, product.attrs, then),
  );
}

/** What a step reads from memory, or `undefined` if its jobs cannot be replayed. */
function replayedOperands({ members }: Step): Spec[] | undefined {
  const nodes = [...members] as Node[];
  if (nodes.some(({ op }) => 'run' in op && !op.onlyLaunches)) return undefined;
  return [...new Set(nodes.flatMap(({ inputs }) => inputs))].filter((input) => !members.has(input));
}

/**
 * The steps whose operands and result are the same memory at each call, with those operands. A replay holds on to its
 * operands, so arguments count only with `keepsArguments`.
 */
function replayedSteps(
  steps: readonly Step[],
  graph: Graph,
  buffers: BufferPlan,
  keepsArguments: boolean,
): Map<Step, Spec[]> {
  const fleeting = new Set(keepsArguments ? [] : graph.parameters);
  const replayed = new Map<Step, Spec[]>();
  for (const step of steps) {
    const { root } = step;
    const operands = replayedOperands(step);
    const isView = root.op.kind === 'view';
    if (isView ? fleeting.has(root.inputs[0]) || buffers.lasting.has(root) : !buffers.offsets.has(root))
      fleeting.add(root);
    else if (operands?.every((operand) => !fleeting.has(operand))) replayed.set(step, operands);
  }
  return replayed;
}

/** What an executable keeps for one workspace. Steps see the same views from call to call, which is how a replay knows its operands. */
interface Tenant {
  readonly views: Map<Node, View>;
  readonly replays: Map<Step, Replay<View>>;
}

/** What becomes of memory after a call: the workspace is another's, or is kept, or is kept with the results in it. */
export type Reuse = 'nothing' | 'workspace' | 'results';

/** A graph, fused and with its buffers planned. */
export class Executable {
  readonly #steps: readonly Step[];
  readonly #buffers: BufferPlan;
  readonly #replayed: ReadonlyMap<Step, Spec[]>;
  /** Weak, so that a workspace that was outgrown is freed. */
  readonly #tenants = new WeakMap<Storage, Tenant>();

  constructor(
    private readonly operation: string,
    readonly graph: Graph,
    private readonly reuse: Reuse = 'nothing',
  ) {
    this.#steps = fuse(graph);
    this.#buffers = planBuffers(this.#steps, graph.results, reuse === 'results');
    this.#replayed = replayedSteps(reuse === 'nothing' ? [] : this.#steps, graph, this.#buffers, reuse === 'results');
  }

  /** How much memory `run` needs for its intermediates. */
  get workspaceBytes(): number {
    return this.#buffers.byteLength;
  }

  run(inputs: readonly View[], workspace: Storage, given?: ReadonlyMap<Spec, View>): View[] {
    const { operation, graph } = this;
    const tenant = this.reuse === 'nothing' ? undefined : this.#tenantOf(workspace);
    const views = new Map<Spec, View>(graph.parameters.map((parameter, at) => [parameter, inputs[at]]));
    const viewOf: Lookup = (value) => views.get(value) ?? (value as View);
    const memoryFor = (node: Node, spec: Spec): View =>
      this.#plannedView(node, spec, workspace, tenant) ?? given?.get(node) ?? allocate(operation, spec);
    const resultOf = (step: Step): View => {
      const { root } = step;
      const { op, attrs } = root;
      if (op.kind === 'view') {
        const input = viewOf(root.inputs[0]);
        return op.view(input, root, attrs) ?? op.view(copyInto(operation, memoryFor(root, input), input), root, attrs)!;
      }
      const output = memoryFor(root, root);
      if (step.members.size === 1) compute(op, root.inputs.map(viewOf), attrs, output);
      else runStep(operation, step, viewOf, output);
      return output;
    };
    for (const step of this.#steps) {
      const replay = tenant?.replays.get(step);
      views.set(
        step.root,
        replay?.run(operation, this.#replayed.get(step)!.map(viewOf), () => resultOf(step)) ?? resultOf(step),
      );
    }
    return graph.results.map(viewOf);
  }

  #tenantOf(workspace: Storage): Tenant {
    if (!this.#tenants.has(workspace)) {
      const replays = new Map(Array.from(this.#replayed.keys(), (step) => [step, new Replay<View>()]));
      this.#tenants.set(workspace, { views: new Map(), replays });
    }
    return this.#tenants.get(workspace)!;
  }

  #plannedView(node: Node, spec: Spec, { buffer, byteOffset }: Storage, tenant?: Tenant): View | undefined {
    const offset = this.#buffers.offsets.get(node);
    if (offset === undefined) return undefined;
    const view =
      tenant?.views.get(node) ??
      viewOver({ buffer, byteOffset: byteOffset + offset, byteLength: bytesOf(this.operation, spec) }, spec);
    tenant?.views.set(node, view);
    return view;
  }

  /** Runs a graph of one result that captures no user's tensor, straight into `out` where that is safe. */
  runInto(inputs: readonly View[], workspace: Storage, out: View): void {
    let [last] = this.graph.results;
    while (isNode(last) && last.op === (reshape as unknown)) [last] = last.inputs;
    const computed = isNode(last) && last.op.kind !== 'view';
    const direct = computed && !inputs.some((input) => mayOverlap(input, out)) ? reshaped(out, last.shape) : undefined;
    const [result] = this.run(
      inputs,
      workspace,
      computed ? new Map([[last, direct ?? temporary(this.operation, last)]]) : undefined,
    );
    if (!direct) copyInto(this.operation, out, computed ? result : temporaryCopy(this.operation, result));
  }
}
