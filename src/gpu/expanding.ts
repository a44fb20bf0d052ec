/** Traces a function for a GPU: operations that have no shader become others that do. */
import { currentInterpreter, withInterpreter } from '../ops/apply.js';
import type { Interpreter } from '../ops/op.js';
import type { AxisAttrs } from '../ops/indexing.js';
import type { KernelOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { update } from '../ops/update.js';
import { alias } from '../ops/views.js';
import { updatesWords } from './kernels/indexing.js';

/** Runs `body`, inside a trace. It adds the nodes that must have the CPU's bits to `exact`. */
export function expanding<T>(exact: Set<Spec>, body: () => T): T {
  const tracer = currentInterpreter();
  let depth = 0;
  const interpreter: Interpreter = {
    apply(op, inputs, attrs, out) {
      const { expand } = op as KernelOp<unknown>;
      const hasShader = (op as unknown) === update && updatesWords(inputs, (attrs as AxisAttrs).axis);
      if (expand && !out && !hasShader) {
        op.infer(inputs, attrs);
        // Gradients tell values apart by identity, and an expansion may give one of its inputs.
        return tracer.apply(alias, [withInterpreter(interpreter, () => expand(inputs, attrs))], undefined);
      }
      const node = tracer.apply(op, inputs, attrs, out);
      if (depth > 0) exact.add(node);
      return node;
    },
    read: tracer.read,
    expands: true,
    exactly(build) {
      depth++;
      try {
        return build();
      } finally {
        depth--;
      }
    },
  };
  return withInterpreter(interpreter, body);
}
