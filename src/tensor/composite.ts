import { temporaryStorage, withTemporaries } from '../backends/memory.js';
import type { Storage } from '../kernels/job.js';
import { currentInterpreter } from '../ops/apply.js';
import { checkOut, eager } from '../ops/eager.js';
import type { Spec } from '../ops/shapes.js';
import { BoundedCache, signatureOf } from '../runtime/cache.js';
import { Executable } from '../runtime/executable.js';
import { refuseOut, trace } from '../runtime/trace.js';
import { valueOf, wrap } from './handles.js';
import type { Tensor } from './tensor.js';

const executables = new BoundedCache<Executable>(512);

export interface Composite {
  readonly operation: string;
  readonly inputs: readonly Spec[];
  /** Everything else that the body depends on. */
  readonly settings: readonly unknown[];
  readonly out?: Tensor;
}

/** Runs an operation that is written in terms of others. Eagerly it is compiled; under a transform it is just called. */
export function composite(
  { operation, inputs, settings, out }: Composite,
  body: (...inputs: Tensor[]) => Tensor,
): Tensor {
  if (currentInterpreter() !== eager) {
    if (out !== undefined) throw refuseOut(operation);
    return body(...inputs.map(wrap));
  }
  const views = inputs.map((input) => eager.read(operation, input));
  const executable = executables.get(
    `${operation} ${inputs.map(signatureOf).join()} ${settings.join(' ')}`,
    () =>
      new Executable(
        operation,
        trace(inputs, (parameters) => [valueOf(operation, 'the result', body(...parameters.map(wrap)))]),
      ),
  );
  return withTemporaries(() => {
    const workspace = (bytes: number): Storage => temporaryStorage(operation, bytes);
    if (out === undefined) return wrap(executable.run(views, workspace)[0]);
    executable.runInto(
      views,
      workspace,
      checkOut(operation, eager.read(operation, valueOf(operation, 'out', out)), executable.graph.results[0]),
    );
    return out;
  });
}
