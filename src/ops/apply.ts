import type { View } from '../kernels/view.js';
import { eager } from './eager.js';
import type { Op } from './op.js';
import type { Spec } from './shapes.js';
import type { Interpreter } from './op.js';

let current: Interpreter = eager;

export function apply<Attrs>(op: Op<Attrs>, inputs: readonly Spec[], attrs: Attrs, out?: Spec): Spec {
  return current.apply(op, inputs, attrs, out);
}

export function read(operation: string, value: Spec): View {
  return current.read(operation, value);
}

export function currentInterpreter(): Interpreter {
  return current;
}

function working(): Interpreter {
  let interpreter = current;
  while (interpreter.outer) interpreter = interpreter.outer;
  return interpreter;
}

/** Whether operations are being recorded to run later, so that no value can be read. */
export function isTracing(): boolean {
  return working() !== eager;
}

/** Whether an operation that has no gradient rule, and only a CPU kernel, must be written in others. */
export function wantsExpansions(): boolean {
  return current.outer !== undefined || current.expands === true;
}

export function withoutGradients<T>(body: () => T): T {
  return withInterpreter(working(), body);
}

/** For results whose bits are promised on every device. */
export function exactly<T>(body: () => T): T {
  const interpreter = working();
  return interpreter.exactly ? interpreter.exactly(body) : body();
}

export function withInterpreter<T>(interpreter: Interpreter, body: () => T): T {
  const outer = current;
  current = interpreter;
  try {
    return body();
  } finally {
    current = outer;
  }
}
