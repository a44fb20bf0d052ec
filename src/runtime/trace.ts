import { DemitensorError } from '../core/errors.js';
import { withInterpreter } from '../ops/apply.js';
import type { Interpreter } from '../ops/op.js';
import { copy } from '../ops/convert.js';
import { asView } from '../ops/eager.js';
import type { Op } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { checkSize } from '../ops/shapes.js';

/** One application of an operation. Its inputs are nodes, parameters, or the views that the function captured. */
export interface Node extends Spec {
  readonly op: Op<unknown>;
  readonly inputs: readonly Spec[];
  readonly attrs: unknown;
  readonly region?: Region;
}

/** Where in a function a node was made: in a backward pass, or in one call of a block that is recomputed for that. */
export type Region = 'backward' | { readonly keepsProducts: boolean };

export interface Graph {
  readonly parameters: readonly Spec[];
  /** Those that the results need, each after its inputs. */
  readonly nodes: readonly Node[];
  readonly results: readonly Spec[];
}

export function isNode(value: Spec): value is Node {
  return 'op' in value;
}

export function refuseOut(operation: string): DemitensorError {
  return new DemitensorError(
    'TRACED_VALUE',
    `${operation}: nothing may be written in place inside compile or valueAndGrad; return the new value instead`,
  );
}

let region: Region | undefined;

function withRegion<T>(own: Region | undefined, body: () => T): T {
  const outer = region;
  region = own;
  try {
    return body();
  } finally {
    region = outer;
  }
}

/** Marks the nodes that `body` makes. Where regions nest, the outermost counts. */
export function inRegion<T>(own: Region, body: () => T): T {
  return withRegion(region ?? own, body);
}

/** Calls a function on stand-ins for its arguments, and records what it applies to them. */
export function trace(specs: readonly Spec[], body: (parameters: Spec[]) => readonly Spec[]): Graph {
  const parameters = specs.map(({ format, shape, weak }) => ({ format, shape, weak }));
  /** What each value that the function holds stands for in the graph. */
  const own = new Map<Spec, Spec>(parameters.map((parameter) => [parameter, parameter]));
  const nodes: Node[] = [];
  const resolve = (operation: string, value: Spec): Spec => own.get(value) ?? asView(operation, value);
  const tracer: Interpreter = {
    apply(op, values, attrs, out) {
      if (out) throw refuseOut(op.name);
      const inputs = values.map((value) => resolve(op.name, value));
      const { format, shape } = op.infer(inputs, attrs);
      checkSize(op.name, shape);
      const node = { format, shape, op: op as Op<unknown>, inputs, attrs, region };
      nodes.push(node);
      own.set(node, op.kind === 'view' && op.identity ? inputs[0] : node);
      return node;
    },
    read(operation, value) {
      const why = own.has(value)
        ? 'a tensor inside a compiled function has no values yet; return it, and read the result'
        : 'what a compiled function reads from a tensor would never be read again; compute with the tensor, or read it outside';
      throw new DemitensorError('TRACED_VALUE', `${operation}: ${why}`);
    },
  };
  // A constant that the function made would be shared by every call's result, and a write to one would change the rest.
  const unshared = (result: Spec): Spec => {
    let shown = resolve('compile', result);
    while (isNode(shown) && shown.op.kind === 'view') [shown] = shown.inputs;
    return resolve('compile', own.has(shown) ? result : tracer.apply(copy, [result], { shape: result.shape }));
  };
  const results = withRegion(undefined, () => withInterpreter(tracer, () => body(parameters))).map(unshared);

  const needed = new Set(results);
  for (const node of nodes.toReversed()) if (needed.has(node)) node.inputs.forEach((input) => needed.add(input));
  return { parameters, nodes: nodes.filter((node) => needed.has(node)), results };
}
